"""A service as the subject: its start, its memory, a cold cache, and several blocks to a start."""

import json
import os
import sys
import time
from collections import Counter

import campaigns
import pytest
import scripted_llm
from load_campaigns import LOAD, service, write
from scripted_llm import running
from support import linux_only, wait_until

import benchseal
from benchseal.process import Command, Service, free_port

pytestmark = linux_only
SUBJECT = "[metrics.service_ready]\n[metrics.service_peak_rss]\n"
CLIENT = '\ncommand = "true"'


def cache(mode):
    return f'\ncache = {{ mode = "{mode}", snapshot = "weights", pattern = "*.bin" }}'


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / "w.bin").write_bytes(os.urandom(1 << 20))
    return service(map="{snapshot}/w.bin")


def medians(result, metric):
    return [each.median for each in result.measurements if each.metric == metric]


@pytest.mark.slow
def test_one_start_serves_a_set_of_blocks(tmp_path):
    file = write(
        tmp_path,
        service(memory=40, startup=0.1, log="old.log"),
        service(),
        load=LOAD.replace("requests = 4", "requests = 10"),
        measure="blocks = 6\nblocks_per_start = 2",
        tables=f"{SUBJECT}[metrics.latency]",
    )
    job, result = campaigns.run(file)
    starts = Counter(each["name"] for each in campaigns.stored(job, "measurement-a/commands.json"))
    assert starts == {"old.service": 3, "new.service": 3}
    timed = [each for each in campaigns.trials(job, "measurement-a") if each.kind == "trial"]
    assert len({(each.variant, each.set, each.values[0].value) for each in timed}) == 6 == len(timed) / 2
    assert [each.metric for each in result.comparisons] == ["service_ready", "service_peak_rss", "latency"]
    assert medians(result, "service_ready")[0] >= 0.1
    large, small = medians(result, "service_peak_rss")
    assert (large - small) / 2**20 == pytest.approx(40, abs=4)
    assert result.comparisons[1].verdict == "faster"
    assert not {"tied-values", "server-not-frozen"} & campaigns.codes(result)
    assert [(each.share, each.baseline_share) for each in result.agreement] == [(1, 1)]
    asked = Counter((tmp_path / "old.log").read_text().splitlines())
    assert Counter(asked.values())[2] == result.agreement[0].baseline_compared == 2 * 2 * 8


@pytest.mark.slow
def test_a_cold_start_is_compared_with_a_warm_one(tmp_path, weights):
    variants = (weights + CLIENT + cache(mode) for mode in ("cold", "warm"))
    job, result = campaigns.run(write(tmp_path, *variants, load=None, tables=f"{SUBJECT}[metrics.wall]"))
    assert [each.unit for each in result.comparisons] == ["s", "B", "s"]
    states = {
        (each.variant, each.cache["resident_pages"] / each.cache["pages"], each.cache["at_launch"])
        for each in campaigns.trials(job, "measurement-b")
    }
    assert states == {("old", 0, True), ("new", 1, True)}


def pilot(file):
    job = campaigns.start(file)
    return job, benchseal.run_phase(job, "pilot")


@pytest.mark.slow
def test_mapped_files_are_cold_at_the_launch_and_others_before_each_trial(tmp_path, weights):
    mapping, reading = (each + CLIENT + cache("cold") for each in (weights, service()))
    assert "cold-at-launch" in campaigns.codes(
        pilot(write(tmp_path, mapping, CLIENT, load=None, tables=""))[1]
    )
    job, _ = pilot(write(tmp_path, reading, CLIENT, load=None, tables=""))
    assert {"at_launch" in each.cache for each in campaigns.trials(job, "pilot") if each.cache} == {False}
    with pytest.raises(benchseal.BenchsealError, match="old maps the cold files"):
        pilot(write(tmp_path, mapping, reading, load=None, tables=""))


def test_a_server_that_dies_under_load_fails_the_phase(tmp_path):
    _, result = campaigns.run(write(tmp_path, service(fault="exit"), service(fault="exit")))
    assert result.status == "failed"
    assert "while it was in use" in result.error or "cut off" in result.error


def test_a_port_leaves_room_for_the_one_that_sglang_derives():
    assert max(free_port() for _ in range(100)) + 10_000 <= 65_535


@pytest.mark.slow
def test_a_health_check_that_always_sleeps_is_no_part_of_the_start_up():
    port = free_port()
    command = Command([sys.executable, scripted_llm.__file__, str(port), "health=1"])
    began = time.monotonic()
    with Service(command, f"http://127.0.0.1:{port}/health", 60, grace=0, timed=True) as service:
        assert 0 < service.ready_seconds <= time.monotonic() - began - 2


def test_the_memory_of_every_process_counts():
    code = """
import os, socket, sys, time
listening = os.fork() or socket.create_server(("127.0.0.1", int(sys.argv[1])))
held = b"x" * (30 << 20)
time.sleep(99)
"""
    port = free_port()
    command = Command([sys.executable, "-S", "-c", code, str(port)])
    with Service(command, f"tcp://127.0.0.1:{port}", 60, grace=0) as server:
        wait_until(lambda: server.peak_rss_bytes() > 60 << 20)
        assert server.listens_itself()


def test_the_memory_of_a_mere_launcher_is_refused(tmp_path):
    """As `docker run` would, the service only asks another process to serve."""
    with running() as server:
        launched = tmp_path / "launched"
        server.verify_request = lambda *_: launched.exists()
        command = json.dumps(["sh", "-c", "touch launched; sleep 99"])
        launcher = f'service = {{ command = {command}, ready = "{server.url}", grace = 0 }}'
        with pytest.raises(benchseal.BenchsealError, match="would not be the server's"):
            pilot(write(tmp_path, launcher, launcher, tables=SUBJECT))
