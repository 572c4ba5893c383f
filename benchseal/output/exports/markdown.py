"""A result as Markdown for a pull request."""

import re
from collections.abc import Iterator, Sequence

from benchseal.output.messages import fairness, wording
from benchseal.output.messages.lockstep_and_layouts import mode_notes
from benchseal.output.pages.markdown import escaped, one_line
from benchseal.output.report import failures, forest, ranking, settings
from benchseal.output.report.markup import short
from benchseal.output.result_table import (
    DEFAULT_OPTIONS,
    TableOptions,
    TableRow,
    inconclusive_reasons,
    table_rows,
)
from benchseal.output.shown_result import is_cpu_time, shown_result
from benchseal.schemas.result import Comparison, Result
from benchseal.store.reader import RunReader
from benchseal.text import count, duration

# GitHub refuses a comment of over 65,536 characters. These are the most for each part.
_TABLE_CHARACTERS = 18_000
_LIST_CHARACTERS = 4_000
_SETTINGS_CHARACTERS = 8_000
_LONGEST_TEXT = 600
_OPEN_SETTINGS = 8  # rows
_FOLDED_FROM = 21  # rows
_MOST_EXPLANATIONS, _MOST_FUNCTIONS = 3, 5
_REFERENCE = re.compile(r"[@#](?=\w)")


def _text(value: object) -> str:
    """Escape and shorten a text. A word joiner keeps GitHub from notifying anybody of @name and #12."""
    line = one_line(value)
    line = line if len(line) <= _LONGEST_TEXT else line[:_LONGEST_TEXT] + "…"
    return _REFERENCE.sub(r"\g<0>&#8288;", escaped(line))


def _cut_to_fit(lines: Sequence[str], characters: int, where: str = "result.json") -> list[str]:
    """Keep the lines that fit in `characters`, and say `where` the others are."""
    for place, line in enumerate(lines):
        if (characters := characters - len(line) - 1) < 0:
            return [*lines[:place], "", f"{len(lines) - place:,} more are in {where}."]
    return list(lines)


def _folded(title: str, lines: Sequence[str]) -> list[str]:
    """Wrap lines in a section that is closed until it is clicked."""
    return [f"<details><summary>{title}</summary>", "", *lines, "", "</details>"]


def markdown(result: Result, contents: RunReader | None = None, view: TableOptions = DEFAULT_OPTIONS) -> str:
    """Return the verdict, the claims, the caveats and the table, short enough for one GitHub comment."""
    result = shown_result(result, contents)
    claims = [
        f"- Claim **{ranking.claim_verdict(each)[0]}**: {_text(each.statement)}; {_text(each.reason)}"
        for each in result.claims
    ]
    failed = [
        f"- **Failed**: {_text(each.first.variant)}, {each.extent}, {_text(each.place)}"
        + (f": {_text(each.first.error)}" if each.first.error else "")
        for each in (failures.failures(contents) if contents else ())
    ]
    checks = [f"- **{each.title}**: {_text(each.text)}" for each in fairness.lines(result)]
    warnings = [f"- **Warning**: {_text(each.message)}" for each in result.warnings]
    reasons = [f"- {_text(reason)}" for reason in (*mode_notes(result), *inconclusive_reasons(result))]
    parts = [
        [f"### benchseal: {_text(result.name)}"],
        [f"**Result: {_text(result.summary)}.**"],
        [f"Error: {_text(result.error)}"] if result.error else [],
        _cut_to_fit(checks, _LIST_CHARACTERS),
        _cut_to_fit(claims, _LIST_CHARACTERS),
        _table(result, view),
        _explanations(result) if result.explanations else [],
        _cut_to_fit(failed, _LIST_CHARACTERS, "samples.jsonl"),
        *(
            _cut_to_fit(lines, _LIST_CHARACTERS)
            for lines in (warnings, reasons, list(_notes_on_the_record(result)))
        ),
        _settings(contents) if contents else [],
        [_footer(result)],
    ]
    return "\n\n".join("\n".join(part) for part in parts if part) + "\n"


def _cells(result: Result, row: TableRow, is_best: bool) -> tuple[str, ...]:
    """Return the cells of one row of the table, as Markdown."""
    behind = row.behind
    speedup, verdict = row.speedup, f"**{row.verdict}**" if row.tone in ("good", "bad") else row.verdict
    if behind and speedup and ranking.disqualified(behind):
        speedup = f"~~{wording.centre(behind)}~~"
    if behind and (means := forest.means_of(result, behind)):
        speedup += f"; means {wording.speedup(means.estimate)}"
    quoted = "".join(f". {_text(line)}" for line in (forest.complaints(behind) if behind else ()))
    names = map(_text, (row.case, row.metric, row.variant, row.median))
    if is_best:
        verdict += ", ★ best"
    return (*names, speedup, verdict + quoted)


def _losses(table: Sequence[TableRow]) -> list[int]:
    """Pick the rows that must stay in sight. Each variant's worst comes before anybody's second."""
    kinds: dict[tuple[str, str, str], list[tuple[float, int]]] = {}
    for place, each in enumerate(row.behind for row in table):
        if isinstance(each, Comparison) and (
            each.verdict == "slower" or ranking.disqualified(each) or each.stderr
        ):
            kinds.setdefault((each.variant, each.metric, each.verdict), []).append(
                (ranking.loss(each), place)
            )
    ranked = sorted((turn, *found) for kind in kinds.values() for turn, found in enumerate(sorted(kind)))
    return [place for *_, place in ranked]


def _table(result: Result, view: TableOptions) -> list[str]:
    """Return the table of results. A long one is folded, with its overall rows and losses in sight."""
    if not (table := table_rows(result, view)):
        return []
    metrics = {each.metric for each in result.measurements} | {each.metric for each in result.comparisons}
    best, baseline = ranking.best(result), result.comparisons[0].baseline if result.comparisons else ""
    rows = []
    for row in table:
        leader = best.get((row.case, row.metric or min(metrics)))
        is_best = leader is not None and leader.is_only(row.behind.variant if row.behind else baseline)
        rows.append(_cells(result, row, is_best))
    one_metric = len(metrics) == 1 and not any(map(is_cpu_time, result.measurements))
    median = f"Median {_text(min(metrics))}" if one_metric else "Median"
    headers = ("Case", "Metric", "Variant", median, "Speedup (95%)", "Verdict")
    rules = (":--", ":--", ":--", "--:", "--:", ":--")
    used = [place for place in range(len(headers)) if place == 3 or any(row[place] for row in rows)]
    lines = ["| " + " | ".join(row[place] for place in used) + " |" for row in (headers, rules, *rows)]
    if len(rows) < _FOLDED_FROM:
        return _cut_to_fit(lines, _TABLE_CHARACTERS)
    leading = [*range(min(len(result.overall), _FOLDED_FROM // 4)), *_losses(table)]
    top = [*lines[:2], *(lines[place + 2] for place in leading)] if leading else []
    room = min(_LIST_CHARACTERS, sum(len(line) + 1 for line in top[: _FOLDED_FROM + 1]))
    top = _cut_to_fit(top, room, "the table below")
    about = f"All {count(len(rows), 'row')}, of {_text(', '.join(sorted(metrics)))}:"
    whole = _folded("The table", _cut_to_fit(lines, _TABLE_CHARACTERS))
    if top:
        top.append("")
    return [*top, about, "", *whole]


def _explanations(result: Result) -> list[str]:
    """Return the functions whose time changed most, for the largest explanations."""
    from benchseal.output.messages import explanations

    lines, shown = [], explanations.largest_explanations(result, _MOST_EXPLANATIONS)
    for each in shown:
        title, overview = explanations.title(each), explanations.overview(each)
        lines += [f"**Where the time changed: {_text(title)}.** {_text(overview)}", ""]
        rows = [
            f"| {_text(short(row.name, 100))} | {duration(row.baseline_seconds)} "
            f"| {explanations.signed(row.change_seconds)} ({explanations.interval(row)}) "
            f"| {_text(explanations.remark(row))} |"
            for row in explanations.largest_changes(each, _MOST_FUNCTIONS)
        ]
        if rows:
            lines += ["| Function | Before | Change (95%) | |", "| :-- | --: | --: | :-- |", *rows, ""]
        left = len(each.functions) - len(rows)
        notes = [f"The report has {count(left, 'more function')}."] * bool(left)
        lines += [" ".join(map(_text, [*notes, *explanations.notes(each, result)])), ""]
    if left := len(result.explanations) - len(shown):
        lines += [f"The report has {count(left, 'more explanation')}.", ""]
    return _cut_to_fit(lines[:-1], _LIST_CHARACTERS)


def _settings(contents: RunReader) -> list[str]:
    """Return the table of the variants' settings."""
    found = settings.settings(contents)
    rows = [
        (
            key,
            _text(name),
            " ".join(f"**{_text(words)}**" if differs else _text(words) for words, differs in pieces)
            or "*not set*",
        )
        for key, values in found.differing.items()
        for name, pieces in values.items()
    ]
    rows += [(key, "*all*", _text(value)) for key, value in found.shared.items()]
    if not rows:
        return []
    lines = ["| Setting | Variant | Value |", "| :-- | :-- | :-- |"]
    lines += [f"| {_text(key)} | {name} | {value} |" for key, name, value in rows]
    lines = _cut_to_fit(lines, _SETTINGS_CHARACTERS, "campaign.json")
    if found.omitted:
        lines += ["", f"{found.omitted:,} more variants and settings are in campaign.json."]
    title = "What was compared" + (", with the differences in bold" if found.differing else "")
    return [f"{title}:", "", *lines] if len(rows) <= _OPEN_SETTINGS else _folded(title, lines)


def _notes_on_the_record(result: Result) -> Iterator[str]:
    """Word what a reader of the table alone would miss."""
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
                f"It showed {wording.shown_speedup(each, failed, '~~')} in {_text(each.metric)} "
                f"for {_text(each.variant + wording.where(each))} over {count(failed.blocks, 'block')}."
            )


def _footer(result: Result) -> str:
    """Return the last line, which identifies the run."""
    facts = [
        f"Run {result.run_id}",
        result.freeze_sha256 and f"freeze {result.freeze_sha256[:16]}",
        f"margin {result.margin * 100:g}%",
        f"{duration(result.budget.spent_seconds)} spent",
        result.machine and result.machine.hardware,
    ]
    return _text(" · ".join(fact for fact in facts if fact))
