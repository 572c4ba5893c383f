"""Counting and warming 2 GiB, beside vmtouch.

benchseal's side is a library call and vmtouch is a process, so its time on an empty file is taken off.
Warming is bound by the disk: more readers, other piece sizes and huge pages are no quicker.

Usage: page_cache.py [FOLDER]   FOLDER must be on a disk; the default is /var/tmp.
"""

import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from figures import figure

from benchseal import cache
from benchseal.text import duration

MIB = 1 << 20


def write(path: Path, mebibytes: int) -> Path:
    block = os.urandom(MIB)
    with path.open("wb") as stream:
        for _ in range(mebibytes):
            stream.write(block)
    return path


def race(
    ours: Callable[[], object], peer: list[str], prepare: Callable[[], object], rounds: int
) -> list[list[float]]:
    """Our times and the peer's, from rounds in random order.

    Ours is a library call and the peer is a process, so its time on an empty file is taken off.
    """
    with tempfile.NamedTemporaryFile() as empty:
        processes = [
            partial(subprocess.run, argv, capture_output=True, check=True)
            for argv in (peer, [*peer[:-1], empty.name])
        ]
        runners, seconds = [ours, *processes], [[], [], []]
        for _ in range(rounds):
            for side in random.sample(range(3), 3):
                if side < 2:
                    prepare()
                started = time.perf_counter()
                runners[side]()
                seconds[side].append(time.perf_counter() - started)
    start_up = statistics.median(seconds[2])
    return [seconds[0], [each - start_up for each in seconds[1]]]


def lead(name: str, times: list[list[float]], pick: Callable[[list[float]], float], target: float) -> None:
    own, other = map(pick, times)
    detail = f"{duration(own)} against {duration(other)} without its start-up, of {len(times[0])} rounds"
    figure(name, other / own, at_least=target, detail=detail)


def main() -> None:
    vmtouch = shutil.which("vmtouch") or sys.exit("vmtouch is missing. Install it to compare against it.")
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else "/var/tmp") as name:
        root = Path(name)
        (private := root / "isolated-checkpoints").mkdir()
        large = write(private / "large", 2048)

        times = race(
            lambda: cache.warm(large), [vmtouch, "-t", str(large)], lambda: cache.cold(large, root), 15
        )
        lead("Warm 2 GiB from cold, speed-up over `vmtouch -t`: medians", times, statistics.median, 1.3)
        lead("The same, each at its best", times, min, 1.3)

        cache.cold(large, root)
        cache.warm(large)
        times = race(lambda: cache.status([large]), [vmtouch, str(large)], lambda: None, 101)
        lead("Count 2 GiB of resident pages, speed-up over `vmtouch`", times, statistics.median, 5)


if __name__ == "__main__":
    main()
