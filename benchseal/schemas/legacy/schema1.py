"""The adapter of schema 1, which stored only the keys that the user wrote, and a smaller result."""

from typing import Any

from benchseal.schemas.legacy import schema2

_SECONDS = {"pilot": 240, "freeze": 60, "measurement": 180, "evidence": 360, "reserve": 15}
_TOTAL_SECONDS = 900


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


def study_of(campaign: dict[str, Any], selection: Any) -> dict[str, Any]:
    """Return the study of a campaign that has its defaults, as JSON data."""
    study = schema2.study_of(campaign, selection)
    return study | {"harness": study["harness"] and study["harness"] | {"means": False}}


def with_defaults(campaign: dict[str, Any]) -> dict[str, Any]:
    """Return a stored campaign as schema 2 would have stored it, with the defaults of release 0.1."""
    whole = schema2.with_defaults(campaign)
    return whole | {"budget": _budget(campaign.get("budget", {}), has_evidence=bool(whole["evidence"]))}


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
    """Return a result without the keys that later schemas added."""

    def only(row: dict[str, Any], kind: str) -> dict[str, Any]:
        return {key: row[key] for key in _KEYS[kind].split()}

    return only(result, "") | {kind: [only(row, kind) for row in result[kind]] for kind in _KEYS if kind}
