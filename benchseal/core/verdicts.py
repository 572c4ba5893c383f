"""Computing verdicts.json: every figure and reason code of a run, and no sentence."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from benchseal.core.answer_totals import answer_totals
from benchseal.core.fairness import Finding, fairness_rows, standing_findings, withhold_verdicts
from benchseal.core.judgement import JudgedRow, Judgement, Reason
from benchseal.core.load_totals import load_totals
from benchseal.core.peak_memory import memory_changes
from benchseal.core.plan import Plan
from benchseal.core.profile_explanations import PairedProfiles, explanation
from benchseal.core.ranking import ranking_rows
from benchseal.core.rules import RULES
from benchseal.core.study import Study
from benchseal.core.trials import ReplicateAttempt
from benchseal.core.unchanged import judge_unchanged

if TYPE_CHECKING:
    from benchseal.core.reproduction import Original


class RunData(NamedTuple):
    """Everything that a run's verdicts follow from."""

    rules: int
    study: Study
    plan: Plan | None  # None before the freeze
    attempts: Sequence[ReplicateAttempt]
    complete: bool  # every phase is
    evidence_errors: Sequence[str] = ()  # the items of evidence that found errors, in any attempt
    profiles: Sequence[PairedProfiles] = ()
    original: "Original | None" = None  # of a reproduction
    findings: Sequence[Finding] = ()  # of the fairness checks, in the order in which they were made


class Verdicts(NamedTuple):
    """What a run found. The lists of dicts have the keys of result.json."""

    rules: int
    obstacle: Reason | None  # what, beyond the samples, blocks every claim
    judgement: Judgement
    loads: list[dict[str, Any]]
    explanations: list[dict[str, Any]]
    reproduces: dict[str, Any] | None
    fairness: list[dict[str, Any]]
    answers: Sequence[dict[str, Any]] = ()
    memory: Sequence[dict[str, Any]] = ()
    ranking: Sequence[dict[str, Any]] = ()

    def figures(self) -> dict[str, Any]:
        """Return the parts that result.json repeats, under its keys."""
        judgement = self.judgement
        return {
            "measurements": judgement.measurements,
            "comparisons": [_with_means(row.keys) for row in judgement.comparisons],
            "overall": [row.keys for row in judgement.overall],
            "memory": list(self.memory),
            "claims": [row.keys for row in judgement.claims],
            "fairness": self.fairness,
            "agreement": list(judgement.agreement),
            "answers": list(self.answers),
            "loads": self.loads,
            "explanations": self.explanations,
            "reproduces": self.reproduces,
            "ranking": list(self.ranking),
        }

    def document(self) -> dict[str, Any]:
        """Return the figures together with every reason's parameters, as JSON data."""
        figures, judgement = self.figures(), self.judgement
        return (
            {"rules": self.rules}
            | figures
            | {
                "comparisons": _with_reasons(figures["comparisons"], judgement.comparisons),
                "claims": _with_reasons(figures["claims"], judgement.claims),
                "warnings": list(map(_parameters, judgement.warnings)),
            }
        )


def compute_verdicts(run: RunData) -> Verdicts:
    """Judge a run by the rules that it names."""
    obstacle = _obstacle(run)
    if run.study.unchanged and run.study.cases:  # a suite that measures nothing has none
        judgement = judge_unchanged(run.study, obstacle)
    else:
        judgement = RULES[run.rules].judge(run.study, run.plan, run.attempts, obstacle)
    findings = standing_findings(run.findings)
    if RULES[run.rules].fails_checks:
        findings = standing_findings([*findings, *judgement.findings])
        # The answer check has the last word on replies, which honest servers often finish differently.
        judgement = judgement._replace(warnings=[w for w in judgement.warnings if w.code != "answers-differ"])
    judgement = withhold_verdicts(judgement, run.study, findings)
    reproduces = None
    if run.original:
        from benchseal.core.reproduction import Conclusions, compare_with_original

        rows = (judgement.claims, judgement.comparisons, judgement.overall)
        claims, comparisons, overall = ([row.keys for row in each] for each in rows)
        own = Conclusions(run.complete, claims, comparisons, overall, run.evidence_errors)
        reproduces = compare_with_original(run.original, own)
    loads, explanations = load_totals(run.study, run.attempts), list(map(explanation, run.profiles))
    fairness = fairness_rows(findings, run.study.accepted)
    answers = answer_totals(run.study, run.attempts)
    memory = memory_changes(run.study, run.plan.stopping if run.plan else None, judgement)
    ranking = ranking_rows(run.study, judgement, findings) if run.complete else []
    return Verdicts(
        run.rules,
        obstacle,
        judgement,
        loads,
        explanations,
        reproduces,
        fairness,
        answers,
        memory,
        ranking=ranking,
    )


def _obstacle(run: RunData) -> Reason | None:
    """Return what keeps every claim from holding, of all that the run found outside its samples.

    The inputs are frozen, so an error in any attempt is an error of the measured program.
    """
    if run.evidence_errors:
        return Reason("evidence", what=run.evidence_errors[0])
    return None if run.complete else Reason("incomplete")


def _with_means(keys: dict[str, Any]) -> dict[str, Any]:
    """Write out the bounds of the means, which the rules omit where the interval is unsound."""
    return keys if "mean_low" in keys else keys | {"mean_low": None, "mean_high": None}


def _with_reasons(figures: Sequence[dict[str, Any]], rows: Sequence[JudgedRow]) -> list[dict[str, Any]]:
    return [keys | {"reason": _parameters(row.reason)} for keys, row in zip(figures, rows, strict=True)]


def _parameters(reason: Reason) -> dict[str, Any]:
    """Return a reason's code and the parameters that it uses. JSON has no infinite figure."""
    return {
        name: dict(value) if isinstance(value, dict) else value
        for name, value in reason._asdict().items()
        if value not in (None, "") and (not isinstance(value, float) or math.isfinite(value))
    }
