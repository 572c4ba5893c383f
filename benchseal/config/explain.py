"""The evidence that `--explain` stands for, and what can be wrong with evidence of that kind."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from benchseal.config.model import EXPLAIN, Budget, Campaign

_ADDED = {"name": EXPLAIN, "preset": "profile", "required": False}


def with_profile(document: Mapping[str, Any]) -> dict[str, Any]:
    """A campaign's document with profiles among its evidence. What is malformed is left for the checks.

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


def problems(campaign: Campaign, index: int) -> Iterator[str]:
    evidence, key = campaign.evidence[index], f"evidence[{index}]"
    for name in ("command", "matrix", "env"):
        if getattr(evidence, name):
            yield f"{key}.{name}: a profile is of each variant's own command, on every case; remove it"
    if any(each.is_profile for each in campaign.evidence[:index]):
        yield f"{key}: only one piece of evidence can have the profile preset; remove this one"
    profiled = {campaign.baseline_name, *(evidence.variants or campaign.variants)}
    advice = "leave out the profile evidence, or --explain"
    if campaign.harness:
        yield f"{key}: a [harness] runs all its variants at once, so none can be profiled by itself; {advice}"
    elif len(profiled) < 2:
        yield f"{key}: profiles explain a difference from the baseline; add a variant to compare, or {advice}"
    elif served := sorted(
        name for name in profiled & campaign.variants.keys() if campaign.variants[name].service
    ):
        yield f"{key}: a profile of {served[0]} would show its client, and not its service; {advice}"
