"""The user's git settings do not break benchseal's repositories, and another user's clone is explained."""

import re
import subprocess

import campaigns
import pytest
from repositories import campaign, commit, costing, git, give_away, medians, put, state
from support import ROOT

from benchseal.errors import InputError
from benchseal.revisions.git import head_state
from benchseal.revisions.pinning import pin

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("own", "default"), [("sha1", "sha256"), ("sha256", "sha1")])
def test_the_users_variables_change_no_checkout(tmp_path, monkeypatch, own, default):
    git(tmp_path, "init", "--initial-branch=main", f"--object-format={own}", repo := tmp_path / "own")
    head = commit(repo, {"cost.sh": costing(20)})
    put(repo, {"cost.sh": costing(10)})
    file, before = campaign(repo, top="build = 'git cat-file -e HEAD:cost.sh'"), state(repo)
    variables = {
        "GIT_DEFAULT_HASH": default,
        "GIT_DEFAULT_REF_FORMAT": "reftable",
        "GIT_DIR": tmp_path / "another",
        "GIT_OBJECT_DIRECTORY": repo / ".git" / "objects",
        "GIT_QUARANTINE_PATH": repo / ".git" / "objects",
        "GIT_ICASE_PATHSPECS": "1",
        "GIT_TRACE": "/dev/stdout",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    result = campaigns.run(file)[1]
    assert medians(result) == [20, 10]
    assert (result.machine.git_commit, result.machine.git_dirty) == (head, True)
    assert state(repo) == before


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """Git's system and global settings are empty files."""
    for scope in ("SYSTEM", "GLOBAL"):
        monkeypatch.setenv(f"GIT_CONFIG_{scope}", str(tmp_path / scope))


def test_another_users_clone_is_refused_with_a_command_that_works(repo, settings):
    put(repo, {"inner/file": ""})
    give_away(repo)
    with pytest.raises(InputError, match="Another user owns") as refused:
        pin(repo / "inner", ["main"])
    subprocess.run(str(refused.value).partition("run: ")[2], shell=True, check=True)
    assert pin(repo / "inner", ["main"])["main"].commit == git(repo, "rev-parse", "main")


def test_a_run_in_another_users_clone_says_why_it_has_no_commit(repo, settings):
    file = campaigns.write(repo)
    give_away(repo)
    result = campaigns.run(file)[1]
    (warning,) = (each for each in result.warnings if each.code == "commit-unknown")
    assert (result.status, result.machine.git_commit) == ("complete", None)
    assert "safe.directory" in warning.message


@pytest.mark.parametrize("image", ["Dockerfile", "Dockerfile.cuda"])
def test_the_images_trust_a_mounted_clone(repo, settings, image):
    head = git(repo, "rev-parse", "HEAD")
    give_away(repo)
    line = re.search(r"git config [^\\]*", (ROOT / "docker" / image).read_text("utf-8"))[0]
    subprocess.run(line, shell=True, check=True)
    assert head_state(repo) == (head, True)
