"""The sentences of an optimisation loop."""

from collections import Counter
from collections.abc import Sequence

from benchseal.core.loop_rules import Gain
from benchseal.output.messages import fairness, wording
from benchseal.output.messages.warning_groups import not_checked_line
from benchseal.schemas.loop import FIRST, LoopRecord
from benchseal.schemas.result import Comparison, Overall, Result
from benchseal.text import some

_REASONS = {
    "confirmed": "It is {change}, on fresh samples.",
    "slower": "It is {change}.",
    "no-gain": "No gain: {change}.",
    "small-gain": "It looks {change}, which is not surely more than {margin}. Add to it, and try again.",
    "too-noisy": "It looks {change}, but noise leaves that open. Try again, or add to it.",
    "partly-worse": "It makes a case or another metric worse, and overall is {change}.",
    "holdout-failed": "It is {change} on the visible cases, and fails on the held-out ones.",
}
_GUARDED = "It looks {change}, but the samples may mislead ({code}). Its confirmation's report says how."


def change(gain: Gain, loop: LoopRecord) -> str:
    """Word a speedup of the loop's metric, as in "10% faster (7% to 13%)"."""
    return wording.change_of(*gain, unit=loop.unit, better=loop.better)


def reason(code: str, gain: Gain, loop: LoopRecord) -> str:
    """Return the sentence for a decision that rests on a speedup."""
    words = {"change": change(gain, loop), "margin": f"{loop.margin * 100:g}%", "code": code}
    return _REASONS.get(code, _GUARDED).format(**words)


def notes(result: Result) -> list[str]:
    """Return a line for each accepted failure of a check, and one for all that was not checked."""
    unchecked = not_checked_line(result)
    return [*map(str, fairness.lines(result)), *([f"Not checked: {unchecked}"] if unchecked else [])]


def benchmark_changed(names: Sequence[str]) -> str:
    """Return the sentence for an edit to the files that a loop fixed."""
    return (
        f"{some(names)} changed, and the loop fixed it as part of the benchmark, its inputs or its checks. "
        "Put it back, or start a new loop."
    )


def tally(loop: LoopRecord) -> str:
    """Count a loop's tries by their decisions, as in "7 tries: 2 kept, 5 discarded"."""
    counts, total = Counter[str](each.decision for each in loop.tries), len(loop.tries)
    words = {"keep": "kept", "discard": "discarded", "undecided": "undecided", "invalid": "invalid"}
    parts = ", ".join(
        f"{counts[decision]:,} {word}" for decision, word in words.items() if decision in counts
    )
    return f"{total:,} {'try' if total == 1 else 'tries'}" + (f": {parts}" if parts else "")


def total(loop: LoopRecord, headline: Comparison | Overall | None, fault: str | None) -> str:
    """Return the answer of a finished loop."""
    if headline is None or headline.speedup is None:
        return f"The last kept version cannot be compared with the first. {fault or ''}".strip()
    if loop.kept == FIRST:
        return f"No edit was kept ({tally(loop)})."
    figure = change(Gain(headline.speedup, headline.low, headline.high), loop)
    doubt = ", which is not a sure gain" if headline.verdict in ("inconclusive", "equivalent") else ""
    return f"Try {loop.kept} against the first version, measured afresh: {figure}{doubt}. {tally(loop)}."
