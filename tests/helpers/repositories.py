"""Small real git repositories. Their programs print scripted figures, so that no test depends on a clock."""

import hashlib
import json
import os
import subprocess

import pytest
from support import tool

_SETTINGS = (
    "user.name=test",
    "user.email=test@example.org",
    "commit.gpgsign=false",
    "protocol.file.allow=always",
)


def git(folder, *arguments):
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    return subprocess.check_output(
        [tool("git"), *settings, *map(str, arguments)], cwd=folder, text=True, stderr=subprocess.STDOUT
    ).strip()


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def commit(folder, files):
    """Makes the repository if need be, and returns the new commit."""
    put(folder, files)
    if not (folder / ".git").exists():
        git(folder, "init", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--allow-empty", "-m", "Change")
    return git(folder, "rev-parse", "HEAD")


def give_away(folder):
    """Make another user the owner of a repository, as a container finds one that is mounted into it."""
    if os.geteuid():
        pytest.skip("only root can give files away")
    subprocess.run(["chown", "-R", "65534", folder], check=True)


def costing(milliseconds):
    return f"echo ms={milliseconds}\n"


def campaign(folder, command="sh cost.sh", *, top="", revs=("main", "WORKTREE"), tables=""):
    """A campaign that git is told to overlook, with a variant `old` and a variant `new`."""
    variants = [
        f"[variants.{name}]\nrev = {json.dumps(rev)}\ncommand = {json.dumps(command)}"
        for name, rev in zip(("old", "new"), revs, strict=True)
    ]
    settings = "[measure]\nblocks = 6\nwarmup = 0\n[metrics.cost]\npattern = 'ms=(\\S+)'\nexact = true"
    put(folder, {"campaign.toml": "\n".join(['name = "revisions"', top, settings, *variants, tables])})
    with open(folder / git(folder, "rev-parse", "--git-path", "info/exclude"), "a") as stream:
        stream.write("campaign.toml\n")
    return folder / "campaign.toml"


def medians(result):
    assert result.status == "complete", result.error
    return [each.median for each in result.measurements]


def check(result, name):
    """The status and the reason code of one fairness check on the variant `new`."""
    (row,) = (each for each in result.fairness if (each.check, each.variant) == (name, "new"))
    if row.status == "failed":
        assert result.exit_code("refuted") == 1
        assert {each.verdict for each in result.comparisons} <= {"inconclusive"}
    return row.status, row.reason_code


def state(folder):
    """Every file of a repository, git's own among them."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".benchseal" not in path.parts)
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
