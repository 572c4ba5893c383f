"""What `export --with-sources` takes, keeps out and is held to."""

import contextlib
import hashlib
import json
import os
import re
import shutil

import bundles
import campaigns
import pytest
import s3_servers
from repositories import costing, put
from support import FIXTURES, cli

import benchseal
from benchseal.bundle import source_cache, unpacking
from benchseal.bundle.export import export_run, export_with_sources
from benchseal.bundle.opening import open_run
from benchseal.bundle.sources import BundledSources
from benchseal.history.retention import prune
from benchseal.masking import Masker, scan
from benchseal.records import DamagedError
from benchseal.schemas import git_objects
from benchseal.schemas.revision import Revision
from benchseal.store.reader import RunReader

TOKEN = "ghp_" + "a1B2" * 9


def sources(archive):
    return {name: data for name, data in bundles.members(archive).items() if name.startswith("sources/")}


def test_it_takes_the_frozen_files_as_they_were_and_prune_frees_them(reader, write, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "s3cr3t-value")
    monkeypatch.setattr(source_cache, "LARGEST_BYTES", 1000)
    inputs = {"big.txt": "x" * 1001, "id_rsa": "k", "client.py": f"t = '{TOKEN}'", "url": "u?s3cr3t-value"}
    project = reader / "project"
    job, _ = campaigns.run(write(project, inputs | {"notes.txt": "private"}, f"inputs = {list(inputs)}"))
    written = (project / "campaign.toml").read_bytes()
    put(project, {"old.sh": costing(99), "campaign.toml": ""})
    (project / "new.sh").unlink()
    monkeypatch.delenv("SERVICE_TOKEN")

    gathered = export_with_sources(job.run, reader / "post.tar.gz")
    taken = sources(reader / "post.tar.gz")
    del taken["sources/index.json"]
    assert taken == {
        "sources/files/campaign.toml": written,
        "sources/files/old.sh": costing(20).encode(),
        "sources/files/new.sh": costing(10).encode(),
    }
    assert {each.name: each.hash for each in gathered.left_out} == {
        name: hashlib.sha256(text.encode()).hexdigest() for name, text in inputs.items()
    }
    assert benchseal.verify(reader / "post.tar.gz").checks["sources"] == "passed"
    in_store = [path.read_bytes() for path in (project / ".benchseal").rglob("*") if path.is_file()]
    assert costing(20).encode() not in in_store

    kept = reader / ".cache/benchseal/sources"
    assert kept.stat().st_mode & 0o777 == 0o700
    assert prune(keep_last=1, store=project / ".benchseal").sources == []
    assert prune(keep_last=0, dry_run=True, store=project / ".benchseal").sources[0].size_bytes > 0
    assert len(os.listdir(kept / "objects")) == 4
    prune(keep_last=0, store=project / ".benchseal")
    assert os.listdir(kept / "objects") == os.listdir(kept / "runs") == []


def test_the_oldest_runs_sources_go_first_beyond_the_bound(reader, write, monkeypatch):
    monkeypatch.setattr(source_cache, "MAX_CACHE_BYTES", 3000)
    ids = []
    for letter in "ab":
        job = campaigns.start(write(reader / "project", {"big": letter * 2000}, "inputs = ['big']"))
        for phase in ("pilot", "freeze"):
            benchseal.run_phase(job, phase)
        ids.append(job.run.id)
    assert source_cache.cached_sources(ids[0]) is None
    assert all(source_cache.read_object(name) for name in source_cache.cached_sources(ids[1]).objects)
    assert source_cache.read_object(hashlib.sha256(b"a" * 2000).hexdigest()) is None


def test_sources_travel_on_only_when_they_are_asked_for_again(plain, reader):
    with open_run(plain) as opened:
        export_run(opened.run, "archive", reader / "without.tar.gz")
        export_with_sources(opened.run, reader / "with.tar.gz")
    assert sources(reader / "without.tar.gz") == {}
    assert sources(reader / "with.tar.gz") == sources(plain)
    assert benchseal.verify(reader / "without.tar.gz").seal_sha256 == benchseal.verify(plain).seal_sha256


def test_a_run_that_kept_nothing_is_exported_from_the_files_that_are_unchanged(reader):
    shutil.copy(FIXTURES / "unfinished/schema-1/emit.sh", reader)
    put(reader, {"ties.toml": "another"})
    with open_run(FIXTURES / "runs/schema-1/ties") as opened:
        gathered = export_with_sources(opened.run, reader / "post.zip")
    assert ([each.name for each in gathered.files], [each.name for each in gathered.left_out]) == (
        ["emit.sh"],
        ["ties.toml"],
    )
    assert benchseal.verify(reader / "post.zip").problems == []


@pytest.mark.parametrize(
    ("name", "data", "problem"),
    [
        ("files/new.sh", b"echo ms=1", "is not the new.sh that was frozen"),
        ("files/new.sh", None, "sources/files/new.sh is missing"),
        ("files/conftest.py", b"", "sources/files/conftest.py was added"),
        ("index.json", None, "sources/files/new.sh was added"),
        ("index.json", b"[", "index.json cannot be read"),
    ],
)
def test_verify_holds_the_sources_to_the_freeze(plain, reader, name, data, problem):
    path = bundles.unpacked(plain, reader / "run") / "sources" / name
    path.unlink() if data is None else path.write_bytes(data)
    assert problem in "\n".join(benchseal.verify(reader / "run").problems)


def test_converted_line_endings_are_one_cause_and_are_put_back(revisions, reader):
    run = bundles.unpacked(revisions, reader / "run")
    for path in (path for path in (run / "sources").rglob("*") if path.is_file()):
        if b"\0" not in (data := path.read_bytes()):
            path.write_bytes(data.replace(b"\n", b"\r\n"))
    [problem] = benchseal.verify(run).problems
    assert "line endings" in problem
    with open_run(run) as opened:
        export_with_sources(opened.run, reader / "again.tar.gz")
    assert sources(reader / "again.tar.gz") == sources(revisions)


def test_sources_beyond_the_limit_are_not_unpacked(plain, monkeypatch):
    monkeypatch.setattr(unpacking, "_MAX_SOURCE_BYTES", 100)
    assert "this run's limit is 100 B" in benchseal.verify(plain).problems[0]


def test_verify_holds_every_object_of_a_revision_to_its_commit(revisions, reader):
    run = bundles.unpacked(revisions, reader / "run")
    assert benchseal.verify(run).problems == []
    assert b"hunter22" not in b"".join(bundles.members(revisions).values())
    contents = RunReader(run)
    for path in (run / "sources/git").iterdir():
        data = path.read_bytes()
        for spoil in (path.unlink, lambda path=path, data=data: path.write_bytes(data + b"!")):
            spoil()
            with contextlib.suppress(DamagedError):  # which `verify` reports too
                assert list(BundledSources(contents).problems())
            path.write_bytes(data)
    index = json.loads((run / "sources/index.json").read_bytes())
    del index["revisions"]["WORKTREE"]["trees"]["vendor/library/"]
    (run / "sources/index.json").write_text(json.dumps(index))
    assert "uncommitted changes of WORKTREE are not the frozen ones" in benchseal.verify(run).problems[0]


def commit_of(known, rows):
    """Objects that git itself would refuse to write. `rows` are the root's, each a mode, a name and an id."""

    def put_object(kind, data):
        known[name := git_objects.object_id(kind, data, "0" * 40)] = data
        return name

    tree = put_object("tree", b"".join(b"%s %s\0%s" % (*row[:2], bytes.fromhex(row[2])) for row in rows))
    return tree, Revision(rev="main", commit=put_object("commit", f"tree {tree}\n".encode()))


@pytest.mark.parametrize(
    "names", [[b".."], [b".git"], [b".GIT "], [b"git~1"], [b"a/b"], [b"."], [b"a", b"a"]]
)
def test_a_tree_that_leads_out_of_its_checkout_is_refused(names):
    _, revision = commit_of(known := {}, [(b"100644", name, "0" * 40) for name in names])
    with pytest.raises(DamagedError, match="malformed, or leads outside"):
        git_objects.read_repositories(revision, {}, known.get)


def test_a_few_trees_that_stand_for_billions_of_files_are_refused(monkeypatch):
    monkeypatch.setattr(git_objects, "MOST_ENTRIES", 5000)
    tree, revision = commit_of(known := {}, [(b"100644", b"f", "0" * 40)])
    for _ in range(10):
        tree, revision = commit_of(known, [(b"40000", b"%d" % each, tree) for each in range(10)])
    with pytest.raises(DamagedError, match="more than 5,000"):
        git_objects.read_repositories(revision, {}, known.get)


@pytest.mark.parametrize(
    ("name", "text", "refused"),
    [
        ("deploy/.env.prod", "", True),
        ("~/.aws/config", "", True),
        ("credentials.json", "{}", True),
        ("hf_token", "", True),
        ("notes", "-----BEGIN OPENSSH PRIV" + "ATE KEY-----\n" + "b3Bl" * 9, True),
        ("settings.yaml", "db:\n  password: sesame-seed\n", True),
        ("tests/server.key", "made up", False),
        ("tests/test_urls.py", "url = 'postgres://me:hunter22@db/x'", False),
        ("tokenizer.json", '{"unk_token": "<unk>", "token": "hello!", "cookie": "0.7.10"}', False),
        ("a.py", "k = 'AKIA" + "ABCDEFGH234567QZ'", True),
        ("a.py", "api_key = '9f8e7d6c5b4a39281706'", True),
        ("a.sh", "export DB_PASSWORD=c0rrect-horse-battery\n", True),
        ("a.toml", "url = 'postgres://me:hunter22@db/x'", True),
        ("a.py", "token = next_token_from_1234(stream)\napi_key = os.environ['API_KEY']", False),
        ("a.py", "url = f'https://{user}:{password}@host'\ntask-id = 'task-" + "0" * 40, False),
        ("tokens.txt", "a b c", False),
        ("password.c", "int hash;", False),
    ],
)
def test_what_looks_like_a_credential(name, text, refused):
    assert bool(scan.in_source(name, text.encode(), Masker([]), (), committed=True)) == refused
    assert scan.in_source(name, text.encode(), Masker([]), [name], committed=False) is None


@pytest.mark.slow
def test_no_source_reaches_a_bucket_and_the_export_still_has_them(reader, write, monkeypatch):
    (reader / "s3").mkdir()
    with s3_servers.minio(reader / "s3") as env:
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        url = f"s3://{s3_servers.BUCKET}/runs"
        job, _ = campaigns.run(
            write(reader / "project", {"new.sh": costing(10) + "# only mine\n"}), store=url
        )
        client = s3_servers.client(env)
        for each in client.list_objects_v2(Bucket=s3_servers.BUCKET)["Contents"]:
            assert (
                b"only mine"
                not in client.get_object(Bucket=s3_servers.BUCKET, Key=each["Key"])["Body"].read()
            )
        shutil.rmtree(reader / "project")
        export_with_sources(job.run, reader / "post.tar.gz")
        assert b"only mine" in sources(reader / "post.tar.gz")["sources/files/new.sh"]
        assert prune(keep_last=0, store=url).sources[0].size_bytes > 0


@pytest.mark.slow
def test_a_comparison_of_installed_programs_keeps_and_imports_nothing_for_this(reader):
    done = cli("compare", "-r", "6", "true", "sleep 0", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "benchseal.bundle.seal" in done.stderr
    assert not re.search(r"benchseal\S*(reproduc|source_cache|provenance|relocation|original)", done.stderr)
    assert not (reader / ".cache/benchseal/sources").exists()
