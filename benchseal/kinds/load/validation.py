"""Validation of a `[load]`, its metrics and its variants."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from benchseal.config.campaign import Campaign
from benchseal.config.placeholder_scope import unknown_placeholders
from benchseal.config.placeholders import names_in
from benchseal.config.project import HOOKS, Project
from benchseal.config.tables import SERVICE_METRICS
from benchseal.core.capacity import CAPACITY
from benchseal.core.load_metrics import FEWEST_FOR_P99, METRICS, TIMES
from benchseal.errors import InputError, suggest
from benchseal.kinds.answer_keys import Answers
from benchseal.kinds.load.keys import Load, ServerKeys, load_table
from benchseal.kinds.load.prompts import read_prompts
from benchseal.kinds.load.settings import load_metrics, server_setting, url_of, workload_of
from benchseal.kinds.load.workload import Workload

_OWN_FIELDS = {
    "stream": "replies are always streamed",
    "n": "each request gets one reply",
    "echo": "an echoed prompt would pass for a first token",
    "model": "use load.model",
    "ignore_eos": "use load.ignore_eos",
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "n_predict"), "use load.output_tokens"),
    **dict.fromkeys(("messages", "prompt"), "use load.prompts"),
}
_MOST_TOKENS_A_TRIAL = 50_000_000  # of prompts, which are all made before it starts


def problems(project: Project) -> Iterator[str]:
    """List what is wrong with a campaign that has a `[load]`."""
    campaign = project.campaign
    yield from _metric_problems(campaign)
    yield from _table_problems(campaign, load_table(campaign))
    for name in campaign.variants:
        yield from _variant_problems(project, name)
    known = {*campaign.vars, *campaign.cases}
    texts = load_table(campaign).model_dump(exclude={"model", "api_key_env"})
    unknowns = [
        each
        for key, value in texts.items()
        for each in unknown_placeholders(f"load.{key}", _leaves(value), known)
    ]
    yield from unknowns
    figures = _leaves([value for key, value in texts.items() if key not in ("body", "prompts")])
    stored = project.masker.variables(campaign.vars)
    for name in (name for name in names_in(figures) if stored.get(name) != campaign.vars.get(name)):
        yield f"vars.{name}: this looks like a secret, but `verify` needs it; list its name in not_secret"
    for case in () if unknowns else campaign.case_list():
        try:
            yield from _workload_problems(campaign, workload_of(campaign, case))
        except InputError as error:
            yield from error.problems


def _leaves(node: object) -> list[object]:
    """Return the single values in nested tables and lists."""
    if isinstance(node, dict | list):
        return [
            leaf for each in (node.values() if isinstance(node, dict) else node) for leaf in _leaves(each)
        ]
    return [node]


def _metric_problems(campaign: Campaign) -> Iterator[str]:
    """Report the metrics that a load does not have, or that it measures itself."""
    known = [*METRICS, CAPACITY, *SERVICE_METRICS]
    for name, metric in campaign.metrics.items():
        if name not in known:
            yield f"metrics.{name}: a [load] has no such metric; {suggest(name, known)}"
            continue
        if name in SERVICE_METRICS and not campaign.has_services and campaign.variants:
            yield (
                f"metrics.{name}: benchseal starts no service for {next(iter(campaign.variants))}; "
                "add one, or remove this"
            )
        if metric.model_dump(exclude_defaults=True):
            yield f"metrics.{name}: benchseal measures this itself; leave its table empty"


def _table_problems(campaign: Campaign, load: Load) -> Iterator[str]:
    """Report the keys that contradict each other, or that a load cannot honour."""
    if campaign.measure.same_output:
        yield "measure.same_output: a [load] compares its replies itself; use answers.agree_at_least"
    if (answers := campaign.table(Answers)) and (answers.rtol, answers.atol) != (None, None):
        yield "answers: replies are text, and have no rtol or atol; use agree_at_least"
    if answers and (answers.compare, answers.at_least, answers.k) != (None, None, None):
        yield "answers: compare, at_least and k are for functions; use agree_at_least"
    if campaign.measure.ignore_failure:
        yield "measure.ignore_failure: a request that fails always fails its trial; remove it"
    if (load.rate is None) == (load.concurrency is None):
        yield "load: give either rate (requests a second) or concurrency (requests at a time)"
    if load.prompts and load.input_tokens is not None:
        yield "load.input_tokens: the prompts file decides the prompts' length; keep one"
    if load.shared_prefix is True and not load.prompts:
        yield "load.shared_prefix: true sends a prompts file as it is; without one, give a number of tokens"
    for name in load.limits.keys() - TIMES.keys():
        yield f"load.limits.{name}: unknown; {suggest(name, TIMES)}"
    yield from _capacity_problems(campaign, load)
    if "goodput" in campaign.metrics and not load.limits:
        yield "metrics.goodput: it counts the requests that keep to load.limits; add limits = { ttft = 0.5 }"
    if load.limits and not load.seeks_capacity and "goodput" not in campaign.scales():
        yield "load.limits: only goodput uses them; add [metrics.goodput], or remove them"
    for key in load.body.keys() & _OWN_FIELDS.keys():
        yield f"load.body.{key}: {_OWN_FIELDS[key]}; remove it"
    try:
        json.dumps(load.body, allow_nan=False)
    except (TypeError, ValueError):
        yield "load.body: JSON has no dates, times, nan or inf; write them as strings"


def _capacity_problems(campaign: Campaign, load: Load) -> Iterator[str]:
    """Report what a search for capacity lacks or cannot give, and its keys in a load that is none."""
    if not load.seeks_capacity:
        if CAPACITY in campaign.metrics:
            yield 'metrics.capacity: it is the highest rate that keeps to load.limits; set load.rate = "max"'
        if load.attainment:
            yield 'load.attainment: only capacity uses it; set load.rate = "max", or remove it'
        return
    if not load.limits:
        yield 'load.limits: rate = "max" needs limits to keep to, such as { ttft = 0.5, tpot = 0.05 }'
    if CAPACITY not in campaign.scales():
        yield 'metrics: rate = "max" measures capacity; add [metrics.capacity]'
    for name in campaign.metrics.keys() & set(METRICS):
        yield f'metrics.{name}: rate = "max" has no one rate to take it at; remove it, or give a rate'


def _variant_problems(project: Project, name: str) -> Iterator[str]:
    """Check one variant's server, model and key."""
    campaign, key = project.campaign, f"variants.{name}"
    own = campaign.variants[name]
    url = own.view(ServerKeys).url
    if own.command:
        yield f"{key}.command: the [load] is the client; remove it, or put the server's command in service"
    for setting in ("model", "api_key_env"):
        where = f"{key if getattr(own, setting) else 'load'}.{setting}"
        given = server_setting(campaign, name, setting)
        if setting == "model":
            yield from unknown_placeholders(where, given, campaign.vars)
        elif given and not re.fullmatch(r"[A-Za-z_]\w*", given, re.ASCII):
            yield f"{where}: give the name of an environment variable, with no $, and never the key itself"
    if not (own.service or url):
        yield f"{key}: give it a service to start, or the url of a server that is running"
        return
    hooked = any(campaign.setting(name, hook) for hook in HOOKS)  # a hook may reconfigure the server
    for setting in () if own.service or hooked else ("rev", "build", "cache", "env", "cpus", "library_paths"):
        if getattr(own, setting):
            yield f"{key}.{setting}: this cannot reach a server that is already running; give it a service"
    unknowns = list(unknown_placeholders(f"{key}.url", url, {*campaign.vars, *["port"] * bool(own.service)}))
    yield from unknowns
    if url and not unknowns:
        if fault := _url_fault(url_of(own, project.scope.plus({"port": 1}))):
            yield f"{key}.url: {fault}"
        elif own.service and "port" in names_in(own.service.ready) and "port" not in names_in(url):
            yield f"{key}.url: its port is not the service's, so another would be measured; use {{port}}"


def _url_fault(url: str) -> str | None:
    """Say what is wrong with a server's URL, or return None."""
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not (whole and re.fullmatch(r"[!-~]+", url)):
        return "give a URL such as http://127.0.0.1:8000, in ASCII and without spaces"
    if "@" in parts.netloc or parts.query or parts.fragment:
        return (
            "a URL is stored, so it takes no user, password or query; name the key's variable in api_key_env"
        )
    if parts.path.rstrip("/").endswith("/completions"):
        return "give the server's root or the API's base, such as …/v1; load.api chooses the route"
    return None


def _workload_problems(campaign: Campaign, workload: Workload) -> Iterator[str]:
    """Report a case whose requests are too few for its metrics, or too large."""
    metrics = load_metrics(campaign)
    if (workload.concurrency or 0) > workload.requests:
        yield (
            f"load.requests: {workload.requests} can never be {workload.concurrency} at a time; "
            "use several times load.concurrency"
        )
    if workload.rate and workload.requests < 2:
        yield "load.requests: one request has no rate; send more, or use concurrency = 1"
    if workload.attainment and workload.requests < (least := max(10, round(1 / (1 - workload.attainment)))):
        yield f"load.requests: an attainment of {workload.attainment:g} cannot show in fewer than {least}"
    for name in metrics:
        if name.endswith("_p99") and workload.requests < FEWEST_FOR_P99:
            yield (
                f"metrics.{name}: of {workload.requests} requests it would only be the slowest; "
                f"raise load.requests to at least {FEWEST_FOR_P99}, or judge {name.removesuffix('_p99')}"
            )
        if name.startswith("tpot") and workload.output_tokens < 2:
            yield (
                f"load.output_tokens: {name} needs a second token; ask for more, or choose the metrics, "
                "as with [metrics.ttft]"
            )
    if workload.requests * ((workload.input_tokens or 0) + workload.shared_prefix) > _MOST_TOKENS_A_TRIAL:
        yield f"load.requests: a trial's prompts may have {_MOST_TOKENS_A_TRIAL:,} tokens in all; send fewer"


def prompt_files(project: Project) -> dict[str, Path]:
    """Return the prompts files by their names in the campaign.

    They count from its folder, so revisions get the same.
    """
    campaign = project.campaign
    given = load_table(campaign).prompts
    names = [project.scope.plus(case).expand(given) for case in campaign.case_list()] if given else []
    return {name: project.root / name for name in names}


def local_problems(project: Project, *, patient: bool) -> Iterator[str]:
    """List the prompts and keys that this machine lacks. When `patient`, a build may yet make the prompts."""
    campaign = project.campaign
    for path in prompt_files(project).values():
        try:
            if path.exists() or not patient:
                read_prompts(path, chat=load_table(campaign).api == "openai-chat")
        except InputError as error:
            yield f"load.prompts: {error}"
    for name, own in campaign.variants.items():
        try:
            api_key(campaign, name)
        except InputError as error:
            yield f"{f'variants.{name}' if own.view(ServerKeys).api_key_env else 'load'}.api_key_env: {error}"


def api_key(campaign: Campaign, variant: str) -> str | None:
    """Read a variant's key from the environment.

    No message repeats the variable's name, in case that is the key.
    """
    if not (variable := server_setting(campaign, variant, "api_key_env")):
        return None
    if not (key := os.environ.get(variable, "").strip()):
        raise InputError("the variable that api_key_env names is not set; export the server's key in it")
    if not re.fullmatch(r"[!-~]+", key):
        raise InputError("the variable that api_key_env names holds more than a key; export the key alone")
    return key
