"""What the code and input checks add to a default `compare --rev`, in a small project and a large one."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from figures import figure

from benchseal.cli.compare import compare
from benchseal.revisions import build_record, builds
from benchseal.runner.phases import pilot

WORK = "import argparse, json, logging\nprint(sum(range(2_000_000)))\n"
# Recording a build is counted whole, though keeping builds for later runs needs most of it too.
STEPS = ((pilot, "check_revisions"), (builds, "tracked_files"), (build_record, "record_build"))


def checks_seconds() -> tuple[float, float]:
    """Run the comparison, and return the seconds of the checks and of the whole."""
    spent = []

    def timed(step):
        def run(*arguments):
            began, found = time.perf_counter(), step(*arguments)
            spent.append(time.perf_counter() - began)
            return found

        return run

    with contextlib.ExitStack() as stack:
        for module, name in STEPS:
            stack.enter_context(mock.patch.object(module, name, timed(getattr(module, name))))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        began = time.perf_counter()
        assert compare(f"{sys.executable} work.py", revs=("HEAD~1", "HEAD")) == 0
    return sum(spent), time.perf_counter() - began


def share_of_compare(folder: Path, files: int) -> None:
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.org", "-c", "gc.auto=0"]
    subprocess.run([*git, "init", "-q", folder], check=True)
    with contextlib.chdir(folder):
        for place in range(files):
            Path(f"package{place % 100}").mkdir(exist_ok=True)
            Path(f"package{place % 100}/module{place}.py").write_text(f"# {place}\n", encoding="utf-8")
        for version in (1, 2):
            Path("work.py").write_text(f"{WORK}# {version}\n", encoding="utf-8")
            subprocess.run([*git, "add", "."], check=True)
            subprocess.run([*git, "commit", "-qm", "Change"], check=True)
        checks, whole = checks_seconds()
    figure(
        f"The code and input checks in a default `compare --rev` of {files:,} files",
        100 * checks / (whole - checks),
        "%",
        at_most=10,
        detail=f"{checks:.2f} s of {whole:.1f} s; one run",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BENCHSEAL_WORK_DIR"] = f"{scratch}/work"
        for files in (100, 10_000):
            share_of_compare(Path(scratch, str(files)), files)
