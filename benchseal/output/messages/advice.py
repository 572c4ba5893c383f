"""Naming what a user can change as they know it: by a flag of `compare`, or by a campaign's key."""

from dataclasses import dataclass
from typing import Self

from benchseal.config.campaign import Campaign
from benchseal.core.planning import CEILING
from benchseal.messages import Message
from benchseal.schemas.documents import RunInfo

_MOST_TIMES_AS_LONG, _FEW_BLOCKS = 30, 30


@dataclass(frozen=True)
class Advice:
    """Words a next step for the way in which a run was started."""

    campaign: Campaign
    has_file: bool  # a run of `compare` has no campaign file to edit
    repeats: bool = False  # it is a reproduction, so its plan is not the user's to change
    in_python: bool = False  # it is a run of `benchseal.compare`

    @classmethod
    def of(cls, campaign: Campaign, info: RunInfo) -> Self:
        return cls(campaign, info.campaign_file is not None, bool(info.reproduces), info.began_in_python)

    def adapted(self, message: Message) -> Message:
        """Return a message that names a campaign's keys, Python's keywords or flags, as the run was given."""
        return message.for_run(in_file=self.has_file, in_python=self.in_python)

    def words(self, message: Message) -> str:
        """Word a message for the way in which the run was started."""
        return str(self.adapted(message))

    def more_blocks(self, blocks: int) -> str:
        """Say how to get that many blocks in each replicate, by lifting whatever stopped this run short."""
        return self.words(self._more_blocks(blocks))

    def to_settle(self, needed: int, taken: int) -> str:
        """Say how to settle a question that needs this many blocks, unless nobody would wait that long."""
        if needed > min(CEILING, _MOST_TIMES_AS_LONG * max(taken, _FEW_BLOCKS)):
            return self.words(Message("more-blocks.quieter"))
        return self.more_blocks(needed)

    def _more_blocks(self, blocks: int) -> Message:
        measure = self.campaign.measure
        if self.repeats:
            return Message("more-blocks.reproduction")
        if not self.campaign.variants:
            return Message("more-blocks.harness-count") if measure.blocks else Message("more-blocks.harness")
        if measure.blocks and measure.blocks >= blocks:
            return Message("more-blocks.budget")
        if measure.blocks:
            return Message("more-blocks.raise-count")
        if measure.max_blocks and blocks > measure.max_blocks:
            return Message("more-blocks.maximum")
        if measure.soft_limit:
            return Message("more-blocks.soft-limit")
        return Message("more-blocks.budget")
