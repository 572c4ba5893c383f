"""`pytest`: a pytest-benchmark or pytest-codspeed suite, on several revisions, alternating test by test."""

from typing import Annotated

from cyclopts import Parameter

from benchseal.cli.inline_campaign import project_of, with_budget
from benchseal.cli.python_options import PythonOptions, relative_if_inside_cwd
from benchseal.errors import InputError
from benchseal.kinds.functions.preflight import find_tests
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.runner.preflight import preflight_context
from benchseal.store.lookup import open_store
from benchseal.text import some

_SOFT_LIMIT = 50.0  # seconds a replicate


def pytest(
    *arguments: str,
    keywords: Annotated[str | None, Parameter(name="-k")] = None,
    marks: Annotated[str | None, Parameter(name="-m")] = None,
    options: PythonOptions | None = None,
) -> int:
    """Compare revisions on a pytest-benchmark or pytest-codspeed suite. The first is the baseline.

    For example:
        benchseal pytest tests/bench --rev main --rev WORKTREE

    Args:
        arguments: Paths and test ids, which count from each checkout; {here}/… is your own folder.
            After --, any of pytest's flags.
        keywords: Only the tests that match this expression, as in pytest.
        marks: Only the tests with these marks, as in pytest.
    """
    options = options or PythonOptions()
    words = [relative_if_inside_cwd(each) for each in arguments]
    if keywords:
        words += ["-k", keywords]
    if marks:
        words += ["-m", marks]
    if options.claim and len(options.revs) < 2:
        raise InputError("A claim compares a revision with the first one. Give --rev twice.")
    table = {"pytest": [options.escape_placeholders(word) for word in words]}
    document = options.document("pytest", ["tests"], table, _SOFT_LIMIT)
    for variant in document["variants"].values():
        del variant["command"]
    document["cases"] = {"test": [""]}
    project = project_of(with_budget(document, options.budget, explain=False))
    store = open_store(options.store).root
    found = find_tests(project, lambda: preflight_context(project, store, TerminalProgress(keep_notes=True)))
    (baseline, first), *others = found.items()
    common = [test for test in first if all(test in each for _, each in others)]
    if not common:
        where = " in every revision" if others else ""
        raise InputError(f"No test has the benchmark fixture or mark{where}. Check the paths and -k.")
    if options.claim and (lost := [test for test in first if test not in common]):
        raise InputError(
            f"{baseline} has {some(lost)}, and a later revision lacks or skips it, so the claim cannot cover "
            "it. If that is meant, leave it out with -k."
        )
    return options.run(document | {"cases": {"test": common}})
