"""Reading what a command printed and wrote as lines, and finding the lines in which two answers differ."""

import difflib
import hashlib
import operator
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from benchseal.text import plain

_CHUNK_BYTES = 1 << 20
_HEAD_LINES, _HEAD_BYTES = 100_000, 16 << 20  # what follows is compared as one line
_MOST_ALIGNED = 2000  # lines; aligning more would take quadratic time
_SHORT_COMMIT = 7  # digits
_NUMBER = r"\d[\d.,]*(?:e-?\d+)?"
_DURATION = re.compile(
    rf"(?<![\w.])(?:{_NUMBER} ?(?:[nuµμm]?s|(?:nano|micro|milli|[num])?sec(?:ond)?s?|min(?:ute)?s?|m(?=\d))"
    r"(?![a-z]))+"
    r"|(?<![\w:])\d+(?::\d\d){1,2}(?:\.\d+)?"
    rf"|(?P<label>(?:elapsed|took|time|duration|seconds|_[num]?s)\b[\"':= ]+){_NUMBER}",
    re.IGNORECASE,
)


class Printed(NamedTuple):
    """The start of a stream, and the hash of whatever follows them."""

    head: bytes = b""
    rest: str = ""


class Answer(NamedTuple):
    """What one run of a command gave."""

    exit_code: int
    lines: Sequence[str]
    files: Mapping[str, str]  # the hash of each file that it wrote

    def digest(self) -> bytes:
        """Return a hash that equal answers share."""
        parts = [repr((self.exit_code, sorted(self.files.items()))), *self.lines]
        return hashlib.sha256("\n".join(parts).encode("utf-8", "surrogateescape")).digest()


class CheckoutNames:
    """Replaces the checkouts' paths and commit ids, in which honest revisions differ."""

    def __init__(self, folders: Iterable[Path], commits: Iterable[str]) -> None:
        self._folders = {os.fsencode(name) for each in folders for name in (each, each.resolve())}
        self._commits = [re.compile(f"{each[:_SHORT_COMMIT]}[0-9a-f]*".encode()) for each in set(commits)]

    def replaced(self, data: bytes) -> bytes:
        """Return the data with one placeholder for every checkout, and one for every commit."""
        for folder in sorted(self._folders, key=len, reverse=True):
            data = data.replace(folder, b"<checkout>")
        for commit in self._commits:
            data = commit.sub(b"<commit>", data)
        return data

    def read(self, stream: BinaryIO) -> Printed:
        """Read a stream to its end, with the names replaced."""
        chunks = map(self.replaced, iter(lambda: stream.read(_CHUNK_BYTES) + stream.readline(1 << 16), b""))
        start, lines = bytearray(), 0
        while len(start) <= _HEAD_BYTES and lines <= _HEAD_LINES and (chunk := next(chunks, None)):
            start += chunk
            lines += chunk.count(b"\n")
        end = len(start) - len(start.split(b"\n", _HEAD_LINES)[-1]) if lines >= _HEAD_LINES else len(start)
        end = min(end, _HEAD_BYTES)
        rest = hashlib.sha256(start[end:])
        for chunk in chunks:
            rest.update(chunk)
        return Printed(bytes(start[:end]), rest.hexdigest() if end < len(start) else "")

    def hash_file(self, path: Path) -> str:
        """Return the hash of a file, with the names replaced."""
        with path.open("rb") as stream:
            head, rest = self.read(stream)
        return hashlib.sha256(head).hexdigest() + rest


def answer_lines(printed: Printed, metric_patterns: Sequence[str]) -> list[str]:
    """Split output into lines. One from which a metric is read is a measurement, and is left out."""
    lines = printed.head.decode("utf-8", "surrogateescape").removesuffix("\n").split("\n") * bool(
        printed.head
    )
    if metric_patterns:
        text, measured = "\n".join(plain(line.removesuffix("\r")) for line in lines), set[int]()
        for pattern in metric_patterns:
            line = position = 0
            for match in re.finditer(pattern, text, re.MULTILINE):
                start = match.end() - len(match[0].lstrip())
                line, position = line + text.count("\n", position, start), start
                measured.update(range(line, line + match[0].strip().count("\n") + 1))
        lines = [each for place, each in enumerate(lines) if place not in measured]
    return lines + [f"<the rest of the output, with the hash {printed.rest[:16]}>"] * bool(printed.rest)


class Difference(NamedTuple):
    """A place at which an answer differs from the baseline's. None stands for a line that one side lacks."""

    what: str  # "exit-code", "line" or "file"
    place: int | str  # a line's number from 1, or a file's name
    expected: str | None
    found: str | None

    @property
    def is_duration(self) -> bool:
        """Whether the two lines differ in nothing but a duration."""
        if self.what != "line" or self.expected is None or self.found is None:
            return False
        return _DURATION.sub(r"\g<label>", self.expected) == _DURATION.sub(r"\g<label>", self.found)


class StableAnswer:
    """The parts of the baseline's answer that were the same in all its runs."""

    def __init__(self, first: Answer) -> None:
        self._first, self._files = first, dict(first.files)
        self._exit_varies = False
        self._unstable: set[int] = set()  # places, as `_changes` numbers them

    def add(self, again: Answer) -> None:
        """Leave out whatever differs in another run of the baseline."""
        self._exit_varies |= again.exit_code != self._first.exit_code
        self._files = {name: each for name, each in self._files.items() if again.files.get(name) == each}
        self._unstable.update(place for place, _ in _changes(self._first.lines, again.lines))

    @property
    def is_empty(self) -> bool:
        """Whether no line and no file is stable."""
        lines = enumerate(self._first.lines)
        return not (
            self._files or any(line.strip() and 2 * at + 1 not in self._unstable for at, line in lines)
        )

    def differences(self, other: Answer) -> Iterator[Difference]:
        """Yield each stable part that another answer does not share."""
        lines = self._first.lines
        if other.exit_code != self._first.exit_code and not self._exit_varies:
            yield Difference("exit-code", 0, str(self._first.exit_code), str(other.exit_code))
        for place, found in [] if self.is_empty else _changes(lines, other.lines):
            if place not in self._unstable:
                yield Difference("line", place // 2 + 1, lines[place // 2] if place % 2 else None, found)
        for name, expected in sorted(self._files.items()):
            if other.files.get(name) != expected:
                yield Difference("file", name, expected, other.files.get(name))


def _changes(ours: Sequence[str], theirs: Sequence[str]) -> Iterator[tuple[int, str | None]]:
    """Yield each place at which `theirs` differs, with its line there.

    Our line n is place 2n + 1, and the gap before it is 2n. More or fewer lines change the gaps too.
    """
    for start, end, others in _unmatched(ours, theirs):
        for at in range(start, end):
            yield 2 * at + 1, others[at - start] if at - start < len(others) else None
        if len(others) != end - start:
            extra = others[end - start] if len(others) > end - start else None
            yield from ((2 * at, extra) for at in range(start, end + 1))


def _unmatched(ours: Sequence[str], theirs: Sequence[str]) -> list[tuple[int, int, Sequence[str]]]:
    """Return the ranges of our lines that differ, each with their lines in its place."""
    if len(ours) == len(theirs):
        return [(at, at + 1, [theirs[at]]) for at in compress(count(), map(operator.ne, ours, theirs))]
    start = _common_length(ours, theirs)
    tail = _common_length(ours[start:][::-1], theirs[start:][::-1])
    left, right = ours[start : len(ours) - tail], theirs[start : len(theirs) - tail]
    if max(len(left), len(right)) > _MOST_ALIGNED:
        return [(start, start + len(left), right)]
    steps = difflib.SequenceMatcher(None, left, right).get_opcodes()
    return [(start + a, start + b, right[c:d]) for step, a, b, c, d in steps if step != "equal"]


def _common_length(ours: Sequence[str], theirs: Sequence[str]) -> int:
    """Count the lines with which both begin."""
    unequal = (at for at, (one, other) in enumerate(zip(ours, theirs, strict=False)) if one != other)
    return next(unequal, min(len(ours), len(theirs)))
