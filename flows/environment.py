"""Undoing what a Prefect worker adds to the environment that measured commands inherit."""

import contextlib
import os

import psutil

_FLOW_RUN = "PREFECT__FLOW_RUN_ID"


def drop_workers_path() -> None:
    """Remove the folder that a process worker adds to PYTHONPATH, unless the worker was started with it.

    The freeze would record it, and then find it missing in any other process.


    """
    if _FLOW_RUN not in os.environ or not (entries := os.environ.get("PYTHONPATH")):
        return
    with contextlib.suppress(psutil.Error):
        ancestors = (each.environ() for each in psutil.Process().parents())
        worker = next((each for each in ancestors if _FLOW_RUN not in each), os.environ)
        added = {".", os.getcwd()} - set(worker.get("PYTHONPATH", "").split(os.pathsep))
        if kept := [each for each in entries.split(os.pathsep) if each not in added]:
            os.environ["PYTHONPATH"] = os.pathsep.join(kept)
        else:
            del os.environ["PYTHONPATH"]
