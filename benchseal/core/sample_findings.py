"""The failures of the `answer` and `timing` checks that a replicate's own records show."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchseal.core.fairness import Check, Finding
from benchseal.core.guards import Guards
from benchseal.core.judgement import Reason
from benchseal.core.load_trials import REPLY_TOKENS
from benchseal.core.observations import DetailedObservations, Subject
from benchseal.core.reply_agreement import ReplyAgreement
from benchseal.core.study import Case, Study

_BY_CHANCE = 1 / 32  # five waits against none
# The check that each kind of `unequal-work` fails, with the finding's code. Any other kind is a count of
# requests or tokens, and fails `input`.
_UNEQUAL_WORK: dict[str, tuple[Check, str]] = {
    "fresh": ("answer", "stale-check"),
    "background": ("timing", "background-work"),
}


def answer_failures(
    study: Study, everything: Sequence[DetailedObservations], replies: ReplyAgreement | None
) -> Iterator[Finding]:
    """Yield a failure for each variant that gave a wrong answer, or another than the baseline's."""
    wrong = [who for seen in everything for (_, who), each in seen.failures.items() if each["wrong-answer"]]
    for variant in dict.fromkeys(wrong):
        yield Finding("answer", variant, "failed", "wrong-answer")
    for variant in study.variants:
        if seeds := sum(seen.differing[variant] for seen in everything):
            yield Finding("answer", variant, "failed", "outputs-differ", details={"seeds": seeds})
        if blocks := sum(seen.other_exits(variant) for seen in everything):
            yield Finding("answer", variant, "failed", "exit-codes-differ", details={"blocks": blocks})
        if replies and (short := replies.shortfall(variant)):
            shares = {"share": short.figure or 0.0, "bar": study.agree_at_least or 0.0}
            yield Finding("answer", variant, "failed", "agreement-short", details={**shares})


def failure_behind(objection: Reason | None, variant: str, baseline: str, case: Case) -> Finding | None:
    """Return the failed check that a guard's objection to a comparison stands for, if any."""
    if not (objection and objection.code == "unequal-work"):
        return None
    if objection.what == REPLY_TOKENS:  # the metrics that are taken per token still stand
        return None
    check, code = _UNEQUAL_WORK.get(objection.what, ("input", "less-work"))
    who = baseline if objection.who == "baseline" else variant
    return Finding(check, variant, "failed", code, case or None, {"who": who})


def waits_in_lockstep(
    replicates: Collection[DetailedObservations], study: Study, subject: Subject, variant: str
) -> Finding | None:
    """Return a failure if a variant slept in more of its trials in lockstep than chance explains.

    The caller has seen stalls undo the variant's typical time. Those that are sleeps are not the machine's.
    """
    theirs, ours = (
        sum(
            bool(trial.turn) and (trial.waited or 0) > study.margin * (trial.wall or 0)
            for seen in replicates
            for trial in seen.trials.get((subject.trial_case, who), ())
        )
        for who in (variant, study.baseline)
    )
    chance = sum(math.comb(ours + theirs, few) for few in range(ours + 1)) / 2 ** (ours + theirs)
    if chance > _BY_CHANCE:
        return None
    return Finding(
        "timing", variant, "failed", "waits", subject.case or None, {"found": theirs, "usual": ours}
    )


def without_accepted(guards: Guards, study: Study) -> Guards:
    """Return the guards without the evidence for those failures that the user has accepted."""
    pairs = guards.pairs
    if "timing" in study.accepted:
        pairs = pairs._replace(lingering=np.zeros_like(pairs.lingering))
    if "answer" in study.accepted:
        pairs = pairs._replace(work={kind: done for kind, done in pairs.work.items() if kind != "fresh"})
    if "input" in study.accepted:
        pairs = pairs._replace(
            work={kind: done for kind, done in pairs.work.items() if kind in _UNEQUAL_WORK}
        )
    return guards if pairs is guards.pairs else replace(guards, pairs=pairs)
