"""The top of the page: the answer, the four checks and the main figures, all in the view's own words."""

import re
from collections.abc import Sequence

from markupsafe import Markup

from benchseal.output.messages import wording
from benchseal.output.messages.wording import Line
from benchseal.output.report.markup import fill, fold, join, short, table
from benchseal.output.result_table import CHANGE, TableRow, short_table
from benchseal.output.view import ResultView
from benchseal.text import count

_MOST_ROWS, _MOST_LINES, _LONGEST_LINE = 6, 4, 500
_LONGEST_TITLE = 240
_GENERATED_NAME = re.compile(r".+-[0-9a-f]{8}")  # as of `compare`, which ends in a hash of its commands
_STATUS_WORDS = {"passed": "✓ passed", "failed": "✕ failed", "unchecked": "not checked"}


def title(view: ResultView) -> str:
    """Say what was compared with what, after the campaign's name if a person chose that."""
    name = view.result.name
    is_telling = name != view.title and not _GENERATED_NAME.fullmatch(name)
    return short(f"{name}: {view.title}" if is_telling else view.title, _LONGEST_TITLE)


def with_names_as_code(words: str, view: ResultView) -> Markup:
    """Set the variants' names that a sentence quotes, such as commands, as code."""
    names = {each.variant for each in view.result.measurements}
    quoted = sorted({wording.quoted(each) for each in names} - names, key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, quoted))})", words) if quoted else [words]
    return join(
        fill("<code>{}</code>", part[1:-1]) if place % 2 else part for place, part in enumerate(parts)
    )


def answer_tone(view: ResultView) -> str:
    """Return the answer's colour. Without claims, it is green or red only if all comparisons are."""
    result = view.result
    if any(row.status == "findings" for row in result.evidence):
        return "bad"
    if view.answer.tone != "plain":
        return view.answer.tone
    tones = {wording.shown_verdict(each, result)[1] for each in (*result.comparisons, *result.memory)}
    return "warn" if "warn" in tones else tones.pop() if len(tones) == 1 else "plain"


def lines_html(lines: Sequence[Line], most: int = _MOST_LINES) -> Markup:
    """Write lines with their titles in colour, and fold those after the first few."""
    drawn = [
        fill(
            '<p class="stated">{}{}</p>',
            fill('<b class="{}">{}:</b> ', each.tone, each.title) if each.title else "",
            short(each.text, _LONGEST_LINE),
        )
        for each in lines
    ]
    if len(drawn) <= most + 1:
        return join(drawn)
    return join([*drawn[:most], fold(f"{len(drawn) - most:,} more", join(drawn[most:]), shown=False)])


def problems_html(view: ResultView) -> Markup:
    """List what failed, and the claims that hold if the answer speaks of only one among several."""
    holding = [each for each in view.claims if each.tone == "good" and len(view.claims) > 1]
    return lines_html([*view.problems, *holding])


def caveats_html(view: ResultView) -> Markup:
    """List what could change how the answer is read."""
    return lines_html(view.warnings) + lines_html(view.notes("Measured", "Cores", "Noise", "Not checked"))


def checks_html(view: ResultView) -> Markup:
    """Draw the four checks, each of which opens to its evidence."""
    return join(
        fill(
            '<details><summary><b>{} <span class="{}">{}</span></b>{}</summary><p>{}</p></details>',
            each.name.capitalize(),
            each.tone,
            _STATUS_WORDS.get(each.status, each.status),
            each.question,
            short(each.text, 2 * _LONGEST_LINE),
        )
        for each in view.checks
    )


def _cell(header: str, words: str, row: TableRow) -> Markup | str:
    """Colour a change and its verdict, and strike out a change that does not count."""
    if not (words and header in (CHANGE, "verdict")):
        return short(words)
    if header == CHANGE and not row.counts:
        return fill('<s class="change muted">{}</s>', words)
    return fill('<span class="change {}">{}</span>', "" if row.tone == "plain" else row.tone, words)


def figures_html(view: ResultView) -> Markup:
    """Tabulate the main figures. Of many, these are the regressions in any metric, and the largest gains."""
    found, left_out = short_table(view.rows, view.result, _MOST_ROWS)
    rows = [
        [_cell(header, words, row) for header, words in zip(found.headers, cells, strict=True)]
        for row, cells in zip(found.rows, found.cells, strict=True)
    ]
    headers = [short(each, 60) for each in found.headers]
    figures = [header for header, is_figure in zip(headers, found.right, strict=True) if is_figure]
    place = "speedups" if view.result.comparisons else "measurements"
    rest = fill('<p class="note"><a href="#{}">{}</a></p>', place, count(left_out, "more row"))
    return join([table(headers, rows, figures), rest if left_out else ""])
