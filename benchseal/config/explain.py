"""The evidence that `--explain` stands for."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from benchseal.config.tables import EXPLAIN, Budget

_ADDED = {"name": EXPLAIN, "preset": "profile", "required": False}


def with_profile(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return a campaign's document with profiles among its evidence.

    What is malformed is left for validation.

    A phase starts only if its whole limit is left. So where there was no evidence, its limit is what the
    other phases' limits leave of the total.
    """
    evidence, budget = document.get("evidence", []), document.get("budget", {})
    if not isinstance(evidence, list) or any(
        isinstance(e, dict) and e.get("preset") == "profile" for e in evidence
    ):
        return dict(document)
    added = {**document, "evidence": [*evidence, dict(_ADDED)]}
    try:
        limits = Budget.model_validate(budget)
    except ValidationError:
        return added
    if not evidence and limits.evidence is None:
        pilot, freeze, measurement, usual = map(
            limits.seconds, ("pilot", "freeze", "measurement", "evidence")
        )
        spare = limits.total - pilot - freeze - 2 * measurement
        added["budget"] = {**budget, "evidence": round(max(min(spare, usual), freeze), 6)}
    return added
