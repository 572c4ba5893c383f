"""Resolving a campaign's `[load]` for one case, and finding each variant's server."""

import math
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from benchseal.config.campaign import Campaign, Variant
from benchseal.config.placeholders import Scope, names_in
from benchseal.core.capacity import CAPACITY
from benchseal.core.load_metrics import METRICS
from benchseal.core.plan import FEWEST_BLOCKS
from benchseal.errors import InputError
from benchseal.kinds.answer_keys import Answers
from benchseal.kinds.load.keys import ServerKeys, load_table
from benchseal.kinds.load.workload import FEWEST_INPUT_TOKENS, Workload
from benchseal.records import Scalar

INPUT_TOKENS = 256
ATTAINMENT, CAPACITY_BLOCKS, _CAPACITY_SECONDS = 0.9, 5, 14_400.0
PROBE_REQUESTS, _PROBE_MISSES = 200, 10  # the least in a probe, and of those the least that may miss
_MOST_REQUESTS, _MOST_TOKENS = 100_000, 10_000_000


def workload_of(campaign: Campaign, case: Mapping[str, Scalar]) -> Workload:
    """Resolve `[load]` for one case.

    Raises InputError with every value that is not the number that it should be.
    """
    load, scope, problems = load_table(campaign), Scope({**campaign.vars, **case}), []

    def number(key: str, given: object, least: int | None = None, most: float = 1e9) -> Any:
        """Above zero, or with `least`, whole."""
        if given is None:
            return None
        text = scope.expand(given)
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if least is None and 1e-6 <= value <= most:
            return value
        if least is not None and least <= value <= most and value.is_integer():
            return int(value)
        wanted = "a number above zero" if least is None else f"a whole number from {least} to {most:,}"
        problems.append(f"load.{key}: should be {wanted}, not {text!r}")
        return None

    def filled(node: Any) -> Any:
        """Fill in placeholders. A string that is just one keeps its value's type."""
        if isinstance(node, dict):
            return {key: filled(each) for key, each in node.items()}
        if isinstance(node, list):
            return list(map(filled, node))
        if isinstance(node, str) and [node] == [f"{{{name}}}" for name in names_in(node)]:
            return scope.values.get(node[1:-1], node)
        return scope.expand(node) if isinstance(node, str) else node

    input_tokens = INPUT_TOKENS if load.input_tokens is None and not load.prompts else load.input_tokens
    shared = load.shared_prefix
    workload = Workload(
        api=load.api,
        rate=None if load.seeks_capacity else number("rate", load.rate),
        concurrency=number("concurrency", load.concurrency, 1, _MOST_REQUESTS),
        requests=number("requests", load.requests, 1, _MOST_REQUESTS),
        input_tokens=number("input_tokens", input_tokens, FEWEST_INPUT_TOKENS, _MOST_TOKENS),
        prompts=load.prompts and scope.expand(load.prompts),
        output_tokens=number("output_tokens", load.output_tokens, 1, _MOST_TOKENS),
        shared_prefix=shared
        if isinstance(shared, bool)
        else number("shared_prefix", shared, 0, _MOST_TOKENS),
        ignore_eos=load.ignore_eos,
        body=filled(load.body),
        limits={name: number(f"limits.{name}", each) for name, each in load.limits.items()},
        stall=load.stall,
        max_lag=load.max_lag,
        attainment=load.attainment if load.seeks_capacity else None,
        allows_zero_goodput=True,
        allows_early_stop=True,
    )
    if problems:
        raise InputError("The load is not valid:", problems)
    return workload


def with_capacity_defaults(campaign: Campaign) -> Campaign:
    """Fill in a search for capacity's attainment, requests, blocks and budget, where they are left out."""
    load, measure = load_table(campaign), campaign.measure
    attainment = load.attainment or ATTAINMENT
    requests = max(PROBE_REQUESTS, round(_PROBE_MISSES / (1 - attainment)))
    filled: dict[str, object] = {"attainment": attainment}
    filled |= {} if "requests" in load.model_fields_set else {"requests": requests}
    if not (measure.blocks or measure.min_blocks or measure.max_blocks or measure.precision):
        size = measure.blocks_per_start
        blocks = size * max(FEWEST_BLOCKS, math.ceil(CAPACITY_BLOCKS / size))
        measure = measure.model_copy(update={"blocks": blocks})
    budget = campaign.budget
    if "total" not in budget.model_fields_set:
        budget = budget.model_copy(update={"total": _CAPACITY_SECONDS})
    return campaign.model_copy(
        update={"load": load.model_copy(update=filled), "measure": measure, "budget": budget}
    )


def load_metrics(campaign: Campaign) -> list[str]:
    """Return the campaign's metrics that come from the requests."""
    return [name for name in campaign.scales() if name in (*METRICS, CAPACITY)]


def url_of(variant: Variant, scope: Scope) -> str:
    """Return a variant's `url`, or else the address at which its service says that it is ready."""
    if (url := variant.view(ServerKeys).url) or not variant.service:
        return scope.expand(url)
    ready = urlsplit(scope.expand(variant.service.ready))
    return f"{'https' if ready.scheme == 'https' else 'http'}://{ready.netloc}"


def server_setting(campaign: Campaign, variant: str, key: str) -> str | None:
    """Return `model` or `api_key_env`: the variant's own, or else the load's."""
    found: str | None = getattr(campaign.variants[variant], key) or getattr(load_table(campaign), key)
    return found


def destinations(campaign: Campaign, scope: Scope) -> Iterator[tuple[str, list[str]]]:
    """Say, for each variant, where its requests would go, and with which variable's key."""
    for name, variant in campaign.variants.items():
        variable = server_setting(campaign, name, "api_key_env")
        yield (
            name,
            ["POST", url_of(variant, scope), *(["with", "the", "key", "in", variable] if variable else [])],
        )


def agreement_bar(campaign: Campaign) -> float | None:
    """Return `answers.agree_at_least`, if the campaign sets it."""
    answers = campaign.table(Answers)
    return answers.agree_at_least if answers else None
