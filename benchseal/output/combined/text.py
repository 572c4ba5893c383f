"""A combined run in the terminal, and as Markdown."""

from benchseal.output.combined.view import CombinedView
from benchseal.output.exports.markdown import cut_to_fit, list_items, paragraphs, safe_text, table_lines
from benchseal.output.messages.wording import full_stop
from benchseal.output.terminal import console
from benchseal.text import count

_MOST_ROWS, _MOST_PROBLEMS, _MOST_WARNINGS = 20, 6, 4
_MARKDOWN_ROWS, _MARKDOWN_CHARACTERS = 60, 30_000


def print_findings(view: CombinedView, *, full: bool) -> None:
    """Print the table and what to watch out for: all of it if `full`, or else what matters most."""
    table = view.table(None if full else _MOST_ROWS)
    rows = [
        [
            console.styled(cell, console.TONE_STYLES[tone] if header in ("change", "verdict") else "")
            for header, cell in zip(table.headers, cells, strict=True)
        ]
        for cells, tone in table.rows
    ]
    if rows:
        console.print_table(table.headers, rows, right=["median"], rule=False)
    warnings, problems = list(view.warnings()), list(view.problems())
    lines = [*warnings, *problems] if full else [*warnings[:_MOST_WARNINGS], *problems[:_MOST_PROBLEMS]]
    for line in lines:
        console.say(line, console.TONE_STYLES[line.tone])
    if rest := table.left_out + len(warnings) + len(problems) - len(lines):
        console.say(f"`benchseal show` has {count(rest, 'more line')}.", "dim")
    for each in view.runs if full else ():
        console.say(f"Run {each.row.run_id}: {each.name}", "dim")


def print_answer(view: CombinedView) -> None:
    """Print the line that closes a combined run."""
    console.say(full_stop(view.answer), f"bold {console.TONE_STYLES[view.answer.tone]}")


def combined_markdown(view: CombinedView) -> str:
    """Return a combined run short enough for one GitHub comment."""
    table = view.table(_MARKDOWN_ROWS)
    rows = [list(map(safe_text, cells)) for cells, _ in table.rows]
    return paragraphs(
        [f"### benchseal: {safe_text(view.title)}"],
        [f"**{safe_text(full_stop(view.answer))}**"],
        cut_to_fit(table_lines(table.headers, rows), _MARKDOWN_CHARACTERS) if rows else [],
        [f"result.json has {count(table.left_out, 'more row')}."] if table.left_out else [],
        list_items([*view.problems(), *view.warnings()]),
        [f"Run `{view.result.run_id}`, of {safe_text(', '.join(view.combined.info.runs))}."],
    )
