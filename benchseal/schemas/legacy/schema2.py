"""The adapter of schema 2, which stored a campaign with its defaults written out, and no study.

This resolves such a campaign into the study that release 0.2 made of it.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchseal.core.placeholders import expand, names_in
from benchseal.core.study import as_text
from benchseal.records import DamagedError

Table = Mapping[str, Any]

_MOST_COMBINATIONS = 10_000
_SUPERVISORS_METRICS = ("wall", "user", "system", "cpu", "peak_rss")
_SERVICE_METRICS = ("service_ready", "service_peak_rss")
_LOAD_METRICS = ("ttft", "tpot", "latency", "ttft_p99", "tpot_p99", "latency_p99", "throughput", "goodput")
_DEFAULT_TOOLS = {"compute-sanitizer": ("memcheck", "racecheck", "synccheck", "initcheck")}
_PHASES = ("pilot", "freeze", "measurement-a", "measurement-b", "evidence")


def _unset(keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys.split())


# The defaults of both releases. A key that was not there yet has the value that changes nothing.
_SETTINGS: dict[str, Any] = {"env": {}} | _unset(
    "cwd cpus library_paths build setup teardown stdin output prepare check cleanup keep"
)
_CAMPAIGN = {
    **_SETTINGS,
    **_unset("baseline machine shell harness load functions answers proxy"),
    **{"description": "", "inputs": [], "not_secret": [], "vars": {}, "cases": {}},
    **{"gpu": False, "distinct_devices": False, "tune_scope": "case"},
}
_VARIANT = {
    **_SETTINGS,
    **_unset("command function statement in_place rev tune_scope cache service url model api_key_env"),
    "tune": {},
}
_MEASURE = {
    **_unset("blocks min_blocks max_blocks precision timeout soft_limit lockstep layouts"),
    **{"margin": 0.02, "warmup": 1, "stdout": "keep"},
    **{"ignore_failure": False, "same_output": False, "blocks_per_start": 1},
}
_SCALE = _unset("unit better resolution") | {"exact": False}
_METRIC = _SCALE | _unset("pattern file select format count")
_CLAIM: dict[str, Any] = _unset("metric at_least no_worse_than statistic") | {"cases": {}}
_EVIDENCE = {
    **_unset("command blocks timeout preset"),
    **{"required": True, "variants": [], "matrix": {}, "tools": [], "args": [], "env": {}},
}
_HARNESS = {
    **_unset("pilot pilot_timeout measure_timeout wrong_answer_exit samples"),
    "selected": "{out}/selected-configs.json",
}
_SAMPLES = _SCALE | {"variant": "variant", "block": "block", "value": "value", "case": [], "where": {}}
_PROXY = _unset("pid pid_file stats_file") | {"timeout": 2, "required": False}


def with_defaults(campaign: dict[str, Any]) -> dict[str, Any]:
    """Return a stored campaign with every key that release 0.2 knew."""
    whole = _with_subtables(_CAMPAIGN | campaign, harness=_HARNESS, proxy=_PROXY)
    return whole | {
        "harness": whole["harness"] and _with_subtables(whole["harness"], samples=_SAMPLES),
        "measure": _MEASURE | campaign.get("measure", {}),
        "metrics": {name: _METRIC | each for name, each in campaign.get("metrics", {}).items()},
        "claims": [_CLAIM | each for each in campaign.get("claims", [])],
        "evidence": [_EVIDENCE | each for each in campaign.get("evidence", [])],
        "variants": {
            name: _with_subtables(
                _VARIANT | each, cache={"pattern": "*.safetensors"}, service={"timeout": 120, "grace": 5}
            )
            for name, each in campaign.get("variants", {}).items()
        },
    }


def _with_subtables(table: dict[str, Any], **defaults: dict[str, Any]) -> dict[str, Any]:
    """Give each of the named subtables that is there its defaults."""
    return table | {key: values | table[key] for key, values in defaults.items() if table.get(key)}


def result_with_defaults(result: dict[str, Any]) -> dict[str, Any]:
    """Return a stored result in which each comparison has a `mode`, as those before lockstep did not."""
    return result | {"comparisons": [{"mode": "solo"} | each for each in result["comparisons"]]}


def study_of(campaign: Table, selection: Any) -> dict[str, Any]:
    """Return a stored campaign's study as JSON data. `selection` is None before the freeze."""
    measure, variants, budget = campaign["measure"], campaign["variants"], campaign["budget"]
    cases, scales = _product(campaign["cases"]), _scales(campaign)
    load, samples = campaign["load"], (campaign["harness"] or {}).get("samples")
    evidence = {} if selection is None else _evidence(campaign, selection)
    ignored = measure["ignore_failure"]
    return {
        "baseline": campaign["baseline"] or next(iter(variants), ""),
        "variants": list(variants),
        "cases": cases if variants else [],
        "served": [name for name, each in variants.items() if each["service"]],
        "scales": scales,
        "claims": [_claim(each, campaign["vars"], selection, scales) for each in campaign["claims"]],
        **{
            key: measure[key]
            for key in ("margin", "warmup", "blocks", "min_blocks", "max_blocks", "precision", "soft_limit")
        },
        "resident": _is_of_functions(campaign),
        "set_blocks": measure["blocks_per_start"],
        "agree_at_least": (campaign["answers"] or {}).get("agree_at_least"),
        "exit_codes": "any" if ignored is True else [0, *(ignored or ())],
        "loads": [_load(load, campaign["vars"] | case) for case in cases if load and selection is not None],
        "load_metrics": [name for name in scales if load and name in _LOAD_METRICS],
        "harness": samples and _harness(samples),
        "limits": {phase: budget[phase.partition("-")[0]] for phase in _PHASES},
        "deadline": budget["measurement"] - min(budget["reserve"], budget["measurement"] / 2),
        "evidence": list(evidence),
        "profiles": [name for name, is_profile in evidence.items() if is_profile],
        "tuned": not variants or any(_combinations(each["tune"]) > 1 for each in variants.values()),
        "gpu": campaign["gpu"],
    }


def _combinations(axes: Table) -> int:
    return math.prod(map(len, axes.values()))


def _product(axes: Table) -> list[dict[str, Any]]:
    if _combinations(axes) > _MOST_COMBINATIONS:
        raise DamagedError("campaign.json has too many cases, or an evidence matrix that is too large")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _is_of_functions(campaign: Table) -> bool:
    is_suite = (campaign["functions"] or {}).get("pytest") is not None
    has_code = any(each["function"] or each["statement"] for each in campaign["variants"].values())
    return (is_suite or has_code) and not (campaign["harness"] or campaign["load"])


def _scales(campaign: Table) -> dict[str, dict[str, Any]]:
    """Return every metric that is judged, the one that is tuned on first."""

    def scale(table: Table, *, printed: bool) -> dict[str, Any]:
        return {
            "better": table.get("better"),
            "exact": bool(table.get("exact") or table.get("count")),
            "resolution": table.get("resolution"),
            "printed": printed,
        }

    if _is_of_functions(campaign):
        return {"time": scale({}, printed=True)}
    if campaign["harness"]:
        samples = campaign["harness"]["samples"]
        return {samples["value"]: scale(samples, printed=True)} if samples else {}
    usual, load = ["wall"], campaign["load"]
    if load:
        usual = ["ttft", "tpot", "throughput", *["goodput"] * bool(load["limits"])]
    has_services, scales = any(each["service"] for each in campaign["variants"].values()), {}
    for name, table in (campaign["metrics"] or {name: {} for name in usual}).items():
        is_read = any(table.get(key) for key in ("pattern", "file", "select", "format", "count"))
        is_of_service = has_services and name in _SERVICE_METRICS and not is_read
        own = {"resolution": 1e-9} if is_of_service else table
        scales[name] = scale(own, printed=is_read or name not in _SUPERVISORS_METRICS)
    return scales


def _filled(value: object, variables: Table, selection: Any) -> object:
    return expand(value, variables, selection) if isinstance(value, str) else value


def _claim(claim: Table, variables: Table, selection: Any, scales: Table) -> dict[str, Any]:
    cases = {key: each if isinstance(each, list) else [each] for key, each in claim["cases"].items()}
    return {
        **claim,
        "variant": expand(claim["variant"], variables, selection),
        "metric": claim["metric"] or next(iter(scales), ""),
        "cases": {key: [_filled(one, variables, selection) for one in each] for key, each in cases.items()},
    }


def _load(load: Table, variables: Table) -> dict[str, Any]:
    def number(given: object) -> float | None:
        return None if given is None else float(expand(given, variables))

    return {
        **{key: number(load[key]) for key in ("rate", "concurrency", "requests")},
        "limits": {name: number(each) for name, each in load["limits"].items()},
        "max_lag": load["max_lag"],
    }


def _harness(samples: Table) -> dict[str, Any]:
    pattern = samples["files"].removeprefix("{out}/")
    phases = {f"measurement-{name}": name for name in "ab"}
    return {
        "patterns": {
            phase: expand(pattern, {"phase": phase, "replicate": name}) for phase, name in phases.items()
        },
        **{key: samples[key] for key in ("variant", "block", "value", "case", "where")},
        "unit": samples["unit"] or "",
        "better": samples["better"] or "lower",
    }


def _evidence(campaign: Table, selection: Any) -> dict[str, bool]:
    """Name each item of evidence, and say whether it is a profile."""
    items: dict[str, bool] = {}
    for table in campaign["evidence"]:
        for wanted in _item_names(table, campaign["vars"], selection):
            name, copy = wanted, 1
            while name in items:
                name = f"{wanted}-{(copy := copy + 1)}"
            items[name] = table["preset"] == "profile"
    return items


def _item_names(table: Table, variables: Table, selection: Any) -> Iterator[str]:
    """Yield a name for each matrix row, listed variant and tool of one [[evidence]] table."""
    hosts: Sequence[str] = [""]
    tools: Sequence[str] = [""]
    if table["preset"] != "profile":
        hosts = table["variants"] or hosts
        if table["preset"]:
            tools = list(dict.fromkeys(table["tools"] or _DEFAULT_TOOLS.get(table["preset"], tools)))
    matrix, named = table["matrix"], names_in(table["name"])
    for template in matrix if isinstance(matrix, list) else _product(matrix):
        row = {key: _filled(value, variables, selection) for key, value in template.items()}
        stem = [expand(table["name"], {**variables, **row}, selection)]
        stem += [] if named & set(row) else map(as_text, row.values())
        yield from ("-".join([*stem, *filter(None, pair)]) for pair in itertools.product(hosts, tools))
