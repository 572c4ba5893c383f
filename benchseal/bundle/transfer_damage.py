"""Recognising accidental changes to a run in transit: junk files, respelled paths and line endings."""

import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from benchseal.bundle import seal
from benchseal.bundle.archive import CHUNK
from benchseal.errors import OperationError
from benchseal.files import is_regular_file, sha256_file
from benchseal.schemas.documents import SEAL

_DESKTOP_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")


def normalise_path(name: str) -> str:
    """Normalise a path that Windows wrote with backslashes, or macOS with decomposed accents."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", "."))


def is_junk_file(name: str, names: Collection[str]) -> bool:
    """Whether a desktop or git left this file among `names`. Ask only of one that no manifest lists."""
    folder, slash, base = name.removeprefix("__MACOSX/").rpartition("/")
    if name.partition("/")[0] in (".git", ".gitattributes", "._."):
        return True
    if base.startswith("._"):  # macOS keeps the attributes of a file or a folder beside it
        owner = folder + slash + base[2:]
        return owner in names or any(each.startswith(f"{owner}/") for each in names)
    return base in _DESKTOP_FILES or (name.endswith(":Zone.Identifier") and name.rpartition(":")[0] in names)


def sealed_bytes(bag_info: bytes) -> int | None:
    """Return the size that data/ had when it was sealed, as bag-info.txt gives it."""
    match = re.search(rb"^Payload-Oxum: (\d{1,20})\.", bag_info, re.MULTILINE)
    return int(match[1]) if match else None


def _with_endings(path: Path, ending: bytes) -> Iterator[bytes]:
    with path.open("rb") as stream:
        while chunk := stream.read(CHUNK):
            if chunk.endswith(b"\r"):
                chunk += stream.read(1)
            yield chunk.replace(b"\r\n", b"\n").replace(b"\n", ending)


def _digest(path: Path, ending: bytes) -> str:
    digest = hashlib.sha256()
    for chunk in _with_endings(path, ending):
        digest.update(chunk)
    return digest.hexdigest()


def converted_line_endings(folder: Path) -> dict[str, bytes]:
    """Map each file that differs from the seal only in its line endings to the ending that it had."""
    files = seal.entries(folder)
    if not {SEAL, *seal.TAGS} <= files.keys() or not all(map(is_regular_file, files.values())):
        return {}
    payload = sum(path.stat().st_size for name, path in files.items() if name.startswith("data/"))
    crlf = [name for name in (SEAL, seal.SIGNATURE) if name in files and b"\r\n" in files[name].read_bytes()]
    if not crlf and payload == sealed_bytes(files["bag-info.txt"].read_bytes()):
        return {}  # a conversion changes the size, so a sound run is not hashed twice
    try:
        listed = seal.read_manifest(files[seal.MANIFEST]) | seal.read_manifest(files[SEAL])
        listed |= seal.output_digests(folder)
    except OperationError:
        return {}
    found = {
        name: ending
        for name, digest in listed.items()
        if name in files and sha256_file(files[name]) != digest
        for ending in (b"\n", b"\r\n")
        if _digest(files[name], ending) == digest
    }
    if not found:
        return {}
    # No manifest lists the seal or its signature. Both are written with LF.
    return found | dict.fromkeys(crlf, b"\n")


def restore_line_endings(folder: Path, endings: dict[str, bytes]) -> None:
    """Give converted files their sealed bytes again. For a private copy only."""
    for name, ending in endings.items():
        draft = folder.with_name(f"{folder.name}.restoring")
        with draft.open("wb") as stream:
            stream.writelines(_with_endings(folder / name, ending))
        draft.replace(folder / name)
