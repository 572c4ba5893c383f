"""Reading a harness's files as releases 0.1 and 0.2 did, which took UTF-16 without a byte-order mark."""

import codecs
import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def with_byte_order_marks(paths: list[Path]) -> Iterator[list[Path]]:
    """Yield the files, with a marked copy in the place of each one that looks like little-endian UTF-16."""
    with contextlib.ExitStack() as stack:
        yield [
            _marked_copy(path, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="benchseal-"))))
            if _is_unmarked_utf16(path)
            else path
            for path in paths
        ]


def _is_unmarked_utf16(path: Path) -> bool:
    with path.open("rb") as stream:
        return [bool(byte) for byte in stream.read(4)] == [True, False, True, False]


def _marked_copy(path: Path, folder: Path) -> Path:
    with path.open("rb") as original, (folder / path.name).open("wb") as copy:
        copy.write(codecs.BOM_UTF16_LE)
        shutil.copyfileobj(original, copy)
    return folder / path.name
