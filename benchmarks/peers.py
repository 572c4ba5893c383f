"""Running benchseal and its peers, and comparing two timings by benchseal's own method."""

import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchseal.core.fixed_count_rules import estimate_speedup
from benchseal.text import duration

BENCHSEAL = str(Path(sys.executable).with_name("benchseal"))


def quietly(argv: Sequence[str | Path], cwd: Path) -> bytes:
    done = subprocess.run(argv, cwd=cwd, capture_output=True, check=False)
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr.decode(errors="replace"))
    return done.stdout


def seconds(argv: Sequence[str | Path], cwd: Path) -> float:
    began = time.perf_counter()
    quietly(argv, cwd)
    return time.perf_counter() - began


def compare(folder: Path, *arguments: str) -> Any:
    return json.loads(quietly([BENCHSEAL, "compare", "--json", *arguments], folder))


def hyperfine(folder: Path, *arguments: str) -> Any:
    quietly(["hyperfine", "-N", "--style", "none", "--export-json", "peer.json", *arguments], folder)
    return json.loads((folder / "peer.json").read_text(encoding="utf-8"))["results"]


def paired(top: Callable[[], float], bottom: Callable[[], float], blocks: int = 10) -> tuple[float, str]:
    """The ratio of two times taken in random-order blocks, and the figures behind it."""
    tops: list[float] = []
    bottoms: list[float] = []
    for _ in range(blocks):
        for values, take in random.sample([(tops, top), (bottoms, bottom)], 2):
            values.append(take())
    found = estimate_speedup(tops, bottoms, better="lower", alpha=0.05)
    medians = f"{duration(statistics.median(tops))} against {duration(statistics.median(bottoms))}"
    return found.speedup, f"{medians}; 95% interval {found.low:.2f}–{found.high:.2f} over {blocks} blocks"
