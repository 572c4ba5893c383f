"""A result as Markdown for a pull request."""

import re
from collections.abc import Iterator, Sequence

from benchseal.analysis import wording
from benchseal.analysis.result import Result
from benchseal.analysis.table import TableRow, open_reasons, table_rows
from benchseal.text import count, duration, plain

# GitHub refuses a comment of over 65,536 characters. These are the most for the table and for each list.
_TABLE_CHARACTERS = 22_000
_LIST_CHARACTERS = 4_000
_LONGEST_TEXT = 600
_FOLDED_FROM = 21  # rows
_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_REFERENCE = re.compile(r"[@#](?=\w)")


def _text(value: object) -> str:
    """One line that renders as typed. A word joiner keeps @name and #12 from notifying anybody."""
    line = " ".join(plain(value).split())
    line = line if len(line) <= _LONGEST_TEXT else line[:_LONGEST_TEXT] + "…"
    return _REFERENCE.sub(r"\g<0>&#8288;", _SPECIAL.sub(r"\\\g<0>", line))


def _fitted(lines: Sequence[str], characters: int) -> list[str]:
    for place, line in enumerate(lines):
        if (characters := characters - len(line) - 1) < 0:
            return [*lines[:place], "", f"{len(lines) - place:,} more are in result.json."]
    return list(lines)


def markdown(result: Result) -> str:
    """The verdict, the claims, the caveats and the table. It fits in one GitHub comment."""
    claims = [
        f"- Claim **{each.status}**: {_text(each.statement)}; {_text(each.reason)}" for each in result.claims
    ]
    warnings = [f"- **Warning**: {_text(each.message)}" for each in result.warnings]
    reasons = [f"- {_text(reason)}" for reason in open_reasons(result)]
    parts = [
        [f"### benchseal: {_text(result.name)}"],
        [f"**Result: {_text(result.summary)}.**"],
        [f"Error: {_text(result.error)}"] if result.error else [],
        _fitted(claims, _LIST_CHARACTERS),
        _table(result),
        *(_fitted(lines, _LIST_CHARACTERS) for lines in (warnings, reasons, list(_record(result)))),
        [_footer(result)],
    ]
    return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def _verdict(row: TableRow) -> str:
    return f"**{row.verdict}**" if row.tone in ("good", "bad") else row.verdict


def _table(result: Result) -> list[str]:
    table = table_rows(result)
    rows = [
        (*map(_text, (row.case, row.metric, row.variant, row.median)), row.speedup, _verdict(row))
        for row in table
    ]
    if not rows:
        return []
    metrics = {each.metric for each in result.measurements}
    median = f"Median {_text(min(metrics))}" if len(metrics) == 1 else "Median"
    headers = ("Case", "Metric", "Variant", median, "Speedup (95%)", "Verdict")
    rules = (":--", ":--", ":--", "--:", "--:", ":--")
    used = [place for place in range(len(headers)) if any(row[place] for row in rows)]
    lines = ["| " + " | ".join(row[place] for place in used) + " |" for row in (headers, rules, *rows)]
    lines = _fitted(lines, _TABLE_CHARACTERS)
    if len(rows) < _FOLDED_FROM:
        return lines
    # What matters most stays in sight: the means, and whatever lost or failed.
    pairs = zip(table, lines[2:], strict=False)
    leading = [
        line
        for place, (row, line) in enumerate(pairs)
        if line and (place < len(result.overall) or row.tone == "bad")
    ]
    top = [*lines[:2], *leading[: _FOLDED_FROM - 1], ""] if leading else []
    return [*top, f"<details><summary>{count(len(rows), 'row')}</summary>", "", *lines, "", "</details>"]


def _record(result: Result) -> Iterator[str]:
    """What a reader of the table alone would miss."""
    if result.evidence:
        good = sum(row.status in ("passed", "clean", "recorded") for row in result.evidence)
        others = "".join(f"; {row.name} {row.detail}" for row in result.evidence if row.detail)
        yield f"- Evidence: {good} of {len(result.evidence)} in order{_text(others)}"
    if result.earlier_runs_total:
        same = sum(bool(each.same_inputs) for each in result.earlier_runs)
        yield (
            f"- This campaign has {count(result.earlier_runs_total, 'earlier run')}; "
            f"{same} of the newest {len(result.earlier_runs)} had the same inputs."
        )
    for each in result.comparisons:
        for failed in each.failed_attempts:
            yield (
                f"- Attempt {failed.attempt} at {_text(failed.phase)} did not complete. "
                f"It showed {wording.speedup(failed)} "
                f"for {_text(each.variant + wording.where(each))} over {count(failed.blocks, 'block')}."
            )


def _footer(result: Result) -> str:
    facts = [
        f"Run {result.run_id}",
        result.freeze_sha256 and f"freeze {result.freeze_sha256[:16]}",
        f"margin {result.margin * 100:g}%",
        f"{duration(result.budget.spent_seconds)} spent",
        result.machine and result.machine.hardware,
    ]
    return _text(" · ".join(fact for fact in facts if fact))
