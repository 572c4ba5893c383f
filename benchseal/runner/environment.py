"""Building a campaign's `[environment]` with uv, and keeping it for later runs."""

import contextlib
import os
import subprocess
import sys
import time

from filelock import FileLock

from benchseal.attempt.observer import Observer
from benchseal.config.environment import EnvironmentPlan
from benchseal.config.project import Project
from benchseal.errors import InputError
from benchseal.folders import remove_tree, work_subfolder
from benchseal.freeze.declared_inputs import find_declared
from benchseal.runner.job import hold_machine
from benchseal.text import duration

_KEPT_SECONDS = 30 * 86400
_SHOWN_CHARS = 2000


def prepare(project: Project, observer: Observer) -> float:
    """Install a new run's environment while nothing is measured here, and look for its programs in it.

    Return the seconds that installing took. Raises InputError if the campaign cannot run.
    """
    if (plan := project.environment_plan) is None or plan.marker.exists():
        return 0

    with hold_machine(f"the environment of {project.campaign.name}", observer):
        seconds = install(project, observer)
    if problems := find_declared(project, built=False).problems:
        raise InputError("The campaign cannot run in its [environment]:", problems)
    return seconds


def install(project: Project, observer: Observer) -> float:
    """Build the campaign's environment unless it is kept, and return the seconds that took.

    Raises InputError with uv's words if it cannot be built.
    """
    if (plan := project.environment_plan) is None:
        return 0
    began, kept = time.monotonic(), work_subfolder(plan.folder.parent.name)
    with FileLock(plan.folder.with_suffix(".lock")):
        if plan.marker.exists():
            plan.marker.touch()
            return 0
        observer.queued("Installing the environment. Installing is not charged.")
        remove_tree(plan.folder)
        _build(project, plan)
        plan.marker.touch()
    for marker in kept.glob(f"*/{plan.marker.name}"):
        with contextlib.suppress(FileNotFoundError):
            if marker.stat().st_mtime < time.time() - _KEPT_SECONDS:
                marker.unlink()
                remove_tree(marker.parent)
    seconds = round(time.monotonic() - began, 1)
    observer.note(f"Installed the environment in {duration(seconds)}")
    return seconds


def _build(project: Project, plan: EnvironmentPlan) -> None:
    def uv(*words: str, feed: str = "") -> None:
        done = subprocess.run(
            [sys.executable, "-I", "-m", "uv", "--quiet", *words],
            cwd=project.root,
            input=feed.encode(),
            capture_output=True,
            check=False,
        )
        if done.returncode:
            remove_tree(plan.folder)
            said = project.masker.text(os.fsdecode(done.stderr).strip())[-_SHOWN_CHARS:]
            raise InputError(
                f"uv could not build the [environment]. Check its requirements and python.\n{said}"
            )

    folder, wanted = str(plan.folder), plan.table.requirements
    uv("venv", "--no-project", f"--python={plan.table.python or sys.executable}", folder)
    if wanted:
        source, feed = (wanted, "") if isinstance(wanted, str) else ("-", "\n".join(wanted))
        # Bytecode is compiled now, or the first trials would pay for it.
        uv("pip", "install", "--compile-bytecode", f"--python={folder}", f"--requirement={source}", feed=feed)
