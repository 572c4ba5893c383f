"""The `[answers]` table, which functions and loads share."""

from typing import Annotated

from pydantic import Field

from benchseal.config.fields import Table, Text

MEASURES = ("cosine", "top-k")


class Answers(Table):
    """The `[answers]` table: how alike the variants' answers must be."""

    rtol: Annotated[float, Field(ge=0)] | None = None
    atol: Annotated[float, Field(ge=0)] | None = None
    agree_at_least: Annotated[float, Field(ge=0, le=1)] | None = None
    compare: Text | None = None  # one of MEASURES, or a function as "module:name"
    at_least: float | None = None
    k: Annotated[int, Field(ge=1)] | None = None  # of "top-k"

    @property
    def function(self) -> str | None:
        """The user's own function that compares two answers, if `compare` names one."""
        return None if self.compare in MEASURES else self.compare
