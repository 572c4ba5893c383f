"""Trying a campaign's Python code before there is a run, so that a mistake in it costs no budget."""

import contextlib
from collections.abc import Sequence

from benchseal.config.fields import product
from benchseal.config.project import Project
from benchseal.errors import BudgetError, InputError
from benchseal.kinds.base import OpenContext
from benchseal.kinds.executor import Config
from benchseal.kinds.functions.answer_checks import NO_ANSWER, AnswerChecker, Batch, fresh_seeds
from benchseal.kinds.functions.keys import code_of, function_table
from benchseal.kinds.functions.pool import WorkerPool
from benchseal.kinds.functions.worker_client import WorkerError
from benchseal.text import label, plain

_TRIES = 3  # of a baseline that returns None
_MISTAKES = ("usage", "unreadable")


def _refusal(project: Project, problems: dict[str, list[str]]) -> InputError:
    """Build the error that lists each problem with the variants that have it."""
    lines = (f"{' and '.join(who)}: {problem}" for problem, who in problems.items())
    shown = (plain(project.masker.output(line)).replace("\n", "\n    ") for line in lines)
    return InputError("The code cannot be measured as it is:", shown)


def try_functions(project: Project, open_context: OpenContext) -> None:
    """Call each variant once on each case. A build that fails is left for the pilot to record."""
    campaign, problems = project.campaign, dict[str, list[str]]()
    if function_table(campaign).pytest is not None:
        return
    with open_context() as context, contextlib.closing(WorkerPool(context)) as pool:
        for variant in campaign.variants:
            if problem := _problem(project, pool, variant) or _later_problem(project, pool, variant):
                problems.setdefault(problem, []).append(variant)
            pool.stop_workers()
    if problems:
        raise _refusal(project, problems)


def _raises(project: Project, pool: WorkerPool, variant: str, config: Config) -> bool:
    """Whether a call in this configuration raises an exception."""
    case, timeout = project.campaign.case_list()[0], project.campaign.measure.timeout
    try:
        pool.ask(variant, case, config, timeout, do="batch", seeds=fresh_seeds(1), calls=1)
    except WorkerError as error:
        return error.fault == "raised"
    return False


def _problem(project: Project, pool: WorkerPool, variant: str) -> str | None:
    """Return a variant's mistake on the first case, if any.

    A crash, a hang or a failure of only some configurations is the pilot's to record.
    """
    campaign, own = project.campaign, project.campaign.variants[variant]
    case, configs, function = campaign.case_list()[0], product(own.tune), code_of(campaign, variant).function
    try:
        pool.ready_worker(variant)
    except WorkerError as error:
        return str(error)
    for _ in range(_TRIES):
        seeds = fresh_seeds(1)
        try:
            reply = pool.ask(
                variant, case, configs[0], campaign.measure.timeout, do="batch", seeds=seeds, calls=1
            )
        except WorkerError as error:
            is_mistake = error.fault in _MISTAKES or (
                error.fault == "raised" and all(_raises(project, pool, variant, each) for each in configs[1:])
            )
            return str(error) if is_mistake else None
        if variant != campaign.baseline_name or "answers" not in reply:
            return None
        if "changed" in reply:
            return f"{function} changes its arguments. If it is meant to, set in_place = true for it"
        if (batch := Batch(variant, 0, seeds, reply)).answers()[seeds[0]].value is not None:
            return _compare_problem(project, pool, batch)
    return f"{function} {NO_ANSWER}"


def _later_problem(project: Project, pool: WorkerPool, variant: str) -> str | None:
    """Return a mistake that only a later case shows, such as a result that cannot be compared.

    Any other failure ends the search, and is the pilot's to record.
    """
    campaign = project.campaign
    config, timeout = product(campaign.variants[variant].tune)[0], campaign.measure.timeout
    for case in campaign.case_list()[1:] if pool.is_running(variant) else ():
        try:
            pool.ask(variant, case, config, timeout, do="batch", seeds=fresh_seeds(1), calls=1, untimed=True)
        except WorkerError as error:
            return f"at {label(case)}, {error}" if error.fault in _MISTAKES else None
        except BudgetError:
            break
    return None


def _compare_problem(project: Project, pool: WorkerPool, batch: Batch) -> str | None:
    """Try `answers.compare` on the baseline's answer and a copy of it, and return its mistake, if any."""
    campaign = project.campaign

    def ask(do: str, variant: str, case: int, seeds: Sequence[int], **more: object) -> Batch:
        reply = pool.ask(variant, campaign.case_list()[case], {}, campaign.measure.timeout, do=do, **more)
        return Batch(variant, case, seeds, reply)

    try:
        return AnswerChecker(campaign, ask).unusable(batch)
    except WorkerError as error:
        return str(error)


def find_tests(project: Project, open_context: OpenContext) -> dict[str, list[str]]:
    """Return each variant's tests that call `benchmark`, having run each once.

    A failing one raises InputError.
    """
    found, problems = dict[str, list[str]](), dict[str, list[str]]()
    with open_context() as context, contextlib.closing(WorkerPool(context)) as pool:
        for variant in project.campaign.variants:
            found[variant], timeout = [], project.campaign.measure.timeout
            try:
                pool.ready_worker(variant)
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
                        reason = f"{variant} skips {test}: {error}".splitlines()[0]
                        context.observer.note(project.masker.output(reason))
                    else:
                        problems.setdefault(f"{test} fails: {error}", []).append(variant)
            pool.stop_workers()
    if problems:
        raise _refusal(project, problems)
    return found
