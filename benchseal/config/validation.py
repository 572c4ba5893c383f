"""Validation of a well-formed campaign, before any file or program is looked for."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from benchseal.config.campaign import Campaign
from benchseal.config.fields import MAX_COMBINATIONS, combinations, product
from benchseal.config.measure_validation import claim_problems, measure_problems, metric_problems
from benchseal.config.placeholder_scope import (
    PER_COMMAND,
    available_names,
    constant_names,
    unknown_placeholders,
)
from benchseal.config.placeholders import NAME, RESERVED, names_in
from benchseal.config.project import Project
from benchseal.config.rank_validation import rank_problems
from benchseal.config.settings_validation import command_problems, setting_problems
from benchseal.config.shards import shard_problems
from benchseal.core.study import case_key
from benchseal.errors import InputError, suggest
from benchseal.masking import secrets_in
from benchseal.messages import Message, Text, join
from benchseal.records import Scalar
from benchseal.sanitizers import steps
from benchseal.text import scalar


def size_problems(campaign: Campaign) -> Iterator[str]:
    """Report too many combinations. Call this first, since the other checks list the combinations."""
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


def problems(project: Project) -> Iterator[Text]:
    """List all that is wrong with a campaign, each as `key: problem; next step`."""
    campaign = project.campaign
    if unsplittable := list(shard_problems(campaign)):  # the other checks need a case
        yield from unsplittable
        return
    yield from _variant_problems(campaign)
    yield from campaign.kind.validate(project)
    for kind in campaign.kinds_with_keys():
        if kind is not campaign.kind:
            yield from kind.misplaced_keys(campaign)
    yield from measure_problems(campaign)
    yield from rank_problems(campaign)
    yield from _monitoring_problems(campaign)
    yield from _budget_problems(campaign)
    yield from _name_problems(campaign)
    yield from _published_secrets(campaign)
    yield from metric_problems(campaign)
    yield from claim_problems(campaign)
    yield from _evidence_problems(campaign)
    yield from setting_problems(project)
    yield from command_problems(project)


def _variant_problems(campaign: Campaign) -> Iterator[str]:
    """Require variants, with the baseline among them, unless the user's program names its own."""
    if campaign.kind.orders_own_trials:
        return
    if not campaign.variants:
        yield 'variants: there is nothing to measure; add a table such as [variants.a] with command = "…"'
    elif campaign.baseline_name not in campaign.variants:
        yield (
            f"baseline: no variant is called {campaign.baseline!r}; "
            f"{suggest(campaign.baseline_name, campaign.variants)}"
        )


def _monitoring_problems(campaign: Campaign) -> Iterator[str]:
    """Check the keys that say which devices and which proxy are watched."""
    if campaign.distinct_devices and not campaign.gpu:
        yield "distinct_devices: devices are only identified with gpu = true; set that too"
    if proxy := campaign.proxy:
        if (proxy.pid is None) == (proxy.pid_file is None):
            yield "proxy: give either pid or pid_file"
        yield from unknown_placeholders("proxy", [proxy.pid, proxy.pid_file, proxy.stats_file], campaign.vars)


def _budget_problems(campaign: Campaign) -> Iterator[str]:
    """Report a phase's limit that can never fit, or that the reserve uses up."""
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


def _name_problems(campaign: Campaign) -> Iterator[str]:
    """Check the names and values of variables, cases, tuning parameters and matrices."""
    shared: dict[str, Mapping[str, object]] = {"vars": campaign.vars, "cases": campaign.cases}
    yield from _declaration_problems("vars", campaign.vars, {})
    yield from _declaration_problems("cases", campaign.cases, {"vars": campaign.vars})
    yield from _repeated_values("cases", campaign.cases)
    if "benchmark" in campaign.cases:
        yield "cases.benchmark: this key names the benchmarks inside one output; choose another"
    if len({case_key(case) for case in product(campaign.cases)}) < combinations(campaign.cases):
        yield "cases: two cases read the same when their values are joined by commas; change a value"
    for name, variant in campaign.variants.items():
        yield from _declaration_problems(f"variants.{name}.tune", variant.tune, shared)
        yield from _repeated_values(f"variants.{name}.tune", variant.tune)
    for index, evidence in enumerate(campaign.evidence):
        keys = {key for row in evidence.rows() for key in row}
        yield from _declaration_problems(f"evidence[{index}].matrix", keys, {"vars": campaign.vars})


def _declaration_problems(
    key: str, names: Iterable[str], taken: Mapping[str, Mapping[str, object]]
) -> Iterator[str]:
    """Report a placeholder's name that is malformed, reserved, or taken by another table."""
    for name in names:
        if not re.fullmatch(NAME, name):
            yield f"{key}.{name}: a placeholder's name has letters, digits, _ and -, and starts with a letter"
        elif name in RESERVED and name not in ("port", "blocks", "snapshot"):
            yield f"{key}.{name}: benchseal sets {{{name}}} itself; choose another name"
        yield from (f"{key}.{name}: also in [{table}]; rename one" for table in taken if name in taken[table])


def _repeated_values(key: str, axes: Mapping[str, Sequence[Scalar]]) -> Iterator[str]:
    """Report a value that an axis lists twice."""
    for name, values in axes.items():
        if len(set(map(scalar, values))) < len(values):
            yield f"{key}.{name}: a value is listed twice; remove one"


def _published_secrets(campaign: Campaign) -> Iterator[str]:
    """Report secrets in cases, configurations, claims and evidence names.

    These identify results, so they cannot be masked.
    """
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


def _evidence_problems(campaign: Campaign) -> Iterator[Text]:
    """Check each `[[evidence]]` entry's placeholders, variants, command and preset."""
    for index, evidence in enumerate(campaign.evidence):
        key = f"evidence[{index}]"
        known = available_names(campaign, "evidence", None, index)
        yield from unknown_placeholders(
            f"{key}.name", evidence.name, known - PER_COMMAND - (constant_names(campaign) - {*campaign.vars})
        )
        yield from unknown_placeholders(f"{key}.env", list(evidence.env.values()), known)
        values = [value for row in evidence.rows() for value in row.values()]
        yield from unknown_placeholders(f"{key}.matrix", values, {*campaign.vars, "selected"})
        for name in (name for name in evidence.variants if name not in campaign.variants):
            yield f"{key}.variants: no variant is called {name!r}; {suggest(name, campaign.variants)}"
        if evidence.is_profile:
            yield from _profile_problems(campaign, index)
        elif not (evidence.command or (evidence.variants and not campaign.kind.evidence_needs_command)):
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


def _profile_problems(campaign: Campaign, index: int) -> Iterator[Text]:
    """Report why an entry with the profile preset could explain nothing."""
    evidence, key = campaign.evidence[index], f"evidence[{index}]"
    for name in ("command", "matrix", "env"):
        if getattr(evidence, name):
            yield f"{key}.{name}: a profile is of each variant's own command, on every case; remove it"
    if any(each.is_profile for each in campaign.evidence[:index]):
        yield f"{key}: only one piece of evidence can have the profile preset; remove this one"
    profiled = {campaign.baseline_name, *(evidence.variants or campaign.variants)}
    advice = Message("explain.off")
    if campaign.kind.orders_own_trials:
        yield join(
            f"{key}: a [{campaign.kind.name}] runs all its variants at once, so none can be profiled by "
            "itself; ",
            advice,
        )
    elif len(profiled) < 2:
        yield join(
            f"{key}: profiles explain a difference from the baseline; add a variant to compare, or ", advice
        )
    elif served := sorted(
        name for name in profiled & campaign.variants.keys() if campaign.variants[name].service
    ):
        yield join(f"{key}: a profile of {served[0]} would show its client, and not its service; ", advice)
