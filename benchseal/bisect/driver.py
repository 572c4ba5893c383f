"""Run a bisection, from the names of two revisions to its result."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

from benchseal.attempt.observer import Observer
from benchseal.bisect import messages
from benchseal.bisect.records import Bisection, Question, RunOutcome, RunRequest
from benchseal.bisect.run_cache import RunCache
from benchseal.bisect.run_results import OutOfBudgetError
from benchseal.bisect.search import CommitSearch, Findings, measured_change
from benchseal.bisect.template import CampaignTemplate
from benchseal.bisect.template import variant_name as short
from benchseal.errors import InputError, OperationError
from benchseal.messages import Message
from benchseal.output.messages import wording
from benchseal.records import Caveat
from benchseal.revisions import ancestry
from benchseal.revisions.git import Repository
from benchseal.runner import driver
from benchseal.runner.job import Job
from benchseal.schemas.result import BudgetUse, Comparison, Result
from benchseal.store.lookup import open_store
from benchseal.text import count

_DEFAULT_BUDGET_SECONDS = 86_400.0  # so large that no command is too slow for it
# Warnings that the ends may not have been built whole, which cast doubt on the whole bisection.
ISOLATION_WARNINGS = {"empty-submodule"}


def bisect(
    good: str,
    bad: str,
    template: CampaignTemplate,
    *,
    question: Question | None = None,
    budget: float | None = None,
    store: str | Path | None = None,
    fresh: bool = False,
    ends_only: bool = False,
    sign: str | Path | None = None,
    observer: Observer | None = None,
    drive: Callable[[Job], Result] = driver.drive,
    invocation: str | None = None,
) -> Bisection:
    """Find the commits after `good`, up to and with `bad`, that changed the speed.

    It goes on from an earlier call that did not finish. `drive` takes each run through its phases. With
    `ends_only` nothing is searched, and ends that differ give their whole range.
    """
    budget = _DEFAULT_BUDGET_SECONDS if budget is None else budget
    if not 0 < budget <= 1e9:
        raise InputError(f"The budget is {budget:g}. Give a number of seconds above 0.")
    repository, observer = Repository.around(template.root), observer or Observer()
    given, last = ancestry.range_ends(repository, good, bad)
    first, question = ancestry.merge_base(repository, given, last) or given, question or Question()
    name = template.bisection_name(RunRequest(role="ends", commits=[first, last], question=question))
    line, warnings = ancestry.commit_chain(repository, first, last), []
    if first != given:
        message = Message("not-an-ancestor", good=good, bad=bad, fork=short(first))
        warnings.append(Caveat.of(message))
    cache = RunCache(template, name, open_store(store), budget, observer, drive, sign, invocation)
    search, found = CommitSearch(cache, repository, question), Findings()
    with cache.open(fresh=fresh):
        what = f"{template.variant_name} of {template.campaign_name} over " if template.campaign_name else ""
        observer.note(f"Bisecting {what}{count(len(line) - 1, 'commit')}, as {name}")
        try:
            ends, direction = search.compare_ends(first, last)
        except OutOfBudgetError:
            ends, direction, search.out_of_budget = None, 0, True
        if ends and not (direction or ends.comparisons):
            cache.finish()  # so that what the user mends is measured again
            raise OperationError(_unusable_ends_message(ends, {first: good, last: bad}))
        if direction and ends_only:
            found = Findings(range=search.commit_range(line, (0, len(line) - 1), "not-searched"))
        elif direction and ends:
            found = search.find_culprits(line, ends)
        if not search.out_of_budget:
            cache.finish()
    row = ends.comparisons.get(last) if ends else None
    reason_code, summary = _outcome(found, row, direction, f"{good} and {bad}")
    skipped = {each.commit: each for outcome in cache.used for each in outcome.faults}
    if ends:
        warnings.extend(_caveats(ends, row, found, search.out_of_budget))
    return Bisection(
        name=name,
        status="found" if found.culprits else "range" if found.range else "none",
        reason_code=reason_code,
        summary=summary,
        good=first,
        bad=last,
        commits=len(line) - 1,
        case=search.question.case,
        metric=search.question.metric,
        unit=row.unit if row else "",
        direction=None if not direction else "regression" if direction > 0 else "improvement",
        ends=ends and measured_change(ends),
        culprits=found.culprits,
        range=found.range,
        skipped=[each for each in skipped.values() if each.commit not in (first, last)],
        points=found.points,
        runs=[each.run_id for each in cache.used if each.run_id],
        budget=BudgetUse(total_seconds=budget, spent_seconds=round(cache.spent, 3)),
        warnings=warnings,
    )


def _unusable_ends_message(ends: RunOutcome, names: dict[str, str]) -> str:
    """Return the error message for two ends that could not be compared."""
    if ends.faults:
        fault = ends.faults[0]
        return (
            f"{names[fault.commit]} cannot be measured, so there is nothing to search for: {fault.reason}\n"
            "Mend the command or the build, or choose an end that works."
        )
    if ends.timed_out:
        return (
            f"{' and '.join(names[each] for each in ends.timed_out)} timed out, and neither end ran well "
            "within the timeout. Raise it."
        )
    return f"The ends could not be compared. See why: benchseal show {ends.run_id}"


def _outcome(found: Findings, row: Comparison | None, sign: int, both: str) -> tuple[str, str]:
    """Return the bisection's reason code and summary."""
    word = messages.direction_word(sign, row.unit if row else "")
    if found.culprits:
        sentences = [messages.describe_culprit(each, row.unit if row else "") for each in found.culprits]
        if found.range:
            sentences.append(messages.describe_range(found.range, "More lies"))
        return "confirmed", " ".join(sentences)
    if found.range:
        return found.range.reason_code, messages.describe_range(found.range, f"It got {word} somewhere")
    if row is None:
        return "budget", f"The budget ran out before {both} were compared. Run it again with a larger one."
    if row.verdict == "equivalent":
        return "equivalent", f"{both} are equivalent, at {wording.change(row)}. No commit is named."
    return "inconclusive", (f"{both} could not be told apart: {row.reason}. No commit is named.")


def _caveats(
    ends: RunOutcome, row: Comparison | None, found: Findings, out_of_budget: bool
) -> Iterator[Caveat]:
    """Yield the ends' relevant warnings, and say if the culprits may not explain the whole change."""
    yield from (
        each
        for each in ends.warnings
        if each.code in ISOLATION_WARNINGS or not (found.culprits or found.range)
    )
    if found.culprits and out_of_budget:
        yield Caveat.of(Message("cut-short.bisection", obstacle=messages.OBSTACLES["budget"]))
    intervals = [(each.low, each.high) for each in found.culprits if each.low and each.high]
    if (
        row
        and row.low
        and row.high
        and intervals
        and len(intervals) == len(found.culprits)
        and not found.range
    ):
        low, high = map(math.prod, zip(*intervals, strict=True))
        if high < row.low or low > row.high:
            named = math.prod(each.speedup or 1 for each in found.culprits)
            yield Caveat.of(
                Message(
                    "partly-explained",
                    speedup=wording.change(row),
                    explained=wording.change_of(named, unit=row.unit),
                )
            )
