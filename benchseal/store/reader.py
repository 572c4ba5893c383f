"""A run's records together with its campaign in today's model. Reports, exports and the phases start here."""

from functools import cached_property
from typing import Self

from benchseal.config.campaign import Campaign
from benchseal.config.fields import MAX_COMBINATIONS, combinations
from benchseal.messages import Text
from benchseal.records import DamagedError, Record, parse
from benchseal.schemas import documents
from benchseal.schemas.ledger import Entry
from benchseal.schemas.stored_run import StoredRun


class _CampaignFile(Record):
    campaign: Campaign


class RunReader(StoredRun):
    """A stored run that also has `campaign`, on which no check of `verify` may depend."""

    @classmethod
    def extending(cls, stored: StoredRun) -> Self:
        """Return a reader that shares all that `stored` has read and computed."""
        reader = cls(stored.folder)
        vars(reader).update(vars(stored))
        return reader

    @cached_property
    def campaign(self) -> Campaign:
        """The stored campaign. Keys that were added since it was stored have today's defaults."""
        campaign = parse(_CampaignFile, {"campaign": self.campaign_document}, documents.CAMPAIGN).campaign
        if combinations(campaign.cases) > MAX_COMBINATIONS:
            raise DamagedError(f"{documents.CAMPAIGN} has too many cases")
        return campaign

    def error_of(self, entry: Entry) -> Text | None:
        """Return an attempt's error, as a message if its status has one, or else the ledger's sentence."""
        for attempt in self.attempts:
            if attempt.entry.attempt_id == entry.attempt_id and attempt.status:
                return attempt.status.error_text if attempt.status.error == entry.error else entry.error
        return entry.error
