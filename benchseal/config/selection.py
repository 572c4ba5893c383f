"""What depends on the pilot's choices: configurations, claims and the evidence's commands.

For a campaign of variants, `selected-configs.json` is `{case: {variant: {parameter: value}}}`, where a
case is its values joined by commas. Without cases, that outer level is left out.
"""

import itertools
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from benchseal.config.model import Campaign, Claim, Evidence, HarnessSamples, Metric, combinations
from benchseal.config.placeholders import Scope, names_in
from benchseal.core import study as core
from benchseal.core.load_metrics import METRICS
from benchseal.records import Scalar
from benchseal.sanitizers import PresetStep, steps
from benchseal.schemas.ledger import PHASES, REPLICATES
from benchseal.text import scalar

Case = Mapping[str, Scalar]


def _filled(value: Scalar, scope: Scope) -> Scalar:
    return scope.expand(value) if isinstance(value, str) else value


def resolve_claims(campaign: Campaign, selection: Any) -> list[Claim]:
    """The claims with their placeholders and their metric filled in."""
    scope = Scope(campaign.vars, selection)
    return [
        claim.model_copy(
            update={
                "variant": scope.expand(claim.variant),
                "metric": claim.metric or next(iter(campaign.scales()), None),
                "cases": {
                    key: [_filled(each, scope) for each in values]
                    for key, values in claim.case_filter().items()
                },
            }
        )
        for claim in campaign.claims
    ]


def study_of(campaign: Campaign, selection: Any) -> core.Study:
    """Resolve a campaign into a study. `selection` is None before the freeze."""
    measure = campaign.measure
    items = [] if selection is None else evidence_items(campaign, selection)
    return core.Study(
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
            )
            for each in resolve_claims(campaign, selection)
        ],
        margin=measure.margin,
        warmup=measure.warmup,
        blocks=measure.blocks,
        min_blocks=measure.min_blocks,
        max_blocks=measure.max_blocks,
        precision=measure.precision,
        soft_limit=measure.soft_limit,
        resident=campaign.kind == "functions",
        set_blocks=measure.blocks_per_start,
        agree_at_least=campaign.answers.agree_at_least if campaign.answers else None,
        exit_codes=_exit_codes(campaign) if campaign.kind == "commands" else None,
        loads=_load_plans(campaign) if campaign.load and selection is not None else (),
        load_metrics=[name for name in campaign.scales() if campaign.load and name in METRICS],
        harness=_harness_files(campaign.harness.samples)
        if campaign.harness and campaign.harness.samples
        else None,
        limits={phase: campaign.limit(phase) for phase in PHASES},
        deadline=campaign.limit("measurement") - campaign.reserve("measurement"),
        evidence=[item.name for item in items],
        profiles=[item.name for item in items if item.evidence.is_profile],
        tuned=not campaign.variants
        or any(combinations(each.tune) > 1 for each in campaign.variants.values()),
        gpu=campaign.gpu,
    )


def _exit_codes(campaign: Campaign) -> list[int] | Literal["any"]:
    ignored = campaign.measure.ignore_failure
    return "any" if ignored is True else [0, *(ignored or ())]


def _load_plans(campaign: Campaign) -> list[core.LoadPlan]:
    from benchseal.kinds.load.settings import workload_of

    return [workload_of(campaign, case).plan() for case in campaign.case_list()]


def _harness_files(samples: HarnessSamples) -> core.HarnessFiles:
    pattern = samples.files.removeprefix("{out}/")
    return core.HarnessFiles(
        patterns={
            phase: Scope({"phase": phase, "replicate": name}).expand(pattern)
            for name, phase in REPLICATES.items()
        },
        variant=samples.variant,
        block=samples.block,
        value=samples.value,
        case=samples.case,
        where=samples.where,
        unit=samples.unit or "",
        better=samples.better or "lower",
    )


class EvidenceItem(NamedTuple):
    name: str
    evidence: Evidence
    row: dict[str, Scalar]
    step: PresetStep | None
    variant: str | None = None  # in whose folder and environment it runs


def evidence_items(campaign: Campaign, selection: Any) -> list[EvidenceItem]:
    """One item for each matrix row, listed variant and preset step, each under a name of its own."""
    scope = Scope(campaign.vars, selection)
    items: dict[str, EvidenceItem] = {}
    for evidence in campaign.evidence:
        chosen = (
            steps(evidence.preset, tools=evidence.tools, args=evidence.args) if evidence.preset else [None]
        )
        named = set(names_in(evidence.name))
        for template in evidence.rows():
            row = {key: _filled(value, scope) for key, value in template.items()}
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
