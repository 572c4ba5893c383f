"""A result as rows of text, for the terminal and for Markdown."""

from typing import NamedTuple

from benchseal.core.study import case_id
from benchseal.output.messages import wording
from benchseal.output.messages.headline import headline_comparison
from benchseal.output.shown_result import LockstepMeasurement, is_cpu_time
from benchseal.schemas.result import Comparison, Measurement, Overall, Result
from benchseal.text import SECONDS_PER, count, label, number, size


class TableRow(NamedTuple):
    """One line of the table of results, as text."""

    case: str
    metric: str
    variant: str
    median: str
    memory: str
    speedup: str
    verdict: str
    tone: wording.Tone
    behind: Comparison | Overall | None  # None for a baseline


class TableOptions(NamedTuple):
    """How the user asked for the table."""

    time_unit: str | None = None
    by_median: bool = False  # a case's variants, from the best


DEFAULT_OPTIONS = TableOptions()


def _format_median(level: Measurement, unit: str | None, *, lockstep: bool) -> str:
    """Format a variant's median, in the unit of time that the user chose, if any.

    The median of a few solo blocks is left out, since a speedup in lockstep is not their ratio.
    """
    if lockstep and not isinstance(level, LockstepMeasurement):
        return ""
    clock = " CPU" if is_cpu_time(level) else ""
    if unit and level.unit in SECONDS_PER:
        return f"{number(level.median * SECONDS_PER[level.unit] / SECONDS_PER[unit])} {unit}{clock}"
    return wording.format_median(level) + clock


def table_rows(result: Result, view: TableOptions = DEFAULT_OPTIONS) -> list[TableRow]:
    """Return the table's rows: `overall` first, then a suite's cases from the worst, or all in order."""
    measured = {(case_id(each.case), each.metric, each.variant): each for each in result.measurements}
    compared = {(case_id(each.case), each.metric, each.variant): each for each in result.comparisons}
    keys = list(measured | compared)
    several = len({metric for _, metric, _ in keys}) > 1
    first: dict[object, int] = {}
    worst: dict[object, float] = {}
    for place, key in enumerate(keys):
        first.setdefault(key[:2], place)
        if result.overall and (each := compared.get(key)):
            worst[key[:2]] = min(worst.get(key[:2], float("inf")), _rank(each))
    metrics = list(dict.fromkeys(metric for _, metric, _ in keys))
    if view.by_median:
        keys.sort(key=lambda key: _cost(measured.get(key)))
    keys.sort(key=lambda key: (metrics.index(key[1]) if worst else 0, worst.get(key[:2], 0), first[key[:2]]))
    rows = [
        TableRow(
            f"overall ({count(each.cases, 'case')})",
            each.metric if several else "",
            each.variant,
            "",
            "",
            wording.shown_speedup(each, each),
            *wording.shown_verdict(each, result),
            each,
        )
        for each in result.overall
    ]
    absent = "not measured" if result.changed_files else "no value"
    lockstep = {key[:2] for key, each in compared.items() if each.mode == "lockstep"}
    for key in keys:
        level, comparison = measured.get(key), compared.get(key)
        peak = level.peak_rss_bytes if level else None
        shown: tuple[str, wording.Tone] = ("baseline" if compared else "", "plain")
        rows.append(
            TableRow(
                label(dict(key[0])),
                key[1] if several else "",
                key[2] + (f" ({label(level.config)})" if level and level.config else ""),
                _format_median(level, view.time_unit, lockstep=key[:2] in lockstep) if level else absent,
                ("≤ " if level and level.peak_rss_is_upper_bound else "") + size(peak) if peak else "",
                wording.shown_speedup(comparison, comparison) if comparison else "",
                *(wording.shown_verdict(comparison, result) if comparison else shown),
                comparison,
            )
        )
    return rows


def _cost(level: Measurement | None) -> float:
    """Return a sort key that puts the best median first, and a missing one last."""
    return float("inf") if level is None else level.median * (1 if level.better == "lower" else -1)


def _rank(comparison: Comparison) -> float:
    """Return a sort key, by which a missing case is worse than any change and an added one comes last."""
    return comparison.speedup or (float("inf") if comparison.reason_code == "added" else 0)


def inconclusive_reasons(result: Result) -> list[str]:
    """Say why comparisons are inconclusive, where the summary does not. Noise in many is one line."""
    if result.status != "complete":
        return []
    several = len({each.metric for each in result.comparisons}) > 1
    in_headline = headline_comparison(result)
    kinds: dict[str, list[Comparison]] = {}
    for each in result.comparisons:
        if (
            each.verdict == "inconclusive"
            and each is not in_headline
            and each.reason_code not in ("added", "unfair")
        ):
            kinds.setdefault(each.reason_code, []).append(each)
    return [
        f"{wording.subject(first, several)} is inconclusive: {first.reason}"
        + (f". {wording.same_for_others(rest, several)}" if rest else "")
        for first, *rest in kinds.values()
    ]
