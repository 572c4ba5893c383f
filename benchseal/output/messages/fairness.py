"""The wording of the fairness checks' findings.

A template takes its finding's details, and {variant}, {baseline} and {accept}, which says how to accept it.
"""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchseal.core.fairness import CHECKS, Finding
from benchseal.messages import Message
from benchseal.output.messages.advice import Advice
from benchseal.output.messages.wording import Tone
from benchseal.schemas.result import FairnessRow, Result
from benchseal.text import label, some

_CODE: dict[str, str] = {}

_INPUT: dict[str, str] = {}

_ANSWER: dict[str, str] = {}

_TIMING: dict[str, str] = {}

_TEMPLATES = {"code": _CODE, "input": _INPUT, "answer": _ANSWER, "timing": _TIMING}
_MOST_LINES = 10


class Line(NamedTuple):
    """One line about the checks, as every format shows it."""

    title: str
    text: str
    tone: Tone


def sentence(finding: Finding, advice: Advice, *, accepted: bool = False) -> str:
    """Word a finding. A failure's template has the way on after a line break, which accepting leaves out."""
    check = finding.check
    template = _TEMPLATES[check].get(finding.reason_code, finding.reason_code)
    template = template.partition("\n")[0] if accepted else template.replace("\n", " ")
    accept = advice.words(Message("accept", check=check))
    names = {"variant": finding.variant, "baseline": advice.campaign.baseline_name, "accept": accept}
    return template.format_map(names | finding.details)


def lines(result: Result) -> list[Line]:
    """Return a line for each check that failed or was accepted, and one for all that are unchecked."""
    found = [
        *_lines_of(result, "failed", "bad"),
        *_lines_of(result, "accepted", "warn"),
        *_trailer_lines(result),
    ]
    unchecked: dict[str, dict[str, None]] = {}
    for row in result.fairness:
        if row.status == "unchecked":
            unchecked.setdefault(row.reason.rstrip("."), {})[row.check] = None
    parts = [f"{' and '.join(checks)} ({reason})" for reason, checks in unchecked.items()]
    return found + [Line("Not checked", "; ".join(parts[:_MOST_LINES]), "plain")] * bool(parts)


def _lines_of(result: Result, status: str, tone: Tone) -> Iterator[Line]:
    """Yield a line for each distinct reason with this status, naming the cases that it concerns."""
    groups: dict[tuple[str, str], list[FairnessRow]] = {}
    for row in result.fairness:
        if row.status == status:
            groups.setdefault((row.check, row.reason), []).append(row)
    for (check, reason), rows in list(groups.items())[:_MOST_LINES]:
        cases = list(dict.fromkeys(label(row.case) for row in rows if row.case))
        yield Line(f"Check {status}", f"{check}{f' at {some(cases)}' if cases else ''}: {reason}", tone)
    if (left := len(groups) - _MOST_LINES) > 0:
        yield Line(f"Check {status}", f"{left} more, which result.json lists under fairness", tone)


def _trailer_lines(result: Result) -> Iterator[Line]:
    """Yield a line for each thing that a compared commit accepts, whether or not that was needed."""
    for each in dict.fromkeys(each for revision in result.revisions.values() for each in revision.trailers):
        commit, words = f"commit {each.commit[:12]}", shlex.join(each.words)
        if each.accepts is None:
            known = ", ".join((*CHECKS, "slowdown"))
            yield Line("Trailer ignored", f"{commit} accepts {words}, which is none of {known}", "warn")
        elif each.accepts != "slowdown":
            yield Line("Trailer", f"{commit} accepts a failure of the {each.accepts} check", "warn")
        else:
            yield Line("Trailer", f"{commit} accepts a slowdown of {words or 'everything'}", "warn")


def _checks_of(rows: Sequence[FairnessRow], status: str) -> str:
    """Name the checks with this status, as `the code check` or `the code and input checks`, or none."""
    names = list(dict.fromkeys(row.check for row in rows if row.status == status))
    return f"the {' and '.join(names)} check{'s' * (len(names) > 1)}" if names else ""


def with_checks(summary: str, rows: Sequence[FairnessRow], *, any_verdict: bool) -> str:
    """Return a run's closing sentence, with the checks that failed and those that were accepted."""
    if failed := _checks_of(rows, "failed"):
        variants = some(list(dict.fromkeys(row.variant for row in rows if row.status == "failed")))
        fact = f"{failed} failed for {variants}"
        summary = f"{summary}; but {fact}" if any_verdict else f"no verdict, because {fact}"
    if accepted := _checks_of(rows, "accepted"):
        summary += f"; {accepted} failed, and that was accepted"
    return summary
