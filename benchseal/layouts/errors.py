"""The errors that end the making of layouts."""

from benchseal.messages import Text


class NoLayoutsError(Exception):
    """There can be no layouts. The message is the cause, as a clause."""

    def __init__(self, cause: str, advice: Text | None = None) -> None:
        super().__init__(cause)
        self.advice = advice


class LayoutTimeoutError(Exception):
    """The time for layouts has passed."""
