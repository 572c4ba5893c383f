"""An output file, parsed at most once however many formats look at it."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from benchseal.files import MAX_LINE_CHARS, open_text, read_lines

MAX_JSON_CHARS = 256 << 20

# Log lines such as "[INFO] ready" and "{rank 0}" do not start a document.
_DOCUMENT = re.compile(
    r'[ \t]*(?:\{[ \t]*(?:["}]|$)|\[[ \t]*(?:[{]|\[[\d{"]|$|[-\d][-+\d.eE, ]*\][ \t]*$))', re.MULTILINE
)
_NEXT_DOCUMENT = re.compile("^" + _DOCUMENT.pattern, re.MULTILINE)
_C_NON_FINITE = re.compile(r"(?<=[:,\[])\s*-?(?:nan(?:\(ind\))?|inf)(?=\s*[,\]}])")
_STRING_OR_NON_FINITE = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|' + _C_NON_FINITE.pattern)


class UnreadableError(Exception):
    """The content is damaged or ambiguous. The message gives the place and the cause, not the file."""


class Source:
    """The content of one file, as lines or as JSON."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def lines(self) -> Iterator[str]:
        return read_lines(self.path)

    @property
    def documents(self) -> list[Any]:
        """The JSON documents before any damage: one, one a line, or appended, with log lines between."""
        return self._parsed[0]

    @property
    def damage(self) -> str | None:
        """Why the JSON stops early, if it does."""
        return self._parsed[1]

    def records(self) -> list[dict[str, Any]]:
        """Return every top-level object, whether it stands alone or in a top-level array."""
        items = (item for doc in self.documents for item in (doc if isinstance(doc, list) else [doc]))
        return [item for item in items if isinstance(item, dict)]

    @cached_property
    def _parsed(self) -> tuple[list[Any], str | None]:
        lines_before = 0
        with open_text(self.path) as stream:
            while (line := stream.readline(MAX_LINE_CHARS)) and not _DOCUMENT.match(line):
                lines_before += line.endswith("\n")
            if self.path.stat().st_size > MAX_JSON_CHARS:
                text = line + stream.read(MAX_JSON_CHARS)
                if stream.read(1):
                    return [], f"holds over {MAX_JSON_CHARS >> 20} MiB of JSON; leave the raw data out of it"
            else:
                text = line + stream.read()
        return _decode(text, lines_before)


def respell_non_finite(text: str) -> str:
    """Respell the `nan` and `inf` that printf writes, so that Python's JSON parser takes them."""
    if not _C_NON_FINITE.search(text):
        return text
    return _STRING_OR_NON_FINITE.sub(lambda found: found[1] or "\n" * found[0].count("\n") + "NaN", text)


def _decode(text: str, lines_before: int) -> tuple[list[Any], str | None]:
    text = respell_non_finite(text)
    decoder = json.JSONDecoder(strict=False)
    documents: list[Any] = []
    position = 0
    while found := _DOCUMENT.match(text, position) or _NEXT_DOCUMENT.search(text, position):
        try:
            document, position = decoder.raw_decode(text, found.end() - len(found[0].lstrip()))
        except json.JSONDecodeError as error:
            line = lines_before + error.lineno
            rest = text[error.pos :].strip()
            if "\n" not in rest and not rest.endswith(("}", "]")):
                return documents, f"is truncated: the JSON breaks off at line {line}"
            return (
                documents,
                f"line {line} is not valid JSON ({error.msg}); it may be torn or mixed with a log",
            )
        except (ValueError, RecursionError):
            return documents, "holds JSON that is nested too deeply or has a number too long to read"
        documents.append(document)
    return documents, None
