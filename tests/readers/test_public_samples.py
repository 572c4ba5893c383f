"""Real output from other people's machines. Skipped where those files are absent."""

import pytest
from support import sample
from tool_output import problem, values

from benchseal.readers import read_samples
from benchseal.sanitizers import detect


@pytest.mark.parametrize(
    ("file", "count", "ok", "name", "value", "unit"),
    [
        ("google-benchmark/plain.json", 2, True, "fib_20", 27455.6, "ns"),
        ("google-benchmark/aggregates-only.json", 9, True, "ml_kem_512/keygen", 20.617, "us"),
        ("google-benchmark/error-row.json", 6, False, "UM_Prefetch_GPUToGPU/9/", 121398, "ns"),
        ("hyperfine/two-commands.json", 2, True, "cargo run --release --bin 1brc", 11.818, "s"),
        ("pytest-benchmark/several-units.json", 4, True, "test_sleep_2", 2.005, "s"),
        ("go/crc.txt", 36, True, "BenchmarkCRC32/poly=IEEE/size=15/align=0", 46.55, "ns"),
        ("go/duplicate-names.txt", 4, True, "csrf.BenchmarkUnmarshalitem", 4.36, "ns"),
        ("llama-bench/depth-sweep.jsonl", 10, True, "tg128 @ d1024", 49.27, "tokens/s"),
        ("llama-bench/log-before-json.jsonl", 6, True, "pp512", 5007.64, "tokens/s"),
        ("llama-bench/plain.csv", 2, True, "tg128", 97.34, "tokens/s"),
        ("nvbench/skipped-states.json", 9, True, "In=I8 Out=I16", 0.000652877, "s"),
        ("jmh/throughput.json", 1, True, "wellHelloThere", 3.376e9, "ops/s"),
        ("benchmarkdotnet/two.json", 2, True, "Fib10", 24.42, "ns"),
        ("aiperf/four-requests.json", 11, True, "time_to_first_token", 5107, "ms"),
    ],
)
def test_benchmark_output(file, count, ok, name, value, unit):
    reading = read_samples(sample(file))
    assert (reading.format, len(reading.samples), reading.ok) == (file.partition("/")[0], count, ok)
    found = next(each for each in reading.samples if name in each.name)
    assert (found.value, found.unit) == (pytest.approx(value, rel=5e-4), unit)
    assert detect([sample(file)], 0) is None


def test_rust_output():
    assert values(read_samples(sample("rust/cargo-bench.txt"))) == {
        "bench_fib_10": 135,
        "bench_fib_20": 18149,
    }
    assert values(read_samples(sample("rust/criterion.txt"))) == {
        "file": 0.3239,
        "rolling_file": 0.42966,
        "tracing_file": 18019,
        "tracing_rolling_file": 20930,
        "benchmark: name with spaces": 20.93,
    }


def test_sglang_workloads_are_not_pooled():
    rates = values(read_samples(sample("sglang/seven-runs.jsonl"), select="output_throughput")).values()
    assert sorted(map(round, rates)) == [1654, 2051, 3492, 3940, 4521, 6648]


@pytest.mark.parametrize("select", [None, "request_latency.p99", "total_isl.avg"])
def test_aiperf_with_refused_requests(select):
    reading = read_samples(sample("aiperf/three-of-four-failed.json"), select=select)
    assert "3 of 4 requests failed" in problem(reading)


def test_a_header_alone_is_a_failure():
    reading = read_samples(sample("llama-bench/header-only.csv"))
    assert (reading.format, reading.ok, reading.samples) == ("llama-bench", False, [])


@pytest.mark.parametrize(
    ("file", "status", "errors"),
    [
        ("memcheck-3-errors.txt", "findings", 3),
        ("racecheck-1-error.txt", "findings", 1),
        ("racecheck-clean.txt", "clean", 0),
        ("crashed-with-0-errors.txt", "unavailable", 0),
    ],
)
def test_compute_sanitizer_logs(file, status, errors):
    reading = detect([sample(f"compute-sanitizer/{file}")], 0)
    assert (reading.status, reading.errors, reading.warnings) == (status, errors, 0)


def test_nsys_summary():
    kernels = detect([sample("nsys/kernel-summary.txt")], 0).kernels
    assert [(kernel.launches, kernel.total_ns) for kernel in kernels] == [(25, 507879), (25, 506176)]
