"""The `[answers]` table, which functions and loads share."""

from typing import Annotated

from pydantic import Field

from benchseal.config.fields import Table


class Answers(Table):
    """The `[answers]` table: how alike the variants' answers must be."""

    rtol: Annotated[float, Field(ge=0)] | None = None
    atol: Annotated[float, Field(ge=0)] | None = None
    agree_at_least: Annotated[float, Field(ge=0, le=1)] | None = None
