"""The deployments, defined once, in the form that prefect.yaml gives them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from prefect.client.schemas.objects import ConcurrencyLimitConfig
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from benchseal import __version__
from benchseal.errors import InputError

Definition = dict[str, Any]

_NIGHTLY = "nightly_evidence"
SCHEDULE_SLUG = "nightly"  # tells our schedule from any that was added in the UI
_TOOLS = ("cache_prep", "resource_monitor", "proxy_stats", "spark_audit", "spark_drill")
_FLOWS = ("campaign", "job", "bisect", "backfill", *_TOOLS, _NIGHTLY)


@dataclass(frozen=True)
class NightlySchedule:
    """The nightly schedule. With no campaigns there is none."""

    campaigns: Sequence[str] = ()
    cron: str = "0 2 * * *"
    timezone: str = "UTC"
    update: str | None = None

    def __post_init__(self) -> None:
        try:
            CronSchedule(cron=self.cron, timezone=self.timezone)
        except ValidationError as error:
            advice = {
                "cron": f"--cron {self.cron!r}: give five fields, such as '0 2 * * *'",
                "timezone": f"--timezone {self.timezone!r}: give a name such as UTC or Europe/Paris",
            }
            problems = [advice[str(each["loc"][0])] for each in error.errors()]
            raise InputError("The nightly schedule is not valid:", problems) from None


def definitions(
    nights: NightlySchedule,
    store: str | None = None,
    pool: str | None = None,
    phase_pools: Sequence[str] = (),
) -> list[Definition]:
    """Define every flow as `<flow>/default`, and `campaign-phase/<pool>` for each pool that takes phases."""
    found = {name: _definition("default", f"{name}.{name}", pool) for name in _FLOWS}
    for name in ("campaign", "job", "bisect", "backfill", _NIGHTLY) if store else ():
        found[name]["parameters"]["store"] = store
    # A night that falls due during another is dropped. Queued, they would pile up.
    found[_NIGHTLY]["concurrency_limit"] = {"limit": 1, "collision_strategy": "CANCEL_NEW"}
    if nights.campaigns:
        found[_NIGHTLY]["parameters"]["campaigns"] = list(nights.campaigns)
        if nights.update:  # a new deployment's defaults must fit its form exactly, and null does not
            found[_NIGHTLY]["parameters"]["update"] = nights.update
        found[_NIGHTLY]["schedules"] = [
            {"slug": SCHEDULE_SLUG, "cron": nights.cron, "timezone": nights.timezone}
        ]
    phases = [_definition(each, "phase.campaign_phase", each) for each in dict.fromkeys(phase_pools)]
    return [*found.values(), *phases]


def remote_definition(pool: str, *, is_process_pool: bool) -> Definition:
    """Define `remote-campaign/<pool>`, which `--on` starts. Only a process pool gets job variables."""
    definition = _definition(pool, "remote.remote_campaign", pool)
    if not is_process_pool:
        del definition["work_pool"]["job_variables"]
    return definition


def _definition(name: str, flow: str, pool: str | None) -> Definition:
    """Define one deployment of `flow`, which is MODULE.FUNCTION in `benchseal.flows`."""
    definition: Definition = {"name": name, "entrypoint": f"benchseal.flows.{flow}", "parameters": {}}
    if pool:
        # Left alone, a process worker runs each flow in an empty folder and then deletes it, store and all.
        definition["work_pool"] = {"name": pool, "job_variables": {"working_dir": "."}}
    return definition


def build_deployment(definition: Mapping[str, Any]) -> RunnerDeployment:
    """Import a definition's flow, and make Prefect's deployment of it."""
    module, _, function = definition["entrypoint"].rpartition(".")
    flow = getattr(import_module(module), function)
    pool, limit = definition.get("work_pool", {}), definition.get("concurrency_limit")
    schedules = definition.get("schedules", [])
    deployment = RunnerDeployment.from_flow(
        flow,
        name=definition["name"],
        description=(flow.description or "").partition("\n\nArgs:")[0],
        version=__version__,
        parameters=definition["parameters"],
        schedules=[Cron(each["cron"], timezone=each["timezone"], slug=each["slug"]) for each in schedules],
        concurrency_limit=limit and ConcurrencyLimitConfig(**limit),
        paused=False,
        work_pool_name=pool.get("name"),
        job_variables=pool.get("job_variables"),
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    deployment._parameter_openapi_schema = flow.parameters  # Prefect has derived it afresh from the signature
    return deployment


def as_yaml(wanted: Sequence[Definition]) -> str:
    """Write definitions as the text of a prefect.yaml."""
    import yaml

    header = "# Written by `benchseal deploy --yaml`. Register these with: prefect deploy --all\n"
    # No pull steps: the flows come from the installed package.
    return header + yaml.safe_dump({"pull": [], "deployments": list(wanted)}, sort_keys=False)
