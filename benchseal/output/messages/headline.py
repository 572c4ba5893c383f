"""The one sentence that closes a complete run. It never picks out the best case alone."""

from collections import Counter
from collections.abc import Sequence

from benchseal.output.messages import wording
from benchseal.schemas.result import ClaimResult, Comparison, Measurement, Overall, Result, better_word


def headline(
    measurements: Sequence[Measurement],
    comparisons: Sequence[Comparison],
    overall: Sequence[Overall],
    claims: Sequence[ClaimResult],
) -> str:
    """Sum up a complete run in one sentence."""
    if not comparisons:
        return _uncompared(measurements)
    if comparisons[0].verdict == "unchanged":
        variants = ", ".join(dict.fromkeys(each.variant for each in comparisons))
        return f"{variants} is unchanged: {comparisons[0].reason}, so nothing was measured"
    compared = _compared(comparisons)
    sentence = _gate(measurements, compared, claims) or (
        _one(compared[0]) if len(compared) == 1 else _several(compared, overall)
    )
    if any(each.slowdown_accepted for each in claims):
        sentence += "; a commit accepts the slowdown"
    complaints = {who: line for each in comparisons for who, line in each.stderr.items()}
    return sentence + "".join(
        f'; only {who} wrote to stderr: "{line}"' for who, line in list(complaints.items())[:2]
    )


def unbounded_gates(result: Result) -> list[str]:
    """Return a sentence for each claim that fails only because it cannot rule out a large loss."""
    otherwise = result.failing_claims("refuted")
    return [
        f"The gate fails: it cannot rule out that {claim.variant} is over {claim.bound * 100:g}% worse in "
        f"{claim.metric}. Give it more time, or a quieter machine."
        for claim in result.failing_claims("unbounded")
        if claim not in otherwise
    ]


def headline_comparison(result: Result) -> Comparison | None:
    """Return the comparison whose verdict and reason a complete run's headline gives, if there is one."""
    compared = _compared(result.comparisons)
    if len(compared) == 1 and not _gate(result.measurements, compared, result.claims):
        return compared[0]
    return None


def _compared(comparisons: Sequence[Comparison]) -> Sequence[Comparison]:
    """Leave out the benchmarks that only one variant has, unless there are no others."""
    return [each for each in comparisons if each.reason_code != "added"] or comparisons


def _uncompared(measurements: Sequence[Measurement]) -> str:
    """Sum up a run that has no comparison."""
    if len(measurements) == 1:
        (only,) = measurements
        return (
            f"{only.variant}: median {only.metric} {wording.format_median(only)}; nothing to compare it with"
        )
    if measurements:
        return f"{len(measurements)} series measured; nothing to compare them with"
    return "every phase completed; there are no samples to judge"


def _gate(
    measurements: Sequence[Measurement], comparisons: Sequence[Comparison], claims: Sequence[ClaimResult]
) -> str | None:
    """Word the loss that a gate cannot rule out, if nothing refutes or blocks the gate."""
    if any(each.blocked or each.status == "refuted" for each in claims):
        return None
    gates = [(each.worst, each) for each in claims if each.no_worse_than is not None and each.worst]
    if not gates:
        return None
    worst, gate = min(gates, key=lambda pair: pair[0] / pair[1].threshold)
    lower = all(each.better == "lower" for each in measurements if each.metric == gate.metric)
    loss, allowed = 1 / worst - 1 if lower else 1 - worst, f"{(gate.no_worse_than or 0) * 100:g}%"
    kind = "a slowdown" if better_word(gate.unit) == "faster" else f"a loss in {gate.metric}"
    if gate.status == "undecided" and worst < gate.threshold:
        return (
            f"this run could have missed {kind} of up to {loss:,.1%} in {gate.variant}, "
            f"so the gate of {allowed} is undecided"
        )
    if all(each.status == "holds" and not each.slowdown_accepted for each in claims) and any(
        each.verdict == "slower" for each in comparisons
    ):
        return f"the gate of {allowed} holds: {gate.variant} has {kind} of at most {max(loss, 0):.1%}"
    return None


def _direction(row: Comparison | Overall) -> str:
    """Return a verdict's word, with the metric if that is no speed."""
    return wording.verdict_word(row) + ("" if better_word(row.unit) == "faster" else f" in {row.metric}")


def _agreement(comparisons: Sequence[Comparison]) -> str:
    """Say whether the replicates agree on the size of each difference."""
    for each in comparisons:
        a, b = each.replicates["a"], each.replicates["b"]
        if max(a.low or 0, b.low or 0) > min(a.high or 0, b.high or 0):
            return "; the replicates agree on that, but not on its size"
    return "; both replicates agree"


def _finding(row: Comparison | Overall) -> str:
    """Word a row that has a verdict. A loss is given as a factor above 1 too."""
    centre, low, high = (each or 1 for each in (row.speedup, row.low, row.high))
    if row.verdict == "equivalent":
        return f"{row.variant} is equivalent to {row.baseline} ({wording.interval(row)})"
    figure, span = wording.factor(
        *((1 / centre, 1 / high, 1 / low) if row.verdict == "slower" else (centre, low, high))
    )
    return f"{row.variant} is {figure} {_direction(row)} ({span})"


def _one(row: Comparison) -> str:
    """Sum up a run with one comparison."""
    if row.verdict == "inconclusive":
        return f"{row.variant} against {row.baseline} is inconclusive: {row.reason}"
    return _finding(row) + _agreement([row])


def _several(comparisons: Sequence[Comparison], overall: Sequence[Overall]) -> str:
    """Sum up a run with several comparisons: their range if they agree, or else a tally and the worst."""
    first = comparisons[0]
    alike = len({(each.variant, each.metric, each.verdict) for each in comparisons}) == 1
    if alike and first.verdict in ("faster", "slower"):
        factors = sorted(
            (each.speedup or 1) ** (1 if first.verdict == "faster" else -1) for each in comparisons
        )
        return (
            f"{first.variant} is {wording.ratio(factors[0])}× to {wording.ratio(factors[-1])}× "
            f"{_direction(first)} across {len(comparisons)} cases{_agreement(comparisons)}"
        )
    tally = Counter(map(wording.verdict_word, comparisons)).most_common()
    sentence = f"of {len(comparisons)} comparisons with {first.baseline}: " + ", ".join(
        f"{number} {verdict}" for verdict, number in tally
    )
    if losses := [each for each in comparisons if each.verdict == "slower"]:
        worst = min(losses, key=lambda each: each.speedup or 1)
        sentence += f"; {'at worst, ' if len(losses) > 1 else ''}{_finding(worst)}{wording.where(worst)}"
    if len(overall) == 1 and overall[0].verdict != "inconclusive":
        sentence += f"; overall, {_finding(overall[0])}"
    return sentence
