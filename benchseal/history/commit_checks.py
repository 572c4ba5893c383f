"""Looking for a suspected step in its commits, before anyone is alerted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchseal.attempt.observer import Observer
from benchseal.bisect import driver
from benchseal.bisect.records import Bisection, Question
from benchseal.bisect.template import Template
from benchseal.errors import BenchsealError
from benchseal.history.alerts import Suspect
from benchseal.history.records import Step, by_size
from benchseal.history.series import key_of
from benchseal.output.result import Result
from benchseal.runner.job import Job

_MOST_LOOKS = 6  # in one night of one campaign. Further steps are reported as they are


@dataclass
class Inquiry:
    """One campaign's, on one night."""

    file: Path
    store: str
    observer: Observer
    drive: Callable[[Job], Result]
    seconds: float  # for all its runs
    bisect: bool
    bisections: list[Bisection] = field(default_factory=list)
    _looks: dict[str, Bisection | None] = field(default_factory=dict)

    def examine(self, suspects: Sequence[Suspect]) -> tuple[list[Step], list[Step]]:
        """The steps to report, and the faint ones that are not in their commits. The rest must wait."""
        suspect_of = {key_of(each.step.subject): each for each in suspects}
        told: dict[str, Step] = {}
        cleared = []
        for step in by_size([each.step for each in suspects]):
            suspect = suspect_of[key := key_of(step.subject)]
            looks = self._looks_at(step) if step.commit_range and (suspect.is_faint or self.bisect) else []
            is_cleared = bool(looks) and all(_clears(each) for each in looks) and not suspect.is_dirty
            if found := next((each for each in looks if each and each.direction), None):
                step = _explained(step, found) if self.bisect else step
            elif is_cleared:
                said = "Side by side, the two ends of that range are equivalent, so look at the machine."
                step = step.model_copy(update={"cause": f"{step.cause} {said}"})
            is_open = any(each and each.reason_code == "inconclusive" for each in looks)
            if suspect.is_faint and (is_cleared or suspect.is_unchanged):
                cleared.append(step)
            elif found or not (suspect.is_hint or (suspect.is_faint and is_open)):
                told[key] = step
        return [told[key] for key in suspect_of if key in told], cleared

    def _looks_at(self, step: Step) -> list[Bisection | None]:
        """A speedup moves with either of its variants."""
        looks = [self._look(step, step.subject.variant, step.direction)]
        if step.subject.baseline and not (looks[0] and looks[0].direction):
            opposite = "improvement" if step.direction == "regression" else "regression"
            looks.append(self._look(step, step.subject.baseline, opposite))
        return looks

    def _look(self, step: Step, variant: str, direction: str) -> Bisection | None:
        """None where the commits cannot be measured, or moved the other way."""
        question = Question(case=step.subject.case, metric=step.subject.metric)
        key = f"{step.commit_range} {variant} {question.model_dump_json()}"
        if key not in self._looks:
            is_affordable = len(self._looks) < _MOST_LOOKS and self.seconds > 1
            self._looks[key] = self._measure(step, variant, question) if is_affordable else None
        found = self._looks[key]
        return found if found and found.direction in (None, direction) else None

    def _measure(self, step: Step, variant: str, question: Question) -> Bisection | None:
        good, _, bad = (step.commit_range or "").partition("..")
        try:
            found = driver.bisect(
                good,
                bad,
                Template.of_campaign(self.file, {}, variant),
                question=question,
                budget=self.seconds,
                store=self.store,
                ends_only=not self.bisect,
                observer=self.observer,
                drive=self.drive,
            )
        except (BenchsealError, OSError) as error:
            self.observer.warn(f"The commits {step.commit_range} could not be measured side by side: {error}")
            return None
        self.seconds -= found.budget.spent_seconds
        self.bisections += [found] if self.bisect else []
        return found


def _clears(found: Bisection | None) -> bool:
    """A command that never ran its checkout's code would be equivalent whatever the commits did."""
    return (
        found is not None
        and found.reason_code == "equivalent"
        and not any(each.code in driver.MIXUPS or each.code == "not-an-ancestor" for each in found.warnings)
    )


def _explained(step: Step, found: Bisection) -> Step:
    lead = "Bisected: " if found.culprits else ""
    culprits = [each.commit for each in found.culprits]
    return step.model_copy(update={"cause": f"{step.cause} {lead}{found.summary}", "culprits": culprits})
