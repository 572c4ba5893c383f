"""The stopping rule on real commands, at default settings, under the load of `drifting_load`."""

import contextlib
import os
import statistics
import sys
import tempfile
from pathlib import Path

from drifting_load import drifting_load
from figures import figure
from peers import compare
from workload import STEPS, build, commands

import benchseal
from benchseal.process import Command, Supervisor
from benchseal.store.samples import read_trials

COMPARISONS = int(os.environ.get("COMPARISONS", "100")) // 5
CLOSE = f"""
name = "close"
budget = {{ total = 100, measurement = 8 }}
measure.margin = 0
variants.old.command = "./work {STEPS}"
variants.new.command = "./work  {STEPS}"
"""


def verdicts(folder: Path) -> None:
    with drifting_load():
        same, apart = (
            [compare(folder, *commands(factor))["comparisons"][0] for _ in range(COMPARISONS)]
            for factor in (1, 1.1)
        )
    words = [each["verdict"] for each in same]
    figure(
        "Identical commands under drifting load, at default settings, called different",
        100 * sum(word in ("faster", "slower") for word in words) / len(words),
        "%",
        at_most=1,
        detail=f"of {len(words)}, of which {words.count('equivalent')} equivalent; a true 1.1× is found in "
        f"{sum(each['verdict'] == 'faster' for each in apart)} of {len(apart)}",
    )
    covered = [
        each["low"] <= truth <= each["high"] for truth, rows in ((1, same), (1.1, apart)) for each in rows
    ]
    figure(
        "Their intervals cover the truth",
        100 * statistics.fmean(covered),
        "%",
        at_least=95,
        detail=f"{sum(covered)} of {len(covered)}",
    )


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
        verdicts(Path(scratch))
        slowdown(Path(scratch))
