"""Services that speak S3 a little differently, imitated in front of moto."""

import itertools
import json
import secrets

import campaigns
import pytest
import s3_servers
from support import cli

import benchseal
from benchseal.errors import InputError
from benchseal.process import free_port
from benchseal.store.lookup import find_run, open_store
from benchseal.store.s3 import StoreError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def moto(tmp_path_factory):
    with s3_servers.moto(tmp_path_factory.mktemp("s3")) as env:
        yield env


@pytest.fixture
def service(moto, monkeypatch, tmp_path):
    with s3_servers.imitation(moto["AWS_ENDPOINT_URL"]) as relay:
        env = {
            "AWS_ENDPOINT_URL": relay.url,
            "AWS_MAX_ATTEMPTS": "3",
            "BENCHSEAL_WORK_DIR": str(tmp_path / "w"),
        }
        for name, value in (moto | env).items():
            monkeypatch.setenv(name, value)
        relay.store = f"s3://{s3_servers.BUCKET}/{secrets.token_hex(4)}"
        yield relay


def ignoring(header):
    return lambda request: request.headers.__delitem__(header)


def refusing(header):
    return lambda request: (501, "NotImplemented") if header in request.headers else None


def increment(store):
    return store.update("counter", lambda old: (old or b"") + b"x")


@pytest.mark.parametrize(
    ("quirk", "flaw"),
    [
        (ignoring("If-Match"), "ignores If-Match"),
        (ignoring("If-None-Match"), "ignores If-None-Match"),
        (refusing("If-Match"), "refuses If-Match"),
        (refusing("If-None-Match"), "refuses If-None-Match"),
    ],
)
def test_a_service_without_conditions_is_refused_before_anything_is_stored(service, tmp_path, quirk, flaw):
    service.quirk = quirk
    with pytest.raises(StoreError, match=flaw) as refusal:
        campaigns.start(campaigns.write(tmp_path / "c"), store=service.store)
    assert "credentials" not in str(refusal.value)
    assert open_store(service.store).names("") == []
    service.quirk = lambda request: None
    assert increment(open_store(service.store)) == b"x"


def test_a_service_is_probed_once_and_never_by_a_reader(service, tmp_path, monkeypatch):
    job, _ = campaigns.run(campaigns.write(tmp_path / "c"), store=service.store)
    increment(open_store(service.store))
    assert len({path for _, path in service.seen if ".probe-" in path}) == 1
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "reader"))
    service.quirk = lambda request: None if request.command in ("GET", "HEAD") else (403, "AccessDenied")
    cli("show", job.run.location)
    assert benchseal.verify(job.run.location).ok


def bare_etags_only(request):
    if etag := request.headers.get("If-Match"):
        if '"' in etag:
            return 412, "PreconditionFailed"
        request.headers.replace_header("If-Match", f'"{etag}"')
    return None


def no_checksums(request):
    return (
        (403, "SignatureDoesNotMatch")
        if any("checksum" in name.lower() for name in request.headers)
        else None
    )


def test_a_whole_run_on_a_service_with_every_habit_at_once(service, tmp_path):
    asked = set()

    def quirk(request):
        if (request.command, request.path) not in asked:
            asked.add((request.command, request.path))
            return 429, "TooManyRequests"
        return no_checksums(request) or bare_etags_only(request)

    service.quirk, service.bare_listings = quirk, True
    big = campaigns.python("-c", "import sys; open(sys.argv[1], 'wb').write(bytes(9 << 20))", "{out}/trace")
    file = campaigns.write(tmp_path / "c", tables=f"[[evidence]]\nname='big'\ncommand={big}")
    job, result = campaigns.run(file, store=service.store)
    assert result.status == "complete"
    assert benchseal.verify(job.run.location).problems == []
    service.seen.clear()
    job.run.store.pull(job.run)
    assert [path for _, path in service.seen if path.endswith("/trace")] == []


def test_an_older_mirrors_quoted_etags_still_match(service, tmp_path):
    run = campaigns.start(campaigns.write(tmp_path / "c"), store=service.store).run
    synced = json.loads((run.state / "synced.json").read_text(encoding="utf-8"))
    run.remember("synced.json", {name: [f'"{etag}"', *rest] for name, (etag, *rest) in synced.items()})
    (run.data / "campaign.json").write_text("waits for a push", encoding="utf-8")
    find_run(run.location).store.pull(run)
    assert (run.data / "campaign.json").read_text(encoding="utf-8") == "waits for a push"


def test_a_service_that_changes_its_ways_is_probed_again(service, monkeypatch):
    monkeypatch.setattr("benchseal.store.s3._MAX_UPDATE_ATTEMPTS", 2)
    increment(open_store(service.store))
    service.quirk = bare_etags_only
    with pytest.raises(StoreError, match="Try again"):
        increment(open_store(service.store))
    assert increment(open_store(service.store)) == b"xx"


@pytest.mark.parametrize(
    ("refusal", "advice"),
    [((429, "TooManyRequests"), "limiting requests"), ((403, "AccessDenied"), "credentials")],
)
def test_only_a_denial_blames_the_credentials(service, refusal, advice):
    service.quirk = lambda request: refusal
    with pytest.raises(StoreError, match=advice) as error:
        increment(open_store(service.store))
    assert ("credentials" in str(error.value)) is (refusal[0] == 403)


def test_throttling_in_the_probe_is_not_taken_for_a_habit(service):
    puts = itertools.count()
    service.quirk = lambda request: (
        (429, "TooManyRequests") if request.command == "PUT" and next(puts) else None
    )
    with pytest.raises(StoreError, match="limiting requests"):
        increment(open_store(service.store))


def test_a_service_that_is_down_and_a_bad_setting_are_named(service, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(StoreError, match="that the service is up"):
        increment(open_store(service.store))
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "many")
    with pytest.raises(InputError, match="AWS_MAX_ATTEMPTS"):
        open_store(service.store)
