"""The rows of a suite's benchmarks that have no trials."""

from collections.abc import Iterator

from benchseal.core.claims import JudgedComparison
from benchseal.core.judgement import JudgedRow, Reason
from benchseal.core.observations import Subject
from benchseal.core.study import BENCHMARK, Case, Study, case_id


def unmeasured_comparisons(study: Study) -> Iterator[JudgedComparison]:
    """Yield a comparison of times for each benchmark that is unchanged, added, removed or broken."""
    for each in study.suite.unmeasured if study.suite else ():
        case: Case = {BENCHMARK: each.benchmark}
        metric, variant = (
            next(iter(study.scales)),
            next(name for name in study.variants if name != study.baseline),
        )
        keys = dict.fromkeys(("speedup", "low", "high", "mean_ratio")) | {
            "case": case,
            "variant": variant,
            "baseline": study.baseline,
            "metric": metric,
            "unit": "s",
            "replicates": {},
            "verdict": "unchanged" if each.why == "unchanged" else "inconclusive",
            "reason_code": each.why,
            "layouts": None,
        }
        row = JudgedRow(keys, Reason(each.why, who=variant, what=each.error))
        yield JudgedComparison(row, Subject(case, case_id(case), metric, "s", "lower"), {}, None)
