"""Telling programs by their first bytes. The helper processes import it too, so it needs only `os`."""

import os

ELF_MAGIC = b"\x7fELF"


def head(path: str, size: int = 18) -> bytes:
    """Return a regular file's first bytes, or none if it is anything else or cannot be read."""
    try:
        if os.path.isfile(path):
            with open(path, "rb") as stream:
                return stream.read(size)
    except OSError:
        pass
    return b""


def is_elf(path: str) -> bool:
    """Whether a file is a Linux program, library or object file."""
    return head(path).startswith(ELF_MAGIC)
