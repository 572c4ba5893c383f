"""Secrets that masking cannot reach: in sealed files, in older runs, and among the user's sources."""

import gzip
import json
import os
import shutil

import bundles
import campaigns
import pytest
from repositories import commit, costing, put
from support import FIXTURES, cli, cli_json, posix_only

import benchseal
from benchseal.bundle import seal, untracked
from benchseal.bundle.export import export_run, export_text, export_with_sources
from benchseal.bundle.opening import open_run
from benchseal.errors import OperationError

TOKEN = "gh" + "p_" + "a1B2" * 9
VALUE = "Zq8" + "madeUp7x"


def test_a_secret_in_a_file_that_must_stay_refuses_the_export(tmp_path):
    (tmp_path / "dump.gz").write_bytes(gzip.compress(f"{'padding ' * 99}{TOKEN}".encode()))
    copy = campaigns.python("-c", "import shutil, sys; shutil.copy('dump.gz', sys.argv[1])", "{out}")
    job, _ = campaigns.run(campaigns.write(tmp_path, tables=f"[[evidence]]\nname = 'e'\ncommand = {copy}"))
    words, name = ["export", job.run.folder, "-o", tmp_path / "run.zip"], "data/evidence/e.out/dump.gz"
    said = cli(*words, expect=3).stderr
    assert (name in said, TOKEN in said, (tmp_path / "run.zip").exists()) == (True, False, False)
    cli(*words, "--not-secret", name)
    assert benchseal.verify(tmp_path / "run.zip").problems == []


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("variables.json", lambda it: it.update({"$GH_PAT": VALUE})),
        ("campaign.json", lambda it: it["campaign"].update(prepare=f"curl -u admin:{VALUE} x")),
        ("gpu-ledger.json", lambda it: it[0].update(error=f"Its stderr ends:\nDB_PASSWORD={VALUE}")),
    ],
)
def test_a_secret_that_an_earlier_release_stored_is_not_exported(tmp_path, name, change):
    folder = shutil.copytree(FIXTURES / "runs/schema-2/setups", tmp_path / "store/setups/run")
    result = benchseal.verify(folder).result
    change(document := json.loads((folder / "data" / name).read_bytes()))
    (folder / "data" / name).write_text(json.dumps(document))
    stored = json.loads((folder / "data/result.json").read_bytes())
    stored["warnings"].append({"code": "quoted", "message": f"It printed {VALUE}"})
    (folder / "data/result.json").write_text(json.dumps(stored))
    seal.seal(folder, result)
    with open_run(folder) as opened:
        with pytest.raises(OperationError, match=f"data/{name}: it holds the value of a secret"):
            export_run(opened.run, "archive", tmp_path / "run.zip")
        assert "It printed ***" in export_text(opened.run, "markdown")


@pytest.mark.parametrize("folder", sorted(FIXTURES.glob("runs/*/*/")), ids=lambda folder: folder.name)
def test_no_released_run_is_taken_for_one_with_a_secret(tmp_path, folder):
    with open_run(folder) as opened:
        export_run(opened.run, "archive", tmp_path / "run.tar", with_output=True)
    assert (tmp_path / "run.tar").is_file()


HARNESS = """
import json, os, sys
rows = [
    {"variant": variant, "model": os.environ["SERVED"], "round": block, "us": us + block / 100}
    | {"env": os.environ["NOTED"]}
    for block in range(8) for variant, us in (("old", 20), ("new", 10))
]
with open(sys.argv[1] + "/rows.jsonl", "w") as file:
    file.writelines(json.dumps(row) + "\\n" for row in rows)
"""


@pytest.mark.parametrize(("served", "noted"), [("tiny", "*" * len(VALUE)), ("a-larger-model", VALUE)])
def test_a_harness_file_loses_the_environments_values_unless_they_name_its_cases(
    tmp_path, monkeypatch, served, noted
):
    monkeypatch.setenv("SERVED", served)
    monkeypatch.setenv("NOTED", VALUE)
    put(tmp_path, {"harness.py": HARNESS})
    (tmp_path / "campaign.toml").write_text(f"""
        name = "own"
        baseline = "old"
        [harness]
        measure = {campaigns.python("harness.py", "{out}")}
        [harness.samples]
        files = "rows.jsonl"
        case = ["model"]
        block = "round"
        value = "us"
        unit = "us"
    """)
    job, result = campaigns.run(tmp_path / "campaign.toml")
    assert result.comparisons[0].case == {"model": served}
    assert (
        json.loads((job.run.data / "measurement-a/out/rows.jsonl").read_text().splitlines()[0])["env"]
        == noted
    )


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@posix_only
@pytest.mark.slow
@pytest.mark.usefixtures("usual_umask")
def test_with_sources_takes_what_is_public_or_needed_and_says_so_briefly(tmp_path, monkeypatch):
    repo = bundles.become(monkeypatch, tmp_path / "author") / "project"
    public = {"tests/certs/server.key": "made up", "tests/test_urls.py": "u = 'ftp://me:hunter22@host'"}
    bulk = {f"src/{number}.c": f"// {number}" for number in range(300)}
    tracked = {
        "deploy.yaml": "db:\n  password: sesame-seed\n",
        "go.sh": "cat input* > /dev/null\n" + costing(10),
    }
    commit(repo, public | bulk | tracked | {"input": "1"})
    put(
        repo,
        {"input-new": "needed", "input-private": "private", "notes.txt": "unread", "draft.py": "unread()"},
    )
    (repo / "input-private").chmod(0o600)
    (repo / "input.gz").write_bytes(gzip.compress(f"{'padding ' * 99}{TOKEN}".encode()))
    old, new = (f"rev = '{rev}'\ncommand = 'sh go.sh'" for rev in ("main", "WORKTREE"))
    campaigns.run(campaigns.write(tmp_path / "author/project", top="accept = ['input']", old=old, new=new))

    words = ["export", "latest", "--with-sources", "-o", tmp_path / "run.tar.gz"]
    assert len(cli(*words, cwd=repo).stderr.splitlines()) < 25
    sources = cli_json(*words, cwd=repo)["sources"]
    taken = {each["name"].removeprefix("WORKTREE:") for each in sources["revisions"]["WORKTREE"]}
    assert taken - bulk.keys() - {"campaign.toml"} == {*public, "go.sh", "input", "input-new"}
    reasons = {each["name"].removeprefix("WORKTREE:"): each["reason"] for each in sources["left_out"]}
    assert (reasons["input-private"], reasons["notes.txt"]) == (untracked.PRIVATE, untracked.UNREAD)
    assert all("looks like a token" in reasons[name] for name in ("input.gz", "deploy.yaml"))
    assert benchseal.verify(tmp_path / "run.tar.gz").problems == []


@posix_only
@pytest.mark.usefixtures("usual_umask")
def test_an_archive_is_no_more_readable_than_its_sources(tmp_path, monkeypatch):
    repo = bundles.become(monkeypatch, tmp_path / "author") / "project"
    commit(repo, {"data.txt": "tracked"})
    (repo / "data.txt").chmod(0o600)
    job, _ = campaigns.run(campaigns.write(repo, top="inputs = ['data.txt']"))
    export_with_sources(job.run, archive := tmp_path / "run.tar.gz")
    assert bundles.members(archive)["sources/files/data.txt"] == b"tracked"
    assert archive.stat().st_mode & 0o777 == 0o600
