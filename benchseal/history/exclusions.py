"""Decide which of a run's figures are disqualified, and so left out of its series.

A wrong answer is often quick, and would otherwise show as an improvement.
"""

import json
from collections.abc import Iterator, Sequence

from benchseal.core.fairness import UNFAIR
from benchseal.core.study import CaseId, case_id
from benchseal.output.summaries import Summary, read_summaries
from benchseal.schemas import documents
from benchseal.schemas.result import Comparison, Measurement
from benchseal.store.folder import Store

FAILED = "variant-failed"
BASELINE_FAILED = "baseline-failed"
FINDINGS = "evidence-findings"
# Reasons that spoil one comparison and leave the variant's other cases standing.
UNEQUAL, MISSING = "unequal-work", "missing"
_EXPLANATIONS = {
    FAILED: "it failed, or gave a wrong answer",
    BASELINE_FAILED: "the baseline failed",
    FINDINGS: "the evidence found errors",
    UNEQUAL: "the variants did unequal work",
    UNFAIR: "a fairness check failed",
    "outputs-differ": "its output is not the baseline's",
    MISSING: "some of its values are missing",
}
_FAILED_LABEL = "failed-variants"  # on a summary: a JSON list of what only the run's result could tell


def explain_exclusion(code: str) -> str:
    """Return the explanation of a reason code for leaving a figure out."""
    return _EXPLANATIONS.get(code, code)


class Exclusions:
    """Gives the reason code for leaving a figure of one run out, or None for a figure that counts."""

    def __init__(self, run: Summary) -> None:
        self._variants = dict(_failed_variants(run))
        self._figures: dict[tuple[CaseId, str, str], str] = {}
        failed = {each.variant for each in run.measurements if each.unsound == FAILED}
        for each in run.comparisons:
            if each.reason_code == UNFAIR and each.variant in failed:  # so the baseline is not at fault
                continue
            if each.reason_code in (UNEQUAL, UNFAIR, BASELINE_FAILED):  # either side may be the one at fault
                for variant in (each.variant, each.baseline):
                    self._figures[case_id(each.case), each.metric, variant] = each.reason_code
        if run.schema_version == 1:
            self._infer_for_schema_1(run)
        self._marked = {
            (case_id(each.case), each.metric, each.variant): each.unsound
            for each in run.measurements
            if each.unsound
        }

    def measurement_reason(self, figure: Measurement) -> str | None:
        key = (case_id(figure.case), figure.metric, figure.variant)
        return self._marked.get(key) or self._variants.get(figure.variant) or self._figures.get(key)

    def speedup_reason(self, figure: Comparison) -> str | None:
        if figure.reason_code in _EXPLANATIONS:
            return figure.reason_code
        for variant in (figure.variant, figure.baseline):
            code = self._marked.get((case_id(figure.case), figure.metric, variant))
            if code := code or self._variants.get(variant):
                return BASELINE_FAILED if (variant, code) == (figure.baseline, FAILED) else code
        return None

    def _infer_for_schema_1(self, run: Summary) -> None:
        """Work out the exclusions of a schema 1 run.

        That schema marks no figure, and lets a failed variant be `slower`. Its stored sentences never change,
        so they can be matched.
        """
        everyone = {each.variant for each in run.measurements}
        if "; but " in run.summary and run.summary.endswith(("found errors", "which blocks every claim")):
            self._variants = dict.fromkeys(everyone, FINDINGS) | self._variants
        if any(each.reason.startswith("the harness failed its check") for each in run.comparisons):
            self._variants |= dict.fromkeys(everyone, FAILED)
        for claim in run.claims:
            # A refuted claim does not say what blocked it.
            if claim.blocked and (claim.status == "refuted" or " failed in a measurement " in claim.reason):
                self._variants.setdefault(claim.variant, FAILED)
        gaps = {(case_id(each.case), each.metric) for each in run.comparisons if each.reason_code == MISSING}
        for each in _short_of_trials(run):
            if (subject := (case_id(each.case), each.metric)) in gaps:
                self._figures[*subject, each.variant] = MISSING
            else:
                self._variants.setdefault(each.variant, FAILED)


def _failed_variants(run: Summary) -> Iterator[tuple[str, str]]:
    """Yield each variant that failed on any case, which disqualifies it on the others too."""
    yield from ((variant, FAILED) for variant in json.loads(run.labels.get(_FAILED_LABEL, "[]")))
    for each in run.comparisons:
        if each.reason_code in (FAILED, BASELINE_FAILED):
            yield (each.variant if each.reason_code == FAILED else each.baseline), FAILED


def _short_of_trials(run: Summary) -> Iterator[Measurement]:
    """Yield the figures of a schema 1 run that have fewer trials than the others of their case.

    There a case has one number of blocks, and a figure counts only the trials that succeeded.
    """

    def counts(figure: Measurement) -> Iterator[tuple[object, int]]:
        for name, level in figure.replicates.items():
            # A harness, which has no peak memory, may choose another number for each replicate.
            replicate = name if figure.peak_rss_bytes is None else None
            yield (case_id(figure.case), figure.metric, replicate), level.trials

    most: dict[object, int] = {}
    for each in run.measurements:
        for key, trials in counts(each):
            most[key] = max(most.get(key, 0), trials)
    for each in run.measurements:
        if len(each.replicates) == 1 or any(trials < most[key] for key, trials in counts(each)):
            yield each


def read_runs(store: Store, group: str, ids: Sequence[str] | None = None) -> list[Summary]:
    """Read run summaries. One that could hide a failure is labelled with what the run's result says."""
    runs = read_summaries(store, group, ids)
    doubtful = [place for place, run in enumerate(runs) if _could_hide_a_failure(run)]
    keys = [f"{group}/{runs[place].run_id}/data/{documents.RESULT}" for place in doubtful]
    for place, result in zip(doubtful, store.read_many(keys), strict=True):
        if failed := _failed_in(runs[place], result):
            labels = runs[place].labels | {_FAILED_LABEL: json.dumps(failed)}
            runs[place] = runs[place].model_copy(update={"labels": labels})
    return runs


def _could_hide_a_failure(run: Summary) -> bool:
    """Whether a schema 1 summary may be silent about a failed variant.

    A lone variant has no verdict to show it, and some verdicts take precedence over `variant-failed`.
    """
    hiding = (
        each.verdict == "slower" or each.reason_code in (MISSING, "mixed-units") for each in run.comparisons
    )
    return run.schema_version == 1 and bool(run.measurements) and (not run.comparisons or any(hiding))


def _failed_in(run: Summary, result: bytes | None) -> list[str]:
    """Return the variants that the warnings of a schema 1 result report as failed."""
    try:
        warnings = json.loads(result or b"")["warnings"]
        messages = [str(each["message"]) for each in warnings if each["code"] == "trials-failed"]
    except (ValueError, LookupError, TypeError):  # pruned or damaged: the summary is all there is
        return []
    everyone, failed = {each.variant for each in run.measurements}, set()
    everyone |= {variant for each in run.comparisons for variant in (each.variant, each.baseline)}
    for message in messages:  # past the first few, one message stands for the rest and names none
        failed |= {variant for variant in everyone if message.startswith(f"{variant} failed ")} or everyone
    return sorted(failed)
