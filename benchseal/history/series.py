"""From run summaries to series, and from a step in the numbers to the runs and commits around it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from benchseal.history import change_points
from benchseal.history.exclusions import MISSING, Soundness, in_words
from benchseal.history.records import CONFIRMS, LeftOut, Step, Subject
from benchseal.output.summaries import Summary


class NightlyFigure(NamedTuple):
    run: Summary
    value: float
    low: float | None
    high: float | None

    @property
    def rerun(self) -> bool:
        return CONFIRMS in self.run.labels


class Source(NamedTuple):
    commit: str | None
    dirty: bool


def source_of(run: Summary, variant: str) -> Source:
    """What a variant was measured at: its own revision, or else the commit of the campaign's folder."""
    if revision := run.revisions.get(variant):
        return Source(revision.commit, bool(revision.uncommitted_sha256))
    return Source(run.git_commit, bool(run.git_dirty))


@dataclass
class Track:
    """One series, oldest first."""

    subject: Subject
    readings: list[NightlyFigure] = field(default_factory=list)

    @property
    def nights(self) -> list[NightlyFigure]:
        """Without reruns: each was made because of the run before it, and would count that one twice."""
        return [reading for reading in self.readings if not reading.rerun]

    def around(self, step: change_points.ChangePoint) -> tuple[Summary, Summary]:
        """The last run that was surely at the old level, and the first surely at the new."""
        nights = self.nights
        return nights[step.earliest - 1].run, nights[step.latest].run

    def sources(self, step: change_points.ChangePoint) -> tuple[Source, Source]:
        """Of those runs. For a speedup whose variant stayed at one commit, they are its baseline's."""
        old, new = self.around(step)
        variants = filter(None, (self.subject.variant, self.subject.baseline))
        pairs = [(source_of(old, each), source_of(new, each)) for each in variants]
        return next((pair for pair in pairs if pair[0].commit != pair[1].commit), pairs[0])

    def describe(self, step: change_points.ChangePoint) -> Step:
        runs = [reading.run for reading in self.nights]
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


def _cause(old: Summary, new: Summary, sources: tuple[Source, Source], commits: str | None) -> str:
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


def key_of(subject: Subject) -> str:
    return json.dumps(subject.document(), sort_keys=True)


def tracks_of(summaries: Iterable[Summary]) -> list[Track]:
    """Every raw metric and every speedup of the complete runs, less the figures that cannot win."""
    tracks: dict[str, Track] = {}
    for run in summaries:
        for fields, reading, fault in _readings(run):
            if fault:
                continue
            key = json.dumps(fields, sort_keys=True)
            if key not in tracks:
                tracks[key] = Track(Subject.model_validate(fields))
            tracks[key].readings.append(reading)
    return list(tracks.values())


def left_out(run: Summary) -> list[LeftOut]:
    """The figures of a run that are in no series."""
    return [
        LeftOut(subject=Subject.model_validate(fields), reason_code=fault, reason=in_words(fault))
        for fields, _, fault in _readings(run)
        if fault
    ]


def _readings(run: Summary) -> Iterator[tuple[dict[str, object], NightlyFigure, str | None]]:
    """Each figure's subject, the figure, and the reason code if it cannot win."""
    if run.status != "complete":
        return
    sound = Soundness(run)
    place = {"machine": run.machine or run.hardware or "unknown hardware", "settings": run.overrides}
    for each in run.comparisons:
        what = {"case": each.case, "variant": each.variant, "metric": each.metric}
        kind = {"baseline": each.baseline, "unit": "", "better": "higher"}
        # A variant whose every trial failed has no speedup, and that must not pass in silence.
        fault = sound.of_speedup(each)
        if each.speedup is not None or fault not in (None, MISSING):
            yield {**place, **what, **kind}, NightlyFigure(run, each.speedup or 0, each.low, each.high), fault
    for raw in run.measurements:
        what = {"case": raw.case, "variant": raw.variant, "metric": raw.metric}
        scale = {"baseline": None, "unit": raw.unit, "better": raw.better}
        reading = NightlyFigure(run, raw.median, raw.low, raw.high)
        yield {**place, **what, **scale}, reading, sound.of_measurement(raw)
