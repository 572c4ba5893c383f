"""Checking a sealed run with nothing but its files. Nothing in it is run, imported or written to."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from benchseal.bundle import consistency, seal, signature
from benchseal.bundle.opening import Opened, open_run
from benchseal.errors import InputError, OperationError
from benchseal.files import sha256_file
from benchseal.output.analysis import recompute
from benchseal.output.result import Result
from benchseal.records import DamagedError, NewerFormatError, Record, parse, read_document
from benchseal.schemas import documents
from benchseal.schemas.documents import SEAL
from benchseal.scratch import temporary_folder
from benchseal.store.reader import RunReader
from benchseal.text import count

_MOST_PROBLEMS = 50  # of one check


class Verification(Record):
    """`ok` says that the run is whole and consistent, not that its claims hold: `result` says that."""

    ok: bool
    problems: list[str]
    checks: dict[str, Literal["passed", "failed", "not checked"]]
    run_id: str | None = None
    seal_sha256: str | None = None
    freeze_sha256: str | None = None
    signature: Literal["valid", "invalid", "not checked", "absent"] = "absent"
    result: Result | None = None  # recomputed from the raw samples
    notes: list[str] = []  # what came with the run, is no part of it, and was not checked
    missing_output: list[str] = []  # raw output that was sealed and left out, which no check needs


def verify(
    path: str | Path,
    *,
    key: str | Path | None = None,
    freeze: str | None = None,
    store: str | Path | None = None,
) -> Verification:
    """Check a run in a store, a run's folder, or an archive or a folder that holds one.

    `key` is a public key or an allowed_signers file that the seal must be signed with. `freeze` is a
    hash that was published before the measurements.
    """
    with verified(path, key=key, freeze=freeze, store=store) as (found, _):
        return found


@contextlib.contextmanager
def verified(
    path: str | Path, *, key: str | Path | None, freeze: str | None, store: str | Path | None
) -> Iterator[tuple[Verification, Path | None]]:
    """`verify`, with the very folder that it checked if that is whole."""
    signers = signature.allowed_signers(Path(key).expanduser()) if key else None
    with contextlib.ExitStack() as stack:
        try:
            opened = stack.enter_context(open_run(path, store))
            scratch = stack.enter_context(temporary_folder())
            folder = opened.run.store.copy_of(opened.run, Path(scratch))
            found = _verify(folder, opened, signers, freeze)
        except DamagedError as error:
            found = Verification(ok=False, problems=[str(error)], checks={"files": "failed"})
        yield found, folder if found.ok else None


def _file_problems(folder: Path, missing_output: list[str]) -> Iterator[str]:
    if any((folder / name).exists() for name in (SEAL, *seal.TAGS)):
        yield from seal.fixity_problems(folder, missing_output)
    else:
        yield (
            "the run is not sealed: it has no bagit.txt and no manifests. It is under way or was killed, "
            "or only its data/ was copied"
        )


def _source_problems(contents: RunReader) -> Iterator[str]:
    from benchseal.bundle.sources import Sources

    yield from (sources := Sources(contents)).problems()
    if sources.converted:
        yield (
            f"the line endings of {count(len(sources.converted), 'source')} were converted too. "
            "`benchseal export --with-sources` writes an archive with the old ones"
        )


def _verify(folder: Path, opened: Opened, signers: str | None, freeze: str | None) -> Verification:
    problems: list[str] = []
    checks: dict[str, Any] = dict.fromkeys(
        ("files", "signature", "freeze", "ledger", "trials", "verdicts"), "not checked"
    )
    missing_output = seal.missing_output(folder)
    facts: dict[str, object] = {"notes": opened.notes, "missing_output": missing_output}

    def check(name: str, find: Callable[[], Iterable[str]]) -> None:
        found: list[str] = []
        try:
            found += itertools.islice(find(), _MOST_PROBLEMS)
        except OperationError as error:
            found.append(str(error))
        except NewerFormatError:
            raise
        except (LookupError, TypeError, ValueError, ArithmeticError, OSError, InputError) as error:
            found.append(f"the run's files do not fit together: {type(error).__name__}: {error}")
        problems.extend(found)
        checks[name] = "failed" if found else "passed"

    check("files", lambda: itertools.chain(opened.problems, _file_problems(folder, missing_output)))
    if any(path.is_symlink() or not path.is_file() for path in seal.entries(folder).values()):
        return Verification(ok=False, problems=problems, checks=checks)  # reading on could leave the folder
    sealed, signed = (folder / SEAL).is_file(), (folder / seal.SIGNATURE).is_file()
    facts |= {
        "seal_sha256": sha256_file(folder / SEAL) if sealed else None,
        "signature": "not checked" if signed else "absent",
    }
    if signers:
        wrong = (
            signature.check((folder / SEAL).read_bytes(), folder / seal.SIGNATURE, signers)
            if sealed and signed
            else "a key was given, but the run is not signed"
        )
        check("signature", lambda: filter(None, [wrong]))
        facts["signature"] = "absent" if not signed else "invalid" if wrong else "valid"

    def verdicts(contents: RunReader) -> Iterator[str]:
        document = read_document(contents.data / documents.RESULT)
        recorded = parse(Result, document, documents.RESULT)
        facts["result"] = recomputed = recompute(contents, recorded)
        if recorded.wording_id != recomputed.wording_id:
            checks["wording"] = "not checked"
        yield from consistency.result_problems(document, recorded, recomputed)

    def published(contents: RunReader) -> Iterator[str]:
        facts["freeze_sha256"] = digest = (
            sha256_file(contents.data / documents.FROZEN) if contents.frozen else None
        )
        if freeze and digest != freeze.strip().lower().removeprefix("sha256:"):
            yield f"the freeze's hash is {digest}, not the published {freeze}"
        yield from consistency.freeze_problems(contents)

    try:
        contents = RunReader(folder)
    except DamagedError as error:
        problems.append(str(error))
    else:
        facts["run_id"] = contents.info.run_id
        check("freeze", lambda: published(contents))
        check("ledger", lambda: consistency.ledger_problems(contents))
        check("trials", lambda: consistency.trial_problems(contents))
        check("verdicts", lambda: verdicts(contents))
        if contents.info.reproduces or (contents.data / documents.ORIGINAL).exists():
            from benchseal.bundle.original import original_problems

            check("original", lambda: original_problems(contents))
        if (folder / seal.SOURCES).is_dir():
            check("sources", lambda: _source_problems(contents))
    return Verification.model_validate(
        {"ok": not problems, "problems": list(dict.fromkeys(problems)), "checks": checks, **facts}
    )
