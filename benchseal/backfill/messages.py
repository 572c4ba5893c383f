"""The wording of a backfill's outcome."""

import itertools
from collections.abc import Iterator

from benchseal.backfill.records import Backfill, BackfilledSeries, BackfilledStep, Commit, Ratio
from benchseal.bisect.template import variant_name as short
from benchseal.messages import Message
from benchseal.output.messages.changes import Scale
from benchseal.records import Caveat
from benchseal.text import count, label, some

_WHY_A_RANGE = {
    "skipped": "the commits between cannot be measured",
    "gradual": "it came by degrees",
    "noise": "no one commit stands clear of the noise",
}


def series_title(series: BackfilledSeries) -> str:
    """Return a series' metric, with its case if it has one."""
    return series.metric + (f" ({label(series.case)})" if series.case else "")


def commit_name(commit: Commit) -> str:
    """Return a commit's tag, or else its short id."""
    return commit.tags[0] if commit.tags else short(commit.commit)


def describe_ratio(point: Ratio, series: BackfilledSeries) -> str:
    """Word a ratio with its interval, as `10% slower (7% to 13%)`."""
    figures = [point.ratio, point.low, point.high]
    if series.better == "lower":
        figures = [each and 1 / each for each in (point.ratio, point.high, point.low)]
    return Scale(series.unit, series.better).change(*figures)


def describe_step(backfill: Backfill, series: BackfilledSeries, step: BackfilledStep) -> str:
    """Return the sentence that says what changed, and in which commit."""
    place_of = backfill.places()
    if step.culprit:
        merged = "" if step.culprit == step.commit else f", merged by {short(step.commit)}"
        where = f"at {short(step.culprit)} ({step.title}){merged}"
    else:
        ends = "..".join(commit_name(backfill.commits[place_of[each]]) for each in (step.parent, step.commit))
        where = f"within {ends}, where {_WHY_A_RANGE.get(step.reason_code, step.reason_code)}"
    also = f" It also fails the {' and the '.join(step.accepted)} check." if step.accepted else ""
    return f"{series_title(series)}: {describe_ratio(step, series)} {where}.{also}"


def _unsettled(backfill: Backfill, outcome: str) -> list[str]:
    """Return the stretches between neighbouring points whose closer look had this outcome."""
    pairs = (pair for series in backfill.series for pair in itertools.pairwise(series.points))
    neighbours = {(old.commit, new.commit) for old, new in pairs}
    return [
        f"{short(each.first)}..{short(each.last)}"
        for each in backfill.searched
        if each.outcome == outcome and (each.first, each.last) in neighbours
    ]


def caveats(backfill: Backfill) -> Iterator[Caveat]:
    """Yield a warning for each way in which a step may have gone unseen."""
    if ranges := _unsettled(backfill, "inconclusive"):
        yield Caveat.of(Message("backfill-inconclusive", ranges=some(ranges)))
    if ranges := _unsettled(backfill, "layout"):
        yield Caveat.of(Message("backfill-layout", ranges=some(ranges)))
    most = max((len(each.points) for each in backfill.series), default=0)
    if partial := [series_title(each) for each in backfill.series if len(each.points) < most]:
        yield Caveat.of(Message("backfill-partial", series=some(partial)))


def summary(backfill: Backfill) -> str:
    """Return the answer in one line: how many steps, among how many commits."""
    place_of = backfill.places()
    places = {place_of[point.commit] for series in backfill.series for point in series.points}
    if not places:
        return "The budget ran out before any commit was measured. Give a larger one."
    steps = {step.culprit or step.commit for series in backfill.series for step in series.steps}
    ends = "..".join(commit_name(backfill.commits[each]) for each in (min(places), max(places)))
    text = (
        f"{count(len(steps), 'step') if steps else 'No step found'} in {ends} "
        f"({count(max(places) - min(places) + 1, 'commit')}, {len(places):,} measured)."
    )
    if backfill.status != "complete":
        return f"{text} It has not finished: the same command goes on from here."
    if left := len(_unsettled(backfill, "inconclusive") + _unsettled(backfill, "layout")):
        return f"{text} There may be one in {count(left, 'range')} that could not be settled."
    return text
