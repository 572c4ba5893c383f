"""How close `rate = "max"` comes to a known capacity, in seeded runs of the real search and rules.

Usage: capacity_simulated.py [RUNS [SCENARIO…]]. Only the server is simulated. The pilot's search, the frozen
rates, the scheduler and the verdicts are benchseal's own, at their defaults.
"""

import random
import statistics
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from figures import figure
from queueing import QueueingServer

from benchseal.core.capacity import CAPACITY, TOLERANCE, nearest_rate
from benchseal.core.load_metrics import Request, due_times
from benchseal.core.load_trials import take_trial
from benchseal.core.plan import Plan, Slot
from benchseal.core.planning import PilotBlocks, TimeBudget, propose_plan
from benchseal.core.rules import CURRENT_RULES, RULES
from benchseal.core.study import LoadPlan, Scale, Study
from benchseal.core.trials import REPLICATES, ReplicateAttempt, Trial
from benchseal.kinds.executor import new_trial
from benchseal.kinds.load.settings import ATTAINMENT, CAPACITY_BLOCKS, PROBE_REQUESTS

TOKENS = 11
OLD = QueueingServer(4, 0.1, 0.02, 0.2)
# The baseline, the variant, the limit on ttft, and how much one start's speed differs from the next.
SCENARIOS = {
    "a faster server": (OLD, QueueingServer(4, 0.08, 0.016, 0.2), 0.5, 0.0),
    "more slots, and starts that vary by 2%": (OLD, OLD._replace(slots=6), 0.5, 0.02),
    "no noise, and a loose limit": (OLD._replace(noise=0), QueueingServer(5, 0.1, 0.02), 5.0, 0.0),
    "identical servers": (OLD, OLD, 0.5, 0.02),
}


class Run:
    """One campaign on simulated servers."""

    def __init__(
        self, servers: Mapping[str, QueueingServer], limit: float, start_noise: float, seed: int
    ) -> None:
        self.servers, self.start_noise, self.seed = servers, start_noise, seed
        self.draws, self.requests, self.last_length = random.Random(seed), 0, 0
        self.load = LoadPlan(requests=PROBE_REQUESTS, limits={"ttft": limit}, attainment=ATTAINMENT)

    def trial(self, slot: Slot) -> Trial:
        """Take one trial, on a fresh start of its server."""
        server, pace = self.servers[slot.variant], self.draws.lognormvariate(0, self.start_noise)

        def send(load: LoadPlan) -> list[Request]:
            self.last_length = load.count(slot.kind)
            self.requests += self.last_length
            dues = due_times(load, slot.seed) or [100.0 * place for place in range(self.last_length)]
            times = zip(dues, server.serve(dues, TOKENS, self.draws, pace), strict=True)
            return [
                Request(
                    due=due,
                    sent=due,
                    first=first,
                    last=last,
                    chunks=TOKENS,
                    output_tokens=TOKENS,
                    first_tokens=1,
                )
                for due, (first, last) in times
            ]

        values = take_trial(self.load, slot.variant, None if slot.kind == "warmup" else [CAPACITY], send)
        return replace(new_trial(slot, {}, {}), values=values)

    def result(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Run the pilot and both replicates, and return the comparison and the measurements."""
        names, rules = list(self.servers), RULES[CURRENT_RULES]
        study = Study(
            baseline=names[0],
            variants=names,
            cases=[{}],
            served=frozenset(names),
            scales={CAPACITY: Scale(tolerance=TOLERANCE)},
            margin=0.02,
            warmup=1,
            blocks=CAPACITY_BLOCKS,
        )
        pilot, lengths = PilotBlocks([0], seconds=[1.0]), []
        for name in names:
            pilot.trials.append(self.trial(Slot("trial", 0, name, 0, self.seed)))
            lengths.append(self.last_length)
        starts = {each.variant: nearest_rate(each.values[0].value) for each in pilot.trials}
        self.load = replace(self.load, starts=starts, requests=max(lengths))
        plan = Plan(
            str(self.seed), [CAPACITY_BLOCKS], propose_plan(study, [pilot], TimeBudget(1e6, 1e6)).stopping
        )
        attempts = []
        for phase in REPLICATES.values():
            scheduler, trials = rules.scheduler(study, plan, phase), list[Trial]()
            while (blocks := scheduler.next(0)) is not None:
                for block in blocks:
                    scheduler.record(done := list(map(self.trial, block)))
                    trials += done
            attempts.append(ReplicateAttempt(phase, 1, True, trials))
        judgement = rules.judge(study, plan, attempts, None)
        return judgement.comparisons[0].keys, judgement.measurements


def report(name: str, runs: int) -> None:
    """Print one scenario's figures."""
    old, new, limit, start_noise = SCENARIOS[name]
    truths = [each.capacity(TOKENS, limit) for each in (old, new)]
    ratio, errors, covered, different, requests = truths[1] / truths[0], [], 0, 0, []
    for seed in range(runs):
        run = Run({"old": old, "new": new}, limit, start_noise, seed)
        row, levels = run.result()
        found = (*(each["median"] for each in levels), row["speedup"])
        errors.append([100 * (one / true - 1) for one, true in zip(found, (*truths, ratio), strict=True)])
        covered += row["low"] <= ratio <= row["high"]
        different += row["verdict"] in ("faster", "slower")
        requests.append(run.requests)
    biases = ", ".join(f"{statistics.fmean(each):+.1f}%" for each in zip(*errors, strict=True))
    close = sum(max(map(abs, each)) <= 5 for each in errors)
    detail = f"{runs:,} runs; truly {truths[0]:.3g} and {truths[1]:.3g} a second; mean errors {biases}"
    figure(
        f"Capacity, {name}: both and their ratio within 5%",
        100 * close / runs,
        "%",
        at_least=95,
        detail=detail,
    )
    figure(f"Capacity, {name}: the interval covers the ratio", 100 * covered / runs, "%", at_least=95)
    if old == new:
        figure(f"Capacity, {name}: called different", 100 * different / runs, "%", at_most=1)
    usual = f"{statistics.median(requests):,.0f} in a typical run, and {max(requests):,} at most"
    few = sum(each < 13_000 for each in requests)
    figure(
        f"Capacity, {name}: under 13,000 requests for both", 100 * few / runs, "%", at_least=95, detail=usual
    )


if __name__ == "__main__":
    for scenario in SCENARIOS:
        if scenario.startswith(tuple(sys.argv[2:]) or ""):
            report(scenario, int(sys.argv[1]) if sys.argv[1:] else 1000)
