"""A result as Markdown for a pull request."""

import re
from collections.abc import Iterator, Sequence

from benchseal.analysis import wording
from benchseal.analysis.result import Result
from benchseal.method import case_id
from benchseal.text import count, duration, label, plain

# GitHub refuses a comment of over 65,536 characters. These are the most for the table and for each list.
_TABLE_CHARACTERS = 30_000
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
    reasons = [
        f"- Inconclusive: {_text(each.variant + wording.where(each))}: {_text(each.reason)}"
        for each in result.comparisons
        if each.verdict == "inconclusive" and len(result.comparisons) > 1 and result.status == "complete"
    ]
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


def _table(result: Result) -> list[str]:
    measured = {(case_id(each.case), each.metric, each.variant): each for each in result.measurements}
    compared = {(case_id(each.case), each.metric, each.variant): each for each in result.comparisons}
    several = len({metric for _, metric, _ in measured | compared}) > 1
    rows = []
    for key in measured | compared:
        level, comparison = measured.get(key), compared.get(key)
        rows.append(
            (
                _text(label(dict(key[0]))),
                _text(key[1]) if several else "",
                _text(key[2] + (f" ({label(level.config)})" if level and level.config else "")),
                _text(wording.level(level)) if level else "no value",
                wording.speedup(comparison) if comparison else "",
                f"**{comparison.verdict}**" if comparison else "baseline" if compared else "",
            )
        )
    if not rows:
        return []
    headers = ("Case", "Metric", "Variant", "Median", "Speedup (95%)", "Verdict")
    rules = (":--", ":--", ":--", "--:", "--:", ":--")
    used = [place for place in range(len(headers)) if any(row[place] for row in rows)]
    lines = ["| " + " | ".join(row[place] for place in used) + " |" for row in (headers, rules, *rows)]
    lines = _fitted(lines, _TABLE_CHARACTERS)
    if len(rows) < _FOLDED_FROM:
        return lines
    return [f"<details><summary>{count(len(rows), 'row')}</summary>", "", *lines, "", "</details>"]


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
