"""Decide which commit's `Benchseal-Accept: slowdown` trailer accepts a regression."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchseal.core.claims import loss_is_slowdown
from benchseal.core.study import AcceptedSlowdown
from benchseal.fairness.trailers import read_trailers
from benchseal.history.records import History, Step
from benchseal.revisions.git import Repository, fields

_PROSE = (".md", ".rst")


class _Landed(NamedTuple):
    """A trailer, and how it reached the measured branch."""

    slowdown: AcceptedSlowdown
    landing: str  # its own commit, or the merge that brought it
    has_code: bool  # whether the landing changed anything but prose


class TrailerReader:
    """Finds the trailers that accept a history's regressions. Its methods raise InputError if git fails."""

    def __init__(self, history: History, folder: Path) -> None:
        self._history, self._folder = history, folder
        self._trailers = cache(self._read)

    def accepting_commit(self, step: Step) -> str | None:
        """Return the commit whose trailer accepts a step.

        A trailer that comes with code speaks of that code. One that comes without speaks of what went before,
        unless it lies in the range of another regression that it names.
        """
        if not self._is_slowdown(step):
            return None
        own = self._naming(step)
        if found := next((each for each in own if self._covers_culprits(each, step)), None):
            return found.slowdown.commit
        later = [each for each in self._naming(step, until_now=True) if not each.has_code]
        others = self._history.regressions if later else []
        taken = {each.slowdown.commit for other in others for each in self._naming(other.step)}
        return next((each.slowdown.commit for each in later if each.slowdown.commit not in taken), None)

    def _is_slowdown(self, step: Step) -> bool:
        """Whether a step's metric is a cost or a rate. A series of speedups has no unit of its own."""
        subjects = (each.subject for each in self._history.series if not each.subject.baseline)
        own = next((each for each in subjects if each.metric == step.subject.metric), step.subject)
        return loss_is_slowdown(own.better, own.unit)

    def _naming(self, step: Step, *, until_now: bool = False) -> list[_Landed]:
        """Return the trailers that name a step's case, in its range or from there on."""
        series = self._history.series_of(step)
        old, new = series.ends(step)
        first, last = series.points[old].commit, series.points[-1 if until_now else new].commit
        if not first or not last or first == last:
            return []
        return [each for each in self._trailers(first, last) if each.slowdown.covers(step.subject.case)]

    def _covers_culprits(self, trailer: _Landed, step: Step) -> bool:
        """Whether a trailer came with each of a step's culprits, or without code after them."""
        since = f"{trailer.landing}^..{trailer.landing}" if trailer.has_code else trailer.landing
        return not step.culprits or set(step.culprits) <= set(self._commits(since))

    def _read(self, first: str, last: str) -> list[_Landed]:
        repository, found = Repository.around(self._folder), []
        trailers = [each for each in read_trailers(repository, first, last) if each.accepts == "slowdown"]
        line = self._commits("--first-parent", "--reverse", f"{first}..{last}") if trailers else []
        for each in trailers:
            holders = {each.commit, *self._commits("--ancestry-path", f"{each.commit}..{last}")}
            landing = next(commit for commit in line if commit in holders)
            changed = fields(repository.ask("diff-tree", "-r", "-z", "--name-only", f"{landing}^", landing))
            has_code = not all(name.endswith(_PROSE) for name in changed)
            found.append(_Landed(AcceptedSlowdown("", each.commit, each.words), landing, has_code))
        return found

    def _commits(self, *words: str) -> list[str]:
        return Repository.around(self._folder).ask("rev-list", *words, "--").split()
