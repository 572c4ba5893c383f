"""False alerts and found steps on seeded series of 100 nights, judged night by night, beside Apache Otava.

    python nightly_alerts.py [SERIES [WORDS IN A ROW'S NAME]]

Nights have 2% of noise, and a step falls between nights 20 and 85. The comparison of a range's ends that
`nightly --bisect` makes is simulated too. run.py installs Otava.
"""

import json
import math
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from figures import figure

from benchseal.history.alerts import is_faint
from benchseal.history.change_points import LEAST_NIGHTS, ChangePoint, current_step

NIGHTS, NOISE, STEP, WITHIN = 100, 0.02, 0.05, 10
SERIES, PEER_SERIES = 1000, 100  # Otava is slower, and gets the first of each kind
# Assumed of a comparison of a range's ends: how often it settles nothing, and parts two alike commits.
UNSETTLED, MISTAKEN = 0.1, 0.005
OTAVA = Path(__file__).resolve().parent.parent / ".tools" / "otava" / "bin" / "python"
# For each series and each of its nights, the newest change point that Otava's defaults find so far.
PEER = """
import json, sys
from otava.analysis import compute_change_points
def newest(values):
    found = compute_change_points(values)[0] if len(values) > 3 else []
    last = max(found, key=lambda point: point.index, default=None)
    return last and [int(last.index)] * 3 + [last.stats.mean_1, last.stats.mean_2]
asked = json.load(sys.stdin)
json.dump([{n: newest(values[: n + 1]) for n in nights} for values, nights in asked], sys.stdout)
"""


class Case(NamedTuple):
    values: list[float]
    reruns: list[float]  # what a second run would give on each night
    step_at: int | None
    luck: list[float]  # of a comparison of commits on each night, from 0 to 1

    @property
    def judged(self) -> range:
        return range(NIGHTS) if self.step_at is None else range(self.step_at, self.step_at + WITHIN)


class Alert(NamedTuple):
    night: int
    step: ChangePoint


def make(seed: Sequence[int], kind: str, correlation: float) -> Case:
    """A rerun is as like its night as the next night is."""
    random = np.random.default_rng(seed)
    fresh = math.sqrt(1 - correlation**2)
    noise = random.normal(size=NIGHTS)
    for night in range(1, NIGHTS):
        noise[night] = correlation * noise[night - 1] + fresh * noise[night]
    level, step_at = np.ones(NIGHTS), int(random.integers(20, 86)) if kind == "step" else None
    if step_at:
        level[step_at - 1 :] += STEP
    values = level * (1 + NOISE * noise)
    reruns = level * (1 + NOISE * (correlation * noise + fresh * random.normal(size=NIGHTS)))
    if kind == "spike":
        values[random.integers(NIGHTS)] *= 1 + random.uniform(0.05, 0.5)
    return Case(
        values.tolist(),
        reruns.tolist(),
        step_at and step_at - 1,
        random.random(NIGHTS).tolist(),
    )


def first_alert(case: Case, raised: Callable[[int], ChangePoint | None]) -> Alert | None:
    """In a stepped series, only an alert about that step counts."""
    for night in case.judged:
        step = raised(night)
        if step and (
            case.step_at is None or (step.after > step.before and step.night > case.step_at - WITHIN)
        ):
            return Alert(night, step)
    return None


def ours(case: Case, *, has_commits: bool = True, hints: bool = False) -> Alert | None:
    """With `has_commits`, a faint step's range is measured end against end. `hints` is what --bisect adds."""
    cleared: list[ChangePoint] = []

    def raised(night: int) -> ChangePoint | None:
        values, luck = case.values[: night + 1], case.luck[night]
        for is_hint in (False, True) if hints else (False,):
            if not (step := current_step(values, hints=is_hint)):
                continue
            faint = has_commits and (is_hint or is_faint(values, step))
            if faint and any(
                each.earliest <= step.earliest and step.latest <= each.latest for each in cleared
            ):
                continue
            if not step.shows(case.reruns[night]):
                return None
            if not faint or luck < UNSETTLED:
                return None if faint else step
            if luck > 1 - MISTAKEN or step.earliest <= (case.step_at or -1) <= step.latest:
                return step
            cleared.append(step)
            return None
        return None

    return first_alert(case, raised)


def otava(case: Case, answers: dict[str, list[float] | None], *, confirmed: bool) -> Alert | None:
    """`confirmed` lends Otava our rules: three nights' persistence, and a rerun."""

    def raised(night: int) -> ChangePoint | None:
        if not (answer := answers[str(night)]):
            return None
        step, recent = ChangePoint._make(answer), case.values[night + 1 - LEAST_NIGHTS : night + 1]
        checks = (recent[-1], statistics.median(recent), case.reruns[night])
        lasted = night + 1 - step.night >= LEAST_NIGHTS and all(map(step.shows, checks))
        return step if lasted or not confirmed else None

    return first_alert(case, raised)


def percent(alerts: Sequence[object]) -> float:
    return 100 * sum(map(bool, alerts)) / len(alerts)


def peer_detail(cases: Sequence[Case], alerts: Sequence[Alert | None]) -> str:
    if not OTAVA.exists():
        return "Otava is not installed"
    cases = cases[:PEER_SERIES]
    question = json.dumps([(case.values, list(case.judged)) for case in cases])
    done = subprocess.run(
        [OTAVA, "-W", "ignore", "-c", PEER], input=question.encode(), stdout=subprocess.PIPE, check=True
    )
    pairs = list(zip(cases, json.loads(done.stdout), strict=True))
    plain, helped = (percent([otava(*pair, confirmed=flag) for pair in pairs]) for flag in (False, True))
    return (
        f"on the first {len(cases)}: benchseal {percent(alerts[: len(cases)]):.0f}%, Otava {plain:.0f}%, "
        f"Otava with the same persistence and rerun {helped:.0f}%"
    )


def main(most: int, only: str) -> None:
    if not OTAVA.exists():
        print(__doc__, file=sys.stderr)
    rows = [
        ("Flat series that alert", "flat", 0.0, {"at_most": 1}),
        ("Once-spiked series that alert", "spike", 0.0, {"at_most": 1}),
        ("5% steps found within ten nights", "step", 0.0, {"at_least": 95}),
        ("Flat series that alert, nights correlated 0.3", "flat", 0.3, {"at_most": 2}),
        ("5% steps found within ten nights, nights correlated 0.3", "step", 0.3, {"at_least": 90}),
    ]
    for number, (name, kind, correlation, target) in enumerate(rows):
        if only not in name:
            continue
        total = min(most, SERIES)
        cases = [make((2026, number, index), kind, correlation) for index in range(total)]
        alerts = [ours(case, hints=True) for case in cases]
        blind = [ours(case, has_commits=False) for case in cases]
        plain = [alert and ours(case) for case, alert in zip(cases, blind, strict=True)]
        detail = (
            f"{total:,} series, with --bisect; {percent(plain):.1f}% without, and {percent(blind):.1f}% "
            f"where no commit can be measured; {peer_detail(cases, alerts)}"
        )
        figure(name, percent(alerts), "%", **target, detail=detail)
        if kind == "step" and not correlation:
            found = [(case.step_at or 0, alert) for case, alert in zip(cases, alerts, strict=True) if alert]
            held = [alert.step.earliest <= at <= alert.step.latest for at, alert in found]
            width = statistics.median(alert.step.latest - alert.step.earliest + 1 for _, alert in found)
            delay = statistics.median(alert.night - at + 1 for at, alert in found)
            detail = f"median width {width:g} nights; the median alert comes on the step's night {delay:g}"
            figure("Commit ranges that hold the step", percent(held), "%", detail=detail)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else SERIES, "".join(sys.argv[2:]))
