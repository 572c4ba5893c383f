"""The rules' error rates and their power, side by side, in seeded simulation at default settings."""

import os
import statistics
from collections.abc import Callable, Iterable

from figures import figure
from simulation import Machine, Simulated, drifting, gate, normal, runs, skewed, speedup, spiky, study

from benchseal.core.study import Claim

RUNS = int(os.environ.get("SIMULATIONS", "400"))
NOISES = {"normal": normal(0.05), "skewed": skewed(0.1), "spiky": spiky(0.03), "drifting": drifting(0.03)}
SECONDS = 0.3  # of a trial


def share(found: Iterable[Simulated], test: Callable[[Simulated], bool]) -> float:
    return 100 * statistics.fmean(map(test, found))


def says(*verdicts: str) -> Callable[[Simulated], bool]:
    return lambda run: run.first["verdict"] in verdicts


def claim_is(status: str) -> Callable[[Simulated], bool]:
    return lambda run: run.judgement.claims[0].keys["status"] == status


def verdicts() -> None:
    """Slow trials with much noise are the hard case: the margin then shields next to nothing."""
    for name, noise, seconds in (
        *((name, noise, SECONDS) for name, noise in NOISES.items()),
        ("normal 20%", normal(0.2), 5),
    ):
        same = list(runs(RUNS, study(), speedup(1, seconds), noise))
        factor = 1.05 if seconds == SECONDS else 1.5
        apart = list(runs(RUNS, study(), speedup(factor, seconds), noise))
        figure(
            f"Identical commands called different, {name} noise",
            share(same, says("faster", "slower")),
            "%",
            at_most=1,
            detail=f"called equivalent {share(same, says('equivalent')):.0f}%; "
            f"a true {factor}× is found {share(apart, says('faster')):.1f}%",
        )
        covered = share(apart, lambda run, truth=factor: run.first["low"] <= truth <= run.first["high"])
        figure(f"Coverage under stopping, {name} noise", covered, "%", at_least=95)


def on_the_line() -> None:
    design = study(claims=[Claim("new", "wall", {}, at_least=1.2)])
    on, beyond = (
        list(runs(count, design, speedup(factor, 1), normal(0.05)))
        for count, factor in ((3 * RUNS, 1.2), (RUNS, 1.26))
    )
    detail = f"of {len(on):,}; 5% beyond the line, it holds {share(beyond, claim_is('holds')):.1f}%"
    figure("A claim exactly on its line holds", share(on, claim_is("holds")), "%", at_most=2.5, detail=detail)


def against_a_fixed_count() -> None:
    """Compare stopping with the count of blocks that an oracle which knew the difference would have fixed."""
    given = (speedup(1.05, 0.1), normal(0.05))

    def cost(**measure: int) -> tuple[float, float]:
        found = list(runs(RUNS, study(**measure), *given))
        return statistics.fmean(run.trials for run in found), share(found, says("faster"))

    trials, power = cost()
    for blocks in range(60, 400, 10):
        fixed, fixed_power = cost(blocks=blocks)
        if fixed_power >= min(power, 99):
            break
    detail = f"{trials:.0f} trials find it {power:.1f}%; "
    detail += f"{blocks} blocks, the fewest that find it 99%, take {fixed:.0f}"
    figure(
        "Trials to find a 5% difference, against a fixed count chosen in hindsight",
        trials / fixed,
        at_most=0.5,
        detail=detail,
    )


def gates() -> None:
    noise, few = normal(0.1), RUNS // 4
    suites = {
        "all of 10 cases 10% slower": (10, speedup(1 / 1.1, 0.3), 95),
        "one of 30 cases 10% slower": (
            30,
            lambda variant, case: 0.11 if (variant, case) == ("new", 11) else 0.1,
            80,
        ),
    }
    for name, (cases, seconds, target) in suites.items():
        design, base = study(cases, gate(0.03)), seconds("old", 0)
        lined = share(runs(few, design, speedup(1 / 1.03, base), noise), claim_is("refuted"))
        figure(
            f"A 3% gate in 10% noise is refuted: {name}",
            share(runs(few, design, seconds, noise), claim_is("refuted")),
            "%",
            at_least=target,
            detail=f"of {few}; with every case exactly on the line, {lined:.0f}%",
        )


def rare_stalls() -> None:
    """Show what the claims' floor prevents, and what it costs a claim that is true."""
    count, calm = max(RUNS, 2000), normal(0.02)
    designs = [
        study(claims=[Claim("new", "wall", {}, at_least=1.3)], soft_limit=8, claims_need_floor=floor)
        for floor in (True, False)
    ]

    def stalling(machine: Machine) -> float:
        return calm(machine) * (11 if machine.variant == "new" and machine.rng.random() < 1 / 6 else 1)

    held, before = (
        share(runs(count, each, speedup(5 / 3, 0.5), stalling), claim_is("holds")) for each in designs
    )
    figure(
        "A claim of 1.3× holds for 0.3 s against 0.5 s, though one trial in six stalls for 3 s",
        held,
        "%",
        at_most=1,
        detail=f"of {count:,}; without the floor, {before:.1f}%",
    )
    for seconds in (0.01, 0.5, 5, 15):
        costs = []
        for design in designs:
            found = list(runs(count // 2, design, speedup(5 / 3, seconds), calm))
            spent = statistics.fmean(sum(looks[-1] for looks in run.looks) for run in found)
            costs.append((spent, share(found, claim_is("holds"))))
        (spent, held), (before, held_before) = costs
        figure(
            f"Time that the floor costs the same claim without stalls, baseline of {seconds:g} s",
            spent / before,
            detail=f"of {count // 2:,}: {spent:.1f} s and holds {held:.1f}%; "
            f"without it, {before:.1f} s and {held_before:.1f}%",
        )


def slowdown() -> None:
    given = (RUNS // 4, study(3), speedup(1.03, SECONDS), normal(0.1), 3)
    failed = share(runs(*given), lambda run: run.failed)
    detail = f"of {given[0]}, on three cases"
    figure(
        "Runs that fail when the machine is 3× slower after the pilot",
        failed,
        "%",
        at_most=0,
        detail=detail,
    )


if __name__ == "__main__":
    for part in (verdicts, on_the_line, against_a_fixed_count, gates, rare_stalls, slowdown):
        part()
