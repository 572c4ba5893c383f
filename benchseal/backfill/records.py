"""What a backfill found. It is stored beside the campaign's runs, and `--json` prints it."""

import json
from typing import Literal

from benchseal.bisect.records import Direction, SkippedCommit
from benchseal.files import strict_json
from benchseal.records import Caveat, DamagedError, Record, Versioned, parse
from benchseal.schemas.result import Case
from benchseal.store.folder import Store
from benchseal.text import file_name

_FOLDER = ".backfills"


class Commit(Record):
    """One commit of the range, whether or not it was measured."""

    commit: str
    date: str  # when it was committed
    title: str  # the first line of its message
    tags: list[str] = []


class Ratio(Record):
    """One commit's figure as a multiple of another's, with its interval and the run that measured both."""

    commit: str
    ratio: float
    low: float | None
    high: float | None
    run_id: str


class BackfilledStep(Ratio):
    """A change that a fresh run confirmed. It came after `parent`, and no later than `commit`."""

    parent: str
    direction: Direction
    culprit: str | None  # `commit`, or one of the branch that it merged. None if only the range is known
    title: str | None = None  # the culprit's
    reason_code: str = "confirmed"  # or why the range could not be narrowed


class BackfilledSeries(Record):
    """One case and metric. Its points are ratios to the reference commit, in commit order."""

    case: Case
    metric: str
    unit: str
    better: Literal["lower", "higher"]
    reference_value: float  # the reference commit's own median
    points: list[Ratio]
    steps: list[BackfilledStep] = []


class Backfill(Versioned):
    """The backfill of one variant of a campaign, on one machine."""

    name: str  # the campaign's
    runs_name: str  # the campaign that its own runs are stored under
    variant: str
    machine: str = ""  # the campaign's `machine` label, or else the hardware
    settings: dict[str, str] = {}  # from `--set`
    status: Literal["complete", "incomplete"] = "incomplete"
    summary: str = ""
    updated_at: str = ""
    reference: str | None = None  # the commit that every other was measured beside
    commits: list[Commit] = []  # oldest first, each the parent of the next
    series: list[BackfilledSeries] = []
    skipped: list[SkippedCommit] = []
    searched: list[tuple[str, str]] = []  # the stretches that have had a closer look
    runs: list[str] = []
    spent_seconds: float = 0
    warnings: list[Caveat] = []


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
            found.append(parse(Backfill, json.loads(data or b""), store.locate(key)))
        except (ValueError, DamagedError):
            raise DamagedError(
                f"{store.locate(key)} is damaged. Restore it, or delete it and run the backfill again."
            ) from None
    return sorted(found, key=lambda each: each.updated_at, reverse=True)
