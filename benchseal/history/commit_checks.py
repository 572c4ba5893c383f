"""Measure a suspected step's commits side by side, before anyone is alerted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchseal.attempt.observer import Observer
from benchseal.bisect import driver
from benchseal.bisect.records import Bisection, Question
from benchseal.bisect.template import CampaignTemplate
from benchseal.errors import BenchsealError, text_of
from benchseal.history.alerts import SuspectedStep
from benchseal.history.records import Step, sort_by_importance
from benchseal.history.series import series_key
from benchseal.messages import join
from benchseal.runner.job import Job
from benchseal.schemas.result import Result

_MOST_CHECKS = 6  # in one night of one campaign. Further steps are reported as they are


@dataclass
class CommitChecker:
    """Checks one campaign's suspected steps against their commits, within one night's budget."""

    file: Path
    store: str
    observer: Observer
    drive: Callable[[Job], Result]
    seconds: float  # for all its runs
    bisect: bool
    bisections: list[Bisection] = field(default_factory=list)
    _checked: dict[str, Bisection | None] = field(default_factory=dict)

    def examine(self, suspects: Sequence[SuspectedStep]) -> tuple[list[Step], list[Step]]:
        """Return the steps to report, and the faint ones that their commits do not show.

        A step that is in neither list waits for another night.
        """
        suspect_of = {series_key(each.step.subject): each for each in suspects}
        reported: dict[str, Step] = {}
        cleared = []
        for step in sort_by_importance([each.step for each in suspects]):
            suspect = suspect_of[key := series_key(step.subject)]
            checks = self._check_step(step) if step.commit_range and (suspect.is_faint or self.bisect) else []
            is_cleared = bool(checks) and all(_clears(each) for each in checks) and not suspect.is_dirty
            if found := next((each for each in checks if each and each.direction), None):
                step = _with_culprits(step, found) if self.bisect else step
            elif is_cleared:
                advice = "Side by side, the two ends of that range are equivalent, so look at the machine."
                step = step.model_copy(update={"cause": f"{step.cause} {advice}"})
            is_open = any(each and each.reason_code == "inconclusive" for each in checks)
            if suspect.is_faint and (is_cleared or suspect.is_unchanged):
                cleared.append(step)
            elif found or not (suspect.is_hint or (suspect.is_faint and is_open)):
                reported[key] = step
        return [reported[key] for key in suspect_of if key in reported], cleared

    def _check_step(self, step: Step) -> list[Bisection | None]:
        """Check a step's variant, and for a speedup also its baseline, since either can move it."""
        checks = [self._check_variant(step, step.subject.variant, step.direction)]
        if step.subject.baseline and not (checks[0] and checks[0].direction):
            opposite = "improvement" if step.direction == "regression" else "regression"
            checks.append(self._check_variant(step, step.subject.baseline, opposite))
        return checks

    def _check_variant(self, step: Step, variant: str, direction: str) -> Bisection | None:
        """Compare one variant's commits, at most once a night.

        Returns None where they cannot be measured, or moved the other way.
        """
        question = Question(case=step.subject.case, metric=step.subject.metric)
        key = f"{step.commit_range} {variant} {question.model_dump_json()}"
        if key not in self._checked:
            is_affordable = len(self._checked) < _MOST_CHECKS and self.seconds > 1
            self._checked[key] = self._measure(step, variant, question) if is_affordable else None
        found = self._checked[key]
        return found if found and found.direction in (None, direction) else None

    def _measure(self, step: Step, variant: str, question: Question) -> Bisection | None:
        good, _, bad = (step.commit_range or "").partition("..")
        try:
            found = driver.bisect(
                good,
                bad,
                CampaignTemplate.from_campaign(self.file, {}, variant),
                question=question,
                budget=self.seconds,
                store=self.store,
                ends_only=not self.bisect,
                observer=self.observer,
                drive=self.drive,
            )
        except (BenchsealError, OSError) as error:
            finding = f"The commits {step.commit_range} could not be measured side by side: "
            self.observer.show(join(finding, text_of(error)), is_warning=True)
            return None
        self.seconds -= found.budget.spent_seconds
        if self.bisect:
            self.bisections.append(found)
        return found


def _clears(found: Bisection | None) -> bool:
    """Whether a bisection shows that the commits did not make the step.

    A command that never ran its checkout's code would be equivalent whatever the commits did.
    """
    return (
        found is not None
        and found.reason_code == "equivalent"
        and not any(
            each.code in driver.ISOLATION_WARNINGS or each.code == "not-an-ancestor"
            for each in found.warnings
        )
    )


def _with_culprits(step: Step, found: Bisection) -> Step:
    """Return the step with the bisection's summary and culprits added."""
    lead = "Bisected: " if found.culprits else ""
    culprits = [each.commit for each in found.culprits]
    return step.model_copy(update={"cause": f"{step.cause} {lead}{found.summary}", "culprits": culprits})
