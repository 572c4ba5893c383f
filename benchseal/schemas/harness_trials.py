"""Reading a harness's own sample files as trials."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from benchseal.core.harness_rows import trials_of_rows
from benchseal.core.study import HarnessFiles
from benchseal.core.trials import Trial
from benchseal.errors import OperationError
from benchseal.readers.globs import matching_files

OUT = "out"  # where a harness's {out} is stored, in its phase's folder
PrepareFiles = Callable[[list[Path]], AbstractContextManager[list[Path]]]


def sample_files(files: HarnessFiles, out: Path, phase: str) -> list[Path]:
    """Find a replicate's sample files in `out`. A link that leads outside it is left out."""
    paths = (Path(folder, name) for folder, name in matching_files(str(out), files.patterns[phase]))
    return [path for path in paths if path.resolve().is_relative_to(out.resolve())]


def harness_trials(
    files: HarnessFiles, out: Path, phase: str, prepare: PrepareFiles = nullcontext
) -> tuple[list[Trial], int]:
    """Return one trial for each case, variant and block, and the number of rows of other kinds.

    `prepare` lets the adapter of an earlier schema put other files in the place of those that were found.
    """
    from benchseal.readers.harness import read_harness_rows

    paths = sample_files(files, out, phase)
    if not paths:
        raise OperationError(
            f"The harness wrote no file under {{out}} that matches {files.patterns[phase]!r}. "
            "Check harness.samples.files."
        )
    with prepare(sorted(paths, key=Path.as_posix)) as readable:
        found = read_harness_rows(
            readable,
            variant=files.variant,
            block=files.block,
            value=files.value,
            case=files.case,
            where=files.where,
        )
    if not found.rows:
        raise OperationError(f"The harness wrote no sample ({found.skipped} rows skipped): {found.why_empty}")
    return trials_of_rows(files, found.rows), found.skipped
