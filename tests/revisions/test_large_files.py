"""Large untracked files in WORKTREE: copied once, and still frozen like any other."""

import hashlib
import os
import shutil

import campaigns
import pytest
from repositories import campaign, commit, costing, git, medians, put
from support import cli, cli_json, linux_only

import benchseal
from benchseal.revisions import large_files, snapshot
from benchseal.revisions.git import GitError, Repository
from benchseal.revisions.pinning import pin
from benchseal.schemas.manifest import Manifest

SIZE = large_files.THRESHOLD_BYTES + 1
ACCEPT = "accept = ['input']\n"  # only WORKTREE has the file
READS = "test -e data/big.bin && head -n 1 data/big.bin || sh cost.sh"


def write_large(path, milliseconds=7):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(costing(milliseconds).removeprefix("echo ").encode() + os.urandom(SIZE))
    return path


def copies(folder):
    """The inodes of the large files under a folder, also those that git compressed."""
    return {status.st_ino for status in map(os.lstat, folder.rglob("*")) if status.st_size > SIZE // 2}


def test_the_snapshot_is_the_one_that_git_would_make(repo, work):
    write_large(repo / "data/big.bin").chmod(0o755)
    put(repo, {"data/small.txt": "small"})
    taken = snapshot.take(Repository.around(repo))
    assert copies(repo / ".git") == copies(taken.objects) == set()
    git(repo, "add", "--all")
    staged = snapshot.take(Repository.around(repo))
    assert (staged.sha256, staged.trees, staged.large) == (taken.sha256, taken.trees, {})


def test_an_unchanged_file_is_not_read_again_and_a_changed_one_is(repo, monkeypatch):
    monkeypatch.setattr(large_files, "_SETTLED_NS", 0)
    big, hashed, real = write_large(repo / "big.bin"), [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *given: hashed.append(given) or real(*given))
    first = pin(repo, ["WORKTREE"])
    assert (pin(repo, ["WORKTREE"]), len(hashed)) == (first, 1)
    before = big.stat()
    os.utime(write_large(big), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert pin(repo, ["WORKTREE"]) != first


@pytest.mark.slow
def test_edits_share_one_copy_and_pruning_frees_it(repo, work):
    write_large(repo / "big.bin")
    seen = []
    for cost in (10, 11, 12):
        put(repo, {"cost.sh": costing(cost)})
        assert medians(campaigns.run(campaign(repo))[1]) == [20, cost]
        seen.append(copies(work.parent))
    assert len(seen[0]) == 1
    assert seen == [seen[0]] * 3
    assert not seen[0] & copies(repo)
    (repo / "big.bin").unlink()
    campaigns.run(campaign(repo))
    cli("prune", "--keep-last", 1, cwd=repo)
    assert copies(work.parent) == set()


@linux_only
@pytest.mark.slow
def test_a_used_file_is_frozen_as_it_was_when_the_run_began(repo, work):
    digest = hashlib.sha256(write_large(repo / "data/big.bin").read_bytes()).hexdigest()
    first = campaigns.start(campaign(repo, READS, top=ACCEPT + "build = 'date +%N > built'"))
    benchseal.run_phase(first, "pilot")
    benchseal.run_phase(first, "freeze")
    top = first.project.checkouts["new"].top
    built = (top / "built").read_text()

    put(repo, {"cost.sh": costing(11)})
    assert medians(campaigns.run(campaign(repo, READS, top=ACCEPT))[1]) == [20, 7]
    assert not (top / "data/big.bin").exists()  # the second run's checkout has it now
    write_large(repo / "data/big.bin", 3)
    assert medians(campaigns.run(campaign(repo, READS, top=ACCEPT))[1]) == [20, 3]

    campaign(repo, READS, top=ACCEPT + "build = 'date +%N > built'")
    assert medians(campaigns.drive(first)) == [20, 7]
    assert Manifest.read(first.run.data).files["rev:new:data/big.bin"] == digest
    assert (top / "built").read_text() == built


@pytest.mark.slow
def test_a_build_that_writes_to_one_changes_no_other_copy(repo):
    original = write_large(repo / "data/big.bin").read_bytes()
    builds = {"old": "printf ms=5 | dd of=data/big.bin conv=notrunc", "new": "true"}
    file = campaign(repo, READS, revs=("WORKTREE", "WORKTREE"))
    text = file.read_text()
    for name, build in builds.items():
        text = text.replace(f"[variants.{name}]", f"[variants.{name}]\nbuild = '{build}'")
    file.write_text(text)
    assert medians(campaigns.run(file)[1]) == [5, 7]
    assert (repo / "data/big.bin").read_bytes() == original


def test_a_lost_copy_of_a_changed_file_is_an_error(repo, work, tmp_path):
    file = large_files.save(big := write_large(repo / "big.bin"), git(repo, "rev-parse", "HEAD"))
    shutil.rmtree(work)
    write_large(big, 3)
    with pytest.raises(GitError, match=r"big\.bin has changed or gone since the run began"):
        large_files.check_out(file, big, tmp_path / "target", tmp_path)


@pytest.mark.slow
def test_a_run_with_an_unused_one_in_a_submodule_is_exported_and_reproduced(repo, tmp_path):
    commit(tmp_path / "library", {"a": ""})
    git(repo, "stash")
    git(repo, "submodule", "add", tmp_path / "library", "library")
    commit(repo, {})
    git(repo, "stash", "pop")
    write_large(repo / "library/data/big.bin")
    job, _ = campaigns.run(campaign(repo))
    assert (job.project.checkouts["new"].top / "library/data/big.bin").stat().st_size > SIZE
    cli("export", job.run.folder, "--with-sources", "-o", tmp_path / "run.tar.gz")
    assert (tmp_path / "run.tar.gz").stat().st_size < SIZE // 2
    other = {"BENCHSEAL_WORK_DIR": str(tmp_path / "other")}
    result = cli_json("reproduce", tmp_path / "run.tar.gz", "--yes", cwd=tmp_path, env=other)
    assert result["reproduces"]["outcome"] == "confirmed"
