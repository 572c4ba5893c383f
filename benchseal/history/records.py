"""The results of `history`, `nightly` and `prune`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from benchseal.bisect.records import Bisection, Direction
from benchseal.messages import Text, stored_text
from benchseal.records import Caveat, Record, Versioned
from benchseal.revisions.checkout_cache import Removal
from benchseal.schemas.ledger import RunStatus
from benchseal.schemas.result import Case, FailOn, FairnessRow
from benchseal.text import count, label, number, quantity

NIGHT_LABEL = "night"  # a run's label: when its night began
CONFIRMS_LABEL = "confirms"  # a rerun's label: the run whose step it checks
_MOST_REASONS = 5


class SeriesSubject(Record):
    """What a series follows. Runs share a series only if they agree on all of this."""

    machine: str  # the campaign's `machine` label, or else the hardware
    settings: dict[str, str]  # from `--set`
    case: Case
    variant: str
    baseline: str | None  # set for a speedup, None for the raw metric
    metric: str
    unit: str
    better: Literal["lower", "higher"]

    @property
    def title(self) -> str:
        what = f"{self.metric} speedup over {self.baseline}" if self.baseline else self.metric
        return f"{self.variant}: {what}" + (f" ({label(self.case)})" if self.case else "")

    @property
    def place(self) -> str:
        """The machine and the settings, as a heading."""
        return self.machine + (f", with {label(self.settings)}" if self.settings else "")

    def format(self, value: float) -> str:
        return f"{number(value)}×" if self.baseline else quantity(value, self.unit)


class Point(Record):
    """One run's figure. A rerun is shown, but is no further night's worth of evidence."""

    run_id: str
    created_at: str
    commit: str | None
    dirty: bool
    value: float
    low: float | None
    high: float | None
    rerun: bool
    title: str | None = None  # the commit's subject, and below its tags, where a backfill covers it
    tags: list[str] = []
    # Of a backfilled point: the campaign that its run is stored under. `created_at` is then its commit's.
    backfill: str | None = None
    ratio: float | None = None  # of a backfilled point, to the commit that it was measured beside


class Step(Record):
    """A lasting change of level. It came after `last_old_run` and no later than `first_new_run`."""

    subject: SeriesSubject
    direction: Direction
    before: float
    after: float
    change: float | None  # a fraction of `before`; None when that is zero
    run_id: str  # the likeliest first run at the new level
    created_at: str
    last_old_run: str
    first_new_run: str
    commit_range: str | None  # for `git log`; None without commits, or when both ends have the same
    cause: str  # where to look
    confirmed_by: str | None = None  # the rerun
    culprits: list[str] = []  # the commits that a bisection confirmed
    backfill: str | None = None  # as in `Point`. All its run ids are then that of the run that confirmed it
    places: tuple[int, int] | None = None  # in a `Trend`: the indices of the points before and after it

    @property
    def movement(self) -> str:
        change = "" if self.change is None else f" ({self.change:+.1%})"
        return f"{self.subject.format(self.before)} to {self.subject.format(self.after)}{change}"

    @property
    def message(self) -> str:
        return f"{self.subject.title} went from {self.movement} around {self.created_at[:10]}. {self.cause}"


def sort_by_importance(steps: Sequence[Step]) -> list[Step]:
    """Sort steps by importance: regressions first, then raw metrics before speedups, then by size.

    A speedup follows from its variants' own figures, which say more.
    """
    return sorted(
        steps,
        key=lambda each: (
            each.direction != "regression",
            bool(each.subject.baseline),
            -abs(each.change or 0),
        ),
    )


class Trend(Record):
    """One series as `history` reports it, with the steps found in it."""

    subject: SeriesSubject
    points: list[Point]
    steps: list[Step]
    has_gap: bool = (
        False  # no night measured a backfilled commit, so the two parts' levels cannot be compared
    )


class MissedNights(Record):
    """Nights in a row with no complete run. `since` and `until` are when the first and last were due."""

    since: str
    until: str
    nights: int
    reason: str
    run_id: str | None = None

    @property
    def dates(self) -> str:
        return self.since[:10] + (f" to {self.until[:10]}" if self.nights > 1 else "")


class ExcludedFigure(Record):
    """A disqualified figure, which is left out of its series."""

    subject: SeriesSubject
    reason_code: str
    reason: str


def why_left_out(figures: Sequence[ExcludedFigure]) -> str:
    """Return the first few distinct reasons for leaving these figures out, as one line."""
    reasons = list(dict.fromkeys(f"{each.subject.variant}: {each.reason}" for each in figures))
    return "; ".join(reasons[:_MOST_REASONS]) + ("; …" if len(reasons) > _MOST_REASONS else "")


class ListedRun(Record):
    """Any run of the campaign, whether or not it gave a point."""

    run_id: str
    status: RunStatus
    summary: str
    rerun: bool
    left_out: list[ExcludedFigure]


class History(Versioned):
    """The result of `benchseal history`."""

    name: str
    runs: int
    series: list[Trend]
    missed_nights: list[MissedNights]
    alerts: list[Step]  # as they were raised; later nights may since have moved a step's estimate
    warnings: list[Caveat]
    withdrawn_alerts: list[Step] = []  # raised by an earlier release on disqualified figures
    all_runs: list[ListedRun] = []


class CampaignNight(Record):
    """One campaign's night. `status` is `invalid` when its file was refused and nothing was started."""

    campaign: str
    name: str | None = None
    status: RunStatus | Literal["invalid"]
    summary: str
    error: str | None = None
    error_source: dict[str, Any] | None = None  # its `Message`, if the error has a code
    run_id: str | None = None
    path: str | None = None
    rerun_id: str | None = None
    claims_hold: bool | None = None
    variant_failed: bool = False  # in a measurement of the run or of its rerun
    alerts: list[Step] = []  # confirmed tonight, and never reported again
    unconfirmed: list[Step] = []
    bisections: list[Bisection] = []
    left_out: list[ExcludedFigure] = []
    fairness: list[FairnessRow] = []  # the checks that failed, whether or not that was accepted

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
        if self.left_out:
            return "figures left out"
        return "improvement" if self.alerts else "no new step"


class Night(Versioned):
    """The result of `benchseal nightly`."""

    started_at: str
    store: str
    fail_on: FailOn
    campaigns: list[CampaignNight]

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


class PruneDecision(Record):
    """A run that `prune` deleted or spared, and why."""

    run_id: str
    name: str
    path: str
    reason: str


class PruneResult(Versioned):
    """The result of `benchseal prune`.

    `spared` lists the runs that the rule would have deleted, and why each stays.
    """

    dry_run: bool
    deleted: list[PruneDecision]
    spared: list[PruneDecision]
    kept: int
    checkouts: list[Removal] = []  # builds of revisions
    sources: list[Removal] = []  # copies of frozen files, and the folders that reproductions ran in
