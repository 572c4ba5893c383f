"""The S3 store against moto and against real MinIO. Each "machine" is a mirror folder of its own."""

import io
import os
import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import bundles
import campaigns
import pytest
import s3_servers
from botocore.awsrequest import AWSResponse
from support import call, cli, cli_json

import benchseal
from benchseal.files import temporary_beside
from benchseal.process import free_port
from benchseal.schemas import ledger
from benchseal.store.lookup import find_run, open_store
from benchseal.store.s3 import StoreError


@pytest.fixture(scope="module", params=["moto", pytest.param("minio", marks=pytest.mark.slow)])
def server(request, tmp_path_factory):
    with getattr(s3_servers, request.param)(tmp_path_factory.mktemp("s3")) as env:
        yield env


@pytest.fixture
def url(server, monkeypatch, machine):
    for name, value in {**server, "AWS_MAX_ATTEMPTS": "1"}.items():
        monkeypatch.setenv(name, value)
    machine("one")
    return f"s3://{s3_servers.BUCKET}/team a/{secrets.token_hex(4)}"


@pytest.fixture
def machine(monkeypatch, tmp_path):
    return lambda name: monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / name))


class Outage:
    """Sends one store's requests to a loopback port that nothing listens on."""

    def __init__(self, store, endpoint):
        self.on, self.spare, self.sent = False, lambda request: False, []
        self._addresses = (endpoint, f"http://127.0.0.1:{free_port()}")
        store.client.meta.events.register("before-send.s3", self._send)

    def _send(self, request, **_):
        if self.on and not self.spare(request):
            request.url = request.url.replace(*self._addresses)
        self.sent.append((request.method, request.url))


@pytest.mark.slow
def test_another_machine_lists_shows_and_verifies_a_run(url, server, machine, tmp_path):
    big = campaigns.python("-c", "import sys; open(sys.argv[1], 'wb').write(bytes(20 << 20))", "{out}/trace")
    job = campaigns.start(
        campaigns.write(tmp_path / "c", tables=f"[[evidence]]\nname='big'\ncommand={big}"), store=url
    )
    traffic = Outage(job.run.store, server["AWS_ENDPOINT_URL"])
    campaigns.drive(job)
    uploads = [
        address for method, address in traffic.sent if method == "PUT" and f"/{job.run.id}/" in address
    ]
    assert uploads[-1].endswith("/tagmanifest-sha256.txt")
    assert any("partNumber=2" in address for address in uploads)
    machine("two")
    assert [each["status"] for each in cli_json("list", "--store", url)] == ["complete"]
    assert cli_json("show", "latest", "--store", url)["comparisons"][0]["verdict"] == "faster"
    assert benchseal.verify(job.run.location).ok
    key = job.run.location.split("/", 3)[3] + "/data/measurement-a/samples.jsonl"
    s3_servers.client(server).put_object(Bucket=s3_servers.BUCKET, Key=key, Body=b"")
    assert "samples.jsonl was changed" in cli("verify", job.run.location, expect=1).stdout


@pytest.mark.slow
def test_one_of_eight_machines_wins_a_phase(url, machine, tmp_path):
    job, runs = campaigns.start(campaigns.write(tmp_path / "c"), store=url), []
    for number in range(8):
        machine(f"m{number}")
        runs.append(find_run(job.run.location))

    def claim(run):
        entry = ledger.Entry(
            phase="pilot",
            run_id=run.id,
            limit_seconds=1,
            attempt_id=run.holder,
            started_at="",
            holder=run.holder,
        )
        try:
            return run.change_ledger(lambda old: ledger.claim(old, entry, 100))[-1].holder
        except ledger.BusyError:
            return None

    with ThreadPoolExecutor(8) as pool:
        winners = list(filter(None, pool.map(claim, runs)))
    assert winners == [entry.holder for entry in job.run.ledger()]
    assert len(winners) == 1


def test_a_conflict_is_tried_again(url):
    store = open_store(url)
    store.write("probed", b"")
    body = io.BytesIO(b"<Error><Code>ConditionalRequestConflict</Code></Error>")
    conflicts = [AWSResponse(url, 409, {}, SimpleNamespace(stream=lambda: body))]
    store.client.meta.events.register(
        "before-send.s3.PutObject", lambda **_: conflicts.pop() if conflicts else None
    )
    store.update("counter", lambda old: (old or b"") + b"x")
    assert (conflicts, store.read("counter")) == ([], b"x")


@pytest.mark.slow
def test_a_failed_run_is_retried_on_another_machine(url, machine, tmp_path):
    file = campaigns.write(tmp_path / "c", tables=campaigns.CLAIM)
    elsewhere = shutil.copytree(file.parent, tmp_path / "elsewhere")
    (file.parent / "fail-measurement-b").touch()
    first, result = campaigns.run(file, store=url)
    assert result.status == "failed"
    machine("two")
    second = benchseal.reopen(first.run.location, campaign=elsewhere / "campaign.toml")
    assert campaigns.drive(second, "the first machine was broken").exit_code() == 0
    assert benchseal.verify(first.run.location).problems == []
    first.run.store.pull(first.run)
    assert benchseal.verify(first.run.folder).result.status == "complete"


@pytest.mark.slow
@pytest.mark.parametrize("phase", benchseal.PHASES)
def test_an_outage_in_any_phase_loses_nothing(url, server, tmp_path, phase):
    class Cut(benchseal.Observer):
        def phase_started(self, entry):
            outage.on = entry.phase == phase

    job = campaigns.start(campaigns.write(tmp_path / "c"), store=url, observer=Cut())
    outage = Outage(job.run.store, server["AWS_ENDPOINT_URL"])
    with pytest.raises(StoreError, match="benchseal upload"):
        benchseal.drive(job)
    outage.on, job.observer = False, benchseal.Observer()
    assert [entry.attempt for entry in campaigns.drive(job).attempts] == [1] * 5
    assert benchseal.verify(job.run.location).ok


@pytest.mark.slow
def test_upload_finishes_a_seal_that_did_not_arrive(url, server, tmp_path):
    job = campaigns.start(campaigns.write(tmp_path / "c"), store=url)
    outage = Outage(job.run.store, server["AWS_ENDPOINT_URL"])
    outage.on, outage.spare = True, lambda request: "report.html" not in request.url
    with pytest.raises(StoreError, match="files are kept"):
        benchseal.drive(job)
    assert "tagmanifest-sha256.txt is missing" in benchseal.verify(job.run.location).problems
    assert cli_json("upload", job.run.location)["sealed"]
    assert benchseal.verify(job.run.location).ok


@pytest.mark.slow
def test_an_attempt_elsewhere_is_respected_until_its_limit_and_then_cannot_write(
    url, machine, monkeypatch, tmp_path
):
    class Stall(benchseal.Observer):
        """While the first machine is in measurement-a, a second one takes the run over."""

        def phase_started(self, entry):
            if entry.phase == "measurement-a":
                machine("two")
                other = benchseal.reopen(job.run.location, campaign=file)
                monkeypatch.setenv("BENCHSEAL_LOCK_DIR", str(tmp_path / "other-locks"))
                with pytest.raises(ledger.BusyError, match="another machine"):
                    benchseal.drive(other, review=benchseal.review(other, "impatient"))
                monkeypatch.setattr("benchseal.store.run.CLOCK_SKEW", -entry.limit_seconds)
                results.append(campaigns.drive(other, "it looked dead"))

    file, results = campaigns.write(tmp_path / "c"), []
    job = campaigns.start(file, store=url, observer=Stall())
    with pytest.raises(ledger.SupersededError):
        benchseal.drive(job)
    assert [(each.status, each.charged_seconds) for each in results[0].attempts][2] == ("interrupted", 180)
    assert benchseal.verify(job.run.location).problems == []


@pytest.mark.slow
def test_listing_follows_pages(url):
    store = open_store(url)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: store.write(f"many/{number}", b""), range(1005)))
    assert len(store.names("many")) == 1005


def test_delete_leaves_the_summary(url, tmp_path):
    job, _ = campaigns.run(campaigns.write(tmp_path / "c"), store=url)
    job.run.store.delete(job.run)
    assert job.run.store.runs() == []
    assert job.run.store.names("tiny/.summaries") == [f"{job.run.id}.json"]
    assert not os.path.exists(job.run.folder)


@pytest.mark.slow
def test_a_users_partial_files_are_sealed_and_uploaded_and_benchseals_own_are_not(url, machine, tmp_path):
    class Litter(benchseal.Observer):
        def phase_started(self, entry):
            if entry.phase == "evidence":
                (job.run.data / ".x.partial").write_text("mine")
                temporary_beside(job.run.data / "result.json").write_text("cut short by a kill")

    touch = campaigns.python("-c", "import sys; open(sys.argv[1], 'w')", "{out}/trace.partial")
    file = campaigns.write(tmp_path / "c", tables=f"[[evidence]]\nname='e'\ncommand={touch}")
    job = campaigns.start(file, store=url, observer=Litter())
    campaigns.drive(job)
    machine("two")
    assert benchseal.verify(job.run.location).problems == []
    run = find_run(job.run.location)
    run.store.pull(run)
    assert sorted(path.name for path in run.folder.rglob("*.partial")) == [".x.partial", "trace.partial"]


def test_a_download_in_progress_is_never_among_the_runs_files(url, machine, tmp_path):
    job = campaigns.start(campaigns.write(tmp_path / "c"), store=url)
    machine("two")
    run, seen = find_run(job.run.location), set()
    rename = os.rename

    def look_first(source, target):
        seen.add(Path(source))
        rename(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("s3transfer.utils.rename_file", look_first)
        run.store.pull(run)
    assert seen
    assert not [path for path in seen if path.is_relative_to(run.folder)]


@pytest.mark.slow
def test_a_missing_bucket_is_named(url):
    assert "s3://no-such-bucket" in call("list", "--store", "s3://no-such-bucket", expect=3).stderr


@pytest.mark.slow
def test_raw_output_follows_a_retry_to_another_machine_and_is_deleted_with_its_run(url, machine, tmp_path):
    file = campaigns.write(tmp_path / "c")
    (file.parent / "fail-measurement-b").touch()
    job, _ = campaigns.run(file, store=url)
    (file.parent / "fail-measurement-b").unlink()
    machine("two")
    campaigns.drive(benchseal.reopen(job.run.location, campaign=file), "it was told to fail")

    machine("one")
    found = benchseal.verify(job.run.location)
    assert (found.problems, found.missing_output) == ([], [])
    cli("export", job.run.location, "--with-output", "-o", tmp_path / "whole.tar.gz")
    assert benchseal.verify(tmp_path / "whole.tar.gz").problems == []
    failed = [
        name
        for name, data in bundles.members(tmp_path / "whole.tar.gz").items()
        if data.startswith(b"told to fail")
    ]
    assert {name.rpartition("/")[0] for name in failed} == {"output/attempts/measurement-b-1"}
    job.run.store.delete(job.run)
    assert job.run.store.names(job.run.key) == []
