"""Validation of a campaign that has a `[rank]` table."""

from collections.abc import Iterator

from benchseal.config.campaign import Campaign
from benchseal.config.fields import combinations
from benchseal.config.tables import MOST_CANDIDATES


def rank_problems(campaign: Campaign) -> Iterator[str]:
    """List the keys that do not go with a ranking, which races plain variants on one case."""
    if not campaign.rank:
        return
    if not 1 < len(campaign.variants) <= MOST_CANDIDATES + 1:
        yield f"variants: a ranking needs a baseline and 1 to {MOST_CANDIDATES:,} candidates"
    for key in ("cases", "claims", "evidence"):
        if getattr(campaign, key):
            yield f"{key}: a ranking has none; remove it, or compare the winner in a campaign of its own"
    for key in ("lockstep", "layouts"):
        if getattr(campaign.measure, key):
            yield f"measure.{key}: a ranking does not use it; remove it"
    for name, variant in campaign.variants.items():
        used = {"rev": variant.rev, "service": variant.service, "tune": combinations(variant.tune) > 1}
        for key in (key for key, value in used.items() if value):
            yield f"variants.{name}.{key}: a candidate of a ranking cannot have this; remove it"
