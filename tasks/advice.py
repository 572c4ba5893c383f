"""Wording messages for Prefect's UI, where advice names buttons and fields, and not commands and flags."""

from prefect.context import FlowRunContext

from benchseal.messages import Message, Surface, Text
from benchseal.text import plain


def can_be_rescheduled() -> bool:
    """Whether the current flow run is a deployment's own, which Retry and Resume start afresh."""
    context = FlowRunContext.get()
    run = context and context.flow_run
    return bool(run and run.deployment_id and not run.parent_task_run_id)


def for_form(text: Text, surface: Surface | None = None) -> str:
    """Word a message for `surface`, or else for the current flow run. A plain sentence stays as it is."""
    return plain(text.words(surface or _current_surface()) if isinstance(text, Message) else text)


def _current_surface() -> Surface:
    """Return the surface of the current flow run. Only a campaign's can be taken further by Retry."""
    context = FlowRunContext.get()
    is_campaign = bool(context and context.flow and context.flow.name == "campaign")
    return "retry-menu" if is_campaign and can_be_rescheduled() else "form"
