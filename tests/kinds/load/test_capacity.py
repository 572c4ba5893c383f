"""The search for capacity: on queues that the test computes, on scripted servers, and on llama-server."""

import heapq
import json
import shutil
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import campaigns
import pytest
from load_campaigns import service, url, write
from models import gguf_model
from scripted_llm import running
from support import posix_only, tool, wait_until

from benchseal.bundle.edit_detection import trial_problems
from benchseal.core.load_metrics import Request, UnusableError, due_times
from benchseal.core.load_trials import take_trial
from benchseal.core.study import LoadPlan
from benchseal.kinds.load.client import LoadClient
from benchseal.store.reader import RunReader

BLOCKS = "blocks = 3\nwarmup = 0"


def search(slots=1, service=0.1, limit=0.6, *, seed=1, start=None, client=1e9):
    """Search a queue whose requests all take `service` seconds. The `client` can send so many a second."""
    loads = []

    def send(load):
        loads.append(load)
        free, requests = [0.0] * slots, []
        for place, due in enumerate(due_times(load, seed) or range(0, 100 * load.requests, 100)):
            sent = max(due, place / client)
            heapq.heapreplace(free, last := max(sent, free[0]) + service)
            times = {"due": due, "sent": sent, "first": last - service / 2, "last": last, "lag": sent - due}
            requests.append(Request(**times, chunks=2, output_tokens=2, first_tokens=1))
        return requests

    plan = LoadPlan(
        requests=200, limits={"latency": limit}, attainment=0.9, starts={"a": start} if start else {}
    )
    (value,) = take_trial(plan, "a", ["capacity"], send)
    return value, loads


@pytest.mark.parametrize("start", [None, 0.5, 8, 300])
def test_the_capacity_of_a_known_queue_is_found_from_any_start(start):
    # By Erlang's formula for M/D/1, nine in ten wait at most five service times at a load of 0.8.
    found = [search(seed=seed, start=start)[0] for seed in range(10)]
    assert {each.bound for each in found} == {None}
    assert statistics.median(each.value for each in found) == pytest.approx(8, rel=0.04)


def test_a_queue_that_grows_is_no_capacity_however_loose_the_limit():
    found = [search(limit=1000, seed=seed)[0].value for seed in range(9)]
    assert (statistics.median(found), max(found)) == pytest.approx((10, 10), rel=0.015)


def test_a_probe_grows_with_the_requests_that_a_server_holds_at_once():
    value, loads = search(slots=200, service=5, limit=6)
    assert (loads[-1].requests >= 5 * 200, 36 < value.value <= 40.4) == (True, True)


@pytest.mark.parametrize("start", [None, 8])
def test_limits_that_no_rate_meets_give_a_bound(start):
    value, loads = search(limit=0.05, start=start)
    assert (value.bound, len(loads) <= 4) == ("at-most", True)
    assert value.value < search(service=0.5, limit=0.6)[0].value  # so that tuning prefers one that meets them


def test_a_client_that_cannot_break_the_limits_gives_a_bound():
    value, _ = search(slots=1000, client=200)
    assert (value.bound, 100 < value.value <= 210) == ("at-least", True)


def test_a_client_that_is_late_at_every_rate_gives_no_figure():
    with pytest.raises(UnusableError, match="client-lagged"):
        search(client=0.001)


def load_of(limit):
    sizes = "requests = 16\ninput_tokens = 8\noutput_tokens = 2\nmax_lag = 60"
    return f'rate = "max"\nlimits = {{ ttft = {limit} }}\n{sizes}'


@pytest.fixture(scope="module")
def queues(tmp_path_factory):
    with running(slots=1, ttft=0.04) as old, running(slots=4, ttft=0.04) as new:
        folder = tmp_path_factory.mktemp("queues")
        return campaigns.run(write(folder, url(old), url(new), load=load_of(0.3), measure=BLOCKS, tables=""))


@pytest.mark.slow
def test_two_servers_are_compared_at_frozen_rates(queues):
    job, result = queues
    (row,), (old, new) = result.comparisons, result.measurements
    assert (row.metric, row.unit, row.replicates["a"].blocks) == ("capacity", "requests/s", 3)
    assert old.median < new.median
    assert old.median < 1.2 / 0.04
    run = RunReader(job.run.folder)
    firsts = {
        (each.variant, each.rate)
        for each in run.completed("measurement-b").batches
        if each.rate and not each.part
    }
    assert firsts == set(run.study.loads[0].starts.items())
    assert "Attainment against rate" in (job.run.data / "report.html").read_text(encoding="utf-8")


def _slow_down(batches):
    for each in (each for batch in batches for each in batch["requests"]):
        each.update(first=each["first"] + 1, last=each["last"] + 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "edit",
    [
        _slow_down,
        lambda batches: batches.pop(1),
        lambda batches: batches[0].update(rate=1),
        lambda batches: batches.insert(1, batches[1]),
    ],
)
def test_verify_repeats_the_search_on_the_requests(queues, tmp_path, edit):
    copy = shutil.copytree(queues[0].run.folder, tmp_path / "copy")
    path = copy / "data" / "measurement-b" / "requests.jsonl"
    batches = list(map(json.loads, path.read_text(encoding="utf-8").splitlines()))
    edit(batches)
    path.write_text("".join(f"{json.dumps(each)}\n" for each in batches), encoding="utf-8")
    assert "requests.jsonl" in " ".join(trial_problems(RunReader(copy)))


@pytest.mark.slow
def test_a_bound_lets_no_gate_pass(tmp_path):
    gate = "[[claims]]\nvariant = 'new'\nno_worse_than = 0.5"
    with running(ttft=0.01) as old, running(ttft=0.01) as new:
        file = write(tmp_path, url(old), url(new), load=load_of(0.005), measure=BLOCKS, tables=gate)
        _, result = campaigns.run(file)
    assert [each.bound for each in result.measurements] == ["at-most"] * 2
    assert (result.comparisons[0].reason_code, result.claims[0].status) == ("only-a-bound", "undecided")
    assert result.exit_code("unbounded") == 1


@pytest.mark.slow
@posix_only
def test_a_client_that_falls_behind_gives_a_bound_in_a_whole_run(tmp_path, monkeypatch):
    send = LoadClient.send

    def held_up(self, server, workload, *rest):
        """Stop the real client's process in each probe above 100 a second, until all requests are overdue."""
        if (workload.rate or 0) <= 100:
            return send(self, server, workload, *rest)
        seen = len(listener.seen)

        def pause():
            wait_until(lambda: len(listener.seen) > seen)
            self._process.send_signal(signal.SIGSTOP)
            time.sleep(0.6)
            self._process.send_signal(signal.SIGCONT)

        with ThreadPoolExecutor(1) as pool:
            pool.submit(pause)
            return send(self, server, workload, *rest)

    monkeypatch.setattr(LoadClient, "send", held_up)
    load = load_of(0.5).replace("max_lag = 60", "max_lag = 0.3")
    with running(ttft=0.02) as listener:
        file = tmp_path / "campaign.toml"
        file.write_text(
            f"name = 'one'\n[load]\n{load}\n[measure]\n{BLOCKS}\n[variants.only]\n{url(listener)}"
        )
        _, result = campaigns.run(file)
    (found,) = result.measurements
    assert (result.status, found.bound, found.median <= 101) == ("complete", "at-least", True)
    assert "at least" in result.summary


@pytest.mark.slow
def test_tuning_picks_the_flags_with_the_highest_capacity(tmp_path):
    tuned = service(slots="{slots}", ttft=0.04) + "\ntune = { slots = [1, 6] }"
    file = write(tmp_path, tuned, "", load=load_of(0.3), measure=BLOCKS, tables="")
    file.write_text(file.read_text().replace("[variants.new]", ""))
    job, result = campaigns.run(file)
    assert [each.config for each in result.measurements] == [{"slots": 6}]
    assert RunReader(job.run.folder).study.loads[0].starts["old"] > 1.2 / 0.04  # more than one slot can take


@pytest.mark.slow
def test_the_capacity_of_a_real_server_is_found(tmp_path):
    command = f"{tool('llama-server')} -m {gguf_model()} --host 127.0.0.1 --port {{port}} -t 1 -c 256 -np 1"
    (tmp_path / "campaign.toml").write_text(
        f"""name = "capacity"
measure = {{ blocks = 3, warmup = 0 }}
variants.only.service = {{ command = '{command}', ready = 'http://127.0.0.1:{{port}}/health', grace = 0 }}
[load]
api = "openai-completions"
rate = "max"
limits = {{ ttft = 30 }}
requests = 10
input_tokens = 8
output_tokens = 2
"""
    )
    job, result = campaigns.run(tmp_path / "campaign.toml")
    (found,) = result.measurements
    assert (result.status, found.metric, found.bound) == ("complete", "capacity", None)
    requests = [
        one for each in RunReader(job.run.folder).completed("measurement-a").batches for one in each.requests
    ]
    assert (
        0
        < found.low
        <= found.median
        < 1 / min(each.last - each.first for each in requests if each.chunks > 1)
    )
