"""The programs and files that come inside Nsight Compute."""

import os
from pathlib import Path

import pytest
from support import tool, unavailable

from benchseal.evidence.environment import isolation


def beside_ncu(pattern):
    """A file that Nsight Compute installs."""
    for folder in Path(tool("ncu")).resolve().parents[:2]:
        if found := [*folder.glob(pattern), *folder.glob(f"nsight-compute*/{pattern}")]:
            return found[0]
    return unavailable(f"Nsight Compute's {pattern}")


def put_nsys_on_path(monkeypatch, scratch):
    monkeypatch.setenv("PATH", str(beside_ncu("host/target-linux-*/nsys").parent), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(scratch))


def alone():
    """The start of a command that sees no other process. A test's nsys must not record the machine's."""
    return list(isolation()) or pytest.skip("this system allows no pid namespace")
