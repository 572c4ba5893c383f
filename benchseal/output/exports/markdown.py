"""A result as Markdown for a pull request: the answer and the rows that changed, with the rest folded."""

import re
from collections.abc import Collection, Iterable, Sequence

from benchseal.output.messages import explanations, ranking
from benchseal.output.messages.wording import Line, full_stop
from benchseal.output.pages.markdown import escaped, one_line
from benchseal.output.report import settings
from benchseal.output.result_table import (
    CHANGE,
    DEFAULT_OPTIONS,
    Table,
    TableOptions,
    by_variant,
    short_table,
)
from benchseal.output.view import ResultView, view_of
from benchseal.schemas.result import FailOn, Result
from benchseal.store.reader import RunReader
from benchseal.text import count, duration

# GitHub refuses a comment of over 65,536 characters. These are the most for each part.
_TABLE_CHARACTERS = 18_000
_LIST_CHARACTERS = 4_000
_SETTINGS_CHARACTERS = 8_000
_LONGEST_TEXT = 600
_ALL_IN_SIGHT, _MOST_IN_SIGHT = 5, 20  # rows; of more than the first, only those that changed are shown
_MOST_WARNINGS = 3
_MOST_EXPLANATIONS, _MOST_FUNCTIONS = 3, 5
_REFERENCE = re.compile(r"[@#](?=\w)")


def safe_text(value: object) -> str:
    """Escape and shorten a text. A word joiner keeps GitHub from notifying anybody of @name and #12."""
    line = one_line(value)
    line = line if len(line) <= _LONGEST_TEXT else line[:_LONGEST_TEXT] + "…"
    return _REFERENCE.sub(r"\g<0>&#8288;", escaped(line))


def cut_to_fit(lines: Sequence[str], characters: int, where: str = "result.json") -> list[str]:
    """Keep the lines that fit in `characters`, and say `where` the others are."""
    for place, line in enumerate(lines):
        if (characters := characters - len(line) - 1) < 0:
            return [*lines[:place], "", f"{len(lines) - place:,} more are in {where}."]
    return list(lines)


def _folded(title: str, lines: Sequence[str]) -> list[str]:
    """Wrap lines in a section that is closed until it is clicked."""
    return [f"<details><summary>{title}</summary>", "", *lines, "", "</details>"]


def markdown(
    result: Result,
    contents: RunReader | None = None,
    view: TableOptions = DEFAULT_OPTIONS,
    fail_on: FailOn | None = None,
) -> str:
    """Return a result short enough for one GitHub comment. `fail_on` is what decides an undecided gate."""
    shown = view_of(result, contents, view, fail_on)
    lines = [
        *shown.problems,
        *shown.warnings[:_MOST_WARNINGS],
        *shown.notes("Measured", "Answers", "Noise", "Not checked"),
    ]
    return paragraphs(
        [f"### benchseal: {safe_text(shown.title)}"],
        [f"**{safe_text(full_stop(shown.answer))}**"],
        [f"Error: {safe_text(result.error)}"] if result.error and not result.failed_checks else [],
        _ranking(shown) if shown.ranking else _rows_in_sight(shown),
        [safe_text(shown.changed_function)] if shown.changed_function else [],
        list_items(lines),
        _folded("Details", [_details(shown, contents).rstrip()]),
    )


def paragraphs(*parts: Sequence[str]) -> str:
    """Join groups of lines, with an empty line between them."""
    return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def table_lines(
    headers: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[int] = ()
) -> list[str]:
    """Return a table of cells that are escaped already. `right` has the places of right-aligned columns."""
    rule = ["--:" if place in right else ":--" for place in range(len(headers))]
    return ["| " + " | ".join(cells) + " |" for cells in (headers, rule, *rows)]


def list_items(lines: Sequence[Line]) -> list[str]:
    """Return lines as a list, with their titles in bold."""
    items = [f"- {f'**{each.title}**: ' if each.title else ''}{safe_text(each.text)}" for each in lines]
    return cut_to_fit(items, _LIST_CHARACTERS)


def _ranking(view: ResultView) -> list[str]:
    """Return the table of a ranking."""
    rows = [list(map(safe_text, row.cells)) for row in view.ranking]
    return cut_to_fit(table_lines(ranking.HEADERS, rows), _TABLE_CHARACTERS)


def _rows_in_sight(view: ResultView) -> list[str]:
    """Return the table of a few rows, or of many rows those that changed."""
    changed = sum(row.stands_out for row in view.rows)
    most = min(max(changed + 1, _ALL_IN_SIGHT), _MOST_IN_SIGHT)
    table, left_out = short_table(view.rows, view.result, most)
    lines = cut_to_fit(_table(table), 2 * _LIST_CHARACTERS, "the details")
    return [*lines, "", f"The details have {count(left_out, 'more row')}."] if lines and left_out else lines


def _details(view: ResultView, contents: RunReader | None) -> str:
    """Return what is folded: every row, claim, note and setting."""
    claims = [each for each in view.claims if len(view.claims) > 1 and each not in view.problems]
    is_all_in_sight = (
        len(view.rows) <= _ALL_IN_SIGHT and len({(row.case, row.metric) for row in view.rows}) == 1
    )
    return paragraphs(
        [] if is_all_in_sight else cut_to_fit(_table(by_variant(view.rows)), _TABLE_CHARACTERS),
        _explanations(view.result),
        list_items(claims),
        list_items([*view.warnings[_MOST_WARNINGS:], *view.details]),
        _settings(contents) if contents else [],
        [_footer(view.result)],
    )


def _table(table: Table) -> list[str]:
    """Return a table's lines. A win or a loss is in bold, and a change that does not count is struck out."""
    lines = []
    for row, cells in zip(table.rows, table.cells, strict=True):
        mark = "~~" if not row.counts else "**" if row.tone in ("good", "bad") else ""
        lines.append(
            [
                f"{mark}{safe_text(cell)}{mark}" if header == CHANGE and cell else safe_text(cell)
                for header, cell in zip(table.headers, cells, strict=True)
            ]
        )
    right = [place for place, is_figure in enumerate(table.right) if is_figure]
    return table_lines(list(map(safe_text, table.headers)), lines, right) if lines else []


def _explanations(result: Result) -> list[str]:
    """Return the functions whose time changed most, for the largest explanations."""
    lines, shown = [], explanations.largest_explanations(result, _MOST_EXPLANATIONS)
    for each in shown:
        title, overview = explanations.title(each), explanations.overview(each)
        lines += [f"**Where the time changed: {safe_text(title)}.** {safe_text(overview)}", ""]
        rows = [
            f"| {safe_text(explanations.function_name(each, row))} | {duration(row.baseline_seconds)} "
            f"| {explanations.signed(row.change_seconds)} ({explanations.interval(row)}) "
            f"| {safe_text(explanations.remark(row))} |"
            for row in explanations.largest_changes(each, _MOST_FUNCTIONS)
        ]
        if rows:
            lines += ["| Function | Before | Change (95%) | |", "| :-- | --: | --: | :-- |", *rows, ""]
        left = len(each.functions) - len(rows)
        notes = [f"The report has {count(left, 'more function')}."] * bool(left)
        lines += [" ".join(map(safe_text, [*notes, *explanations.notes(each, result)])), ""]
    if left := len(result.explanations) - len(shown):
        lines += [f"The report has {count(left, 'more explanation')}.", ""]
    return cut_to_fit(lines[:-1], _LIST_CHARACTERS)


def _settings(contents: RunReader) -> list[str]:
    """Return the table of the variants' settings."""
    found = settings.settings(contents)
    rows = [
        (
            key,
            safe_text(name),
            " ".join(f"**{safe_text(words)}**" if differs else safe_text(words) for words, differs in pieces)
            or "*not set*",
        )
        for key, values in found.differing.items()
        for name, pieces in values.items()
    ]
    rows += [(key, "*all*", safe_text(value)) for key, value in found.shared.items()]
    if not rows:
        return []
    cells = [(safe_text(key), name, value) for key, name, value in rows]
    lines = cut_to_fit(
        table_lines(("Setting", "Variant", "Value"), cells), _SETTINGS_CHARACTERS, "campaign.json"
    )
    if found.omitted:
        lines += ["", f"{found.omitted:,} more variants and settings are in campaign.json."]
    title = "What was compared" + (", with the differences in bold" if found.differing else "")
    return [f"{title}:", "", *lines]


def _footer(result: Result) -> str:
    """Return the last line, which identifies the run."""
    facts = [
        f"Run {result.run_id} of {result.name}",
        result.freeze_sha256 and f"freeze {result.freeze_sha256[:16]}",
        f"margin {result.margin * 100:g}%",
        f"{duration(result.budget.spent_seconds)} spent",
        result.hardware,
    ]
    return safe_text(" · ".join(fact for fact in facts if fact))
