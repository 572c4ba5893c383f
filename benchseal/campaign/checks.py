"""What can be wrong with a well-formed campaign, before any file or program is looked for."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from benchseal.campaign import shell
from benchseal.campaign.measure_checks import measure_problems
from benchseal.campaign.model import MAX_COMBINATIONS, TIMED_METRICS, Campaign, Scale, combinations, product
from benchseal.campaign.placeholders import NAME, RESERVED, Scope, names_in
from benchseal.campaign.project import STRETCH_HOOKS, Project, Use
from benchseal.campaign.selection import case_key
from benchseal.errors import InputError, suggest
from benchseal.evidence import steps
from benchseal.masking import secrets_in
from benchseal.method import same
from benchseal.readers import format_names
from benchseal.records import Scalar
from benchseal.text import scalar

_SOUNDS_LIKE_A_RATE = re.compile(
    r"^(?![nuµm]?s\s*/)[^/]*/|per.?s|through|bandwidth|flops|score|accuracy|(?<![a-z])([tqrf]ps|i?ops|[kmg]bps|rate)(?![a-z])",
    re.IGNORECASE,
)
_PER_COMMAND = {"out", "seed", "phase"}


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
    yield from _metrics(campaign)
    yield from _claims(campaign)
    yield from _evidence(campaign)
    yield from _settings(project)
    variants = campaign.variants.values()
    if (
        campaign.load
        or campaign.answers
        or campaign.has_services
        or any(each.url or each.model or each.api_key_env for each in variants)
    ):
        from benchseal.campaign import server_checks

        yield from server_checks.problems(project, _unknown)
    for use in project.uses():
        yield from _syntax(use)
        yield from _unknown(use.key, use.template, _visible(campaign, use.role, use.variant, use.evidence))


def _structure(campaign: Campaign) -> Iterator[str]:
    if campaign.harness:
        for key in ("variants", "cases", "metrics"):
            if getattr(campaign, key):
                yield f"{key}: a [harness] reports its own {key}; describe them in [harness.samples]"
        if campaign.harness.samples and not campaign.baseline:
            yield "baseline: name the variant in the harness's samples that the others are compared with"
        yield from _unknown("harness.selected", campaign.harness.selected, {*campaign.vars, "out"})
        if samples := campaign.harness.samples:
            yield from _unknown("harness.samples.files", samples.files, {"out", "phase", "replicate"})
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
        from benchseal.campaign.function_checks import function_problems

        yield from function_problems(campaign)
    if campaign.distinct_devices and not campaign.gpu:
        yield "distinct_devices: devices are only identified with gpu = true; set that too"
    if proxy := campaign.proxy:
        if (proxy.pid is None) == (proxy.pid_file is None):
            yield "proxy: give either pid or pid_file"
        yield from _unknown("proxy", [proxy.pid, proxy.pid_file, proxy.stats_file], campaign.vars)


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


def _constant(campaign: Campaign) -> set[str]:
    """The placeholders that have one value throughout."""
    return {*campaign.vars, *["here"] * campaign.offers_here}


def _visible(campaign: Campaign, role: str, variant: str | None, evidence: int | None = None) -> set[str]:
    """The placeholders that have a value when this kind of command runs."""
    names = _constant(campaign)
    if role == "build":
        return names | ({"layout"} if campaign.offers_layout else set())
    if evidence is not None:
        rows = campaign.evidence[evidence].rows()
        return names | _PER_COMMAND | {"selected"} | set(rows[0]).intersection(*rows)
    if variant is None:
        names |= _PER_COMMAND | {"replicate"} | ({"blocks"} if campaign.measure.blocks else set())
        return names | ({"selected"} if role == "measure" else set())
    own = campaign.variants[variant]
    names |= (
        {"phase", "replicate"} | ({"port"} if own.service else set()) | ({"snapshot"} if own.cache else set())
    )
    if role in STRETCH_HOOKS:
        return names | set(campaign.cases) | set(own.tune)
    if role != "service":
        return names | _PER_COMMAND | set(campaign.cases) | set(own.tune)
    one_config = campaign.setting(variant, "tune_scope") == "campaign" or combinations(campaign.cases) == 1
    return names | {"out"} | (set(own.tune) if one_config else set())


def _unknown(key: str, template: object, known: Iterable[str]) -> Iterator[str]:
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


def _syntax(use: Use) -> Iterator[str]:
    try:
        if (
            isinstance(use.template, str)
            and not shell.needs_shell(use.template)
            and not shell.split(use.template)
        ):
            yield f"{use.key}: the command is empty"
    except ValueError as error:
        yield f"{use.key}: {str(error).lower()}; close the quote, or write the command as a list"


def _settings(project: Project) -> Iterator[str]:
    campaign = project.campaign
    yield from _unknown("inputs", campaign.inputs, _constant(campaign))
    for variant in campaign.variants or [None]:
        known = _visible(campaign, "command", variant)
        for prefix, settings in zip(("", f"variants.{variant}."), project.settings_of(variant), strict=False):
            yield from _unknown(f"{prefix}cwd", settings.cwd, known)
            yield from _unknown(f"{prefix}stdin", settings.stdin, known)
            yield from _unknown(f"{prefix}output", settings.output, known)
            yield from _unknown(f"{prefix}keep", settings.keep, known)
            yield from _unknown(f"{prefix}library_paths", settings.library_paths, _constant(campaign))
            for name, value in settings.env.items():
                yield from _unknown(f"{prefix}env.{name}", value, known)
                if "=" in name:
                    yield f"{prefix}env.{name}: a variable's name cannot hold '='"
        yield from _unknown("measure.same_output", campaign.measure.same_output, known)
        for name, metric in campaign.metrics.items():
            yield from _unknown(f"metrics.{name}.file", metric.file, known)
        try:
            project.cpus(variant)
        except ValueError:
            yield (
                f'cpus: {campaign.setting(variant, "cpus")!r} is not a list of CPUs; write [2, 3] or "0-3,8"'
            )
    for name, own in campaign.variants.items():
        key = f"variants.{name}"
        yield from _unknown(f"{key}.rev", own.rev, campaign.vars)
        if own.rev and not project.revs()[name].strip():
            yield f"{key}.rev: it is empty; name a branch, a tag, a commit or WORKTREE"
        if own.cache:
            yield from _unknown(
                f"{key}.cache.snapshot", own.cache.snapshot, {*_constant(campaign), *campaign.cases}
            )
        if own.service:
            yield from _one_start(project, name)
            yield from _unknown(
                f"{key}.service.ready", own.service.ready, _visible(campaign, "service", name)
            )
            if not re.match(r"(https?|tcp)://[^/]", project.scope.expand(own.service.ready)):
                yield (
                    f"{key}.service.ready: give a URL such as http://127.0.0.1:{{port}}/health or "
                    "tcp://127.0.0.1:{port}"
                )
        used = set(
            names_in(
                [
                    *own.env.values(),
                    *campaign.env.values(),
                    *(campaign.setting(name, each) for each in ("cwd", "stdin")),
                ]
            )
        )
        used.update(each for use in project.uses() if use.variant == name for each in names_in(use.template))
        for unused in own.tune.keys() - used if own.command else ():
            yield (
                f"{key}.tune.{unused}: no command uses {{{unused}}}, so tuning it would only pick noise; "
                "use it or remove it"
            )


def _one_start(project: Project, variant: str) -> Iterator[str]:
    """A service starts once for all cases, so nothing that it starts with may differ between them."""
    campaign, own = project.campaign, project.campaign.variants[variant]
    varying = {name for name, values in campaign.cases.items() if len(values) > 1}
    if varying and campaign.setting(variant, "tune_scope") == "case":
        varying |= {name for name, values in own.tune.items() if len(values) > 1}
    prefix = f"variants.{variant}."
    settings: dict[str, object] = {
        f"env.{name}": value for name, value in campaign.env.items() if name not in own.env
    }
    settings |= {f"{prefix}env.{name}": value for name, value in own.env.items()}
    settings[f"{prefix if own.cwd else ''}cwd"] = campaign.setting(variant, "cwd")
    settings[f"{prefix}cache.snapshot"] = own.cache and own.cache.snapshot
    for key, template in settings.items():
        for name in varying.intersection(names_in(template)):
            yield (
                f"{key}: {{{name}}} differs between cases, but the service of {variant} starts once for "
                "all of "
                "them, and would get only the first; pass it in the variant's command, or measure each value "
                "in a run of its own"
            )


def _metrics(campaign: Campaign) -> Iterator[str]:
    for name, metric in campaign.metrics.items():
        key = f"metrics.{name}"
        if metric.count and (metric.reads_output or metric.unit or metric.better == "higher"):
            yield f"{key}: benchseal makes this count itself, and fewer are better; keep only count"
        if campaign.counts_instructions and not metric.count and (metric.is_timed(name) or not metric.exact):
            yield (
                f"{key}: counting instructions slows the command, so this would be wrong; measure it in a "
                "run of its own"
            )
        if metric.pattern:
            if metric.select or metric.format:
                yield f"{key}: pattern reads text, while select and format read a known format; keep one"
            try:
                if re.compile(metric.pattern).groups != 1:
                    yield f"{key}.pattern: needs exactly one group round the number, as in 'ms=(\\S+)'"
            except (re.error, OverflowError, RecursionError) as error:
                yield f"{key}.pattern: not a regular expression: {error}"
            yield from _direction(key, name, metric)
        if metric.format and metric.format not in format_names():
            yield f"{key}.format: unknown; {suggest(metric.format, format_names())}"
        if metric.is_timed(name) and (metric.unit or TIMED_METRICS[name]) != TIMED_METRICS[name]:
            yield f"{key}.unit: benchseal measures {name} in {TIMED_METRICS[name]}; remove the unit"
    if campaign.harness and (samples := campaign.harness.samples):
        yield from _direction("harness.samples", samples.value, samples)


def _direction(key: str, name: str, scale: Scale) -> Iterator[str]:
    if scale.better is None and any(_SOUNDS_LIKE_A_RATE.search(text) for text in (name, scale.unit or "")):
        yield (
            f"{key}.better: this sounds like a rate, and a wrong guess would turn the verdict round; "
            'say "higher" or "lower"'
        )


def _claims(campaign: Campaign) -> Iterator[str]:
    samples = campaign.harness.samples if campaign.harness else None
    known = {*campaign.vars, "selected"}
    for index, claim in enumerate(campaign.claims):
        key = f"claims[{index}]"
        if (claim.at_least is None) == (claim.no_worse_than is None):
            yield f"{key}: give either at_least (such as 1.25) or no_worse_than (such as 0.03)"
        if campaign.harness and not samples:
            yield f"{key}: there are no samples to judge it by; add [harness.samples]"
        elif claim.metric and claim.metric not in campaign.scales():
            yield (
                f"{key}.metric: no metric is called {claim.metric!r}; "
                f"{suggest(claim.metric, campaign.scales())}"
            )
        yield from _unknown(f"{key}.variant", claim.variant, known)
        if claim.variant == campaign.baseline_name:
            yield (
                f"{key}.variant: {claim.variant!r} is the baseline; name the variant that is compared with it"
            )
        elif (
            campaign.variants
            and Scope({}).expand(claim.variant) not in campaign.variants
            and not any(names_in(claim.variant))
        ):
            yield (
                f"{key}.variant: no variant is called {claim.variant!r}; "
                f"{suggest(claim.variant, campaign.variants)}"
            )
        axes = samples.case if samples else [*campaign.cases, "benchmark"]
        for axis, values in claim.case_filter().items():
            yield from _unknown(f"{key}.cases.{axis}", values, known)
            if axis not in axes:
                yield f"{key}.cases.{axis}: cases have no such key; {suggest(axis, axes)}"
            for value in values if axis in campaign.cases else []:
                if not any(same(value, each) for each in campaign.cases[axis]) and not any(names_in(value)):
                    advice = suggest(scalar(value), map(scalar, campaign.cases[axis]))
                    yield f"{key}.cases.{axis}: {value!r} is not measured; {advice}"


def _evidence(campaign: Campaign) -> Iterator[str]:
    for index, evidence in enumerate(campaign.evidence):
        key = f"evidence[{index}]"
        known = _visible(campaign, "evidence", None, index)
        yield from _unknown(
            f"{key}.name", evidence.name, known - _PER_COMMAND - (_constant(campaign) - {*campaign.vars})
        )
        yield from _unknown(f"{key}.env", list(evidence.env.values()), known)
        values = [value for row in evidence.rows() for value in row.values()]
        yield from _unknown(f"{key}.matrix", values, {*campaign.vars, "selected"})
        for name in (name for name in evidence.variants if name not in campaign.variants):
            yield f"{key}.variants: no variant is called {name!r}; {suggest(name, campaign.variants)}"
        if evidence.is_profile:
            from benchseal.campaign import explaining

            yield from explaining.problems(campaign, index)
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
