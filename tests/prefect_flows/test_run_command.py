"""`benchseal run` without --direct: its own server, somebody else's, and one that goes away."""

import contextlib
import json
import os
import signal
import socket
import sqlite3
import threading
from urllib.parse import urlsplit

import campaigns
import pytest
from prefect_server import all_gone, artifacts, background, client_of, family, newest, poll
from support import BENCHSEAL, cli, posix_only

import benchseal
from benchseal.errors import OperationError
from benchseal.process import free_port
from benchseal.store.lookup import find_run


def history(home, table):
    with contextlib.closing(sqlite3.connect(home / "prefect.db")) as database:
        return database.execute(f"select name, state_name from {table} order by created").fetchall()


@pytest.mark.slow
@posix_only
def test_runs_that_start_at_once_own_their_servers_and_keep_one_history(tmp_path):
    """One completes, one gets Ctrl-C and one SIGKILL. A proxy in the environment is not for loopback."""
    env = {"PREFECT_HOME": str(tmp_path / "home"), "http_proxy": f"http://127.0.0.1:{free_port()}"}
    env |= {"no_proxy": "", "NO_PROXY": ""}
    stops = {"whole": None, "interrupted": signal.SIGINT, "killed": signal.SIGKILL}
    with contextlib.ExitStack() as stack:
        running = {}
        for name, stop in stops.items():
            campaigns.write(folder := tmp_path / name, name=name, tables=campaigns.CLAIM)
            if stop:
                (folder / "hang-measurement-a").touch()
            argv = [*BENCHSEAL, "run", "--json"]
            running[name] = stack.enter_context(background(argv, folder / "out", env=env, cwd=folder))
        waiting = {"interrupted", "killed"}
        while waiting:
            name = poll(lambda: next((each for each in waiting if (tmp_path / each / "pid").exists()), None))
            waiting.remove(name)
            pids = family(running[name])
            assert len(pids) >= 5  # itself, and the server and the trial, each under a supervisor
            os.killpg(running[name].pid, stops[name])
            all_gone(pids)
        assert [process.wait() for process in running.values()] == [0, 3, -signal.SIGKILL]

    results = {name: json.loads((tmp_path / name / "out").read_bytes()) for name in ("whole", "interrupted")}
    assert [each["status"] for each in results.values()] == ["complete", "cancelled"]
    for name, result in results.items():
        assert benchseal.verify(result["path"]).problems == []
        said = (tmp_path / name / "out.err").read_text("utf-8")
        assert result["freeze_sha256"] in said
        assert "Traceback" not in said
        assert " | " not in said  # Prefect's own log
    flows = {name.split()[0]: state for name, state in history(tmp_path / "home", "flow_run")}
    assert (flows["whole"], flows["interrupted"]) == ("Completed", "Cancelled")
    tasks = history(tmp_path / "home", "task_run")
    assert tasks.count(("verdict", "Completed")) == 2
    assert ("measurement-a", "Cancelled") in tasks


@pytest.mark.slow
def test_a_server_named_in_the_profile_is_used(server, tmp_path):
    (tmp_path / "profiles.toml").write_text(
        f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{server.api_url}"\n'
        f'PREFECT_API_AUTH_STRING = "{server.password}"\n'
    )
    file = campaigns.write(tmp_path, tables=campaigns.CLAIM.replace("1.5", "3"))
    done = cli("run", file, "--json", cwd=tmp_path, env={"PREFECT_HOME": str(tmp_path)}, expect=1)
    assert not (tmp_path / "prefect.db").exists()
    with client_of(server.api_url, server.home) as client:
        last = newest(client)
    assert (last.name, last.state_name) == (f"tiny {json.loads(done.stdout)['run_id']}", "Refuted")


@pytest.mark.slow
def test_a_server_that_cannot_be_used_is_a_clear_error_and_costs_nothing(server, tmp_path):
    from benchseal.deployments.launch import drive_in_flow

    job = campaigns.start(campaigns.write(tmp_path))
    closed = f"http://me:hunter22@127.0.0.1:{free_port()}/api"
    for url, words in [(closed, "cannot be reached"), (server.url, "ends in /api"), ("nonsense", "reached")]:
        with client_of(url, tmp_path), pytest.raises(OperationError, match=words) as caught:
            drive_in_flow(job)
        assert f"resume {job.run.id} --direct" in str(caught.value)
        assert "hunter22" not in str(caught.value)
    assert job.run.ledger() == []


class Cable:
    """A TCP relay to the shared server, which can be pulled out and plugged in again."""

    def __init__(self, server):
        self.port, self.target, self.sockets = free_port(), urlsplit(server.url).port, []
        self.api_url = f"http://127.0.0.1:{self.port}/api"
        self.plug()

    def plug(self):
        self.sockets.append(listener := socket.create_server(("127.0.0.1", self.port)))
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def pull(self):
        while self.sockets:
            with self.sockets.pop(0) as each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                ends = [listener.accept()[0], socket.create_connection(("127.0.0.1", self.target))]
                self.sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


def run_with_outage(server, folder, begins, ends=None):
    from prefect import settings

    from benchseal.deployments.launch import drive_in_flow

    cable, warnings = Cable(server), []

    class Saboteur(benchseal.Observer):
        warn = staticmethod(warnings.append)

        def phase_started(self, entry):
            if entry.phase == begins:
                cable.pull()
            elif entry.phase == ends:
                cable.plug()

    job = campaigns.start(campaigns.write(folder, tables=campaigns.CLAIM), observer=Saboteur())
    impatient = {settings.PREFECT_CLIENT_MAX_RETRIES: 0}
    with client_of(cable.api_url, server.home), settings.temporary_settings(impatient):
        result = drive_in_flow(job)
    cable.pull()
    assert (result.status, result.exit_code()) == ("complete", 0)
    assert [len(campaigns.trials(job, f"measurement-{each}")) for each in "ab"] == [12, 12]
    assert benchseal.verify(find_run("latest", folder / ".benchseal").folder).problems == []
    return any("server went away" in each for each in warnings)


@pytest.mark.slow
@pytest.mark.parametrize("phase", benchseal.PHASES)
def test_the_server_going_away_in_any_phase_loses_nothing(server, tmp_path, phase):
    assert run_with_outage(server, tmp_path, phase)


@pytest.mark.slow
def test_a_server_that_comes_back_gets_the_verdict(server, tmp_path):
    assert not run_with_outage(server, tmp_path, "measurement-a", "evidence")
    with client_of(server.api_url, server.home) as client:
        last = newest(client)
        assert last.state.is_completed()
        assert "tiny-verdict" in artifacts(client, last.id)
