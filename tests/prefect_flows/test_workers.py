"""Phases on two real workers that share only the Prefect server and MinIO."""

import contextlib
import contextvars
import threading

import campaigns
import pytest
import s3_servers
from prefect_server import PREFECT, background, kill_all, newest, poll
from support import alive, cli_json, linux_only

from benchseal.cli.serve import deploy
from benchseal.store.lookup import find_run

pytestmark = [pytest.mark.slow, linux_only, pytest.mark.timeout(900)]
STORE = "s3://runs/team"
POOLS = {"measurement-b": "gpu-b", "pilot": "gpu-a", "measurement-a": "gpu-a"}


def when(path, action):
    def wait():
        poll(path.exists, 400)
        action()

    threading.Thread(target=contextvars.copy_context().run, args=[wait], daemon=True).start()


def test_workers_check_their_own_files_and_one_is_killed_and_one_cancelled(
    api, server, tmp_path, monkeypatch
):
    from prefect.states import Cancelling

    from benchseal.flows.campaign import campaign

    for name in ("here", "gpu-a", "gpu-b"):
        campaigns.write(tmp_path / name, top="inputs = ['emit.py']", tables="[budget]\nmeasurement = 30")
    monkeypatch.chdir(tmp_path / "here")
    deploy("unused", phase_pool=("gpu-a", "gpu-b"))
    b = tmp_path / "gpu-b"

    def own(name):
        return {
            "BENCHSEAL_WORK_DIR": str(tmp_path / name / ".work"),
            "BENCHSEAL_LOCK_DIR": str(tmp_path / name),
        }

    def worker(pool):
        env = {**server.env, **own(pool), "PREFECT_WORKER_QUERY_SECONDS": "1"}
        argv = [*PREFECT, "worker", "start", "--pool", pool]
        return stack.enter_context(background(argv, tmp_path / f"{pool}.out", env=env, cwd=tmp_path / pool))

    def go(**parameters):
        return campaign(store=STORE, pools=POOLS, **parameters, return_state=True)

    def ledger():
        return find_run("latest", STORE).ledger()

    with contextlib.ExitStack() as stack:
        for name, value in {**stack.enter_context(s3_servers.minio(tmp_path)), **own("here")}.items():
            monkeypatch.setenv(name, value)
        worker("gpu-a")
        doomed = worker("gpu-b")

        (b / "emit.py").unlink()
        lacking = go()
        assert (lacking.name, ledger()) == ("Invalid", [])
        assert "gpu-b" in lacking.message

        (b / "emit.py").write_text(campaigns.EMIT + "# a local change\n")
        refused = go()
        assert refused.is_failed()
        assert "did not start on gpu-b" in refused.message
        assert "emit.py" in refused.message
        assert [entry.status for entry in ledger()] == ["complete"] * 3

        (b / "emit.py").write_text(campaigns.EMIT)
        (b / "hang-measurement-b").touch()
        when(b / "pid", lambda: kill_all(doomed))
        assert go(resume="latest").is_failed()
        lost = ledger()[3]
        assert (lost.interrupted, lost.charge) == (True, 30)
        sent = newest(api)
        assert (sent.work_pool_name, sent.state_name) == ("gpu-b", "Crashed")

        def cancel_the_campaign():
            api.set_flow_run_state(newest(api, 1).id, Cancelling())

        worker("gpu-b")
        (b / "pid").unlink()
        when(b / "pid", cancel_the_campaign)
        assert go(resume="latest", reason="the worker lost power").is_cancelled()
        assert ledger()[4].status == "cancelled"
        assert not alive(int((b / "pid").read_text()))

        (b / "hang-measurement-b").unlink()
        result = go(resume="latest", reason="cancelled by mistake").result()
        assert result["comparisons"][0]["verdict"] == "faster"
        holders = {entry.phase: entry.holder for entry in ledger()}
        assert len({holders[phase] for phase in ("freeze", "measurement-a", "measurement-b")}) == 3
        assert cli_json("verify", result["path"])["problems"] == []
