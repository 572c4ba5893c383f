"""Build series from run summaries, and describe a step by the runs and commits around it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from benchseal.history import change_points
from benchseal.history.exclusions import MISSING, Exclusions, explain_exclusion
from benchseal.history.records import CONFIRMS_LABEL, ExcludedFigure, SeriesSubject, Step
from benchseal.output.summaries import Summary


class NightlyFigure(NamedTuple):
    """One run's value in a series, with its interval."""

    run: Summary
    value: float
    low: float | None
    high: float | None

    @property
    def rerun(self) -> bool:
        return CONFIRMS_LABEL in self.run.labels


class MeasuredCommit(NamedTuple):
    """The commit that was measured, and whether its work tree had changes."""

    commit: str | None
    dirty: bool


def measured_commit(run: Summary, variant: str) -> MeasuredCommit:
    """Return what a variant was measured at: its own revision, or the commit of the campaign's folder."""
    if revision := run.revisions.get(variant):
        return MeasuredCommit(revision.commit, bool(revision.uncommitted_sha256))
    return MeasuredCommit(run.git_commit, bool(run.git_dirty))


@dataclass
class Series:
    """One series, oldest first."""

    subject: SeriesSubject
    figures: list[NightlyFigure] = field(default_factory=list)

    @property
    def nights(self) -> list[NightlyFigure]:
        """The figures without reruns, each of which would count the run before it twice."""
        return [figure for figure in self.figures if not figure.rerun]

    def around(self, step: change_points.ChangePoint) -> tuple[Summary, Summary]:
        """Return the last run that was surely at the old level, and the first surely at the new."""
        nights = self.nights
        return nights[step.earliest - 1].run, nights[step.latest].run

    def sources(self, step: change_points.ChangePoint) -> tuple[MeasuredCommit, MeasuredCommit]:
        """Return the commits before and after a step.

        For a speedup whose variant stayed at one commit, they are its baseline's.
        """
        old, new = self.around(step)
        variants = filter(None, (self.subject.variant, self.subject.baseline))
        pairs = [(measured_commit(old, each), measured_commit(new, each)) for each in variants]
        return next((pair for pair in pairs if pair[0].commit != pair[1].commit), pairs[0])

    def describe(self, step: change_points.ChangePoint) -> Step:
        """Turn a change point into a step that names its runs, commits and likely cause."""
        runs = [figure.run for figure in self.nights]
        (old, new), (first, last) = self.around(step), self.sources(step)
        commits = None
        if first.commit and last.commit and first.commit != last.commit:
            commits = f"{first.commit[:12]}..{last.commit[:12]}"
        rose = step.after > step.before
        return Step(
            subject=self.subject,
            direction="improvement" if rose == (self.subject.better == "higher") else "regression",
            before=step.before,
            after=step.after,
            change=(step.after - step.before) / abs(step.before) if step.before else None,
            run_id=runs[step.night].run_id,
            created_at=runs[step.night].created_at,
            last_old_run=old.run_id,
            first_new_run=new.run_id,
            commit_range=commits,
            cause=_cause(old, new, (first, last), commits),
        )


def _cause(
    old: Summary, new: Summary, sources: tuple[MeasuredCommit, MeasuredCommit], commits: str | None
) -> str:
    """Return the sentences that say where to look for a step's cause."""
    first, last = sources
    if commits:
        words = f"Commits: {commits} (for git log)."
    elif first.commit and last.commit:
        words = f"The commit stayed {last.commit[:12]}."
    else:
        words = f"No commit was recorded; compare runs {old.run_id} and {new.run_id}."
    if first.dirty or last.dirty:
        words += " The work tree had uncommitted changes."
    if old.hardware != new.hardware:
        words += f" The hardware changed too, from {old.hardware} to {new.hardware}."
    elif not commits and old.inputs_sha256 and old.inputs_sha256 == new.inputs_sha256:
        words += " The frozen inputs are the same, so look at the machine and at what is not frozen."
    return words


def series_key(subject: SeriesSubject) -> str:
    """Return a string that identifies a series."""
    return json.dumps(subject.document(), sort_keys=True)


def build_series(summaries: Iterable[Summary]) -> list[Series]:
    """Return a series for every raw metric and speedup of the complete runs, less disqualified figures."""
    series: dict[str, Series] = {}
    for run in summaries:
        for fields, figure, reason_code in _figures(run):
            if reason_code:
                continue
            key = json.dumps(fields, sort_keys=True)
            if key not in series:
                series[key] = Series(SeriesSubject.model_validate(fields))
            series[key].figures.append(figure)
    return list(series.values())


def excluded_figures(run: Summary) -> list[ExcludedFigure]:
    """Return the disqualified figures of a run, which are in no series."""
    return [
        ExcludedFigure(
            subject=SeriesSubject.model_validate(fields),
            reason_code=reason_code,
            reason=explain_exclusion(reason_code),
        )
        for fields, _, reason_code in _figures(run)
        if reason_code
    ]


def _figures(run: Summary) -> Iterator[tuple[dict[str, object], NightlyFigure, str | None]]:
    """Yield each figure's subject, the figure, and the reason code if it is disqualified."""
    if run.status != "complete":
        return
    exclusions = Exclusions(run)
    place = {"machine": run.machine or run.hardware or "unknown hardware", "settings": run.overrides}
    for each in run.comparisons:
        what = {"case": each.case, "variant": each.variant, "metric": each.metric}
        kind = {"baseline": each.baseline, "unit": "", "better": "higher"}
        # A variant whose every trial failed has no speedup, and that must not pass in silence.
        reason_code = exclusions.speedup_reason(each)
        if each.speedup is not None or reason_code not in (None, MISSING):
            yield (
                {**place, **what, **kind},
                NightlyFigure(run, each.speedup or 0, each.low, each.high),
                reason_code,
            )
    for raw in run.measurements:
        what = {"case": raw.case, "variant": raw.variant, "metric": raw.metric}
        scale = {"baseline": None, "unit": raw.unit, "better": raw.better}
        figure = NightlyFigure(run, raw.median, raw.low, raw.high)
        yield {**place, **what, **scale}, figure, exclusions.measurement_reason(raw)
