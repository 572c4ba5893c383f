"""A package as one .tar.gz file: its record first, and then each content under its hash."""

import contextlib
import io
import json
import os
import shutil
import tarfile
import zlib
from pathlib import Path

from benchseal.errors import InputError
from benchseal.files import replace, strict_json, temporary_beside
from benchseal.folders import create_file
from benchseal.records import DamagedError, parse
from benchseal.remote.content_cache import ContentCache
from benchseal.remote.package import LocalPackage, Package

RECORD = "benchseal-package.json"
SUFFIXES = (".tar.gz", ".tgz")
_LARGEST_RECORD = 256 << 20
_DAMAGE = (tarfile.TarError, EOFError, zlib.error, ValueError, DamagedError)


def is_archive(path: Path) -> bool:
    """Whether a file that was given as a campaign is an archive, by its name or its first bytes."""
    is_readable = path.is_file() and os.access(path, os.R_OK)
    return is_readable and (path.name.endswith(SUFFIXES) or tarfile.is_tarfile(path))


def is_package(path: Path) -> bool:
    """Whether a file is an archive that `pack` made."""
    with contextlib.suppress(OSError, *_DAMAGE), tarfile.open(path, "r|*") as archive:
        return bool((first := archive.next()) and first.name == RECORD)
    return False


def write_archive(local: LocalPackage, target: Path) -> None:
    """Write a package as an archive that only its owner can read. It appears whole or not at all."""
    record = strict_json(local.package.document()).encode()
    members = {RECORD: record} | {f"files/{sha256}": each for sha256, each in sorted(local.contents.items())}
    temporary = create_file(temporary_beside(target))
    try:
        with tarfile.open(temporary, "w:gz", compresslevel=1) as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = content.stat().st_size if isinstance(content, Path) else len(content)
                with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
                    archive.addfile(member, stream)
        replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def read_archive(path: Path, cache: ContentCache) -> Package:
    """Read a package's record, and put its content in the cache. Raises InputError unless it is whole."""
    try:
        with tarfile.open(path, "r|*") as archive:
            first = archive.next()
            stream = archive.extractfile(first) if first and first.isfile() and first.name == RECORD else None
            if stream is None:
                raise InputError(
                    f"{path} was not made by `benchseal pack`. For an exported run, use "
                    "`benchseal reproduce`."
                )
            package = parse(Package, json.loads(stream.read(_LARGEST_RECORD)), RECORD)
            for member in archive:
                sha256 = member.name.removeprefix("files/")
                is_wanted = member.isfile() and package.sizes.get(sha256) == member.size
                if is_wanted and not cache.has(sha256, member.size):
                    _keep(archive, member, sha256, cache)
        needed = {*package.git_objects.values(), *(each.sha256 for each in package.files.values())}
        if not all(cache.has(sha256, package.sizes.get(sha256, -1)) for sha256 in needed):
            raise DamagedError("a file is missing or was changed")
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again, or pack it afresh.") from None
    return package


def _keep(archive: tarfile.TarFile, member: tarfile.TarInfo, sha256: str, cache: ContentCache) -> None:
    def write(target: Path) -> None:
        with target.open("wb") as stream:
            shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), stream)

    cache.add(sha256, write)
