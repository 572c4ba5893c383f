"""The verdicts and the figures behind them, as tables."""

from collections import Counter

from markupsafe import Markup

from benchseal.analysis import wording
from benchseal.analysis.result import Comparison, Level, Measurement, Result
from benchseal.report.forest import MOST_ROWS
from benchseal.report.markup import aside, fill, fold, join, more, pair, short, table, tone
from benchseal.text import count, duration, label, quantity, size

_OVERVIEW_FROM = 13  # comparisons
_OVERVIEW_COLUMNS = 8
_SIGNS = {"faster": "▲", "slower": "▼", "equivalent": "=", "inconclusive": "?"}


def headline_tone(result: Result) -> str:
    """Green only when all that was claimed, or without claims all that was compared, is shown."""
    if result.status != "complete":
        return tone(result.status)
    words: list[str] = [claim.status for claim in result.claims] or [
        each.verdict for each in result.comparisons
    ]
    tones = {tone(word) for word in words}
    if any(row.status == "findings" for row in result.evidence) or (result.claims and "bad" in tones):
        return "bad"
    return "warn" if "warn" in tones else tones.pop() if len(tones) == 1 else "muted"


def cards(result: Result, trials: int) -> list[tuple[str, str, str]]:
    """Each is a figure, its words and its tone."""

    def counted(amount: int, noun: str, rest: str = "", style: str = "") -> tuple[str, str, str]:
        figure, _, words = count(amount, noun).partition(" ")
        return figure, words + rest, style

    tally = Counter(each.verdict for each in result.comparisons)
    found: list[tuple[str, str, str]] = [
        (f"{number:,} of {tally.total():,}", verdict, tone(verdict))
        for verdict, number in tally.most_common()
    ]
    if trials:
        found.append(counted(trials, "measured trial"))
    found.append((duration(result.budget.spent_seconds), "spent in all", ""))
    if lost := sum(each.status not in ("complete", "running") for each in result.attempts):
        found.append(counted(lost, "attempt", " did not complete", "bad"))
    return [*found, counted(result.earlier_runs_total, "earlier run")]


def overview(result: Result) -> Markup:
    """Variants against cases, when there are too many comparisons to take in from the forest plot."""
    shown, tables = result.comparisons[:MOST_ROWS], []
    for metric in dict.fromkeys(each.metric for each in shown):
        cells = {(each.variant, label(each.case)): each for each in shown if each.metric == metric}
        variants, cases = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
        if len(cells) < _OVERVIEW_FROM or min(len(variants), len(cases)) < 2:
            continue
        for start in range(0, len(cases), _OVERVIEW_COLUMNS):
            some = cases[start : start + _OVERVIEW_COLUMNS]
            rows = [
                [short(variant, 60), *(_cell(cells.get((variant, case))) for case in some)]
                for variant in variants
                if any((variant, case) in cells for case in some)
            ]
            tables.append(table([metric, *(short(case, 60) for case in some)], rows))
    signs = join((f"{sign} {verdict}" for verdict, sign in _SIGNS.items()), " · ")
    return (
        fill('<div class="overview">{}<p class="note">{}</p></div>', join(tables), signs)
        if tables
        else Markup()
    )


def _cell(each: Comparison | None) -> Markup:
    if each is None:
        return Markup()
    return fill(
        '<span class="cell {}" title="{}, {}">{} {}</span>',
        tone(each.verdict),
        each.verdict,
        wording.interval(each),
        wording.centre(each),
        _SIGNS[each.verdict],
    )


def _who(each: Comparison) -> Markup:
    return join([short(each.variant), aside(short(each.metric + wording.where(each)))])


def reasons(result: Result) -> Markup:
    unsettled = [each for each in result.comparisons if each.verdict == "inconclusive"]
    if not unsettled:
        return Markup()
    rows = [(_who(each), short(each.reason, 400)) for each in unsettled[:MOST_ROWS]]
    body = table(("Comparison", "Why, and what would settle it"), rows)
    body += more(len(unsettled) - MOST_ROWS, "reasons", "result.json")
    return fold(count(len(unsettled), "inconclusive comparison"), body, shown=len(rows) <= 8)


def unfinished(result: Result) -> Markup:
    rows = [
        (_who(each), f"{lost.phase}, attempt {lost.attempt}", f"{lost.blocks:,}", wording.speedup(lost))
        for each in result.comparisons
        for lost in each.failed_attempts
    ]
    if not rows:
        return Markup()
    body = table(("Comparison", "Attempt", "Blocks", "Speedup"), rows[:MOST_ROWS], ("Blocks", "Speedup"))
    body += more(len(rows) - MOST_ROWS, "estimates", "result.json")
    return fold("What unfinished attempts showed (in no verdict)", body, shown=len(rows) <= 16)


def _level(each: Level | Measurement | None, unit: str) -> Markup:
    if each is None:
        return Markup("none")
    span = each.low and each.high and pair(each.low, each.high, unit, "–")
    return join([quantity(each.median, unit), aside(span)])


def levels(result: Result) -> Markup:
    compared = {(label(each.case), each.metric, each.variant): each for each in result.comparisons}
    rows, several = [], len({each.metric for each in result.measurements}) > 1
    for each in result.measurements[:MOST_ROWS]:
        comparison = compared.get((label(each.case), each.metric, each.variant))
        estimates = comparison.replicates if comparison else {}
        bound = "≤ " if each.peak_rss_is_upper_bound else ""
        rows.append(
            (
                join([short(each.variant), aside(short(label(each.case | each.config)))]),
                each.metric if several else "",
                _level(each, each.unit),
                *(_level(each.replicates.get(name), each.unit) for name in "ab"),
                " + ".join(f"{level.trials:,}" for level in each.replicates.values()),
                join(aside(f"{name}: {wording.speedup(found)}", "") for name, found in estimates.items()),
                f"{wording.ratio(comparison.mean_ratio)}×" if comparison and comparison.mean_ratio else "",
                bound + size(each.peak_rss_bytes) if each.peak_rss_bytes else "",
            )
        )
    if not rows:
        return Markup()
    figures = ("Median", "In a", "In b", "Trials", "Speedup", "Ratio of means", "Peak memory")
    body = table(("Variant", "Metric", *figures), rows, figures)
    body += more(len(result.measurements) - MOST_ROWS, "medians", "result.json")
    title = "Medians with their intervals, replicate by replicate"
    return fold(title, body, shown=len(rows) <= 12 or not result.comparisons)
