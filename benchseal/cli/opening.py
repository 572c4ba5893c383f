"""Opening a run for a command that reads it without verifying it."""

import contextlib
from collections.abc import Iterator

from benchseal.bundle.opening import OpenedRun, open_run
from benchseal.bundle.seal import fixity_problems, missing_output
from benchseal.output.terminal import console


@contextlib.contextmanager
def open_unverified(
    reference: str, store: str | None, *, keep: bool = False, combined: bool = False
) -> Iterator[OpenedRun]:
    """Open a run as `open_run` does, and warn if its files are not those that were sealed."""
    with open_run(reference, store, keep=keep, combined=combined) as opened:
        folder, is_checked = opened.run.folder, opened.archive and opened.run.sealed
        altered = fixity_problems(folder, missing_output(folder)) if is_checked else ()
        if problems := [*altered, *opened.problems]:
            console.note(
                f"warning: {reference} is not as it was sealed: {problems[0]}. "
                "Check it with `benchseal verify` before you rely on it.",
                "yellow",
            )
        yield opened
