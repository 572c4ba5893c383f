"""Trying a campaign's Python code before there is a run, so that a mistake in it costs no budget."""

import contextlib
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from benchseal import scratch
from benchseal.attempt.context import PhaseContext
from benchseal.attempt.observer import Observer
from benchseal.config.model import product
from benchseal.config.project import Project
from benchseal.errors import InputError, OperationError
from benchseal.freeze import sources
from benchseal.kinds.functions.answer_checks import NO_ANSWER, Batch, fresh_seeds
from benchseal.kinds.functions.pool import WorkerPool
from benchseal.kinds.functions.worker_client import WorkerError
from benchseal.kinds.protocol import Config
from benchseal.machine.lock import machine_lock
from benchseal.records import now
from benchseal.runner import builds, job
from benchseal.schemas.ledger import Entry
from benchseal.store.folder import Store
from benchseal.text import plain

_TRIES = 3  # of a baseline that returns None


class _BuildError(OperationError):
    pass


@contextlib.contextmanager
def spare_context(project: Project, store: Path, observer: Observer) -> Iterator[PhaseContext]:
    """A pilot's bench, in a store that is thrown away. The checkouts stay, for the real pilot."""
    campaign, revisions = project.campaign, builds.pinned(project, store, {})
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
        context = PhaseContext(run, project, observer, entry, time.monotonic(), campaign.budget.total)
        context.folder.mkdir()
        context.logs.mkdir(parents=True)
        scratch.create(context.scratch)
        stack.callback(scratch.remove, context.scratch)
        stack.enter_context(builds.holding(run, project))
        stack.callback(context.runner.stop_processes)
        try:
            builds.build(context)
        except OperationError as error:
            raise _BuildError(str(error)) from None
        if project.checkouts and (missing := sources.find(project, built=True).problems):
            raise InputError("The campaign cannot run in the checkouts:", missing)
        yield context


def _refusal(project: Project, problems: dict[str, list[str]]) -> InputError:
    """`problems` has who has each."""
    lines = (f"{' and '.join(who)}: {problem}" for problem, who in problems.items())
    shown = (plain(project.masker.output(line)).replace("\n", "\n    ") for line in lines)
    return InputError("The code cannot be measured as it is:", shown)


def try_functions(project: Project, store: Path, observer: Observer) -> None:
    """One call of each variant, on the first case. A build that fails is left for the pilot to record."""
    campaign, problems = project.campaign, dict[str, list[str]]()
    if campaign.function_table.pytest is not None:
        return
    with contextlib.ExitStack() as stack:
        try:
            context = stack.enter_context(spare_context(project, store, observer))
        except _BuildError:
            return
        pool = stack.enter_context(contextlib.closing(WorkerPool(context)))
        for variant in campaign.variants:
            if problem := _problem(project, pool, variant):
                problems.setdefault(problem, []).append(variant)
            pool.dismiss()
    if problems:
        raise _refusal(project, problems)


def _raises(project: Project, pool: WorkerPool, variant: str, config: Config) -> bool:
    case, timeout = project.campaign.case_list()[0], project.campaign.measure.timeout
    try:
        pool.ask(variant, case, config, timeout, do="batch", seeds=fresh_seeds(1), calls=1)
    except WorkerError as error:
        return error.fault == "raised"
    return False


def _problem(project: Project, pool: WorkerPool, variant: str) -> str | None:
    """A crash, a hang or a failure of only some configurations is the pilot's to record."""
    campaign, own = project.campaign, project.campaign.variants[variant]
    case, configs = campaign.case_list()[0], product(own.tune)
    try:
        pool.member(variant)
    except WorkerError as error:
        return str(error)
    for _ in range(_TRIES):
        seeds = fresh_seeds(1)
        try:
            reply = pool.ask(
                variant, case, configs[0], campaign.measure.timeout, do="batch", seeds=seeds, calls=1
            )
        except WorkerError as error:
            is_mistake = error.fault in ("usage", "unreadable") or (
                error.fault == "raised" and all(_raises(project, pool, variant, each) for each in configs[1:])
            )
            return str(error) if is_mistake else None
        if variant != campaign.baseline_name or "answers" not in reply:
            return None
        if "changed" in reply:
            return f"{own.function} changes its arguments. If it is meant to, set in_place = true for it"
        if Batch(variant, 0, seeds, reply).answers()[seeds[0]].value is not None:
            return None
    return f"{own.function} {NO_ANSWER}"


def find_tests(project: Project, store: Path, observer: Observer) -> dict[str, list[str]]:
    """Each variant's tests that call `benchmark`, having run each once. A failing one is a mistake."""
    found, problems = dict[str, list[str]](), dict[str, list[str]]()
    with spare_context(project, store, observer) as context, contextlib.closing(WorkerPool(context)) as pool:
        for variant in project.campaign.variants:
            found[variant], timeout = [], project.campaign.measure.timeout
            try:
                pool.member(variant)
            except WorkerError as error:
                problems.setdefault(str(error), []).append(variant)
                continue
            for test in pool.greetings[variant]["tests"]:
                try:
                    pool.ask(variant, {"test": test}, {}, timeout, do="batch", calls=1)
                    pool.ask(variant, {"test": test}, {}, timeout, do="leave")
                    found[variant].append(test)
                except WorkerError as error:
                    if error.fault == "skipped":
                        observer.note(
                            project.masker.output(f"{variant} skips {test}: {error}".splitlines()[0])
                        )
                    else:
                        problems.setdefault(f"{test} fails: {error}", []).append(variant)
            pool.dismiss()
    if problems:
        raise _refusal(project, problems)
    return found
