"""What benchseal adds: to a trial, to a whole comparison, and to starting up."""

import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from figures import figure
from peers import BENCHSEAL, compare, hyperfine, paired, seconds

from benchseal.process import Command, Supervisor


def main(folder: Path) -> None:
    ratio, detail = paired(
        lambda: statistics.fmean(
            each["median"] for each in compare(folder, "-r", "400", "true", "true")["measurements"]
        ),
        lambda: statistics.fmean(
            each["median"] for each in hyperfine(folder, "-w", "1", "-r", "400", "true", "true")
        ),
        blocks=16,
    )
    figure("Time reported for `true`, against `hyperfine -N`", ratio, at_most=1.0, detail=detail)

    arguments = ["-N", "-r", "2000", "true", "true"]
    ratio, detail = paired(
        lambda: seconds([BENCHSEAL, "compare", *arguments], folder),
        lambda: seconds(["hyperfine", *arguments], folder),
    )
    figure(
        "Whole `compare` of 2 × 2,000 runs of `true`, against hyperfine", ratio, at_most=1.4, detail=detail
    )

    ratio, detail = paired(
        lambda: seconds([BENCHSEAL, "--help"], folder),
        lambda: seconds([sys.executable, "-c", "import prefect"], folder),
    )
    figure("`--help`, against `import prefect`", ratio, at_most=0.25, detail=detail)

    peers = {"pyperf": [sys.executable, "-m", "pyperf", "--help"], "hyperfine": ["hyperfine", "--help"]}
    for name, argv in peers.items():
        ratio, detail = paired(lambda: seconds([BENCHSEAL, "--help"], folder), partial(seconds, argv, folder))
        figure(f"`--help`, against {name}'s", ratio, detail=detail)

    ballast = b"x" * 10**9
    with Supervisor() as supervisor:
        peak = max(supervisor.run(Command(["true"])).peak_rss_bytes or 0 for _ in range(2000))
    figure(
        "Peak memory shown for `true`",
        peak / 1e6,
        " MB",
        at_most=15,
        detail=f"from a parent of over {len(ballast) / 1e9:.0f} GB",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
