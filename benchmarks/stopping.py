"""The rules' error rates and their power, side by side, in seeded simulation at default settings.

Usage: stopping.py [RUNS [PART…]], of the parts `verdicts`, `claims`, `gates`, `stalls` and `slowdown`.

Trials take 0.3 s. The noise is normal (5%), skewed (exponential, 10%), spiky (one trial in twenty takes 2 to
5 times as long) or drifting (times double, on and off by the second). The "20%" rows have trials of 5 s.
"""

import statistics
import sys
from collections.abc import Callable, Iterable

from figures import figure
from simulation import Machine, Simulated, drifting, gate, normal, runs, skewed, speedup, spiky, study

from benchseal.core.study import Claim

RUNS = int(sys.argv[1]) if sys.argv[1:] else 1000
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
            detail=f"of {RUNS:,}; called equivalent {share(same, says('equivalent')):.0f}%; "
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


def gates() -> None:
    noise = normal(0.1)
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
        lined = share(runs(RUNS, design, speedup(1 / 1.03, base), noise), claim_is("refuted"))
        figure(
            f"A 3% gate in 10% noise is refuted: {name}",
            share(runs(RUNS, design, seconds, noise), claim_is("refuted")),
            "%",
            at_least=target,
            detail=f"of {RUNS:,}; with every case exactly on the line, {lined:.0f}%",
        )


def rare_stalls() -> None:
    """Count the claims that hold only because the trials missed a stall."""
    calm = normal(0.02)
    design = study(claims=[Claim("new", "wall", {}, at_least=1.3)], soft_limit=8, claims_need_floor=True)

    def stalling(machine: Machine) -> float:
        return calm(machine) * (11 if machine.variant == "new" and machine.rng.random() < 1 / 6 else 1)

    held, without_stalls = (
        share(runs(2 * RUNS, design, speedup(5 / 3, 0.5), noise), claim_is("holds"))
        for noise in (stalling, calm)
    )
    figure(
        "A claim of 1.3× holds for 0.3 s against 0.5 s, though one trial in six stalls for 3 s",
        held,
        "%",
        at_most=1,
        detail=f"of {2 * RUNS:,}; with no stalls it holds {without_stalls:.1f}%",
    )


def slowdown() -> None:
    given = (RUNS, study(3), speedup(1.03, SECONDS), normal(0.1), 3)
    failed = share(runs(*given), lambda run: run.failed)
    detail = f"of {RUNS:,}, on three cases"
    figure(
        "Runs that fail when the machine is 3× slower after the pilot",
        failed,
        "%",
        at_most=0,
        detail=detail,
    )


PARTS = {
    "verdicts": verdicts,
    "claims": on_the_line,
    "gates": gates,
    "stalls": rare_stalls,
    "slowdown": slowdown,
}

if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        PARTS[part]()
