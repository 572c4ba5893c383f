"""The checks before a run is made: whether this machine can run a campaign, and a place to try its code."""

import contextlib
import secrets
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchseal import scratch
from benchseal.attempt.context import PhaseContext
from benchseal.attempt.observer import Observer
from benchseal.config.loader import load
from benchseal.config.project import Project
from benchseal.config.selection import evidence_items
from benchseal.core.seeds import seed_stream
from benchseal.errors import BuildError, InputError, OperationError
from benchseal.fairness.timing import SelfTimedError
from benchseal.freeze import declared_inputs
from benchseal.layouts import install
from benchseal.machine.doctor import Finding, examine
from benchseal.process.supervisor import find_program
from benchseal.records import now
from benchseal.revisions import builds
from benchseal.revisions.pinning import pin_variants
from benchseal.runner import job
from benchseal.runner.phases.candidate_race import take_baseline
from benchseal.schemas.ledger import Entry
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store


def examine_campaign(path: Path, overrides: Mapping[str, str], store: str | None) -> list[Finding]:
    """Load a campaign file, and run the doctor's checks for it."""
    return examine_project(load(path, overrides), open_store(store))


def examine_project(project: Project, store: Store) -> list[Finding]:
    """Run the doctor's checks for what a campaign needs.

    What only optional evidence needs is left to that evidence's own warning.
    """
    steps = [
        item.step for item in evidence_items(project.campaign, None) if item.step and item.evidence.required
    ]
    env = project.environment(None, project.scope)
    tools = {
        step.executable
        for step in steps
        if step.executable and not find_program(step.executable, project.root, env)
    }
    tools.update(project.campaign.kind.missing_tools(project.campaign))
    return examine(
        tools=sorted(tools),
        gpu=project.campaign.gpu,
        counters=any(step.needs_counters for step in steps),
        folders=[store.root, Path(tempfile.gettempdir())],
    )


def try_project(project: Project, store: Path, observer: Observer) -> None:
    """Try a campaign's code, and raise InputError for a mistake. Of a ranking, try only the baseline."""
    if not project.campaign.rank:
        project.campaign.kind.preflight(project, lambda: preflight_context(project, store, observer))
        return
    baseline = project.narrowed_to([])
    with (
        preflight_context(baseline, store, observer) as context,
        contextlib.closing(baseline.campaign.kind.open_executor(context)) as executor,
        contextlib.suppress(SelfTimedError),
    ):
        try:
            take_baseline(context, executor, seed_stream(context.run.id, "pilot"))
        except OperationError as error:
            raise InputError(error.text) from None


@contextlib.contextmanager
def preflight_context(project: Project, store: Path, observer: Observer) -> Iterator[PhaseContext]:
    """Build the campaign, and yield a pilot's context in a store that is thrown away.

    The checkouts stay, for the real pilot. Raises BuildError if the build fails.
    """
    campaign, revisions = project.campaign, pin_variants(project, store, {})
    project = project.at(revisions)

    with contextlib.ExitStack() as stack:
        stack.enter_context(job.hold_machine(f"a first try of {campaign.name}", observer))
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
        stack.enter_context(builds.hold_checkouts(run, project))
        stack.enter_context(install.hold_layouts(run, project))
        stack.callback(context.runner.stop_processes)
        try:
            builds.build(run, project, context.runner, context.notes, context.scratch, everything=True)
        except OperationError as error:
            raise BuildError(error.text) from None
        if project.checkouts and (missing := declared_inputs.find_declared(project, built=True).problems):
            raise InputError("The campaign cannot run in the checkouts:", missing)
        yield context
