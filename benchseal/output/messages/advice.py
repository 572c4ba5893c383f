"""Naming what a user can change as they know it: by a flag of `compare`, or by a campaign's key."""

from dataclasses import dataclass
from typing import Self

from benchseal.config.campaign import Campaign
from benchseal.core.planning import CEILING
from benchseal.schemas.documents import RunInfo


@dataclass(frozen=True)
class Advice:
    """Words a next step for the way in which a run was started."""

    campaign: Campaign
    typed: bool  # the run came from `compare`, so there is no file to edit
    repeats: bool = False  # it is a reproduction, so its plan is not the user's to change

    @classmethod
    def of(cls, campaign: Campaign, info: RunInfo) -> Self:
        return cls(campaign, info.campaign_file is None, bool(info.reproduces))

    def name(self, flag: str, key: str) -> str:
        """Return the flag for a one-line run, and the key for a campaign file."""
        return flag if self.typed else key

    @property
    def budget_key(self) -> str:
        return self.name("--budget", "budget.measurement (or budget.total)")

    def more_blocks(self, blocks: int) -> str:
        """Say how to get that many blocks in each replicate, by lifting whatever stopped this run short."""
        measure = self.campaign.measure
        if self.repeats:
            return "the plan is the original's, so try a quieter machine"
        if not self.campaign.variants:
            return "raise measure.blocks" if measure.blocks else "have the harness run more"
        if measure.blocks and measure.blocks >= blocks:
            return f"raise {self.budget_key}"
        if measure.blocks:
            return self.name(f"use -r {2 * blocks}, or leave -r out", "raise measure.blocks, or leave it out")
        if measure.max_blocks and blocks > measure.max_blocks:
            return f"raise {self.name('--max-runs', 'measure.max_blocks')}"
        if blocks > CEILING:
            return self.name(f"use -r {2 * blocks}", f"set measure.blocks = {blocks}")
        if measure.soft_limit:
            return self.name("allow more time with --budget", "raise measure.soft_limit")
        return f"raise {self.budget_key}"
