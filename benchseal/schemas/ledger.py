"""The ledger's rules, as pure functions from one list of attempts to the next."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from benchseal.core import trials
from benchseal.errors import BudgetError, OperationError
from benchseal.files import strict_json
from benchseal.messages import Message, Text, join
from benchseal.records import DamagedError, Record, parse

PHASES = ("pilot", "freeze", "measurement-a", "measurement-b", "evidence")
REPLICATES = trials.REPLICATES
AttemptStatus = Literal["running", "complete", "failed", "cancelled"]
RunStatus = Literal["complete", "failed", "cancelled", "incomplete", "interrupted", "running"]


class RefusedError(OperationError):
    """A phase may not start. Nothing was charged. `cause` is the message without its `advice`."""

    def __init__(self, cause: Text, advice: Message | None = None) -> None:
        super().__init__(join(cause, ". ", advice) if advice else cause)
        self.cause = cause


class OverBudgetError(RefusedError, BudgetError):
    """A phase may not start, because its limit exceeds what is left of the budget."""


class BusyError(RefusedError):
    """An attempt is, or may be, still running."""


class SupersededError(OperationError):
    """An attempt was given up for dead, and may no longer write."""


class Review(Record):
    """A person's reason for trying a phase again, and the seconds that they added to the budget."""

    reason: str
    """The text of `--reason`."""
    added_seconds: float = 0
    """The seconds of `--add-budget`."""
    at: str
    """When it was given."""


class Entry(Record):
    """One attempt at one phase."""

    phase: str
    run_id: str
    limit_seconds: float
    status: AttemptStatus = "running"
    elapsed_seconds: float | None = None
    attempt: int = 1
    attempt_id: str
    started_at: str
    holder: str  # an anonymous id of the machine and folder that ran it
    interrupted: bool = False  # it never ended, so it is charged its limit
    error: str | None = None
    outputs: dict[str, str] = {}  # path under data/ -> sha256, as the attempt left them
    reviews: list[Review] = []

    @property
    def charge(self) -> float:
        return self.limit_seconds if self.elapsed_seconds is None else self.elapsed_seconds


Ledger = Sequence[Entry]


def decode(data: bytes | None) -> list[Entry]:
    try:
        rows = json.loads(data or b"")
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"gpu-ledger.json is missing or not JSON: {error}") from None
    if not isinstance(rows, list):
        raise DamagedError("gpu-ledger.json is not a list")
    return [parse(Entry, row, f"gpu-ledger.json[{index}]") for index, row in enumerate(rows)]


def encode(ledger: Ledger) -> bytes:
    return strict_json([entry.document() for entry in ledger]).encode() + b"\n"


def spent(ledger: Ledger) -> float:
    """Return the seconds that all attempts are charged."""
    return sum(entry.charge for entry in ledger)


def added(ledger: Ledger) -> float:
    """Return the seconds that reviews added to the budget."""
    return sum(review.added_seconds for entry in ledger for review in entry.reviews)


def latest(ledger: Ledger, run_id: str) -> dict[str, Entry]:
    """Return each phase's newest attempt. Entries copied from a followed run only count as cost."""
    return {entry.phase: entry for entry in ledger if entry.run_id == run_id}


def attempt_folder(entries: Ledger, entry: Entry) -> str:
    """Return an attempt's folder under data/. A phase's folder belongs to its newest attempt."""
    newest = latest(entries, entry.run_id)[entry.phase].attempt_id == entry.attempt_id
    return entry.phase if newest else f"attempts/{entry.phase}-{entry.attempt}"


def pending(ledger: Ledger, run_id: str) -> list[str]:
    """Return the phases that are not complete, in order."""
    done = {phase for phase, entry in latest(ledger, run_id).items() if entry.status == "complete"}
    return [phase for phase in PHASES if phase not in done]


def run_status(entries: Ledger, run_id: str, *, alive: bool) -> RunStatus:
    """Return a run's status. `alive` says that something is, or may be, working on the run."""
    if not pending(entries, run_id):
        return "complete"
    if alive:
        return "running"
    if not entries or entries[-1].run_id != run_id:
        return "incomplete"
    last = entries[-1]
    if last.interrupted or last.status == "running":
        return "interrupted"
    return "incomplete" if last.status == "complete" else last.status


def claim(ledger: Ledger, entry: Entry, total: float, review: Review | None = None) -> list[Entry]:
    """Return the ledger with a new attempt and its review, or raise if the phase may not start."""
    if any(each.attempt_id == entry.attempt_id for each in ledger):
        return list(ledger)  # the same write, repeated because its answer was lost
    phase, run_id = entry.phase, entry.run_id
    if ledger and ledger[-1].status == "running":
        raise BusyError(f"{ledger[-1].phase} of run {run_id} is running already", Message("phase-running"))
    waiting = pending(ledger, run_id)
    if phase not in waiting:
        raise RefusedError(
            f"{phase} is complete, and is never repeated", Message("phase-complete", run_id=run_id)
        )
    if phase != waiting[0]:
        raise RefusedError(f"{phase} cannot start before {waiting[0]} is complete.")
    earlier = latest(ledger, run_id).get(phase)
    if earlier and not review and not earlier.reviews:
        ending = "interrupted" if earlier.interrupted else earlier.status
        raise RefusedError(
            f"{phase} was attempted and {ending}, and a phase is attempted once",
            Message("attempted-once", run_id=run_id),
        )
    entries = list(ledger)
    if review and entries:
        entries[-1] = entries[-1].model_copy(update={"reviews": [*entries[-1].reviews, review]})
    require_room(entries, phase, entry.limit_seconds, total, run_id)
    return [*entries, entry.model_copy(update={"attempt": earlier.attempt + 1 if earlier else 1})]


def require_room(ledger: Ledger, phase: str, limit: float, total: float, run_id: str | None) -> None:
    """Refuse a phase whose whole limit does not fit in what is left of the budget."""
    used, allowed = spent(ledger), total + added(ledger)
    if used + limit > allowed:
        short = int(used + limit - allowed) + 1
        if run_id:
            advice = Message("over-budget", run_id=run_id, seconds=short)
        else:
            advice = Message("over-budget.new-run", seconds=short)
        raise OverBudgetError(
            f"{phase} does not fit the budget: {used:.1f} s are spent, it may take {limit:g} s, "
            f"and the total is {allowed:g} s",
            advice,
        )


def settle(
    ledger: Ledger,
    attempt_id: str,
    status: AttemptStatus,
    elapsed: float,
    error: str | None,
    outputs: Mapping[str, str],
) -> list[Entry]:
    """Record how an attempt ended, and charge its elapsed time to the budget."""
    ending = {"status": status, "elapsed_seconds": elapsed, "error": error, "outputs": dict(outputs)}
    mine = next((entry for entry in ledger if entry.attempt_id == attempt_id), None)
    if mine is None or mine.interrupted:
        raise SupersededError(Message("superseded"))
    return [
        entry.model_copy(update=ending) if entry is mine and mine.status == "running" else entry
        for entry in ledger
    ]


def give_up(ledger: Ledger, attempt_id: str) -> list[Entry]:
    """Mark a running attempt as interrupted, and charge its whole time limit to the budget."""
    ending = {
        "status": "failed",
        "interrupted": True,
        "error": "interrupted: it never ended, and is charged its limit",
    }
    return [
        entry.model_copy(update={**ending, "elapsed_seconds": entry.limit_seconds})
        if entry.attempt_id == attempt_id and entry.status == "running"
        else entry
        for entry in ledger
    ]


def violations(ledger: Ledger, run_id: str, total: float) -> Iterator[str]:
    """Replay a finished ledger through the rules above, and say where they would have refused."""
    for index, entry in enumerate(ledger):
        name = f"entry {index} ({entry.phase})"
        if entry.status == "running" or entry.elapsed_seconds is None:
            yield f"{name} was never settled"
        if (
            entry.charge < 0
            or entry.limit_seconds <= 0
            or any(each.added_seconds < 0 for each in entry.reviews)
        ):
            yield f"{name} has a negative time"
        if entry.interrupted and (entry.charge != entry.limit_seconds or entry.status != "failed"):
            yield f"{name} was interrupted, but is not a failure charged its limit"
        try:
            # A followed run had a total of its own, which this one does not know.
            replayed = claim(ledger[:index], entry, total if entry.run_id == run_id else float("inf"))
        except RefusedError as refusal:
            yield f"{name} could not have started: {refusal.cause}"
        else:
            if len(replayed) != index + 1 or replayed[-1].attempt != entry.attempt:
                yield f"{name} is attempt {entry.attempt}, which does not follow from the entries before it"
