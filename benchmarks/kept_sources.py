"""What keeping a run's sources adds to its freeze. Usage: kept_sources.py [RUNS]"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from figures import figure

import benchseal
from benchseal.bundle.source_cache import keep

CAMPAIGN = "name = 'kept'\ninputs = ['data']\nvariants.a.command = 'true'\nvariants.b.command = 'true'\n"
PROJECTS = {
    "ten scripts of 4 KiB": (10, 4 << 10),
    "a 15 MiB input": (1, 15 << 20),
    "5,000 inputs": (5000, 1000),
}


def main(folder: Path, runs: int) -> None:
    os.environ["BENCHSEAL_WORK_DIR"] = str(folder / "work")
    for name, (files, length) in PROJECTS.items():
        (data := folder / str(files) / "data").mkdir(parents=True)
        for number in range(files):
            (data / str(number)).write_bytes(os.urandom(length))
        (data.parent / "campaign.toml").write_text(CAMPAIGN, encoding="utf-8")
        job = benchseal.start(data.parent, store=folder / "store")
        benchseal.run_phase(job, "pilot")
        first, again = [], []
        for _ in range(runs):
            shutil.rmtree(folder / "work", ignore_errors=True)
            for times in (first, again):
                began = time.perf_counter()
                keep(job.run, job.project, {})
                times.append(1000 * (time.perf_counter() - began))
        detail = f"{statistics.median(again):.1f} ms once they are kept; medians of {runs}"
        figure(f"Keeping the sources of a run with {name}", statistics.median(first), " ms", detail=detail)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 5)
