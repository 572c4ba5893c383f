"""Read what a finished run says about its commits."""

import math
from collections.abc import Collection, Iterator, Sequence

from benchseal.bisect.posterior import MeasuredCosts
from benchseal.bisect.records import Question, RunOutcome, RunRequest, SkippedCommit
from benchseal.bisect.template import variant_name
from benchseal.core.fairness import UNFAIR
from benchseal.core.plan import FEWEST_BLOCKS
from benchseal.core.trials import Trial
from benchseal.errors import BudgetError, BuildError, OperationError, UnfairError
from benchseal.output.messages.wording import DISQUALIFYING
from benchseal.runner.job import Job
from benchseal.schemas.manifest import Manifest
from benchseal.schemas.result import Comparison, Estimate, Result
from benchseal.store.reader import RunReader
from benchseal.text import scalar

# The average width, in standard errors, of an interval that spans both replicates' intervals.
INTERVAL_WIDTH_IN_ERRORS = 8


class OutOfBudgetError(OperationError):
    """What is left of the budget does not hold the next run."""


def read_outcome(request: RunRequest, job: Job, result: Result) -> RunOutcome:
    """Return the comparisons, faults and timeouts of a run's commits.

    Raises OutOfBudgetError if the run lacked time, UnfairError if the ends cannot be compared fairly, and
    OperationError for any other failure that is no commit's fault.
    """
    run, reader = job.run, RunReader(job.run.folder)
    at_fault = job.failure.variants if isinstance(job.failure, OperationError) else frozenset()
    commit_of = {variant_name(each): each for each in request.commits}
    trials = [trial for attempt in reader.attempts for trial in attempt.trials]
    failed = list(_failed_trials(reader, at_fault))
    first_metric = next(iter(reader.study.scales))
    is_timed = (request.question.metric or first_metric) != "peak_rss"
    slow = [trial for trial in failed if trial.status == "timeout" and is_timed]
    faults = {
        each.variant: (str(each.status), each.error or "")
        for each in failed
        if not (is_timed and each.status == "timeout")
    }
    # A backfill goes on with the other cases, where a check fails for only some.
    by_case = request.role == "point" and result.status == "complete"
    if unfair := [each for each in result.failed_checks if not (by_case and each.case)]:
        if request.role == "ends":
            raise UnfairError(f"The {unfair[0].check} check failed. {unfair[0].reason}")
        faults |= {each.variant: (UNFAIR, each.reason) for each in unfair}
    elif result.status != "complete" and not failed:
        message = result.error_text or result.summary
        if isinstance(job.failure, BudgetError):
            raise OutOfBudgetError(message)
        if not at_fault or at_fault == commit_of.keys():
            raise OperationError(message)
        code = "build" if isinstance(job.failure, BuildError) else "cannot-run"
        faults = {name: (code, str(message)) for name in commit_of if name in at_fault}
    every = [_with_figures(row) for row in result.comparisons] if result.status == "complete" else []
    rows = _rows_for(request.question, every)
    for row in rows:
        if row.reason_code in (*DISQUALIFYING, "missing") and not (failed or row.reason_code == UNFAIR):
            faults[row.variant] = (row.reason_code, row.reason)
    sound = [
        row
        for row in every
        if len(row.replicates) == 2 and row.reason_code not in DISQUALIFYING
        if row.variant not in faults and row.baseline not in faults
    ]
    usable = [row for row in rows if row in sound]
    start = _worker_start_seconds(result) if reader.study.resident else 0
    return RunOutcome(
        order=request,
        run_id=run.id,
        path=run.location,
        comparisons={commit_of[row.variant]: row for row in usable},
        rows=sound,
        baseline_figures=[each for each in result.measurements if each.variant == reader.study.baseline],
        faults=[
            SkippedCommit(commit=commit_of[name], reason_code=code, reason=why)
            for name, (code, why) in faults.items()
        ],
        timed_out={commit_of[trial.variant]: trial.case for trial in slow if trial.variant not in faults},
        longest={commit_of[name]: max(seconds, start) for name, seconds in _longest_trials(trials).items()},
        first_metric=first_metric,
        seconds=result.budget.spent_seconds,
        layout_luck=any(_may_have_layout_bias(reader, row) for row in usable),
        explanations=result.explanations,
        fairness=result.fairness,
        warnings=result.warnings,
    )


def _with_figures(row: Comparison) -> Comparison:
    """Give a benchmark that was not measured, since nothing in it changed, a speedup of exactly 1."""
    if row.verdict != "unchanged":
        return row
    exact = {"speedup": 1.0, "low": 1.0, "high": 1.0, "mean_ratio": 1.0}
    replicates = dict.fromkeys("ab", Estimate.model_validate({**exact, "blocks": FEWEST_BLOCKS}))
    return row.model_copy(update={**exact, "verdict": "equivalent", "replicates": replicates})


def _failed_trials(reader: RunReader, at_fault: Collection[str]) -> Iterator[Trial]:
    """Yield the failed trials, except those of a configuration that the pilot dropped for another."""
    is_tuned = bool(reader.pilot and reader.pilot.tuning)
    for attempt in reader.attempts:
        for trial in attempt.trials:
            was_dropped = is_tuned and attempt.entry.phase == "pilot" and trial.variant not in at_fault
            if trial.status != "ok" and not was_dropped:
                yield trial


def _worker_start_seconds(result: Result) -> float:
    """Return an upper bound on the seconds that a worker of a functions run needs to start.

    A timeout also covers a process's imports and first call, which every set repeats.
    """
    replicates = (each.charged_seconds for each in result.attempts if each.phase.startswith("measurement"))
    return max(replicates, default=0) / FEWEST_BLOCKS


def _longest_trials(trials: Sequence[Trial]) -> dict[str, float]:
    """Return each variant's slowest successful trial, in seconds."""
    longest: dict[str, float] = {}
    for trial in trials:
        if trial.status == "ok" and trial.wall:
            longest[trial.variant] = max(longest.get(trial.variant, 0), trial.wall)
    return longest


def _rows_for(question: Question, comparisons: Sequence[Comparison]) -> list[Comparison]:
    """Return each variant's row for the question's case and metric.

    Where several cases or metrics fit, it picks the one that changed most.
    """
    fitting = [
        row
        for row in comparisons
        if question.metric in (None, row.metric)
        if all(
            key in row.case and scalar(row.case[key]) == scalar(value) for key, value in question.case.items()
        )
    ]
    chosen = max(fitting, key=_priority, default=None)
    return [row for row in fitting if chosen and (row.case, row.metric) == (chosen.case, chosen.metric)]


def _priority(row: Comparison) -> tuple[bool, int, float]:
    """Return a sort key that ranks a loss above a gain, and an open result above an equivalent one."""
    rank = ("equivalent", "inconclusive", "faster", "slower").index(row.verdict)
    return row.speedup is not None, rank, abs(math.log(row.speedup or 1))


def _may_have_layout_bias(reader: RunReader, row: Comparison) -> bool:
    """Whether code layout may bias a comparison: differing machine code was timed in one layout only.

    Where the pilot could not see which files were timed, any command may make or run machine code.
    """
    is_exact = row.unit == "B" or row.reason_code == "unchanged" or reader.study.scales[row.metric].exact
    if row.layouts or is_exact:
        return False
    campaign, (digests, observed) = reader.campaign, Manifest.read(reader.data)
    if observed is None or observed.unobserved:
        return campaign.kind.runs_commands or bool(campaign.setting(row.variant, "build"))
    ours, theirs = (
        sorted(digests.get(name, name) for name in observed.native.get(each, ()))
        for each in (row.baseline, row.variant)
    )
    return ours != theirs


def measured_costs(outcome: RunOutcome, place_of: dict[str, int]) -> MeasuredCosts | None:
    """Return the commits' costs in each replicate, as logarithms above the baseline's."""
    if not (rows := list(outcome.comparisons.values())):
        return None
    replicates = [
        [0.0, *(-math.log(row.replicates[name].speedup) for row in rows)] for name in rows[0].replicates
    ]
    low, high = rows[0].low, rows[0].high
    return MeasuredCosts(
        [place_of[each] for each in (outcome.order.commits[0], *outcome.comparisons)],
        replicates,
        min(each.blocks for row in rows for each in row.replicates.values()),
        math.log(high / low) / INTERVAL_WIDTH_IN_ERRORS
        if low and high and outcome.order.role != "probe"
        else None,
    )


def sign(row: Comparison) -> int:
    """Return 1 for a loss, -1 for a gain, and 0 where the run shows neither."""
    return {"slower": 1, "faster": -1}.get(row.verdict, 0)


def likely_sign(row: Comparison, margin: float) -> int:
    """Like `sign`, but also count a sure difference that is probably beyond the margin.

    That is enough to start a search.
    """
    if row.verdict != "inconclusive" or row.reason_code in DISQUALIFYING or not (row.low and row.high):
        return sign(row)
    beyond = abs(math.log(row.speedup or 1)) > math.log1p(margin)
    if beyond and row.high < 1:
        return 1
    if beyond and row.low > 1:
        return -1
    return 0
