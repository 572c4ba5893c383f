"""A bisection's progress and its outcome, in words."""

from collections.abc import Sequence

import numpy as np

from benchseal.bisect.records import Change, Culprit, Obstacle, Range, Skipped, Taken
from benchseal.bisect.strategy import Search
from benchseal.bisect.template import variant_name as short
from benchseal.output.messages import wording
from benchseal.output.result import better_word
from benchseal.text import count, duration

_LIKELY = 0.9  # of the belief, which the suspects hold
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


def of_run(taken: Taken) -> str:
    order = taken.order
    said = [
        f"{short(commit)} "
        + (
            wording.centre(row)
            if order.role == "probe"
            else f"{wording.speedup(row)} {wording.verdict_word(row)}"
        )
        for commit, row in taken.comparisons.items()
    ]
    said += [f"{short(each)} timed out" for each in taken.timed_out if each not in taken.comparisons]
    said += [f"{short(each.commit)} is skipped ({each.reason_code})" for each in taken.faults]
    return f"{order.role:<14} against {short(order.commits[0])}: {', '.join(said) or 'no figures'}"


def of_fault(fault: Skipped) -> str:
    """Its first two lines, which hold the cause."""
    name = short(fault.commit)
    said = fault.reason.removeprefix("pilot failed: ").replace(f"{name} (commit {name})", "it")
    return " ".join(said.splitlines()[:2])[:300]


def of_belief(search: Search, line: Sequence[str], spent: float) -> str:
    chances = search.belief.chances
    past = np.sort(chances)[::-1].cumsum()
    best, likely = int(chances.argmax()), int(np.searchsorted(past, _LIKELY * past[-1])) + 1
    lead = f"{short(line[best])} is the suspect" if likely == 1 else f"{likely:,} commits are suspects"
    return f"{'':<14} {lead}, after {duration(spent)}"


def of_merge(commit: str, branch: Sequence[str]) -> str:
    return f"{short(commit)} is a merge. Looking at the {count(len(branch) - 1, 'commit')} of its branch."


def of_change(change: Change) -> str:
    if change.speedup is None:
        bound = (
            f"below {wording.ratio(change.high)}×"
            if change.high
            else f"above {wording.ratio(change.low or 1)}×"
        )
        return f"{bound}, since {short(change.timed_out or '')} timed out"
    return "{} ({})".format(*wording.factor(change.speedup, change.low, change.high))


def of_direction(sign: int, unit: str) -> str:
    if unit and better_word(unit) != "faster":
        return "worse" if sign > 0 else "better"
    return "slower" if sign > 0 else "faster"


def of_culprit(culprit: Culprit, word: str) -> str:
    merged = f", merged by {short(culprit.merged_by)}," if culprit.merged_by else ""
    return (
        f"{short(culprit.commit)} ({culprit.title}){merged} is {word} than its parent: {of_change(culprit)}."
    )


def of_range(span: Range, lead: str) -> str:
    commits = count(len(span.commits), "commit")
    return f"{lead} in {short(span.good)}..{short(span.bad)} ({commits}). {span.reason}"
