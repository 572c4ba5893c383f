"""Python code whose work is known, and the standard library's figure for it."""

import json
import re
import sys
from pathlib import Path
from typing import Any

from peers import BENCHSEAL, quietly

from benchseal.text import SECONDS_PER


def function(name: str, steps: int) -> str:
    """Straight-line code, so that its time follows `steps` and its answer does not."""
    return f"def {name}(x):\n" + "    y = x * x\n" * steps + "    return y\n"


def repeats_of_timeit(folder: Path, setup: str, statement: str, *flags: str) -> list[float]:
    """The seconds of one loop, in each repeat."""
    argv = [sys.executable, "-m", "timeit", "-vv", "-u", "nsec", *flags, "-s", setup, statement]
    found = re.search(rb"raw times: (.*)\s+(\d+) loops?,", quietly(argv, folder))
    assert found
    return [float(each.split()[0]) * SECONDS_PER["ns"] / int(found[2]) for each in found[1].split(b",")]


def by_timeit(folder: Path, setup: str, statement: str, *flags: str) -> float:
    return min(repeats_of_timeit(folder, setup, statement, *flags))


def steps_for(folder: Path, seconds: float) -> int:
    each = by_timeit(folder, function("f", 100), "f(0.5)", "-n", "2000", "-r", "25") / 100
    return max(1, round(seconds / each))


def sealed(folder: Path, *arguments: str) -> Any:
    return json.loads(quietly([BENCHSEAL, *arguments, "--json"], folder))


def runs_asked(default: int) -> int:
    return int(sys.argv[1]) if sys.argv[1:] else default
