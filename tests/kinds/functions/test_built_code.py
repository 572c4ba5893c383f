"""A mistake in code that has to be built first costs no run either."""

import campaigns
import pytest
from functions_support import write
from repositories import commit, put

from benchseal.errors import InputError
from benchseal.store.folder import Store

MAKE = "def make(seed): return (seed,)\ndef good(x): return x\n"
COPY = "import shutil; shutil.copy('source.txt', 'built.py')"
BUILD = f"build = {campaigns.python('-c', COPY)}"


def refusal(file):
    with pytest.raises(InputError) as raised:
        campaigns.start(file)
    assert not Store(file.parent / ".benchseal").groups()
    return str(raised.value)


def test_each_mistake_in_what_was_built_is_refused_with_its_line(tmp_path):
    source = "def lacking(x):\n    import nowhere\ndef misfit(): pass\ndef lazy(x): return object()\n"
    put(tmp_path, {"source.txt": source})
    variants = {name: f'function = "built:{name}"' for name in ("lacking", "misfit", "lazy")}
    said = refusal(write(tmp_path, {"good": ""} | variants, code=MAKE, top=BUILD))
    assert "lacking: ModuleNotFoundError: No module named 'nowhere'" in said
    assert "misfit: built:misfit cannot take 1 argument" in said
    assert "lazy: built:lazy returned" in said
    assert all(f'File "built.py", line {line}' in said for line in (2, 3, 4))


@pytest.mark.slow
def test_so_is_one_in_a_revision(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    commit(repo := tmp_path / "repo", {"source.txt": "def f(x): return x", "code_.py": MAKE})
    put(repo, {"source.txt": "import nowhere"})
    revs = {name: f'function = "built:f"\nrev = "{name}"' for name in ("main", "WORKTREE")}
    said = refusal(write(repo, revs, code=MAKE, top=BUILD))
    assert "WORKTREE: cannot load built:f: ModuleNotFoundError" in said
    assert 'File "built.py", line 1' in said


@pytest.mark.slow
def test_a_build_that_fails_is_recorded_and_charged_by_the_pilot(tmp_path):
    _, result = campaigns.run(write(tmp_path, ["good"], code=MAKE, top=BUILD))
    assert (result.exit_code(), [each.status for each in result.attempts]) == (3, ["failed"])
    assert "source.txt" in result.error


def test_a_tuned_function_is_refused_only_if_every_configuration_raises(tmp_path):
    code = MAKE + "def tuned(x, k):\n    if k < 3: import nowhere\n    return x\n"

    def file(values):
        return write(tmp_path, {"good": "", "tuned": f"tune.k = {values}"}, code=code)

    assert "No module named 'nowhere'" in refusal(file([1, 2]))
    assert campaigns.start(file([1, 2, 3])).run.ledger() == []
