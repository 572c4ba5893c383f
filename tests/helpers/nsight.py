"""The programs and files that come inside Nsight Compute."""

import os
from pathlib import Path

from support import tool, unavailable


def beside_ncu(pattern):
    """A file that Nsight Compute installs."""
    for folder in Path(tool("ncu")).resolve().parents[:2]:
        if found := [*folder.glob(pattern), *folder.glob(f"nsight-compute*/{pattern}")]:
            return found[0]
    return unavailable(f"Nsight Compute's {pattern}")


def put_nsys_on_path(monkeypatch, scratch):
    monkeypatch.setenv("PATH", str(beside_ncu("host/target-linux-*/nsys").parent), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(scratch))
