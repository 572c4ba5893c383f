"""Keeping Prefect's files from other users, and its password from measured commands."""

import os
import stat
import sys
from pathlib import Path

from prefect.settings import get_current_settings

from benchseal.errors import OperationError
from benchseal.folders import make_private

_PASSWORD_VARIABLES = ("PREFECT_API_AUTH_STRING", "PREFECT_SERVER_API_AUTH_STRING")
_PRIVATE_ENTRIES = ("prefect.db*", "storage", "concurrency_leases", "profiles.toml", "ui", "benchseal-*")


def make_home_private(home: Path) -> None:
    """Create Prefect's home and its results folder for the owner alone, or close what an existing one holds.

    An existing home may hold other things too, so it only stops being writable by others.
    """
    try:
        make_private(home / "storage")
        if sys.platform == "win32":
            return
        status = home.stat()
        if status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX:
            _remove_permissions(home, stat.S_IWGRP | stat.S_IWOTH)
        for pattern in _PRIVATE_ENTRIES:
            for path in home.glob(pattern):
                _remove_permissions(path, stat.S_IRWXG | stat.S_IRWXO)
    except OSError as error:
        raise OperationError(
            f"Prefect's home {home} cannot be made private: {error}. Set PREFECT_HOME to your own folder."
        ) from None


def _remove_permissions(path: Path, bits: int) -> None:
    try:
        if (mode := stat.S_IMODE(path.stat().st_mode)) & bits:
            path.chmod(mode & ~bits)
    except FileNotFoundError:
        pass  # SQLite's journal files come and go


def protect_results() -> None:
    """Make the home private before a flow writes results there. A flow can do without a read-only home."""
    home = get_current_settings().home
    try:
        make_home_private(home)
    except OperationError:
        if os.access(home / "storage", os.W_OK):
            raise


def protect_flow_run() -> None:
    """In a process that `serve` or a worker started, protect the results and unset the server's password.

    Prefect has read its settings by now, so its own clients keep the password.
    """
    if "PREFECT__FLOW_RUN_ID" not in os.environ:
        return
    protect_results()
    for name in _PASSWORD_VARIABLES:
        os.environ.pop(name, None)
