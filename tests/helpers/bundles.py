"""An author who measures and exports, and a reader who reproduces. They share no folder."""

import os
import shutil
import subprocess
import tarfile
from functools import cache

import campaigns
import pytest

from benchseal.bundle.export import export_run, export_with_sources
from benchseal.reproduce.prepare import prepare
from benchseal.runner.driver import start_reproduction

OTHER_USER = 4321


def become(monkeypatch, home):
    """With a home and a work folder that nobody has used."""
    home.mkdir(parents=True, exist_ok=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(home / ".cache" / "benchseal"))
    monkeypatch.chdir(home)
    return home


@cache
def as_another_user():
    """The start of a command line that has another user id, or nothing where namespaces are not allowed."""
    words = [shutil.which("unshare"), "--user", f"--map-user={OTHER_USER}", f"--map-group={OTHER_USER}"]
    works = words[0] and not subprocess.run([*words, "true"], capture_output=True).returncode
    return words if works else []


def published(folder, write, *, sources=True, keep=False):
    """The archive of a run of the file that `write(project)` returns. Its author's files are gone."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        (project := become(monkeypatch, folder / "author") / "project").mkdir(exist_ok=True)
        job, result = campaigns.run(write(project))
        assert result.status == "complete", result.error
        target = folder / "post.tar.gz"
        export_with_sources(job.run, target) if sources else export_run(job.run, "archive", target)
    if not keep:
        shutil.rmtree(folder / "author")
    return target


def reproduce(bundle, **options):
    """Hold the reproduction, however it ends, to `verify`."""
    with prepare(bundle, **options) as prepared:
        job = start_reproduction(prepared, store=os.path.abspath(".benchseal"))
    return job, campaigns.drive(job)


def members(archive):
    """Each file's content, by its name in the run."""
    with tarfile.open(archive) as tar:
        return {each.name.partition("/")[2]: tar.extractfile(each).read() for each in tar}


def unpacked(archive, folder):
    for name, data in members(archive).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder
