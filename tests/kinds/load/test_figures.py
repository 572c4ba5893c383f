"""Schedules, prompts and metrics, on records that the test writes."""

import dataclasses
import itertools
import json
import statistics

import pytest

from benchseal.core.load_metrics import Request, UnusableError, due_times, figures
from benchseal.errors import InputError
from benchseal.kinds.load.prompts import WORDS, Prompt, read_prompts
from benchseal.kinds.load.workload import Workload, make_prompts

BASE = Workload(api="openai-completions", rate=10, requests=100, input_tokens=8, output_tokens=11)


def load(**changes):
    return dataclasses.replace(BASE, **changes)


def request(due=0.0, ttft=0.1, tpot=0.01, **changes):
    times = {"due": due, "sent": due, "first": due + ttft, "last": due + ttft + 10 * tpot}
    return Request(**times | {"chunks": 11, "output_tokens": 11, "first_tokens": 1} | changes)


def values(requests, *metrics, **changes):
    return [each.value for each in figures(requests, load(**changes), metrics)]


def refusal(requests, *metrics, **changes):
    with pytest.raises(UnusableError) as raised:
        values(requests, *metrics, **changes)
    return raised.value.status


def test_a_schedule_is_poisson_at_exactly_the_rate():
    due = due_times(load(requests=2001), 7)
    gaps = [after - before for before, after in itertools.pairwise(due)]
    assert (len(due), due[0], due[-1], min(gaps) >= 0) == (2001, 0, 200, True)
    assert statistics.stdev(gaps) == pytest.approx(0.1, rel=0.1)
    assert sum(gap > 0.1 for gap in gaps) / 2000 == pytest.approx(0.368, abs=0.03)
    assert due_times(BASE, 7) != due_times(BASE, 8)


def test_a_seed_gives_the_same_schedule_in_every_release():
    assert due_times(load(requests=4), 1) == [0.0, 0.027331, 0.069313, 0.3]


@pytest.mark.parametrize("listed", [(), [Prompt("a"), Prompt("b")]], ids=["words", "file"])
def test_no_prompt_repeats_across_requests_blocks_or_attempts(listed):
    asked = [
        each.text for salt in "12" for seed in range(20) for each in make_prompts(BASE, seed, salt, listed)
    ]
    assert len(set(asked)) == 4000
    assert len({each[:12] for each in asked}) > 3500  # so a prefix cache finds nothing
    assert make_prompts(BASE, 3, "1", listed) == make_prompts(BASE, 3, "1", listed)
    assert len(set(WORDS)) == 256


def test_a_prefix_is_shared_only_on_request():
    asked = [each.text.split() for seed in (1, 2) for each in make_prompts(load(shared_prefix=20), seed, "")]
    assert [len({tuple(each[part]) for each in asked}) for part in (slice(20), slice(20, 28))] == [1, 200]
    listed = [Prompt([{"role": "system", "content": "s"}, {"role": "user", "content": "u"}], 5)]
    (plain,) = make_prompts(load(api="openai-chat", requests=1, shared_prefix=True), 1, "", listed)
    (tagged,) = make_prompts(load(api="openai-chat", requests=1), 1, "", listed)
    assert plain == (listed[0].content, 5)
    assert (tagged.prompt[0]["content"][12:], tagged.prompt[1]) == (" s", listed[0].content[1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_prompts_file_is_read_as_people_save_it(tmp_path, encoding):
    lines = ['"é\u2028\ufffd"', "", '{"prompt": "b", "output_tokens": 3.0, "id": 1}']
    (tmp_path / "p.jsonl").write_bytes("\r\n".join(lines).encode(encoding))
    assert read_prompts(tmp_path / "p.jsonl", chat=False) == [Prompt("é\u2028\ufffd"), Prompt("b", 3, {"id"})]


@pytest.mark.parametrize(
    "line",
    [
        "plain words",
        "[1]",
        '{"text": "a"}',
        '{"prompt": ""}',
        '{"prompt": "a", "timestamp": 1500}',
        '{"prompt": "a", "output_length": 20}',
        '{"prompt": "caf\xe9"}',
        '{"prompt": "a", "output_tokens": 0}',
        json.dumps({"messages": [{"role": "user"}]}),
    ],
)
def test_a_bad_prompt_is_named_by_its_line(tmp_path, line):
    (tmp_path / "p.jsonl").write_bytes(f'"fine"\n{line}\n'.encode("latin-1"))
    with pytest.raises(InputError, match=r"p\.jsonl line 2"):
        read_prompts(tmp_path / "p.jsonl", chat=True)


def test_each_metric_has_its_definition():
    requests = [request(due=place / 10, ttft=(place + 1) / 100) for place in range(100)]
    metrics = ("ttft", "ttft_p99", "tpot", "latency", "latency_p99", "throughput", "goodput")
    found = values(requests, *metrics, limits={"ttft": 0.225, "tpot": 0.02})
    assert found == pytest.approx([0.505, 0.99, 0.01, 0.605, 1.09, 1100 / 11, 22 / 11])


def test_latency_counts_from_when_a_request_was_due():
    assert values([request(sent=0.004)], "ttft", "latency") == pytest.approx([0.1, 0.2])


def test_holding_tokens_back_for_a_first_chunk_earns_no_better_pace():
    held = request(first=0.15, first_tokens=6, chunks=2)
    assert values([held], "tpot") + values([request()], "tpot") == pytest.approx([0.01, 0.01])


@pytest.mark.parametrize("flushed", [request(tpot=0, first_tokens=11), request(tpot=2e-5)])
def test_a_reply_that_was_not_streamed_has_no_pace(flushed):
    assert refusal([flushed], "tpot") == refusal([flushed], "goodput", limits={"tpot": 0.001}) == "no-metric"


def test_stalled_requests_show_in_the_mean():
    (found,) = figures([request()] * 9 + [request(ttft=10.1)], BASE, ["ttft"])
    assert (found.value, found.mean) == pytest.approx((0.1, 1.1))


def test_replies_without_text_fail_unless_they_are_rare():
    assert values([request()] * 19 + [request(chunks=0)], "ttft")
    assert refusal([request()] * 3 + [request(chunks=0)], "ttft") == "request-failed"


def test_one_late_request_among_a_few_fails_nothing():
    on_time, late = request(ttft=0.2, tpot=0.12), request(ttft=0.2, tpot=0.12, lag=0.028)
    assert values([late, *[on_time] * 3], "ttft") == [0.2]
    assert refusal([late, late, on_time, on_time], "ttft") == refusal([late], "ttft") == "client-lagged"


def test_lag_fails_a_trial_when_it_could_move_a_figure():
    def late(count, lag, **changes):
        return [request(lag=lag, **changes)] * count + [request(**changes)] * (100 - count)

    assert values(late(100, 0.009), "ttft") == values(late(5, 0.05), "ttft")
    assert values(late(100, 0.05, ttft=2), "ttft")
    assert refusal(late(100, 0.05, ttft=2), "tpot") == "client-lagged"
    assert refusal(late(11, 0.02), "ttft") == refusal(late(2, 0.02), "ttft_p99") == "client-lagged"
    assert refusal(late(1, 2.0), "throughput") == "client-lagged"
