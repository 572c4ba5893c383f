"""Splitting a campaign into shards, and what keeps one from being split."""

import dataclasses
from collections.abc import Iterator

from benchseal.config.campaign import Campaign
from benchseal.config.fields import combinations, parse_shard
from benchseal.config.placeholders import names_in
from benchseal.config.project import Project
from benchseal.core.json_values import strings
from benchseal.core.study import MOST_SHARDS
from benchseal.errors import InputError
from benchseal.text import count


def as_shard(project: Project, shard: str | None) -> Project:
    """Return the project as the shard I/N, or as it is for None. Raises InputError if it cannot be split."""
    if shard is None:
        return project
    try:
        shard = str(parse_shard(shard))
    except ValueError as error:
        raise InputError(f"--shard {error}, not {shard!r}.") from None
    campaign = project.campaign.model_copy(update={"shard": shard})
    if problems := list(shard_problems(campaign)):
        raise InputError("The campaign cannot be split into shards:", problems)
    return dataclasses.replace(project, campaign=campaign)


def shards_of(project: Project, wanted: int) -> list[str]:
    """Name a project's shards as I/N: as many as are wanted, but no more than it has cases."""
    campaign = project.campaign
    if not 1 <= wanted <= MOST_SHARDS:
        raise InputError(f"--shards is {wanted}. Give a number from 1 to {MOST_SHARDS}.")
    cases = combinations(campaign.cases)
    total = min(wanted, cases) if cases > 1 else wanted
    return [as_shard(project, f"{number}/{total}").campaign.shard or "" for number in range(1, total + 1)]


def shard_problems(campaign: Campaign) -> Iterator[str]:
    """List what a shard cannot do, since it sees only some of the cases."""
    if campaign.shard is None or (total := parse_shard(campaign.shard).count) == 1:
        return
    if not campaign.kind.finds_own_cases and (cases := combinations(campaign.cases)) < total:
        has = count(cases, "case") if campaign.cases else "no [cases]"
        advice = f"use at most {cases} shards" if cases > 1 else "run it whole"
        yield f"shard: each of {total} shards needs a case, and the campaign has {has}; {advice}"
    for name, variant in campaign.variants.items():
        if combinations(variant.tune) > 1 and campaign.setting(name, "tune_scope") == "campaign":
            yield (
                f"variants.{name}.tune: each shard would choose a configuration of its own; "
                'set tune_scope = "case", or run it whole'
            )
    for key in ("claims", "evidence"):
        texts = strings([each.model_dump(mode="json") for each in getattr(campaign, key)])
        if any(name.startswith("selected") for text in texts for name in names_in(text)):
            yield f"{key}: {{selected}} may name a case that another shard tunes; remove it, or run it whole"
