"""One hash of what a run depended on, by which runs with the same inputs know each other."""

import hashlib
from collections.abc import Sequence

from benchseal.store import documents
from benchseal.store.contents import Contents

INPUT_FILES = (documents.SOURCES, documents.VARIABLES)


def inputs_digest(files: Sequence[bytes | None]) -> str | None:
    """One hash of the contents of INPUT_FILES."""
    return hashlib.sha256(b"".join(filter(None, files))).hexdigest() if all(files) else None


def inputs_of(contents: Contents) -> str | None:
    paths = [contents.data / name for name in INPUT_FILES]
    return inputs_digest([path.read_bytes() if path.is_file() else None for path in paths])
