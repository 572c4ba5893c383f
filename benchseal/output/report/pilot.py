"""What the pilot tried, and how long the replicates then ran."""

import json
import math
from collections.abc import Sequence

from markupsafe import Markup

from benchseal.core.plan import StoppingRule
from benchseal.output.report import stopping
from benchseal.output.report.markup import aside, badge, fill, fold, join, more, note, plot, short, table
from benchseal.schemas import documents
from benchseal.schemas.documents import Sizing, TriedConfig, Tuning
from benchseal.store.reader import RunReader
from benchseal.text import count, duration, label, quantity

_MOST_TUNINGS = 60
_MOST_CONTENDERS = 16
_MOST_CASES = 100
_MOST_LINES = 200
_RANKING = (
    "Each figure is set against the chosen one's in the passes that they shared, which takes drift out."
)
_FATES = {"slower": "not chosen"}


def pilot_html(contents: RunReader) -> Markup:
    """Show what the pilot tuned and planned, or what a harness selected."""
    parts = []
    if report := contents.pilot:
        rule = stopping.rule_of(contents)
        task = "learns what a block costs" if rule else "sets the number of blocks"
        chooses = "chooses configurations and " if report.tuning else ""
        did = f"The pilot {chooses}{task}. " if report.sizing else ""
        parts.append(note(f"{did}The pilot's samples enter no verdict." if report.tuning or did else ""))
        parts += [_tuning_html(each, shown=len(report.tuning) <= 4) for each in report.tuning[:_MOST_TUNINGS]]
        parts.append(more(len(report.tuning) - _MOST_TUNINGS, "choices", documents.PILOT))
        parts.append(note(_RANKING if report.tuning else ""))
        parts.append(
            _stops_html(contents, rule, report.sizing[:_MOST_CASES])
            if rule
            else _planned_blocks_html(report.sizing)
        )
        parts.append(more(len(report.sizing) - _MOST_CASES, "cases", documents.PILOT))
    if contents.selection and not contents.pilot:
        lines = json.dumps(contents.selection, indent=2, ensure_ascii=False).splitlines()
        body = fill("<pre>{}</pre>", "\n".join(short(line) for line in lines[:_MOST_LINES]))
        body += more(len(lines) - _MOST_LINES, "lines", documents.SELECTION)
        parts.append(fold("What the harness's own pilot selected", body, shown=len(lines) <= 20))
    return join(parts)


def _stops_html(contents: RunReader, rule: StoppingRule, sizing: Sequence[Sizing]) -> Markup:
    """State the stopping rule, and tabulate where each replicate stopped."""
    replicates = [stopping.Stops(contents, rule, name) for name in "ab"]
    rows = [
        (
            short(label(each.case)),
            f"{each.pilot_blocks:,}",
            duration(each.block_seconds),
            *(join([blocks, aside(where)]) for blocks, where in (one.of(each.case) for one in replicates)),
        )
        for each in sizing
    ]
    headers = ("Case", "Pilot blocks", "Time a block", "a stopped at", "b stopped at")
    return fill(
        '<h3>When the replicates stopped</h3><p class="rule">{}</p>{}{}',
        stopping.rule_words(contents, rule),
        table(headers, rows),
        note(stopping.ended_words(contents)),
    )


def _planned_blocks_html(sizing: Sequence[Sizing]) -> Markup:
    """Tabulate the blocks that were planned, for a run with no stopping rule."""
    figures = ("Pilot blocks", "Noise", "Time a block", "Blocks wanted", "Blocks planned")
    return table(("Case", *figures), map(_planned_blocks_row, sizing[:_MOST_CASES]), figures)


def _planned_blocks_row(each: Sizing) -> tuple[str, ...]:
    """Return one case's row of planned blocks."""
    return (
        short(label(each.case)),
        f"{each.pilot_blocks:,}",
        f"{math.expm1(min(each.noise, 20)):.1%}" if each.noise else "",
        duration(each.block_seconds),
        f"{each.wanted_blocks:,}" if each.wanted_blocks else "",
        f"{each.blocks:,}",
    )


def _tuning_html(tuning: Tuning, *, shown: bool) -> Markup:
    """Tabulate the configurations that one variant tried."""
    listed = tuning.contenders[:_MOST_CONTENDERS]
    longest = max((each.value or 0 for each in listed), default=0)

    def bar(each: TriedConfig) -> Markup:
        if not each.value:
            return Markup()
        style = "good" if each.fate == "selected" else "muted"
        return plot(
            f'<rect class="bar {style}" y="5" height="11" width="{100 * each.value / longest:.1f}%"/>', 18
        )

    rows = [
        (
            join([short(label(each.config)) or "as given", aside(short(each.error or "", 300), "bad")]),
            badge(_FATES.get(each.fate, each.fate)),
            quantity(each.value, tuning.unit) if each.value else "",
            bar(each),
            each.trials,
        )
        for each in listed
    ]
    median = f"Typical {tuning.metric}"
    body = table(("Configuration", "Outcome", median, "", "Trials"), rows, (median, "Trials"))
    body += more(len(tuning.contenders) - len(listed), "configurations", documents.PILOT)
    chosen = next((label(each.config) for each in tuning.contenders if each.fate == "selected"), "none")
    title = fill(
        '{} <span class="muted">chose {} from {}</span>',
        short(tuning.variant) + (f" at {short(label(tuning.case))}" if tuning.case else ""),
        short(chosen),
        count(len(tuning.contenders), "configuration"),
    )
    return fold(title, body, shown=shown)
