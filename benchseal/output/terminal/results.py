"""A result in the terminal: a table, a few lines on what to watch out for, and the answer last."""

from collections.abc import Sequence
from dataclasses import replace

from benchseal.files import from_cwd
from benchseal.output.messages import ranking
from benchseal.output.messages.source import source_line
from benchseal.output.messages.wording import Line, full_stop
from benchseal.output.result_table import (
    CHANGE,
    DEFAULT_OPTIONS,
    Table,
    TableOptions,
    by_variant,
    short_table,
)
from benchseal.output.terminal import console
from benchseal.output.view import ResultView, view_of
from benchseal.schemas import documents
from benchseal.schemas.result import FailOn, Result
from benchseal.schemas.stored_run import StoredRun
from benchseal.store.run import Run
from benchseal.text import and_more, count, duration

_OUTCOME_STYLES = {"confirmed": "green", "contradicted": "red", "undecided": "yellow", "": ""}
_SHORT_LINES = 10  # for two commands or a gate that passes, with what stderr had
_MOST_ROWS, _MOST_PROBLEMS, _MOST_WARNINGS, _MOST_DIFFERENCES = 20, 6, 2, 40
_LONGEST_LINE = 500
_WHAT_WAS_CHECKED = ("Measured", "Cores", "Answers", "Not checked")
_FOR_THE_REST = "`benchseal show` has"


def print_result(
    result: Result,
    run: Run,
    *,
    json: bool,
    ledger: bool = False,
    in_store: bool = True,
    view: TableOptions = DEFAULT_OPTIONS,
    fail_on: FailOn | None = None,
) -> None:
    """Print a result: in short, or in full with `-v` or with its `ledger`.

    `in_store` is false for a copy, such as an archive, which cannot be retried. `fail_on` is what decides
    the command's exit code.
    """
    if json:
        if result.error:
            console.error(result.error)
        console.print_json({**result.document(), "path": run.location})
        return
    shown = view_of(result, StoredRun(run.folder), view, fail_on)
    if shown.error:
        console.error(shown.error)
    if ledger:
        _print_ledger(shown)
    if ledger or console.manner.verbose:
        _print_in_full(shown)
        budget = f" of a budget of {duration(shown.budget_seconds)}" if shown.budget_seconds else ""
        console.say(f"Run {run.id} took {duration(result.budget.spent_seconds)}{budget}.", "dim")
    else:
        _print_in_short(shown)
    if run.sealed:
        console.say(f"Report: {from_cwd(run.data / documents.REPORT)}", "dim")
    has_stopped = result.status in ("failed", "cancelled", "interrupted") and not result.failed_checks
    # With no budget to account for and nothing measured, people just run their command again.
    if in_store and has_stopped and (shown.budget_seconds or result.attempts[-1].phase != "pilot"):
        console.say(f'Next: benchseal retry {run.id} --reason "…"', "dim")
    console.say(full_stop(shown.answer), f"bold {console.TONE_STYLES[shown.answer.tone]}")


def print_findings(
    result: Result,
    view: TableOptions = DEFAULT_OPTIONS,
    contents: StoredRun | None = None,
    *,
    full: bool = True,
) -> None:
    """Print what a result has before its answer: the table, and the lines on what to watch out for."""
    shown = view_of(result, contents, view)
    (_print_in_full if full or console.manner.verbose else _print_in_short)(shown)


def _print_in_full(view: ResultView) -> None:
    """Print every row, claim, note and warning."""
    if view.ranking:
        _print_ranking(view.ranking)
        console.say()
    if view.rows:
        _print_rows(by_variant(view.rows))
        console.say()
    _print_extras(view.result)
    claims = [each for each in view.claims if len(view.claims) > 1 and each not in view.problems]
    checked = replace(view, source=source_line(view.result, in_full=True)).notes(*_WHAT_WAS_CHECKED)
    _print_lines([*view.details, *view.warnings, *claims, *view.problems, *checked])


def _print_in_short(view: ResultView) -> None:
    """Print the rows and the lines that matter most, leaving two lines for the report and the answer."""
    problems = _abridged(view.problems, _MOST_PROBLEMS)
    lines = [*problems, *view.notes("Noise", *_WHAT_WAS_CHECKED)]
    room = _SHORT_LINES - console.manner.lines_on_stderr - len(lines) - 3  # a header, the report, the answer
    warnings = _abridged(view.warnings, max(1, min(_MOST_WARNINGS, room - 2)))
    if view.ranking:
        _print_ranking(shown := ranking.abridged(view.ranking, _MOST_ROWS))
        if left_out := len(view.ranking) - len(shown):
            console.say(f"{_FOR_THE_REST} {count(left_out, 'more candidate')}.", "dim")
        _print_extras(view.result)
        _print_lines([*warnings, *lines])
        return
    most = _MOST_ROWS
    if view.answer.title.startswith("PASS"):
        most = room - len(warnings)
        most = max(1, most - (sum(row.behind is not None for row in view.rows) > most))
    table, left_out = short_table(view.rows, view.result, most)
    _print_rows(table)
    if left_out:
        noun = "comparison" if view.result.comparisons else "row"
        console.say(f"{_FOR_THE_REST} {count(left_out, f'more {noun}' if table.rows else noun)}.", "dim")
    _print_extras(view.result)
    _print_lines([*warnings, *lines])


def _abridged(lines: Sequence[Line], most: int) -> list[Line]:
    """Keep the first lines, each of a readable length, and count the others at the end of the last."""
    kept = [
        each if len(each.text) <= _LONGEST_LINE else each._replace(text=f"{each.text[:_LONGEST_LINE]}…")
        for each in lines[:most]
    ]
    if len(lines) > most:
        kept[-1] = kept[-1]._replace(text=f"{kept[-1].text} ({_FOR_THE_REST} {len(lines) - most} more.)")
    return kept


def _print_lines(lines: Sequence[Line]) -> None:
    for line in lines:
        console.say(line, console.TONE_STYLES[line.tone])


def _print_rows(table: Table) -> None:
    """Print a table of results, with each row's change and verdict in its colour."""
    rows = []
    for row, cells in zip(table.rows, table.cells, strict=True):
        styled = []
        for header, cell, is_figure in zip(table.headers, cells, table.right, strict=True):
            is_verdict = header in (CHANGE, "verdict") and not is_figure
            struck = (
                " (does not count)" if is_verdict and header == CHANGE and cell and not row.counts else ""
            )
            styled.append(console.styled(cell + struck, console.TONE_STYLES[row.tone] if is_verdict else ""))
        rows.append(styled)
    if rows:
        right = [header for header, is_figure in zip(table.headers, table.right, strict=True) if is_figure]
        console.print_table(table.headers, rows, right=right, rule=False)


def _print_ranking(rows: Sequence[ranking.RankedRow]) -> None:
    cells = [
        (row.name, console.styled(row.status, console.TONE_STYLES[row.tone]), row.change, row.note)
        for row in rows
    ]
    used = len(ranking.HEADERS) - (not any(row.note for row in rows))
    console.print_table(ranking.HEADERS[:used], [each[:used] for each in cells], rule=False)


def _print_extras(result: Result) -> None:
    """Print what only some runs have: the functions that changed, or the original of a reproduction."""
    if result.explanations:
        from benchseal.output.terminal.explanations import print_explanations

        console.say()
        print_explanations(result)
    if result.reproduces:
        _print_beside_original(result)


def _print_ledger(view: ResultView) -> None:
    """Print a table of the attempts, with what each was charged."""
    result = view.result
    headers = ("phase", "attempt", "status", "charged", "limit", "review")
    rows = [
        (
            each.phase + ("" if each.run_id == result.run_id else f" (of {each.run_id})"),
            each.attempt,
            console.styled(each.status, "" if each.status == "complete" else "red"),
            duration(each.charged_seconds),
            duration(each.limit_seconds) if view.budget_seconds else "",
            "; ".join(
                review.reason + (f" (+{review.added_seconds:g} s)" if review.added_seconds else "")
                for review in each.reviews
            ),
        )
        for each in result.attempts
    ]
    if rows:
        used = [place for place in range(len(headers)) if any(str(row[place]) for row in rows)]
        cells = [[row[place] for place in used] for row in rows]
        console.print_table([headers[place] for place in used], cells, right=("charged", "limit"), rule=False)
        console.say()


def _print_beside_original(result: Result) -> None:
    """Print a reproduction's findings beside its original's, and what differed."""
    from benchseal.output.messages import reproduction

    found = result.reproduces
    assert found
    rows = sorted(reproduction.rows(result), key=lambda row: row[3] not in ("contradicted", "undecided"))
    findings = [(*row[:3], console.styled(row[3], _OUTCOME_STYLES[row[3]])) for row in rows]
    console.say(f"\nBeside run {found.run_id}, whose seal is sha256 {found.seal_sha256}:")
    for headers, lines in (
        (("question", "original", "this run", "outcome"), findings),
        (("differs", "name", "original", "this run"), reproduction.differences(found)),
    ):
        if lines:
            console.print_table(headers, lines[:_MOST_DIFFERENCES], rule=False)
            console.say("".join(and_more(len(lines), _MOST_DIFFERENCES, ", which --json lists\n")))
