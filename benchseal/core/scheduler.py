"""Scheduling a replicate under the stopping rule: which case gets the next blocks, and when to stop.

Blocks come in strides, and the clock is read between them. Samples are looked at only when a case
reaches one of the frozen looks. A case that the clock stops between two has not been looked at since the
last, so its interval spends the next one's allowance. Where there are sets, all this counts in sets.

A suite's benchmark is measured as built, in one process where its tool keeps one. If it then differs, it
begins again in sets of layouts or of fresh processes, and only those count.
"""

import bisect
import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from benchseal.core.block_order import RECHECK_BLOCKS, BlockArranger
from benchseal.core.claim_floor import ClaimFloor, has_floored_claim, measuring_seconds
from benchseal.core.estimates import Estimators
from benchseal.core.observations import DetailedObservations
from benchseal.core.plan import LAYOUTS_PER_SET, Block, Plan, Scheduler, StoppingRule
from benchseal.core.planning import (
    FLOOR_BLOCKS,
    FLOOR_SECONDS,
    all_exact,
    first_warmups,
    fixed_set_count,
    most_seconds,
    soft_blocks,
)
from benchseal.core.seeds import seed_stream
from benchseal.core.stopping import CaseState, StoppingCheck, has_failed
from benchseal.core.study import Recheck, Study
from benchseal.core.trials import Trial

_STRIDE_SHARE = 0.25  # of the time left, so that a stride fits on a machine four times slower
_DUE, _UNBOUNDED, _CLAIMED, _OPEN = range(4)
_BLOCKS_TO_BOUND = 32 * RECHECK_BLOCKS  # that a suite's benchmark gets, however long they take


class FixedScheduler:
    """Hands out blocks that are all known at the start, and are all run however they look."""

    ends_in_time = False

    def __init__(self, blocks: Iterable[Block], total: int) -> None:
        self._blocks: Iterable[Block] | None = blocks
        self._done, self._total, self._began = 0, total, 0.0

    def next(self, now: float) -> Iterable[Block] | None:
        blocks, self._blocks, self._began = self._blocks, None, now
        return blocks

    def record(self, trials: Sequence[Trial]) -> None:
        self._done += 1

    def progress(self, now: float) -> tuple[int, int, float]:
        return self._done, self._total, (now - self._began) * (self._total - self._done) / max(1, self._done)


@dataclass
class _Track:
    """The progress of cases that run together. Time is reckoned in plain blocks: warm-ups count on top."""

    place: int
    cases: Sequence[int]
    pilot_seconds: float
    seen: DetailedObservations
    lockstep: bool
    ran: int = 0
    counted: int = 0  # since it began again, if it did
    goal: int = 0  # the look that it is heading for
    looked: int = 0  # the last look that it reached
    warmed: bool = False
    seconds: float = 0.0
    weight: float = 0  # of what ran in those seconds
    ticket: int = 0  # of its newest place in the queue
    claim_unsettled: bool = False  # at its last look
    unbounded: bool = False  # likewise
    recheck: Recheck | None = None  # set once it has begun again for that


class SequentialScheduler:
    """Hands out blocks until every case is settled or the time is up."""

    ends_in_time = True

    def __init__(
        self,
        estimators: Estimators,
        floor: ClaimFloor | None,
        study: Study,
        seed: str,
        stopping: StoppingRule,
        phase: str,
    ) -> None:
        self._floor = None
        if floor and floor.binds(study, stopping):
            self._floor = floor.for_replicate(sum(stopping.block_seconds) / stopping.set_blocks)
        self._first_trial: Trial | None = None
        self._measured_seconds = 0.0
        self._check, self._stopping = StoppingCheck(estimators, study, stopping), stopping
        self._study = study = replace(study, blocks=fixed_set_count(study, stopping.set_blocks))
        is_second, half = phase == "measurement-b", stopping.layouts // 2
        layouts, step = (range(half, 2 * half), -1) if is_second else (range(half), 1)
        self._arranger = BlockArranger(
            study, f"{seed}/{phase}", seed_stream(seed, phase), stopping.set_blocks, layouts, is_second
        )
        self._soft_blocks = soft_blocks(study, stopping)
        modes = stopping.lockstep or [False] * len(study.groups)
        groups = list(zip(study.groups, stopping.block_seconds, modes, strict=True))[::step]
        self._tracks = [
            _Track(place, cases[::step], seconds, DetailedObservations({}, baseline=study.baseline), lockstep)
            for place, (cases, seconds, lockstep) in enumerate(groups)
        ]
        self._queue: list[tuple[int, float, int, int]] = []
        for track in self._tracks:
            self._enqueue(track, _DUE)
        self._current: _Track | None = None
        self._cannot_bound = False  # a benchmark is still unbounded after all its blocks
        self._began = self._asked = 0.0
        self._stride = 0.0  # the weight of the blocks last given out
        self._done, self._done_seconds = 0, 0.0  # in blocks, and in the pilot's seconds
        self._timed_seconds = 0.0  # likewise, of the strides that have ended
        self._at_look = Counter({0: len(self._tracks)})
        self._most_seconds = most_seconds(study, stopping)
        self._fixed_seconds = sum(stopping.block_seconds) * (study.blocks or 0)

    def next(self, now: float) -> Iterable[Block] | None:
        track = self._current
        if track is None:
            self._began = now
        else:
            track.seconds, track.weight = track.seconds + now - self._asked, track.weight + self._stride
            self._timed_seconds += self._stride * track.pilot_seconds
        self._asked = now
        if track and self._blocks(track) >= track.goal and not self._look(track):
            track = None
        while not (track and (count := self._stride_blocks(track))):
            if (track := self._dequeue()) is None:
                return None
        rounds, numbers, arranger = (
            self._warmup_rounds(track),
            range(track.ran, track.ran + count),
            self._arranger,
        )
        extra = rounds + (sum(map(arranger.has_solo, numbers)) if track.lockstep else 0)
        self._current, self._stride = track, extra / arranger.size + count * (1 + track.warmed)
        if how := track.recheck:
            before = track.ran - track.counted
            return (
                arranger.recheck(track.cases[0], how, number, number - before, warmed=track.warmed)
                for number in numbers
            )
        return (
            arranger.step(
                track.cases,
                number,
                rounds * (number == numbers[0]),
                warmed=track.warmed,
                lockstep=track.lockstep,
            )
            for number in numbers
        )

    def record(self, trials: Sequence[Trial]) -> None:
        track = self._current
        assert track is not None
        track.seen.add(trials)
        track.ran, track.counted, self._done = track.ran + 1, track.counted + 1, self._done + 1
        self._done_seconds += track.pilot_seconds
        if trials:
            self._first_trial = self._first_trial or trials[0]
            self._measured_seconds = measuring_seconds(self._first_trial, trials[-1])

    def progress(self, now: float) -> tuple[int, int, float]:
        blocks, limit = self._study.blocks, self._stopping.seconds
        if blocks:
            left = (self._fixed_seconds - self._done_seconds) * self._slowdown()
            return self._done, blocks * len(self._tracks), max(0, min(left, limit - now))
        return self._done, 0, max(0, min(self._began + self._most_seconds, limit) - now)

    def _warmup_rounds(self, track: _Track) -> int:
        """Return the rounds of warm-up: the campaign's at first, and one when other cases ran in between."""
        if track.warmed or track.recheck or (track is self._current and track.ran):
            return 0
        return min(self._study.warmup, 1) if track.ran else first_warmups(self._study, track.pilot_seconds)

    def _slowdown(self) -> float:
        """Return how many times slower this replicate has been than the pilot."""
        return (self._asked - self._began) / self._timed_seconds if self._timed_seconds else 1.0

    def _pace(self, track: _Track) -> float:
        """Return the expected seconds of the track's next plain block."""
        return max(
            track.seconds / track.weight if track.weight else track.pilot_seconds * self._slowdown(), 1e-6
        )

    def _seconds_left(self, track: _Track) -> float:
        end, soft = self._stopping.seconds, self._study.soft_limit
        # A suite goes on to the next look, since an interval between two may be wider than the last.
        is_between = self._study.suite and track.counted not in self._stopping.looks
        if soft and (track.claim_unsettled or is_between):
            # A recheck spends about half of its time on linking, or on starting processes.
            soft = max(soft, (self._study.claim_limit or 0) * (2 if track.recheck else 1))
        if (
            soft
            and not self._is_below_floor(track)
            and not (track.unbounded and not self._cannot_bound and self._has_blocks_to_bound(track))
            and not self._study.blocks
            and track.counted >= max(self._soft_blocks, self._stopping.looks[0])
        ):
            end = min(end, self._began + soft)
        return end - self._asked

    def _has_blocks_to_bound(self, track: _Track) -> bool:
        """Whether a benchmark's next look is one that no soft limit may keep it from, while it is unbounded.

        Otherwise slow links, or the time that other benchmarks took, would fail a harmless change. Once one
        has used them all in vain, the gate fails anyway, and so the others get no more.
        """
        looks = self._stopping.looks[bisect.bisect_right(self._stopping.looks, track.counted) :]
        return bool(looks) and looks[0] * (RECHECK_BLOCKS if track.recheck else 1) <= _BLOCKS_TO_BOUND

    def _is_below_floor(self, track: _Track) -> bool:
        """Whether a claim on the track needs more measuring before it may hold."""
        if self._floor is None or self._has_no_contender(track):
            return False
        trials = track.counted * self._stopping.set_blocks
        return not self._floor.is_met(trials, self._measured_seconds) and any(
            has_floored_claim(self._study, self._study.cases[case]) for case in track.cases
        )

    def _has_no_contender(self, track: _Track) -> bool:
        """Whether every claim's variant, or the baseline, has failed on the track, so that none can hold."""
        return all(has_failed(self._study, track.seen, claim.variant) for claim in self._study.claims)

    def _blocks(self, track: _Track) -> int:
        """Count the blocks towards the next look. A fixed count includes the ones before a new beginning."""
        return track.ran if self._study.blocks else track.counted

    def _stride_blocks(self, track: _Track) -> int:
        """Return how many blocks fit the track's next stride. The replicate's very first is always tried."""
        looks, blocks = self._stopping.looks, self._blocks(track)
        if blocks >= looks[-1]:
            return 0
        track.goal = looks[bisect.bisect_right(looks, blocks)]
        warming = 0 if self._study.together else self._warmup_rounds(track) / self._arranger.size
        fit = (self._seconds_left(track) / self._pace(track) - warming) / (1 + track.warmed)
        if fit < 1 and self._done:
            return 0
        most = track.goal - blocks
        if self._study.soft_limit and not self._study.blocks and looks[0] <= blocks < self._soft_blocks:
            most = min(most, self._soft_blocks - blocks)
        return min(most, max(1, int(fit * _STRIDE_SHARE)))

    def _look(self, track: _Track) -> bool:
        """Judge the track's samples, and queue it if need be. Return True if it is simply to go on."""
        study, looks = self._study, self._stopping.looks
        if study.blocks and track.ran >= study.blocks:
            return False
        state = self._check.state(track.seen)
        track.claim_unsettled, track.unbounded = state.claim_unsettled, state.unbounded
        affordable = self._seconds_left(track) > 2 * track.counted * self._pace(track)
        if state.carries_over and affordable and not (track.warmed or study.together):
            track.warmed, track.counted = True, 0
            return True
        if state.needs_solo and affordable and track.lockstep:
            track.lockstep, track.counted = False, 0
            return True
        if state.differs and self._begin_recheck(track):
            return True
        self._cannot_bound |= track.unbounded and not self._has_blocks_to_bound(track)
        if study.blocks:  # when they will not all fit, the cases share the shortfall
            left = (self._fixed_seconds - self._done_seconds) * self._slowdown()
            if left <= self._seconds_left(track):
                return True
            self._enqueue(track, _OPEN, track.ran)
            return False
        if state.is_open and track.counted < looks[-1]:
            self._enqueue(track, *_priority(state))
        self._advance_together(track)
        return False

    def _begin_recheck(self, track: _Track) -> bool:
        """Have a suite's benchmark begin again in sets, if it has a recheck and the phase has time for it."""
        suite, seconds = self._study.suite, RECHECK_BLOCKS * self._pace(track)
        if not suite or track.recheck or self._study.blocks or not suite.rechecks[track.cases[0]]:
            return False
        if 2 * self._stopping.looks[0] * seconds > self._stopping.seconds - self._asked:
            return False
        track.recheck, track.counted = suite.rechecks[track.cases[0]], 0
        track.pilot_seconds *= RECHECK_BLOCKS
        track.seconds, track.weight = seconds, 1
        return True

    def _advance_together(self, track: _Track) -> None:
        """Call every case to the next look while their mean is open: it rests on the blocks all have."""
        common = min(+self._at_look)
        self._at_look[track.looked] -= 1
        track.looked = track.goal
        self._at_look[track.looked] += 1
        risen = min(+self._at_look)
        if risen > common and self._check.overall_is_open(each.seen for each in self._tracks):
            for each in self._tracks:
                if each.counted <= risen:
                    each.claim_unsettled = True
                    self._enqueue(each, _DUE)

    def _enqueue(self, track: _Track, rank: int, order: float = 0.0) -> None:
        track.ticket += 1
        heapq.heappush(self._queue, (rank, round(order, 9), track.place, track.ticket))

    def _dequeue(self) -> _Track | None:
        while self._queue:
            *_, place, ticket = heapq.heappop(self._queue)
            if self._tracks[place].ticket == ticket:
                return self._tracks[place]
        short = (each for each in self._tracks if self._is_below_floor(each) and self._stride_blocks(each))
        return min(short, key=lambda each: each.counted, default=None) or self._least_sampled()

    def _least_sampled(self) -> _Track | None:
        """Return the track with the fewest blocks, if cheap trials have left the replicate too brief."""
        study, track = self._study, min(self._tracks, key=lambda each: each.counted)
        brief = self._asked - self._began < FLOOR_SECONDS / 2
        wanted = brief and not (study.suite or study.blocks or all_exact(study) or track.seen.failures)
        return track if wanted and track.counted < FLOOR_BLOCKS and self._stride_blocks(track) else None


def _priority(state: CaseState) -> tuple[int, float]:
    """Return a case's place in the queue: unbounded gates, then claims, and the worst of each first."""
    return _UNBOUNDED if state.unbounded else _CLAIMED if state.claimed else _OPEN, -state.urgency


def open_scheduler(
    estimators: Estimators, floor: ClaimFloor | None, study: Study, plan: Plan, phase: str
) -> Scheduler:
    """Return a replicate's scheduler. A program that orders its own trials gets one empty block."""
    if not study.variants:
        return FixedScheduler([[]], 1)
    if plan.stopping is None:
        raise LookupError("the freeze holds no stopping rule")
    if plan.stopping.set_blocks < 1 or plan.stopping.layouts % (2 * LAYOUTS_PER_SET):
        raise LookupError("the freeze holds no whole sets")
    if (suite := study.suite) and (
        len(suite.rechecks) != len(study.cases) or not suite.layouts or suite.layouts % (2 * LAYOUTS_PER_SET)
    ):
        raise LookupError("the freeze holds no whole plan of the suite")
    return SequentialScheduler(estimators, floor, study, plan.seed, plan.stopping, phase)
