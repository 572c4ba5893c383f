"""From two replicates' samples to verdicts. Every verdict starts as inconclusive."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from benchseal.method.terms import Judgement, Plan, Row, Scale, Study, Take, Why
from benchseal.method.v1 import claims, speedup
from benchseal.method.v1.observations import Key, Observations, Subjects
from benchseal.method.v1.signed_rank import median_interval
from benchseal.method.v1.sizing import alpha_for, minimum_blocks
from benchseal.method.v1.speedup import Speedup
from benchseal.method.v1.tally import Tally, completed, span

if TYPE_CHECKING:
    from benchseal.store.samples import Trial

_LEAST_MEAN_GAP = 0.02


def _collect(trials: Sequence["Trial"], subjects: Subjects) -> Observations:
    return Observations(subjects).add(trials)


def observe(study: Study, takes: Sequence[Take]) -> dict[str, Observations]:
    return completed(takes, _collect, {})


def judge(study: Study, plan: Plan | None, takes: Sequence[Take], obstacle: Why | None) -> Judgement:
    tally, comparisons, doubted = Tally(study, takes, _collect), list[Row](), list[Why]()
    for place, (key, variant) in enumerate(tally.wanted):
        found = {
            name: each
            for name, seen in tally.replicates.items()
            if (each := _estimate(tally, seen, key, variant))
        }
        lost = [
            (take, each) for take, seen in tally.unfinished if (each := _estimate(tally, seen, key, variant))
        ]
        keys = comparison(tally, key, variant, found, lost)
        keys["verdict"], why = _verdict(tally, key, variant, found, keys)
        comparisons.append(Row(keys | {"reason_code": why.code}, why))
        doubted += doubts(place, comparisons[-1], found, study.margin)
    return Judgement(
        measurements=[row for _, row in tally.measurements(median_interval)],
        comparisons=comparisons,
        claims=[
            claims.judge(
                claim, list(tally.subjects.values()), comparisons, obstacle or tally.failed(claim.variant)
            )
            for claim in study.claims
        ],
        doubts=[*failure_doubts(tally), *doubted],
    )


def _estimate(tally: Tally[Observations], seen: Observations, key: Key, variant: str) -> Speedup | None:
    subject = tally.subjects[key]
    ours, theirs = seen.pairs(key, tally.baseline, variant)
    if not ours or subject.mixed:
        return None
    scale = tally.study.scales.get(subject.metric, Scale())
    return speedup.estimate(
        ours,
        theirs,
        better=subject.better,
        alpha=alpha_for(len(tally.wanted)),
        exact=scale.exact,
        resolution=scale.resolution,
    )


def comparison(
    tally: Tally[Any],
    key: Key,
    variant: str,
    found: Mapping[str, Speedup],
    lost: Sequence[tuple[Take, Speedup]],
) -> dict[str, Any]:
    """Every key but the verdict and its reason. The interval is the hull of the replicates'."""

    def stored(estimate: Speedup) -> dict[str, Any]:
        return {name: getattr(estimate, name) for name in ("speedup", "low", "high", "blocks", "mean_ratio")}

    subject, estimates = tally.subjects[key], list(found.values())
    low, high = span([(each.low, each.high) for each in estimates]) if len(found) == 2 else (None, None)
    return {
        "case": subject.case,
        "variant": variant,
        "baseline": tally.baseline,
        "metric": subject.metric,
        "unit": subject.unit,
        "speedup": statistics.geometric_mean(each.speedup for each in estimates) if found else None,
        "low": low,
        "high": high,
        "mean_ratio": statistics.geometric_mean(each.mean_ratio for each in estimates) if found else None,
        "replicates": {name: stored(each) for name, each in found.items()},
        "failed_attempts": [
            stored(each) | {"phase": take.phase, "attempt": take.attempt} for take, each in lost
        ],
    }


def _verdict(
    tally: Tally[Observations], key: Key, variant: str, found: Mapping[str, Speedup], keys: Mapping[str, Any]
) -> tuple[speedup.Verdict, Why]:
    if obstacle := tally.obstacle(key, variant):
        return "inconclusive", obstacle
    least = minimum_blocks(alpha_for(len(tally.wanted)))
    return verdict(found, keys["low"], keys["high"], tally.study.margin, tally.failed(variant), least)


def verdict(
    found: Mapping[str, Speedup],
    low: float | None,
    high: float | None,
    margin: float,
    failed: Why | None,
    least: int,
) -> tuple[speedup.Verdict, Why]:
    """What the interval says. A variant that `failed` may still be slower. One takes `least` blocks."""
    word = "inconclusive" if low is None or high is None else speedup.judge(low, high, margin)
    if failed and word != "slower":
        return "inconclusive", failed
    fewest = min(each.blocks for each in found.values()) if len(found) == 2 else 0
    if low is None or high is None:
        return "inconclusive", Why("too-few-blocks", found=fewest, needed=least)
    if word != "inconclusive":
        return word, Why("within-margin" if word == "equivalent" else "beyond-margin")
    if _disjoint(found):
        return word, Why("replicates-disagree")
    half, centre = math.log(high / low) / 2, math.log(high * low) / 2
    room = abs(abs(centre) - math.log1p(margin))
    if (widened := max(each.widened for each in found.values())) > max(room, half / 2):
        return word, Why("too-coarse")
    settles = room > widened + half / 10
    needed = math.ceil(1.3 * fewest * ((half - widened) / (room - widened)) ** 2) if settles else None
    return word, Why("too-wide", found=fewest, needed=needed)


def doubts(place: int, row: Row, found: Mapping[str, Speedup], margin: float) -> Iterator[Why]:
    low, high, means = (row.keys[name] for name in ("low", "high", "mean_ratio"))
    if _disjoint(found):
        yield Why("replicates-disagree", place)
    slack = 1 + max(margin, _LEAST_MEAN_GAP)
    if low and high and means and not low / slack <= means <= high * slack:
        yield Why("means-disagree", place)
    if (widened := max((each.widened for each in found.values()), default=0)) > 1e-3:
        yield Why("tied-values", place, figure=widened)
    if row.why.code == "missing":
        yield Why("variant-missing", place)


def failure_doubts(tally: Tally[Any]) -> Iterator[Why]:
    for variant in dict.fromkeys(variant for _, variant in tally.failures):
        yield Why("trials-failed", who=variant, failures=tally.failures_of(variant))


def _disjoint(found: Mapping[str, Speedup]) -> bool:
    lows = [each.low for each in found.values() if each.low is not None]
    highs = [each.high for each in found.values() if each.high is not None]
    return len(lows) == 2 and max(lows) > min(highs)
