"""Publishing artifacts of the current flow run. One is dropped if the server is unreachable."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Literal
from uuid import UUID

from prefect import get_run_logger, runtime
from prefect.client.schemas.actions import ArtifactCreate
from prefect.context import TaskRunContext

from benchseal.tasks import delivery
from benchseal.tasks.markdown import escaped, link, table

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
    kind: Literal["markdown", "progress"],
    key: str | None,
    data: object,
    description: str,
    api: delivery.BestEffortClient,
) -> UUID | None:
    """Create an artifact and return its id, or None if that failed. `description` is Markdown."""
    task = TaskRunContext.get()
    artifact = ArtifactCreate(
        type=kind,
        key=key and artifact_key(key),
        data=data,
        description=description,
        flow_run_id=runtime.flow_run.id,
        task_run_id=task.task_run.id if task else None,
    )
    made = api.attempt(lambda client: client.create_artifact(artifact).id)
    if key and api.refusal is not None:
        get_run_logger().warning(
            "The artifact %s was refused: %s", artifact.key, delivery.describe_refusal(api.refusal)
        )
    return made
