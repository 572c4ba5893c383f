"""The lines that word a result's capacities, `loads` and `agreement`."""

from collections.abc import Iterator, Sequence

from benchseal.core.capacity import CAPACITY
from benchseal.output.messages import wording
from benchseal.schemas.result import Agreement, Comparison, Measurement, Result
from benchseal.text import count, label


def percent(share: float) -> str:
    """Format a share rounded down, so that only all is 100%, and nothing short of a bar seems to reach it."""
    return f"{int(share * 1000 + 1e-9) / 10:g}%"


def _rate(rate: float) -> str:
    return f"{rate:.3g}" if rate < 100 else f"{rate:,.0f}"


def own_capacity(level: Measurement) -> str | None:
    """Word one variant's capacity, or why it is only a bound. Return None for any other metric."""
    if (level.metric, level.unit) != (CAPACITY, "requests/s"):
        return None
    name, where = wording.quoted(level.variant), wording.where(level)
    low, median, high = (_rate(each or level.median) for each in (level.low, level.median, level.high))
    match level.bound:
        case "at-least":
            return (
                f"{name} sustains at least {low} requests a second{where}, and the client could send no more"
            )
        case "at-most":
            return f"{name} met the limits at no rate{where}, so it sustains under {high} requests a second"
        case "unknown":
            return f"{name} met the limits at no rate in some trials{where}, and at every rate in others"
    return f"{name} sustains {median} requests a second{where} ({low} to {high})"


def capacity_sentence(result: Result, row: Comparison) -> str | None:
    """Word a comparison of capacities. Return None for any other metric, and for one that does not count."""
    levels = {
        each.variant: each
        for each in result.measurements
        if (each.case, each.metric) == (row.case, row.metric)
    }
    theirs, ours = levels.get(row.variant), levels.get(row.baseline)
    if not (theirs and ours and own_capacity(theirs) and row.low) or wording.disqualified(row):
        return None
    if row.bound:
        return f"{own_capacity(theirs)}; {own_capacity(ours)}"
    variant, baseline = wording.quoted(row.variant), wording.quoted(row.baseline)
    rates = f"{_rate(theirs.median)} against {_rate(ours.median)} requests a second"
    if row.verdict == "inconclusive":
        return f"{variant} against {baseline} is inconclusive{wording.where(row)}, at {rates}"
    if row.verdict == "equivalent":
        margin = f"to within {result.margin * 100:g}%"
        return f"{variant} sustains the same rate as {baseline}{wording.where(row)}, {margin}: {rates}"
    centre, low, high = (f"{each:.2f}" for each in (row.speedup, row.low, row.high))
    return f"{variant} sustains {centre}× ({low}–{high}) the rate of {baseline}{wording.where(row)}: {rates}"


def load_lines(result: Result) -> Iterator[str]:
    """Yield the lines on agreement and cache hits, for the terminal and the Markdown."""
    for variant in dict.fromkeys(each.variant for each in result.agreement):
        yield _agreement_line([each for each in result.agreement if each.variant == variant])
    hits: dict[str, list[float]] = {}
    for row in (each for each in result.loads if each.cached_share is not None):
        hits.setdefault(row.variant, []).append(row.cached_share or 0)
    if any(map(any, hits.values())):
        spans = {name: dict.fromkeys(map(percent, (min(each), max(each)))) for name, each in hits.items()}
        listed = ", ".join(f"{name} {' to '.join(span)}" for name, span in spans.items())
        yield f"Prompt tokens that the server found in its cache: {listed}."


def _agreement_line(rows: Sequence[Agreement]) -> str:
    """Say on what share of the requests one variant's replies were the baseline's."""
    first, compared = rows[0], sum(each.compared for each in rows)
    line = (
        f"Answers: {first.variant} and {first.baseline} agree on "
        f"{percent(sum(each.same for each in rows) / compared)} of {count(compared, 'request')}"
    )
    if len({each.share for each in rows}) > 1:
        worst = min(rows, key=lambda each: each.share)
        line += f" ({percent(worst.share)} at {label(worst.case)})"
    if repeated := sum(each.baseline_compared for each in rows):
        own = percent(sum(each.baseline_same for each in rows) / repeated)
        line += f"; {first.baseline} agrees with itself on {own} of {repeated:,}"
    return f"{line}."
