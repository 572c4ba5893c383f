"""A whole bisection, from the names of two revisions to its record."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

from benchseal.attempt.observer import Observer
from benchseal.bisect import messages
from benchseal.bisect.records import Bisection, Order, Question, Taken
from benchseal.bisect.run_cache import RunCache
from benchseal.bisect.run_results import OutOfBudgetError
from benchseal.bisect.search import CommitSearch, Findings, change
from benchseal.bisect.template import Template
from benchseal.bisect.template import variant_name as short
from benchseal.errors import InputError, OperationError
from benchseal.output.messages import wording
from benchseal.output.result import BudgetUse, Comparison, Result
from benchseal.records import Caveat
from benchseal.revisions import ancestry
from benchseal.revisions.git import Repository
from benchseal.runner import driver
from benchseal.runner.job import Job
from benchseal.store.lookup import open_store
from benchseal.text import count

_UNBOUNDED = 86_400.0  # without a budget, no command is too slow
# Of the ends' warnings, those that cast doubt on the whole bisection.
MIXUPS = {"revisions-unused", "shared-program", "inputs-differ", "borrowed-module", "empty-submodule"}


def bisect(
    good: str,
    bad: str,
    template: Template,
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
    budget = _UNBOUNDED if budget is None else budget
    if not 0 < budget <= 1e9:
        raise InputError(f"The budget is {budget:g}. Give a number of seconds above 0.")
    repository, observer = Repository.around(template.root), observer or Observer()
    given, last = ancestry.ends(repository, good, bad)
    first, question = ancestry.fork(repository, given, last) or given, question or Question()
    name = template.name(Order(role="ends", commits=[first, last], question=question))
    line, warnings = ancestry.line(repository, first, last), []
    if first != given:
        message = (
            f"{good} is not an ancestor of {bad}, so the search began where they part, at {short(first)}. "
            f"What only {good} has was not measured. To search that: benchseal bisect {short(first)} {good} …"
        )
        warnings.append(Caveat(code="not-an-ancestor", message=message))
    lab = RunCache(template, name, open_store(store), budget, observer, drive, sign, invocation)
    hunt, found = CommitSearch(lab, repository, question), Findings()
    with lab.opened(fresh=fresh):
        what = f"{template.title} over " if template.title else ""
        observer.note(f"Bisecting {what}{count(len(line) - 1, 'commit')}, as {name}")
        try:
            ends, direction = hunt.ends(first, last)
        except OutOfBudgetError:
            ends, direction, hunt.out_of_budget = None, 0, True
        if ends and not (direction or ends.comparisons):
            lab.finish()  # so that what the user mends is measured again
            raise OperationError(_unusable(ends, {first: good, last: bad}))
        if direction and ends_only:
            found = Findings(range=hunt.range(line, (0, len(line) - 1), "not-searched"))
        elif direction and ends:
            found = hunt.search(line, ends)
        if not hunt.out_of_budget:
            lab.finish()
    row = ends.comparisons.get(last) if ends else None
    reason_code, summary = _outcome(found, row, direction, f"{good} and {bad}")
    skipped = {each.commit: each for taken in lab.used for each in taken.faults}
    return Bisection(
        name=name,
        status="found" if found.culprits else "range" if found.range else "none",
        reason_code=reason_code,
        summary=summary,
        good=first,
        bad=last,
        commits=len(line) - 1,
        case=hunt.question.case,
        metric=hunt.question.metric,
        unit=row.unit if row else "",
        direction=None if not direction else "regression" if direction > 0 else "improvement",
        ends=ends and change(ends),
        culprits=found.culprits,
        range=found.range,
        skipped=[each for each in skipped.values() if each.commit not in (first, last)],
        points=found.points,
        runs=[each.run_id for each in lab.used if each.run_id],
        budget=BudgetUse(total_seconds=budget, spent_seconds=round(lab.spent, 3)),
        warnings=[*warnings, *(_caveats(ends, row, found, hunt.out_of_budget) if ends else ())],
    )


def _unusable(ends: Taken, names: dict[str, str]) -> str:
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
    word = messages.of_direction(sign, row.unit if row else "")
    if found.culprits:
        said = [messages.of_culprit(each, word) for each in found.culprits]
        return "confirmed", " ".join(
            said + ([messages.of_range(found.range, "More lies")] if found.range else [])
        )
    if found.range:
        return found.range.reason_code, messages.of_range(found.range, f"It got {word} somewhere")
    if row is None:
        return "budget", f"The budget ran out before {both} were compared. Run it again with a larger one."
    if row.verdict == "equivalent":
        return "equivalent", f"{both} are equivalent, at {wording.speedup(row)}. No commit is named."
    return "inconclusive", (
        f"{both} could not be told apart, at {wording.speedup(row)}: {row.reason}. No commit is named."
    )


def _caveats(ends: Taken, row: Comparison | None, found: Findings, out_of_budget: bool) -> Iterator[Caveat]:
    yield from (each for each in ends.warnings if each.code in MIXUPS or not (found.culprits or found.range))
    if found.culprits and out_of_budget:
        yield Caveat(code="cut-short", message=f"There may be other steps. {messages.OBSTACLES['budget']}")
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
            yield Caveat(
                code="partly-explained",
                message=f"The ends differ by {wording.speedup(row)}, and what is named comes to "
                f"{wording.ratio(named)}×. The rest came by degrees, or in steps that are small "
                "or go the other way.",
            )
