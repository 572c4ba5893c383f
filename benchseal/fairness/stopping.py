"""Ending a run in its pilot when the checks leave nothing worth measuring."""

from collections.abc import Sequence

from benchseal.core.fairness import Finding, failure_against, unaccepted_failures
from benchseal.core.study import Study
from benchseal.errors import UnfairError
from benchseal.output.messages import fairness as messages
from benchseal.output.messages.advice import Advice


def leaves_nothing_to_compare(study: Study, findings: Sequence[Finding]) -> bool:
    """Whether every comparison of the study has failed a check that was not accepted."""
    failures = unaccepted_failures(findings, study.accepted)
    others = [each for each in study.variants if each != study.baseline] or [study.baseline]
    return all(
        failure_against(failures, (variant, study.baseline), case)
        for variant in others
        for case in study.cases or [{}]
    )


def stop_if_unfair(study: Study, findings: Sequence[Finding], advice: Advice) -> None:
    """Raise UnfairError if the findings leave nothing to compare."""
    if leaves_nothing_to_compare(study, findings):
        failures = unaccepted_failures(findings, study.accepted)
        first = failures[0]
        raise UnfairError(
            f"The {first.check} check failed, so nothing was measured. {messages.sentence(first, advice)}",
            variants=[each.variant for each in failures],
        )
