"""vitest, Catch2, BenchmarkDotNet, and the name-and-value formats of two hosted services."""

import json
import re

import pytest
from tool_output import problem, text, values


def figures(reading):
    return {sample.name: (sample.value, sample.unit, sample.better) for sample in reading.samples}


def test_vitest_4_fails_a_benchmark_that_threw_although_vitest_exits_0(read):
    reading = read(text("vitest-4.json"))
    assert reading.format == "vitest"
    assert figures(reading) == {
        "join": (pytest.approx(9.251e-5, rel=1e-3), "ms", "lower"),
        "sort > small": (pytest.approx(1.8206e-4, rel=1e-3), "ms", "lower"),
    }
    assert "sort > broken failed" in problem(reading)
    assert values(read(text("vitest-4.json"), select="join:hz")) == {"": pytest.approx(10809568, abs=1)}


def test_vitest_5_names_each_task_of_a_test(read):
    reading = read(text("vitest-5.json"), select="median")
    assert {name: round(value * 1e6) for name, (value, *_) in figures(reading).items()} == {
        "join > commas": 80,
        "sort > small > numeric": 90,
        "sort > small > default": 90,
    }
    assert "sort > broken failed: Error: no input" in problem(reading)
    assert reading.skipped == ["sort > later: skipped"]


def test_vitest_5_leaves_out_stored_results_and_reports_a_file_that_does_not_load(read):
    report = json.loads(text("vitest-5.json"))
    report["testResults"][0]["assertionResults"][0]["benchmarks"][0]["tasks"][0]["fromStore"] = True
    report["testResults"].append({"name": "/project/b.bench.js", "message": "Cannot find module"})
    reading = read(report)
    assert "join > commas" not in figures(reading)
    assert "b.bench.js failed: Cannot find module" in problem(reading)


def test_vitest_5_gives_the_same_keys_in_another_checkout(read):
    here, there = (read(text("vitest-5.json").replace("/project", path)) for path in ("/a/one", "C:/two"))
    assert [each.key for each in here.samples] == [each.key for each in there.samples]


@pytest.mark.parametrize("root", ["Catch2TestRun", "Catch"])
def test_catch2(read, root):
    written = text("catch2.xml").replace("Catch2TestRun", root)
    reading = read("a log line\n" + written)
    means = map(float, re.findall(r'<mean value="([^"]+)"', written))
    long_name = "Fibonacci/large/twenty, with a name that is too long for one line of the table"
    assert figures(reading) == {
        name: (next(means), "ns", "lower") for name in ("Fibonacci/ten", long_name, "Again/ten")
    }
    assert "Broken/throws failed: no input" in problem(reading)
    assert "Wrong/w failed: an assertion" in problem(reading)


def test_catch2_cut_short_or_as_a_table(read):
    assert "truncated" in problem(read(text("catch2.xml")[:1500]))
    assert "--reporter xml" in problem(read("benchmark name      samples    iterations    mean\n"))


def test_benchmarkdotnet_keeps_jobs_apart(read):
    reading = read(text("benchmarkdotnet.json"))
    assert figures(reading) == {
        "Demo.Sums.Loop(N: 10) job=.NET 8.0(Runtime=.NET 8.0)": (40, "ns", "lower"),
        "Demo.Sums.Loop(N: 10) job=.NET 9.0(Runtime=.NET 9.0)": (30, "ns", "lower"),
        "Demo.Sums.Linq(N: 10)": (90, "ns", "lower"),
    }
    assert "Broken(N: 10) failed" in problem(reading)
    assert [each.value for each in read(text("benchmarkdotnet.json"), select="allocated").samples] == [
        0,
        0,
        48,
    ]


def test_bencher(read):
    assert figures(read(text("bencher.json"))) == {
        "parse": (2000, "ns", "lower"),
        "app": (4096, "B", "lower"),
        "cache": (0.9, "", None),
    }
    assert figures(read(text("bencher.json"), select="parse:throughput")) == {"": (500, "ops/s", "higher")}


def test_bencher_with_parameters(read):
    rows = [{"parameters": {"n": n}, "measures": {"latency": {"p99": 3 * n, "value": n}}} for n in (1, 2)]
    assert values(read({"parse": rows})) == {"parse n=1": 1, "parse n=2": 2}
    assert values(read({"parse": rows}, select="latency.p99")) == {"parse n=1": 3, "parse n=2": 6}


def test_github_action_benchmark_takes_the_direction_from_the_unit(read):
    assert figures(read(text("github-action-benchmark.json"))) == {
        "parse unit=s": (0.002, "s", "lower"),
        "parse unit=B": (3e6, "B", "lower"),
        "serve": (500, "ops/s", "higher"),
        "cache": (90, "Percent", None),
    }


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [("bencher.json", "parse.latency.value", 2000), ("github-action-benchmark.json", "[0].value", 2)],
)
def test_a_key_path_still_reads_these_files_as_they_are(read, name, path, value):
    assert values(read(text(name), select=path)) == {"": value}
