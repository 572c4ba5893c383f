"""The report's section on an optimisation loop: a chart of its tries, and their list."""

from markupsafe import Markup

from benchseal.core.loop_rules import Gain
from benchseal.output.messages import loop as messages
from benchseal.output.pages import Curve, Marker, Scale, linear_scale, log_scale, time_chart
from benchseal.output.report.markup import badge, fill, fold, join, more, note, short, table
from benchseal.schemas.loop import LOOP, LoopRecord, Try

_TONES = {"keep": "good", "discard": "muted", "undecided": "warn", "invalid": "bad"}
_MOST_LISTED, _SHOWN_OPEN = 300, 30
_LOWEST = 0.5  # a try that is slower than this lies on the chart's edge


def loop_html(loop: LoopRecord) -> Markup:
    """Draw every try, and list them. Of very many, the list has the kept ones and the latest."""
    latest = len(loop.tries) - _MOST_LISTED
    listed = [each for each in loop.tries if each.decision == "keep" or each.number > latest]
    rows = [
        (
            each.number,
            short(each.message),
            badge(each.decision, _TONES[each.decision]),
            short(each.reason, 300),
        )
        for each in listed
    ]
    listing = table(("Try", "Edit", "Decision", "Why"), rows, right=["Try"])
    listing += more(len(loop.tries) - len(listed), "tries", LOOP)
    return join(
        [
            fill("<p>{}.</p>", messages.tally(loop)),
            _chart(loop) if loop.tries else "",
            fold("Every try", listing, shown=len(listed) <= _SHOWN_OPEN) if loop.tries else "",
        ]
    )


def _chart(loop: LoopRecord) -> Markup:
    """Draw each try against the first version, by multiplying the speedups of the kept ones."""
    level, steps, markers = 1.0, [(0.0, 1.0)], []
    for each in loop.tries:
        value = each.speedup and level * each.speedup
        markers.append(Marker(each.number, _label(each, loop), _TONES[each.decision], value))
        if value and each.decision == "keep":
            steps += [(each.number, level), (each.number, level := value)]
    end = len(loop.tries) + 0.5
    values = [1.0, *(max(each.value, _LOWEST) for each in markers if each.value)]
    ticks = linear_scale(0, max(end, 5)).labels
    chart = time_chart(
        "Speedup over the first version, by try",
        [Curve("kept version", [*steps, (end, level)])],
        markers=markers,
        x=Scale(0, end, labels=tuple(each for each in ticks if each[0] <= end)),
        y=log_scale(min(values) / 1.02, max(values) * 1.02, label=lambda value: f"{value:g}×"),
        height=200,
    )
    keys = join((fill('<span class="key {}">{}</span>', tone, word) for word, tone in _TONES.items()), " ")
    caution = (
        "These figures chose the edits, so they flatter them. The result above was measured afresh. "
        "A try with no figure is a stroke on the axis."
    )
    return join([fill('<p class="note legend">{}</p>', keys), chart, note(caution)])


def _label(attempt: Try, loop: LoopRecord) -> str:
    gain = attempt.speedup and messages.change(Gain(attempt.speedup, attempt.low, attempt.high), loop)
    outcome = f"{attempt.decision}: {gain or attempt.reason_code}"
    return f"Try {attempt.number}, {outcome}. {short(attempt.message, 80)}"
