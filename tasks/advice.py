"""Wording messages for Prefect's UI, where advice names buttons and fields, and not commands and flags."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from prefect.context import FlowRunContext

from benchseal.messages import Message, Surface, Text
from benchseal.text import plain

_CAMPAIGN_FLOWS = ("campaign", "remote-campaign")  # whose Retry can ask for a reason
_will_pause: ContextVar[Callable[[], bool] | None] = ContextVar("benchseal_will_pause", default=None)


def can_be_rescheduled() -> bool:
    """Whether the current flow run is a deployment's own, which Retry and Resume start afresh."""
    context = FlowRunContext.get()
    run = context and context.flow_run
    return bool(run and run.deployment_id and not run.parent_task_run_id)


def for_form(text: Text, surface: Surface | None = None) -> str:
    """Word a message for `surface`, or else for the current flow run. A plain sentence stays as it is."""
    return plain(text.words(surface or _current_surface()) if isinstance(text, Message) else text)


@contextlib.contextmanager
def advising_resume(will_pause: Callable[[], bool]) -> Iterator[None]:
    """Have advice name Resume, and not Retry, whenever `will_pause` says that a review comes next."""
    token = _will_pause.set(will_pause)
    try:
        yield
    finally:
        _will_pause.reset(token)


def _current_surface() -> Surface:
    """Return the surface of the current flow run, which decides how advice says to go on."""
    if (will_pause := _will_pause.get()) and will_pause():
        return "resume-menu"
    context = FlowRunContext.get()
    is_campaign = bool(context and context.flow and context.flow.name in _CAMPAIGN_FLOWS)
    return "retry-menu" if is_campaign and can_be_rescheduled() else "form"
