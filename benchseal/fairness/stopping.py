"""Ending a run in its pilot when the checks leave nothing worth measuring."""

from collections.abc import Sequence

from benchseal.core.fairness import Finding, failure_against, unaccepted_failures
from benchseal.core.study import Study
from benchseal.errors import UnfairError
from benchseal.output.messages import fairness as messages
from benchseal.output.messages.advice import Advice


def stop_if_unfair(study: Study, findings: Sequence[Finding], advice: Advice) -> None:
    """Raise UnfairError if every comparison of the study has failed a check that was not accepted."""
    if not (failures := unaccepted_failures(findings, study.accepted)):
        return
    others = [each for each in study.variants if each != study.baseline] or [study.baseline]
    if all(
        failure_against(failures, (variant, study.baseline), case)
        for variant in others
        for case in study.cases or [{}]
    ):
        first = failures[0]
        raise UnfairError(
            f"The {first.check} check failed, so nothing was measured. {messages.sentence(first, advice)}",
            variants=[each.variant for each in failures],
        )
