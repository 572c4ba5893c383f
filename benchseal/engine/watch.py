"""Hashing what a run depends on, and checking that it stays so."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from benchseal.campaign import sources
from benchseal.engine.job import Job
from benchseal.errors import OperationError
from benchseal.files import read_json, sha256_files, write_json
from benchseal.store import documents
from benchseal.store.contents import Contents
from benchseal.store.ledger import RefusedError
from benchseal.text import scalar
from benchseal.trials.bench import Bench

_LARGE = 4 << 20  # from this size on, a file is hashed again only if its size, inode or times have changed
_MOST_NAMED = 20
# These differ between machines, or shells, by their nature.
_LOCAL_VARIABLES = frozenset(
    [
        "CUDA_VISIBLE_DEVICES",
        "HOME",
        "HOSTNAME",
        "LD_LIBRARY_PATH",
        "OLDPWD",
        "PATH",
        "PWD",
        "SHELL",
        "SHLVL",
        "TEMP",
        "TMP",
        "TMPDIR",
        "USER",
        "_",
    ]
)


class ChangedError(RefusedError):
    def __init__(self, changes: list[str], when: str, run_id: str) -> None:
        more = [f"and {len(changes) - _MOST_NAMED} more"] if len(changes) > _MOST_NAMED else []
        listing = "".join(f"\n  - {change}" for change in changes[:_MOST_NAMED] + more)
        super().__init__(
            f"What the run depends on changed {when}:{listing}\n"
            f"Restore it and go on, or start a new run with --follows {run_id}."
        )


class Watch:
    """One phase's look at the run's sources, before it starts and after it ends."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._memory = job.run.state / "hashes.json"
        self._signatures: dict[str, list[int]] = {}

    def _hash(self, files: Mapping[str, Path]) -> dict[str, str]:
        known: dict[str, list[Any]] = read_json(self._memory) if self._memory.exists() else {}
        self._signatures = {
            name: [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
            for name, path in files.items()
            if (status := path.stat())
        }
        digests = {
            name: known[name][0] for name in files if known.get(name, [])[1:] == self._signatures[name]
        }
        fresh = [name for name in files if name not in digests]
        digests |= dict(zip(fresh, sha256_files([files[name] for name in fresh]), strict=True))
        large = {
            name: [digests[name], *signature]
            for name, signature in self._signatures.items()
            if signature[0] >= _LARGE and os.name != "nt"  # there, ctime is the time of creation
        }
        if large != known:
            write_json(self._memory, large)
        return dict(sorted(digests.items()))

    def _find(self) -> sources.Sources:
        return sources.find(self._job.project, built=True, store=self._job.run.store.root)

    def _variables(self) -> dict[str, str | None]:
        """A secret is stored as a slow, salted hash: enough to notice a change."""
        project = self._job.project
        values: dict[str, str | None] = {name: scalar(value) for name, value in project.campaign.vars.items()}
        values |= {
            f"${name}": os.environ.get(name)
            for name in project.named_variables()
            if name not in _LOCAL_VARIABLES
        }
        for name, value in values.items():
            if value is not None and project.masker.variables({name: value})[name] != value:
                digest = hashlib.pbkdf2_hmac(
                    "sha256", os.fsencode(value), project.campaign.name.encode(), 100_000
                )
                values[name] = f"*** (pbkdf2 {digest.hex()[:8]})"
        return values

    def record(self) -> None:
        """At the pilot's start, so that what is measured is also what was tuned."""
        found, data = self._find(), self._job.run.data
        if found.problems:
            raise OperationError(
                "The campaign cannot run here:"
                + "".join(f"\n  - {each}" for each in dict.fromkeys(found.problems))
            )
        write_json(data / documents.SOURCES, self._hash(found.files))
        write_json(data / documents.VARIABLES, self._variables())

    def plan_changes(self) -> Iterator[str]:
        """Changes to the run's own records, the campaign and its variables."""
        job = self._job
        for name in Contents(job.run.folder).changed_outputs():
            there = (job.run.data / name).exists()
            yield f"{name}, in the run's folder, " + (
                "was edited" if there else "is missing (from another machine, `benchseal upload` it)"
            )
        if not (job.run.data / documents.VARIABLES).is_file():
            return
        stored, present = Contents(job.run.folder).campaign.whole(), job.project.masked_campaign()
        file = job.project.file.name if job.project.file else "the comparison"
        for key in sorted((stored.keys() | present.keys()) - {"vars"}):
            if stored.get(key) != present.get(key):
                yield f"{file} has other {key}" if key.endswith("s") else f"{file} has another {key}"
        before, after = read_json(job.run.data / documents.VARIABLES), self._variables()
        for name in sorted(before.keys() | after.keys()):
            if before.get(name) != after.get(name):
                yield f"the variable {name} was {before.get(name)!r}, and is {after.get(name)!r}"

    def source_changes(self) -> Iterator[str]:
        path = self._job.run.data / documents.SOURCES
        if not path.is_file():
            return
        before, after = read_json(path), self._hash(self._find().files)
        for name in sorted(before.keys() | after.keys()):
            if before.get(name) != after.get(name):
                yield f"{name} was " + (
                    "added" if name not in before else "removed" if name not in after else "changed"
                )

    def require_unchanged(self, when: str, *, files: bool = True) -> None:
        if changes := [*self.plan_changes(), *(self.source_changes() if files else ())]:
            raise ChangedError(changes, when, self._job.run.id)

    def require_unchanged_since_start(self, bench: Bench) -> None:
        before = self._signatures
        self.require_unchanged(f"during {bench.phase}")
        if touched := [
            name for name, signature in before.items() if self._signatures[name][:3] != signature[:3]
        ]:
            bench.notes.warn(
                "input-rewritten",
                f"{', '.join(touched[:5])} was rewritten during {bench.phase}, and ended with the same "
                "content. If it differed in between, some trials measured something else: run again "
                "without touching it.",
            )
