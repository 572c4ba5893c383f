"""How long `pip install` of benchseal takes with no pins, beside its three large dependencies alone.

Each install is into a new environment, with no cache, from whichever index pip is set to use.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

from figures import figure

ROOT = Path(__file__).resolve().parent.parent
PEERS = ("prefect", "boto3", "numpy")
ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 1


def install(*requirements: str) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    unpinned = {name: value for name, value in os.environ.items() if name != "PIP_CONSTRAINT"}
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder)
        pip = [sys.executable, "-m", "pip", "--python", folder, "install", "--quiet", "--no-cache-dir"]
        began, before = time.perf_counter(), os.times()
        subprocess.run([*pip, "--disable-pip-version-check", *requirements], env=unpinned, check=True)
        after = os.times()
        used = after.children_user + after.children_system - before.children_user - before.children_system
        return time.perf_counter() - began, used


def main() -> None:
    sides = {
        "benchseal": (f"git+{ROOT.as_uri()}",),
        "peers": PEERS,
    }  # the newest commit, as the README installs
    taken: dict[str, list[tuple[float, float]]] = {name: [] for name in sides}
    for place in range(ROUNDS):
        for name in list(sides)[:: -1 if place % 2 else 1]:  # each goes first in turn
            taken[name].append(install(*sides[name]))
    (ours, our_cpu), (theirs, their_cpu) = (
        map(statistics.mean, zip(*each, strict=True)) for each in taken.values()
    )
    figure(
        f"Install with no pins, against `{' '.join(PEERS)}`",
        ours / theirs,
        at_most=1.5,
        detail=f"{ours:.0f} s against {theirs:.0f} s; of CPU, {our_cpu:.0f} s against {their_cpu:.0f} s",
    )


if __name__ == "__main__":
    main()
