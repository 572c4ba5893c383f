"""What a backfill found. It is stored beside the campaign's runs, and `--json` prints it."""

from datetime import datetime
from typing import Literal, Self

from pydantic import model_validator

from benchseal.bisect.records import Direction, SkippedCommit
from benchseal.core.fairness import Check
from benchseal.core.trials import usable
from benchseal.files import strict_json
from benchseal.records import Caveat, DamagedError, Record, Versioned, parse_json
from benchseal.schemas.result import Case
from benchseal.store.folder import Store
from benchseal.text import file_name

_FOLDER = ".backfills"
StretchOutcome = Literal["step", "equivalent", "inconclusive", "layout"]


class Commit(Record):
    """One commit of the range, whether or not it was measured."""

    commit: str
    """Its full id."""
    date: str
    """When it was committed."""
    title: str
    """The first line of its message."""
    tags: list[str] = []
    """The names of its tags."""


class Ratio(Record):
    """One commit's figure as a multiple of another's."""

    commit: str
    """Its full id."""
    ratio: float
    """1.05 is 5% more, whether or not more is better."""
    low: float | None
    """With `high`, the 95% interval of the ratio."""
    high: float | None
    run_id: str
    """The run that measured both commits."""
    unchanged: bool = False
    """The benchmark's program and data are the same in both, so it was not timed."""


class BackfilledStep(Ratio):
    """A change that a fresh run confirmed. It came after `parent`, and no later than `commit`."""

    parent: str
    """What `commit` was compared with."""
    direction: Direction
    """Whether it got worse or better."""
    culprit: str | None
    """`commit`, or a commit of the branch that it merged. Null if only the range is known."""
    title: str | None = None
    """The culprit's subject."""
    reason_code: str = "confirmed"
    """Or why the range could not be narrowed, as in a bisection."""
    accepted: list[Check] = []
    """The fairness checks that it fails, as by changing the answer."""


class BackfilledSeries(Record):
    """One case and metric, over the commits."""

    case: Case
    metric: str
    unit: str
    better: Literal["lower", "higher"]
    reference_value: float | None
    """The reference commit's own median, in its best run. Null if it is 0, or was never timed."""
    points: list[Ratio]
    """Ratios to the reference commit, oldest commit first."""
    steps: list[BackfilledStep] = []
    """Oldest first."""


class Stretch(Record):
    """The commits between two neighbouring points, which have had a closer look."""

    first: str
    """The older point's commit."""
    last: str
    """The newer point's commit."""
    outcome: StretchOutcome
    """With `inconclusive` and `layout`, a step may lie there."""


class Backfill(Versioned):
    """The backfill of one variant of a campaign, on one machine."""

    name: str
    """The campaign's, as `benchseal history` takes it."""
    runs_name: str
    """The campaign that the backfill's own runs are stored under."""
    variant: str
    machine: str = ""
    """The campaign's `machine` label, or else the hardware."""
    settings: dict[str, str] = {}
    """From `--set`."""
    status: Literal["complete", "incomplete"] = "incomplete"
    """`incomplete` after a kill, or when the budget ran out."""
    summary: str = ""
    updated_at: str = ""
    """When it last learned something."""
    reference: str | None = None
    """The commit that every other was measured beside."""
    commits: list[Commit] = []
    """Oldest first, each the parent of the next."""
    series: list[BackfilledSeries] = []
    """One for each case and metric."""
    skipped: list[SkippedCommit] = []
    """The commits that could not be measured."""
    searched: list[Stretch] = []
    """Where it looked closer."""
    timeout: float | None = None
    """Seconds after which a commit's trial is given up."""
    runs: list[str] = []
    """The ids of its runs, in order."""
    spent_seconds: float = 0
    """In all calls together."""
    warnings: list[Caveat] = []

    @model_validator(mode="after")
    def _require_consistency(self) -> Self:
        """Refuse a record that a history could not be drawn from."""
        if not all(datetime.fromisoformat(each.date).tzinfo for each in self.commits):
            raise ValueError("a commit's date has no time zone")
        for series in self.series:
            measured = {each.commit for each in series.points}
            ends = {commit for each in series.steps for commit in (each.parent, each.commit)}
            if not measured or not ends <= measured <= self.places().keys():
                raise ValueError("the commits, points and steps do not belong together")
            ratios = (*series.points, *series.steps)
            optional = [series.reference_value, *(end for each in ratios for end in (each.low, each.high))]
            if not all(map(usable, [*(each.ratio for each in ratios), *filter(None, optional)])):
                raise ValueError("a figure is out of range")
        return self

    def places(self) -> dict[str, int]:
        """Return each commit's index in `commits`."""
        return {each.commit: place for place, each in enumerate(self.commits)}

    def exit_code(self) -> int:
        """Return 3 if the budget ran out, and otherwise 0, whatever was found."""
        return 0 if self.status == "complete" else 3


def write_backfill(store: Store, backfill: Backfill) -> None:
    """Store a backfill under its campaign, in place of its earlier state."""
    key = f"{file_name(backfill.name)}/{_FOLDER}/{backfill.runs_name}.json"
    store.write(key, strict_json(backfill.document(), indent=None).encode())


def read_backfills(store: Store, group: str) -> list[Backfill]:
    """Return the backfills in a campaign's folder, the most recently updated first."""
    keys = [
        f"{group}/{_FOLDER}/{name}" for name in store.names(f"{group}/{_FOLDER}") if name.endswith(".json")
    ]
    found = []
    for key, data in zip(keys, store.read_many(keys), strict=True):
        try:
            found.append(parse_json(Backfill, data or b"", store.locate(key)))
        except DamagedError:
            raise DamagedError(
                f"{store.locate(key)} is damaged. Restore it, or delete it and run the backfill again."
            ) from None
    return sorted(found, key=lambda each: each.updated_at, reverse=True)
