"""Letting what was typed in a form win over the deployment's default parameters that contradict it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from prefect import get_run_logger
from prefect.context import FlowRunContext

from benchseal.flows.retries import is_first_try
from benchseal.tasks import delivery

Alternatives = Sequence[Collection[str]]  # groups of parameters, of which a flow run needs only one


def deployment_defaults() -> dict[str, Any]:
    """Return the default parameters of the current flow run's deployment, if it has one."""
    context = FlowRunContext.get()
    if not (context and context.flow_run and (deployment := context.flow_run.deployment_id)):
        return {}
    return (
        delivery.BestEffortClient().attempt(lambda client: client.read_deployment(deployment).parameters)
        or {}
    )


def drop_overruled_defaults(alternatives: Alternatives) -> set[str]:
    """Remove the defaults that a typed parameter overrules from the current flow run, and return their names.

    The UI then shows what was used, and Retry uses the same.
    """
    context = FlowRunContext.get()
    if not (alternatives and context and (flow_run := context.flow_run) and is_first_try()):
        return set()
    if dropped := _overruled(flow_run.parameters, deployment_defaults(), alternatives):
        get_run_logger().info(
            "The deployment's default for %s does not apply here.", ", ".join(sorted(dropped))
        )
        kept = {name: value for name, value in flow_run.parameters.items() if name not in dropped}
        delivery.BestEffortClient().attempt(
            lambda client: client.update_flow_run(flow_run.id, parameters=kept)
        )
        for name in dropped:
            (context.parameters or {}).pop(name, None)
    return dropped


def _overruled(given: Mapping[str, Any], defaults: Mapping[str, Any], alternatives: Alternatives) -> set[str]:
    """Name the parameters that only hold a default, while another group has a typed value."""
    typed = {name for name, value in given.items() if value and value != defaults.get(name)}
    inherited = {name for name, value in given.items() if value} - typed
    chosen = [group for group in alternatives if typed.intersection(group)]
    others = (group for group in alternatives if any(each != group for each in chosen))
    return {name for group in others for name in group} & inherited
