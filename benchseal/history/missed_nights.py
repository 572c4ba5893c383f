"""The nights that were due and have no complete run."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from benchseal.history.records import CONFIRMS, NIGHT, MissedNights
from benchseal.output.summaries import Summary

_DAY, _WEEK = timedelta(days=1), 7
_FEWEST_SKIPS, _SKIPS_PER_NIGHT = 2, 3  # of one weekday, for it to be off the schedule
_WEEKS_RECALLED = 4


def missed_nights(runs: Sequence[Summary], now: datetime) -> Iterator[MissedNights]:
    """From the first night on, a night is due every day that the schedule does not skip. It counts as
    missed half a day later.

    Gaps are measured between nights, not by the calendar, so no time zone or clock change adds one.
    """
    nights = [run for run in runs if NIGHT in run.labels and CONFIRMS not in run.labels]
    times = [*(datetime.fromisoformat(run.labels[NIGHT]) for run in nights), now]
    gaps = (round((following - began) / _DAY) for began, following in itertools.pairwise(times))
    days = list(itertools.accumulate(gaps, initial=0))
    for run, began, day, following in zip(nights, times, days, days[1:], strict=False):
        if run.status not in ("complete", "running"):
            moment = began.isoformat(timespec="seconds")
            yield MissedNights(since=moment, until=moment, nights=1, reason=run.summary, run_id=run.run_id)
        off = _days_off(days[:-1], day) if following - day > 1 else set()
        if due := [each - day for each in range(day + 1, following) if each % _WEEK not in off]:
            yield MissedNights(
                since=(began + due[0] * _DAY).isoformat(timespec="seconds"),
                until=(began + due[-1] * _DAY).isoformat(timespec="seconds"),
                nights=len(due),
                reason="no run was started",
            )


def _days_off(days: Sequence[int], around: int) -> set[int]:
    """The weekdays that are skipped as a rule. An outage of a week or more says nothing of the rule."""
    near = [day for day in days if abs(day - around) <= _WEEKS_RECALLED * _WEEK]
    kept = Counter(day % _WEEK for day in set(near))
    skipped = Counter(
        day % _WEEK
        for first, last in itertools.pairwise(near)
        if last - first <= _WEEK
        for day in range(first + 1, last)
    )
    return {
        day for day, times in skipped.items() if times >= max(_FEWEST_SKIPS, _SKIPS_PER_NIGHT * kept[day])
    }
