"""The lines that word a result's `loads` and `agreement`."""

from collections.abc import Iterator, Sequence

from benchseal.schemas.result import Agreement, Result
from benchseal.text import count, label


def percent(share: float) -> str:
    """Format a share rounded down, so that only all is 100%, and nothing short of a bar seems to reach it."""
    return f"{int(share * 1000 + 1e-9) / 10:g}%"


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
