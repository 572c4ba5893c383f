"""Load generators: failed requests, the work done, and runs appended to one file."""

import json

import pytest
from tool_output import problem, text, values

WORK = {"requests": 4, "input_tokens": 400, "output_tokens": 40}


def runs(name, *changes):
    return "".join(json.dumps(json.loads(text(f"{name}.json")) | change) + "\n" for change in changes)


@pytest.mark.parametrize(
    ("name", "select", "expected"),
    [
        ("sglang", "median_ttft_ms", (450, "ms", "lower")),
        ("sglang", "input_throughput", (200, "tokens/s", "higher")),
        ("sglang", "duration", (2, "", None)),
        ("aiperf", "time_to_first_token", (450, "ms", "lower")),
        ("aiperf", "time_to_first_token.p99", (500, "ms", "lower")),
        ("aiperf", "request_throughput.avg", (2, "requests/s", "higher")),
        ("aiperf", "output_token_throughput_per_user", (20, "tokens/s/user", "higher")),
        ("aiperf", "benchmark_duration", (2, "s", "lower")),
    ],
)
def test_a_figure_has_its_unit_its_direction_and_its_work(read, name, select, expected):
    reading = read(runs(name, {}, {}), select=select)
    (sample,) = reading.samples
    assert (reading.format, reading.is_load, reading.notes) == (name, True, [])
    assert (sample.value, sample.unit, sample.better, sample.work) == (*expected, WORK)


def test_other_formats_are_no_load(read):
    assert not read(text("go.txt")).is_load


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        (
            "sglang",
            {"completed": 3, "errors": ["", "Traceback\nTimeout", "", ""]},
            "1 of 4 requests failed (Timeout)",
        ),
        ("sglang", {"completed": 3}, "1 of 4 requests failed"),
        ("sglang", {"completed": 0, "errors": None}, "no request completed"),
        ("vllm", {"errors": ["refused"]}, "refused"),
        ("vllm", {"completed": 40, "failed": None}, "10 of 50"),
        ("aiperf", {"error_request_count": {"avg": 1}}, "1 of 5"),
        (
            "aiperf",
            {"error_summary": [{"error_details": {"message": "busy"}, "count": 2}]},
            "2 of 6 requests failed (busy)",
        ),
        ("aiperf", {"request_count": None}, "no request completed"),
        ("aiperf", {"was_cancelled": True}, "cancelled"),
        ("aiperf", {"is_complete": False}, "did not complete"),
    ],
)
def test_a_failed_request_fails_every_figure_even_beside_a_good_run(read, name, change, cause):
    for select in (None, "request_throughput", "total_isl.avg" if name == "aiperf" else "duration"):
        assert cause in problem(read(runs(name, {}, change), select=select))


def test_vllm_may_send_fewer_requests_than_were_asked_for(read):
    (sample,) = read(runs("vllm", {"completed": 40}), select="p99_ttft_ms").samples
    assert sample.work == {"requests": 40}


def test_sglang_without_details_says_that_it_cannot_show_failures(read):
    reading = read(runs("sglang", {"errors": None}))
    assert reading.ok
    assert "--output-details" in reading.notes[0]


@pytest.mark.parametrize(
    ("name", "change", "names"),
    [
        ("vllm", {"backend": "other"}, ["backend=vllm", "backend=other"]),
        ("vllm", {"deployment": "cached"}, ["deployment=None", "deployment=cached"]),
        ("vllm", {"date": "later", "seed": "2", "run_number": 1, "new_figure": 0.123456}, [""]),
        ("sglang", {"random_input_len": 8}, ["random_input_len=100", "random_input_len=8"]),
        ("sglang", {"total_input_tokens": 4003}, ["input_tokens=400", "input_tokens=4000"]),
        ("sglang", {"total_input_tokens": 410, "concurrency": 1.9}, [""]),
        ("sglang", {"server_info": {"tp_size": 2, "api_key": "second"}}, ["tp_size=1", "tp_size=2"]),
        ("sglang", {"server_info": {"tp_size": 1, "random_seed": 2}}, [""]),
    ],
)
def test_appended_runs_are_repetitions_only_if_they_are_alike(read, name, change, names):
    assert list(values(read(runs(name, {}, change), select="output_throughput"))) == names


def test_aiperf_runs_differ_by_their_load_and_never_by_their_secrets(read):
    first = runs("aiperf", {})
    again = first.replace('"first"', '"second"').replace('"out"', '"o2"').replace('_seed": 1', '_seed": 2')
    reading = read(first + again + first.replace('"rate": 2.0', '"rate": 8.0'), select="request_throughput")
    assert list(values(reading)) == ["phases.rate=2.0", "phases.rate=8.0"]
    assert "first" not in reading.samples[0].key[0]


def test_a_key_path_does_not_pool_runs_that_differ(read):
    assert "runs that differ" in problem(read(runs("vllm", {}, {"request_rate": 2}), select="duration"))
