"""Packing a run into a tar or zip archive, and listing an archive's members within safe limits."""

import bz2
import contextlib
import errno
import gzip
import io
import lzma
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from benchseal.bundle.seal import SOURCES
from benchseal.errors import InputError, OperationError
from benchseal.files import replace, temporary_beside
from benchseal.folders import create_file
from benchseal.records import DamagedError
from benchseal.text import size

SUFFIXES = (".tar.gz", ".tgz", ".tar", ".zip")
ALWAYS_ALLOWED_BYTES = 1 << 30
MAX_EXPANSION = 100
MAX_MEMBERS = 500_000
CHUNK = 1 << 20
_UNPACK_ADVICE = "If you trust it, unpack it yourself and give the folder."
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_ENCRYPTED = 0x1  # a zip member's flag


class Member(NamedTuple):
    """An archive's entry other than a folder. Only a regular file can be opened."""

    name: str
    size: int
    open: Callable[[], IO[bytes] | None]
    regular: bool


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def pack(top: str, files: Mapping[str, Path], target: Path) -> None:
    """Write a .zip, a .tar, or for any other name a gzipped tar, with `files` in one folder, `top`.

    If other users may not read one of the files, they may not read the archive either. Sources count as
    such files, since the modes of their originals are not known.
    """
    members = {f"{top}/{name}": path for name, path in files.items()}
    is_public = all(
        path.stat().st_mode & stat.S_IROTH and not name.startswith(SOURCES) for name, path in files.items()
    )
    unfinished = create_file(temporary_beside(target), 0o666 if is_public else 0o600)
    try:
        if target.suffix.lower() == ".zip":
            with zipfile.ZipFile(unfinished, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zipped:
                for name, path in members.items():
                    zipped.write(path, name)
        else:
            with (
                tarfile.open(unfinished, "w")
                if target.suffix.lower() == ".tar"
                else tarfile.open(unfinished, "w:gz", compresslevel=6) as tar
            ):
                for name, path in members.items():
                    tar.add(path, name, filter=_anonymous)
        replace(unfinished, target)
    finally:
        unfinished.unlink(missing_ok=True)


def check_limit(length: int, archive_bytes: int) -> None:
    """Refuse to unpack `length` bytes from an archive of this size, if no ordinary run needs that."""
    if length > (limit := max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * archive_bytes)):
        raise OperationError(
            f"The archive would unpack to {size(length)} or more, and the limit "
            f"for one of {size(archive_bytes)} is {size(limit)}. {_UNPACK_ADVICE}"
        )


@contextlib.contextmanager
def open_members(archive: Path, archive_bytes: int) -> Iterator[list[Member]]:
    """Yield an archive's members in their own order, without unpacking any."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(archive.open("rb"))
        head = stream.read(262)
        stream.seek(0)
        decompress = next((each for magic, each in _DECOMPRESSORS.items() if head.startswith(magic)), None)
        stack.enter_context(_translate_read_errors())
        if head.endswith(b"ustar") or decompress:
            content = stream if head.endswith(b"ustar") or not decompress else decompress(archive)
            tar = stack.enter_context(
                tarfile.TarFile(fileobj=_BoundedReader(stack.enter_context(content)), encoding="utf-8")
            )
            yield list(_tar_members(tar, archive_bytes))
        elif head.startswith(b"PK"):
            zipped = zipfile.ZipFile(stream, metadata_encoding="utf-8")  # macOS does not mark its UTF-8
            yield list(_zip_members(stack.enter_context(zipped)))
        else:
            raise InputError(f"{archive} is neither a run's folder nor a .tar.gz or .zip archive of one.")


@contextlib.contextmanager
def _translate_read_errors() -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError:  # this machine cannot spell a name
        raise
    except UnicodeDecodeError:
        raise InputError(f"The archive has a file name that is not UTF-8. {_UNPACK_ADVICE}") from None
    except NotImplementedError as error:
        raise InputError(f"The archive cannot be read here: {error}. {_UNPACK_ADVICE}") from None
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        EOFError,
        ValueError,
        RuntimeError,
        OSError,
    ) as error:
        if isinstance(error, OSError) and error.errno in (
            errno.ENOSPC,
            errno.EDQUOT,
            errno.EACCES,
            errno.EROFS,
        ):
            raise
        raise DamagedError(f"the archive is truncated or corrupt: {error}") from None


class _BoundedReader(io.BufferedReader):
    """A stream that refuses huge reads, since tarfile reads an extended header whole, whatever its length."""

    def read(self, length: int | None = -1, /) -> bytes:
        if length is not None and length > 16 * CHUNK:
            raise tarfile.ReadError(f"a header claims {size(length)}")
        return super().read(length)


def _check_count(count: int) -> None:
    if count > MAX_MEMBERS:
        raise OperationError(
            f"The archive has more than {MAX_MEMBERS:,} members, which is the limit. {_UNPACK_ADVICE}"
        )


def _tar_members(tar: tarfile.TarFile, archive_bytes: int) -> Iterator[Member]:
    for count, member in enumerate(tar, 1):
        _check_count(count)
        check_limit(member.offset_data + member.size, archive_bytes)  # listing on would decompress that much
        if not member.isdir():
            yield Member(member.name, member.size, partial(tar.extractfile, member), member.isreg())


def _zip_members(zipped: zipfile.ZipFile) -> Iterator[Member]:
    _check_count(len(zipped.infolist()))
    for info in zipped.infolist():
        name = info.filename
        if info.flag_bits & _ENCRYPTED:
            raise InputError(f"The archive has a password. {_UNPACK_ADVICE}")
        if not name.endswith(("/", "\\")):
            link = stat.S_ISLNK(info.external_attr >> 16)
            yield Member(name, info.file_size, partial(zipped.open, info), not link)
