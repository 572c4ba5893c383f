"""The `[answers]` table, which functions and loads share."""

from typing import Annotated

from pydantic import Field

from benchseal.config.fields import Table, Text

MEASURES = ("cosine", "top-k")


class Answers(Table):
    """How alike the answers of functions, or the replies of servers, must be."""

    rtol: Annotated[float, Field(ge=0)] | None = None
    """For functions: an element may be off by `atol + rtol × the baseline's size`. Default: 1e-9 for float64,
    5e-5 for float32, 5e-3 for float16, 4e-2 for bfloat16 and 0.25 for float8."""
    atol: Annotated[float, Field(ge=0)] | None = None
    """For functions: the absolute tolerance. Default: `rtol` times the median size of the baseline's
    elements."""
    agree_at_least: Annotated[float, Field(ge=0, le=1)] | None = None
    """For servers: the share of whole replies that must equal the baseline's, in every case."""
    compare: Text | None = None
    """For functions: judge by `"cosine"`, by `"top-k"`, or by your own `"module:name"`. That gets the answer
    and the baseline's, and returns `True` or a score."""
    at_least: float | None = None
    """The cosine, the share of the top `k`, or the score that `compare` must reach."""
    k: Annotated[int, Field(ge=1)] | None = None
    """For `"top-k"`: how many of the highest scores to compare. Default: 5."""

    @property
    def function(self) -> str | None:
        """The user's own function that compares two answers, if `compare` names one."""
        return None if self.compare in MEASURES else self.compare
