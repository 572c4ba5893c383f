"""Run a backfill, from the name of a range to its stored result."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path

from benchseal.attempt.observer import Observer
from benchseal.backfill import commits, messages
from benchseal.backfill.records import Backfill, read_backfills, write_backfill
from benchseal.backfill.search import BackfillSearch
from benchseal.bisect.records import Question, RunRequest
from benchseal.bisect.run_cache import ProgressOnlyObserver, RunCache
from benchseal.bisect.run_results import OutOfBudgetError
from benchseal.bisect.template import CampaignTemplate, variant_name
from benchseal.config import shell
from benchseal.config.project import Project
from benchseal.errors import InputError
from benchseal.files import strict_json
from benchseal.machine import host
from benchseal.messages import Message
from benchseal.output.summaries import read_summaries
from benchseal.records import now
from benchseal.revisions import ancestry
from benchseal.revisions.git import Repository
from benchseal.runner import driver
from benchseal.runner.job import Job
from benchseal.schemas.result import Result
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store
from benchseal.text import count, file_name

_DEFAULT_BUDGET_SECONDS = 86_400.0


def backfill(
    revisions: str,
    template: CampaignTemplate,
    *,
    tags: bool = False,
    every: int | None = None,
    name: str | None = None,
    budget: float | None = None,
    store: str | Path | None = None,
    fresh: bool = False,
    extend: Backfill | None = None,
    observer: Observer | None = None,
    drive: Callable[[Job], Result] = driver.drive,
    invocation: str | None = None,
) -> Backfill:
    """Measure the range `OLD..NEW`, with both ends, and store its series under the campaign's name.

    It adds to the stored backfill of the same benchmark on this machine, whether that was stopped or covers
    another part of the history, unless `fresh` is set. With `extend` it adds to that one, whatever has
    changed since. `budget` is for this call alone. `drive` takes each run through its phases.
    """
    budget = _DEFAULT_BUDGET_SECONDS if budget is None else budget
    if not 0 < budget <= 1e9:
        raise InputError(f"The budget is {budget:g}. Give a number of seconds above 0.")
    if every is not None and every < 1:
        raise InputError(f"Every {every} commits is no spacing. Give a whole number from 1.")
    repository, observer, opened = Repository.around(template.root), observer or Observer(), open_store(store)
    old, new = commits.split_range(revisions)
    given, last = ancestry.range_ends(repository, old, new)
    if (first := ancestry.merge_base(repository, given, last) or given) != given:
        observer.show(
            Message("not-an-ancestor", good=old, bad=new, fork=variant_name(first)), is_warning=True
        )
    found = extend or _empty_backfill(template, name, first, last)
    quiet = ProgressOnlyObserver(observer)
    cache = RunCache(template, found.runs_name, opened, budget, quiet, drive, None, invocation)
    with cache.open(fresh=fresh or bool(extend)):
        if cache.changed_input:
            observer.note(f"Beginning again, since {cache.changed_input} has changed.")
        elif not (fresh or extend):
            found = _stored(opened, found)
        line = commits.commit_line(repository, first, last, found.commits, through_tags=tags)
        found = found.model_copy(update={"commits": line, "status": "incomplete"})
        began, cache.budget = found.spent_seconds - cache.spent, cache.spent + budget

        def save(state: Backfill) -> Backfill:
            return _save(opened, state.model_copy(update={"spent_seconds": round(began + cache.spent, 3)}))

        search, place_of = BackfillSearch(found, cache, repository, observer, save), found.places()
        wanted, tried = line[place_of[first] : place_of[last] + 1], search.tried()
        first_pass = commits.first_pass(wanted, tried, tags=tags, every=every)
        observer.note(f"Backfilling {count(len(wanted), 'commit')} of {found.name}")
        if tried:
            observer.show(Message("backfill-goes-on", commits=len(tried)))
        with contextlib.suppress(OutOfBudgetError):
            search.run(first_pass)
            return save(search.backfill.model_copy(update={"status": "complete"}))
        return save(search.backfill)


def _empty_backfill(template: CampaignTemplate, name: str | None, first: str, last: str) -> Backfill:
    """Validate the template, and return a backfill with nothing but its names.

    Two have the same `runs_name` exactly when one may add to the other.
    """
    request = RunRequest(role="point", commits=[last, first], question=Question())
    project = template.project("backfill" if name is None else name, request, 1000)
    benchmark = project.masked_campaign()
    benchmark["variants"] = benchmark["variants"][variant_name(last)] | {"rev": None}
    settings = project.masker.variables(project.overrides)
    variant = template.variant_name or _command_text(template, project)
    machine = project.campaign.machine or host.snapshot(None, None).hardware
    return Backfill(
        name=name or template.campaign_name or f"{Path(variant.split()[0]).name}-{_digest(variant)[:4]}",
        runs_name=f"backfill-{_digest([benchmark, template.campaign_name, variant, settings, machine])}",
        variant=variant,
        settings=settings,
    )


def _digest(value: object) -> str:
    return hashlib.sha256(strict_json(value).encode()).hexdigest()[:8]


def _command_text(template: CampaignTemplate, project: Project) -> str:
    command = template.variant["command"]
    return project.masker.text(command if isinstance(command, str) else shell.display(command))


def _stored(store: Store, empty: Backfill) -> Backfill:
    """Return the stored backfill of that name, if there is one.

    If it had finished, what it left unsettled gets another look.
    """
    stored = read_backfills(store, file_name(empty.name))
    found = next((each for each in stored if each.runs_name == empty.runs_name), empty)
    if found.status != "complete":
        return found
    return found.model_copy(
        update={"searched": [each for each in found.searched if each.outcome != "inconclusive"]}
    )


def _save(store: Store, found: Backfill) -> Backfill:
    """Word a backfill, and store it if it has any point."""
    changes = {
        "summary": messages.summary(found),
        "warnings": list(messages.caveats(found)),
        "updated_at": now(),
    }
    if found.series and not found.machine:  # named as a night's series name it
        [run] = read_summaries(store, found.runs_name, [found.series[0].points[0].run_id])
        changes["machine"] = run.machine or run.hardware or "unknown hardware"
    found = found.model_copy(update=changes)
    if found.series:
        write_backfill(store, found)
    return found
