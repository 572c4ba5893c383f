"""The errors that end the making of layouts, and the advice on going without them."""

from benchseal.config.campaign import Campaign
from benchseal.output.messages.advice import Advice
from benchseal.schemas.documents import RunInfo


class NoLayoutsError(Exception):
    """There can be no layouts. The message is the cause, as a clause."""

    def __init__(self, cause: str, advice: str | None = None) -> None:
        super().__init__(cause)
        self.advice = advice


class LayoutTimeoutError(Exception):
    """The time for layouts has passed."""


def how_to_turn_off(campaign: Campaign, info: RunInfo) -> str:
    """Return the clause that tells this run's user how to turn layouts off."""
    return Advice.of(campaign, info).name("pass --layouts 0", "set measure.layouts = 0")
