"""The backfill on simulated histories of 100 commits of a 50 ms command, with no process.

    python backfill_simulated.py [HISTORIES [WORDS IN A ROW'S NAME]]

The search, its bisections, and each run's pilot, stopping rule and verdicts are the real ones. Only the
machine is simulated. In lockstep the drifting load stretches the time and cancels in the ratio, which leaves
1% of noise a trial, with one trial in twenty up to 10% slower. Lockstep's turns and the sets of layouts are
not simulated: each commit keeps 0.2% of luck from its layout. A run is charged its trials and two seconds.
A thousand histories take about three minutes a row, so by default there is only the first.
"""

import math
import random
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import simulation
from figures import figure

from benchseal.attempt.observer import Observer
from benchseal.backfill.commits import first_pass
from benchseal.backfill.records import Backfill, Commit
from benchseal.backfill.search import BackfillSearch
from benchseal.bisect.records import RunOutcome, RunRequest
from benchseal.bisect.template import CampaignTemplate, variant_name
from benchseal.config.from_commands import SOFT_LIMIT
from benchseal.core.study import Scale, Study
from benchseal.schemas.result import Comparison, Measurement

COMMITS, SECONDS, LUCK, RUN_SECONDS = 100, 0.05, 0.002, 2
LOADED = 1.5  # the drifting load doubles every time for half of the time


def in_lockstep(machine: simulation.Machine) -> float:
    spike = machine.rng.uniform(1, 1.1) if machine.rng.random() < 0.05 else 1
    return LOADED * spike * math.exp(machine.rng.gauss(0, 0.01))


class Kind(NamedTuple):
    steps: Sequence[float]
    noise: simulation.Noise = in_lockstep
    drift: float = 0


class Outcome(NamedTuple):
    named: set[int]
    ranges: int
    planted: set[int]
    seconds: float


class SimulatedRuns:
    """Stands in for the cache of real runs, and for a repository without merges."""

    template, observer, used = CampaignTemplate({}, {}, Path()), Observer(), ()

    def __init__(self, kind: Kind, seed: str) -> None:
        self.rng, self.noise, self.spent = random.Random(seed), kind.noise, 0.0
        self.planted = dict(zip(self.rng.sample(range(1, COMMITS), len(kind.steps)), kind.steps, strict=True))
        self.seconds = [
            SECONDS
            * math.prod(1 + step for at, step in self.planted.items() if at <= place)
            * math.exp(kind.drift * place / COMMITS + self.rng.gauss(0, LUCK))
            for place in range(COMMITS)
        ]

    def ask(self, *words: str) -> str:
        return ""

    def forget_runs(self) -> None:
        pass

    def get(self, request: RunRequest) -> RunOutcome:
        names = list(map(variant_name, request.commits))
        settings = {} if "blocks" in request.measure else {"soft_limit": SOFT_LIMIT}
        settings |= {
            key: each for key, each in request.measure.items() if key in ("blocks", "precision", "soft_limit")
        }
        study = Study(
            baseline=names[0],
            variants=names,
            cases=[{}],
            claims=(),
            margin=0.02,
            warmup=1,
            scales={"wall": Scale()},
            **settings,
        )
        machine = simulation.Machine(self.rng, lambda name, _: self.seconds[int(name)], self.noise)
        judgement = simulation.simulate(study, machine).judgement
        self.spent += machine.now + RUN_SECONDS
        rows = [Comparison(**each.keys, reason="") for each in judgement.comparisons]
        return RunOutcome(
            order=request,
            run_id="simulated",
            path="simulated",
            comparisons={row.variant: row for row in rows},
            rows=rows,
            baseline_figures=[Measurement(**each) for each in judgement.measurements[:1]],
            seconds=machine.now,
        )


def backfill(kind: Kind, seed: str) -> Outcome:
    runs = SimulatedRuns(kind, seed)
    commits = [Commit(commit=f"{place:012}", date="2020-01-01T00:00Z", title="") for place in range(COMMITS)]
    empty = Backfill(name="", runs_name="", variant="", commits=commits)
    search = BackfillSearch(empty, runs, runs, Observer(), lambda each: each)
    search.run(first_pass(commits, ()))
    [series] = search.backfill.series
    named = {int(each.culprit) for each in series.steps if each.culprit}
    return Outcome(named, len(series.steps) - len(named), set(runs.planted), runs.spent)


KINDS = {
    "Two 5% steps": Kind((0.05, 0.05)),
    "A 5% step and a 5% gain": Kind((0.05, 1 / 1.05 - 1)),
    "No step": Kind(()),
    "No step, 10% of drift": Kind((), drift=0.1),
}


def main(histories: int, only: str) -> None:
    for name, kind in KINDS.items():
        if only not in name:
            continue
        found = [backfill(kind, f"{name}/{seed}") for seed in range(histories)]
        exact = sum(each.named == each.planted and not each.ranges for each in found)
        wrong = sum(bool(each.named - each.planted) for each in found)
        seconds = sorted(each.seconds for each in found)
        detail = (
            f"{exact:,} of {histories:,}; a wrong commit in {wrong}; "
            f"median {statistics.median(seconds):.0f} s, longest {seconds[-1]:.0f} s, without builds"
        )
        what = "each placed exactly, and no other named" if kind.steps else "none is named"
        figure(
            f"Simulated backfill. {name}: {what}", 100 * exact / histories, "%", at_least=90, detail=detail
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000, " ".join(sys.argv[2:]) or "Two")
