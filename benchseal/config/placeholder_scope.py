"""Which placeholders have a value where, and what to say of one that has none."""

from collections.abc import Iterable, Iterator

from benchseal.config.campaign import Campaign
from benchseal.config.fields import combinations
from benchseal.config.placeholders import RESERVED, names_in
from benchseal.config.project import SETUP_HOOKS
from benchseal.errors import suggest

PER_COMMAND = {"out", "seed", "phase"}


def constant_names(campaign: Campaign) -> set[str]:
    """Return the placeholders that have one value throughout a run."""
    return {*campaign.vars, *["here"] * campaign.offers_here}


def available_names(
    campaign: Campaign, role: str, variant: str | None, evidence: int | None = None
) -> set[str]:
    """Return the placeholders that have a value when a command in this role runs."""
    names = constant_names(campaign)
    if role == "build":
        return names | ({"layout"} if campaign.offers_layout else set())
    if evidence is not None:
        rows = campaign.evidence[evidence].rows()
        return names | PER_COMMAND | {"selected"} | set(rows[0]).intersection(*rows)
    if variant is None:
        names |= PER_COMMAND | {"replicate"} | ({"blocks"} if campaign.measure.blocks else set())
        return names | ({"selected"} if role == "measure" else set())
    own = campaign.variants[variant]
    names |= (
        {"phase", "replicate"} | ({"port"} if own.service else set()) | ({"snapshot"} if own.cache else set())
    )
    if role in SETUP_HOOKS:
        return names | set(campaign.cases) | set(own.tune)
    if role != "service":
        return names | PER_COMMAND | set(campaign.cases) | set(own.tune)
    one_config = campaign.setting(variant, "tune_scope") == "campaign" or combinations(campaign.cases) == 1
    return names | {"out"} | (set(own.tune) if one_config else set())


def unknown_placeholders(key: str, template: object, known: Iterable[str]) -> Iterator[str]:
    """Yield a problem, with advice, for each placeholder in the template that is not known."""
    known = set(known)
    for name in names_in(template):
        stem = name.partition(".")[0]
        if stem in known:
            continue
        if stem in RESERVED:
            advice = {
                "selected": "it exists after the pilot: in harness.measure, evidence and claims",
                "port": "it needs the variant's service",
                "snapshot": "it needs the variant's cache",
                "blocks": "it needs a [harness] and measure.blocks",
            }.get(stem, "it has no value when this runs")
        elif stem == "here":
            advice = "it is for the commands and paths of a campaign in which a variant has a rev"
        else:
            advice = f"{suggest(name, known)} (for literal braces write {{{{{name}}}}})"
        if key.endswith("service.command"):
            advice += '; one start serves all cases, so tuning a service needs tune_scope = "campaign"'
        yield f"{key}: {{{name}}} is not known here; {advice}"
