"""Accept regressions: with a reason, or by a commit's `Benchseal-Accept: slowdown` trailer."""

from collections.abc import Sequence
from pathlib import Path

from benchseal.attempt.observer import Observer
from benchseal.core.study import AcceptedSlowdown
from benchseal.errors import InputError, text_of
from benchseal.history.acceptance_log import change_accepted
from benchseal.history.records import Acceptance, AcceptedStep, History, Regression, Step, by_cause
from benchseal.history.regressions import is_same_step
from benchseal.history.trailers import TrailerReader
from benchseal.history.trend import campaign_folder, read_history
from benchseal.masking import Masker
from benchseal.messages import join
from benchseal.records import Versioned, now
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store
from benchseal.text import abridged

_MOST_LISTED = 10


class AcceptResult(Versioned):
    """What `accept` changed."""

    name: str
    regressions: list[Regression]
    """The regressions that it changed, as they now are."""


def accept(
    name: str,
    reason: str | None,
    *,
    since: str | None = None,
    cases: Sequence[str] = (),
    metric: str | None = None,
    every: bool = False,
    store: str | Path | None = None,
) -> AcceptResult:
    """Accept the chosen open regressions of a campaign, or with no reason take their acceptance back.

    Raises InputError if the choice fits none, or fits those of several causes and `every` is not set.
    """
    opened = open_store(store)
    group, history = campaign_folder(opened, name), read_history(name, store)
    if reason is None:
        kind = "regression that was accepted with a reason"
        candidates = [each for each in history.regressions if each.status == "accepted" and _has_reason(each)]
    else:
        kind, candidates = "open regression", [each for each in history.regressions if each.is_open]
    if not candidates:
        raise InputError(f"{history.name} has no {kind}. See: benchseal history")
    chosen = [each for each in candidates if _is_chosen(each.step, since, cases, metric)]
    if not chosen:
        raise InputError(f"No {kind} of {history.name} fits that choice. It has these:", _choices(candidates))
    if len(by_cause(chosen)) > 1 and not every:
        raise InputError(
            "These regressions began at different times. Choose one with --since, or give --all:",
            _choices(chosen),
        )
    added = []
    if reason is not None:
        acceptance = Acceptance(reason=Masker.for_commands([reason]).text(reason), accepted_at=now())
        added = [AcceptedStep(step=each.step, acceptance=acceptance) for each in chosen]
    change_accepted(opened, group, lambda known: _without(known, history, chosen) + added)
    steps = [each.step for each in chosen]
    changed = [each for each in read_history(name, store).regressions if each.step in steps]
    return AcceptResult(name=history.name, regressions=changed)


def _has_reason(regression: Regression) -> bool:
    return bool(regression.acceptance and regression.acceptance.reason)


def _names(step: Step) -> list[str]:
    """Return what `--since` may call a step, best first: its commit, the end of its range, or its run."""
    return list(
        filter(None, [*step.culprits, (step.commit_range or "").partition("..")[2], step.first_new_run])
    )


def _is_chosen(step: Step, since: str | None, cases: Sequence[str], metric: str | None) -> bool:
    end = (since or "").rpartition("..")[2]
    return (
        any(name.startswith(end) or end.startswith(name) for name in _names(step))
        and _names_case(cases, step)
        and metric in (None, step.subject.metric)
    )


def _names_case(words: Sequence[str], step: Step) -> bool:
    """Whether these words name a step's case. No words name every case."""
    return AcceptedSlowdown(step.subject.variant, "", words).covers(step.subject.case)


def _choices(regressions: Sequence[Regression]) -> list[str]:
    lines = [
        f"--since {name[:12] if name.isalnum() else name}: {each.message}"
        for each in regressions
        for name in _names(each.step)[:1]
    ]
    return abridged(lines, _MOST_LISTED)


def _without(
    known: Sequence[AcceptedStep], history: History, gone: Sequence[Regression]
) -> list[AcceptedStep]:
    """Return the accepted steps that are none of these regressions."""
    pairs = [(history.series_of(each.step), each.step) for each in gone]
    return [each for each in known if not any(is_same_step(*pair, each.step) for pair in pairs)]


def apply_trailers(store: Store, group: str, folder: Path, observer: Observer) -> History:
    """Record which regressions the trailers in the repository around `folder` accept, and return the history.

    They are kept in the store, since pages are made where there is no repository.
    """
    history = read_history(group, store.location)
    trailers = TrailerReader(history, folder)
    changed, added, failure = [], [], None
    for each in history.regressions:
        if each.status == "mended" or _has_reason(each):
            continue
        try:
            commit = trailers.accepting_commit(each.step)
        except InputError as error:
            failure = error
            continue
        if commit != (each.acceptance and each.acceptance.commit):
            changed.append(each)
            if commit:
                added.append(
                    AcceptedStep(step=each.step, acceptance=Acceptance(commit=commit, accepted_at=now()))
                )
    if failure:
        advice = (
            "A regression's commits cannot be read, so no trailer can accept it. A shallow clone lacks them. "
        )
        observer.show(join(advice, text_of(failure)), is_warning=True)
    if not changed:
        return history
    change_accepted(store, group, lambda known: _without(known, history, changed) + added)
    return read_history(group, store.location)
