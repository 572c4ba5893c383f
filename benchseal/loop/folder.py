"""A loop's folder in its store: the journal, and the locks that make commands take turns."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from benchseal.attempt.observer import Observer
from benchseal.errors import InputError
from benchseal.files import strict_json, write_atomic
from benchseal.folders import make_private
from benchseal.loop.records import Journal
from benchseal.records import DamagedError, read_record
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store

_JOURNAL = "journal.json"


@dataclass(frozen=True)
class LoopFolder:
    """Where a store keeps the loop that was started in the folder `home`."""

    store: Store
    home: Path

    @classmethod
    def find(cls, store: Store, folder: Path) -> Self:
        """Return the loop of a folder or of the nearest one above it. Raises InputError if there is none."""
        for home in (folder, *folder.parents):
            if (found := cls(store, home)).has_journal:
                return found
        raise InputError(
            f"No loop was started in {folder}, with the store {store.location}. Go to the folder where "
            "yours was, or start one: benchseal loop start --build 'make' './program'"
        )

    @property
    def path(self) -> Path:
        """Its own folder. A store inside the project gives the same one after the project has moved."""
        is_inside = self.store.root.is_relative_to(self.home)
        name = self.store.root.relative_to(self.home) if is_inside else self.home
        return self.store.root / ".loops" / hashlib.sha256(os.fsencode(name)).hexdigest()[:12]

    @property
    def held_out_store(self) -> Path:
        """The store of the runs on held-out cases, which `list` and `latest` do not see."""
        return self.path / "held-out"

    @property
    def has_journal(self) -> bool:
        return (self.path / _JOURNAL).exists()

    def create(self) -> None:
        """Make the folder, which git ignores."""
        self.store.make_root()
        make_private(self.path)
        write_atomic(self.path / ".gitignore", "*\n")

    def read(self) -> Journal:
        """Read the journal. It is replaced atomically, so this needs no lock."""
        try:
            return read_record(Journal, self.path / _JOURNAL)
        except DamagedError as error:
            raise DamagedError(
                f"In {self.path}, {error}. Restore that file, or run `benchseal loop start --fresh`."
            ) from None

    def write(self, journal: Journal, **changes: object) -> Journal:
        """Store the journal with these fields changed, and return it. The caller has the turn."""
        journal = journal.model_copy(update=changes)
        write_atomic(self.path / _JOURNAL, strict_json(journal.document(), indent=None))
        return journal

    def archive(self, successor: str) -> None:
        """Keep a copy of any journal that the loop of this name is about to replace."""
        if self.has_journal:
            write_atomic(self.path / f"before-{successor}.json", (self.path / _JOURNAL).read_bytes())

    def files_lock(self) -> FileLock:
        """Return the lock that keeps a snapshot from seeing half of a restore."""
        return FileLock(self.path / "files.lock")

    def is_idle(self) -> bool:
        """Whether no command has the turn."""
        with contextlib.suppress(Timeout), FileLock(self.path / "turn.lock").acquire(timeout=0):
            return True
        return False

    @contextlib.contextmanager
    def turn(self, observer: Observer) -> Iterator[None]:
        """Wait until no other command works on the loop, and keep them out. A kill frees the lock."""
        lock, has_waited = FileLock(self.path / "turn.lock"), False
        while not lock.is_locked:
            try:
                lock.acquire(timeout=1)
            except Timeout:
                if not has_waited:
                    observer.queued("Waiting for another command of this loop.")
                has_waited = True
                observer.pulse()
        try:
            yield
        finally:
            lock.release()


def store_for(folder: Path, store: str | Path | None) -> Store:
    """Open the given store, or BENCHSEAL_STORE, or else the one in a folder."""
    return open_store(store or os.environ.get("BENCHSEAL_STORE") or folder / ".benchseal")
