"""The result of `history`: series, their steps and their regressions."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from benchseal.bisect.records import Direction
from benchseal.history.change_points import LEAST_NIGHTS
from benchseal.records import Caveat, Record, Versioned
from benchseal.schemas.ledger import RunStatus
from benchseal.schemas.result import Case
from benchseal.text import SECONDS_PER, count, label, number, quantity

NIGHT_LABEL = "night"  # a run's label: when its night began
CONFIRMS_LABEL = "confirms"  # a rerun's label: the run whose step it checks
_MOST_REASONS = 5


class SeriesSubject(Record):
    """What a series follows. Runs share a series only if they agree on all of this."""

    machine: str
    """The campaign's `machine` label, or else the hardware."""
    settings: dict[str, str]
    """The values of `--set`."""
    case: Case
    variant: str
    baseline: str | None
    """Set for a series of speedups, and null for one of the metric itself."""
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
    """When its run began or, for a backfilled point, when its commit was made."""
    commit: str | None
    """The commit that was measured."""
    dirty: bool
    """Whether tracked files differed from that commit."""
    value: float
    """The figure."""
    low: float | None
    high: float | None
    rerun: bool
    """Whether its run was made to confirm a step."""
    title: str | None = None
    """The commit's subject, if a backfill covers it."""
    tags: list[str] = []
    """The commit's tags, likewise."""
    backfill: str | None = None
    """For a backfilled point: the campaign name that its run is stored under."""
    ratio: float | None = None
    """For a backfilled point: its ratio to the commit that it was measured beside."""


class Step(Record):
    """A lasting change of level."""

    subject: SeriesSubject
    """Its series."""
    direction: Direction
    """Whether it is for the worse."""
    before: float
    """The old level."""
    after: float
    """The new level."""
    change: float | None
    """The difference as a fraction of `before`, or null if that is zero."""
    run_id: str
    """The likeliest first run at the new level."""
    created_at: str
    last_old_run: str
    """The change came after this run."""
    first_new_run: str
    """It came no later than this one."""
    commit_range: str | None
    """That range, for `git log`. Null without commits, or if both ends have the same."""
    cause: str
    """Where to look, as a sentence."""
    confirmed_by: str | None = None
    """The run that confirmed it."""
    culprits: list[str] = []
    """The commits that a bisection confirmed."""
    backfill: str | None = None
    """For a backfilled step: the campaign name of its runs. Its run ids are then all the confirming run's."""
    places: tuple[int, int] | None = None
    """The indices of the points before and after it, in its series."""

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
    """What it follows."""
    points: list[Point]
    """Its figures, oldest first."""
    steps: list[Step]
    """Its lasting changes of level."""
    has_gap: bool = False
    """Whether its backfilled and its nightly points share no commit, so their levels cannot be compared."""

    def ends(self, step: Step) -> tuple[int, int]:
        """Return the indices of the points before and after one of its steps."""
        assert step.places is not None
        return step.places


class Acceptance(Record):
    """Why a regression is intended: a commit's trailer says so, or someone gave a reason."""

    commit: str | None = None
    """The commit whose trailer accepts it."""
    reason: str | None = None
    """The reason given to `benchseal accept`."""
    accepted_at: str
    """When it was accepted."""

    @property
    def message(self) -> str:
        if self.commit:
            return f"Accepted by the trailer of commit {self.commit[:12]}."
        return f"Accepted on {self.accepted_at[:10]}: “{self.reason}”."


class AcceptedStep(Record):
    """A step as it was estimated when it was accepted."""

    step: Step
    acceptance: Acceptance


class Regression(Record):
    """A step for the worse, and what has become of it.

    It is `standing` from its confirmation until it is `mended` or `accepted`, and `unconfirmed` before that.
    """

    step: Step
    """The change."""
    status: Literal["unconfirmed", "standing", "mended", "accepted"]
    """It is `standing` from its confirmation until it is mended or accepted."""
    now: float
    """The median of the series' newest three figures."""
    measured_at: str
    """When the newest figure was measured, or for a backfilled one when its commit was made."""
    runs_back: int
    """How many of the newest figures are at the old level again."""
    title: str | None = None
    """The subject of the commit that made it, where a backfill found that."""
    acceptance: Acceptance | None = None
    """Why it is intended, if it was accepted."""

    @property
    def is_open(self) -> bool:
        return self.status in ("unconfirmed", "standing")

    @property
    def label(self) -> str:
        return "not confirmed" if self.status == "unconfirmed" else self.status

    @property
    def change(self) -> float | None:
        """How far the series now is from the level before the step, as a fraction of that."""
        return (self.now - self.step.before) / abs(self.step.before) if self.step.before else None

    @property
    def amount(self) -> str:
        """The change in words, such as "30.0% slower"."""
        subject, is_higher = self.step.subject, self.now > self.step.before
        is_time = subject.unit in SECONDS_PER and subject.better == "lower"
        word = ("faster", "slower")[is_higher] if is_time else ("lower", "higher")[is_higher]
        return word if self.change is None else f"{abs(self.change):.1%} {word}"

    @property
    def movement(self) -> str:
        age = datetime.now(UTC) - datetime.fromisoformat(self.measured_at)
        when, show = "now" if age.days < 2 else f"on {self.measured_at[:10]}", self.step.subject.format
        return f"{show(self.step.before)} then, {show(self.now)} {when}"

    @property
    def since(self) -> str:
        """The commit that made it, or else its range of commits, or else its date."""
        if culprits := self.step.culprits:
            return ("commit " if len(culprits) == 1 else "commits ") + ", ".join(
                each[:12] for each in culprits
            )
        return f"commits {self.step.commit_range}" if self.step.commit_range else self.step.created_at[:10]

    @property
    def remark(self) -> str:
        """A sentence if it seems to be mending, or if other steps make up much of its change."""
        if self.runs_back and self.status != "mended":
            return f"Back at the old level for {count(self.runs_back, 'run')}; {LEAST_NIGHTS} will close it."
        whole, own = self.change, self.step.change
        return f"This step was {own:+.1%}." if whole and own and abs(whole - own) > abs(own) / 3 else ""

    @property
    def message(self) -> str:
        finding = f"{self.step.subject.title} is {self.amount} since {self.since} ({self.movement})."
        return " ".join(
            filter(None, [finding, self.remark, self.acceptance.message if self.acceptance else ""])
        )


def by_cause(regressions: Sequence[Regression]) -> list[list[Regression]]:
    """Group the regressions that began together and have one status. The most important come first."""
    causes: dict[tuple[str, str], list[Regression]] = {}
    for each in sorted(
        regressions,
        key=lambda each: (
            each.status != "standing",
            bool(each.step.subject.baseline),
            -abs(each.change or 0),
        ),
    ):
        began = each.since if each.step.commit_range else each.step.first_new_run
        causes.setdefault((each.status, began), []).append(each)
    return list(causes.values())


def describe_cause(cause: Sequence[Regression]) -> str:
    """Word the first regression of a group from `by_cause`, and count the others."""
    return cause[0].message + (f" {len(cause) - 1} more series moved with it." if cause[1:] else "")


class MissedNights(Record):
    """Nights in a row with no complete run."""

    since: str
    """When the first was due."""
    until: str
    """When the last was due."""
    nights: int
    """How many there are."""
    reason: str
    run_id: str | None = None
    """The run that did not complete, if there was one."""

    @property
    def dates(self) -> str:
        return self.since[:10] + (f" to {self.until[:10]}" if self.nights > 1 else "")


class ExcludedFigure(Record):
    """A figure that does not count, and is left out of its series."""

    subject: SeriesSubject
    """Its series."""
    reason_code: str
    """The [code](reasons.md#comparisons) of a comparison, or `evidence-findings`."""
    reason: str


def why_left_out(figures: Sequence[ExcludedFigure]) -> str:
    """Return the first few distinct reasons for leaving these figures out, as one line."""
    reasons = list(dict.fromkeys(f"{each.subject.variant}: {each.reason}" for each in figures))
    return "; ".join(reasons[:_MOST_REASONS]) + ("; …" if len(reasons) > _MOST_REASONS else "")


class ListedRun(Record):
    """Any run of the campaign, whether or not it gave a point."""

    run_id: str
    status: RunStatus
    """How it ended."""
    summary: str
    rerun: bool
    """Whether it was made to confirm a step."""
    left_out: list[ExcludedFigure]
    """Its figures that are in no series."""
    night: str | None = None
    """When the night that made it began."""
    claims_hold: bool = True
    """Whether its claims hold."""


class History(Versioned):
    """One campaign's history."""

    name: str
    runs: int
    """How many runs it rests on."""
    series: list[Trend]
    """A series for each machine, case, variant and metric."""
    missed_nights: list[MissedNights]
    """The nights without a complete run."""
    alerts: list[Step]
    """The steps as they were first reported. Later nights may have moved their estimates."""
    warnings: list[Caveat]
    withdrawn_alerts: list[Step] = []
    """Alerts that rested on figures which do not count."""
    all_runs: list[ListedRun] = []
    """Every run of the campaign."""
    regressions: list[Regression] = []
    """One for each step for the worse in `series`."""

    def series_of(self, step: Step) -> Trend:
        return next(each for each in self.series if each.subject == step.subject)

    def regression_of(self, step: Step) -> Regression | None:
        return next((each for each in self.regressions if each.step == step), None)
