"""The sentence that says how many of the functions' answers were checked, and how far off they were."""

from benchseal.core.answer_totals import combined
from benchseal.core.trials import CheckedAnswers
from benchseal.output.messages.wording import quoted
from benchseal.schemas.result import Result
from benchseal.text import and_more

_MOST_VARIANTS = 4


def _closeness(found: CheckedAnswers) -> str:
    """Word one variant's answers, over all its cases."""
    parts = [f"{found.checked:,} checked"]
    if found.score is not None:
        parts.append(
            {
                "cosine": f"lowest cosine {found.score:.6g}",
                "top-k": f"top-k agreement {found.score:.1%}",
            }.get(found.measure or "", f"lowest score {found.score:.6g}")
        )
    if found.error is not None:
        parts.append(f"largest relative error {found.error:.2g}" if found.error else "all equal")
    return ", ".join(parts)


def answers_line(result: Result) -> str | None:
    """Word the answers of each variant that gave no wrong one, or return None if there is no such variant."""
    wrong = {row.variant for row in result.fairness if row.check == "answer" and row.status != "passed"}
    rows: dict[str, list[CheckedAnswers]] = {}
    for row in result.answers:
        if row.variant not in wrong:
            rows.setdefault(row.variant, []).append(
                CheckedAnswers(row.checked, row.error, row.measure, row.score)
            )
    several = len({each.variant for each in result.measurements}) > 2
    parts = [f"{quoted(name)}: " * several + _closeness(combined(each)) for name, each in rows.items()]
    return "; ".join([*parts[:_MOST_VARIANTS], *and_more(len(parts), _MOST_VARIANTS)]) or None
