"""The wording of the fairness checks' findings.

A template takes its finding's details, and {variant}, {baseline} and the advice {accept} and {build}.
"""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchseal.core.fairness import CHECKS, Check, Finding
from benchseal.messages import Message
from benchseal.output.messages.advice import Advice
from benchseal.output.messages.wording import Line, Tone, listed, quoted
from benchseal.schemas.result import FairnessRow, Result
from benchseal.text import label, some

_FROM_CHECKOUT = "Name the program by its path in the checkout, as in ./program, and {build} if it needs one."
_OF_ANY_CHECK = {
    "no-revisions": "no two revisions are compared",
    "not-observed": "a command could not be observed: {why}",
}

_CODE = _OF_ANY_CHECK | {
    "own-code": "Each variant ran its own code.",
    "change-unused": "Each variant ran its own code, and none that differs.",
    "own-copy": "{who} used your own {file} in place of its revision's {name}, so that change would not be "
    "measured.\nHave the command reach it through the checkout: by a relative path, or by PATH, PYTHONPATH "
    "or the like, with no -I, -E or -S for Python.",
    "borrowed-module": "{who} has no {name}, and used your own {file}.\nIf that is a part of the benchmark, "
    "move both into a folder of their own, such as bench/. Otherwise run the benchmark from the checkout.",
    "shared-script": "every variant ran your {file}, so its own changes are not measured",
    "shared-build": "{who} ran {file}, which {other} built.\nHave each build write inside its checkout: for "
    "example, unset CARGO_TARGET_DIR, or install into a new environment there.",
    "needs-build": "{file} changed, and nothing builds it, so that change would not be measured.\nTo build "
    "each checkout, {build}.",
    "build-skips-source": "{file} changed, and the build of {who} compiled no source of its checkout.\nHave "
    "it compile there, with its output inside the checkout.",
    "unbuilt-elsewhere": "nothing builds {file}, and the benchmark shows no sign of using it",
    "empty-submodule": "The submodule {file} changed, and is empty in your clone.\nFetch it: git submodule "
    "update --init --recursive",
    "checkout-unused": "{who} ran {file} and used no file of its checkout, so the result would say nothing "
    "of the revisions.\n" + _FROM_CHECKOUT,
    "model-changed": "The server of {variant} answered as {first} and then as {later}, so its figures mix "
    "two models.\nSee that nothing redeploys it during a run.",
    "library-paths-lost": "{key} starts through one of macOS's own programs, which drops DYLD_LIBRARY_PATH, "
    "so the variants may measure the same library.\nStart the program itself, or set the variable inside the "
    "script in place of library_paths.",
    "same-revision": "{variant} and {baseline} are both {revision}, so any difference is noise",
    "same-revision-claimed": "{variant} and {baseline} are both {revision}.\nName two revisions that differ.",
}

_INPUT = _OF_ANY_CHECK | {
    "same-data": "No data file that the trials read differs between the revisions.",
    "data-differs": "The trials read {file}, which differs between the revisions.\nTo give both the same "
    "input, name it as {{here}}/{from_here}. If it is a part of the change, {accept}.",
    "lfs-pointer": "The checkout of {who} has a Git LFS pointer in place of {file}.\nHave git check out the "
    "real files: git lfs install --force && git lfs fetch --all",
    "benchmark-differs": "The benchmark {test}, or a fixture or constant that it uses, differs between the "
    "revisions.\nTo run your own copy on both, give its path as {{here}}/…. If it is the same work, "
    "{accept}.",
    "source-differs": "The code of {benchmark} differs between the revisions, so they may not do the same "
    "work.\nIf it is the same work, {accept}.",
    "script-differs": "The benchmark's own {file} differs between the revisions, so they may not do the same "
    "work.\nTo use your copy on both, name it as {{here}}/{from_here}. If it is the same work, {accept}.",
    "same-arguments": "different seeds gave the same arguments, so a variant that remembers its answers "
    "would win: draw them from the seed",
    "data-restored": "{variant} changes its data, which was put back before each call.",
    "data-used-up": "{variant} uses up or changes a {type} that cannot be put back, so its later calls do "
    "other work.\nMake it inside the timed code. If it is the same work, {accept}.",
    "load-without-seed": "the load generator gets no seed, so it may repeat its prompts and measure the "
    "server's prefix cache: pass it --seed {{seed}}",
    "less-work": "{who} served fewer requests or tokens.\nGive both the same requests, with a fixed output "
    "length. If a server has no ignore_eos, ask for fewer tokens or use concurrency = 1.",
    "input-rewritten": "{file} was rewritten during {phase} and ended with the same content, so some trials "
    "may have read something else.\nRun again without touching it.",
    "surroundings-changed": "since the pilot, {changes}; to freeze a file list it in `inputs`, and a "
    "variable in `env`",
    "not-found-here": "the pilot used {file}, which is not at that place on this machine",
}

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
    "top-k-short": "{share:.2%} of the top {k} of {variant} are those of {baseline}, short of the "
    "{bar:.2%} in answers.at_least." + _IF_INTENDED,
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
    "waits": "{variant} slept in {found} of its trials in lockstep, and {baseline} in {usual}. That undoes "
    "its typical time.\nFind what it waits for.",
    "own-figures": "it is judged by the figures that the program itself reports",
    "times-itself": "the command times itself, and may run for a fixed time however slow its work is",
    "service-work": "a service may go on working after the command has ended",
    "cut-off": "the limit of {phase} cut off a command after {seconds:.3g} s, where earlier ones took "
    "at most {usual:.3g} s, and that stall is in no estimate",
    "whole-call": "The clock covers each call and what it returns, and CPU time outside it is looked for.",
    "outside-the-clock": "{who} uses {milliseconds:.3g} ms more CPU time a call than {rival} outside the "
    "clock, which would change the result.\nHave the call do its own work, and wait for any that it starts.",
    "busy-threads": "{variant} leaves threads busy, and in pedantic's fixed calls their work cannot be "
    "told from spinning",
    "short-batches": "{variant} was called so few times in a batch that the clock's own cost is in "
    "its figure",
    "short-batches-in-gate": "{variant} was called so few times in a batch that the clock's own cost could "
    "hide a slowdown.\nGive it more work, or arguments that are quicker to make.",
    "near-device-floor": "{variant} takes less than ten times what an empty launch takes, which brings the "
    "speedup nearer to 1: time such kernels in a harness",
    "near-device-floor-in-gate": "{variant} takes less than ten times what an empty launch takes, which "
    "could hide a slowdown.\nGive it more work, or time it in a harness.",
    "no-evidence": "these trials give nothing to go by",
}

_TEMPLATES = {"code": _CODE, "input": _INPUT, "answer": _ANSWER, "timing": _TIMING}
_MOST_LINES = 10
_QUESTIONS = {
    "code": ("Did each variant run its own code?", "that each ran its own code"),
    "input": ("Did they get the same work?", "that the inputs match"),
    "answer": ("Did they give the same answer?", "that the answers match"),
    "timing": ("Was all the work timed?", "that all work was timed"),
}
_TONES: dict[str, Tone] = {"failed": "bad", "accepted": "warn", "unchecked": "plain", "passed": "good"}
_WRONG = ("wrong-answer", "harness-wrong")


class CheckSummary(NamedTuple):
    """The worst that one check found about any variant."""

    name: Check
    question: str
    status: str  # passed, failed, accepted or unchecked
    text: str
    tone: Tone


def sentence(finding: Finding, advice: Advice, *, accepted: bool = False) -> str:
    """Word a finding. A failure's template has the way on after a line break, which accepting leaves out."""
    check = finding.check
    template = _TEMPLATES[check].get(finding.reason_code, finding.reason_code)
    template = template.partition("\n")[0] if accepted else template.replace("\n", " ")
    accept = advice.words(Message("accept", check=check))
    names = {"variant": finding.variant, "baseline": advice.campaign.baseline_name, "accept": accept}
    names["build"] = advice.words(Message("build.add"))
    return template.format_map(names | finding.details)


def lines(result: Result) -> list[Line]:
    """Return a line for each check that failed or was accepted, and for what the commits accept."""
    found = [
        *_lines_of(result, "failed", "bad"),
        *_lines_of(result, "accepted", "warn"),
        *_trailer_lines(result),
    ]
    for variant, names in result.changed_files.items():
        found.append(Line("Changed files", f"{variant}: {some(names) or 'none'}", "plain"))
    return found


def summaries(rows: Sequence[FairnessRow]) -> list[CheckSummary]:
    """Sum up each of the four checks."""

    def summary(check: Check) -> CheckSummary:
        own = [row for row in rows if row.check == check]
        status = next((each for each in _TONES if any(row.status == each for row in own)), "unchecked")
        reasons = list(dict.fromkeys(row.reason for row in own if row.status == status))
        text = " ".join(f"{each.rstrip('.')}." for each in reasons[:3]) or "The run has no record of it."
        return CheckSummary(check, _QUESTIONS[check][0], status, text, _TONES[status])

    return [summary(check) for check in CHECKS]


def unchecked(rows: Sequence[FairnessRow]) -> list[str]:
    """Say in a few words what the checks left open, and why. Those that do not apply are left out."""
    checks: dict[str, dict[str, None]] = {}
    for row in rows:
        if row.status == "unchecked" and row.reason_code != "no-revisions":
            checks.setdefault(row.reason.rstrip("."), {})[_QUESTIONS[row.check][1]] = None
    return [f"{listed(list(names))} ({reason})" for reason, names in checks.items()][:_MOST_LINES]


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


def checks_of(rows: Sequence[FairnessRow], status: str) -> str:
    """Name the checks with this status, as `the code check` or `the code and input checks`, or none."""
    names = list(dict.fromkeys(row.check for row in rows if row.status == status))
    return f"the {' and '.join(names)} check{'s' * (len(names) > 1)}" if names else ""


def failures(rows: Sequence[FairnessRow]) -> Iterator[str]:
    """Name the variants that failed a check, with a clause for each way of failing."""
    ways: dict[str, dict[str, None]] = {}
    for row in rows:
        if row.status == "failed":
            if row.check == "answer":
                way = "{} gave a wrong answer" if row.reason_code in _WRONG else "{} gave a different answer"
            else:
                way = f"the {row.check} check failed for {{}}"
            ways.setdefault(way, {})[quoted(row.variant)] = None
    for way, variants in ways.items():
        yield way.format(some(list(variants)))
