"""Making the deployments that people duplicate in the UI runnable.

The UI's copy has no entry point, so nothing can load its flow. Nor does `serve`'s runner know of it.
"""

from collections.abc import Collection, Mapping
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentUpdate
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterId, FlowFilter, FlowFilterId
from prefect.client.schemas.responses import DeploymentResponse

from benchseal import __version__

_MARK = " (copy)"  # ends the version of a copy. Other deployments of the same flow may be somebody else's


def adopt_copies(
    client: SyncPrefectClient, originals: Mapping[str, DeploymentResponse], known: Collection[UUID]
) -> dict[str, UUID]:
    """Give each copy of the `originals` their entry point and form, unless it is `known` already.

    Returns the ids of those that no work pool runs, by name.
    """
    by_flow = {each.flow_id: (name.partition("/")[0], each) for name, each in originals.items()}
    others = client.read_deployments(
        flow_filter=FlowFilter(id=FlowFilterId(any_=list(by_flow))),
        deployment_filter=DeploymentFilter(id=DeploymentFilterId(not_any_=list(known))),
    )
    without_pool = {}
    for copy in others:
        if copy.entrypoint and not (copy.version or "").endswith(_MARK):
            continue
        flow, original = by_flow[copy.flow_id]
        if copy.version != __version__ + _MARK:
            changes = DeploymentUpdate(
                version=__version__ + _MARK,
                entrypoint=original.entrypoint,
                parameter_openapi_schema=original.parameter_openapi_schema,
            )
            client.update_deployment(copy.id, changes)
        if not copy.work_pool_name:
            without_pool[f"{flow}/{copy.name}"] = copy.id
    return without_pool
