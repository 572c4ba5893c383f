"""Services, the page cache, devices and a proxy, inside a campaign."""

import sys
import tempfile
from pathlib import Path

import pytest
import standin_nvml
from campaigns import codes, drive, emit, python, run, start, stored, trials, write
from support import alive, linux_only

import benchseal

SERVER = """
import os, socket, sys
print("start", sys.argv[2], os.getpid(), file=open("events", "a"), flush=True)
if sys.argv[2] == "0":
    sys.exit("cannot load the model")
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    with server.accept()[0] as client:
        if client.recv(9):
            if os.path.exists("die"):
                sys.exit("out of memory")
            client.sendall(sys.argv[2].encode())
"""
CLIENT = """
import socket, sys
client = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
client.sendall(b"ask")
answer = float(client.recv(9))
print("ask", int(answer), sys.argv[2], file=open("events", "a"), flush=True)
print(f"ms={answer + 0.001} tps={1000 / answer + 0.001}")
"""


def served(folder, new="10", extra="", tables=""):
    def variant(cost):
        service = (
            "service = "
            f"{{command = {python('server.py', '{port}', cost)}, ready = 'tcp://127.0.0.1:{{port}}'}}"
        )
        return f"command = {python('client.py', '{port}', '{n}')}\n{service}\n"

    (folder / "server.py").write_text(SERVER)
    (folder / "client.py").write_text(CLIENT)
    return write(
        folder,
        old=variant(20),
        new=variant(new) + extra,
        measure="blocks = 8",
        tables=f"[cases]\nn = [1, 2]\n{tables}",
    )


@pytest.mark.slow
def test_one_service_at_a_time_restarts_each_block_and_serves_every_case(tmp_path):
    tables = "[metrics.throughput]\npattern = 'tps=(\\S+)'\nbetter = 'higher'\n"
    tables += (
        "[[claims]]\nvariant = 'new'\nmetric = 'throughput'\nat_least = 1.2\n[[claims]]\nvariant = "
        "'new'\nno_worse_than = 0.03"
    )
    _, result = run(served(tmp_path, "{cost}", "tune = {cost = [0, 10]}\ntune_scope = 'campaign'", tables))
    assert [claim.status for claim in result.claims] == ["holds", "holds"]
    assert {each.peak_rss_bytes for each in result.measurements} == {None}
    starts = [
        [line.split() for line in start.strip().splitlines()]
        for start in (tmp_path / "events").read_text().split("start")[1:]
    ]
    assert not any(alive(int(lines[0][1])) for lines in starts)
    # Replicate b: a warm-up of each case, then each case, all answered by this start.
    for lines in starts[-16:]:
        assert lines[1:] == [["ask", lines[0][0], case] for case in "2121"]


def test_a_service_that_never_starts_or_dies_fails_with_its_log(tmp_path):
    assert "cannot load the model" in run(served(tmp_path, "0"))[1].error
    (tmp_path / "die").touch()
    assert "out of memory" in run(served(tmp_path))[1].error


def cached(folder):
    (folder / "model").mkdir()
    (folder / "model" / "w.safetensors").write_bytes(b"w" * (1 << 20))
    read = python(
        "-c", "import sys; open(sys.argv[1] + '/w.safetensors', 'rb').read(); print('ms=1')", "{snapshot}"
    )
    old, new = (
        f"command = {read}\ncache = {{mode = '{mode}', snapshot = 'model'}}" for mode in ("cold", "warm")
    )
    return write(folder, old=old, new=new)


@pytest.mark.slow
@linux_only
def test_each_trial_records_the_cache_state_that_was_verified():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # /tmp may be tmpfs
        job, _ = run(cached(Path(folder)))
        states = {
            (each.cache["mode"], each.cache["resident_pages"] / each.cache["pages"])
            for each in trials(job, "measurement-a")
        }
    assert states == {("cold", 0), ("warm", 1)}


@linux_only
def test_a_cache_state_that_is_not_reached_fails_the_phase():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        assert "tmpfs" in run(cached(Path(folder)))[1].error


@pytest.mark.slow
def test_devices_are_recorded_and_replicates_can_be_kept_on_different_ones(tmp_path, monkeypatch):
    standin_nvml.install(tmp_path, monkeypatch, standin_nvml.gpu(), standin_nvml.gpu(reasons=0x40))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", standin_nvml.uuid(0))
    job, result = run(write(tmp_path / "c", top="gpu = true\ndistinct_devices = true"))
    assert (result.status, "different devices" in result.error, "gpu-throttled" in codes(result)) == (
        "incomplete",
        True,
        False,
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", standin_nvml.uuid(1))
    result = drive(job)
    assert (result.status, "gpu-throttled" in codes(result)) == ("complete", True)
    assert all(
        (job.run.data / phase / f"device-{moment}.txt").is_file()
        for phase in benchseal.PHASES
        for moment in ("before", "after")
    )


def test_a_missing_tool_for_required_evidence_costs_nothing(tmp_path, monkeypatch):
    file = write(tmp_path, tables=f"[[evidence]]\nname = 'x'\npreset = 'nsys'\ncommand = {emit(1)}")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    with pytest.raises(benchseal.InputError, match="nsys"):
        start(file)
    assert not (tmp_path / ".benchseal").exists()


@pytest.mark.slow
@linux_only
def test_a_proxys_counters_are_captured_round_each_measurement(tmp_path):
    from standin_proxy import running_proxy

    class Work(benchseal.Observer):
        def progress(self, done, total, seconds_left):
            if total and done:
                proxy.work(5)

    with running_proxy(tmp_path) as proxy:
        table = f"[proxy]\npid = {proxy.pid}\nstats_file = '{proxy.stats_file}'"
        job, _ = run(write(tmp_path / "c", tables=table), observer=Work())
    before, after = (
        stored(job, f"measurement-b/proxy-{moment}.json")["stats"]["rounds"] for moment in ("before", "after")
    )
    assert after - before == 30
    assert stored(job, "measurement-b/phase-status.json")["proxy"]["respawned"] is False
    assert "proxy-unavailable" in codes(run(write(tmp_path / "c", tables=table))[1])
