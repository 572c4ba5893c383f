"""What schema 1 left unsaid: the defaults of a stored campaign, and the keys of a result."""

from typing import Any

_SECONDS = {"pilot": 240, "freeze": 60, "measurement": 180, "evidence": 360, "reserve": 15}
_TOTAL_SECONDS = 900
_CAMPAIGN = {"gpu": False, "distinct_devices": False, "shell": None, "tune_scope": "case"}
_MEASURE = {
    "margin": 0.02,
    "blocks": None,
    "warmup": 1,
    "timeout": None,
    "soft_limit": None,
    "stdout": "keep",
}
_SCALE = {"unit": None, "better": None, "exact": False, "resolution": None}
_SAMPLES = {**_SCALE, "variant": "variant", "block": "block", "value": "value"}

_KEYS = {
    "": "schema run_id name status summary error created_at benchseal_version wording_id follows "
    "freeze_sha256 inputs_sha256 timer machine margin budget attempts measurements comparisons claims "
    "evidence warnings earlier_runs earlier_runs_total earlier_seals",
    "measurements": "case variant metric config median low high unit better peak_rss_bytes "
    "peak_rss_is_upper_bound replicates",
    "comparisons": "case variant baseline metric unit verdict reason reason_code speedup low high mean_ratio "
    "replicates failed_attempts",
    "claims": "variant metric unit cases at_least no_worse_than threshold status reason blocked",
}


def with_defaults(campaign: dict[str, Any]) -> dict[str, Any]:
    """Schema 1 stored only what the user wrote."""

    def filled(table: dict[str, Any], **defaults: dict[str, Any]) -> dict[str, Any]:
        return table | {key: values | table[key] for key, values in defaults.items() if table.get(key)}

    whole = filled(
        _CAMPAIGN | campaign,
        harness={"selected": "{out}/selected-configs.json"},
        proxy={"timeout": 2, "required": False},
    )
    if whole.get("harness"):
        whole["harness"] = filled(whole["harness"], samples=_SAMPLES)
    return whole | {
        "budget": _budget(campaign.get("budget", {}), has_evidence=bool(campaign.get("evidence"))),
        "measure": _MEASURE | campaign.get("measure", {}),
        "metrics": {name: _SCALE | each for name, each in campaign.get("metrics", {}).items()},
        "evidence": [{"required": True} | each for each in campaign.get("evidence", [])],
        "variants": {
            name: filled(each, cache={"pattern": "*.safetensors"}, service={"timeout": 120, "grace": 5})
            for name, each in campaign.get("variants", {}).items()
        },
    }


def _budget(written: dict[str, Any], *, has_evidence: bool) -> dict[str, Any]:
    given = {key: value for key, value in written.items() if value is not None}
    total = given.get("total", _TOTAL_SECONDS)
    budget = {key: total * seconds / _TOTAL_SECONDS for key, seconds in _SECONDS.items()} | given
    if "reserve" not in given:
        budget["reserve"] = min(
            budget["reserve"], *(budget[phase] / 4 for phase in ("pilot", "measurement", "evidence"))
        )
    if not has_evidence and "evidence" not in given:
        budget["evidence"] = budget["freeze"]
    return budget | {"total": total}


def stored_keys(result: dict[str, Any]) -> dict[str, Any]:
    def only(row: dict[str, Any], kind: str) -> dict[str, Any]:
        return {key: row[key] for key in _KEYS[kind].split()}

    return only(result, "") | {kind: [only(row, kind) for row in result[kind]] for kind in _KEYS if kind}
