"""A part, which is one run of a package on one work pool, and the status that its worker reports."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Literal

from benchseal.attempt.observer import Observer
from benchseal.errors import OperationError
from benchseal.files import strict_json
from benchseal.records import Record, Versioned, parse_json
from benchseal.schemas.ledger import Entry
from benchseal.schemas.result import FailOn
from benchseal.store.folder import Store
from benchseal.store.run import RUN_ID, Run
from benchseal.text import file_name

PARTS, STATUSES = ".sent/parts", ".sent/status"
REPORT_SECONDS = 3.0


class Part(Versioned):
    """One run of a package on a work pool. The sender chooses the run's id, and the worker makes the run."""

    run_id: str
    name: str  # the campaign's
    package: str  # its key in the store
    pool: str
    fail_on: FailOn = "undecided"
    labels: dict[str, str] = {}  # for its run.json
    flow_run_id: str | None = None  # the newest that was started for it

    def run_in(self, store: Store) -> Run:
        """Return the part's run, which exists once a worker has checked the campaign."""
        return Run(store, file_name(self.name), self.run_id)

    def has_run(self, store: Store) -> bool:
        return bool(store.names(self.run_in(store).key))

    def save(self, store: Store) -> None:
        store.write(f"{PARTS}/{self.run_id}.json", strict_json(self.document()).encode())


def read_part(store: Store, run_id: str) -> Part | None:
    """Return the part that has this run id, or None if the store has none."""
    key = f"{PARTS}/{run_id}.json"
    record = store.read(key) if RUN_ID.fullmatch(run_id) else None
    return parse_json(Part, record, store.locate(key)) if record else None


def find_part(store: Store, reference: str) -> Part | None:
    """Return the part that `latest`, a run id or the start of one names, or None if it names no part."""
    ids = [name.removesuffix(".json") for name in store.names(PARTS) if name.endswith(".json")]
    if ids and reference == "latest":
        return read_part(store, max([*ids, *(run.id for run in store.runs())]))
    matches = [each for each in ids if reference and each.startswith(reference)]
    return read_part(store, matches[0]) if len(matches) == 1 else None


class Event(Record):
    """One thing that a worker's run told its observer."""

    kind: Literal["note", "warn", "queued", "frozen", "phase_started", "phase_ended"]
    text: str = ""
    entry: Entry | None = None

    def tell(self, observer: Observer) -> None:
        """Repeat the event to another observer."""
        getattr(observer, self.kind)(self.entry or self.text)


class PartStatus(Versioned):
    """How far one flow run of a part has got. `beats` rises for as long as its process lives."""

    beats: int = 0
    events: list[Event] = []
    progress: tuple[int, int, float] | None = None  # of the current phase, as `Observer.progress` has it
    finished: bool = False


def _status_key(flow_run_id: str) -> str:
    return f"{STATUSES}/{flow_run_id}.json"


def read_status(store: Store, flow_run_id: str) -> PartStatus:
    """Read what a flow run last reported. One that has reported nothing has no beats."""
    record = store.read(_status_key(flow_run_id))
    return parse_json(PartStatus, record, "A worker's status") if record else PartStatus()


class StatusReporter(Observer):
    """Collects a run's events on the worker, for the sender to read from the store.

    A thread writes them, so that a slow store delays no trial, and a long command does not look like a death.
    """

    def __init__(self, store: Store, flow_run_id: str) -> None:
        self._store, self._key = store, _status_key(flow_run_id)
        self._events: list[Event] = []
        self._progress: tuple[int, int, float] | None = None
        self._beats = 0

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        """Write the status now, every few seconds, and at the end. Only the first write may raise."""
        stop = threading.Event()

        def repeat() -> None:
            while not stop.wait(REPORT_SECONDS):
                with contextlib.suppress(OperationError, OSError):
                    self._write()

        self._write()
        (thread := threading.Thread(target=repeat, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            with contextlib.suppress(OperationError, OSError):
                self._write(finished=True)

    def _write(self, *, finished: bool = False) -> None:
        self._beats += 1
        status = PartStatus(
            beats=self._beats, events=list(self._events), progress=self._progress, finished=finished
        )
        self._store.write(self._key, strict_json(status.document(), indent=None).encode())

    def note(self, message: str) -> None:
        self._events.append(Event(kind="note", text=message))

    def warn(self, message: str) -> None:
        self._events.append(Event(kind="warn", text=message))

    def queued(self, message: str) -> None:
        self._events.append(Event(kind="queued", text=message))

    def frozen(self, sha256: str) -> None:
        self._events.append(Event(kind="frozen", text=sha256))

    def phase_started(self, entry: Entry) -> None:
        self._progress = None
        self._events.append(Event(kind="phase_started", entry=entry))

    def phase_ended(self, entry: Entry) -> None:
        self._progress = None
        self._events.append(Event(kind="phase_ended", entry=entry))

    def progress(self, done: int, total: int, seconds_left: float) -> None:
        self._progress = (done, total, min(seconds_left, 1e9))
