"""Update a published site's folder without touching any file that benchseal did not write there.

A manifest in the folder has the hash of each file that was written. Only a file that still has its hash
is ever replaced or deleted.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from benchseal.errors import InputError
from benchseal.files import is_temporary, replace, sha256_file, temporary_beside, write_json
from benchseal.records import DamagedError, Versioned, read_record
from benchseal.text import abridged

MANIFEST = "benchseal-site.json"
_MOST_LISTED = 10


class Manifest(Versioned):
    """The files of a site, with their hashes. During an update a file has both its old and its new one."""

    files: dict[str, list[str]]


def read_manifest(site: Path) -> Manifest:
    """Return a folder's manifest, which is empty if nothing was published there."""
    if not os.path.lexists(site / MANIFEST):
        return Manifest(files={})
    try:
        return read_record(Manifest, site / MANIFEST)
    except DamagedError as error:
        raise InputError(
            f"{error}. It tells benchseal's files in {site} from yours. Restore it, or name another folder."
        ) from None


def update_site(site: Path, draft: Path) -> None:
    """Make `site` hold the files of `draft`, and delete those of earlier drafts that are not in this one.

    Raises InputError, before anything changes, if a file of the user's is in the way.
    """
    site = site.resolve()
    known = read_manifest(site).files
    paths = sorted(path for path in draft.rglob("*") if path.is_file())
    wanted = {path.relative_to(draft).as_posix(): sha256_file(path) for path in paths}
    present = {name: _digest(site, name) for name in (*known, *wanted)}
    changed = [name for name in wanted if present[name] != wanted[name]]
    own = {name for name, digests in known.items() if present[name] in digests}
    if blocked := [name for name in changed if name not in own and not _is_free(site, name)]:
        raise InputError(
            f"Nothing was published, because these paths in {site} are taken by files that benchseal did not "
            "write, or that were edited since. Move them away, or name another folder:",
            abridged(blocked, _MOST_LISTED),
        )
    site.mkdir(parents=True, exist_ok=True)
    _delete_temporaries(site, known)
    final = {name: [digest] for name, digest in wanted.items()}
    during = {name: [*known.get(name, ()), *final.get(name, ())] for name in present}
    write_json(site / MANIFEST, Manifest(files=during).document())  # so that a killed update can be repeated
    for name in sorted(changed, key=lambda each: -each.count("/")):  # a page comes after what it links to
        _install(draft / name, site / name)
    for name in own - wanted.keys():
        _delete(site, name)
    write_json(site / MANIFEST, Manifest(files=final).document())


def _is_inside(site: Path, name: str) -> bool:
    """Whether a name leads straight to a path in the site, by way of no link and no `..`."""
    path = site / name
    return path.is_relative_to(site) and Path(os.path.realpath(path)) == path


def _digest(site: Path, name: str) -> str | None:
    return sha256_file(site / name) if _is_inside(site, name) and (site / name).is_file() else None


def _is_free(site: Path, name: str) -> bool:
    """Whether a new file can be made under this name."""
    path = site / name
    in_the_way = os.path.lexists(path) or any(folder.is_file() for folder in path.parents)
    return _is_inside(site, name) and not in_the_way


def _install(source: Path, target: Path) -> None:
    """Copy a file so that a web server never sees half of it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_beside(target)
    try:
        shutil.copyfile(source, temporary)
        replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _delete_temporaries(site: Path, names: Iterable[str]) -> None:
    """Delete the half-written copies that a killed update left beside these files."""
    for folder in {(site / name).parent for name in (MANIFEST, *names) if _is_inside(site, name)}:
        for path in filter(is_temporary, folder.glob(".*") if folder.is_relative_to(site) else ()):
            path.unlink()


def _delete(site: Path, name: str) -> None:
    """Delete a file, and the folders that this leaves empty."""
    (site / name).unlink()
    with contextlib.suppress(OSError):
        for folder in Path(name).parents[:-1]:
            (site / folder).rmdir()
