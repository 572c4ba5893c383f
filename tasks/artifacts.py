"""Publishing artifacts of the current flow run. One is dropped if the server is unreachable."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from http import HTTPStatus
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


def publish_markdown(key: str, markdown: str, description: str, line: delivery.Line | None = None) -> None:
    """Publish a Markdown artifact, or a short notice in its place if the server finds it too large."""
    line = line or delivery.Line()
    publish("markdown", key, markdown, escaped(description), line)
    if line.refusal is not None and line.refusal.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
        publish("markdown", key, _TOO_LARGE, escaped(description), line)


def publish_table(
    key: str, rows: Sequence[Mapping[str, object]], description: str, line: delivery.Line | None = None
) -> None:
    """Publish rows that share their keys.

    They go as a Markdown table with escaped cells, since the UI renders a table artifact's cells as Markdown
    too.
    """
    markdown = table(list(rows[0]), (list(row.values()) for row in rows)) if rows else "Nothing to list."
    publish_markdown(key, markdown, description, line)


def publish_link(key: str, words: str, address: str, line: delivery.Line) -> None:
    publish("link", key, link(words, address), escaped(words), line)


def publish(kind: str, key: str | None, data: object, description: str, line: delivery.Line) -> UUID | None:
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
    made = line.attempt(lambda client: client.create_artifact(artifact).id)
    if key and line.refusal is not None:
        get_run_logger().warning("The artifact %s was refused: %s", artifact.key, delivery.said(line.refusal))
    return made
