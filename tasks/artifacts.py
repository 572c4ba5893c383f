"""Publishing artifacts of the current flow run. One is dropped if the server is unreachable."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Literal, get_args
from uuid import UUID

from prefect import get_run_logger, runtime
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterFlowRunId, ArtifactFilterType
from prefect.client.schemas.objects import Artifact
from prefect.context import FlowRunContext, TaskRunContext

from benchseal.tasks import delivery
from benchseal.tasks.markdown import escaped, link, table

_Kind = Literal["markdown", "progress"]
_TOO_LARGE = "The server refused this artifact as too large. The run's own files hold all of it."


def artifact_key(*parts: str) -> str:
    """Join parts into a key of [a-z0-9-].

    If they had to change it gets a hash, so that two names never share a history.
    """
    text = "-".join(parts)
    key = re.sub("[^a-z0-9]+", "-", text.lower())[:80].strip("-")
    digest = hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:6]
    return key if key == text else f"{key}-{digest}".lstrip("-")


def publish_markdown(
    key: str, markdown: str, description: str, api: delivery.BestEffortClient | None = None
) -> None:
    """Publish a Markdown artifact, or a short notice in its place if the server finds it too large."""
    api = api or delivery.BestEffortClient()
    publish("markdown", key, markdown, escaped(description), api)
    if api.refusal is not None and api.refusal.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        publish("markdown", key, _TOO_LARGE, escaped(description), api)


def publish_table(
    key: str,
    rows: Sequence[Mapping[str, object]],
    description: str,
    api: delivery.BestEffortClient | None = None,
) -> None:
    """Publish rows that share their keys.

    They go as a Markdown table with escaped cells, since the UI renders a table artifact's cells as Markdown
    too.
    """
    markdown = table(list(rows[0]), (list(row.values()) for row in rows)) if rows else "Nothing to list."
    publish_markdown(key, markdown, description, api)


def publish_link(key: str, words: str, address: str, api: delivery.BestEffortClient) -> None:
    """Publish a link as Markdown. Prefect's own type `link` breaks the UI's graph of the run."""
    publish_markdown(key, link(words, address), words, api)


def publish(
    kind: _Kind,
    key: str | None,
    data: object,
    description: str,
    api: delivery.BestEffortClient,
) -> UUID | None:
    """Create an artifact in place of those that it outdates, and return its id, or None if that failed.

    `description` is Markdown. A progress bar has no key, and its description begins with `TITLE:`.
    """
    task = TaskRunContext.get()
    artifact = ArtifactCreate(
        type=kind,
        key=key and artifact_key(key),
        data=data,
        description=description,
        flow_run_id=runtime.flow_run.id,
        task_run_id=task.task_run.id if task else None,
    )
    made = api.attempt(lambda client: client.create_artifact(artifact))
    if key and api.refusal is not None:
        get_run_logger().warning(
            "The artifact %s was refused: %s", artifact.key, delivery.describe_refusal(api.refusal)
        )
    if made:
        api.attempt(lambda client: _delete_outdated(client, made))
    return made.id if made else None


def _delete_outdated(client: SyncPrefectClient, new: Artifact) -> None:
    """Delete the flow run's earlier versions of `new`. A result also outdates all that an earlier try showed.

    Retry and Resume keep the flow run, and the UI lists its artifacts in no useful order.
    """
    context = FlowRunContext.get()
    state = context.flow_run.state if context and context.flow_run else None
    shown = ArtifactFilter(
        flow_run_id=ArtifactFilterFlowRunId(any_=[runtime.flow_run.id]),
        type=ArtifactFilterType(any_=list(get_args(_Kind))),  # Prefect's own hold the states' data
    )
    for old in client.read_artifacts(artifact_filter=shown):
        is_of_earlier_try = state and old.created and old.created < state.timestamp
        if old.id != new.id and (_subject(old) == _subject(new) or (new.key and is_of_earlier_try)):
            client.delete_artifact(old.id)


def _subject(artifact: Artifact) -> tuple[str | None, str]:
    """Return what an artifact's versions share: the type, and the key or a progress bar's title."""
    return artifact.type, artifact.key or (artifact.description or "").partition(":")[0]
