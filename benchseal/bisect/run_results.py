"""From a finished run to what it says of its commits."""

import math
from collections.abc import Collection, Iterator, Sequence

from benchseal.bisect.posterior import CommitCost
from benchseal.bisect.records import Order, Question, Skipped, Taken
from benchseal.bisect.template import variant_name
from benchseal.core.plan import FEWEST_BLOCKS
from benchseal.core.trials import Trial
from benchseal.errors import BudgetError, BuildError, OperationError
from benchseal.output.messages.wording import DISQUALIFYING
from benchseal.output.result import Comparison, Result
from benchseal.runner.job import Job
from benchseal.schemas.manifest import Manifest
from benchseal.store.reader import RunReader
from benchseal.text import scalar

_ERRORS_IN_A_HULL = 8  # the two replicates' intervals, and the gap between them, on average


class OutOfBudgetError(OperationError):
    """What is left of the budget does not hold the next run."""


def read(order: Order, job: Job, result: Result) -> Taken:
    """Raises OperationError for a failure that is no commit's fault."""
    run, contents = job.run, RunReader(job.run.folder)
    at_fault = job.failure.variants if isinstance(job.failure, OperationError) else frozenset()
    commit_of = {variant_name(each): each for each in order.commits}
    trials = [trial for attempt in contents.attempts for trial in attempt.trials]
    failed = list(_failures(contents, at_fault))
    first_metric = next(iter(contents.campaign.scales()))
    is_timed = (order.question.metric or first_metric) != "peak_rss"
    slow = [trial for trial in failed if trial.status == "timeout" and is_timed]
    faults = {
        each.variant: (str(each.status), each.error or "")
        for each in failed
        if not (is_timed and each.status == "timeout")
    }
    if result.status != "complete" and not failed:
        message = result.error or result.summary
        if isinstance(job.failure, BudgetError):
            raise OutOfBudgetError(message)
        if not at_fault or at_fault == commit_of.keys():
            raise OperationError(message)
        code = "build" if isinstance(job.failure, BuildError) else "cannot-run"
        faults = {name: (code, message) for name in commit_of if name in at_fault}
    rows = _about(order.question, result.comparisons) if result.status == "complete" else []
    for row in rows:
        if row.reason_code in (*DISQUALIFYING, "missing") and not failed:
            faults[row.variant] = (row.reason_code, row.reason)
    usable = [
        row
        for row in rows
        if len(row.replicates) == 2 and row.variant not in faults and row.baseline not in faults
    ]
    start = _start_of_functions(result) if contents.campaign.kind == "functions" else 0
    return Taken(
        order=order,
        run_id=run.id,
        path=run.location,
        comparisons={commit_of[row.variant]: row for row in usable},
        faults=[
            Skipped(commit=commit_of[name], reason_code=code, reason=why)
            for name, (code, why) in faults.items()
        ],
        timed_out={commit_of[trial.variant]: trial.case for trial in slow if trial.variant not in faults},
        longest={commit_of[name]: max(seconds, start) for name, seconds in _longest(trials).items()},
        first_metric=first_metric,
        seconds=result.budget.spent_seconds,
        layout_luck=any(_is_lucky(contents, row) for row in usable),
        explanations=result.explanations,
        warnings=result.warnings,
    )


def _failures(contents: RunReader, at_fault: Collection[str]) -> Iterator[Trial]:
    """Without those of a configuration that gave way to another in the pilot."""
    is_tuned = bool(contents.pilot and contents.pilot.tuning)
    for attempt in contents.attempts:
        for trial in attempt.trials:
            gave_way = is_tuned and attempt.entry.phase == "pilot" and trial.variant not in at_fault
            if trial.status != "ok" and not gave_way:
                yield trial


def _start_of_functions(result: Result) -> float:
    """At most. A timeout also covers a process's imports and first call, which every set repeats."""
    replicates = (each.charged_seconds for each in result.attempts if each.phase.startswith("measurement"))
    return max(replicates, default=0) / FEWEST_BLOCKS


def _longest(trials: Sequence[Trial]) -> dict[str, float]:
    longest: dict[str, float] = {}
    for trial in trials:
        if trial.status == "ok" and trial.wall:
            longest[trial.variant] = max(longest.get(trial.variant, 0), trial.wall)
    return longest


def _about(question: Question, comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Each variant's row on the question's subject. Of several that fit, the one that changed most."""
    fitting = [
        row
        for row in comparisons
        if question.metric in (None, row.metric)
        if all(
            key in row.case and scalar(row.case[key]) == scalar(value) for key, value in question.case.items()
        )
    ]
    chosen = max(fitting, key=_interest, default=None)
    return [row for row in fitting if chosen and (row.case, row.metric) == (chosen.case, chosen.metric)]


def _interest(row: Comparison) -> tuple[bool, int, float]:
    """A loss comes before a gain, and what is still open before what is equivalent."""
    rank = ("equivalent", "inconclusive", "faster", "slower").index(row.verdict)
    return row.speedup is not None, rank, abs(math.log(row.speedup or 1))


def _is_lucky(contents: RunReader, row: Comparison) -> bool:
    """Where the pilot could not see which files were timed, any command may make or run machine code."""
    campaign, (digests, observed) = contents.campaign, Manifest.read(contents.data)
    if row.layouts or row.unit == "B" or campaign.scales()[row.metric].exact:
        return False
    if observed is None or observed.unobserved:
        return campaign.kind == "commands" or bool(campaign.setting(row.variant, "build"))
    ours, theirs = (
        sorted(digests.get(name, name) for name in observed.native.get(each, ()))
        for each in (row.baseline, row.variant)
    )
    return ours != theirs


def levels(taken: Taken, place_of: dict[str, int]) -> CommitCost | None:
    """Costs as logarithms above the baseline's, in each replicate."""
    if not (rows := list(taken.comparisons.values())):
        return None
    replicates = [
        [0.0, *(-math.log(row.replicates[name].speedup) for row in rows)] for name in rows[0].replicates
    ]
    low, high = rows[0].low, rows[0].high
    return CommitCost(
        [place_of[each] for each in (taken.order.commits[0], *taken.comparisons)],
        replicates,
        min(each.blocks for row in rows for each in row.replicates.values()),
        math.log(high / low) / _ERRORS_IN_A_HULL if low and high and taken.order.role != "probe" else None,
    )


def sign(row: Comparison) -> int:
    """1 for a loss, -1 for a gain, and 0 where the run shows neither."""
    return {"slower": 1, "faster": -1}.get(row.verdict, 0)


def leaning(row: Comparison, margin: float) -> int:
    """As `sign`, but enough for a search: surely a difference, and probably one beyond the margin."""
    if row.verdict != "inconclusive" or row.reason_code in DISQUALIFYING or not (row.low and row.high):
        return sign(row)
    beyond = abs(math.log(row.speedup or 1)) > math.log1p(margin)
    return beyond * ((row.high < 1) - (row.low > 1))
