"""Whole runs of the current rules on a simulated machine: pilot, replicates and judgement."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from benchseal.core.judgement import Judgement
from benchseal.core.plan import Block, Plan, Slot
from benchseal.core.planning import PilotBlocks, TimeBudget, next_pilot_block, propose_plan
from benchseal.core.rules import CURRENT_RULES, RULES
from benchseal.core.seeds import seed_stream
from benchseal.core.study import Claim, Scale, Study
from benchseal.core.trials import ReplicateAttempt, Trial, Value

DEFAULT_ROOM = TimeBudget(in_limit=165, in_total=415)  # what the default budget leaves a replicate
Noise = Callable[["Machine"], float]  # a factor on one trial's time


@dataclass
class Machine:
    """`seconds` gives a trial's true time from its variant and its case's place."""

    rng: random.Random
    seconds: Callable[[str, int], float]
    noise: Noise
    slowdown: float = 1.0  # after the pilot
    now: float = 0.0
    pace: float = 1.0
    variant: str = ""
    previous: str = ""
    slot: Slot | None = None  # of the trial that is running
    lockstep: bool = False  # the pilot's finding
    state: dict[str, float] = field(default_factory=dict)  # for noise with a memory

    def run(self, study: Study, block: Block, deadline: float = math.inf) -> list[Trial]:
        """The trials that end before the deadline."""
        trials = []
        for slot in block:
            self.previous, self.variant, self.slot = self.variant, slot.variant, slot
            wall = self.seconds(slot.variant, slot.case) * self.noise(self) * self.pace
            self.now = min(self.now + wall, deadline)
            if self.now == deadline:
                break
            fields = slot._asdict() | {"case": study.cases[slot.case], "warmed": slot.warmed or None}
            values = [Value("wall", wall, "s", "lower")]
            trials.append(
                Trial(**fields, config={}, status="ok", values=values, wall=wall, start=self.now - wall)
            )
        return trials


def normal(spread: float) -> Noise:
    return lambda machine: math.exp(machine.rng.gauss(0, spread))


def skewed(spread: float) -> Noise:
    return lambda machine: 1 + spread * machine.rng.expovariate(1)


def spiky(spread: float) -> Noise:
    """One trial in twenty attempts two to five times as long."""
    calm = normal(spread)
    return lambda machine: calm(machine) * (machine.rng.uniform(2, 5) if machine.rng.random() < 0.05 else 1)


def drifting(spread: float) -> Noise:
    """A load that doubles every time, on and off by turns of about a second."""

    def noise(machine: Machine) -> float:
        state = machine.state
        while machine.now >= state.setdefault("until", -machine.rng.uniform(0, 2)):
            state["until"] += machine.rng.uniform(0.8, 1.2)
            state["busy"] = 1 - state.get("busy", 0)
        return math.exp(machine.rng.gauss(0, spread)) * (1 + state["busy"])

    return noise


def study(cases: int = 1, claims: Sequence[Claim] = (), **measure: float) -> Study:
    """Default settings, for the variants `old` and `new`."""
    settings = {
        "variants": ["old", "new"],
        "margin": 0.02,
        "warmup": 1,
        "scales": {"wall": Scale()},
    } | measure
    return Study(baseline="old", cases=[{"n": place} for place in range(cases)], claims=claims, **settings)


def gate(limit: float) -> list[Claim]:
    return [Claim("new", "wall", {}, no_worse_than=limit)]


@dataclass
class Simulated:
    plan: Plan
    attempts: list[ReplicateAttempt]
    looks: list[list[float]]
    judgement: Judgement
    trials: int  # the pilot's included
    failed: bool = False

    @property
    def first(self) -> dict[str, object]:
        return self.judgement.comparisons[0].keys


def simulate(
    study: Study,
    machine: Machine,
    *,
    room: TimeBudget = DEFAULT_ROOM,
    stops_after: Callable[[list[ReplicateAttempt]], bool] = lambda _: False,
) -> Simulated:
    rules, key = RULES[CURRENT_RULES], str(machine.rng.random())
    fresh, rehearsals = (
        seed_stream(key, "pilot"),
        [PilotBlocks(cases, lockstep=machine.lockstep) for cases in study.groups],
    )
    for rehearsal in rehearsals:
        while block := next_pilot_block(study, rehearsal, key, fresh, 150 / len(rehearsals), room):
            began = machine.now
            rehearsal.trials += machine.run(study, block)
            rehearsal.seconds.append(machine.now - began)
    planned = propose_plan(study, rehearsals, room)
    plan = Plan(key, [case["blocks"] for case in planned.sizing], planned.stopping)
    machine.pace, attempts, looks = machine.slowdown, [], []
    for phase in ("measurement-a", "measurement-b"):
        scheduler, began, trials, cut = rules.scheduler(study, plan, phase), machine.now, [], False
        looks.append([0.0])
        while not cut and (blocks := scheduler.next(looks[-1][-1])) is not None:
            for block in blocks:
                trials += (ran := machine.run(study, block, began + room.in_limit))
                if cut := len(ran) < len(block):
                    break
                scheduler.record(ran)
            looks[-1].append(room.in_limit if cut else machine.now - began)
        attempts.append(ReplicateAttempt(phase, 1, scheduler.ends_in_time or not cut, trials))
        if stops_after(attempts):
            break
    count = sum(len(each.trials) for each in (*rehearsals, *attempts))
    failed = not all(each.complete for each in attempts)
    return Simulated(plan, attempts, looks, rules.judge(study, plan, attempts, None), count, failed)


def runs(
    count: int,
    study: Study,
    seconds: Callable[[str, int], float],
    noise: Noise,
    slowdown: float = 1,
    lockstep: bool = False,
    **options: object,
):
    """Seeded, so that every figure repeats."""
    for seed in range(count):
        yield simulate(
            study, Machine(random.Random(seed), seconds, noise, slowdown, lockstep=lockstep), **options
        )


def speedup(factor: float, seconds: float = 0.1) -> Callable[[str, int], float]:
    return lambda variant, _: seconds / factor if variant == "new" else seconds
