import json
import statistics

import pytest
from tool_output import TOOLS, problem, text, values

from benchseal.errors import InputError
from benchseal.readers import format_names, formats, read_samples


def google(*rows):
    return {"context": {}, "benchmarks": [{"time_unit": "ns", **row} for row in rows]}


def test_google_repetitions_make_one_sample_and_aggregates_make_none(read):
    rows = json.loads(text("google-benchmark.json"))["benchmarks"]
    medians = {row["run_name"]: row["real_time"] for row in rows if row.get("aggregate_name") == "median"}
    reading = read(text("google-benchmark.json"))
    assert values(reading) == pytest.approx(medians)
    assert {(sample.unit, sample.better) for sample in reading.samples} == {("us", "lower")}


def test_old_google_aggregates_are_known_by_suffix_but_a_benchmark_may_end_in_mean(read):
    times = {"a_mean": 5, "a_median": 4, "a_stddev": 1, "rolling_mean": 9}
    document = google(*({"name": name, "real_time": time} for name, time in times.items()))
    assert values(read(document)) == {"a": 4, "rolling_mean": 9}


@pytest.mark.parametrize("spelling", ["nan", "-nan", "inf", "-nan(ind)", "NaN", "0", "-1", "null", "true"])
def test_a_time_that_is_no_measurement_fails_only_its_own_figure(read, spelling):
    content = json.dumps(google({"name": "a: nan, b", "real_time": 2, "cpu_time": 777})).replace(
        "777", spelling
    )
    assert values(read(content)) == {"a: nan, b": 2}
    assert "not a measurement" in problem(read(content, select="cpu_time"))


def test_a_failed_row_is_no_zero_even_by_key_path(read):
    document = google({"name": "a", "real_time": 2}, {"name": "b", "real_time": 0, "error_occurred": True})
    assert "b failed" in problem(read(document))
    assert "b failed" in problem(read(document, select="benchmarks.1.real_time"))
    assert values(read(document, select="a")) == {"": 2}


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        (None, {"BenchmarkSum/size=10": 12, "BenchmarkCopy": 2500}),
        ("B/op", {"BenchmarkSum/size=10": 0, "BenchmarkCopy": 1024}),
        ("BenchmarkCopy", {"": 2500}),
        ("BenchmarkCopy:MB/s", {"": 409.6}),
        ("BenchmarkSum*", {"BenchmarkSum/size=10": 12}),
        ("*Copy:allocs/op", {"BenchmarkCopy": 1}),
    ],
)
def test_select_picks_a_figure_a_benchmark_or_both(read, select, expected):
    assert values(read(text("go.txt"), select=select)) == expected


def test_select_is_told_what_is_missing(read):
    assert "did you mean 'BenchmarkCopy'" in problem(read(text("go.txt"), select="BenchmarkCopi"))
    assert "BenchmarkSum/size=10 has no MB/s" in problem(read(text("go.txt"), select="MB/s"))


def test_go_names_keep_the_processor_count_only_when_it_tells_them_apart(read):
    assert values(read("BenchmarkA \t1\t8 ns/op\nBenchmarkA-2 \t1\t4 ns/op\n")) == {
        "BenchmarkA": 8,
        "BenchmarkA-2": 4,
    }


def test_go_output_that_stops_early_or_fails_is_refused(read):
    whole = text("go.txt")
    assert "truncated" in problem(read(whole[: whole.index("PASS")]))
    assert "truncated" in problem(read(whole[: whole.index(" ns/op\t 409")]))
    assert "go test failed" in problem(read(whole + "FAIL\texample.org/other [build failed]\n"))


@pytest.mark.parametrize("layout", ["{unit}{result}", "{result}{unit}"])
def test_a_go_unit_line_says_which_way_is_better(read, layout):
    result = "BenchmarkA-4 1 400 ns/op 45 hits/op 3 misses/s 7 depth\n"
    unit = "Unit hits/op assume=exact better=higher\nUnit misses/s better=lower\nUnit depth better=lower\n"
    content = layout.format(unit=unit, result=result)
    directions = [read(content, select=key).samples[0].better for key in ("hits/op", "misses/s", "depth")]
    assert directions == ["higher", "lower", "lower"]
    assert "both" in problem(read(content + "Unit hits/op better=lower\n"))
    assert "no direction" in problem(read(content + "Unit ns/op better=more\n"))


def test_go_runs_under_other_configuration_lines_stay_apart(read):
    def run(before, time, amid=""):
        result = f"BenchmarkA-4 1 {time} ns/op\n"
        return f"{before}\ngoos: linux\npkg: a\n{result}{amid}\n{result}PASS\n"

    assert values(read(run("build: x", 1) + run("build: y", 9))) == {
        "BenchmarkA build=x": 1,
        "BenchmarkA build=y": 9,
    }
    assert values(read(run("date: 1", 1, amid="hits: 5") + run("date: 2", 9))) == {"BenchmarkA": 5}


def test_a_go_failure_is_not_hidden_by_selecting_its_name(read):
    content = "BenchmarkA-4 1 5 ns/op\nBenchmarkB-4 1 5 ns/op\n--- FAIL: BenchmarkA\n"
    assert "BenchmarkA failed" in problem(read(content, select="BenchmarkA"))


def appended(*documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


def test_appended_google_runs_are_repetitions_unless_their_context_differs(read):
    def run(time, **context):
        return google({"name": "a", "real_time": time}) | {"context": context}

    assert values(read(appended(run(1, date="1", load_avg=[1]), run(9, date="2", load_avg=[2])))) == {"a": 5}
    builds = appended(run(1, executable="x"), run(9, executable="y"))
    assert values(read(builds)) == {"a executable=x": 1, "a executable=y": 9}
    assert "runs that differ" in problem(read(builds, select="benchmarks.0.real_time"))


def test_appended_hyperfine_and_pytest_runs_that_differ_stay_apart(read):
    runs = [{"results": [{"command": "c", "times": [n], "parameters": {"n": n}}]} for n in (1, 9)]
    assert values(read(appended(*runs))) == {"c n=1": 1, "c n=9": 9}
    runs = [{"commit_info": {"id": n}, "benchmarks": [{"name": "t", "stats": {"median": n}}]} for n in (1, 9)]
    assert values(read(appended(*runs))) == {"t commit=1": 1, "t commit=9": 9}


def test_json_documents_that_name_different_benchmarks_stay_apart(read):
    rows = [{"name": name, "ms": ms, "at": f"x{ms}"} for name, ms in [("a", 1), ("b", 90), ("a", 3)]]
    assert values(read(appended(*rows), select="ms")) == {"name=a": 2, "name=b": 90}
    rows = [{"name": f"run-{ms}", "run": ms, "ms": ms} for ms in (1, 2, 90)]
    assert values(read(appended(*rows), select="ms")) == {"": 2}


def test_nvbench_of_2021_reads_as_todays_does(read):
    assert read(text("nvbench-2021.json")) == read(text("nvbench.json"))
    assert "known layout" in problem(read({"benchmarks": [{"name": "a", "states": [{"summaries": [1]}]}]}))
    cpu_only = read(
        text("nvbench-2021.json").replace("GPU Time (Cold)", "GPU Time (Batch)").replace("GPU", "X")
    )
    assert "select: choose from Average X Time (Batch), nv/cold/bw/item_rate" in problem(cpu_only)


def test_a_path_may_be_a_string():
    assert read_samples(str(TOOLS / "go.txt")) == read_samples(TOOLS / "go.txt")


def test_jmh_scores_have_one_unit_and_the_direction_of_their_mode(read):
    assert [(s.name, s.value, s.unit, s.better) for s in read(text("jmh.json")).samples] == [
        ("demo.Sums.sum mode=thrpt size=10", 250_000, "ops/s", "higher"),
        ("demo.Sums.sum mode=avgt size=10", 4_000, "ns", "lower"),
        ("demo.Sums.sum mode=avgt size=1000", 400_000, "ns", "lower"),
    ]
    older = text("jmh.json").replace('"gc.', '"·gc.')
    assert {(s.value, s.unit, s.better) for s in read(older, select="gc.alloc.rate.norm").samples} == {
        (0, "B", "lower")
    }
    assert {s.better for s in read(older, select="gc.alloc.rate").samples} == {None}
    assert "not a measurement" in problem(read(text("jmh.json").replace('"score": 4.0', '"score": "NaN"')))


def test_pyperf_leaves_out_warm_ups_and_keeps_other_code_apart(read):
    def suite(*runs, **metadata):
        return {"version": "1.0", "metadata": {"name": "a", **metadata}, "benchmarks": [{"runs": runs}]}

    runs = [{"warmups": [[1, 99]]}, {"warmups": [[1, 99]], "values": [1, 2]}, {"values": [9]}]
    figures = [values(read(suite(*runs), select=key))["a"] for key in (None, "mean", "min", "max")]
    assert figures == [2, 4, 1, 9]
    assert read(suite(*runs, unit="byte")).samples[0].unit == "B"
    assert "no values" in problem(read(suite(runs[0])))
    assert "not a measurement" in problem(read(suite({"values": [0, 2]}), select="mean"))
    others = ({"values": [time], "metadata": {"timeit_stmt": code}} for code, time in [("x", 1), ("y", 9)])
    assert values(read(suite(*others))) == {"a timeit_stmt=x": 1, "a timeit_stmt=y": 9}
    assert values(read(text("pyperf.json"))) == pytest.approx({"sum": 305e-9, "sort": 414e-9}, rel=1e-3)


def test_llama_bench_names_hold_only_the_settings_that_differ(read):
    rows = json.loads(text("llama-bench.json"))
    names = ["pp4 n_ubatch=2", "tg2 n_ubatch=2", "pp4 n_ubatch=4", "tg2 n_ubatch=4"]
    medians = [statistics.median(row["samples_ts"]) for row in rows]
    assert values(read(rows)) == dict(zip(names, medians, strict=True))
    assert list(values(read(text("llama-bench.csv")))) == names
    assert list(values(read(rows[:2]))) == list(values(read(rows[2:]))) == ["pp4", "tg2"]


def test_llama_bench_csv_that_is_cut_is_refused(read):
    assert "line 5" in problem(read(text("llama-bench.csv")[:-20]))
    assert "no result" in problem(read(text("llama-bench.csv").splitlines()[0]))


def test_a_lone_hyperfine_command_has_no_name_to_keep_variants_apart(read):
    results = json.loads(text("hyperfine.json"))["results"]
    assert values(read({"results": results})) == {row["command"]: row["median"] for row in results}
    assert values(read({"results": results[:1]})) == {"": results[0]["median"]}


def hyperfine_2(times, code=0, unit="second", **keys):
    runs = [
        {
            "time_wall_clock": {"value": time, "unit": unit},
            "memory_peak_resident": {"value": 4096, "unit": "byte"},
            "instructions": {"value": 700},
            "exit_code": code,
        }
        for time in times
    ]
    wall = {"unit": unit, "mean": statistics.mean(times), "min": min(times), "max": max(times)}
    return {"command": "c", "measurements": runs, "summary": {"time_wall_clock": wall}, **keys}


@pytest.mark.parametrize(
    ("primary", "select", "expected"),
    [
        ("time_wall_clock", None, (2, "s")),
        ("time_wall_clock", "mean", (4, "s")),
        ("time_wall_clock", "memory_usage_byte", (4096, "B")),
        ("time_wall_clock", "instructions", (700, "")),
        ("memory_peak_resident", None, (4096, "B")),
        ("memory_peak_resident", "median", (2, "s")),
    ],
)
def test_hyperfine_2_has_the_figures_of_1_and_its_own(read, primary, select, expected):
    document = {"schema_version": 2, "primary_metric": primary, "results": [hyperfine_2([1, 2, 9])]}
    (sample,) = read(document, select=select).samples
    assert (sample.value, sample.unit, sample.better) == (*expected, "lower")


def test_hyperfine_2_results_are_told_apart_by_name_parameters_and_variables(read):
    def found(key, *given):
        return values(read({"results": [hyperfine_2([n], **{key: each}) for n, each in enumerate(given, 1)]}))

    assert found("name", "a", "b") == {"a": 1, "b": 2}
    assert found("parameters", {"n": {"value": "1"}}, {"n": {"value": "9"}}) == {"c n=1": 1, "c n=9": 2}
    assert found("environment", {"A": "x"}, {"A": "y"}) == {"c A=x": 1, "c A=y": 2}


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"code": 3}, "exited with 3"), ({"code": None}, "signal"), ({"unit": "hour"}, "seconds")],
)
def test_a_hyperfine_2_result_that_failed_or_has_another_unit_gives_no_figure(read, change, cause):
    assert cause in problem(read({"results": [hyperfine_2([1], **change)]}))


def test_nvbench_reads_gpu_time_and_lists_skips(read):
    reading = read(text("nvbench.json"))
    assert values(reading) == {"copy N=16": 0.002}
    assert reading.skipped == ["copy N=0: Nothing to copy."]
    assert "skipped" in problem(read(text("nvbench.json"), select="copy N=0"))
    assert "failed" in problem(read(text("nvbench.json").replace("Nothing to copy", "Unexpected error: oom")))


def test_pytest_benchmarks_of_one_name_stay_apart(read):
    assert values(read(text("pytest-benchmark.json"))) == {"a.py::test_sort": 0.002, "b.py::test_sort": 0.02}


@pytest.mark.parametrize(
    ("select", "expected"),
    [("p99_ttft_ms", ("", 71.25, "ms", "lower")), ("output_throughput", ("", 640, "tokens/s", "higher"))],
)
def test_a_vllm_figure_has_its_unit_and_direction(read, select, expected):
    (sample,) = read(text("vllm.json"), select=select).samples
    assert (sample.name, sample.value, sample.unit, sample.better) == expected


@pytest.mark.parametrize(
    "change", [{"completed": 0}, {"completed": 49, "failed": None}, {"failed": 1}, {"p99_ttft_ms": 0.0}]
)
def test_failed_vllm_requests_never_pass_for_speed(read, change):
    reading = read(json.loads(text("vllm.json")) | change, select="p99_ttft_ms")
    assert not reading.ok
    assert reading.samples == []


def test_appended_vllm_runs_are_repetitions_unless_their_load_differs(read):
    def appended(*changes):
        runs = (json.dumps(json.loads(text("vllm.json")) | change) for change in changes)
        return values(read("".join(runs), select="p99_ttft_ms"))

    assert appended({"p99_ttft_ms": 1}, {"p99_ttft_ms": 9}, {"p99_ttft_ms": 2}) == {"": 2}
    assert list(appended({"request_rate": 1}, {"request_rate": 2})) == ["request_rate=1", "request_rate=2"]


@pytest.mark.parametrize(
    ("select", "expected"),
    [("a.1.b", 2), ("a[1].b", 2), ("a.-1.b", 2), ("p99.9", 3), ("runs", 5), ("zero", 0)],
)
def test_a_key_path_reads_any_json_among_log_lines(read, select, expected):
    document = {"a": [{}, {"b": 2}], "p99.9": "3", "runs": [4, 5, 90], "zero": 0}
    reading = read(f"[INFO] start\n{json.dumps(document, indent=1)}\n[INFO] done\n", select=select)
    assert values(reading) == {"": expected}
    assert reading.samples[0].better is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("hello\n", "no format"),
        ('{"latency": {"p99": 1}}', "latency.p99"),
        ('{"context": {}, "benchmarks": []}', "no result"),
        ('log\n{\n "context": {},\n "benchmarks": [{"na', "truncated: the JSON breaks off at line 4"),
    ],
)
def test_unusable_output_names_the_file_and_the_cause(read, tmp_path, content, cause):
    message = problem(read(content))
    assert cause in message
    assert str(tmp_path / "output") in message


def test_a_missing_file_is_a_problem_and_an_unknown_format_is_bad_input(tmp_path):
    assert "was not written" in problem(read_samples(tmp_path / "absent"))
    with pytest.raises(InputError, match="did you mean 'hyperfine'"):
        read_samples(tmp_path / "absent", format="hyperfin")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["go.txt", "hyperfine.json", "llama-bench.csv", "criterion.txt", "jmh.json"])
def test_files_saved_on_windows_read_the_same(tmp_path, name, encoding):
    (tmp_path / name).write_text(text(name), encoding=encoding, newline="\r\n")
    assert values(read_samples(tmp_path / name)) == values(read_samples(TOOLS / name))


PLUGIN = """
from benchseal.readers import Benchmark, Figure

def matches(source):
    return next(source.lines()) == "laps"

def read(source):
    yield Benchmark("lap", {"time": Figure(list(source.lines())[1:], "s", "lower")})
"""


def test_a_package_adds_a_format_by_entry_point_and_a_broken_one_harms_no_other(
    read, tmp_path, monkeypatch, request
):
    (tmp_path / "laps_reader.py").write_text(PLUGIN, encoding="utf-8")
    package = tmp_path / "laps-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: laps\nVersion: 1\n", encoding="utf-8")
    entries = "[benchseal.readers]\nbroken = no_such_module\nlaps = laps_reader\n"
    (package / "entry_points.txt").write_text(entries, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    formats._plugins.cache_clear()
    request.addfinalizer(formats._plugins.cache_clear)
    assert "laps" in format_names()
    assert values(read("laps\n3\n1\n2\n")) == {"lap": 2}
    assert "not a measurement" in problem(read("laps\n0\n"))
    assert "does not load" in problem(read("laps\n1\n", format="broken"))
