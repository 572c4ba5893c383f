"""The time of `history`, page included, over 1,000 runs against 100. The stores hold summaries only."""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from figures import figure

from benchseal.history.page import render_history
from benchseal.history.trend import read_history
from benchseal.store.folder import Store

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "helpers"))
from histories import nights

SIZES = (100, 1000)
ROUNDS = 7


def library(store: Store) -> None:
    render_history(read_history("tiny", store.root))


def command(store: Store) -> None:
    arguments = ["history", "tiny", "--store", store.root, "--html", store.root / ".page.html"]
    subprocess.run([sys.executable, "-m", "benchseal", *arguments], stdout=subprocess.DEVNULL, check=True)


def seconds(work: Callable[[], None]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    noise = random.Random(1)
    with tempfile.TemporaryDirectory() as scratch:
        stores = {size: Store(Path(scratch, str(size))) for size in SIZES}
        for size, store in stores.items():  # a 10% step every 50 nights, so that detection has work to do
            nights(store, [(10 + night // 50 % 2) * noise.gauss(1, 0.02) for night in range(size)])
            library(store)
        for name, work in (("`history`", command), ("Its library calls alone", library)):
            rounds = [[seconds(partial(work, stores[size])) for size in SIZES] for _ in range(ROUNDS)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            detail = f"{large * 1000:.0f} ms against {small * 1000:.0f} ms, three series"
            figure(f"{name}: 1,000 runs against 100", large / small, at_most=12, detail=detail)


if __name__ == "__main__":
    main()
