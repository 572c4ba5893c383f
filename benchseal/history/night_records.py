"""The result of `nightly`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, Self

from benchseal.bisect.records import Bisection
from benchseal.history.records import ExcludedFigure, Regression, Step, by_cause, sort_by_importance
from benchseal.messages import Text, stored_text
from benchseal.records import Record, Versioned
from benchseal.schemas.ledger import RunStatus
from benchseal.schemas.result import FailOn, FairnessRow
from benchseal.text import count


class CampaignNight(Record):
    """One campaign's night."""

    campaign: str
    """Its file."""
    name: str | None = None
    status: RunStatus | Literal["invalid"]
    """How its run ended. `invalid` means that its file was refused, and nothing was started."""
    summary: str
    error: str | None = None
    error_source: dict[str, Any] | None = None  # its `Message`, if the error has a code
    run_id: str | None = None
    path: str | None = None
    rerun_id: str | None = None
    """The run that was made to confirm a step."""
    claims_hold: bool | None = None
    """Whether its claims hold."""
    variant_failed: bool = False
    """Whether a variant failed in a measurement of the run or of its rerun."""
    alerts: list[Step] = []
    """The steps that were confirmed tonight. Each is an alert only once."""
    unconfirmed: list[Step] = []
    """Possible steps that the rerun did not confirm."""
    standing: list[Regression] = []
    """Regressions that were confirmed before tonight, and are neither mended nor accepted."""
    accepted: list[Regression] = []
    """Regressions that a trailer accepted tonight. They are not among the alerts."""
    bisections: list[Bisection] = []
    """The searches for those steps' commits."""
    left_out: list[ExcludedFigure] = []
    """Its figures that are in no series."""
    fairness: list[FairnessRow] = []
    """The checks that failed, whether or not that was accepted."""

    def with_regressions(self, regressions: Sequence[Regression], began: str) -> Self:
        """Return a copy with the standing regressions, and those accepted since the night `began`."""

        def is_raised(alert: Step, regression: Regression) -> bool:
            step = regression.step
            return alert.direction == step.direction and (alert.subject, alert.confirmed_by) == (
                step.subject,
                step.confirmed_by,
            )

        new = [each for each in regressions if any(is_raised(alert, each) for alert in self.alerts)]
        accepted = [
            each
            for each in regressions
            if each.status == "accepted"
            and (each in new or (each.acceptance and each.acceptance.accepted_at >= began))
        ]
        return self.model_copy(
            update={
                "alerts": [
                    alert for alert in self.alerts if not any(is_raised(alert, each) for each in accepted)
                ],
                "standing": [each for each in regressions if each.status == "standing" and each not in new],
                "accepted": accepted,
            }
        )

    @property
    def finding(self) -> str:
        """The night's worst regression in brief, or else its run's summary, which knows of no other night."""
        if self.status == "complete" and self.regressions:
            step = sort_by_importance(self.regressions)[0]
            return f"{step.subject.title} went from {step.movement}"
        if self.outcome in ("standing regression", "accepted slowdown"):
            worst = by_cause(self.standing or self.accepted)[0][0]
            return f"{worst.step.subject.title} is {worst.amount} than it was"
        return self.summary

    @property
    def error_text(self) -> Text | None:
        """The error in a form that can be worded for any surface, or else its stored sentence."""
        return self.error and stored_text(self.error, self.error_source)

    @property
    def unfair(self) -> bool:
        return any(each.status == "failed" for each in self.fairness)

    @property
    def regressions(self) -> list[Step]:
        return [step for step in self.alerts if step.direction == "regression"]

    @property
    def title(self) -> str:
        return self.name or self.campaign

    @property
    def outcome(self) -> str:
        if self.unfair:
            return "unfair"
        if self.status != "complete":
            return self.status
        if self.regressions:
            return "regression"
        if self.variant_failed:
            return "a variant failed"
        if not self.claims_hold:
            return "claim not shown"
        if self.standing:
            return "standing regression"
        if self.left_out:
            return "figures left out"
        if self.accepted:
            return "accepted slowdown"
        return "improvement" if self.alerts else "no new step"


class Night(Versioned):
    """One night of several campaigns."""

    started_at: str
    store: str
    """The store that it used."""
    fail_on: FailOn
    """The value of `--fail-on`."""
    campaigns: list[CampaignNight]
    """Each campaign's outcome."""

    @property
    def summary(self) -> str:
        tally = Counter(each.outcome for each in self.campaigns)
        outcomes = ", ".join(f"{outcome}: {number}" for outcome, number in tally.items())
        return f"{count(len(self.campaigns), 'campaign')} ({outcomes})"

    def exit_code(self) -> int:
        """Return 2 if every file was refused, 3 if a campaign failed, and 1 for any other bad news."""
        if all(each.status == "invalid" for each in self.campaigns):
            return 2
        if any(each.status != "complete" and not each.unfair for each in self.campaigns):
            return 3
        return int(
            any(each.regressions or each.variant_failed or not each.claims_hold for each in self.campaigns)
        )
