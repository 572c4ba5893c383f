"""Reading files of any size as text to search, with one character for each byte."""

import bz2
import contextlib
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

_CHUNK = 4 << 20
_OVERLAP = 16 << 10  # longer than any secret
_MAX_UNPACKED_BYTES = 64 << 20  # of one compressed file or archive
_MAX_NESTING = 3
_DECOMPRESSORS: dict[bytes, tuple[Callable[[IO[bytes]], Any], str]] = {
    b"\x1f\x8b": (gzip.open, ".gz"),
    b"BZh": (bz2.open, ".bz2"),
    b"\xfd7zXZ": (lzma.open, ".xz"),
}
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError)


def is_text(chunk: str) -> bool:
    return "\0" not in chunk[:8192]


def chunks(stream: IO[bytes]) -> Iterator[tuple[int, str]]:
    """Yield overlapping pieces of a stream, each with its offset."""
    offset, carried = 0, b""
    while data := stream.read(_CHUNK):
        yield offset - len(carried), (carried + data).decode("latin-1")
        offset, carried = offset + len(data), data[-_OVERLAP:]


def contents(name: str, stream: IO[bytes], depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield the pieces of a file and of all that is packed in it, each with the name of its own file."""
    yield from ((name, text) for _, text in chunks(stream))
    if depth < _MAX_NESTING:
        room = _MAX_UNPACKED_BYTES
        with contextlib.suppress(*_UNREADABLE, tarfile.TarError, zipfile.BadZipFile):
            for inner, member in _members(name, stream):
                data = member.read(room)
                yield from contents(inner, io.BytesIO(data), depth + 1)
                if not (room := room - len(data)):
                    return


def _members(name: str, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    stream.seek(0)
    head = stream.read(262)
    stream.seek(0)
    for magic, (decompress, suffix) in _DECOMPRESSORS.items():
        if head.startswith(magic):
            with decompress(stream) as inner:
                yield name.removesuffix(suffix), inner
            return
    if head.startswith(b"PK\3\4"):
        with zipfile.ZipFile(stream) as zipped:
            for info in zipped.infolist():
                with zipped.open(info) as member:
                    yield info.filename, member
    elif head.endswith(b"ustar"):
        with tarfile.TarFile(fileobj=stream) as tar:
            for each in tar:
                if each.isreg() and (content := tar.extractfile(each)):
                    yield each.name, content
