"""`compare`: the campaign's method, for commands typed as they would be for hyperfine."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from benchseal.campaign import from_commands, shell
from benchseal.campaign.load import from_document
from benchseal.campaign.placeholders import escape_unknown
from benchseal.cli import output
from benchseal.cli.campaign import FailOnOption, Sign, drive_directly
from benchseal.cli.hyperfine import HyperfineFlags
from benchseal.cli.options import Explain, Json, StoreOption
from benchseal.cli.progress import TerminalProgress
from benchseal.cli.results import present
from benchseal.engine import driver
from benchseal.errors import InputError
from benchseal.method.v2.levels import FEWEST_BLOCKS

_Target = Annotated[Path | None, Parameter(allow_leading_hyphen=True)]
_STDOUT = Path("-")


def _repeated(*names: str, hyphens: bool = False) -> Parameter:
    return Parameter(name=names, show_default=False, json_list=False, allow_leading_hyphen=hyphens)


def compare(
    *commands: str,
    warmup: Annotated[int, Parameter(name=("--warmup", "-w"))] = 1,
    runs: Annotated[int | None, Parameter(name=("--runs", "-r"))] = None,
    prepare: Annotated[tuple[str, ...], _repeated("--prepare", "-p")] = (),
    check: Annotated[tuple[str, ...], _repeated("--check")] = (),
    conclude: Annotated[tuple[str, ...], _repeated("--conclude", "-C")] = (),
    names: Annotated[tuple[str, ...], _repeated("--command-name", "-n")] = (),
    revs: Annotated[tuple[str, ...], _repeated("--rev")] = (),
    builds: Annotated[tuple[str, ...], _repeated("--build")] = (),
    no_shell: Annotated[bool, Parameter(name=("--no-shell", "-N"))] = False,
    lists: Annotated[tuple[tuple[str, str], ...], _repeated("--parameter-list", "-L", hyphens=True)] = (),
    scans: Annotated[tuple[tuple[str, str, str], ...], _repeated("--parameter-scan", "-P")] = (),
    step: Annotated[str, Parameter(name=("--parameter-step-size", "-D"))] = "1",
    at_least: float | None = None,
    no_worse_than: float | None = None,
    margin: float = 0.02,
    metric: Literal["wall", "cpu", "user", "system", "peak_rss", "instructions"] = "wall",
    precision: float | None = None,
    lockstep: Annotated[bool | None, Parameter(negative="--no-lockstep")] = None,
    layouts: int | None = None,
    same_output: bool = False,
    explain: Explain = False,
    inputs: Annotated[tuple[str, ...], _repeated("--inputs")] = (),
    timeout: float | None = None,
    budget: float | None = None,
    fail_on: FailOnOption = "undecided",
    export_json: _Target = None,
    export_csv: _Target = None,
    export_markdown: _Target = None,
    sign: Sign = None,
    store: StoreOption = None,
    json: Json = False,
    more: HyperfineFlags = HyperfineFlags(),  # noqa: B008 - it is frozen
) -> int:
    """Compare commands in random-order blocks, twice, and seal the result. The first is the baseline.

    Args:
        commands: The commands, each in quotes. Their stdout is discarded.
        warmup: Untimed runs of each command before each replicate.
        runs: Runs of each command, half in each replicate. Default: until the answer is known.
        prepare: Run before each run. Give it once, or once for each command.
        check: Run after each run; a failure is a wrong answer. Once, or once for each command.
        conclude: Run last after each run, whatever happened. Once, or once for each command.
        names: A name for the command in the same position.
        revs: A git revision, or WORKTREE, to run in a private checkout. Repeat it to compare revisions.
            {here} is then your own folder.
        builds: Run first, untimed, in each checkout. Once, or once for each revision or command.
        no_shell: Never use a shell. Otherwise all commands get one if any needs it.
        lists: NAME A,B,C: compare for each value of {NAME}.
        scans: NAME MIN MAX: compare for each number in the range.
        step: The step of -P.
        at_least: Claim that each later command has this speedup over the first.
        no_worse_than: Claim that none is slower than the first by more than this fraction.
        margin: Differences within this fraction do not matter.
        metric: What to compare. Instructions repeat from run to run, but are not time.
        precision: Go on until the interval is within this fraction either way, as in 0.01.
        lockstep: Run the commands at once on one core and compare their CPU times, which cancels most
            noise. Default: only with --rev. The pilot measures solo whatever is unfit for it.
        layouts: Link what --build links this many more ways, so that the interval covers where the code
            happens to lie. Default: 48 with --rev. 0 is off.
        same_output: Require every command to print the same as the first, for each seed.
        inputs: A file, folder or glob that the commands depend on, to be frozen. Repeatable.
        timeout: Seconds that one run may take.
        budget: Seconds for everything. Given this, a close question may use all of it.
        export_json: Also write hyperfine's JSON here. - is stdout, as for the other exports.
        export_csv: Also write the samples as CSV here.
        export_markdown: Also write the table as Markdown here.
    """
    if not commands:
        raise InputError("Give the commands to compare, as in: benchseal compare 'gzip -k -f a' 'zstd -f a'")
    exports = {"hyperfine": export_json, "csv": export_csv, "markdown": export_markdown}
    if json and _STDOUT in exports.values():
        raise InputError("--json and an export to - would both write to stdout. Give the export a file.")
    output.manner.style, output.manner.stdout_is_taken = more.style, json or _STDOUT in exports.values()
    commands, names = more.with_reference(commands, names)
    cases = {name: from_commands.listed(values) for name, values in lists}
    cases |= {name: from_commands.scanned(name, first, last, step) for name, first, last in scans}
    for name, values in cases.items():
        if any(isinstance(value, str) and len(value.split()) != 1 for value in values):
            advice = "To have it split into words, as hyperfine would, write the command as: sh -c 'COMMAND'"
            output.note(
                f"warning: each value of {{{name}}} is one argument, "
                f"even when empty or with spaces. {advice}",
                "yellow",
            )
    if runs is not None and runs < 2 * FEWEST_BLOCKS:
        raise InputError(
            f"-r {runs} is too few for an interval in each of two replicates. Use at least "
            f"{2 * FEWEST_BLOCKS}."
        )
    if runs and precision is not None:
        raise InputError("-r fixes the number of runs, and --precision leaves it open. Give one of them.")
    for path in filter(None, exports.values()):
        if path != _STDOUT and (not path.parent.is_dir() or path.is_dir() or str(path).startswith("--")):
            raise InputError(f"Cannot export to {path}. Name a file in a folder that exists.")
    claim = {
        key: value
        for key, value in (("at_least", at_least), ("no_worse_than", no_worse_than))
        if value is not None
    }
    document = from_commands.document(
        commands,
        names=names,
        cases=cases,
        hooks={"prepare": prepare, "check": check, "cleanup": conclude, **more.hooks()},
        claim=claim,
        revs=revs,
        builds=builds,
        measure={
            "warmup": warmup,
            "blocks": runs and (runs + 1) // 2,
            "margin": margin,
            "timeout": timeout,
            "precision": precision,
            "same_output": same_output or None,
            "lockstep": lockstep,
            "layouts": layouts,
            **more.measure(runs),
        },
    )
    total = 86_400.0 if budget is None else budget  # without a budget, no command is too slow
    document["budget"] = {
        "total": total,
        "pilot": total * 0.2,
        "measurement": total * (0.28 if explain else 0.38),
        "freeze": total * 0.04,
    }
    document["inputs"] = [escape_unknown(each, {"here"} if revs else set()) for each in inputs]
    if budget is not None or precision is not None:
        del document["measure"]["soft_limit"]
    if metric != "wall":
        document["metrics"] = {metric: {"count": metric} if metric == "instructions" else {}}
    document |= more.top_level(no_shell=no_shell)
    if explain:
        from benchseal.campaign.explaining import with_profile

        document = with_profile(document)
    project = from_document(document, Path.cwd(), None, {})
    job = driver.start(
        project,
        store=store,
        sign=sign,
        observer=TerminalProgress(),
        invocation=shell.display(["benchseal", *sys.argv[1:]]),
    )
    result = drive_directly(job)
    present(result, job.run, json=json, view=more.view)
    for kind, target in exports.items():
        if target:
            from benchseal.bundle.export import export_text, export_view

            if target == _STDOUT:
                print(export_text(job.run, kind, view=more.view), end="")
            else:
                export_view(job.run, kind, target, more.view)
    return result.exit_code(fail_on)
