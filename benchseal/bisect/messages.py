"""The wording of a bisection's progress and outcome."""

from collections.abc import Sequence

import numpy as np

from benchseal.bisect.records import CommitRange, Culprit, MeasuredChange, Obstacle, RunOutcome, SkippedCommit
from benchseal.bisect.strategy import Strategy
from benchseal.bisect.template import variant_name as short
from benchseal.output.messages import wording
from benchseal.output.messages.changes import Scale
from benchseal.schemas.result import Comparison, better_word
from benchseal.text import count, duration

# The suspects are the likeliest commits that together hold this share of the probability.
_SUSPECTS_SHARE = 0.9
OBSTACLES: dict[Obstacle, str] = {
    "skipped": "The commits that would narrow it cannot be measured. Mend their build or command, if that "
    "can be done from outside the checkout.",
    "gradual": "No one commit makes a step beyond the margin: the change comes by degrees. A smaller "
    "margin looks for smaller steps.",
    "layout": "The speed goes up and down between its commits, as code layout makes it do, and no step "
    "stands clear of that. Count instructions, or build so that benchseal can vary the layout.",
    "noise": "No commit could be shown to differ from its parent by more than the margin. Try a quieter "
    "machine, or a smaller margin.",
    "budget": "The budget ran out. Run the same bisection with a larger one, and it goes on from here.",
    "not-searched": "Only its ends were compared.",
}


def describe_run(outcome: RunOutcome) -> str:
    """Return the progress line for one run: how each commit compared with the baseline."""
    request = outcome.order
    text = [
        f"{short(commit)} {_describe_row(row, is_probe=request.role == 'probe')}"
        for commit, row in outcome.comparisons.items()
    ]
    text += [f"{short(each)} timed out" for each in outcome.timed_out if each not in outcome.comparisons]
    text += [f"{short(each.commit)} is skipped ({each.reason_code})" for each in outcome.faults]
    return f"{request.role:<14} against {short(request.commits[0])}: {', '.join(text) or 'no figures'}"


def _describe_row(row: Comparison, *, is_probe: bool) -> str:
    """Word one commit's change. A probe is too short for an interval or a verdict."""
    if is_probe:
        return Scale(row.unit).change(row.speedup)
    return wording.change(row) + ("" if row.verdict in ("faster", "slower") else f", {row.verdict}")


def describe_skipped(fault: SkippedCommit) -> str:
    """Return why a commit was skipped: the first two lines of its error, which hold the cause."""

    return " ".join(fault.reason.splitlines()[:2])[:300]


def describe_suspects(strategy: Strategy, line: Sequence[str], spent: float) -> str:
    """Return the progress line that says how many commits are still suspects."""
    probabilities = strategy.posterior.probabilities
    cumulative = np.sort(probabilities)[::-1].cumsum()
    best, likely = (
        int(probabilities.argmax()),
        int(np.searchsorted(cumulative, _SUSPECTS_SHARE * cumulative[-1])) + 1,
    )
    lead = f"{short(line[best])} is the suspect" if likely == 1 else f"{likely:,} commits are suspects"
    return f"{'':<14} {lead}, after {duration(spent)}"


def describe_merge(commit: str, branch: Sequence[str]) -> str:
    """Return the progress line for entering the branch that a merge brought in."""
    return f"{short(commit)} is a merge. Looking at the {count(len(branch) - 1, 'commit')} of its branch."


def describe_change(change: MeasuredChange, unit: str, than: str = "") -> str:
    """Word a change with its interval, or its bound where one commit timed out.

    `than` follows its direction, as in "10% slower than its parent (7% to 13%)".
    """
    scale = Scale(unit or "s")
    if change.speedup is None:
        bound = scale.bound(change.high or change.low or 1)
        return f"at least {bound}{than}, since {short(change.timed_out or '')} timed out"
    return than.join(scale.parts(change.speedup, change.low, change.high))


def direction_word(sign: int, unit: str) -> str:
    """Return the word for a loss (`sign` above 0) or a gain, such as "slower" or "better"."""
    if unit and better_word(unit) != "faster":
        return "worse" if sign > 0 else "better"
    return "slower" if sign > 0 else "faster"


def describe_culprit(culprit: Culprit, unit: str) -> str:
    """Return the sentence that names a culprit."""
    merged = f", merged by {short(culprit.merged_by)}," if culprit.merged_by else ""
    change = describe_change(culprit, unit, " than its parent")
    accepted = dict.fromkeys(each.check for each in culprit.fairness if each.status == "accepted")
    also = f" It also fails the {' and the '.join(accepted)} check." if accepted else ""
    return f"{short(culprit.commit)} ({culprit.title}){merged} is {change}.{also}"


def describe_range(span: CommitRange, lead: str) -> str:
    """Return the sentences that give a range of commits, and why it could not be narrowed."""
    commits = count(len(span.commits), "commit")
    return f"{lead} in {short(span.good)}..{short(span.bad)} ({commits}). {span.reason}"
