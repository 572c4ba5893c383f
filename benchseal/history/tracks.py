"""From run summaries to series, and from a step in the numbers to the runs and commits around it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from benchseal.analysis.summaries import Summary
from benchseal.history.records import CONFIRMS, Step, Subject
from benchseal.stats import changes


class Reading(NamedTuple):
    run: Summary
    value: float
    low: float | None
    high: float | None

    @property
    def rerun(self) -> bool:
        return CONFIRMS in self.run.labels


@dataclass
class Track:
    """One series, oldest first."""

    subject: Subject
    readings: list[Reading] = field(default_factory=list)

    @property
    def nights(self) -> list[Reading]:
        """Without reruns: each was made because of the run before it, and would count that one twice."""
        return [reading for reading in self.readings if not reading.rerun]

    def describe(self, step: changes.ChangePoint) -> Step:
        runs = [reading.run for reading in self.nights]
        old, new = runs[step.earliest - 1], runs[step.latest]
        commits = None
        if old.git_commit and new.git_commit and old.git_commit != new.git_commit:
            commits = f"{old.git_commit[:12]}..{new.git_commit[:12]}"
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
            cause=_cause(old, new, commits),
        )


def _cause(old: Summary, new: Summary, commits: str | None) -> str:
    if commits:
        words = f"Commits: {commits} (for git log)."
    elif old.git_commit and new.git_commit:
        words = f"The commit stayed {new.git_commit[:12]}."
    else:
        words = f"No commit was recorded; compare runs {old.run_id} and {new.run_id}."
    if old.git_dirty or new.git_dirty:
        words += " The work tree had uncommitted changes."
    if old.hardware != new.hardware:
        words += f" The hardware changed too, from {old.hardware} to {new.hardware}."
    elif not commits and old.inputs_sha256 and old.inputs_sha256 == new.inputs_sha256:
        words += " The frozen inputs are the same, so look at the machine and at what is not frozen."
    return words


def key_of(subject: Subject) -> str:
    return json.dumps(subject.document(), sort_keys=True)


def tracks_of(summaries: Iterable[Summary]) -> list[Track]:
    """Every raw metric and every speedup of the complete runs."""
    tracks: dict[str, Track] = {}
    for run in summaries:
        for fields, reading in _readings(run) if run.status == "complete" else ():
            key = json.dumps(fields, sort_keys=True)
            if key not in tracks:
                tracks[key] = Track(Subject.model_validate(fields))
            tracks[key].readings.append(reading)
    return list(tracks.values())


def _readings(run: Summary) -> Iterator[tuple[dict[str, object], Reading]]:
    place = {"machine": run.machine or run.hardware or "unknown hardware", "settings": run.overrides}
    for each in run.comparisons:
        if each.speedup is not None:
            what = {"case": each.case, "variant": each.variant, "metric": each.metric}
            kind = {"baseline": each.baseline, "unit": "", "better": "higher"}
            yield {**place, **what, **kind}, Reading(run, each.speedup, each.low, each.high)
    for raw in run.measurements:
        what = {"case": raw.case, "variant": raw.variant, "metric": raw.metric}
        scale = {"baseline": None, "unit": raw.unit, "better": raw.better}
        yield {**place, **what, **scale}, Reading(run, raw.median, raw.low, raw.high)
