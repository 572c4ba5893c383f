"""Hiding secrets in command lines, captured output and files."""

import json
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from benchseal.masking import file_chunks, profiles, values
from benchseal.masking import patterns as forms
from benchseal.masking.names import looks_secret
from benchseal.masking.patterns import MASK, MIN_SECRET_LENGTH, Span


class Masker:
    """Replaces secrets with `***`. It knows two kinds of value, and the forms in which secrets are written.

    `secrets` are hidden everywhere. `private` values only might be secret, so they are hidden in what
    commands print, and left alone in commands and names. One that occurs in `published`, the text that a run
    records anyway, is not hidden. `public` has the names that only look like a secret's.
    """

    def __init__(
        self,
        secrets: Iterable[str],
        public: Collection[str] = (),
        *,
        private: Iterable[str] = (),
        published: str = "",
    ) -> None:
        self._public, self._published = public, published
        self._secrets = _spellings(secrets)
        self._private: set[str] = set()
        self._add_private(private)

    @classmethod
    def for_commands(
        cls,
        lines: Iterable[str] = (),
        public: Collection[str] = (),
        *,
        secrets: Iterable[str] = (),
        published: str = "",
    ) -> Self:
        """Make the masker for command lines that run in this process's environment."""
        lines = list(lines)
        return cls(
            {*secrets, *values.secrets_of_environment(public), *values.secrets_in({}, lines, public)},
            public,
            private=values.private_values(public),
            published="\n".join([published, *lines]),
        )

    def learn(self, path: str) -> bool:
        """Hide the credentials in a file from captured output, and return whether it holds any."""
        self._add_private(found := values.values_in_file(path, self._public))
        return bool(found)

    def _add_private(self, found: Iterable[str]) -> None:
        self._private |= _spellings(value for value in found if value not in self._published)

    def text(self, text: str) -> str:
        """Mask a command line, a name, or a message that quotes one."""
        return _replaced(text, self._spans(text, self._secrets))

    def output(self, text: str) -> str:
        """Mask what a command printed, or a message that quotes it."""
        return _replaced(text, self._spans(text, self._secrets | self._private))

    def rendered(self, text: str) -> str:
        """Mask Markdown, CSV, XML or JSON. Only known secrets go, so that its figures and syntax stay."""
        known = (value for value in self._secrets if not _is_number(value))
        patterns = (r"\\?".join(map(re.escape, value)) for value in known)  # Markdown escapes punctuation
        return _replaced(text, (found.span() for each in patterns for found in re.finditer(each, text)))

    def command(self, argv: Sequence[str]) -> list[str]:
        """Mask a command's words, of which one may be a flag and the next its secret value."""
        spans, start = list(self._spans(" ".join(argv), self._secrets)), 0
        masked: list[str] = []
        for word in argv:
            end = start + len(word)
            own = [
                (max(first, start) - start, last - start)
                for first, last in spans
                if first < end and last > start
            ]
            is_flags_value = bool(own) and min(own)[0] == 0 and bool(masked) and masked[-1].startswith("-")
            masked.append(MASK if is_flags_value and " " in word else _replaced(word, own))
            start = end + 1
        return masked

    def document(self, data: Any) -> Any:
        """Mask every string of JSON data as `text` does, and a list of strings as a command."""
        if isinstance(data, dict):
            return {key: self.document(value) for key, value in data.items()}
        if isinstance(data, list):
            is_command = all(isinstance(each, str) for each in data)
            return self.command(data) if is_command else [self.document(value) for value in data]
        return self.text(data) if isinstance(data, str) else data

    def variables(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Mask variables' values. One under a secret's name goes, however short it is."""
        return {
            name: MASK if looks_secret(name, self._public) else self.document(value)
            for name, value in variables.items()
        }

    def _spans(self, text: str, known: Iterable[str]) -> Iterator[Span]:
        yield from _occurrences(text, known)
        yield from forms.in_command_text(text, self._public)

    def holds_secret(self, path: Path) -> bool:
        """Whether a file holds a known secret."""
        return profiles.file_contains(path, *_as_bytes(self._secrets))

    def finds_secret(self, chunk: str) -> bool:
        """Whether a piece of a file, as `reading` gives it, holds a known secret."""
        return any(value.decode("latin-1") in chunk for value in _as_bytes(self._secrets))

    def would_change(self, path: Path) -> bool:
        """Whether `file` would change a file."""
        return any(True for _ in self._spans_in_file(path, known_only=False))

    def file(self, path: Path, *, known_only: bool = False) -> None:
        """Overwrite the secrets in a command's output with as many asterisks, so that offsets still hold.

        With `known_only`, what only might be secret stays. A profile that may hold a secret is withheld.
        """
        if profiles.is_profile(path):
            profiles.withhold_if_unsafe(path, _as_bytes(self._secrets))
        elif spans := list(self._spans_in_file(path, known_only)):
            with path.open("r+b") as stream:
                for start, end in spans:
                    stream.seek(start)
                    stream.write(b"*" * (end - start))

    def _spans_in_file(self, path: Path, known_only: bool) -> Iterator[Span]:
        hidden = self._secrets if known_only else self._secrets | self._private
        known = [value.decode("latin-1") for value in _as_bytes(hidden)]
        with path.open("rb") as stream:
            for offset, text in file_chunks.chunks(stream):
                by_form = file_chunks.is_text(text) and not known_only
                for start, end in self._spans(text, known) if by_form else _occurrences(text, known):
                    if not _is_number(text[start:end]):
                        yield offset + start, offset + end


def as_line(command: str | Sequence[object]) -> str:
    """Write a command as a shell would take it, whether it is given as one line or as words."""
    return command if isinstance(command, str) else shlex.join(map(str, command))


def with_variables(line: str, variables: Mapping[str, str]) -> str:
    """Fill in `$NAME` and `${NAME}`, so that `--token $T` shows the value of T to be a secret."""
    return re.sub(r"\$(?:(\w+)|\{(\w+)\})", lambda found: variables.get(found[1] or found[2], found[0]), line)


def _spellings(found: Iterable[str]) -> set[str]:
    """Spell each value as it is, and as it stands inside shell quotes, JSON and Python's repr."""
    return {
        spelling
        for value in found
        if len(value) >= MIN_SECRET_LENGTH and MASK not in value
        for spelling in (value, value.replace("'", "'\"'\"'"), json.dumps(value)[1:-1], repr(value)[1:-1])
    }


def _as_bytes(known: Iterable[str]) -> list[bytes]:
    return [value.encode("utf-8", "replace") for value in known if not _is_number(value)]


def _is_number(value: str) -> bool:
    """Whether a value could turn up by chance inside a measurement, which must not be overwritten."""
    return len(value) < 16 and value.replace(".", "").isdigit()


def _occurrences(text: str, known: Iterable[str]) -> Iterator[Span]:
    for value in known:
        end = 0
        while (start := text.find(value, end)) >= 0:
            yield start, (end := start + len(value))


def _replaced(text: str, spans: Iterable[Span]) -> str:
    """Put one mask in place of each run of overlapping spans."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])
