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

_IF_INTENDED = "\nIf that is intended, {accept}."
_ANSWER: dict[str, str] = {
    "same-answer": "{variant} printed and wrote what {baseline} did.",
    "same-output": "Every trial of {variant} is held to the output of {baseline}.",
    "same-values": "What {variant} returns is compared with what {baseline} returns, in every batch.",
    "check-passed": "Every trial of {variant} is held to its check.",
    "harness-checked": "The harness checks its answers.",
    "replies-agree": "{variant} began {share:.0%} of {requests} replies as {baseline} did.",
    "line-differs": "Line {line} of the output differs between {baseline} and {variant}." + _IF_INTENDED,
    "file-differs": "{baseline} always writes the same {file}, and {variant} does not write that."
    + _IF_INTENDED,
    "exit-code-differs": "{variant} exits with code {found}, and {baseline} with {expected}." + _IF_INTENDED,
    "outputs-differ": "{variant} and {baseline} gave different outputs for {seeds} of the seeds."
    + _IF_INTENDED,
    "exit-codes-differ": "{variant} and {baseline} exited with different codes in {blocks} of the blocks."
    + _IF_INTENDED,
    "wrong-answer": "{variant} gave a wrong answer.\nFix it; samples.jsonl has each error.",
    "harness-wrong": "The harness found a wrong answer.\nFix it; its stderr is in the run's output.",
    "stale-check": "The check of {who} passed on a file that another variant had written."
    "\nHave each write into {{out}}.",
    "agreement-short": "{variant} gave the replies of {baseline} to {share:.1%} of the requests, short of "
    "the {bar:.1%} in answers.agree_at_least." + _IF_INTENDED,
    "replies-constant": "{variant} ends nearly all of {requests} replies in the same way, whatever it is "
    "asked, and {baseline} does not.\nSet load.store_text = true to read them.",
    "replies-differ": "{variant} began only {share:.0%} of {requests} replies as {baseline} did, which "
    "repeats {own:.0%} of its own.\nIf they serve different models, {accept}.",
    "different-commands": "different commands need not print the same",
    "different-models": "different models need not give the same replies",
    "replies-vary": "the replies vary too much to tell",
    "benchmark-output": "the output is a benchmark's figures",
    "no-stable-line": "no line of output is the same in every run",
    "empty-output": "the output is empty",
    "only-durations": "the output differs, but only in a duration",
    "unconfirmed": "the output differed once, but not again",
    "no-time": "the pilot had no time to compare the output",
    "nothing-returned": "a statement or a test returns nothing to compare",
    "turned-off": "functions.check_answers is off",
    "harness-unchecked": "the harness has no wrong_answer_exit or check",
    "no-evidence": "these trials give nothing to go by",
}

_TIMING: dict[str, str] = {
    "whole-command": "The clock covers the command, and work that it leaves running is looked for.",
    "whole-request": "The clock covers each request, from when it was due until its last text.",
    "background-work": "{who} leaves work running after it exits, whose time could undo the result."
    "\nHave the command wait for it.",
    "own-figures": "it is judged by the figures that the program itself reports",
    "times-itself": "the command times itself, and may run for a fixed time however slow its work is",
    "service-work": "a service may go on working after the command has ended",
    "calls-only": "work outside the timed calls is not looked for",
    "no-evidence": "these trials give nothing to go by",
}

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
