"""A flow as people meet it in the UI: fields that open ready to type in, and that forgive a line break."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

from prefect import Flow, flow, runtime
from prefect.client.schemas.objects import State
from prefect.exceptions import Abort

from benchseal.flows.defaults import Alternatives, drop_overruled_defaults
from benchseal.flows.environment import drop_workers_path
from benchseal.flows.retries import number_subflows_afresh
from benchseal.tasks import delivery, privacy, process_label
from benchseal.tasks.decorator import FLOW_OPTIONS

P = ParamSpec("P")


def form_flow(
    name: str, *, alternatives: Alternatives = ()
) -> Callable[[Callable[P, State[Any]]], Flow[P, State[Any]]]:
    """Make a flow of a function that returns a state from tasks/states.py. Every flow here is made so.

    `alternatives` are groups of parameters that contradict each other. A value that is typed for one group
    overrules the deployment's defaults for the others.
    """

    def decorate(work: Callable[P, State[Any]]) -> Flow[P, State[Any]]:
        signature = inspect.signature(work)

        @functools.wraps(work)
        def filled_in(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
            process_label.label_flow_run()
            drop_workers_path()
            privacy.protect_flow_run()
            number_subflows_afresh()
            given = signature.bind(*args, **kwargs)
            overruled = drop_overruled_defaults(alternatives)
            for key, value in given.arguments.items():
                value, default = (
                    "" if key in overruled else _trimmed(value),
                    signature.parameters[key].default,
                )
                given.arguments[key] = default if value == "" and default is not signature.empty else value
            try:
                return work(*given.args, **given.kwargs)
            finally:
                _abort_if_deleted()

        made: Flow[P, State[Any]] = flow(name=name, **FLOW_OPTIONS)(filled_in)
        for field in made.parameters.properties.values():
            _open_for_typing(field)
        return made

    return decorate


def _abort_if_deleted() -> None:
    """End a deleted flow run without a final state, which Prefect would fail to store, with a traceback."""
    if delivery.is_deleted(delivery.BestEffortClient().read_state(runtime.flow_run.id)):
        delivery.started_tasks.clear()  # or the exit would wait for the server to record them
        raise Abort("The flow run was deleted.")


def _trimmed(value: object) -> object:
    """Every text box takes several lines, so Enter, or a paste, ends its text with a line break."""
    if isinstance(value, list):
        return [_trimmed(each) for each in value]
    return value.rstrip("\r\n") if isinstance(value, str) else value


def _open_for_typing(field: dict[str, Any]) -> None:
    """The UI opens a field whose default is None on a tab with nothing in it. The same values pass."""
    if field.get("default", True) in (None, ""):
        del field["default"]  # without a default, Prefect lets an optional field of one type be null
    choices = field.get("anyOf", [])
    kinds = [each for each in choices if each.get("type") != "null"]
    if any(each.get("type") == "object" for each in kinds):
        # A tab for an object stays empty. A field of no type gets a JSON editor, and `else` is still checked.
        field |= {"if": False, "else": {"anyOf": field.pop("anyOf")}}
    elif len(kinds) == 1 and "default" not in field and "enum" not in kinds[0]:
        del field["anyOf"]
        field |= kinds[0]
