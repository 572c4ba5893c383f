"""A store in a folder. Keys are paths under its root, with forward slashes."""

import hashlib
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from benchseal.errors import OperationError
from benchseal.files import replace, temporary_beside, write_atomic
from benchseal.folders import make_private
from benchseal.store import shared_inputs
from benchseal.store.run import RUN_ID, Run


class StoreError(OperationError):
    """A remote store could not be reached, or refused."""


class Store:
    """A store of runs in a local folder. `S3Store` overrides what differs for a bucket."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    @property
    def location(self) -> str:
        """The store's address: its folder, or its s3:// URL."""
        return self.locate("").rstrip("/")

    def locate(self, key: str) -> str:
        """Return a key's address: its path, or its s3:// URL."""
        return str(self.root / key)

    def make_root(self) -> None:
        """Create the store's folder if it is new: private, or its group's under a setgid folder."""
        make_private(self.root, share_with_group=True)

    def names(self, key: str) -> list[str]:
        """List the names directly under a key, sorted."""
        try:
            return sorted(os.listdir(self.root / key))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def read(self, key: str) -> bytes | None:
        """Return a key's content, or None if there is no such key."""
        try:
            return (self.root / key).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def read_many(self, keys: Sequence[str]) -> list[bytes | None]:
        return [self.read(key) for key in keys]

    def write(self, key: str, data: bytes) -> None:
        self.make_root()
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        write_atomic(self.root / key, data)

    def upload(self, key: str, source: Path) -> None:
        """Store a file of any size under a key. It appears whole or not at all."""
        self.make_root()
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        temporary = temporary_beside(self.root / key)
        try:
            shutil.copyfile(source, temporary)
            replace(temporary, self.root / key)
        finally:
            temporary.unlink(missing_ok=True)

    def download(self, key: str, target: Path) -> None:
        """Write a key's content to a file."""
        shutil.copyfile(self.root / key, target)

    def remove(self, key: str) -> None:
        """Delete a key, if there is one."""
        (self.root / key).unlink(missing_ok=True)

    def update(self, key: str, change: Callable[[bytes | None], bytes]) -> bytes:
        """Replace a key's content by a function of it, with no other update in between.

        `change` may be called more than once. Nothing is written if it raises or changes nothing.
        """
        self.make_root()
        locks = self.root / ".locks"
        locks.mkdir(parents=True, exist_ok=True)
        with FileLock(locks / hashlib.sha256(key.encode()).hexdigest()[:2]):
            old = self.read(key)
            if (new := change(old)) != old:
                self.write(key, new)
            return new

    def groups(self) -> list[str]:
        """List the campaigns that have a folder in the store, by folder name."""
        return [name for name in self.names("") if not name.startswith(".")]

    def runs(self, group: str | None = None) -> list[Run]:
        """List one campaign's runs, or all runs, oldest first."""
        groups = [group] if group else self.groups()
        found = [
            Run(self, each, name) for each in groups for name in self.names(each) if RUN_ID.fullmatch(name)
        ]
        return sorted(found, key=lambda run: run.id)

    def create(self, run: Run, files: Mapping[str, bytes]) -> None:
        """Make a run with its first files under data/. It appears whole or not at all."""
        if self.root.name == ".benchseal" and self.read(".gitignore") is None:
            self.write(".gitignore", b"*\n")
        self.make_root()
        draft = run.state / "draft"
        (draft / "data").mkdir(parents=True)
        for name, data in files.items():
            (draft / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomic(draft / "data" / name, data)
        replace(draft, run.folder)

    def copy_of(self, run: Run, scratch: Path) -> Path:
        """Return a folder with exactly what the store holds of a run. A remote store fills `scratch`."""
        return run.folder

    def pull(self, run: Run) -> None:
        """Bring `run.folder` up to date. In a folder store it always is."""

    def push(self, run: Run) -> None:
        """Make what was written in `run.folder` visible to other machines.

        In a folder store it already is.
        """

    def withdraw_seal(self, run: Run) -> None:
        """Tell other machines that a run is open again. In a folder store they already see that."""

    def delete(self, run: Run) -> None:
        """Remove a run's files. Its summary, and the note of its follower, stay."""
        if run.folder.exists():
            run.state.mkdir(parents=True, exist_ok=True)
            replace(run.folder, run.state / "deleted")
        shared_inputs.release(run)
        shutil.rmtree(run.state, ignore_errors=True)
