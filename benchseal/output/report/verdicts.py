"""The verdicts and the figures behind them, as tables."""

from markupsafe import Markup

from benchseal.output.best_variant import best_variants
from benchseal.output.messages import wording
from benchseal.output.messages.wording import disqualified
from benchseal.output.report.forest import MOST_ROWS, Row, change, metric_title, ordered, struck_out
from benchseal.output.report.markup import aside, fill, fold, join, more, pair, short, table
from benchseal.output.shown_result import is_cpu_time
from benchseal.output.view import ResultView
from benchseal.schemas.result import Comparison, Level, Measurement, Result
from benchseal.text import count, label, quantity, size

_OVERVIEW_FROM = 13  # comparisons
_OVERVIEW_COLUMNS = 9
_SIGNS = {"faster": "▲", "slower": "▼", "equivalent": "=", "inconclusive": "?", "unchanged": "="}


def overview(view: ResultView) -> Markup:
    """Tabulate variants against cases, when the forest plot has too many rows to take in."""
    result = view.result
    drawn, best, tables = {id(each) for each in ordered(view)}, best_variants(result), []
    shown = [each for each in result.comparisons if id(each) in drawn]
    signs: dict[str, None] = {}
    for metric in dict.fromkeys(each.metric for each in shown):
        own = [each for each in shown if each.metric == metric]
        cells: dict[tuple[str, str], Row] = {(each.variant, label(each.case)): each for each in own}
        variants, cases = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
        if len(cells) < _OVERVIEW_FROM or min(len(variants), len(cases)) < 2:
            continue
        if overall := {(each.variant, "overall"): each for each in result.overall if each.metric == metric}:
            cells, cases = {**overall, **cells}, ["overall", *cases]
        stars = {
            (found.names[0], case)
            for (case, of), found in best.items()
            if of == metric and len(found.names) == 1
        }
        signs |= dict.fromkeys(" ".join(_sign(result, each)) for each in cells.values())
        signs |= dict.fromkeys(["★ best of its case"] if stars & cells.keys() else [])
        for start in range(0, len(cases), _OVERVIEW_COLUMNS):
            some = cases[start : start + _OVERVIEW_COLUMNS]
            rows = [
                [
                    short(variant, 60),
                    *(
                        _cell(result, cells.get((variant, case)), case, (variant, case) in stars)
                        for case in some
                    ),
                ]
                for variant in variants
                if any((variant, case) in cells for case in some)
            ]
            headers = [metric_title(own), *(short(case, 60) for case in some)]
            tables.append(table(headers, rows, may_stack=False))
    legend = join(sorted(signs), " · ")
    return (
        fill('<div class="overview">{}<p class="note">{}</p></div>', join(tables), legend)
        if tables
        else Markup()
    )


def _sign(result: Result, row: Row) -> tuple[str, str]:
    """Return a verdict's sign, with the word that it stands for."""
    word = wording.shown_verdict(row, result)[0]
    if disqualified(row):
        return "✕", "does not count"
    return _SIGNS[row.verdict] if word == wording.verdict_word(row) else "?", word


def _cell(result: Result, row: Row | None, case: str, is_best: bool) -> Markup:
    """Draw one cell of the overview. It names its case too, for a phone, which has no room for columns."""
    if row is None:
        return Markup()
    word, style = wording.shown_verdict(row, result)
    barred, figure = disqualified(row), change(wording.scale_of(result, row), row)
    return fill(
        '<small class="case muted">{}</small><span class="cell {}" title="{}">{} {}{}</span>',
        short(case, 60),
        style + " barred" * barred,
        word if barred else f"{word}: {figure}",
        wording.DISQUALIFYING[row.reason_code] if barred else figure.partition(" (")[0],
        _sign(result, row)[0],
        " ★" * is_best,
    )


def _who(each: Comparison) -> Markup:
    """Name a comparison by its variant, metric and case."""
    return join([short(each.variant), aside(short(metric_title([each]) + wording.where(each)))])


def reasons(result: Result) -> Markup:
    """Tabulate why comparisons are inconclusive, and what would settle them."""
    unsettled = [
        each for each in result.comparisons if each.verdict == "inconclusive" and each.reason_code != "added"
    ]
    if not unsettled:
        return Markup()
    rows = [(_who(each), short(each.reason, 400)) for each in unsettled[:MOST_ROWS]]
    body = table(("Comparison", "Why, and what would settle it"), rows)
    body += more(len(unsettled) - MOST_ROWS, "reasons", "result.json")
    return fold(count(len(unsettled), "inconclusive comparison"), body, shown=len(rows) <= 8)


def unfinished(result: Result) -> Markup:
    """Tabulate what the attempts that did not complete had shown."""
    rows = [
        (
            _who(each),
            f"{lost.phase}, attempt {lost.attempt}",
            f"{lost.blocks:,}",
            (struck_out if disqualified(each) else change)(wording.scale_of(result, each), lost),
        )
        for each in result.comparisons
        for lost in each.failed_attempts
    ]
    if not rows:
        return Markup()
    body = table(("Comparison", "Attempt", "Blocks", "Change"), rows[:MOST_ROWS], ("Blocks", "Change"))
    body += more(len(rows) - MOST_ROWS, "estimates", "result.json")
    return fold("What unfinished attempts showed (in no verdict)", body, shown=len(rows) <= 16)


def _level(each: Level | Measurement | None, unit: str) -> Markup:
    """Write a median with its interval."""
    if each is None:
        return Markup("none")
    span = each.low and each.high and pair(each.low, each.high, unit, "–")
    return join([quantity(each.median, unit), aside(span)])


def _changes(result: Result, row: Comparison | None) -> Markup:
    """Write a comparison's change in each replicate, and that of its means."""
    if row is None or disqualified(row):
        return Markup()
    words = wording.scale_of(result, row)
    found = {name: change(words, each) for name, each in row.replicates.items()}
    found["on average"] = words.change(row.mean_ratio, row.mean_low, row.mean_high)
    return join(aside(f"{name}: {figure}", "") for name, figure in found.items() if figure)


def _doubt(each: Measurement) -> Markup:
    """Say why a measurement does not count, if it does not."""
    return aside(wording.DISQUALIFYING.get(each.unsound, each.unsound) if each.unsound else "", "bad")


def levels(result: Result) -> Markup:
    """Tabulate each variant's medians, replicate by replicate."""
    compared = {(label(each.case), each.metric, each.variant): each for each in result.comparisons}
    rows, several = [], len({each.metric for each in result.measurements}) > 1
    for each in result.measurements[:MOST_ROWS]:
        comparison = compared.get((label(each.case), each.metric, each.variant))
        bound = "≤ " if each.peak_rss_is_upper_bound else ""
        rows.append(
            (
                join([short(each.variant), aside(short(label(each.case | each.config))), _doubt(each)]),
                each.metric if several else "",
                join([_level(each, each.unit), aside("CPU time" if is_cpu_time(each) else "")]),
                *(_level(each.replicates.get(name), each.unit) for name in "ab"),
                " + ".join(f"{level.trials:,}" for level in each.replicates.values()),
                _changes(result, comparison),
                bound + size(each.peak_rss_bytes) if each.peak_rss_bytes else "",
            )
        )
    if not rows:
        return Markup()
    figures = ("Median", "In a", "In b", "Trials", "Change", "Peak memory")
    body = table(("Variant", "Metric", *figures), rows, figures)
    body += more(len(result.measurements) - MOST_ROWS, "medians", "result.json")
    title = "Medians with their intervals, replicate by replicate"
    return fold(title, body, shown=not result.comparisons)
