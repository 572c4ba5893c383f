"""What can be wrong with a well-formed campaign, before any file or program is looked for."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from benchseal.config.measure_checks import measure_problems
from benchseal.config.metric_checks import claim_problems, metric_problems
from benchseal.config.model import MAX_COMBINATIONS, Campaign, combinations, product
from benchseal.config.placeholder_scope import PER_COMMAND, constant, unknown, visible
from benchseal.config.placeholders import NAME, RESERVED, names_in
from benchseal.config.project import Project
from benchseal.config.setting_checks import command_problems, setting_problems
from benchseal.core.study import case_key
from benchseal.errors import InputError, suggest
from benchseal.masking import secrets_in
from benchseal.records import Scalar
from benchseal.sanitizers import steps
from benchseal.text import scalar


def size_problems(campaign: Campaign) -> Iterator[str]:
    """These come first: the other checks list the combinations."""
    sizes = {"cases": combinations(campaign.cases)}
    for name, variant in campaign.variants.items():
        sizes[f"variants.{name}.tune (times the cases)"] = combinations(variant.tune) * min(
            sizes["cases"], MAX_COMBINATIONS
        )
    for index, evidence in enumerate(campaign.evidence):
        matrix = evidence.matrix
        sizes[f"evidence[{index}].matrix"] = len(matrix) if isinstance(matrix, list) else combinations(matrix)
    for key, size in sizes.items():
        if size > MAX_COMBINATIONS:
            yield f"{key}: {size:,} combinations, and the limit is {MAX_COMBINATIONS:,}; list fewer values"


def problems(project: Project) -> Iterator[str]:
    campaign = project.campaign
    yield from _structure(campaign)
    yield from _budget(campaign)
    yield from _names(campaign)
    yield from _published(campaign)
    yield from metric_problems(campaign)
    yield from claim_problems(campaign)
    yield from _evidence(campaign)
    yield from setting_problems(project)
    variants = campaign.variants.values()
    if (
        campaign.load
        or campaign.answers
        or campaign.has_services
        or any(each.url or each.model or each.api_key_env for each in variants)
    ):
        from benchseal.kinds.load import validation

        yield from validation.problems(project)
    yield from command_problems(project)


def _structure(campaign: Campaign) -> Iterator[str]:
    if campaign.harness:
        for key in ("variants", "cases", "metrics"):
            if getattr(campaign, key):
                yield f"{key}: a [harness] reports its own {key}; describe them in [harness.samples]"
        if campaign.harness.samples and not campaign.baseline:
            yield "baseline: name the variant in the harness's samples that the others are compared with"
        yield from unknown("harness.selected", campaign.harness.selected, {*campaign.vars, "out"})
        if samples := campaign.harness.samples:
            yield from unknown("harness.samples.files", samples.files, {"out", "phase", "replicate"})
    elif not campaign.variants:
        yield 'variants: there is nothing to measure; add a table such as [variants.a] with command = "…"'
    elif campaign.baseline_name not in campaign.variants:
        yield (
            f"baseline: no variant is called {campaign.baseline!r}; "
            f"{suggest(campaign.baseline_name, campaign.variants)}"
        )
    for name, variant in campaign.variants.items() if campaign.kind == "commands" else ():
        if variant.command is None:
            yield f"variants.{name}.command: is required; add it"
    yield from measure_problems(campaign)
    of_python = (v.function or v.statement or v.in_place for v in campaign.variants.values())
    if campaign.functions or any(of_python):
        from benchseal.kinds.functions.validation import function_problems

        yield from function_problems(campaign)
    if campaign.distinct_devices and not campaign.gpu:
        yield "distinct_devices: devices are only identified with gpu = true; set that too"
    if proxy := campaign.proxy:
        if (proxy.pid is None) == (proxy.pid_file is None):
            yield "proxy: give either pid or pid_file"
        yield from unknown("proxy", [proxy.pid, proxy.pid_file, proxy.stats_file], campaign.vars)


def _budget(campaign: Campaign) -> Iterator[str]:
    budget = campaign.budget
    for key in ("pilot", "freeze", "measurement", "evidence"):
        limit = budget.seconds(key)
        if limit > budget.total or (limit == budget.total and key != "pilot"):
            yield (
                f"budget.{key}: {limit:g} s can never fit in a total of {budget.total:g} s, as a phase "
                "starts only if its whole limit is left; lower it or raise budget.total"
            )
        if (
            key != "freeze"
            and (key != "evidence" or campaign.evidence)
            and budget.seconds("reserve") >= limit
        ):
            yield (
                f"budget.reserve: {budget.seconds('reserve'):g} s leaves no time in the {key} limit of "
                f"{limit:g} s; lower it"
            )


def _names(campaign: Campaign) -> Iterator[str]:
    shared: dict[str, Mapping[str, object]] = {"vars": campaign.vars, "cases": campaign.cases}
    yield from _declared("vars", campaign.vars, {})
    yield from _declared("cases", campaign.cases, {"vars": campaign.vars})
    yield from _values("cases", campaign.cases)
    if "benchmark" in campaign.cases:
        yield "cases.benchmark: this key names the benchmarks inside one output; choose another"
    if len({case_key(case) for case in campaign.case_list()}) < combinations(campaign.cases):
        yield "cases: two cases read the same when their values are joined by commas; change a value"
    for name, variant in campaign.variants.items():
        yield from _declared(f"variants.{name}.tune", variant.tune, shared)
        yield from _values(f"variants.{name}.tune", variant.tune)
    for index, evidence in enumerate(campaign.evidence):
        keys = {key for row in evidence.rows() for key in row}
        yield from _declared(f"evidence[{index}].matrix", keys, {"vars": campaign.vars})


def _declared(key: str, names: Iterable[str], taken: Mapping[str, Mapping[str, object]]) -> Iterator[str]:
    for name in names:
        if not re.fullmatch(NAME, name):
            yield f"{key}.{name}: a placeholder's name has letters, digits, _ and -, and starts with a letter"
        elif name in RESERVED and name not in ("port", "blocks", "snapshot"):
            yield f"{key}.{name}: benchseal sets {{{name}}} itself; choose another name"
        yield from (f"{key}.{name}: also in [{table}]; rename one" for table in taken if name in taken[table])


def _values(key: str, axes: Mapping[str, Sequence[Scalar]]) -> Iterator[str]:
    for name, values in axes.items():
        if len(set(map(scalar, values))) < len(values):
            yield f"{key}.{name}: a value is listed twice; remove one"


def _published(campaign: Campaign) -> Iterator[str]:
    """Cases, configurations, claims and evidence names identify results, so they cannot be masked."""
    public = campaign.not_secret
    advice = "move it to [vars] and use it only in commands, or list its name in not_secret"
    tables = {"cases": campaign.case_list()}
    tables |= {f"variants.{name}.tune": product(each.tune) for name, each in campaign.variants.items()}
    tables |= {f"evidence[{index}].matrix": each.rows() for index, each in enumerate(campaign.evidence)}
    texts: dict[str, list[object]] = {"machine": [campaign.machine]}
    for key, rows in tables.items():
        for name, value in {pair for row in rows for pair in row.items()}:
            texts.setdefault(key, []).append(value)
            if isinstance(value, str) and secrets_in({name: value}, [value], public):
                yield f"{key}.{name}: this looks like a secret, and would be published; {advice}"
    texts |= {f"variants.{name}.rev": [each.rev] for name, each in campaign.variants.items()}
    texts |= {f"evidence[{index}].name": [each.name] for index, each in enumerate(campaign.evidence)}
    for index, claim in enumerate(campaign.claims):
        texts[f"claims[{index}]"] = [
            claim.variant,
            *(each for values in claim.case_filter().values() for each in values),
        ]
    for key, templates in texts.items():
        for name in campaign.vars.keys() & set(names_in(templates)):
            if secrets_in({name: campaign.vars[name]}, (), public):
                yield (
                    f"{key}: {{{name}}} looks like a secret, and would be published; leave it out, "
                    "or list it in not_secret"
                )


def _evidence(campaign: Campaign) -> Iterator[str]:
    for index, evidence in enumerate(campaign.evidence):
        key = f"evidence[{index}]"
        known = visible(campaign, "evidence", None, index)
        yield from unknown(
            f"{key}.name", evidence.name, known - PER_COMMAND - (constant(campaign) - {*campaign.vars})
        )
        yield from unknown(f"{key}.env", list(evidence.env.values()), known)
        values = [value for row in evidence.rows() for value in row.values()]
        yield from unknown(f"{key}.matrix", values, {*campaign.vars, "selected"})
        for name in (name for name in evidence.variants if name not in campaign.variants):
            yield f"{key}.variants: no variant is called {name!r}; {suggest(name, campaign.variants)}"
        if evidence.is_profile:
            from benchseal.config import explain

            yield from explain.problems(campaign, index)
        elif not (evidence.command or (evidence.variants and campaign.kind == "functions")):
            yield f"{key}.command: is required; add it"
        elif evidence.blocks:
            yield f'{key}.blocks: only preset = "profile" repeats its runs; remove it'
        if evidence.preset:
            try:
                steps(evidence.preset, tools=evidence.tools, args=evidence.args)
            except InputError as error:
                yield f"{key}.preset: {error}"
        elif evidence.tools or evidence.args:
            yield f"{key}: tools and args belong to a preset; name one, or put them in the command"
