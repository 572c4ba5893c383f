"""Who can read the folders and copies that benchseal makes, and what a kill leaves in TMPDIR."""

import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import campaigns
import pytest
from repositories import campaign, commit, costing, put
from support import BENCHSEAL, call, cli, linux_only, wait_until

from benchseal import cache, folders, scratch
from benchseal.files import tail
from benchseal.machine.lock import lock_folder
from benchseal.store.folder import Store

pytestmark = linux_only
NOBODY = 65534
as_root = pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs a second account")


@pytest.fixture
def public(monkeypatch):
    """A folder that any user can enter, with a work folder and a TMPDIR in it, under the usual umask."""
    folder, umask = Path(tempfile.mkdtemp(dir="/var/tmp")).resolve(), os.umask(0o022)
    folder.chmod(0o755)
    (folder / "tmp").mkdir()
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(folder / "work"))
    monkeypatch.setenv("TMPDIR", str(folder / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield folder
    os.umask(umask)
    folders.remove_tree(folder)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def readable_by_nobody(folder, groups=()):
    command = ["find", folder, "-type", "f", "-readable"]
    done = subprocess.run(
        command, user=NOBODY, group=NOBODY, extra_groups=groups, cwd="/", capture_output=True
    )
    return set(map(Path, os.fsdecode(done.stdout).splitlines()))


@pytest.mark.slow
def test_private_files_stay_private_and_commands_keep_their_umask(public):
    repo = public / "repo"
    commit(repo, {"cost.sh": costing(20), "tracked.txt": "tracked"})
    put(repo, {"cost.sh": costing(10), "notes.txt": "private", "closed/inner.txt": "", "later.txt": ""})
    for name, wanted in {"notes.txt": 0o600, "tracked.txt": 0o640, "closed": 0o700}.items():
        (repo / name).chmod(wanted)
    file = campaign(repo, f"umask >> {public}/umasks; sh cost.sh")
    job, _ = campaigns.run(file)
    top = job.project.checkouts["new"].top
    found = [mode(top / name) for name in ("notes.txt", "tracked.txt", "closed", "later.txt")]
    assert found == [0o600, 0o640, 0o700, 0o644]
    assert set((public / "umasks").read_text().split()) == {"0022"}
    assert {mode(each) for each in (public / "work", top.parent, job.run.store.root)} == {0o700}
    copies = [path for path in (public / "work").glob("**/objects/**/*") if path.is_file()]
    assert {mode(path) & 0o077 for path in copies if ".git" not in path.parts} == {0}
    if os.geteuid() == 0:
        readable = readable_by_nobody(public)
        assert repo / "cost.sh" in readable
        assert not [path for path in readable if {"work", ".benchseal"} & set(path.parts)]

    (repo / "later.txt").chmod(0o600)
    campaigns.run(file)
    assert mode(top / "later.txt") == 0o600


@pytest.mark.parametrize(("other", "expected"), [(None, 0o700), ("theirs.txt", 0o755)])
def test_an_old_work_folder_is_closed_unless_it_holds_other_things_too(public, other, expected):
    work, checkout = public / "work", "checkouts/0123456789abcdef"
    put(work, {f"{checkout}/tree/notes.txt": "", "bundles/a": "", **({other: ""} if other else {})})
    folders.work_subfolder("sources")
    assert mode(work) == expected
    assert {mode(work / name) for name in ("checkouts", checkout, "bundles", "sources")} == {0o700}


def test_existing_stores_and_the_lock_folder_keep_their_modes(public, monkeypatch):
    (public / "old").mkdir()
    for name in ("old", "new/store"):
        Store(public / name).write("a/b", b"")
    assert [mode(public / name) for name in ("old", "old/a", "new", "new/store")] == [0o755] * 2 + [0o700] * 2
    monkeypatch.setenv("BENCHSEAL_LOCK_DIR", str(public / "locks"))
    assert mode(lock_folder()) == 0o777


@as_root
@pytest.mark.slow
def test_a_store_under_a_setgid_folder_is_its_groups(public):
    (team := public / "team").mkdir()
    os.chown(team, -1, 4242)
    team.chmod(0o2775)
    os.umask(0o002)
    job, _ = campaigns.run(campaigns.write(public / "project"), store=team / "store")
    assert mode(team / "store") == 0o2770
    assert readable_by_nobody(team, [4242]) >= {path for path in job.run.folder.rglob("*") if path.is_file()}
    assert readable_by_nobody(team) == set()


@pytest.mark.parametrize(
    ("file_mode", "folder_mode", "expected"),
    [(0o600, 0o755, 0o600), (0o644, 0o700, 0o600), (0o755, 0o750, 0o750), (0o444, 0o755, 0o644)],
)
def test_a_copy_is_no_more_readable_than_its_original(public, file_mode, folder_mode, expected):
    put(public, {"model/a.safetensors": "weights", "copy": "an older one"})
    (original := public / "model/a.safetensors").chmod(file_mode)
    original.parent.chmod(folder_mode)
    folders.copy_file(original, public / "copy")
    staged = cache.stage(original.parent, public / "task") / original.name
    assert {(mode(each), each.read_text()) for each in (public / "copy", staged)} == {(expected, "weights")}


READ_ONLY_HOME = """
import os, sys
from pathlib import Path
from benchseal import errors
from benchseal.revisions.pinning import pin
import platformdirs
if os.geteuid() == 0:  # after the imports, since the interpreter may live where nobody cannot read
    os.setgroups([]); os.setgid(65534); os.setuid(65534)
try:
    pin(Path.cwd(), ["WORKTREE"])
except errors.BenchsealError as error:
    sys.exit(str(error))
"""


@pytest.mark.parametrize("home_mode", [0o555, 0o000])
def test_a_read_only_home_names_the_variable_to_set(public, home_mode):
    commit(public / "repo", {"a": ""})
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", str(NOBODY), public / "repo"], check=True)
    (public / "home").mkdir(home_mode)
    env = {"PATH": os.environ["PATH"], "HOME": str(public / "home")}
    command = [sys.executable, "-c", READ_ONLY_HOME]
    said = subprocess.run(command, cwd=public / "repo", env=env, capture_output=True, text=True).stderr
    assert f"cannot write in its work folder {public}/home/.cache/benchseal" in said
    assert "Set BENCHSEAL_WORK_DIR" in said


def test_a_scratch_folder_stays_while_its_process_lives_and_goes_after(public):
    code = "import benchseal.scratch as s\nwith s.temporary_folder() as f: print(f, flush=True); input()"
    others = [public / "tmp" / name for name in ("benchseal-notes", "benchseal-0123456789abcdef")]
    for other in others:
        put(other, {"file": ""})
        os.utime(other, (0, 0))
    with subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1, text=True) as process:
        folder = Path(process.stdout.readline().strip())
        put(folder, {"read-only/file": ""})
        (folder / "read-only").chmod(0o500)
        with scratch.temporary_folder():
            assert (mode(folder.parent), (folder / "read-only/file").exists()) == (0o700, True)
        process.kill()
    with scratch.temporary_folder():
        assert not folder.parent.exists()
    assert set((public / "tmp").iterdir()) == set(others)


@pytest.mark.slow
def test_a_killed_run_leaves_nothing_in_tmpdir_and_loses_nothing(public):
    slow = f"echo half > {{out}}/half.txt; touch {public}/started; sleep 100"
    file = campaigns.write(public / "project", tables=f"[[evidence]]\nname = 'slow'\ncommand = '{slow}'")
    with subprocess.Popen([*BENCHSEAL, "run", file, "--direct"], cwd=file.parent) as process:
        try:
            wait_until((public / "started").exists, 120)
        finally:
            process.kill()
    assert len(list((public / "tmp").iterdir())) == 1
    cli("compare", "-r", 6, "true", cwd=public)
    assert list((public / "tmp").iterdir()) == []
    subprocess.run([*BENCHSEAL, "resume", "latest", "--direct"], cwd=file.parent)
    assert [path.read_text() for path in file.parent.rglob("half.txt")] == ["half\n"]
    assert list((public / "work/interrupted").iterdir()) == []


def test_the_end_of_a_log_holds_no_half_word(tmp_path):
    (log := tmp_path / "log").write_text("token abcdefghij failed")
    assert (tail(log, 12), tail(log)) == ("failed", "token abcdefghij failed")


@pytest.mark.slow
def test_an_archive_is_no_more_readable_than_what_it_holds(public):
    evidence = "[[evidence]]\nname = 'closed'\ncommand = 'umask 077; echo figures > {out}/closed.txt'"
    plain, _ = campaigns.run(campaigns.write(public / "plain"))
    closed, _ = campaigns.run(campaigns.write(public / "closed", tables=evidence))
    assert [mode(path) for path in closed.run.folder.rglob("closed.txt")] == [0o600]
    for job, flags, expected in [(plain, [], 0o644), (plain, ["--with-sources"], 0o600), (closed, [], 0o600)]:
        for name in ("run.zip", "run.tar.gz"):
            call("export", job.run.folder, *flags, "-o", public / name)
            assert mode(public / name) == expected
