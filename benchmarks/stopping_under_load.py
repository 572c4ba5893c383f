"""The stopping rule on real commands, when the machine slows down after the pilot."""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from figures import figure
from workload import STEPS, build

import benchseal
from benchseal.process import Command, Supervisor
from benchseal.schemas.samples import read_trials

CLOSE = f"""
name = "close"
budget = {{ total = 100, measurement = 8 }}
measure.margin = 0
variants.old.command = "./work {STEPS}"
variants.new.command = "./work  {STEPS}"
"""


def slowdown(folder: Path) -> None:
    """A question that never settles, with three busy processes a core from the end of the pilot on."""
    (folder / "campaign.toml").write_text(CLOSE, encoding="utf-8")
    results, factors = [], []
    for _ in range(3):
        job = benchseal.start(folder, store=folder / "slowed")
        benchseal.run_phase(job, "pilot")
        quick = min(trial.wall for trial in read_trials(job.run.data / "pilot/samples.jsonl"))
        with contextlib.ExitStack() as stack:
            for _ in range(3 * (os.cpu_count() or 1)):
                stack.enter_context(Supervisor()).start(
                    Command([sys.executable, "-S", "-c", "while 1: pass"])
                )
            results.append(benchseal.drive(job))
        factors.append(results[-1].measurements[0].median / quick)
    figure(
        "Real runs that fail when the machine slows after the pilot",
        sum(each.status != "complete" for each in results),
        "",
        at_most=0,
        detail=f"of {len(results)}, slowed {min(factors):.1f}× to {max(factors):.1f}×",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch))
        slowdown(Path(scratch))
