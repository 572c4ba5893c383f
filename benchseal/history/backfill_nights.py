"""Continue a campaign's backfill to the commits of its first nights.

The nights' own test needs a few nights before a step. Until it has those, each night's commit is also
measured beside the backfill's reference, so that no step falls between the two parts of the series.
"""

from collections.abc import Iterator, Sequence

from benchseal.backfill import driver
from benchseal.backfill.commits import is_ancestor
from benchseal.backfill.records import Backfill, read_backfills
from benchseal.bisect.template import CampaignTemplate, variant_name
from benchseal.core.fairness import Check
from benchseal.errors import BenchsealError, text_of
from benchseal.history.change_points import LEAST_NIGHTS
from benchseal.history.commit_checks import CommitChecker
from benchseal.history.exclusions import read_runs
from benchseal.history.records import CONFIRMS_LABEL, Step
from benchseal.history.series import measured_commit
from benchseal.history.trend import read_history
from benchseal.messages import Message, Text
from benchseal.output.summaries import Summary
from benchseal.revisions.git import Repository
from benchseal.store.run import Run


def continue_backfills(checker: CommitChecker, run: Run, accept: Sequence[Check]) -> list[Step]:
    """Extend the backfills that a night's run continues, and return the steps that this finds.

    It spends the checker's budget. A failure is a warning, since the night's own figures stand.
    """
    added: set[str] = set()  # the commits that are new to a backfill
    for backfill, commit in _behind(run):
        last = backfill.commits[-1].commit
        try:
            template = CampaignTemplate.from_campaign(checker.file, {}, backfill.variant).accepting(accept)
            if not is_ancestor(Repository.around(template.root), last, commit):
                continue
            found = driver.backfill(
                f"{last}..{commit}",
                template,
                extend=backfill,
                budget=max(checker.seconds, 1e-3),
                store=checker.store,
                observer=checker.observer,
                drive=checker.drive,
            )
        except (BenchsealError, OSError) as error:
            _warn(checker, backfill, text_of(error))
            continue
        if found.status != "complete":
            _warn(checker, backfill, "the night's budget for bisecting ran out.")
        checker.seconds -= found.spent_seconds - backfill.spent_seconds
        added.update(map(variant_name, found.places().keys() - backfill.places().keys()))
    series = read_history(run.group, checker.store).series if added else []
    return [
        step
        for each in series
        for step in each.steps
        if step.backfill and (step.commit_range or "").partition("..")[2] in added
    ]


def _warn(checker: CommitChecker, backfill: Backfill, cause: Text) -> None:
    last = variant_name(backfill.commits[-1].commit)
    message = Message("backfill-not-continued", variant=backfill.variant, last=last, cause=cause)
    checker.observer.show(message, is_warning=True)


def _behind(run: Run) -> Iterator[tuple[Backfill, str]]:
    """Yield each variant's newest backfill that too few nights lie within, with the run's commit."""
    if not (backfills := read_backfills(run.store, run.group)):
        return
    runs = [each for each in read_runs(run.store, run.group) if CONFIRMS_LABEL not in each.labels]
    tonight = next(each for each in runs if each.run_id == run.id)
    newest = {each.variant: each for each in reversed(backfills) if _continues(tonight, each)}
    for variant, backfill in newest.items():
        covered, (commit, _) = backfill.places(), measured_commit(tonight, variant)
        nights = sum(
            _continues(each, backfill) and measured_commit(each, variant).commit in covered for each in runs
        )
        if commit and commit not in covered and nights < LEAST_NIGHTS:
            yield backfill, commit


def _continues(run: Summary, backfill: Backfill) -> bool:
    """Whether a run's figures go in the backfill's series."""
    place = (run.machine or run.hardware, run.overrides)
    has_variant = any(each.variant == backfill.variant for each in run.measurements)
    return run.status == "complete" and has_variant and place == (backfill.machine, backfill.settings)
