"""What `--on` leaves in a store, with the worker's side run in this process."""

import os
import socket

import campaigns
import pytest
from support import call_json, cli, linux_only

from benchseal.attempt.observer import Observer
from benchseal.config.loader import load
from benchseal.errors import InputError
from benchseal.remote import transfer
from benchseal.remote.job import create_job, find_job, planned_places
from benchseal.remote.packing import make_package
from benchseal.remote.parts import Part, read_part
from benchseal.remote.worker import open_job, open_part
from benchseal.store.lookup import open_store
from benchseal.store.run import new_run_id

pytestmark = linux_only


def package(folder, store, text):
    project = load(campaigns.write(folder))
    (folder / "weights.bin").write_text(text)
    return project, make_package(project, store.root)


def stored(store):
    return {path.read_text() for path in (store.root / transfer.FILES).iterdir()}


def test_prune_deletes_what_only_its_runs_needed(tmp_path):
    store, folder = open_store(tmp_path / "store"), tmp_path / "project"
    project, first = package(folder, store, "first")
    job = create_job(first, planned_places(project, ["a"], None), store, "undecided")
    parts = [job.part(job.plan.runs[0], store)]
    for text, run_id in (
        ("second", new_run_id()),
        ("queued", new_run_id()),
        ("old", "20200101-000000-00000000"),
    ):
        key = transfer.send(package(folder, store, text)[1], store).key
        parts.append(Part(run_id=run_id, name="tiny", package=key, pool="a"))
        parts[-1].save(store)
    transfer.send(package(folder, store, "being sent")[1], store)
    for part in parts[:2]:
        campaigns.drive(open_job(part, store, Observer())[0])
    before = stored(store)

    flags = ("prune", "--keep-last", "1", "--store", store.location)
    foreseen = call_json(*flags, "--dry-run")["sources"][-1]
    assert (stored(store), foreseen["size_bytes"]) == (before, len("first") + len("old"))
    call_json(*flags)
    assert before - stored(store) == {"first", "old"}
    assert [bool(read_part(store, each.run_id)) for each in parts] == [False, True, True, False]
    assert find_job(store, job.plan.job_id) is None  # or `resume` would measure its run again
    assert campaigns.drive(open_job(parts[2], store, Observer())[0]).status == "complete"


def test_a_store_that_never_answers_is_named(monkeypatch):
    monkeypatch.setattr(transfer, "ANSWER_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        variables = {
            "ENDPOINT_URL": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "EC2_METADATA_DISABLED": "true",
        }
        for name, value in (
            variables | {"ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": os.urandom(8).hex()}
        ).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        with pytest.raises(InputError, match="did not answer"):
            open_part("s3://runs/team", new_run_id())


@pytest.mark.parametrize(("pool", "word"), [("a/b", "name"), ("gpu", "PREFECT_API_URL")])
def test_a_worker_that_cannot_work_does_not_start(tmp_path, pool, word):
    assert word in cli("worker", pool, env={"PREFECT_HOME": str(tmp_path)}, expect=2).stderr
