"""`reproduce`: showing what a sealed run would execute, asking, and measuring it again here."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchseal.cli.consent import ask_for_consent, show_preview
from benchseal.cli.options import Accept, BundleArgument, Json, StoreOption, Verbose
from benchseal.cli.run import Direct, Sign, drive_and_show, require_prefect
from benchseal.config import shell
from benchseal.config.loader import parse_overrides
from benchseal.errors import InputError
from benchseal.output.terminal import console
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.reproduce.prepare import NotVerifiedError, PreparedReproduction, prepare
from benchseal.reproduce.preview import escape_untrusted, preview_sections
from benchseal.runner.driver import start_reproduction

_SIGNED = {
    "valid": "is signed with the given key",
    "absent": "is not signed, so anyone may have made it",
    "not checked": "is signed, but by whom is not checked without --key",
}


def reproduce(
    bundle: BundleArgument,
    /,
    *,
    repo: Path | None = None,
    yes: Annotated[bool, Parameter(name=("--yes", "-y"))] = False,
    direct: Direct = False,
    folder: Path | None = None,
    settings: Annotated[tuple[str, ...], Parameter(name="--set", show_default=False)] = (),
    budget: float | None = None,
    key: Path | None = None,
    freeze: str | None = None,
    accept: Accept = (),
    sign: Sign = None,
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Measure someone's sealed run again. Exits 0 only if what it found is confirmed.

    The run is verified and laid out in a fresh folder. Its commands are shown before any of them runs.

    For example:
        benchseal reproduce their-run.tar.gz

    Args:
        repo: Your copy of the project, for what the bundle lacks. It is only read.
        yes: Run the bundle's commands without asking. They are still shown.
        folder: An empty folder to lay it out in. Default: a new one in BENCHSEAL_WORK_DIR.
        settings: NAME=VALUE: your own value for a var that was a secret. Repeatable.
        budget: Seconds for everything, in place of the original's total. Each phase's limit scales with it.
        key: A public key or an allowed_signers file. The bundle must be signed with it.
        freeze: The freeze's hash as it was published. The bundle must have that plan.
    """
    console.manner.verbose = verbose
    require_prefect(direct)
    if budget is not None and not 0 < budget < math.inf:
        raise InputError(f"--budget is {budget:g}. Give a number of seconds above zero.")
    secrets = parse_overrides(settings)
    with (
        _json_error_if_unverified(json),
        prepare(
            bundle,
            repo=repo,
            folder=folder,
            secrets=secrets,
            budget=budget,
            key=key,
            freeze=freeze,
            store=store,
        ) as prepared,
    ):
        _show(prepared)
        if not yes:
            ask_for_consent()
        invocation = shell.display(["benchseal", "reproduce", Path(bundle).name])
        job = start_reproduction(
            prepared,
            store=store,
            sign=sign,
            observer=TerminalProgress(show_freeze=True),
            invocation=invocation,
            accept=accept,
        )
    return drive_and_show(job, None, direct, json, "undecided")


@contextlib.contextmanager
def _json_error_if_unverified(json: bool) -> Iterator[None]:
    """Print a failed verification as JSON under `--json`, since exit code 1 always comes with a document."""
    try:
        yield
    except NotVerifiedError as error:
        if json:
            console.print_json({"status": "error", "error": str(error)})
        raise


def _show(prepared: PreparedReproduction) -> None:
    found = prepared.verification
    console.note(f"Run {escape_untrusted(found.run_id)} is verified, and {_SIGNED[found.signature]}.")
    console.note(f"It found: {escape_untrusted(found.result and found.result.summary)}")
    show_preview(preview_sections(prepared))
