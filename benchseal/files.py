"""Reading, writing and hashing files the same way on every platform."""

import hashlib
import json
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TextIO

MAX_LINE_CHARS = 1 << 20
TEMPORARY_SUFFIX = ".partial"
_TEMPORARY_NAME = re.compile(rf"\..+\.[0-9a-f]{{8}}{re.escape(TEMPORARY_SUFFIX)}", re.DOTALL)

Signature = list[int]  # size, inode, mtime and ctime


def signature(path: str | Path) -> Signature:
    """Return a value that changes whenever the file is written or replaced. A missing file's is [-1]."""
    try:
        status = os.stat(path)
    except OSError:
        return [-1]
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def work_folder() -> Path:
    """Return the folder for what benchseal keeps outside any store. `folders.work_subfolder` creates it."""
    if given := os.environ.get("BENCHSEAL_WORK_DIR"):
        return Path(given)
    # Release 0.1 used this on every system, and it may hold runs that were never uploaded.
    if os.path.isdir(earlier := Path.home() / ".cache" / "benchseal"):
        return earlier
    import platformdirs

    return platformdirs.user_cache_path("benchseal", appauthor=False)


def from_cwd(path: Path) -> Path:
    """Return a path relative to the current folder if it lies inside that, and otherwise as it is."""
    try:
        return path.relative_to(Path.cwd())
    except (ValueError, OSError):  # the current folder may be gone
        return path


def is_regular_file(path: Path) -> bool:
    """Whether a path is a file itself, and no link, folder or device."""
    return os.path.isfile(path) and not os.path.islink(path)


def strict_json(document: object, indent: int | None = 2) -> str:
    """Return JSON text that any parser accepts. NaN and infinity raise ValueError."""
    return json.dumps(document, indent=indent, allow_nan=False)


def write_json(path: Path, document: object) -> None:
    """Replace `path` atomically with a document as strict JSON."""
    write_atomic(path, strict_json(document) + "\n")


def read_json(path: Path) -> Any:
    with open_text(path) as stream:
        return json.load(stream)


def temporary_beside(path: Path) -> Path:
    """Return a new temporary name for a file that will become `path`.

    It fits the file system's limit wherever `path`'s own name does.
    """
    return path.with_name(f".{path.name[:48]}.{os.urandom(4).hex()}{TEMPORARY_SUFFIX}")


def is_temporary(path: Path) -> bool:
    """Whether `temporary_beside` gave this name. A user's `x.partial` or `.x.partial` is not one."""
    return bool(_TEMPORARY_NAME.fullmatch(path.name))


def write_atomic(path: Path, content: str | bytes) -> None:
    """Replace `path` durably. A crash or a full disk leaves the old content whole."""
    data = content.encode("utf-8", "replace") if isinstance(content, str) else content
    temporary = temporary_beside(path)
    try:
        with temporary.open("xb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
    if sys.platform != "win32":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def replace(source: Path, target: Path) -> None:
    """Call `os.replace`, retrying briefly on Windows, which refuses while a reader has `target` open."""
    if sys.platform == "win32":
        for _ in range(40):
            try:
                os.replace(source, target)
            except PermissionError:
                time.sleep(0.05)
            else:
                return
    os.replace(source, target)


def marked_encoding(data: bytes) -> str:
    """Return the encoding that a byte-order mark names, as PowerShell's `>` writes one, or else UTF-8."""
    return json.detect_encoding(data[:3])  # given a fourth byte, it would also guess from zeros


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Turn a file's bytes into text, honouring a byte-order mark."""
    return data.decode(marked_encoding(data), errors)


def open_text(path: Path) -> TextIO:
    """Open text as users save it: any newline, a byte-order mark, or bytes that are not UTF-8."""
    with path.open("rb") as stream:
        head = stream.read(4)
    return path.open(encoding=marked_encoding(head), errors="replace")


def read_lines(path: Path) -> Iterator[str]:
    """Stream a log's lines without their endings. Longer ones than MAX_LINE_CHARS come in pieces."""
    with open_text(path) as stream:
        while line := stream.readline(MAX_LINE_CHARS):
            yield line.rstrip("\n")


def tail(path: Path, limit_bytes: int = 2000) -> str:
    """Return the end of a log, or nothing when it cannot be read.

    It never begins in the middle of a word, since half a secret would escape masking.
    """
    try:
        with path.open("rb") as stream:
            start = stream.seek(max(0, stream.seek(0, os.SEEK_END) - limit_bytes))
            text = stream.read(limit_bytes).decode("utf-8", "replace")
            return (re.sub(r"^\S*", "", text) if start else text).strip()
    except OSError:
        return ""


def sha256_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def sha256_files(paths: Sequence[Path]) -> list[str]:
    """Hash files in parallel (hashlib releases the GIL), in the order given."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        return list(pool.map(sha256_file, paths))
