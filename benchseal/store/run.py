"""One run in a store."""

import contextlib
import hashlib
import json
import platform
import re
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from benchseal.files import read_json, replace, write_json
from benchseal.records import DamagedError, parse, read_record
from benchseal.schemas import documents, ledger
from benchseal.schemas.documents import FIRST_SCHEMA_WITH_OUTPUT, OUTPUT, SEAL
from benchseal.schemas.ledger import BusyError, Entry, Ledger

if TYPE_CHECKING:
    from benchseal.store.folder import Store

RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")
CLOCK_SKEW = 5.0  # seconds allowed between two machines' clocks
_STORE_PATH_FILE = "store-path.json"


def _holder(root: Path) -> str:
    """Return an id for this machine together with this store's folder."""
    machine_id = Path("/etc/machine-id")
    identity = [platform.node(), machine_id.read_bytes() if machine_id.is_file() else b"", root]
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]


def new_run_id() -> str:
    """Return a new run id. Ids sort by the millisecond of their creation, in UTC."""
    moment = datetime.now(UTC)
    return f"{moment:%Y%m%d-%H%M%S}-{moment.microsecond // 1000:03x}{secrets.randbits(20):05x}"


@dataclass(frozen=True)
class Run:
    """A handle on one run in a store: its paths, ledger and lock. `RunReader` reads its records."""

    store: "Store"
    group: str  # the campaign's name as a folder name
    id: str

    @property
    def key(self) -> str:
        return f"{self.group}/{self.id}"

    @property
    def location(self) -> str:
        """The run's address: its folder, or its s3:// URL."""
        return self.store.locate(self.key)

    @property
    def folder(self) -> Path:
        """The run on this machine. For a remote store it is current after `store.pull`."""
        return self.store.root / self.group / self.id

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def logs(self, phase: str) -> Path:
        """Return the folder for the raw output of a phase's newest attempt."""
        schema = read_record(documents.RunInfo, self.data / documents.INFO).schema_version
        return (self.folder / OUTPUT if schema >= FIRST_SCHEMA_WITH_OUTPUT else self.data) / phase

    @property
    def state(self) -> Path:
        """The folder for this machine's notes on the run.

        It lies outside the run, and is never sealed or shared.
        """
        return self.store.root / self.group / ".state" / self.id

    @property
    def sealed(self) -> bool:
        return (self.folder / SEAL).exists()

    @property
    def holder(self) -> str:
        """An id that is the same for two processes exactly when they can see each other's run lock."""
        return _holder(self.store.root)

    def record_store_path(self) -> None:
        """Record the store's path.

        Done before an attempt, this keeps the attempt known as this machine's if the store is renamed.
        """
        self.remember(_STORE_PATH_FILE, str(self.store.root))

    def _former_holder(self) -> str | None:
        """Return the holder id that the store had before it was moved, or None if it was not moved.

        A moved store took its lock along. A copied one left it with the original.
        """
        try:
            root = Path(read_json(self.state / _STORE_PATH_FILE))
        except (OSError, ValueError, TypeError):
            return None
        return None if (root / self.key / "data" / documents.INFO).exists() else _holder(root)

    def info(self) -> documents.RunInfo:
        """Read the run's run.json from the store."""
        try:
            document = json.loads(self.store.read(f"{self.key}/data/{documents.INFO}") or b"")
        except ValueError:
            raise DamagedError(f"{self.location} has no readable {documents.INFO}") from None
        return parse(documents.RunInfo, document, f"Run {self.id}")

    def ledger(self) -> list[Entry]:
        """Read the run's current ledger from the store."""
        return ledger.decode(self.store.read(f"{self.key}/data/{documents.LEDGER}"))

    def change_ledger(self, change: Callable[[Ledger], Ledger]) -> list[Entry]:
        """Apply one of the ledger's rules atomically, against every other process and machine."""
        key = f"{self.key}/data/{documents.LEDGER}"
        return ledger.decode(self.store.update(key, lambda old: ledger.encode(change(ledger.decode(old)))))

    def remember(self, name: str, note: object) -> None:
        """Save a note as JSON in `state`, on this machine only."""
        self.store.make_root()
        self.state.mkdir(parents=True, exist_ok=True)
        write_json(self.state / name, note)

    def follower(self) -> str | None:
        """Return the id of the run that follows this one, if any does."""
        marker = self.store.read(f"{self.group}/.followers/{self.id}")
        return marker.decode() if marker else None

    def set_follower(self, run_id: str) -> str:
        """Record `run_id` as the follower unless there is one already, and return the follower's id."""
        return self.store.update(
            f"{self.group}/.followers/{self.id}", lambda old: old or run_id.encode()
        ).decode()

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the run's lock on this machine, or raise BusyError.

        The kernel frees it if the process dies.
        """
        self.store.make_root()
        self.state.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.state / "run.lock").acquire(timeout=1)
        except Timeout:
            raise BusyError(f"Run {self.id} is in use by another process. Wait for it, or stop it.") from None
        with held:
            yield

    def in_use(self) -> bool:
        """Whether a process on this machine is working on the run."""
        try:
            if self.state.exists():
                with FileLock(self.state / "run.lock").acquire(timeout=0):
                    pass
        except Timeout:
            return True
        except OSError:
            pass  # a read-only store
        return False

    def seconds_until_dead(self, entry: Entry) -> float:
        """Return how long an attempt that this machine cannot see may still be alive."""
        if entry.holder in {self.holder, self._former_holder() or self.holder}:
            return 0
        end = datetime.fromisoformat(entry.started_at).timestamp() + entry.limit_seconds + CLOCK_SKEW
        return max(0, end - time.time())

    def set_aside_old_attempts(self, entries: Ledger) -> None:
        """Move a superseded attempt's files out of its phase's folder."""
        for phase, newest in ledger.latest(entries, self.id).items():
            if newest.attempt > 1 and (self.data / phase / documents.STATUS).exists():
                owner = read_record(documents.PhaseStatus, self.data / phase / documents.STATUS)
                if owner.attempt_id != newest.attempt_id:
                    for top in (self.folder / OUTPUT, self.data):
                        _move_files(top / phase, top / "attempts" / f"{phase}-{owner.attempt}")


def _move_files(source: Path, target: Path) -> None:
    """Move an attempt's files. The status goes last, so that a move that was cut short is taken up again."""
    for path in sorted(source.rglob("*"), key=lambda each: each.name == documents.STATUS):
        if path.is_file():
            moved = target / path.relative_to(source)
            moved.parent.mkdir(parents=True, exist_ok=True)
            replace(path, moved)
