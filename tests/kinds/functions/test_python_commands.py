"""`benchseal timeit` and `benchseal pytest`."""

import json
import sys

import pytest
from repositories import commit, put
from support import cli, cli_json, posix_only

import benchseal
from benchseal.cli.pytest_suite import pytest as run_pytest
from benchseal.cli.python_options import PythonOptions
from benchseal.cli.timeit import timeit
from benchseal.errors import InputError
from benchseal.output.terminal import console


@pytest.fixture(autouse=True)
def _own_manner(monkeypatch):
    monkeypatch.setattr(console, "manner", console.ConsoleSettings())


@pytest.mark.slow
def test_timeit_seals_a_run_that_its_stored_campaign_describes(tmp_path):
    put(tmp_path, {"naps.py": "from time import sleep\n"})
    statements = [
        "for _ in range({n}):\n    sleep(0.002)",
        "text = f'{seed}{out}{{x}}'; assert text == '12{' 'x}'",
    ]
    setup = ["-s", "from naps import sleep", "-s", "seed, out = 1, 2"]
    flags = ["-L", "n", "1,2", "--name", "naps", "-r", 6, "--export-json", "out.json"]
    result = cli_json("timeit", *setup, *flags, *statements, cwd=tmp_path)
    slept = {
        each["case"]["n"]: each["median"] for each in result["measurements"] if each["variant"] == "naps"
    }
    assert slept[1] >= 0.002
    assert slept[2] >= 0.004
    assert len(json.loads((tmp_path / "out.json").read_text())["results"]) == 4
    assert benchseal.verify(result["path"]).problems == []
    stored = next(tmp_path.glob(".benchseal/timeit-*/*/data/campaign.json"))
    assert str(tmp_path) not in stored.read_text()
    assert sys.platform != "linux" or "naps.py" in json.loads(
        stored.with_name("source-manifest.json").read_text()
    )


@pytest.mark.slow
def test_a_statements_mistake_is_exit_2_with_its_line(tmp_path):
    said = cli("timeit", "-s", "import math", "math.sine(1)", "return", expect=2, cwd=tmp_path).stderr
    assert "AttributeError: module 'math' has no attribute 'sine'" in said
    assert "\n        math.sine(1)" in said
    assert "'return' outside function" in said


@pytest.mark.parametrize(
    ("statements", "options", "said"),
    [
        ([], PythonOptions(), "Give the statements"),
        (["1", "2"], PythonOptions(runs=2), "-r 6 or more"),
        (["1"], PythonOptions(at_least=2), "at least two"),
        (["1", "2"], PythonOptions(python="nowhere/python"), "functions.python"),
    ],
)
def test_timeits_bad_flags(statements, options, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=said):
        timeit(*statements, options=options)


LIBRARY = "import time\ndef work(x):\n    time.sleep({})\n    return x + 1\n"
SUITE = """
import pytest
from library import work

@pytest.fixture(scope="module")
def log():
    return []

@pytest.mark.parametrize("x", [1], ids=["a,{b}"])
@pytest.mark.benchmark(group="g", disable_gc=True)
def test_call(benchmark, x, tmp_path):
    assert benchmark(work, x=x) == 2
    assert benchmark.stats.stats.mean > 0

class TestPedantic:
    def test_rounds(self, benchmark, log):
        log.clear()
        benchmark.pedantic(log.append, setup=lambda: ((1,), {}), rounds=3, warmup_rounds=1)
        assert len(log) == 4

@pytest.mark.skip(reason="not today")
def test_skipped(benchmark): benchmark(work, 1)

def test_no_benchmark(): raise AssertionError
"""
SETTINGS = "[pytest]\naddopts = --benchmark-skip --benchmark-disable --benchmark-autosave -n 2\n"
CALL, ROUNDS = "perf/test_it.py::test_call[a,{b}]", "perf/test_it.py::TestPedantic::test_rounds"
REVISIONS = ("main", "WORKTREE")


@pytest.fixture
def suite(tmp_path, monkeypatch):
    files = {"library.py": LIBRARY.format(0), "perf/test_it.py": SUITE, "pytest.ini": SETTINGS}
    commit(tmp_path, files | {".gitignore": "__pycache__\n.benchseal\n"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_benchmark.plugin,xdist.plugin")
    return tmp_path


@posix_only
@pytest.mark.slow
def test_a_suite_runs_unchanged_on_each_revisions_code(suite, capsys):
    added = "def test_added(benchmark): benchmark(work, 1)\n"
    put(suite, {"library.py": LIBRARY.format(0.02), "perf/test_it.py": SUITE + added})
    run_pytest(str(suite / "perf"), options=PythonOptions(revs=REVISIONS, runs=6, json=True))
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert result["status"] == "complete", result["error"]
    medians = {(each["case"]["test"], each["variant"]): each["median"] for each in result["measurements"]}
    assert medians.keys() == {(test, rev) for test in (CALL, ROUNDS) for rev in REVISIONS}
    assert medians[CALL, "WORKTREE"] >= 0.02 > medians[CALL, "main"]
    assert "test_added" in next(
        each["message"] for each in result["warnings"] if each["code"] == "test-unpaired"
    )
    assert "skips perf/test_it.py::test_skipped" in printed.err
    assert benchseal.verify(result["path"]).problems == []
    assert not list(suite.rglob(".benchmarks/*/*"))


@posix_only
@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "said"),
    [
        (
            {"library.py": "def work(x): return 0\n"},
            r"(?s)WORKTREE: .*test_call.* fails: AssertionError.*line 12",
        ),
        ({"library.py": "import numpi\n"}, r"(?s)cannot collect the tests.*library.py:1.*numpi"),
        (
            {"perf/test_it.py": SUITE.replace("test_rounds", "gone")},
            "test_rounds, and a later revision lacks",
        ),
    ],
    ids=["wrong", "import", "removed"],
)
def test_a_suite_that_cannot_be_gated_is_bad_input(suite, files, said):
    put(suite, files)
    with pytest.raises(InputError, match=said):
        run_pytest("perf", options=PythonOptions(revs=REVISIONS, no_worse_than=0.05))
    assert not list(suite.glob(".benchseal/pytest-*"))
