"""Testing whether commands are fit for lockstep: they must compute, on one core, and not notice each other.

Only then is a command's CPU time beside its twin the time that it would take alone. Only the pilot and
the advice ask this, so it may change without affecting a stored run.
"""

import statistics
from collections.abc import Iterator, Sequence
from operator import attrgetter

from benchseal.core.block_order import TURNS, alternating_order
from benchseal.core.estimates import RANK_ESTIMATORS, estimate_comparison
from benchseal.core.guards import Guards
from benchseal.core.judgement import Reason
from benchseal.core.observations import DetailedObservations
from benchseal.core.plan import Block, Slot
from benchseal.core.study import Study
from benchseal.core.trials import Trial

_MOST_WAITING = 0.05  # of a command's CPU time
_MOST_PARALLEL = 0.1  # likewise. The compiler and the collector of a single-threaded Go or Node use less
_LEAST_TOLERANCE = 0.0025
_UNSEEN = 2e-4  # seconds; looks at the threads are this far apart
_CLOCK_BOUND, _CROWDED = 0.65, 1.6  # CPU time in lockstep against alone
# Memory is unlike another command's at so many times as much, and so many bytes more.
_UNLIKE = {"footprint": (1.5, 256 << 10), "working_set": (1.25, 32 << 10)}
_ROUNDS, _ROUNDS_SECONDS = 5, 0.6  # after the first, there are more only while they are cheap
_SAMPLED, _RETRY_SECONDS = ("waits", "parallel", "working-set"), 3.0
_BUSY = (0.9, 1.05)  # CPU time over wall time
_LEAST_SECONDS = 0.005  # of a command that lockstep could help


def _cpu_seconds(trial: Trial) -> float:
    return (trial.user or 0) + (trial.system or 0)


def next_lockstep_test(
    study: Study, case: int, trials: Sequence[Trial], key: str, seeds: Iterator[int]
) -> Block | None:
    """Return the pilot's next test block, or None: by rounds, one solo and one for each length of turn.

    Commands that take long get only the first two. What one sampled run may show by chance is tried again.
    """
    done = len(trials) // len(study.variants)
    solo = sum(not each.turn for each in trials) // len(study.variants)
    spent, objection = sum(each.wall or 0 for each in trials), lockstep_objection(study, trials)
    is_doubtful = objection and objection.code in _SAMPLED and solo == 1 and spent < _RETRY_SECONDS
    rounds, place = divmod(done - solo, len(TURNS))
    if is_doubtful or rounds >= solo:
        rounds, turn = solo, None
    else:
        turn = TURNS[place]
    if not is_doubtful and (objection or rounds >= _ROUNDS or (done > solo and spent > _ROUNDS_SECONDS)):
        return None
    order = alternating_order(study.variants, f"{key}/{case}/fitness/{turn}", rounds)
    seed = next(seeds)
    return [Slot("trial" if turn else "solo", case, variant, done, seed, turn=turn) for variant in order]


def lockstep_objection(study: Study, trials: Sequence[Trial]) -> Reason | None:
    """Return why the commands are unfit, or None. `trials` are the blocks of `next_lockstep_test`."""
    if failed := next((each for each in trials if each.status != "ok"), None):
        return Reason("fails-together" if failed.turn else "fails", who=failed.variant)
    alone = {
        who: [each for each in trials if each.variant == who and not each.turn] for who in study.variants
    }
    return (_objection_alone(study, alone) or _objection_together(study, trials, alone)) if trials else None


def _share(trials: Sequence[Trial], seconds: Sequence[float | None]) -> float:
    """Return the median share of the trials' CPU time that those seconds are."""
    shares = (
        max(0, (each or 0) - _UNSEEN) / max(_cpu_seconds(trial), 1e-6)
        for trial, each in zip(trials, seconds, strict=True)
    )
    return statistics.median_low(shares)


def _parallel_share(trial: Trial) -> float:
    """Return the share of a trial's CPU time that further cores saved, or would have on an idle machine."""
    return _share([trial], [max(trial.parallel or 0, _cpu_seconds(trial) - (trial.wall or 0))])


def _objection_alone(study: Study, alone: dict[str, list[Trial]]) -> Reason | None:
    """Object to a command that uses a device or several cores, leaves work behind, or waits.

    A little waiting or parallel work that all variants share only dilutes a difference. More in one is a
    difference.
    """
    tolerance = max(study.margin / 2, _LEAST_TOLERANCE)
    waiting = {who: _share(own, [each.waited for each in own]) for who, own in alone.items()}
    least_parallel = min(max(map(_parallel_share, own)) for own in alone.values())
    for who, own in alone.items():
        if device := next(filter(None, (each.device for each in own)), None):
            return Reason("device", who=who, what=device)
        if any(each.lingered and each.lingered > tolerance * _cpu_seconds(each) + _UNSEEN for each in own):
            return Reason("background", who=who)
        saved = _share(own, [_cpu_seconds(each) - (each.wall or 0) for each in own])
        parallel = statistics.median_low(map(_parallel_share, own))
        if parallel > _MOST_PARALLEL or saved > least_parallel + tolerance:
            return Reason("parallel", who=who)
        if waiting[who] > min(_MOST_WAITING, min(waiting.values()) + tolerance):
            return Reason("waits", who=who, figure=waiting[who] / (1 + waiting[who]))
    return _objection_to_memory(alone)


def _objection_to_memory(alone: dict[str, list[Trial]]) -> Reason | None:
    """Object if one command holds, or works on, far more memory than another.

    While a command waits for its turn, its data ages out of a cache that all cores share. That is the same
    for every length of turn, so comparing them cannot show it.
    """
    for field, (factor, gap) in _UNLIKE.items():
        measure = attrgetter(field)
        seen = {who: [each for each in map(measure, own) if each] for who, own in alone.items()}
        if all(seen.values()):  # a very short command may end between two looks
            sizes = {who: min(each) for who, each in seen.items()}  # a gap must show in every run
            least, who = min(map(max, seen.values())), max(sizes, key=sizes.__getitem__)
            if sizes[who] > max(factor * least, least + gap):
                return Reason(field.replace("_", "-"), who=who, found=sizes[who], needed=least)
    return None


def _objection_together(
    study: Study, trials: Sequence[Trial], alone: dict[str, list[Trial]]
) -> Reason | None:
    """Object if the commands take another CPU time, or give another ratio, together than alone."""
    for who, own in alone.items():
        if together := [_cpu_seconds(each) for each in trials if each.variant == who and each.turn]:
            if max(together) < _CLOCK_BOUND * min(map(_cpu_seconds, own)):
                return Reason("clock-bound", who=who)
            if min(together) > _CROWDED * max(map(_cpu_seconds, own)) + _UNSEEN:
                return Reason("crowded", who=who)
    seen = DetailedObservations({}, baseline=study.baseline).add(trials)
    others = [each for each in study.variants if each != study.baseline]
    for key in seen.subjects:
        for who in others:
            found = estimate_comparison(RANK_ESTIMATORS, seen, key, who, study.scales[key[1]], 0.025)
            if (
                found
                and found.turns
                and (
                    found.turns.matters(study.margin)
                    or Guards.of([found], study.margin, len(others)).solo_disagrees
                )
            ):
                return Reason("biased", who=who)
    return None


def looks_eligible(trials: Sequence[Trial]) -> bool:
    """Guess from plain trials: whether each variant has at some time kept just one core busy."""
    best: dict[str, float] = {}
    for trial in trials:
        if trial.status == "ok" and trial.wall:
            best[trial.variant] = max(best.get(trial.variant, 0), _cpu_seconds(trial) / trial.wall)
    long_enough = bool(best) and statistics.median(map(_cpu_seconds, trials)) >= _LEAST_SECONDS
    return long_enough and all(_BUSY[0] <= each <= _BUSY[1] for each in best.values())
