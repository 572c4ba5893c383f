"""The readers against the programs themselves."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import FIXTURES, posix_only, tool, unavailable

from benchseal.readers import read_samples

GO_BENCHMARKS = """package sums

import ("fmt"; "strings"; "testing")

var sink string

func BenchmarkRepeat(b *testing.B) { for i := 0; i < b.N; i++ { sink = strings.Repeat("ab", 512) } }
func BenchmarkNoisy(b *testing.B) { fmt.Println("hello"); BenchmarkRepeat(b) }
func BenchmarkSkipped(b *testing.B) { b.Skip("not here") }
func BenchmarkBroken(b *testing.B) { b.Fatal("no input") }
"""


def printed(folder, *command, env=None, **options):
    path = folder / "stdout"
    with path.open("wb") as stream:
        subprocess.run(command, stdout=stream, cwd=folder, env={**os.environ, **(env or {})}, check=False)
    return read_samples(path, **options)


@posix_only
def test_hyperfine_with_a_failing_command(tmp_path):
    printed(tmp_path, tool("hyperfine"), "-N", "-i", "-r2", "--export-json=r.json", "sleep 0.01", "false")
    reading = read_samples(tmp_path / "r.json")
    assert [(sample.name, sample.value >= 0.01) for sample in reading.samples] == [("sleep 0.01", True)]
    assert "false failed: 2 of its runs" in reading.problems[0]


@pytest.mark.slow
def test_pytest_benchmark(tmp_path, monkeypatch):
    test = "import time\ndef test_nap(benchmark):\n    benchmark.pedantic(time.sleep, [0.01], rounds=3)\n"
    (tmp_path / "test_nap.py").write_text(test, encoding="utf-8")
    arguments = ["-m", "pytest", "-p", "pytest_benchmark.plugin", "--benchmark-json=r.json"]
    # It measures nothing when it believes that it runs under xdist, as this test may.
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    printed(tmp_path, sys.executable, *arguments, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    (sample,) = read_samples(tmp_path / "r.json").samples
    assert (sample.name, sample.unit, sample.value >= 0.01) == ("test_nap", "s", True)


@pytest.mark.slow
def test_google_benchmark_with_repetitions_complexity_and_an_error(tmp_path):
    source = FIXTURES / "tools" / "google_benchmark.cc"
    if subprocess.run([tool("c++"), source, "-o", tmp_path / "bench", "-lbenchmark", "-pthread"]).returncode:
        unavailable("libbenchmark-dev")
    flags = ["--benchmark_format=json", "--benchmark_min_time=0.001", "--benchmark_repetitions=2"]
    reading = printed(tmp_path, tmp_path / "bench", *flags)
    assert [sample.name for sample in reading.samples] == ["Sum/100", "Sum/1000"]
    assert [problem.rpartition("stdout: ")[2] for problem in reading.problems] == ["Broken failed: no input"]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-v"], ["-json"]])
def test_go(tmp_path, flags):
    (tmp_path / "go.mod").write_text("module sums\n", encoding="utf-8")
    (tmp_path / "sums_test.go").write_text(GO_BENCHMARKS, encoding="utf-8")
    command = [tool("go"), "test", "-vet=off", "-benchtime=100x", "-count=2", "-benchmem", *flags]
    env = {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "GOPROXY": "off"}
    good = printed(tmp_path, *command, "-bench=Repeat|Noisy|Skipped", env=env, select="allocs/op")
    assert good.ok, good.problems
    assert {sample.name: sample.value for sample in good.samples} == {
        "BenchmarkRepeat": 1,
        "BenchmarkNoisy": 1,
    }
    assert "BenchmarkBroken failed" in "".join(printed(tmp_path, *command, "-bench=.", env=env).problems)


@pytest.mark.slow
def test_pyperf(tmp_path):
    if not find_spec("pyperf"):
        unavailable("pyperf")
    timeit = [sys.executable, "-m", "pyperf", "timeit", "-p1", "-n2", "-l1", "-w0", "--append=r.json"]
    for seconds in ("0.01", "0.02"):
        printed(tmp_path, *timeit, "-s", "import time", f"time.sleep({seconds})")
    short, long = read_samples(tmp_path / "r.json").samples
    assert ("0.01" in short.name, short.unit, short.value >= 0.01, long.value >= 0.02) == (
        True,
        "s",
        True,
        True,
    )
