"""Deciding whether a run's folder verifies.

This imports only `core`, `schemas`, `readers` and its neighbours here, so no default and no sentence
elsewhere has a say. An import contract in pyproject.toml keeps it so.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchseal.bundle import edit_detection, seal, signature
from benchseal.bundle.loop_checks import loop_problems
from benchseal.bundle.result_checks import result_problems
from benchseal.errors import BenchsealError, OperationError
from benchseal.files import is_regular_file, sha256_file
from benchseal.records import DamagedError, NewerFormatError
from benchseal.schemas import documents, loop
from benchseal.schemas.documents import SEAL
from benchseal.schemas.stored_run import StoredRun
from benchseal.text import count

# What reading or judging raises on files that are damaged, or do not belong together.
UNFIT_DATA = (
    BenchsealError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    ArithmeticError,
    OSError,
    RecursionError,
)
_CHECKS = ("files", "signature", "freeze", "ledger", "trials", "verdicts")
_MOST_PROBLEMS = 50  # of one check


@dataclass
class Findings:
    """The outcome of the checks, under the keys of `Verification`."""

    problems: list[str] = field(default_factory=list)
    checks: dict[str, str] = field(default_factory=lambda: dict.fromkeys(_CHECKS, "not checked"))
    run_id: str | None = None
    seal_sha256: str | None = None
    freeze_sha256: str | None = None
    signature: str = "absent"
    missing_output: list[str] = field(default_factory=list)

    def check(self, name: str, find: Callable[[], Iterable[str]]) -> None:
        """Run one check, and record its problems. Files that it cannot make sense of are one."""
        found: list[str] = []
        try:
            found += itertools.islice(find(), _MOST_PROBLEMS)
        except OperationError as error:
            found.append(str(error))
        except NewerFormatError:
            raise
        except UNFIT_DATA as error:
            found.append(f"the run's files do not fit together: {type(error).__name__}: {error}")
        self.problems = list(dict.fromkeys([*self.problems, *found]))
        self.checks[name] = "failed" if found else "passed"


def check_run(
    folder: Path, damage: Sequence[str], signers: str | None, freeze: str | None
) -> tuple[Findings, StoredRun | None]:
    """Run every check. Return the findings, and the run as it was read if it could be.

    `damage` is what opening the bundle found. `signers` are the keys that may have signed the seal, and
    `freeze` is the hash that was published.
    """
    found = Findings(missing_output=seal.missing_output(folder))
    if not check_files(found, folder, damage, signers):
        return found, None
    try:
        run = StoredRun(folder)
    except DamagedError as error:
        found.problems.append(str(error))
        return found, None

    def freeze_problems() -> Iterator[str]:
        found.freeze_sha256 = digest = sha256_file(run.data / documents.FROZEN) if run.frozen else None
        if freeze and digest != freeze.strip().lower().removeprefix("sha256:"):
            yield f"the freeze's hash is {digest}, not the published {freeze}"
        yield from edit_detection.freeze_problems(run)

    found.run_id = run.info.run_id
    found.check("freeze", freeze_problems)
    found.check("ledger", lambda: edit_detection.ledger_problems(run))
    found.check("trials", lambda: edit_detection.trial_problems(run))
    found.check("verdicts", lambda: result_problems(run))
    if run.info.reproduces or (run.data / documents.ORIGINAL).exists():
        from benchseal.bundle.original import original_problems

        found.check("original", lambda: original_problems(run))
    if loop.DIGEST_LABEL in run.info.labels or (run.data / loop.LOOP).exists():
        found.check("loop", lambda: loop_problems(run))
    if (folder / seal.SOURCES).is_dir():
        found.check("sources", lambda: _source_problems(run))
    return found, run


def check_files(found: Findings, folder: Path, damage: Sequence[str], signers: str | None) -> bool:
    """Check a sealed folder's files and signature. Return False if reading on could leave the folder."""
    found.check("files", lambda: itertools.chain(damage, _file_problems(folder, found.missing_output)))
    if not all(map(is_regular_file, seal.entries(folder).values())):
        return False
    _check_signature(found, folder, signers)
    return True


def _check_signature(found: Findings, folder: Path, signers: str | None) -> None:
    sealed, signed = (folder / SEAL).is_file(), (folder / seal.SIGNATURE).is_file()
    found.seal_sha256 = sha256_file(folder / SEAL) if sealed else None
    found.signature = "not checked" if signed else "absent"
    if signers:
        wrong = (
            signature.check((folder / SEAL).read_bytes(), folder / seal.SIGNATURE, signers)
            if sealed and signed
            else "a key was given, but the run is not signed"
        )
        found.check("signature", lambda: filter(None, [wrong]))
        found.signature = "absent" if not signed else "invalid" if wrong else "valid"


def _file_problems(folder: Path, missing_output: list[str]) -> Iterator[str]:
    if any((folder / name).exists() for name in (SEAL, *seal.TAGS)):
        yield from seal.fixity_problems(folder, missing_output)
    else:
        yield (
            "the run is not sealed: it has no bagit.txt and no manifests. It is under way or was killed, "
            "or only its data/ was copied"
        )


def _source_problems(contents: StoredRun) -> Iterator[str]:
    from benchseal.bundle.sources import BundledSources

    yield from (sources := BundledSources(contents)).problems()
    if sources.converted:
        yield (
            f"the line endings of {count(len(sources.converted), 'source')} were converted too. "
            "`benchseal export --with-sources` writes an archive with the old ones"
        )
