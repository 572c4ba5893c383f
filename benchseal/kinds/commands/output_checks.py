"""Checks of a trial's output, stderr and files, from which the guards tell whether it did the job."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from benchseal.attempt.variant_commands import VariantCommands
from benchseal.config.placeholders import Scope, names_in
from benchseal.core.judging import LOOKS_LIKE_AN_ERROR
from benchseal.files import Signature, sha256_file, signature
from benchseal.freeze.trace import VariantRole
from benchseal.masking import Masker
from benchseal.text import plain

Stamp = Signature | None
NO_OUTPUT = hashlib.sha256(b"").hexdigest()
_STDERR_BYTES, _LINE_CHARS, _MOST_ERRORS = 1 << 14, 200, 3
_BETWEEN_WORDS = re.compile(r"""[\s'"<>|&;()=,]+""")


def stamp(path: Path) -> Stamp:
    """Return a regular file's signature, or None for a folder, /dev/null or a word that names nothing."""
    return signature(path) if os.path.isfile(path) else None


def digest(path: Path) -> str:
    """Return a file's SHA-256. A missing file counts as empty."""
    return sha256_file(path) if path.exists() else NO_OUTPUT


class StderrSampler:
    """Picks, from what successful commands write to stderr, the few lines that are worth storing."""

    def __init__(self, masker: Masker, scratch: Path) -> None:
        self._masker = masker
        self._scratch = re.compile(re.escape(str(scratch)) + r"[/\\]\w+")
        self._stored: dict[str, set[str]] = {}

    def new_line(self, commands: VariantCommands, log: Path) -> str | None:
        """Return a line to store: these commands' first, or one of their first few that sound like errors."""
        stored = self._stored.setdefault(commands.name, set())
        if len(stored) > _MOST_ERRORS or not log.exists() or not log.stat().st_size:
            return None
        with log.open("rb") as stream:
            text = self._masker.output(stream.read(_STDERR_BYTES).decode("utf-8", "replace"))
        lines = [
            line.strip() for line in plain(self._scratch.sub("{out}", text)).splitlines() if line.strip()
        ]
        for line in [*filter(LOOKS_LIKE_AN_ERROR.search, lines), *([] if stored else lines)][:1]:
            if (shape := re.sub(r"\d+", "", line)) not in stored:
                stored.add(shape)
                return line[:_LINE_CHARS]
        return None


class StaleCheckDetector:
    """Notices a check that has nothing of its own trial's to look at, only what another variant wrote."""

    def __init__(self, hook_reads: Mapping[VariantRole, Sequence[Path]]) -> None:
        self._hook_reads = hook_reads
        self._read: dict[str, set[Path]] = {}  # by each variant's check, as far as is known
        self._writers: dict[Path, set[str]] = {}

    def before(self, commands: VariantCommands, scope: Scope) -> dict[Path, Stamp]:
        """Return the signatures of the files that checks read.

        A check that looks into {out} finds nobody else's files there.
        """
        template = commands.templates.get("check")
        if template and "out" not in names_in(template):
            check = commands.command("check", scope)
            words = {*check.argv, *(part for word in check.argv for part in _BETWEEN_WORDS.split(word))}
            named = {Path(os.path.normpath((check.cwd or Path()) / word)) for word in words if word}
            self._read[commands.variant] = named.union(self._hook_reads.get((commands.variant, "check"), ()))
        return _stamps(path for paths in self._read.values() for path in paths)

    def is_stale(self, commands: VariantCommands, before: dict[Path, Stamp]) -> bool:
        """Whether the trial wrote none of the files that its check reads, while another variant wrote one."""
        written = {path for path, now in _stamps(before).items() if now != before[path]}
        for path in written:
            self._writers.setdefault(path, set()).add(commands.variant)
        own = self._read.get(commands.variant, set())
        return own.isdisjoint(written) and any(
            self._writers.get(path, set()) - {commands.variant} for path in own
        )


def _stamps(paths: Iterable[Path]) -> dict[Path, Stamp]:
    """Return each path's signature."""
    return {path: stamp(path) for path in paths}
