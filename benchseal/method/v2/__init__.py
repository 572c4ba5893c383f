"""Method 2: each replicate stops once its questions are settled, and a win must survive its own samples."""

from typing import Any

from benchseal.method.v2.course import course
from benchseal.method.v2.judging import judge
from benchseal.method.v2.observations import observe
from benchseal.method.v2.planning import plan, rehearse

__all__ = ["course", "judge", "observe", "plan", "rehearse", "stored_keys", "with_defaults"]


def with_defaults(campaign: dict[str, Any]) -> dict[str, Any]:
    """Schema 2 stores a campaign with its defaults written out."""
    return campaign


def stored_keys(result: dict[str, Any]) -> dict[str, Any]:
    return result
