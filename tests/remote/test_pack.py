"""`pack`, and running its archive in a folder that has nothing else. `--on` sends the same package."""

import io
import json
import os
import shutil
import tarfile
import zipfile

import campaigns
import pytest
from repositories import campaign, commit, costing, git, put
from support import call, call_json, cli_json, linux_only

import benchseal
from benchseal.remote.archive import RECORD

pytestmark = linux_only
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def packed(folder, *flags):
    """Pack a folder's campaign, and return the names of its files and of those left out."""
    listing = call_json("pack", *flags, cwd=folder)
    return {each["name"] for each in listing["files"]}, {each["name"] for each in listing["left_out"]}


def run_elsewhere(folder, tmp_path, *, gone, expect=0):
    """Pack, delete the sender's files, and run the archive with a work folder of its own."""
    (there := tmp_path / "there").mkdir(exist_ok=True)
    call("pack", "-o", there / "job.tar.gz", cwd=folder)
    for each in gone:
        shutil.rmtree(each)
    env = {"BENCHSEAL_WORK_DIR": str(there / "work")}
    result = cli_json("run", "job.tar.gz", "--yes", cwd=there, env=env, expect=expect)
    assert benchseal.verify(result["path"]).problems == []
    return result


def medians(result):
    return [each["median"] for each in result["measurements"]]


def test_an_archive_brings_edits_ignored_inputs_and_files_from_elsewhere(tmp_path):
    project, models = tmp_path / "sender" / "project", tmp_path / "sender" / "models"
    commit(project, {"lib/new.sh": costing(99), ".gitignore": "*.dat\n", "bench/.keep": ""})
    put(project, {"lib/new.sh": 'cat "$1"\n', "lib/new.dat": "ms=10\n", "lib/unused.dat": "x"})
    put(models, {"old.bin": "ms=20\n"})
    (project / "bench" / "code").symlink_to("../lib")
    campaigns.write(
        project / "bench",
        top=f"inputs = ['{models}/*.bin']",
        old=f"command = 'cat {models}/old.bin'",
        new=f"command = 'sh code/new.sh {project}/lib/new.dat'",
    )
    files, _ = packed(project / "bench")
    assert "project/lib/new.dat" in files
    assert "project/lib/unused.dat" not in files
    assert packed(project / "bench")[0] == files  # without the first archive

    result = run_elsewhere(project / "bench", tmp_path, gone=[project.parent])
    assert medians(result) == [20, 10]
    assert (result["source"]["files"], result["source"]["file_count"]) == ("packed", len(files))


def test_revisions_travel_with_submodules_uncommitted_changes_and_trailers(tmp_path):
    project, library = tmp_path / "project", tmp_path / "library"
    commit(library, {"unit.sh": "unit=ms\n"})
    commit(project, {"cost.sh": ". lib/unit.sh; echo $unit=20\n", "deploy.pem": "not a real key"})
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    commit(project, {})
    git(project, "switch", "-c", "topic")
    git(project, "commit", "--allow-empty", "-m", "Change it\n\nBenchseal-Accept: answer")
    script = ". lib/unit.sh; test ! -e .env -a ! -e deploy.pem && echo $unit=$(head -c 2 big.bin)\n"
    put(project, {"cost.sh": script, ".env": f"GITHUB_TOKEN={TOKEN}\n", "big.bin": "10" * (9 << 20)})
    campaign(project, top="accept = ['input']")
    assert packed(project)[1] == {
        ".env",
        "deploy.pem",
        "main:deploy.pem",
        "WORKTREE:deploy.pem",
        "WORKTREE:.env",
    }
    with tarfile.open(project / "job.tar.gz") as archive:
        assert not any(TOKEN.encode() in archive.extractfile(each).read() for each in archive)

    result = run_elsewhere(project, tmp_path, gone=[project, library])
    assert medians(result) == [20, 10]
    assert "WORKTREE:job.tar.gz" in result["source"]["left_out"]
    assert [each["accepts"] for each in result["revisions"]["new"]["trailers"]] == ["answer"]
    assert {each["check"]: each["status"] for each in result["fairness"]}["code"] == "passed"


def test_revisions_that_differ_in_a_file_that_stays_behind_are_refused(tmp_path):
    commit(tmp_path, {"cost.sh": costing(20), "limits.key": "1"})
    put(tmp_path, {"limits.key": "2"})
    campaign(tmp_path)
    assert "limits.key" in call("pack", cwd=tmp_path, expect=2).stderr
    campaign(tmp_path, top="not_secret = ['limits.key']")
    assert packed(tmp_path)[1] == set()


def test_code_that_was_installed_as_editable_is_imported_from_the_archive(tmp_path, monkeypatch):
    project, stale = tmp_path / "project", tmp_path / "stale"
    origin = json.dumps({"url": project.as_uri(), "dir_info": {"editable": True}})
    site = ".venv/lib/python3.11/site-packages"
    put(project, {".venv/pyvenv.cfg": "", f"{site}/kernel-1.dist-info/direct_url.json": origin})
    put(project, {"src/kernel.py": "print('ms=10')"})
    put(stale, {"kernel.py": "print('ms=1')"})
    monkeypatch.setenv("PYTHONPATH", str(stale))
    campaigns.write(project, new=f"command = {campaigns.python('-m', 'kernel')}")
    assert medians(run_elsewhere(project, tmp_path, gone=[project]))[1] == 10


def test_credentials_stay_behind(tmp_path):
    campaigns.write(tmp_path, top="[vars]\napi_token = 'none'")
    put(
        tmp_path, {"notes.txt": f"token {TOKEN}", "mine.txt": "x", ".venv/pyvenv.cfg": "", ".ssh/id_rsa": "k"}
    )
    (tmp_path / "mine.txt").chmod(0o600)
    (tmp_path / "harmless").symlink_to(tmp_path / ".ssh" / "id_rsa")
    assert packed(tmp_path) == ({"campaign.toml", "emit.py"}, {"notes.txt", "mine.txt", ".ssh/id_rsa"})
    assert "secret" in call("pack", "--set", f"api_token={TOKEN}", cwd=tmp_path, expect=2).stderr
    campaigns.write(tmp_path, top="inputs = ['notes.txt']")
    assert "notes.txt" in call("pack", cwd=tmp_path, expect=2).stderr


def test_a_named_file_outside_the_project_is_reported_as_not_sent(tmp_path):
    put(tmp_path, {"other/kernel.sh": "echo ms=1"})
    campaigns.write(tmp_path / "project", new=f"command = '/bin/sh {tmp_path}/other/kernel.sh'")
    assert packed(tmp_path / "project")[1] == {f"{tmp_path}/other/kernel.sh"}


def test_a_large_notebook_is_searched_for_credentials_too(tmp_path):
    campaigns.write(tmp_path)
    put(tmp_path, {"work.ipynb": '{"output": "0.125"}\n' * 100_000 + f'{{"output": "{TOKEN}"}}'})
    assert packed(tmp_path) == ({"campaign.toml", "emit.py"}, {"work.ipynb"})


@pytest.mark.parametrize(("variables", "files"), [({}, "local"), ({"PREFECT__FLOW_RUN_ID": "1"}, "worker")])
def test_a_run_that_nobody_sent_says_whose_files_it_measured(tmp_path, monkeypatch, variables, files):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    job, result = campaigns.run(campaigns.write(tmp_path))
    assert result.source.files == files
    assert "Measured" in call("show", job.run.folder).stdout
    assert "Measured: " in (job.run.data / "report.html").read_text(encoding="utf-8")


def test_of_a_home_folder_only_the_named_files_go(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    campaigns.write(tmp_path)
    put(tmp_path, {"letters/bank.txt": "Dear bank"})
    assert packed(tmp_path) == ({"campaign.toml", "emit.py"}, set())


def test_files_over_the_limit_are_named(tmp_path, monkeypatch):
    campaigns.write(tmp_path)
    with (tmp_path / "weights.bin").open("wb") as sparse:
        sparse.truncate(11 << 30)
    assert "weights.bin" in call("pack", cwd=tmp_path, expect=2).stderr
    monkeypatch.setenv("BENCHSEAL_SEND_LIMIT_GIB", "much")
    assert "much" in call("pack", cwd=tmp_path, expect=2).stderr


def test_the_same_files_have_the_same_hash_in_any_folder(tmp_path):
    for name in ("a", "b"):
        campaigns.write(tmp_path / name)
    first, second = (call_json("pack", cwd=tmp_path / name)["sha256"] for name in ("a", "b"))
    assert first == second
    (tmp_path / "b" / "emit.py").write_text("changed")
    assert call_json("pack", cwd=tmp_path / "b")["sha256"] != first


def test_an_archive_is_shown_and_not_run_without_consent(tmp_path):
    campaigns.write(tmp_path, top=f"build = 'touch {tmp_path.parent}/built-{tmp_path.name}'")
    call("pack", cwd=tmp_path)
    for flags, code in (([], 2), (["--dry-run", "--yes"], 0)):
        assert "touch" in call("run", "job.tar.gz", *flags, cwd=tmp_path, expect=code).stderr
    assert "--set" in call("run", "job.tar.gz", "--set", "a=1", cwd=tmp_path, expect=2).stderr
    assert not (tmp_path.parent / f"built-{tmp_path.name}").exists()
    assert not (tmp_path / ".benchseal").exists()


def rewritten(path, change):
    with tarfile.open(path) as archive:
        members = {each.name: archive.extractfile(each).read() for each in archive}
    record = json.loads(members[RECORD])
    change(record, members)
    members[RECORD] = json.dumps(record).encode()
    with tarfile.open(path, "w:gz") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def _changed_content(record, members):
    name = f"files/{record['files']['emit.py']['sha256']}"
    members[name] = members[name].swapcase()


DAMAGE = {
    "changed": _changed_content,
    "outside": lambda record, _: record["files"].update({"../x": record["files"]["emit.py"]}),
    "through-a-link": lambda record, _: record["links"].update({"up": "..", "up/x": "y"}),
    "in-a-file": lambda record, _: record["files"].update({"emit.py/x": record["files"]["emit.py"]}),
    "git-settings": lambda record, _: record["files"].update({".git/config": record["files"]["emit.py"]}),
    "newer": lambda record, _: record.update(schema=99),
    "no-campaign": lambda record, _: record.pop("campaign"),
}


@pytest.mark.parametrize("damage", [*DAMAGE, "cut", "empty"])
def test_a_damaged_archive_is_refused(tmp_path, monkeypatch, damage):
    campaigns.write(tmp_path)
    call("pack", cwd=tmp_path)
    archive = tmp_path / "job.tar.gz"
    if damage in DAMAGE:
        rewritten(archive, DAMAGE[damage])
    else:
        archive.write_bytes(archive.read_bytes()[: -200 if damage == "cut" else 0])
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    call("run", "job.tar.gz", "--yes", cwd=tmp_path, expect=2)
    assert list((tmp_path / "work").glob("reproductions/*")) == []


def test_a_packed_run_can_be_retried_where_it_failed(tmp_path):
    fault = tmp_path / "fault"
    fault.touch()
    top = f"setup = 'test {{phase}} != measurement-b -o ! -e {fault}'"
    campaigns.write(
        project := tmp_path / "project",
        top=top,
        new=f"command = {campaigns.python(project / 'emit.py', 10, '{seed}', '{phase}')}",
    )
    assert run_elsewhere(project, tmp_path, gone=[project], expect=3)["status"] == "failed"
    fault.unlink()
    env = {"BENCHSEAL_WORK_DIR": str(tmp_path / "there" / "work")}
    result = cli_json("retry", "latest", "--reason", "mended", "--direct", cwd=tmp_path / "there", env=env)
    assert result["comparisons"][0]["verdict"] == "faster"


def write_wheel(folder, milliseconds):
    """A package `cost` with a program of that name, which prints a figure."""
    info = "cost-1.0.dist-info"
    with zipfile.ZipFile(folder / "cost-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("cost.py", f"def main(): print('ms={milliseconds}')")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: cost\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\ncost = cost:main\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.mark.slow
def test_the_environment_is_built_once_and_again_when_what_it_names_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    project, found = tmp_path / "project", []
    campaigns.write(
        project, new="command = 'cost'", tables="[environment]\nrequirements = 'requirements.txt'"
    )
    put(project, {"requirements.txt": "-r more.txt\n", "more.txt": "./cost-1.0-py3-none-any.whl  # ours\n"})
    for milliseconds in (10, None, 5):
        if milliseconds:
            write_wheel(project, milliseconds)
        result = run_elsewhere(project, tmp_path, gone=[])
        found.append((medians(result)[1], result["source"]["install_seconds"] > 0))
    assert found == [(10, True), (10, False), (5, True)]
    assert medians(cli_json("run", "--direct", cwd=project))[1] == 5
    call("export", "latest", "--with-sources", "-o", tmp_path / "run.tar.gz", cwd=project)
    reader = {"BENCHSEAL_WORK_DIR": str(tmp_path / "reader")}
    assert medians(cli_json("reproduce", "run.tar.gz", "--yes", "--direct", cwd=tmp_path, env=reader))[1] == 5
    flags = ["--requirements", "more.txt", "-r", "12"]
    assert cli_json("compare", "cost", *flags, cwd=project)["status"] == "complete"


@pytest.mark.parametrize(
    ("table", "word"),
    [
        ("requirements = ['-e .']", "-e ."),
        ("requirements = 'numpy'", "list"),
        ("requirements = ['no-such-package']", "no-such-package"),
        ("python = '3.1'", "3.1"),
        ("", "cost"),
    ],
)
def test_an_environment_that_cannot_serve_makes_no_run(tmp_path, monkeypatch, table, word):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    campaigns.write(tmp_path, new="command = 'cost'", tables=f"[environment]\n{table}")
    assert word in call("run", "--direct", cwd=tmp_path, expect=2).stderr
    assert not os.path.exists(tmp_path / ".benchseal" / "tiny")
