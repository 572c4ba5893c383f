"""What depends on the pilot's choice of configurations: the claims, the study and the evidence's items.

For a campaign of variants, `selected-configs.json` is `{case: {variant: {parameter: value}}}`, where a case
is its values joined by commas. Without cases, that outer level is left out.
"""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from benchseal.config.campaign import Campaign
from benchseal.config.fields import combinations, parse_shard, product
from benchseal.config.placeholders import Scope, names_in
from benchseal.config.tables import Claim, Evidence, Metric
from benchseal.core import study as core
from benchseal.records import Scalar
from benchseal.sanitizers import PresetStep, steps
from benchseal.schemas.ledger import PHASES
from benchseal.text import scalar

Case = Mapping[str, Scalar]


def _expanded(value: Scalar, scope: Scope) -> Scalar:
    """Fill in a value's placeholders, if it is text."""
    return scope.expand(value) if isinstance(value, str) else value


def resolve_claims(campaign: Campaign, selection: Any) -> list[Claim]:
    """Return the claims with their placeholders and their metric filled in."""
    scope = Scope(campaign.vars, selection)
    return [
        claim.model_copy(
            update={
                "variant": scope.expand(claim.variant),
                "metric": claim.metric or next(iter(campaign.scales()), None),
                "cases": {
                    key: [_expanded(each, scope) for each in values]
                    for key, values in claim.case_filter().items()
                },
            }
        )
        for claim in campaign.claims
    ]


def study_of(campaign: Campaign, selection: Any) -> core.Study:
    """Resolve a campaign into a study. `selection` is None before the freeze."""
    measure, shard = campaign.measure, parse_shard(campaign.shard) if campaign.shard else None
    items = [] if selection is None else evidence_items(campaign, selection)
    study = core.Study(
        baseline=campaign.baseline_name,
        variants=list(campaign.variants),
        cases=campaign.case_list() if campaign.variants else [],
        served=frozenset(name for name, variant in campaign.variants.items() if variant.service),
        scales={
            name: core.Scale(
                scale.better,
                scale.exact,
                scale.resolution,
                not (isinstance(scale, Metric) and scale.is_timed(name)),
            )
            for name, scale in campaign.scales().items()
        },
        claims=[
            core.Claim(
                each.variant,
                each.metric or "",
                each.case_filter(),
                each.at_least,
                each.no_worse_than,
                each.statistic,
                each.at_most,
                each.no_less_than,
            )
            for each in resolve_claims(campaign, selection)
        ],
        margin=measure.margin,
        warmup=measure.warmup,
        warmup_limit=measure.warmup_limit,
        blocks=measure.blocks,
        min_blocks=measure.min_blocks,
        max_blocks=measure.max_blocks,
        precision=measure.precision,
        soft_limit=measure.soft_limit,
        claim_limit=measure.claim_limit,
        error_share=measure.error_share / (shard.count if shard else 1),
        shard=shard and dataclasses.replace(shard, cases=product(campaign.cases) if campaign.cases else []),
        accepted=campaign.accept,
        set_blocks=measure.blocks_per_start,
        limits={phase: campaign.limit(phase) for phase in PHASES},
        deadline=campaign.limit("measurement") - campaign.reserve("measurement"),
        evidence=[item.name for item in items],
        profiles=[item.name for item in items if item.evidence.is_profile],
        tuned=not campaign.variants
        or any(combinations(each.tune) > 1 for each in campaign.variants.values()),
        gpu=campaign.gpu,
    )
    return campaign.kind.study(campaign, study)


class EvidenceItem(NamedTuple):
    """One command of evidence: a matrix row, a variant and a step of the preset."""

    name: str
    evidence: Evidence
    row: dict[str, Scalar]
    step: PresetStep | None
    variant: str | None = None  # in whose folder and environment it runs


def evidence_items(campaign: Campaign, selection: Any) -> list[EvidenceItem]:
    """Return one item for each matrix row, listed variant and preset step, each under a name of its own."""
    scope = Scope(campaign.vars, selection)
    items: dict[str, EvidenceItem] = {}
    for evidence in campaign.evidence:
        chosen = (
            steps(evidence.preset, tools=evidence.tools, args=evidence.args) if evidence.preset else [None]
        )
        named = set(names_in(evidence.name))
        for template in evidence.rows():
            row = {key: _expanded(value, scope) for key, value in template.items()}
            stem = [
                scope.plus(row).expand(evidence.name),
                *([] if named & set(row) else map(scalar, row.values())),
            ]
            for variant, step in itertools.product(evidence.hosts, chosen):
                name = wanted = "-".join([*stem, *filter(None, [variant, step.suffix if step else ""])])
                copy = 1
                while name in items:  # as when the selection's best is also listed by name
                    name = f"{wanted}-{(copy := copy + 1)}"
                items[name] = EvidenceItem(name, evidence, row, step, variant)
    return list(items.values())
