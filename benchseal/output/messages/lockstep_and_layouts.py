"""How the comparisons were measured, in words: in lockstep or solo, and over which layouts."""

import math
from collections.abc import Iterator, Sequence

from benchseal.core.lockstep_eligibility import looks_eligible
from benchseal.core.observations import DetailedObservations
from benchseal.core.study import case_id
from benchseal.messages import Message
from benchseal.output.messages import wording
from benchseal.output.messages.changes import Scale
from benchseal.schemas.result import Comparison, LayoutFigures, Result
from benchseal.store.reader import RunReader
from benchseal.text import count, number

_MOST_LINES = 6
_GROSS_BIAS = 0.25  # a bound beyond this tells a reader nothing
_GONE_SOLO = "lockstep gave another ratio than the commands alone"


def _unfit(contents: RunReader) -> dict[object, str | None]:
    """Return, by case, why the pilot found it unfit for lockstep, or None if it is fit."""
    sizing = contents.pilot.sizing if contents.pilot else []
    return {case_id(each.case): each.unfit_for_lockstep for each in sizing}


def with_solo_reasons(contents: RunReader, comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Give each solo comparison the reason why it is solo, if lockstep was wanted."""
    if not contents.campaign.wants_lockstep:
        return list(comparisons)
    unfit = _unfit(contents)

    def reason(row: Comparison) -> str | None:
        case = {key: value for key, value in row.case.items() if key != "benchmark"}
        left = any(
            isinstance(seen, DetailedObservations) and case_id(case) in seen.gone_solo
            for seen in contents.observations.values()
        )
        return unfit.get(case_id(case)) or (_GONE_SOLO if left else None)

    return [
        row.model_copy(update={"mode_reason": reason(row)}) if row.mode == "solo" else row
        for row in comparisons
    ]


def lockstep_warnings(contents: RunReader, comparisons: Sequence[Comparison]) -> Iterator[Message]:
    """Suggest lockstep where noise left a solo comparison open, and the commands look fit for it."""
    campaign, unfit = contents.campaign, _unfit(contents)
    if contents.info.schema_version == 1 or not campaign.kind.supports_lockstep or campaign.wants_lockstep:
        return
    undecided = (row for row in comparisons if row.reason_code in ("too-wide", "replicates-disagree"))
    for case in {case_id(row.case) for row in undecided}:
        trials = [
            each for take in contents.replicate_attempts for each in take.trials if case_id(each.case) == case
        ]
        if unfit.get(case, "unknown") is None and looks_eligible(trials):
            yield Message("lockstep-would-help")
            return


def as_built(row: Comparison, figures: LayoutFigures) -> str:
    """Word the change between the programs as their build left them."""
    return Scale(row.unit).change(figures.as_built, figures.as_built_low, figures.as_built_high)


def mode_notes(result: Result) -> list[str]:
    """Return a sentence for lockstep, for each reason to go solo, and for each comparison with layouts."""
    rows, notes = result.comparisons, list[str]()
    if result.loads or result.agreement:
        from benchseal.output.messages.load import load_lines

        notes += load_lines(result)
    if together := [each for each in rows if each.mode == "lockstep"]:
        some = (
            f" ({len(together):,} of {count(len(rows), 'comparison')})" if len(together) < len(rows) else ""
        )
        notes.append(
            f"Measured in lockstep{some}: the commands took turns on one core, and their CPU times are "
            f"compared.{_solo_blocks(together)}"
        )
    reasons: dict[str, Comparison] = {}
    is_warned = any(each.code == "measured-solo" for each in result.warnings)  # of the pilot's reasons
    for each in rows:
        if each.mode_reason and (each.mode_reason == _GONE_SOLO or not is_warned):
            reasons.setdefault(each.mode_reason, each)
    everywhere = len(reasons) == 1 and not together
    solo = [
        f"Measured solo{'' if everywhere else wording.where(row)}: {why}." for why, row in reasons.items()
    ]
    several = len({each.metric for each in rows}) > 1
    layouts = [
        f"{wording.subject(each, several)} was measured over {count(figures.count, 'layout')}, whose "
        "speedups "
        f"spread by {number(100 * figures.spread, 2)}%"
        + (f"; as built it is {as_built(each, figures)}." if figures.as_built else ".")
        for each in sorted(rows, key=lambda each: each.speedup or 1)
        if (figures := each.layouts)
    ]
    for lines in (solo, layouts):
        notes += lines[:_MOST_LINES]
        if (more := len(lines) - _MOST_LINES) > 0:
            notes.append(f"{more:,} more such lines are in result.json.")
    return notes


def _solo_blocks(rows: Sequence[Comparison]) -> str:
    """Say how many solo blocks checked the lockstep figures, and how closely."""
    if not (checks := [each.solo_check for each in rows if each.solo_check]):
        return ""
    unseen = max(math.inf if each.could_miss is None else each.could_miss for each in checks)
    closely = f"to within {number(100 * unseen, 2)}%" if unseen <= _GROSS_BIAS else "roughly"
    return f" {count(min(each.blocks for each in checks), 'run')} of each alone checked that {closely}."
