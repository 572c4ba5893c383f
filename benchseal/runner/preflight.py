"""A pilot's context without a run, in which to try a campaign's code so that a mistake costs no budget."""

import contextlib
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from benchseal import scratch
from benchseal.attempt.context import PhaseContext
from benchseal.attempt.observer import Observer
from benchseal.config.project import Project
from benchseal.errors import BuildError, InputError, OperationError
from benchseal.freeze import sources
from benchseal.layouts import install
from benchseal.machine.lock import machine_lock
from benchseal.records import now
from benchseal.revisions import builds
from benchseal.revisions.resolve import pin_variants
from benchseal.runner import job
from benchseal.schemas.ledger import Entry
from benchseal.store.folder import Store


@contextlib.contextmanager
def preflight_context(project: Project, store: Path, observer: Observer) -> Iterator[PhaseContext]:
    """Build the campaign, and yield a pilot's context in a store that is thrown away.

    The checkouts stay, for the real pilot. Raises BuildError if the build fails.
    """
    campaign, revisions = project.campaign, pin_variants(project, store, {})
    project = project.at(revisions)

    def announce(holder: str) -> None:
        observer.note(f"Waiting for {holder}, which is measuring on this machine.")

    with contextlib.ExitStack() as stack:
        stack.enter_context(machine_lock(f"a first try of {campaign.name}", announce, observer.pulse))
        folder = stack.enter_context(scratch.temporary_folder())
        run = job.create(project, Store(folder), revisions=revisions)
        entry = Entry(
            phase="pilot",
            run_id=run.id,
            limit_seconds=campaign.limit("pilot"),
            attempt_id=secrets.token_hex(8),
            started_at=now(),
            holder="",
        )
        context = PhaseContext.create(
            run,
            run.info(),
            entry,
            project,
            observer,
            began=time.monotonic(),
            budget_left=campaign.budget.total,
        )
        context.folder.mkdir()
        context.logs.mkdir(parents=True)
        scratch.create(context.scratch)
        stack.callback(scratch.remove, context.scratch)
        stack.enter_context(builds.holding(run, project))
        stack.enter_context(install.holding(run, project))
        stack.callback(context.runner.stop_processes)
        try:
            builds.build(run, project, context.runner, context.notes, context.scratch, everything=True)
        except OperationError as error:
            raise BuildError(str(error)) from None
        if project.checkouts and (missing := sources.find(project, built=True).problems):
            raise InputError("The campaign cannot run in the checkouts:", missing)
        yield context
