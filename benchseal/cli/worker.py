"""`worker`: starting a Prefect worker with the settings that measuring wants."""

import os
import subprocess
import sys

from benchseal.errors import InputError


def require_pool_names(*names: str) -> None:
    """Raise InputError for a name that Prefect does not allow a work pool."""
    if wrong := [name for name in names if not name.strip() or set(name) & set("/%&<>")]:
        raise InputError(f"{wrong[0]!r} cannot name a work pool. Give a name without / % & < or >.")


def worker(pool: str, /, *, name: str | None = None) -> int:
    """Measure what `--on POOL` sends, one run at a time, until Ctrl-C. It looks for work each second.

    For example:
        benchseal worker h100

    Args:
        pool: The work pool on the server at PREFECT_API_URL. One that does not exist is made.
        name: This worker's name in the UI and in results.
    """
    require_pool_names(pool)
    from benchseal.deployments.remote import worker_variables

    variables = {"PREFECT_WORKER_QUERY_SECONDS": "1", **os.environ, **worker_variables()}
    argv = [sys.executable, "-P", "-m", "prefect", "worker", "start", "--type=process", "--limit=1"]
    argv += [f"--pool={pool}", *([f"--name={name}"] if name else [])]
    if sys.platform != "win32":
        os.execve(sys.executable, argv, variables)
    return subprocess.call(argv, env=variables)
