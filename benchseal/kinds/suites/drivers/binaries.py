"""Recognising a compiled benchmark program by the bytes that its library leaves in it."""

import mmap
from pathlib import Path

_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ")  # ELF, two of Mach-O, and Windows


def is_program_with(path: Path, *marks: bytes) -> bool:
    """Whether a file is machine code that holds any of `marks`."""
    with path.open("rb") as stream:
        if not stream.read(4).startswith(_MAGIC):
            return False
        with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return any(content.find(mark) >= 0 for mark in marks)
