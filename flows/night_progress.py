"""Remembering a night's outcomes, so that Retry measures only the campaigns that went wrong."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from benchseal.errors import BenchsealError
from benchseal.flows.retries import progress_key
from benchseal.history.night_records import CampaignNight, Night
from benchseal.records import now
from benchseal.schemas.result import FailOn
from benchseal.store.folder import Store


class NightProgress:
    """A night's outcomes over all tries of its flow run. They are saved after each campaign."""

    def __init__(self, store: Store, fail_on: FailOn) -> None:
        self._store = store
        if saved := store.read(progress_key()):
            self.night = Night.model_validate_json(saved)
        else:
            self.night = Night(started_at=now(), store=store.location, fail_on=fail_on, campaigns=[])

    def healthy(self) -> list[CampaignNight]:
        """Return the outcomes that a Retry keeps: those that would not have failed a night by themselves."""
        return [each for each in self.night.campaigns if not self._with([each]).exit_code()]

    def still_to_run(self, files: Sequence[str]) -> list[str]:
        """Return the campaign files that have no healthy outcome yet."""
        done = {_resolved(each.campaign) for each in self.healthy()}
        return [each for each in files if _resolved(each) not in done]

    def add(self, outcome: CampaignNight) -> None:
        """Record an outcome in place of the campaign's last. Earlier alerts stay: each is raised once."""
        outcomes = {_resolved(each.campaign): each for each in self.night.campaigns}
        if earlier := outcomes.get(file := _resolved(outcome.campaign)):
            found = {
                "alerts": earlier.alerts + outcome.alerts,
                "bisections": earlier.bisections + outcome.bisections,
            }
            outcome = outcome.model_copy(update=found)
        self.night = self._with(list((outcomes | {file: outcome}).values()))
        with contextlib.suppress(BenchsealError, OSError):  # then a Retry only measures more than it must
            self._store.write(progress_key(), self.night.model_dump_json(by_alias=True).encode())

    def _with(self, campaigns: list[CampaignNight]) -> Night:
        return self.night.model_copy(update={"campaigns": campaigns})


def _resolved(file: str) -> Path:
    return Path(file).expanduser().resolve()
