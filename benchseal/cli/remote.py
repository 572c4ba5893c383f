"""`--on POOL`: sending a campaign to a work pool, following it, and picking it up again."""

import os
from pathlib import Path

from benchseal.cli.pack import show_files
from benchseal.config import shell
from benchseal.config.project import Project
from benchseal.deployments.remote import pools_server, prepare_pool, shared_store
from benchseal.errors import InputError
from benchseal.output.terminal import console
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.remote.packing import make_package
from benchseal.remote.parts import Part
from benchseal.remote.transfer import send
from benchseal.schemas import ledger
from benchseal.schemas.documents import SEAL
from benchseal.schemas.result import FailOn, Result
from benchseal.store.folder import Store
from benchseal.store.run import Run, new_run_id
from benchseal.tasks.remote import RemotePart, start_part
from benchseal.text import count, size


def run_on(
    pool: str,
    project: Project,
    *,
    store: str | None,
    sign: Path | None,
    fail_on: FailOn,
    invocation: str | None = None,
) -> tuple[Result, Run]:
    """Send a project to a work pool, show its progress, and return its result and its run."""
    if sign:
        raise InputError(
            "The worker seals the run, and keys are never sent. Set BENCHSEAL_SIGNING_KEY there."
        )
    with pools_server():
        prepare_pool(pool)
        opened = shared_store(store)
        key = send_project(project, opened, invocation)
        part = Part(run_id=new_run_id(), name=project.campaign.name, package=key, pool=pool, fail_on=fail_on)
        return _follow(start_part(part, opened), opened)


def send_project(project: Project, store: Store, invocation: str | None) -> str:
    """List a project's files, send them to the store, and return the package's key there."""
    local = make_package(project, store.root, invocation)
    show_files(local.package, "Sending", in_full=console.manner.verbose)
    sent = send(local, store)
    console.detail(f"{count(sent.new_files, 'file')} ({size(sent.new_bytes)}) were new to {store.location}.")
    return sent.key


def pick_up(part: Part, store: Store, reason: str | None = None, add_budget: float = 0) -> tuple[Result, Run]:
    """Follow a part that is under way, or fetch one that has ended. Otherwise have its pool go on with it.

    A `reason` allows a failed or lost phase one more attempt.
    """
    with pools_server():
        if part.flow_run_id:
            earlier = RemotePart(part, store, TerminalProgress(show_freeze=True))
            was_under_way = not earlier.has_ended()
            if was_under_way:
                earlier.follow()
            has_just_ended = earlier.was_cancelled or (was_under_way and not earlier.is_lost)
            if has_just_ended or (not reason and _has_result(part, store)):
                return earlier.fetch(), earlier.run
        prepare_pool(part.pool)
        return _follow(start_part(part, store, reason=reason, add_budget=add_budget), store)


def _has_result(part: Part, store: Store) -> bool:
    """Whether a part's run is sealed, and has no phase left that could start without a reason."""
    run = part.run_in(store)
    if not part.has_run(store) or store.read(f"{run.key}/{SEAL}") is None:
        return False
    entries = run.ledger()
    return all(phase in ledger.latest(entries, run.id) for phase in ledger.pending(entries, run.id)[:1])


def note_how_to_resume(done: str, run_id: str, store: Store) -> None:
    """Say what was sent, and which command picks it up."""
    is_default = store.location == os.environ.get("BENCHSEAL_STORE", "").rstrip("/")
    again = ["benchseal", "resume", run_id, *([] if is_default else ["--store", store.location])]
    console.note(f"{done}. If this terminal is lost: {shell.display(again)}", "dim")


def _follow(part: Part, store: Store) -> tuple[Result, Run]:
    note_how_to_resume(f"Sent to {part.pool}", part.run_id, store)
    remote = RemotePart(part, store, TerminalProgress(show_freeze=True))
    remote.follow()
    return remote.fetch(), remote.run
