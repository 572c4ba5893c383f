"""Putting the deployments on a server without undoing what people have changed there.

A variable on the server records what the flags last said. Where they say the same again, the server's value
stands, since any difference was made in the UI. Where they have changed, they win.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentUpdate, VariableCreate, VariableUpdate, WorkPoolCreate
from prefect.client.schemas.objects import DeploymentSchedule
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound

from benchseal.deployments.catalogue import SCHEDULE_SLUG, Definition, build_deployment
from benchseal.deployments.copies import adopt_copies

T = TypeVar("T")

_FLAGS_VARIABLE = "benchseal_flags"  # deployment -> setting -> a digest of what the flags last gave it
_PAUSED_VARIABLE = "benchseal_paused_by_serve"
_SCHEDULE, _DESCRIPTION = "the schedule", "the description"


@dataclass
class Registered:
    """The deployments that were registered, by name, and the edits from the UI that were kept."""

    ids: dict[str, UUID] = field(default_factory=dict)  # with the copies that no work pool runs
    originals: dict[str, DeploymentResponse] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)  # sentences: where the server differs from the flags


def _digest(value: object) -> str | None:
    """Hash a setting's value, so that a change can be seen without storing the value."""
    text = json.dumps(value, sort_keys=True)
    return None if value is None else hashlib.sha256(text.encode()).hexdigest()[:8]


def _read_variable(client: SyncPrefectClient, name: str, kind: type[T]) -> T | None:
    """Read a Prefect variable. None if it is missing or not of this type."""
    variable = client.read_variable_by_name(name)
    return variable.value if variable and isinstance(variable.value, kind) else None


def _write_variable(client: SyncPrefectClient, name: str, value: Any) -> None:
    """Create or update a Prefect variable."""
    if client.read_variable_by_name(name):
        client.update_variable(VariableUpdate(name=name, value=value))
    else:
        client.create_variable(VariableCreate(name=name, value=value))


def register(client: SyncPrefectClient, wanted: Sequence[Definition]) -> Registered:
    """Create or update each deployment. A missing work pool is made, for processes."""
    for pool in dict.fromkeys(each["work_pool"]["name"] for each in wanted if "work_pool" in each):
        _ensure_pool(client, pool)
    flags = _read_variable(client, _FLAGS_VARIABLE, dict) or {}
    stopped = _read_variable(client, _PAUSED_VARIABLE, list) or []
    outcome = Registered()
    for definition in wanted:
        deployment = build_deployment(definition)
        name, ours = deployment.full_name, _flag_settings(definition, deployment.description)
        try:
            stored = client.read_deployment_by_name(name)
        except ObjectNotFound:
            outcome.ids[name] = deployment.apply(_sync=True)  # type: ignore[call-arg,assignment]
        else:
            outcome.ids[name], theirs = stored.id, _stored_settings(stored)
            merged = _merge(ours, theirs, flags.get(name, {}))
            if spared := _needed_by_schedules(stored, merged):
                shown = json.dumps(spared, ensure_ascii=False)
                outcome.kept.append(f"{name}: a schedule from the UI runs with {shown} until it is deleted.")
                ours, merged = ours | spared, merged | spared
            paused = stored.paused and name not in stopped
            _update_deployment(client, stored, deployment, merged, paused)
            outcome.kept += [f"{name}: {each}" for each in _describe_kept_edits(ours, merged, stored, paused)]
        flags[name] = {key: _digest(value) for key, value in ours.items()}
    _write_variable(client, _FLAGS_VARIABLE, flags)
    outcome.originals = {name: client.read_deployment(each) for name, each in outcome.ids.items()}
    for name, copy in adopt_copies(client, outcome.originals, outcome.ids.values()).items():
        outcome.ids[name] = copy
        if name in stopped:
            client.resume_deployment(copy)
    if stopped:
        _write_variable(client, _PAUSED_VARIABLE, [name for name in stopped if name not in outcome.ids])
    return outcome


def pause(client: SyncPrefectClient, ids: Mapping[str, UUID]) -> None:
    """Pause the deployments, so that scheduled runs do not pile up. `register` resumes exactly these."""
    active = {name: each for name, each in ids.items() if not _is_paused(client, each)}
    _write_variable(client, _PAUSED_VARIABLE, list(active))
    for each in active.values():
        client.pause_deployment(each)


def _is_paused(client: SyncPrefectClient, deployment: UUID) -> bool:
    try:
        return client.read_deployment(deployment).paused
    except ObjectNotFound:  # deleted in the UI
        return True


def _ensure_pool(client: SyncPrefectClient, pool: str) -> None:
    """Create a process work pool, unless one of this name exists."""
    try:
        client.read_work_pool(pool)
        return
    except ObjectNotFound:
        from prefect.workers.process import ProcessWorker

    template = ProcessWorker.get_default_base_job_template()
    client.create_work_pool(WorkPoolCreate(name=pool, type="process", base_job_template=template))


def _flag_settings(definition: Definition, description: str | None) -> dict[str, Any]:
    """Return the parameters, schedule and description that the flags set, in one dictionary."""
    when = [[each["cron"], each["timezone"]] for each in definition.get("schedules", [])]
    settings = {**definition["parameters"], _SCHEDULE: when[0] if when else None, _DESCRIPTION: description}
    return {key: value for key, value in settings.items() if value is not None}


def _nightly_schedule(stored: DeploymentResponse) -> DeploymentSchedule | None:
    """Find the schedule that `--nightly` made."""
    return next((each for each in stored.schedules if each.slug == SCHEDULE_SLUG), None)


def _stored_settings(stored: DeploymentResponse) -> dict[str, Any]:
    """List a deployment's settings on the server, in the form of `_flag_settings`."""
    when: object = None
    if own := _nightly_schedule(stored):
        rule = own.schedule
        when = [rule.cron, rule.timezone] if isinstance(rule, CronSchedule) else str(rule)
    return {**stored.parameters, _SCHEDULE: when, _DESCRIPTION: stored.description}


def _merge(ours: Mapping[str, Any], theirs: Mapping[str, Any], before: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the flags' settings with the server's, given the digests of what the flags said `before`.

    A new or changed flag sets its value. A dropped one removes it, unless it was edited in the UI.
    """
    merged = {key: value for key, value in theirs.items() if key in ours or _digest(value) != before.get(key)}
    merged |= {key: value for key, value in ours.items() if _digest(value) != before.get(key)}
    return {key: value for key, value in merged.items() if value is not None}


def _missing_for_schedules(stored: DeploymentResponse, merged: Mapping[str, Any]) -> set[str]:
    """Name the required parameters that a schedule would lack, given the deployment's merged settings."""
    required = set((stored.parameter_openapi_schema or {}).get("required", ())) - merged.keys()
    staying = [each for each in stored.schedules if each.slug != SCHEDULE_SLUG or _SCHEDULE in merged]
    return {key for each in staying for key in required - (each.parameters or {}).keys()}


def _needed_by_schedules(stored: DeploymentResponse, merged: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters of dropped flags, if a schedule that stays could not run without one of them.

    It keeps them all, so that a night still updates, and still writes to the same store.
    """
    dropped = {key: value for key, value in stored.parameters.items() if key not in merged}
    return dropped if dropped.keys() & _missing_for_schedules(stored, merged) else {}


def _update_deployment(
    client: SyncPrefectClient,
    stored: DeploymentResponse,
    deployment: RunnerDeployment,
    merged: Mapping[str, Any],
    paused: bool,
) -> None:
    """Write merged settings to a deployment. Other schedules, tags, limits and automations stay."""
    schema = deployment._parameter_openapi_schema.model_dump(exclude_unset=True)
    changes: dict[str, Any] = {
        "version": deployment.version,
        "entrypoint": deployment.entrypoint,
        "description": merged.get(_DESCRIPTION, ""),
        "parameter_openapi_schema": schema,
        "parameters": {key: value for key, value in merged.items() if key in schema["properties"]},
        "paused": paused,
    }
    if deployment.work_pool_name != stored.work_pool_name:
        changes["work_pool_name"] = deployment.work_pool_name
    if deployment.job_variables:
        changes["job_variables"] = {**deployment.job_variables, **(stored.job_variables or {})}
    client.update_deployment(stored.id, DeploymentUpdate(**changes))
    own, when = _nightly_schedule(stored), merged.get(_SCHEDULE)
    if when == _stored_settings(stored)[_SCHEDULE]:
        return
    if own and when:
        client.update_deployment_schedule(
            stored.id, own.id, schedule=CronSchedule(cron=when[0], timezone=when[1])
        )
    elif own:
        client.delete_deployment_schedule(stored.id, own.id)
    elif when:
        body = [{"slug": SCHEDULE_SLUG, "schedule": {"cron": when[0], "timezone": when[1]}}]
        client.request("POST", "/deployments/{id}/schedules", path_params={"id": stored.id}, json=body)


def _describe_kept_edits(
    ours: Mapping[str, Any], merged: Mapping[str, Any], stored: DeploymentResponse, paused: bool
) -> Iterator[str]:
    """Describe each edit from the UI that stands against the flags."""
    for key in ours.keys() - {_DESCRIPTION}:
        if merged.get(key) != ours[key]:
            now = f"changed to {json.dumps(merged[key], ensure_ascii=False)}" if key in merged else "removed"
            yield f"{key} was {now} in the UI, and stays so until its flag changes."
    if (own := _nightly_schedule(stored)) and not own.active and _SCHEDULE in merged:
        yield "the schedule was switched off in the UI."
    if added := [each for each in stored.schedules if each.slug != SCHEDULE_SLUG]:
        yield f"{'a schedule was' if len(added) == 1 else f'{len(added)} schedules were'} added in the UI."
    for key in sorted(_missing_for_schedules(stored, merged)):
        yield f"a schedule has no value for {key}, so its runs will crash. Give it one in the UI."
    if paused:
        yield "it was paused in the UI."
