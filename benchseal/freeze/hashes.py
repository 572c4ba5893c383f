"""Hashing a run's files again and again, without reading what cannot have changed."""

import hashlib
import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from benchseal.files import Signature, read_json, sha256_files, signature, strict_json, write_atomic

SAMPLED = "sampled:"
_LARGE = 4 << 20
_FEW = 1000  # so many small files are cheap enough to read every time
_SETTLED_NS = 2 * 10**9  # a file's times may be this coarse, so a younger one could change unseen
_WHOLE_BYTES = 1 << 30  # of files that the campaign did not ask for
_WINDOWS, _WINDOW_BYTES = 256, 4096


def choose_sampled(files: Mapping[str, str]) -> set[str]:
    """Choose the files of which to hash only a sample: the largest, if all would take too long to read."""
    total, chosen = 0, set()
    for size, name in sorted((signature(path)[0], name) for name, path in files.items()):
        total += size
        if total > _WHOLE_BYTES and size >= _LARGE:
            chosen.add(name)
    return chosen


def _sample(path: str, size: int) -> str:
    """Hash a file's size, and windows spread evenly from its first byte to its last."""
    digest = hashlib.sha256(str(size).encode())
    with open(path, "rb", buffering=0) as stream:
        for window in range(_WINDOWS):
            stream.seek(max(0, size - _WINDOW_BYTES) * window // (_WINDOWS - 1))
            digest.update(stream.read(_WINDOW_BYTES))
    return SAMPLED + digest.hexdigest()


def _whole(path: str) -> str:
    with open(path, "rb", buffering=0) as stream:
        return hashlib.sha256(stream.readall()).hexdigest()


def _read(
    files: Mapping[str, str], wanted: Mapping[str, Signature], sampled: Collection[str]
) -> dict[str, str]:
    """Hash the wanted files. Only large files are worth a thread each."""
    digests: dict[str, str] = {}
    large: dict[str, list[str]] = {}  # the names of each file
    for name, stamp in wanted.items():
        try:
            if name in sampled:
                digests[name] = _sample(files[name], stamp[0])
            elif stamp[0] < _LARGE:
                digests[name] = _whole(files[name])
            else:
                large.setdefault(files[name], []).append(name)
        except FileNotFoundError:
            continue
    for names, digest in zip(large.values(), sha256_files(list(map(Path, large))), strict=True):
        digests |= dict.fromkeys(names, digest)
    return digests


class Hashes:
    """Hashes files, and remembers the hashes of those whose size, inode and times stay the same."""

    def __init__(self, memory: Path | None = None) -> None:
        """Start with what `memory` holds.

        `memory` is a file that passes what was learnt on to later processes.
        """
        self._memory = memory
        self._known: dict[str, list[Any]] | None = None
        self.signatures: dict[str, Signature] = {}  # at the last look

    def _recall(self) -> dict[str, list[Any]]:
        if self._known is None:
            try:
                self._known = dict(read_json(self._memory)) if self._memory else {}
            except (OSError, ValueError):
                self._known = {}
        return self._known

    def of(self, files: Mapping[str, str], sampled: Collection[str] = ()) -> dict[str, str]:
        """Return each file's hash by its name, and note its signature. A file that is gone is left out."""
        self.signatures = {}
        return self.more(files, sampled)

    def more(self, files: Mapping[str, str], sampled: Collection[str] = ()) -> dict[str, str]:
        """Hash further files as `of` does, and add their signatures to those already noted."""
        known, settled = self._recall(), time.time_ns() - _SETTLED_NS
        digests: dict[str, str] = {}
        unknown: dict[str, Signature] = {}
        for name, path in files.items():
            if (stamp := signature(path))[0] >= 0:
                self.signatures[name], entry = stamp, known.get(name)
                if entry and entry[1:] == stamp and entry[0].startswith(SAMPLED) == (name in sampled):
                    digests[name] = entry[0]
                else:
                    unknown[name] = stamp
        fresh, many = _read(files, unknown, sampled), len(self.signatures) > _FEW
        learnt = {
            name: [digest, *stamp]
            for name, digest in fresh.items()
            if (stamp := unknown[name])[0] >= _LARGE or (many and stamp[3] < settled)
        }
        if learnt and os.name != "nt":  # there, ctime is the time of creation
            known |= learnt
            if self._memory:
                write_atomic(self._memory, strict_json(known, indent=None))
        return digests | fresh
