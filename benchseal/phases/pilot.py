"""The pilot of a campaign of variants: tune, feel out the noise, and size the replicates."""

import time
from collections.abc import Sequence

from benchseal.campaign import schedule
from benchseal.campaign.selection import case_key
from benchseal.engine.attempt import Attempt
from benchseal.errors import OperationError
from benchseal.files import write_json
from benchseal.phases.planning import Rehearsal, plan
from benchseal.phases.tuning import Contest
from benchseal.store import documents
from benchseal.text import label
from benchseal.trials.commands import Config, Trials, describe_failure

_TUNING_SHARE = 0.6  # of the pilot's time
_REHEARSAL_SHARE = 0.7  # of what is then left
_BLOCKS_TO_TIME = 3  # when the campaign fixes the blocks, only their cost is needed
_BLOCKS_FOR_NOISE = 10
_CHEAP_BLOCKS, _CHEAP_SECONDS = 40, 1.0  # quick trials are worth more blocks


class _Pilot:
    def __init__(self, attempt: Attempt, trials: Trials) -> None:
        self.attempt, self.trials, self.campaign = attempt, trials, attempt.campaign
        self.key = f"{attempt.job.run.id}/{attempt.entry.attempt}"
        self.seeds = schedule.seeds(self.key, "pilot")
        cases = list(range(len(trials.cases)))
        self.contests = [
            Contest(attempt, trials, variant, group, self.seeds)
            for variant in self.campaign.variants
            for group in (
                [cases]
                if self.campaign.setting(variant, "tune_scope") == "campaign"
                else [[case] for case in cases]
            )
        ]
        self.contest_of = {
            (contest.variant, case): contest for contest in self.contests for case in contest.cases
        }
        self.tuned = [contest for contest in self.contests if len(contest.configs) > 1]

    def config(self, variant: str, case: int) -> Config:
        contest = self.contest_of[variant, case]
        if not contest.ranking:
            last = next(reversed(contest.errors.values()))
            if len(contest.configs) == 1:
                raise OperationError(last)
            raise OperationError(
                f"All {len(contest.configs)} configurations of {variant} failed. The last: {last}"
            )
        return contest.configs[contest.ranking[0]]

    def tune(self) -> None:
        end = time.monotonic() + self.attempt.remaining() * _TUNING_SHARE
        for done, contest in enumerate(self.tuned):
            contest.hold((end - time.monotonic()) / (len(self.tuned) - done))
            self.config(contest.variant, contest.cases[0])

    def rehearse(self) -> list[Rehearsal]:
        """A few blocks on each case. A configuration that fails now gives way to the next best."""
        groups = schedule.case_groups(self.campaign)
        end = time.monotonic() + self.attempt.remaining() * _REHEARSAL_SHARE
        done: dict[int, Rehearsal] = {}
        while waiting := [place for place in range(len(groups)) if place not in done]:
            rehearsal = self._rehearse(groups[waiting[0]], (end - time.monotonic()) / len(waiting))
            done[waiting[0]] = rehearsal
            failed = {self.contest_of[slot.variant, slot.case]: trial for slot, trial in rehearsal.failures}
            for contest, trial in failed.items():
                contest.drop_leader(describe_failure(trial))
                self.config(contest.variant, contest.cases[0])
                done = {
                    place: each for place, each in done.items() if set(each.cases).isdisjoint(contest.cases)
                }
        return [done[place] for place in range(len(groups))]

    def _rehearse(self, cases: Sequence[int], seconds: float) -> Rehearsal:
        rehearsal = Rehearsal(cases)
        while not rehearsal.failures and self._wants_more(rehearsal.seconds, seconds):
            slots = schedule.block(self.campaign, self.key, cases, len(rehearsal.seconds), self.seeds)
            began = time.monotonic()
            trials = self.trials.run(slots, lambda slot: self.config(slot.variant, slot.case))
            rehearsal.add(slots, trials, time.monotonic() - began)
            self.attempt.observer.progress(self.trials.count, 0, self.attempt.remaining())
        return rehearsal

    def _wants_more(self, blocks: Sequence[float], seconds: float) -> bool:
        if not blocks:
            return True
        if sum(blocks) + blocks[-1] > seconds:
            return False
        if self.campaign.measure.blocks:
            return len(blocks) < _BLOCKS_TO_TIME
        return len(blocks) < (_CHEAP_BLOCKS if sum(blocks) < _CHEAP_SECONDS else _BLOCKS_FOR_NOISE)

    def selection(self) -> object:
        chosen = {
            case_key(case): {variant: self.config(variant, place) for variant in self.campaign.variants}
            for place, case in enumerate(self.trials.cases)
        }
        return chosen if self.campaign.cases else chosen[""]

    def announce(self) -> None:
        for contest in self.tuned:
            case = label(self.trials.cases[contest.cases[0]]) if len(contest.cases) == 1 else ""
            name = contest.variant + (f" at {case}" if case else "")
            self.attempt.observer.note(
                f"Selected for {name}: {label(self.config(contest.variant, contest.cases[0]))}"
            )
            if contest.errors:
                dropped = "; ".join(label(contest.configs[each]) for each in list(contest.errors)[:5])
                self.attempt.warn(
                    "configurations-failed",
                    f"{len(contest.errors)} of {len(contest.configs)} configurations of {name} failed or "
                    "timed out in the "
                    f"pilot, and were dropped ({dropped}). {documents.PILOT} has each error.",
                )


def pilot(attempt: Attempt) -> None:
    data, report = attempt.job.run.data, documents.PilotReport()
    with Trials(attempt) as trials:
        work = _Pilot(attempt, trials)
        try:
            work.tune()
            rehearsals = work.rehearse()
            work.announce()
            report = plan(attempt, rehearsals, work.selection())
        finally:
            report = report.model_copy(update={"tuning": [contest.report() for contest in work.tuned]})
            write_json(data / documents.PILOT, report.document())
    write_json(data / documents.SELECTION, work.selection())
