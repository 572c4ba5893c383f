"""Keeping secrets out of what benchseal writes."""

import json
import mmap
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from benchseal.files import work_folder

MASK = "***"
WITHHELD = ".withheld.txt"  # ends the name of the note that stands in for a profile
ISOLATED_MARK = "BENCHSEAL_ISOLATED_PROFILE"  # a variable of an nsys that could see no other process
_NSYS_REPORTS = (".nsys-rep", ".qdrep", ".qdstrm")
_NSYS_EXPORTS = (".sqlite", ".h5", ".arrows")
_SHORTEST = 6  # shorter values would match ordinary text
_SECRET_NAME = re.compile(
    r"(?<![a-z])(token|auth|authorization|credentials?|cookie|(db|user|admin|root|smtp|proxy)_pass)$"
    r"|secret|password|passwd|passphrase|(api|access|private|license|signing)_?key|[a-z]_key$",
)
_NOT_SECRET_NAME = re.compile(
    r"_(file|path|dir|sock|id)$|(^|_)(per|first|next|last|max|min|num|eos|bos|pad|stop|single|multi)_token$"
    r"|(^|_)(sort|cache|primary|foreign|partition|shard|hash|group|join|index|lookup|public)_key$"
)
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s:@]*:([^/\s@]+)@")
# `--name value`, `name=value`, `Name: value` and `"name": "value"`. Matches may overlap.
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?=(?:--([\w-]+) |([\w.-]+)["']?(?:=|: ?))["']?(?:Bearer |Basic )?([^\s"'${][^\s"']*))"""
)


def looks_secret(name: str, public: Collection[str] = ()) -> bool:
    """`public` lists names that only look like a secret's."""
    if name in public:
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _NOT_SECRET_NAME.search(words)


def secrets_in(
    variables: Mapping[str, object], texts: Iterable[str] = (), public: Collection[str] = ()
) -> set[str]:
    """Values under secret-looking names, passwords in URLs, and `--api-key VALUE` typed into `texts`."""
    found: set[str] = set()
    for text in map(str, variables.values()):
        found.update(_URL_PASSWORD.findall(text))
    for text in texts:
        found.update(_URL_PASSWORD.findall(text))
        for flag, name, value in _ASSIGNMENT.findall(text):
            if looks_secret((flag or name).lstrip("-"), public) and value not in ("Bearer", "Basic"):
                found.add(value)
    return {value for value in found if not re.search(r"\{\w+\}|^\$\w+$|^-", value)} | {
        str(value) for name, value in variables.items() if looks_secret(name, public)
    }


def _spellings(secret: str) -> set[str]:
    """As it is, and as it stands inside shell quotes, JSON and Python's repr."""
    return {secret, secret.replace("'", "'\"'\"'"), json.dumps(secret)[1:-1], repr(secret)[1:-1]}


class Masker:
    """Replaces known secret values wherever they appear."""

    def __init__(self, secrets: Iterable[str], public: Collection[str] = ()) -> None:
        spellings = {each for secret in secrets if len(secret) >= _SHORTEST for each in _spellings(secret)}
        self._values = sorted(spellings, key=len, reverse=True)
        self._in_files = [value.encode("utf-8", "replace") for value in self._values if not _is_number(value)]
        self._public = public

    def text(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def document(self, data: Any) -> Any:
        """JSON data with every string masked."""
        if isinstance(data, dict):
            return {key: self.document(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self.document(value) for value in data]
        return self.text(data) if isinstance(data, str) else data

    def variables(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Like `document`, and a secret-looking name's value is masked however short it is."""
        return {
            name: MASK if looks_secret(name, self._public) else self.document(value)
            for name, value in variables.items()
        }

    def would_mask(self, path: Path) -> bool:
        return _holds(path, *self._in_files)

    def file(self, path: Path) -> None:
        """Overwrite secrets in a command's output with as many asterisks, so that offsets still hold.

        A profile would only look masked, so one that may hold a secret is replaced by a note.
        """
        by_nsys = path.suffix in _NSYS_REPORTS or (
            path.suffix in _NSYS_EXPORTS and _holds(path, b"TARGET_INFO_SYSTEM_ENV")
        )
        if by_nsys and not _holds(path, ISOLATED_MARK.encode()):
            _withhold(path, "nsys could see other processes, and records their variables and arguments")
        elif self.would_mask(path):
            if by_nsys or path.suffix == ".ncu-rep":
                _withhold(path, "the profiled command had a secret in its arguments or its variables")
            else:
                self._overwrite(path)

    def _overwrite(self, path: Path) -> None:
        with path.open("r+b") as stream, mmap.mmap(stream.fileno(), 0) as content:
            for value in self._in_files:
                position = 0
                while (position := content.find(value, position)) >= 0:
                    content[position : position + len(value)] = b"*" * len(value)
                    position += len(value)


def _holds(path: Path, *values: bytes) -> bool:
    if not values or not path.stat().st_size:
        return False
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(value) >= 0 for value in values)


def _withhold(path: Path, why: str) -> None:
    """Move a file to a folder that only this user can read, and leave a note in its place."""
    try:
        (withheld := work_folder() / "withheld").mkdir(parents=True, exist_ok=True)
        fate = f"It is on the machine that made it, as {shutil.move(path, tempfile.mkdtemp(dir=withheld))}"
    except (OSError, RuntimeError) as error:  # RuntimeError: there is no home folder
        path.unlink()
        fate = f"It could not be kept elsewhere ({error}). Set BENCHSEAL_WORK_DIR to a folder with room"
    note = f"{path.name} is not part of this run: {why}. Masking cannot reach into a profile.\n{fate}\n"
    path.with_name(f"{path.name}{WITHHELD}").write_text(note, "utf-8", "replace")


def _is_number(value: str) -> bool:
    """Digits turn up by chance inside measurements, which must not be overwritten."""
    return len(value) < 16 and value.replace(".", "").isdigit()
