"""Finding a run among an archive's members, and writing out that run alone."""

import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from benchseal.bundle import archive, raw_output, seal, transfer_damage
from benchseal.bundle.archive import CHUNK, Member
from benchseal.errors import InputError, OperationError
from benchseal.files import is_regular_file
from benchseal.records import DamagedError
from benchseal.schemas import documents
from benchseal.schemas.documents import SEAL
from benchseal.store.lookup import check_schema
from benchseal.store.run import RUN_ID
from benchseal.text import count, size, some

INFO = f"data/{documents.INFO}"
MARKS = (SEAL, *seal.TAGS, INFO)  # a folder with any of these is a run, if perhaps a damaged one
_RECORDS = (*MARKS, seal.SIGNATURE, raw_output.CHECKSUMS)  # these say which other files belong
_MAX_NESTING = 3
_MAX_LISTED = 10
_MAX_MANIFEST_BYTES = 128 << 20
_MAX_SOURCE_BYTES = 128 << 20  # twice what an export takes, of a run's own files and of each revision
_SPARE_BYTES = 64 << 20


@dataclass
class TransferReport:
    """How a run differed from its seal as it arrived, and what came with it that is no part of it."""

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def run_folders(names: Iterable[str]) -> list[str]:
    """Return the run folders among these file names, the top being "". A run's earlier seals do not count."""
    found = {
        name.removesuffix(mark).rstrip("/")
        for name in names
        for mark in MARKS
        if name == mark or name.endswith(f"/{mark}")
        if not {"__MACOSX", ".state"} & set(name.split("/"))
    }
    return sorted(
        folder
        for folder in found
        if not any("/".join(folder.split("/")[:depth]) in found for depth in range(_depth(folder)))
    )


def _depth(folder: str) -> int:
    return len(folder.split("/")) if folder else 0


def choose_run(paths: Sequence[str], wanted: str, source: str) -> str:
    """Return the one path that `wanted` names: in full, by a prefix of its run's id, or as `latest`."""
    ids = {place: found[-1] for place in paths if (found := RUN_ID.findall(place))}
    if wanted in paths:
        matches = [wanted]
    elif wanted == "latest" and len(ids) == len(paths):
        matches = [place for place in paths if ids[place] == max(ids.values())]
    elif wanted in ("", "latest"):
        matches = list(paths)
    else:
        matches = [
            each for each in paths if each.startswith(f"{wanted}/") or ids.get(each, "").startswith(wanted)
        ]
    if len(matches) == 1:
        return matches[0]
    finding = f"holds {len(matches)} runs" if matches else f"holds no run {wanted}"
    choices = [f"{source}/{place}".rstrip("/") for place in (matches or paths)[-_MAX_LISTED:]]
    raise InputError(f"{source} {finding}. Name one, such as:", choices)


def unpack(path: Path, wanted: str, folder: Path) -> TransferReport:
    """Write the run that an archive holds, or the `wanted` one of several, as the new `folder`."""
    report, source, archive_bytes = TransferReport(), str(path), path.stat().st_size
    for depth in range(_MAX_NESTING):
        with archive.open_members(path, archive_bytes) as listed:
            members = [(_safe_name(each.name), each) for each in listed]
            names = dict(members)
            runs = run_folders(names)
            exports = [
                name
                for name, member in names.items()
                if name.lower().endswith(archive.SUFFIXES) and member.regular
                if not name.rpartition("/")[2].startswith("._")
            ]
            if not runs and not exports:
                break
            # With a single inner archive, `wanted` applies inside it, since it may be a whole store.
            place = (
                exports[0] if not runs and len(exports) == 1 else choose_run(runs or exports, wanted, source)
            )
            prefix = f"{place}/".lstrip("/")
            beside = [name for name in names if not f"{name}/".startswith(prefix)]
            if others := [name for name in beside if not re.search(r"(^|/)(\.|__MACOSX/)", name)]:
                report.notes.append(
                    f"The archive also holds {count(len(others), 'file')} outside this run, "
                    f"which nothing vouches for: {some(sorted(others))}"
                )
            if runs:
                inside = [
                    (name.removeprefix(prefix), each) for name, each in members if name.startswith(prefix)
                ]
                _write_run(inside, folder, archive_bytes, report)
                return report
            archive.check_limit(names[place].size, archive_bytes)
            path, wanted = folder.with_name(f"inner-{depth}"), wanted if len(exports) == 1 else ""
            _write(names[place], path)
    raise InputError(
        f"{source} holds no run, which is a folder with bagit.txt and data/, and no export of one."
    )


def _safe_name(name: str) -> str:
    plain = transfer_damage.normalise_path(name)
    parts = plain.split("/")
    if name.startswith(("/", "\\")) or not plain or ".." in parts or PureWindowsPath(parts[0]).anchor:
        raise DamagedError(f"the archive's member {name!r} leads outside the run")
    return plain


def _write(member: Member, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if member.size + _SPARE_BYTES > shutil.disk_usage(path.parent).free:
        raise OperationError(
            f"{member.name} needs {size(member.size)} in {path.parent}. Make room there, or point TMPDIR "
            "and BENCHSEAL_WORK_DIR at a larger disk."
        )
    content = member.open()
    assert content is not None
    with content, path.open("xb") as target:
        shutil.copyfileobj(content, target, CHUNK)


def _write_run(
    members: Sequence[tuple[str, Member]], folder: Path, archive_bytes: int, report: TransferReport
) -> None:
    """Unpack a run. Its own records come first, and decide which other members are written at all."""

    def write(chosen: Iterable[tuple[str, Member]]) -> None:
        for name, member in chosen:
            if not member.regular or not (folder / name).resolve().is_relative_to(folder.resolve()):
                raise DamagedError(
                    f"the archive's member {member.name!r} is a link, or leads outside the run"
                )
            try:
                _write(member, folder / name)
            except (FileExistsError, NotADirectoryError):
                raise DamagedError(f"the archive holds {name} twice") from None

    def read(name: str) -> bytes:
        return (folder / name).read_bytes() if (folder / name).is_file() else b""

    first = [(name, each) for name, each in members if name in _RECORDS]
    for name, member in first:
        if member.size > _MAX_MANIFEST_BYTES:
            raise DamagedError(f"the archive's {name} has {size(member.size)}, which no run's has")
    write(first)
    check_schema(read(INFO), "The archive's run")
    rest = [(name, each) for name, each in members if name not in _RECORDS]
    rest = _sealed_members(rest, folder, report)
    payload = [(name, each) for name, each in rest if not name.startswith((seal.SOURCES, raw_output.FOLDER))]
    length, sealed = sum(each.size for _, each in payload), transfer_damage.sealed_bytes(read("bag-info.txt"))
    # Converted line endings can double a file, and a small change is worth unpacking to name its file.
    if sealed is not None and length > 2 * sealed + 16 * CHUNK:
        name, largest = max(payload, key=lambda each: each[1].size)
        raise DamagedError(
            f"the archive's data/ has {size(length)}, but {size(sealed)} were sealed, so it was not "
            f"unpacked. Its largest file is {name}, with {size(largest.size)}"
        )
    sources = sum(each.size for name, each in rest if name.startswith(seal.SOURCES))
    commits = re.findall(rb'"commit":\s*"', read(INFO))
    if sources > (limit := _MAX_SOURCE_BYTES * (1 + len(commits))):
        raise DamagedError(
            f"the archive's sources/ has {size(sources)}, and this run's limit is {size(limit)}"
        )
    archive.check_limit(sum(each.size for _, each in rest), archive_bytes)
    write(rest)


def manifest_names(folder: Path) -> set[str] | None:
    """Return every name that a run's manifests list, or None if they are missing or unreadable."""
    paths = [folder / name for name in (seal.MANIFEST, SEAL)]
    if not all(map(is_regular_file, paths)):
        return None
    try:
        return {name for path in paths for name in seal.read_manifest(path)} | set(
            seal.output_digests(folder)
        )
    except OperationError:
        return None


def note_junk_files(junk: Collection[str], report: TransferReport) -> None:
    """Add a note about the junk files that were passed over, if there are any."""
    if junk:
        report.notes.append(
            f"Passed over {count(len(junk), 'file')} that macOS, Windows or git left in the run: "
            f"{some(sorted(junk))}"
        )


def _sealed_members(
    members: Sequence[tuple[str, Member]], folder: Path, report: TransferReport
) -> list[tuple[str, Member]]:
    """Return the members that the manifests list, under their names there, and report the others."""
    listed, names = manifest_names(folder), {*_RECORDS, *(name for name, _ in members)}
    by_normal_name: dict[str, list[str]] = {}
    for name in sorted(listed or ()):
        by_normal_name.setdefault(transfer_damage.normalise_path(name), []).append(name)
    kept, junk = [], []
    for name, member in members:
        if name in by_normal_name:
            exact = (each for each in by_normal_name[name] if member.name.endswith(each))
            kept.append((next(exact, by_normal_name[name][0]), member))
        elif transfer_damage.is_junk_file(name, names):
            junk.append(name)
        elif listed is None or (name.startswith(seal.SOURCES) and f"{seal.SOURCES}index.json" in names):
            kept.append((name, member))
        else:
            report.problems.append(f"{name} was added")
    note_junk_files(junk, report)
    return kept
