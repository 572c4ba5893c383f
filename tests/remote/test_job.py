"""Several `--on`, and `--shards`, against a real server, MinIO, and workers that have none of the files."""

import json
import os
import re
import signal
import subprocess
import sys
from uuid import UUID

import campaigns
import pytest
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter
from prefect.deployments import run_deployment
from repositories import commit, put
from support import cli, cli_json, linux_only, wait_until

import benchseal
from benchseal.deployments import catalogue
from benchseal.remote.job import find_job
from benchseal.remote.parts import read_part
from benchseal.store.lookup import find_run, open_store

pytestmark = [pytest.mark.slow, linux_only, pytest.mark.timeout(900)]

# A trial waits for as long as its worker's home has the file `hold`, and says so with the file `held`.
HOLD = """
from pathlib import Path
while (Path.home() / "hold").exists():
    (Path.home() / "held").touch()
    time.sleep(0.2)
"""


def write(folder):
    tables = "[cases]\nms = [5, 8, 10]\n" + campaigns.CLAIM
    campaigns.write(folder, new=f"command = {campaigns.emit('{ms}')}", tables=tables)
    (folder / "do-measurement-a").write_text(HOLD)


@pytest.fixture
def sender(lab, tmp_path):
    """Starts `benchseal run` in the background, and returns it with its job's id."""
    started = []

    def start(*flags):
        argv = [sys.executable, "-m", "benchseal", "run", "--json", *flags]
        with (log := tmp_path.with_suffix(".err")).open("w") as errors:
            process = subprocess.Popen(
                argv, cwd=tmp_path, env=os.environ | lab.env, stdout=subprocess.PIPE, stderr=errors, text=True
            )
        started.append(process)
        wait_until(lambda: "Frozen" in log.read_text() or process.poll() is not None, 300)
        return process, re.search(r"benchseal resume (\S+)", log.read_text())[1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def hold():
    """Makes a worker's trials wait until the test lets go, or ends."""
    homes = []

    def start(worker):
        homes.append(worker.home)
        (worker.home / "held").unlink(missing_ok=True)
        (worker.home / "hold").touch()
        return (worker.home / "held").exists

    yield start
    for home in homes:
        (home / "hold").unlink(missing_ok=True)


def test_each_pool_measures_everything_and_the_job_has_one_page(lab, tmp_path):
    workers = [lab.worker("one"), lab.worker("two")]
    write(tmp_path)
    result = cli_json("run", "--on", "one", "--on", "two", cwd=tmp_path, env=lab.env)

    assert [each["pool"] for each in result["runs"]] == [each.pool for each in workers]
    assert [row["case"]["ms"] for row in result["machines"]] == [5, 8, 10] * 2
    assert benchseal.verify(result["path"], freeze=result["freeze_sha256"]).problems == []
    alone = cli_json("combine", result["runs"][0]["run_id"], cwd=tmp_path, env=lab.env, expect=3)
    assert [each["pool"] for each in alone["missing"]] == ["two"]

    parts = [read_part(open_store(lab.store), each["run_id"]) for each in result["runs"]]
    with lab.client() as client:
        children = [client.read_flow_run(UUID(each.flow_run_id)) for each in parts]
        (parent,) = {client.read_task_run(each.parent_task_run_id).flow_run_id for each in children}
        assert client.read_flow_run(parent).state.is_completed()
        only_parent = FlowRunFilter(id={"any_": [parent]})
        (table,) = client.read_artifacts(
            flow_run_filter=only_parent, artifact_filter=ArtifactFilter(key={"any_": ["tiny-combined"]})
        )
    assert all(each.run_id in table.data for each in parts)


def test_a_lost_shard_is_run_again_and_the_result_says_so(lab, tmp_path, sender, hold):
    doomed, *_ = [lab.worker(name, pool="shards") for name in ("s1", "s2", "s3")]
    write(tmp_path)
    is_held = hold(doomed)
    others = [hold(lab.worker(name)) for name in ("s2", "s3")]
    process, _ = sender("--on", "shards", "--shards", "3")
    wait_until(lambda: is_held() and all(each() for each in others), 400)
    lab.kill(doomed)
    for name in ("s2", "s3"):
        (lab.worker(name).home / "hold").unlink()

    result = json.loads(process.communicate()[0])
    assert process.returncode == 0
    assert [row["case"]["ms"] for row in result["machines"]] == [5, 8, 10]
    assert sorted(len(each["replaces"]) for each in result["runs"]) == [0, 0, 1]
    assert benchseal.verify(result["path"]).problems == []


def test_a_shard_whose_flow_run_is_deleted_stops_and_is_not_run_again(lab, tmp_path, sender, hold):
    worker = lab.worker("one")
    write(tmp_path)
    is_held = hold(worker)
    process, job_id = sender("--on", worker.pool, "--shards", "2")
    wait_until(is_held, 400)
    store = open_store(lab.store)
    planned = find_job(store, job_id).plan.runs
    with lab.client() as client:
        for each in planned:
            client.delete_flow_run(UUID(read_part(store, each.run_id).flow_run_id))

    result = json.loads(process.communicate()[0])
    assert process.returncode == 3
    assert {each["status"] for each in result["runs"]} <= {"cancelled", "incomplete"}
    assert {each["run_id"] for each in result["runs"]} <= {each.run_id for each in planned}


def test_a_job_outlives_its_sender_and_a_cancelled_one_has_no_verdict(lab, tmp_path, sender, hold):
    workers = [lab.worker("one"), lab.worker("two")]
    write(tmp_path)
    is_held = hold(workers[1])
    process, job_id = sender("--on", "one", "--on", "two")
    wait_until(is_held, 400)
    process.kill()
    (workers[1].home / "hold").unlink()

    result = cli_json("resume", job_id, cwd=tmp_path, env=lab.env)
    planned = find_job(open_store(lab.store), job_id).plan.runs
    assert [each["run_id"] for each in result["runs"]] == [each.run_id for each in planned]

    is_held = hold(workers[1])
    process, job_id = sender("--on", "one", "--on", "two")
    wait_until(is_held, 400)
    process.send_signal(signal.SIGINT)
    result = json.loads(process.communicate()[0])
    assert process.returncode == 3
    assert result["runs"][-1]["status"] == "cancelled"
    assert result["claims"][0]["blocked"]


def test_the_deployment_sends_its_workers_copy_and_a_pool_that_cannot_start_is_missing(lab):
    host, measuring = lab.worker("host"), lab.worker("one")
    lab.worker("bare", env={"PATH": "/nowhere"})  # it lacks the campaign's program
    campaigns.write(host.home / "project", tables=campaigns.CLAIM)
    parameters = {"file": "project/campaign.toml", "on": [measuring.pool, "bare"], "store": lab.store}
    parameters["accept"] = ["timing"]
    with lab.client():
        (definition,) = (
            each
            for each in catalogue.definitions(catalogue.NightlySchedule(), pool=host.pool)
            if each["entrypoint"].endswith(".job")
        )
        catalogue.build_deployment(definition | {"name": "of-a-test"}).apply()
        state = run_deployment("campaign-job/of-a-test", parameters=parameters, poll_interval=1).state

    assert state.is_failed(), state.message
    result = cli_json("show", "latest", env=lab.env)
    assert state.message == result["summary"]
    assert find_run(result["runs"][0]["run_id"], lab.store).info().accept == ["timing"]
    assert [each["pool"] for each in result["missing"]] == ["bare"]
    assert [(each["status"], each["blocked"]) for each in result["claims"]] == [("undecided", True)]


def test_a_suite_is_spread_over_shards(lab, tmp_path):
    def files(steps):
        tests = (f"def test_{name}(benchmark):\n    benchmark(work.{name})\n" for name in ("one", "two"))
        return {
            "work.py": f"def one():\n    sum(range(2000))\n\n\ndef two():\n    sum(range({steps}))\n",
            "test_work.py": "import work\n\n\n" + "\n\n".join(tests),
        }

    commit(tmp_path, files(2000))
    put(tmp_path, files(40000))
    flags = ("--on", lab.worker("one").pool, "--shards", "2", "--no-worse-than", "0.5")
    result = cli_json(
        "suite", *flags, "--export-markdown", "../suite.md", cwd=tmp_path, env=lab.env, expect=1
    )

    assert [each["shard"] for each in result["runs"]] == ["1/2", "2/2"]
    first, second = result["machines"]
    assert (first["run_id"] != second["run_id"], second["verdict"]) == (True, "slower")
    assert [each["status"] for each in result["claims"]] == ["refuted"]
    assert second["run_id"] in (tmp_path.parent / "suite.md").read_text()


def test_compare_and_rank_on_several_pools(lab, tmp_path):
    pools = ("--on", lab.worker("one").pool, "--on", lab.worker("two").pool)
    result = cli_json("compare", "sleep 0.2", "true", "-r", "12", *pools, cwd=tmp_path, env=lab.env)
    assert [row["verdict"] for row in result["machines"]] == ["faster"] * 2

    code = "import time\ndef make(seed): return (seed,)\ndef f(x): time.sleep({}); return x + {}\n"
    files = {"base.py": (0.05, 1), "new/quick.py": (0.001, 1), "new/off.py": (0, 10**12)}
    put(tmp_path, {name: code.format(*each) for name, each in files.items()})
    candidates = ("base.py:f", "new/*.py:f", "--arguments", "base.py:make")
    result = cli_json("rank", *candidates, *pools, cwd=tmp_path, env=lab.env)
    winners = [row["variant"] for row in result["machines"] if row["verdict"] == "faster"]
    assert winners == ["new/quick.py:f"] * 2
    assert benchseal.verify(result["path"]).problems == []


def test_a_worker_that_takes_every_shard_is_warned_of(lab, tmp_path):
    greedy, idle = lab.worker("greedy", pool="uneven", plain=True), lab.worker("idle", pool="uneven")
    write(tmp_path)
    idle.process.send_signal(signal.SIGSTOP)  # so it is online, and takes nothing
    try:
        done = cli("run", "--on", "uneven", "--shards", "2", cwd=tmp_path, env=lab.env)
    finally:
        lab.kill(greedy)
        lab.kill(idle)
    assert "--limit 1" in done.stderr
