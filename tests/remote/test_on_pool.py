"""`--on`, against a real server, MinIO, and workers that have none of the sender's files."""

import contextlib
import json
import os
import shutil
import signal
import socket
import sys

import campaigns
import pytest
from prefect_server import background, ended, kill_all, poll
from remote_workers import Link, can_isolate
from repositories import commit, put
from support import alive, call_json, cli, cli_json, linux_only, tool

import benchseal
from benchseal.store.lookup import find_run, open_store

pytestmark = [pytest.mark.slow, linux_only, pytest.mark.timeout(900)]


def test_the_senders_files_are_measured_and_weights_go_once(lab, tmp_path):
    worker = lab.worker()
    campaigns.write(worker.home, new=f"command = {campaigns.emit(2)}", tables=campaigns.CLAIM)
    campaigns.write(
        tmp_path,
        top="inputs = ['weights.bin']",
        new=f"command = {campaigns.emit(20)}",
        tables=campaigns.CLAIM,
    )
    (tmp_path / "weights.bin").write_bytes(os.urandom(5 << 20))
    (tmp_path / ".env").write_text("API_TOKEN=abcdefgh12345678\n")

    first = cli_json("run", "--on", worker.pool, cwd=tmp_path, env=lab.env, expect=1)
    assert first["comparisons"][0]["verdict"] == "equivalent"
    source = first["source"]
    assert (source["files"], source["pool"], source["worker"]) == ("sent", worker.pool, worker.name)
    assert (source["file_count"], source["left_out"]) == (3, [".env"])
    assert benchseal.verify(first["path"]).problems == []
    assert not (worker.home / "work" / "reproductions" / first["run_id"]).exists()

    assert (
        call_json(
            "export", first["path"], "--with-sources", "-o", tmp_path.with_suffix(".tar.gz"), cwd=tmp_path
        )["sources"]["left_out"]
        == []
    )

    store = open_store(lab.store)

    def uploads():
        listed = store.client.list_objects_v2(Bucket=store.bucket, Prefix=f"{store.prefix}.sent/files/")
        return {(each["Key"], each["LastModified"]) for each in listed["Contents"]}

    before = uploads()
    campaigns.write(tmp_path, top="inputs = ['weights.bin']", tables=campaigns.CLAIM)
    done = cli("run", "--on", worker.pool, cwd=tmp_path, env=lab.env)
    assert len(uploads() - before) == 1
    assert "weights.bin" in done.stderr
    assert f"pool {worker.pool}" in done.stdout


def test_a_plain_deployment_says_that_it_measured_the_workers_copy(lab):
    worker = lab.worker()
    campaigns.write(worker.home)
    cli("deploy", worker.pool, "--store", lab.store, env=lab.env)
    with lab.client() as client:
        deployment = client.read_deployment_by_name("campaign/default")
        state = ended(client, client.create_flow_run_from_deployment(deployment.id).id)
        client.delete_deployment(deployment.id)
    assert "own copy" in state.message
    source = call_json("show", "latest", "--store", lab.store)["source"]
    assert (source["files"], source["pool"], source["worker"]) == ("worker", worker.pool, worker.name)


def test_compare_runs_revisions_with_a_program_that_only_the_worker_has(lab, tmp_path):
    worker = lab.worker()
    put(worker.home, {"only-here": '#!/bin/sh\n. "./$1"\n'})
    (worker.home / "only-here").chmod(0o755)
    commit(tmp_path, {"work.sh": "sleep 0.3"})
    put(tmp_path, {"work.sh": ":"})
    (programs := tmp_path.parent / f"{tmp_path.name}-bin").mkdir()
    (programs / "git").symlink_to(tool("git"))
    flags = ["--on", worker.pool, "--rev", "main", "--rev", "WORKTREE", "-r", "12", "--export-csv", "out.csv"]
    result = cli_json(
        "compare",
        f"{worker.home}/only-here work.sh",
        *flags,
        cwd=tmp_path,
        env=lab.env | {"PATH": str(programs)},
    )
    assert result["comparisons"][0]["verdict"] == "faster"
    assert "WORKTREE" in (tmp_path / "out.csv").read_text()


def test_suite_and_rank(lab, tmp_path):
    pool = lab.worker().pool
    test = "import time\ndef test_wait(benchmark): benchmark(time.sleep, __import__('pause').SECONDS)\n"
    commit(tmp_path, {"test_wait.py": test, "pause.py": "SECONDS = 0.001", "conftest.py": ""})
    put(tmp_path, {"pause.py": "SECONDS = 0.05"})
    result = cli_json("suite", "--on", pool, cwd=tmp_path, env=lab.env, expect=1)
    assert (result["comparisons"][0]["verdict"], result["source"]["pool"]) == ("slower", pool)

    code = "import time\ndef make(seed): return (seed,)\ndef f(x): time.sleep({}); return x + {}\n"
    put(
        tmp_path,
        {
            "base.py": code.format(0.05, 1),
            "new/quick.py": code.format(0.001, 1),
            "new/off.py": code.format(0, 10**12),
        },
    )
    result = cli_json(
        "rank",
        "base.py:f",
        "new/*.py:f",
        "--arguments",
        "base.py:make",
        "--on",
        pool,
        cwd=tmp_path,
        env=lab.env,
    )
    statuses = {each["name"]: each["status"] for each in result["ranking"]}
    assert (statuses["new/quick.py:f"], statuses["new/off.py:f"]) == ("best", "wrong")


def test_what_cannot_work_is_named_before_there_is_a_run(lab, tmp_path):
    worker, runs = lab.worker(), len(open_store(lab.store).runs())

    def refusal(*flags, env=lab.env):
        return cli("run", *flags, cwd=tmp_path, env=env, expect=2).stderr

    campaigns.write(tmp_path)
    assert "PREFECT_API_URL" in refusal("--on", worker.pool, env={})
    assert worker.pool in refusal("--on", f"{worker.pool}e")
    assert "no worker" in refusal("--on", lab.pool("empty"))
    if can_isolate():
        assert "cannot reach the store" in refusal("--on", worker.pool, "--store", tmp_path / "mine")
    stranger = lab.worker("stranger", env={"AWS_SECRET_ACCESS_KEY": "another"})
    assert "cannot reach the store" in refusal("--on", stranger.pool)
    lab.kill(stranger)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cut_off = lab.worker(
            "cut-off", env={"AWS_ENDPOINT_URL": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        )
        assert "did not answer" in refusal("--on", cut_off.pool)
        lab.kill(cut_off)
    campaigns.write(tmp_path, new="command = 'not-installed-there'")
    assert "not-installed-there" in refusal("--on", worker.pool)
    assert len(open_store(lab.store).runs()) == runs


@contextlib.contextmanager
def held_in_replicate_b(lab, worker, folder, env=None):
    """Send a campaign whose second replicate waits. Yield the sender, and the pid that waits."""
    hold, pid = worker.home / "hold", worker.home / "pid"
    hold.touch()
    pid.unlink(missing_ok=True)
    wait = f"test {{phase}} != measurement-b || while test -e {hold}; do echo $$ >>{pid}; sleep 0.2; done"
    campaigns.write(
        folder, top=f"shell = true\nsetup = '{wait}'", tables=campaigns.CLAIM + "[budget]\ntotal = 3000"
    )
    argv = [sys.executable, "-m", "benchseal", "run", "--on", worker.pool, "--json"]
    with background(argv, folder.with_suffix(".out"), env=lab.env | (env or {}), cwd=folder) as sender:
        poll(lambda: sender.poll() is not None or (pid.exists() and pid.read_text()))
        try:
            yield sender, int(pid.read_text().split()[0])
        finally:
            hold.unlink(missing_ok=True)


def statuses(lab):
    return [entry.status for entry in find_run("latest", lab.store).ledger()]


def test_ctrl_c_cancels_the_remote_run(lab, tmp_path):
    with held_in_replicate_b(lab, lab.worker(), tmp_path / "sender") as (sender, trial):
        sender.send_signal(signal.SIGINT)
        assert sender.wait() == 3
        assert not alive(trial)
    result = json.loads((tmp_path / "sender.out").read_text())
    assert (result["status"], statuses(lab)[-1]) == ("cancelled", "cancelled")
    assert benchseal.verify(result["path"]).problems == []


def test_a_run_outlives_its_sender_and_is_picked_up_from_anywhere(lab, tmp_path):
    worker = lab.worker()
    with held_in_replicate_b(lab, worker, tmp_path / "sender") as (sender, trial):
        kill_all(sender)
        shutil.rmtree(tmp_path / "sender")
        argv = [sys.executable, "-m", "benchseal", "resume", "latest", "--json"]
        with background(argv, tmp_path / "again.out", env=lab.env, cwd=tmp_path) as again:
            poll(lambda: again.poll() is not None or "Frozen" in (tmp_path / "again.err").read_text())
            assert alive(trial)
            (worker.home / "hold").unlink()
            assert again.wait() == 0
    result = json.loads((tmp_path / "again.out").read_text())
    assert (result["claims"][0]["status"], statuses(lab)) == ("holds", ["complete"] * 5)
    assert cli_json("resume", result["path"], cwd=tmp_path, env=lab.env) == result


def test_a_sender_that_loses_its_server_and_its_store_catches_up(lab, tmp_path):
    worker, errors = lab.worker(), tmp_path / "sender.err"
    with Link(lab.env["PREFECT_API_URL"]) as server, Link(lab.env["AWS_ENDPOINT_URL"]) as store:
        env = {"PREFECT_API_URL": server.url, "AWS_ENDPOINT_URL": store.url, "AWS_MAX_ATTEMPTS": "1"}
        with held_in_replicate_b(lab, worker, tmp_path / "sender", env) as (sender, _):
            server.cut()
            store.cut()
            poll(lambda: sender.poll() is not None or "Cannot reach" in errors.read_text())
            (worker.home / "hold").unlink()
            poll(lambda: statuses(lab) == ["complete"] * 5)
            assert sender.poll() is None
            store.mend()  # which is enough
            assert sender.wait() == 0
    assert json.loads((tmp_path / "sender.out").read_text())["claims"][0]["status"] == "holds"


def test_ctrl_c_without_a_server_says_that_the_run_goes_on(lab, tmp_path):
    with Link(lab.env["PREFECT_API_URL"]) as server:
        env = {"PREFECT_API_URL": server.url}
        with held_in_replicate_b(lab, lab.worker(), tmp_path / "sender", env) as (sender, trial):
            server.cut()
            sender.send_signal(signal.SIGINT)
            assert (sender.wait(), alive(trial)) == (3, True)
    assert "goes on" in (tmp_path / "sender.out").read_text() + (tmp_path / "sender.err").read_text()
    assert cli_json("resume", "latest", cwd=tmp_path, env=lab.env)["status"] == "complete"


def test_a_killed_worker_is_noticed_and_its_run_goes_on_after_a_restart(lab, tmp_path):
    worker = lab.worker()
    with held_in_replicate_b(lab, worker, tmp_path / "sender") as (sender, _):
        lab.kill(worker)
        assert sender.wait() == 3
    assert "retry" in (tmp_path / "sender.err").read_text()
    lab.worker()
    result = cli_json("retry", "latest", "--reason", "it lost power", cwd=tmp_path, env=lab.env)
    assert [each["status"] for each in result["attempts"]][3:5] == ["interrupted", "complete"]
    assert benchseal.verify(result["path"]).problems == []
