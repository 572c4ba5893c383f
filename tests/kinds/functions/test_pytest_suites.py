"""Suites that pytest runs are found and timed as they are, whatever their marks, settings and plugin."""

import json

import pytest
from repositories import put

from benchseal.cli.pytest_suite import pytest as run_pytest
from benchseal.cli.python_options import PythonOptions
from benchseal.errors import InputError

SUITE = """
import time, unittest, warnings
import pytest

def work():
    time.sleep(0.002)
    return 1

@pytest.mark.filterwarnings("ignore::UserWarning")
def test_warns(benchmark):
    benchmark(lambda: (warnings.warn("old"), work()))

@pytest.mark.timeout(0.001)
def test_with_timeout(benchmark, cache):
    benchmark(work)

def test_codspeed_fixture(codspeed_benchmark):
    assert codspeed_benchmark(work) == 1

def test_codspeed_pedantic(codspeed_benchmark):
    codspeed_benchmark.pedantic(work, rounds=2)

@pytest.mark.benchmark
@pytest.mark.parametrize("x", [1])
def test_marked(x):
    assert work() == x

@pytest.mark.codspeed_benchmark
class TestMarked(unittest.TestCase):
    def test_method(self):
        self.assertEqual(work(), 1)

@pytest.fixture
def other_benchmark(): return work

def test_of_another_plugin(other_benchmark): other_benchmark()

def test_no_benchmark(): raise AssertionError

def timer(request): return request.getfixturevalue("benchmark")

@pytest.fixture
def runner(request): return timer(request)

def test_asks_by_name(request): request.getfixturevalue("benchmark")(work)

@pytest.mark.benchmark
def test_fixture_asks_by_name(runner): runner(work)

def test_asks_for_another(request): assert not request.getfixturevalue("tmp_path")
"""
TIMED = {
    "test_warns",
    "test_asks_by_name",
    "test_fixture_asks_by_name",
    "test_with_timeout",
    "test_codspeed_fixture",
    "test_codspeed_pedantic",
    "test_marked[1]",
    "TestMarked::test_method",
}
SETTINGS = """
[pytest]
addopts = --strict-config --strict-markers --ff --lf {}
cache_dir = kept
filterwarnings = error::UserWarning
"""
BOTH = "pytest_benchmark.plugin,pytest_codspeed.plugin,pytest_timeout"
# pytest-codspeed gives its fixture the name `benchmark` where pytest-benchmark is not installed.
ALIAS = "import pytest\n@pytest.fixture\ndef benchmark(codspeed_benchmark): return codspeed_benchmark\n"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", BOTH)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "only_codspeed"), [("--codspeed", False), ("", True)])
def test_every_benchmark_is_timed_or_named(folder, monkeypatch, capsys, flags, only_codspeed):
    failed = json.dumps({"test_it.py::test_warns": True})
    put(
        folder, {"test_it.py": SUITE, "pytest.ini": SETTINGS.format(flags), "kept/v/cache/lastfailed": failed}
    )
    if only_codspeed:
        monkeypatch.setenv("PYTEST_PLUGINS", BOTH.partition(",")[2])
        put(folder, {"conftest.py": ALIAS})
    assert run_pytest(options=PythonOptions(runs=6, json=True)) == 0
    printed = capsys.readouterr()
    medians = {each["case"]["test"]: each["median"] for each in json.loads(printed.out)["measurements"]}
    assert {name.removeprefix("test_it.py::") for name in medians} == TIMED
    assert min(medians.values()) >= 0.002
    assert "test_of_another_plugin" in printed.err
    assert (folder / "kept/v/cache/lastfailed").read_text() == failed
    assert not (folder / ".codspeed").exists()


@pytest.mark.parametrize(
    ("test", "said"),
    [
        (
            "@pytest.mark.filterwarnings('error')\ndef test_it(benchmark): benchmark(warnings.warn, 'old')",
            "UserWarning",
        ),
        ("@pytest.mark.benchmark\ndef test_it(): assert 1 == 2", "AssertionError"),
    ],
    ids=["warning", "marked"],
)
def test_what_fails_under_pytest_fails_here(folder, test, said):
    put(folder, {"test_it.py": f"import pytest, warnings\n{test}\n"})
    with pytest.raises(InputError, match=said):
        run_pytest()
