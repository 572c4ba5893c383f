"""Sealing a run's folder as a BagIt 1.0 bag (RFC 8493), whose manifests `sha256sum -c` also reads."""

import hashlib
import os
import re
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from benchseal import __version__
from benchseal.bundle import raw_output, signature
from benchseal.errors import OperationError
from benchseal.files import is_regular_file, is_temporary, replace, sha256_file, sha256_files, write_atomic
from benchseal.records import now
from benchseal.schemas import documents
from benchseal.schemas.documents import SEAL
from benchseal.schemas.ledger import RefusedError
from benchseal.schemas.result import Result

MANIFEST = "manifest-sha256.txt"
SIGNATURE = f"{SEAL}.sig"
DECLARATION = "BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n"
EARLIER = "Benchseal-Earlier-Seal-Sha256"
ORIGINAL = "Benchseal-Reproduces-Seal-Sha256"
SOURCES = "sources/"  # an export may add it, and the freeze vouches for it
TAGS = ("bagit.txt", "bag-info.txt", MANIFEST)
_LINE = re.compile(r"([0-9a-f]{64}) [ *](.+)")


def entries(folder: Path) -> dict[str, Path]:
    """Map the name in the bag of everything but real folders to its path.

    Links are listed, never followed.
    """
    found: dict[str, Path] = {}
    for parent, folders, files in os.walk(folder):
        paths = [Path(parent, name) for name in files] + [
            path for name in folders if (path := Path(parent, name)).is_symlink()
        ]
        found |= {path.relative_to(folder).as_posix(): path for path in paths}
    return dict(sorted(found.items()))


def _manifest(digests: Mapping[str, str]) -> str:
    return "".join(f"{digest}  {name}\n" for name, digest in digests.items())


def _seal_output(folder: Path) -> str | None:
    """Write the checksums of the run's raw output, if it has any, and return their hash."""
    names = {name for name in entries(folder) if name.startswith(raw_output.FOLDER)}
    if not names:
        return None
    write_atomic(folder / raw_output.SALT, secrets.token_hex(32) + "\n")
    listed = sorted((names | {raw_output.SALT}) - {raw_output.CHECKSUMS})
    digests = dict(zip(listed, sha256_files([folder / name for name in listed]), strict=True))
    write_atomic(folder / raw_output.CHECKSUMS, _manifest(digests))
    return sha256_file(folder / raw_output.CHECKSUMS)


def seal(folder: Path, result: Result, key: Path | None = None) -> str:
    """Seal a run, and return the seal's hash."""
    related = [(EARLIER, digest) for digest in result.earlier_seals]
    related += [(ORIGINAL, result.reproduces.seal_sha256)] if result.reproduces else []
    return seal_folder(folder, result.run_id, result.freeze_sha256, related, key)


def seal_folder(
    folder: Path, run_id: str, freeze_sha256: str | None, related: Sequence[tuple[str, str]], key: Path | None
) -> str:
    """Seal a folder, naming the `related` seals. The tag manifest is written last: it marks it sealed."""
    payload = {}
    for name, path in entries(folder).items():
        if is_temporary(path):
            path.unlink()  # a write that a kill cut short
        elif name.startswith("data/"):
            payload[name] = path
    digests = dict(zip(payload, sha256_files(list(payload.values())), strict=True))
    output = _seal_output(folder)
    info = [
        ("Bagging-Date", now()[:10]),
        ("Bag-Software-Agent", f"benchseal {__version__}"),
        ("External-Identifier", run_id),
        ("Payload-Oxum", f"{sum(path.stat().st_size for path in payload.values())}.{len(payload)}"),
        *([("Benchseal-Freeze-Sha256", freeze_sha256)] if freeze_sha256 else []),
        *([(raw_output.LABEL, output)] if output else []),
        *related,
    ]
    contents = (DECLARATION, "".join(f"{label}: {value}\n" for label, value in info), _manifest(digests))
    for name, content in zip(TAGS, contents, strict=True):
        write_atomic(folder / name, content)
    tags = _manifest({name: sha256_file(folder / name) for name in TAGS}).encode()
    (folder / SIGNATURE).unlink(missing_ok=True)
    if key:
        write_atomic(folder / SIGNATURE, signature.sign(tags, key))
    write_atomic(folder / SEAL, tags)
    return hashlib.sha256(tags).hexdigest()


def unseal(folder: Path) -> None:
    """Open a sealed run for another attempt. The old seal and its result become part of the payload."""
    if not (folder / SEAL).exists():
        return
    if problems := list(fixity_problems(folder)):
        raise RefusedError(
            f"The run was altered after it was sealed: {'; '.join(problems[:5])}. Restore it, "
            "or start a new run."
        )
    earlier = folder / "data" / documents.EARLIER_SEALS
    target = earlier / f"{len(list(earlier.glob(f'*/{SEAL}'))) + 1:03}"
    target.mkdir(parents=True, exist_ok=True)
    for name in (SEAL, SIGNATURE, *TAGS, f"data/{documents.RESULT}", f"data/{documents.VERDICTS}"):
        if (folder / name).exists():
            replace(folder / name, target / Path(name).name)
    (folder / "data" / documents.REPORT).unlink(missing_ok=True)


def read_manifest(path: Path) -> dict[str, str]:
    """Map each name in a manifest to its SHA-256. Raises OperationError for a bad or repeated line."""
    lines = path.read_bytes().decode("utf-8", "replace").removesuffix("\n").split("\n")
    listed = {}
    for number, line in enumerate(lines, 1):
        match = _LINE.fullmatch(line.removesuffix("\r"))
        name = match[2].removeprefix("./") if match else ""
        if not match or name in listed:
            raise OperationError(f"{path.name} line {number} is not a hash and a name of its own")
        listed[name] = match[1]
    return listed


def output_digests(folder: Path) -> dict[str, str]:
    """Return the sealed hashes of the files in `output/`. There are none if that folder was left out."""
    digest, checksums = raw_output.sealed_digest(folder), folder / raw_output.CHECKSUMS
    if not digest or checksums.parent.is_symlink() or not is_regular_file(checksums):
        return {}
    listed = {
        name: each for name, each in read_manifest(checksums).items() if name.startswith(raw_output.FOLDER)
    }
    return listed | {raw_output.CHECKSUMS: digest}


def missing_output(folder: Path) -> list[str]:
    """Name the raw output that a run sealed and no longer has: `output/`, or an older schema's logs."""
    present = entries(folder)
    if raw_output.sealed_digest(folder) and not any(name.startswith(raw_output.FOLDER) for name in present):
        return [raw_output.FOLDER]
    if MANIFEST not in present or not is_regular_file(present[MANIFEST]):
        return []
    try:
        listed = read_manifest(present[MANIFEST])
    except OperationError:
        return []
    return raw_output.logs_in_payload(folder, (name for name in listed if name not in present))


def fixity_problems(folder: Path, may_lack: Collection[str] = ()) -> Iterator[str]:
    """Name each file that was changed, removed or added. Only files found in the folder are ever opened."""
    present = entries(folder)
    irregular = {name for name, path in present.items() if not is_regular_file(path)}
    yield from (f"{name} is not a regular file" for name in sorted(irregular))
    if absent := [name for name in (SEAL, *TAGS) if name not in present or name in irregular]:
        yield from (f"{name} is missing" for name in absent)
        return
    try:
        tags, payload = read_manifest(folder / SEAL), read_manifest(folder / MANIFEST)
        output = output_digests(folder)
    except OperationError as error:
        yield str(error)
        return
    yield from (f"{SEAL} does not cover {name}" for name in TAGS if name not in tags)
    listed = output | payload | tags
    both = [name for name in listed if name in present and name not in irregular]
    for name, digest in zip(both, sha256_files([present[name] for name in both]), strict=True):
        if digest != listed[name]:
            yield f"{name} was changed"
    yield from (f"{name} is missing" for name in listed if name not in present and name not in may_lack)
    yield from (
        f"{name} was added"
        for name in present
        if name not in listed and name not in (SEAL, SIGNATURE) and not name.startswith(SOURCES)
    )
