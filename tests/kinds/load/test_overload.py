"""Whole runs in which a server is overloaded, differs from the usual protocol, or meets a late client."""

import campaigns
import pytest
from load_campaigns import LOAD, url, write
from scripted_llm import running

from benchseal.core import load_trials
from benchseal.core.judgement import Reason
from benchseal.core.load_metrics import UnusableError
from benchseal.store.reader import RunReader


def run(folder, old, new, **options):
    with running(**old) as first, running(**new) as second:
        return *campaigns.run(write(folder, url(first), url(second), **options)), second


def test_a_goodput_of_zero_is_a_result_and_claims_may_be_absolute(tmp_path):
    claims = [("old", "at_most = 60"), ("new", "at_most = 0.01"), ("new", "no_less_than = 0.05")]
    tables = "[metrics.ttft]\n[metrics.goodput]\n" + "".join(
        f"[[claims]]\nvariant = '{name}'\n{limit}\n" for name, limit in claims
    )
    load = f"{LOAD}\nlimits = {{ ttft = 0.05 }}"
    _, result, _ = run(tmp_path, {}, {"ttft": 0.06}, load=load, tables=tables)
    assert [each.median for each in result.measurements if each.metric == "goodput"][1] == 0
    assert [(each.status, each.blocked) for each in result.claims] == [
        ("holds", False),
        ("refuted", False),
        ("holds", False),
    ]
    assert (result.status, result.exit_code(), "10" in result.claims[1].statement) == ("complete", 1, True)


@pytest.mark.slow
def test_requests_that_time_out_in_a_queue_end_no_run(tmp_path):
    load = "rate = 1000\nrequests = 20\ninput_tokens = 8\noutput_tokens = 5\nmax_lag = 60\nstall = 1.5"
    tables = "[metrics.latency]\n[[claims]]\nvariant = 'new'\nat_most = 60"
    job, result, _ = run(tmp_path, {}, {"slots": 1, "tpot": 0.05}, load=load, tables=tables)
    assert (result.status, result.variant_failed, result.failed_checks) == ("complete", False, [])
    assert (result.comparisons[0].verdict, result.comparisons[0].bound) == ("slower", "at-most")
    assert (result.measurements[1].bound, result.claims[0].status) == ("at-least", "undecided")
    assert "requests-unserved" in campaigns.codes(result)
    batches = [
        each for each in RunReader(job.run.folder).completed("measurement-a").batches if each.variant == "new"
    ]
    assert all(
        any(not one.fault and one.first < 1 for one in each.requests) for each in batches
    )  # it had drained


def test_a_server_that_rejects_optional_fields_is_asked_without_them(tmp_path):
    _, result, server = run(tmp_path, {}, {"strict": True})
    body = server.seen[-1]["body"]
    assert (body["max_completion_tokens"], body["stream_options"]) == (4, {"include_usage": True})
    assert (result.exit_code(), "temperature-refused" in campaigns.codes(result)) == (0, True)


@pytest.mark.parametrize(("short", "is_fair"), [(2, True), (15, False)])
def test_a_server_without_ignore_eos_is_compared_per_token(tmp_path, short, is_fair):
    load = LOAD.replace("output_tokens = 4", "output_tokens = 20")
    tables = "[metrics.ttft]\n[metrics.latency]"
    _, result, _ = run(tmp_path, {}, {"short": short, "finish": "stop"}, load=load, tables=tables)
    assert [each.reason_code == "unequal-work" for each in result.comparisons] == [not is_fair, True]
    assert (result.exit_code(), "compared-per-token" in campaigns.codes(result)) == (int(not is_fair), True)


def late_unless(monkeypatch, is_on_time):
    """Have the client count as late in each batch that `is_on_time` does not pass."""
    figures = load_trials.figures

    def judged(requests, plan, metrics):
        if not is_on_time(requests):
            raise UnusableError("client-lagged", Reason("client-lagged", found=2, needed=4, figure=0.1))
        return figures(requests, plan, metrics)

    monkeypatch.setattr(load_trials, "figures", judged)


def test_a_trial_that_the_client_spoiled_is_sent_again_with_new_prompts(tmp_path, monkeypatch):
    spoiled, seen = set(), []

    def every_second(requests):
        if (key := tuple(each.last for each in requests)) not in seen:
            seen.append(key)
            spoiled.update([key] * (len(seen) % 2))
        return key not in spoiled

    late_unless(monkeypatch, every_second)
    job, result, server = run(tmp_path, {}, {})
    assert (result.status, result.variant_failed, result.agreement[0].share) == ("complete", False, 1)
    batches = RunReader(job.run.folder).completed("measurement-b").batches
    assert [each.part for each in batches if each.kind == "trial"] == [None, 1] * 6
    assert len({str(each["body"]) for each in server.seen}) == len(server.seen)


def test_a_client_that_is_always_late_ends_the_run_and_blames_no_variant(tmp_path, monkeypatch):
    late_unless(monkeypatch, lambda _: False)
    _, result, _ = run(tmp_path, {}, {})
    assert (result.exit_code(), result.variant_failed, "lagged" in result.error) == (3, False, True)


@pytest.mark.slow
def test_a_goodput_above_zero_is_not_won_with_fewer_tokens(tmp_path):
    load = LOAD.replace("output_tokens = 4", "output_tokens = 20") + "\nlimits = { latency = 0.15 }"
    tables = "[metrics.goodput]\n[[claims]]\nvariant = 'new'\nat_least = 2"
    _, result, _ = run(tmp_path, {"tpot": 0.008}, {"tpot": 0.008, "short": 18}, load=load, tables=tables)
    assert (result.measurements[0].median, result.comparisons[0].reason_code) == (0, "unequal-work")
    assert (result.claims[0].blocked, result.exit_code()) == (True, 1)


@pytest.mark.slow
def test_one_overloaded_variant_takes_no_interval_from_the_others(tmp_path):
    load = LOAD.replace("concurrency = 2", "concurrency = 4") + "\nlimits = { ttft = 0.5 }"
    with running(ttft=0.51) as slow:
        tables = f"[variants.slow]\n{url(slow)}\n[metrics.goodput]"
        _, result, _ = run(tmp_path, {}, {}, load=load, tables=tables)
    alike, overloaded = result.comparisons
    assert (alike.mean_low is not None, overloaded.verdict) == (True, "slower")


def test_a_server_that_sheds_load_ends_no_sweep_and_wins_no_time(tmp_path):
    load = "rate = 1000\nrequests = 8\ninput_tokens = 8\noutput_tokens = 4\nmax_lag = 60\nlimits.ttft = 30"
    tables = "[metrics.ttft]\n[metrics.tpot]\n[metrics.goodput]\n" + "".join(
        f"[[claims]]\nvariant = 'new'\nmetric = '{name}'\nno_worse_than = 0.9\n" for name in ("ttft", "tpot")
    )
    shedding = {"slots": 1, "sheds": True, "tpot": 0.03}
    _, result, _ = run(tmp_path, {"tpot": 0.03}, shedding, load=load, tables=tables)
    assert (result.status, result.variant_failed, result.loads[1].unserved > 0) == ("complete", False, True)
    assert [each.status for each in result.claims] == ["undecided"] * 2
    assert [each.bound for each in result.measurements if each.variant == "new"] == [*["at-least"] * 2, None]
