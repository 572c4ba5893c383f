"""Signals, kills, full disks, jumping clocks and crowds. `make stress` runs the kills at 200 points."""

import contextlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import time
from datetime import datetime

import campaigns
import psutil
import pytest
from support import BENCHSEAL, alive, cli, cli_json, linux_only, posix_only, tool, unavailable, wait_until

import benchseal
from benchseal.schemas import ledger
from benchseal.store.lookup import find_run, open_store

KILLS = int(os.environ.get("BENCHSEAL_KILL_POINTS", "4"))


@contextlib.contextmanager
def running(folder, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    with subprocess.Popen(
        [*BENCHSEAL, *(arguments or ["run"]), "--direct", "--json"], cwd=folder, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def hanging_trial(folder):
    return int(wait_until(lambda: (folder / "pid").exists() and (folder / "pid").read_text()))


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_cancels_charges_real_time_cleans_up_and_seals(tmp_path, name):
    campaigns.write(tmp_path, top="cleanup = 'touch cleaned-{phase}'")
    (tmp_path / "hang-measurement-a").touch()
    with running(tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        pid = hanging_trial(tmp_path)
        assert cli_json("show", cwd=tmp_path)["status"] == "running"
        process.send_signal(getattr(signal, name))
        result = json.loads(process.communicate()[0])
    assert (process.returncode, result["status"], alive(pid)) == (3, "cancelled", False)
    assert result["attempts"][-1]["charged_seconds"] < result["attempts"][-1]["limit_seconds"]
    assert (tmp_path / "cleaned-measurement-a").exists()
    assert benchseal.verify(result["path"]).ok


@pytest.mark.slow
def test_a_killed_run_shows_as_interrupted_and_is_charged_its_limit(tmp_path):
    campaigns.write(tmp_path)
    (tmp_path / "hang-measurement-b").touch()
    with running(tmp_path):
        pid = hanging_trial(tmp_path)
        assert (
            "in use"
            in cli(
                "retry",
                "latest",
                "--reason",
                "slow",
                "--direct",
                cwd=tmp_path,
                expect=3,
                env={"BENCHSEAL_LOCK_DIR": str(tmp_path)},
            ).stderr
        )
    wait_until(lambda: not alive(pid))
    shown = wait_until(lambda: (found := cli_json("show", cwd=tmp_path))["status"] != "running" and found)
    assert (shown["status"], shown["attempts"][-1]["charged_seconds"]) == ("interrupted", 180)
    assert cli_json("list", cwd=tmp_path)[0]["status"] == "interrupted"
    (tmp_path / "hang-measurement-b").unlink()
    job = benchseal.reopen(shown["path"])
    assert campaigns.drive(job).status == "interrupted"
    assert campaigns.drive(job, "the machine was taken away").budget.spent_seconds > 180


def test_a_second_run_waits_says_for_whom_and_is_not_charged(tmp_path):
    for name in ("first", "second"):
        campaigns.write(tmp_path / name, name=name)
    (tmp_path / "first" / "hang-pilot").touch()
    with running(tmp_path / "first") as first:
        hanging_trial(tmp_path / "first")
        with running(tmp_path / "second") as second:
            assert "of first (pid" in next(line for line in second.stderr if "Waiting" in line)
            assert open_store(tmp_path / "second" / ".benchseal").runs()[0].ledger() == []
            first.kill()
            assert json.loads(second.stdout.read())["status"] == "complete"


@pytest.mark.slow
def test_eight_runs_started_at_once_take_turns(tmp_path):
    campaigns.write(tmp_path)
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(running(tmp_path, stderr=subprocess.DEVNULL)) for _ in range(8)]
        results = [json.loads(process.communicate()[0]) for process in processes]
    spans = sorted(
        [datetime.fromisoformat(result["attempts"][end]["started_at"]) for end in (0, -1)]
        for result in results
    )
    assert all(earlier[1] < later[0] for earlier, later in itertools.pairwise(spans))
    assert all(benchseal.verify(result["path"]).ok for result in results)


def finish_somehow(run):
    """Go on as a user would: `retry` after a failure, and `resume` otherwise."""
    job, entries = benchseal.reopen(run.folder), run.ledger()
    result = campaigns.drive(job)
    if result.status != "complete":
        result = campaigns.drive(job, "it was cut off", 400)
    assert result.status == "complete"
    for before, after in zip(entries, run.ledger(), strict=False):
        assert after.interrupted == (after.charge == after.limit_seconds)
        assert before.status == "running" or after.charge == before.charge
    return result


@pytest.fixture(scope="module")
def lifetime(tmp_path_factory):
    """Roughly how long a run lives from the moment its folder appears."""
    folder = tmp_path_factory.mktemp("timed")
    campaigns.write(folder)
    with running(folder) as process:
        wait_until(open_store(folder / ".benchseal").runs)
        began = time.monotonic()
        process.communicate()
    return time.monotonic() - began


@linux_only
@pytest.mark.parametrize("seed", range(KILLS))
@pytest.mark.slow
def test_sigkill_at_any_point_loses_nothing(tmp_path, lifetime, seed):
    campaigns.write(tmp_path, tables=f"[[evidence]]\nname = 'e'\ncommand = {campaigns.emit(1)}")
    with running(tmp_path):
        (run,) = wait_until(open_store(tmp_path / ".benchseal").runs)
        time.sleep(lifetime * (seed + random.Random(seed).random()) / KILLS)
    wait_until(
        lambda: not [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(tmp_path)]
    )
    entries = run.ledger()
    assert all(entry.charge == entry.limit_seconds for entry in entries if entry.status == "running")
    assert {path.parent.name for path in run.data.glob("*/phase-status.json")} <= {
        entry.phase for entry in entries
    }
    recorded = {path.read_bytes() for path in run.data.rglob("samples.jsonl")}
    finish_somehow(run)
    assert recorded <= {path.read_bytes() for path in run.data.rglob("samples.jsonl")}


def in_mount_namespace(script, cwd):
    """Run a shell script that may mount things, which nothing outside it sees."""
    unshare = [tool("unshare"), "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        unavailable("a private mount namespace")
    return subprocess.run(
        [*unshare, "sh", "-c", script, "sh", *BENCHSEAL], cwd=cwd, capture_output=True, text=True
    )


@linux_only
@pytest.mark.parametrize(
    ("phase", "spare_pages"),
    [
        ("measurement-a", 0),
        ("evidence", 8),
        *(
            pytest.param(*point, marks=pytest.mark.slow)
            for point in [("pilot", 0), ("pilot", 5), ("measurement-b", 3), ("evidence", 1)]
        ),
    ],
)
@pytest.mark.slow
def test_a_full_disk_loses_nothing_that_was_recorded(tmp_path, phase, spare_pages):
    campaigns.write(tmp_path, tables=f"[[evidence]]\nname = 'e'\ncommand = {campaigns.emit(1)}")
    (tmp_path / "disk").mkdir()
    (tmp_path / f"do-{phase}").write_text(
        "os.remove('do-' + phase); filler = os.open('disk/filler', os.O_CREAT | os.O_WRONLY)\n"
        f"os.posix_fallocate(filler, 0, (os.statvfs('disk').f_bavail - {spare_pages}) * 4096)"
    )
    script = (
        'mount -t tmpfs -o size=200m tmpfs disk; "$@" run --direct --store disk; code=$?; rm disk/filler; '
        "cp -a disk .benchseal; exit $code"
    )
    done = in_mount_namespace(script, tmp_path)
    assert (done.returncode, "No space left" in done.stderr, "Traceback" in done.stderr) == (3, True, False)
    shutil.rmtree(tmp_path / "disk")
    (tmp_path / ".benchseal").rename(tmp_path / "disk")  # the same store, with room again
    finish_somehow(find_run("latest", tmp_path / "disk"))


@linux_only
@pytest.mark.slow
def test_a_read_only_store_can_be_read_and_refuses_a_run(tmp_path):
    campaigns.run(campaigns.write(tmp_path))
    script = (
        'mount -o bind,ro .benchseal .benchseal && "$@" list && "$@" show && "$@" verify latest && "$@" '
        "run --direct"
    )
    done = in_mount_namespace(script, tmp_path)
    assert (done.returncode, "is verified" in done.stdout, "Traceback" in done.stderr) == (2, True, False)


def test_a_clock_that_jumps_changes_no_charge(tmp_path, monkeypatch):
    jumps = random.Random(0)

    class Jumping(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.fromtimestamp(time.time(), tz)

    monkeypatch.setattr(time, "time", lambda: 1.8e9 + jumps.uniform(-1e7, 1e7))
    monkeypatch.setattr("benchseal.records.datetime", Jumping)
    job, result = campaigns.run(campaigns.write(tmp_path))
    starts = [attempt.started_at for attempt in result.attempts]
    assert (result.status, starts == sorted(starts)) == ("complete", False)
    assert 0 < ledger.spent(job.run.ledger()) < 900
