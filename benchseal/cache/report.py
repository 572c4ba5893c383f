"""What a cache operation returns."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field

from benchseal.errors import OperationError
from benchseal.records import Caveat, Record

Progress = Callable[[int, int], None]
"""Called on the caller's thread with the bytes done and the bytes in all."""

Mode = Literal["status", "stage", "cold", "warm"]


class FileResidency(Record):
    """How much of one file is in the page cache. `resident_pages` is None when the kernel will not say."""

    bytes: int
    pages: int
    resident_pages: int | None

    @property
    def resident_fraction(self) -> float | None:
        """From 0 to 1, or None for an unknown count or an empty file."""
        if self.resident_pages is None or not self.pages:
            return None
        return self.resident_pages / self.pages


class CacheReport(Record):
    """Each file's residency when a cache operation ended.

    `boundary` says what was and was not controlled. `links` maps each further name of a file, by a hard or a
    symbolic link, to its first name in `files`.
    """

    mode: Mode
    preparation_seconds: float
    files: dict[str, FileResidency]
    boundary: str
    warnings: tuple[Caveat, ...] = ()
    links: dict[str, str] = Field(default_factory=dict)

    def document(self) -> dict[str, Any]:
        return {key: value for key, value in super().document().items() if key != "links" or value}

    @property
    def total(self) -> FileResidency:
        """All files together, each counted once. One unknown count makes the sum unknown."""
        files = [file for name, file in self.files.items() if name not in self.links]
        counts = [file.resident_pages for file in files]
        return FileResidency(
            bytes=sum(file.bytes for file in files),
            pages=sum(file.pages for file in files),
            resident_pages=None if None in counts else sum(count or 0 for count in counts),
        )


class StateNotReachedError(OperationError):
    """The files are not cold or warm as asked, or nobody can tell. `report` holds what was seen."""

    def __init__(self, message: str, report: CacheReport) -> None:
        super().__init__(message)
        self.report = report

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.report)
