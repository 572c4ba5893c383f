"""What the guards add to a trial of `true`, beside a release that had none.

BENCHSEAL_RELEASED names a checkout of it, with its `.venv`. Only benchseal's own CPU time is compared:
the trials themselves vary by far more than the difference.
"""

import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from figures import figure
from peers import quietly

from benchseal.text import duration

BLOCKS, ROUNDS = 2500, 5
CAMPAIGN = f"""
name = "true"
measure.blocks = {BLOCKS}
variants.one.command = "true"
variants.two.command = "true"
"""
MEASURE = """
import json, os, time, benchseal
job = benchseal.start("campaign.toml")
for phase in benchseal.PHASES[:2]:
    benchseal.run_phase(job, phase)
cpu, wall = time.process_time(), time.perf_counter()
for phase in benchseal.PHASES[2:4]:
    benchseal.run_phase(job, phase)
print(json.dumps([time.process_time() - cpu, time.perf_counter() - wall]))
"""


def main(folder: Path, released: Path) -> None:
    (folder / "campaign.toml").write_text(CAMPAIGN, encoding="utf-8")
    added, whole = [], []
    for _ in range(ROUNDS):
        (ours, _), (theirs, wall) = (
            json.loads(quietly([python, "-c", MEASURE], folder)) for python in (sys.executable, released)
        )
        added.append((ours - theirs) / (4 * BLOCKS))
        whole.append(wall / (4 * BLOCKS))
    extra, trial = statistics.median(added), statistics.median(whole)
    detail = f"{extra * 1e6:+.1f} µs on {duration(trial)}, median of {ROUNDS} pairs of runs"
    figure("What the guards add to a trial of `true`", 100 * extra / trial, "%", at_most=2, detail=detail)


if __name__ == "__main__":
    if checkout := os.environ.get("BENCHSEAL_RELEASED"):
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch), Path(checkout) / ".venv" / "bin" / "python")
    else:
        print("guard_cost needs BENCHSEAL_RELEASED, and is left out.", file=sys.stderr)
