"""Whether commands are fit for lockstep: they must compute, on one core, and not notice each other.

Only then is a command's CPU time beside its twin the time that it would take alone.
"""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from benchseal.method.terms import Block, Slot, Study, Why
from benchseal.method.v2.arranging import TURNS, by_turns
from benchseal.method.v2.estimates import estimate
from benchseal.method.v2.guards import Guards
from benchseal.method.v2.observations import Witnessed

if TYPE_CHECKING:
    from benchseal.store.samples import Trial

_MOST_WAITING = 0.05  # of a command's CPU time
_MOST_PARALLEL = 0.15  # a parent that has just started its child is runnable too, for a moment
_LEAST_TOLERANCE = 0.0025
_UNSEEN = 2e-4  # seconds; looks at the threads are this far apart
_CLOCK_BOUND, _CROWDED = 0.65, 1.6  # CPU time in lockstep against alone
_UNLIKE, _SMALLEST_CACHE = 1.5, 256 << 10  # footprints
_ROUNDS, _ROUNDS_SECONDS = 5, 0.6  # after the first, there are more only while they are cheap
_BUSY = (0.9, 1.05)  # CPU time over wall time
_LEAST_SECONDS = 0.005  # of a command that lockstep could help


def cpu(trial: "Trial") -> float:
    return (trial.user or 0) + (trial.system or 0)


def next_block(
    study: Study, case: int, trials: Sequence["Trial"], key: str, seeds: Iterator[int]
) -> Block | None:
    """The pilot's next block, given those so far: by rounds, one solo and one for each length of turn.

    Commands that take long get only the first two.
    """
    done = len(trials) // len(study.variants)
    rounds, place = divmod(done, 1 + len(TURNS))
    spent = sum(each.wall or 0 for each in trials)
    if rounds >= _ROUNDS or (done >= 2 and spent > _ROUNDS_SECONDS) or unfit(study, trials):
        return None
    seed, order = next(seeds), by_turns(study.variants, f"{key}/{case}/fitness/{place}", rounds)
    if not place:
        return [Slot("solo", case, variant, done, seed) for variant in order]
    return [Slot("trial", case, variant, done, seed, turn=TURNS[place - 1]) for variant in order]


def unfit(study: Study, trials: Sequence["Trial"]) -> Why | None:
    """`trials` are the blocks that `next_block` asked for."""
    if failed := next((each for each in trials if each.status != "ok"), None):
        return Why("fails-together" if failed.turn else "fails", who=failed.variant)
    alone = {
        who: [each for each in trials if each.variant == who and not each.turn] for who in study.variants
    }
    return (_alone(study, alone) or _together(study, trials, alone)) if trials else None


def _share(trials: Sequence["Trial"], seconds: Sequence[float | None]) -> float:
    shares = (
        max(0, (each or 0) - _UNSEEN) / max(cpu(trial), 1e-6)
        for trial, each in zip(trials, seconds, strict=True)
    )
    return statistics.median_low(shares)


def _alone(study: Study, alone: dict[str, list["Trial"]]) -> Why | None:
    """A little waiting that all variants share only dilutes a difference. More in one is a difference."""
    tolerance = max(study.margin / 2, _LEAST_TOLERANCE)
    waiting = {who: _share(own, [each.waited for each in own]) for who, own in alone.items()}
    for who, own in alone.items():
        if device := next(filter(None, (each.device for each in own)), None):
            return Why("device", who=who, what=device)
        if any(each.lingered and each.lingered > tolerance * cpu(each) + _UNSEEN for each in own):
            return Why("background", who=who)
        overlapped = any(cpu(each) > (each.wall or 0) * (1 + tolerance) + _UNSEEN for each in own)
        crowded = statistics.median_low((each.parallel or 0) / (each.wall or math.inf) for each in own)
        if overlapped or crowded > _MOST_PARALLEL:
            return Why("parallel", who=who)
        if waiting[who] > min(_MOST_WAITING, min(waiting.values()) + tolerance):
            return Why("waits", who=who, figure=waiting[who] / (1 + waiting[who]))
    return _footprints(alone)


def _footprints(alone: dict[str, list["Trial"]]) -> Why | None:
    """While a command waits for its turn, its data ages out of a cache that all cores share. That is the
    same for every length of turn, so comparing them cannot show it."""
    held = {who: max(each.trace or 0 for each in own) for who, own in alone.items()}
    least, who = min(held.values()), max(held, key=held.__getitem__)
    if held[who] > max(_UNLIKE * least, least + _SMALLEST_CACHE):
        return Why("footprint", who=who, found=held[who], needed=least)
    return None


def _together(study: Study, trials: Sequence["Trial"], alone: dict[str, list["Trial"]]) -> Why | None:
    for who, own in alone.items():
        if together := [cpu(each) for each in trials if each.variant == who and each.turn]:
            if max(together) < _CLOCK_BOUND * min(map(cpu, own)):
                return Why("clock-bound", who=who)
            if min(together) > _CROWDED * max(map(cpu, own)) + _UNSEEN:
                return Why("crowded", who=who)
    seen = Witnessed({}, baseline=study.baseline).add(trials)
    others = [each for each in study.variants if each != study.baseline]
    for key in seen.subjects:
        for who in others:
            found = estimate(seen, key, who, study.scales[key[1]], 0.025)
            if (
                found
                and found.turns
                and (
                    found.turns.matters(study.margin)
                    or Guards.of([found], study.margin, len(others)).solo_disagrees
                )
            ):
                return Why("biased", who=who)
    return None


def looks_fit(trials: Sequence["Trial"]) -> bool:
    """From plain trials: each variant has at some time kept just one core busy. Load lowers the rest."""
    best: dict[str, float] = {}
    for trial in trials:
        if trial.status == "ok" and trial.wall:
            best[trial.variant] = max(best.get(trial.variant, 0), cpu(trial) / trial.wall)
    long_enough = bool(best) and statistics.median(map(cpu, trials)) >= _LEAST_SECONDS
    return long_enough and all(_BUSY[0] <= each <= _BUSY[1] for each in best.values())
