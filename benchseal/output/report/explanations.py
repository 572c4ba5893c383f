"""Which functions' time changed: a table and a flame graph for each variant and case."""

from markupsafe import Markup

from benchseal.core.profile_changes import Stacks, mean_profile
from benchseal.output.messages import explanations
from benchseal.output.report.flame import flame_graph
from benchseal.output.report.markup import aside, fill, fold, join, more, note, short, table
from benchseal.schemas.result import Explanation, Result
from benchseal.store.reader import RunReader
from benchseal.text import duration

_MOST_EXPLANATIONS, _MOST_GRAPHS, _MOST_OPEN, _MOST_FUNCTIONS = 40, 8, 3, 20
_HEADERS = ("Function", "Change (95%)", "Own time")
_FLAT = 0.5  # of the time, in stacks of one frame
_LEGEND = Markup(
    '<p class="note legend"><span class="key bad">more own time</span> '
    '<span class="key good">less own time</span> A solid strip is as wide as the change, and grey may be '
    "noise. A function lies under its caller, as wide as the longer of its two times.</p>"
)


def explanations_html(contents: RunReader, result: Result) -> Markup:
    """Draw the largest explanations, with flame graphs for the first few."""
    shown, drawn, opened = (
        explanations.largest_explanations(result, most)
        for most in (_MOST_EXPLANATIONS, _MOST_GRAPHS, _MOST_OPEN)
    )
    parts = []
    for each, paired in zip(result.explanations, contents.profiles, strict=False):
        if each not in shown:
            continue
        title = short(explanations.title(each))
        body = [note(explanations.overview(each)), _table(each), *map(note, explanations.notes(each, result))]
        if each in drawn:
            changes = {row.name: row.change_seconds for row in each.functions}
            sides = mean_profile(paired.baseline), mean_profile(paired.variant)
            graph = flame_graph(*sides, changes, f"Flame graph of {title}")
            body += [fill('<div class="flame">{}</div>{}', graph, _LEGEND), note(_missing_callers(*sides))]
        parts.append(fold(title, join(body), shown=each in opened))
    return join([*parts, more(len(result.explanations) - len(shown), "explanations", "result.json")])


def _missing_callers(*sides: Stacks) -> str:
    """Say why a flame graph is flat, if it is."""
    samples = [each for side in sides for each in side.items()]
    share = sum(seconds for stack, seconds in samples if len(stack) == 1) / (
        sum(each for _, each in samples) or 1
    )
    if share < _FLAT:
        return ""
    return (
        f"This graph is flat because the profiler found no caller for {share:.0%} of the time. Each "
        "function's own time is still right. For callers in native code, build with -fno-omit-frame-pointer."
    )


def _table(each: Explanation) -> Markup:
    """Tabulate the functions whose own time changed most."""
    rows = [
        (
            fill(
                "<code>{}</code>{}{}",
                short(row.name),
                aside(row.name in each.callers and f"called from {short(each.callers[row.name])}"),
                aside(explanations.remark(row)),
            ),
            fill(
                '<b class="{}">{}</b>{}',
                "muted" if row.offset_by else "bad" if row.change_seconds > 0 else "good",
                explanations.signed(row.change_seconds),
                aside(explanations.interval(row)),
            ),
            join([duration(row.variant_seconds), aside(f"was {duration(row.baseline_seconds)}")]),
        )
        for row in explanations.largest_changes(each, _MOST_FUNCTIONS)
    ]
    return table(_HEADERS, rows, _HEADERS[1:]) + more(
        len(each.functions) - len(rows), "functions", "result.json"
    )
