"""`accept`: closing a regression that is intended."""

from typing import Annotated

from cyclopts import Parameter

from benchseal.cli.history import show_regressions
from benchseal.cli.options import Json, StoreOption
from benchseal.errors import InputError
from benchseal.history import acceptance
from benchseal.output.terminal import console


def accept(
    name: str,
    /,
    *,
    reason: str | None = None,
    since: str | None = None,
    case: Annotated[tuple[str, ...], Parameter(show_default=False, json_list=False)] = (),
    metric: str | None = None,
    every: Annotated[bool, Parameter(name="--all")] = False,
    undo: bool = False,
    store: StoreOption = None,
    json: Json = False,
) -> int:
    """Accept a campaign's open regression as intended, so that it no longer stands. The reason is kept.

    For example:
        benchseal accept parser --reason 'it now validates its input'

    For example:
        benchseal accept parse --reason "Validates UTF-8 now"

    Args:
        name: The campaign's name, as `benchseal history` shows it.
        reason: Why the slowdown is intended. It is shown beside the step, on published pages too.
        since: Only the regression that began at this commit, range of commits or run.
        case: Only on this case: KEY=VALUE, or a value alone. Repeatable.
        metric: Only in this metric.
        every: Allow regressions that began at different times.
        undo: Take back what this command accepted, so that it stands again.
    """
    if undo and reason is not None:
        raise InputError("--undo takes no reason. Leave --reason out.")
    if not undo and not (reason and reason.strip()):
        raise InputError('Say why the slowdown is intended, with --reason "TEXT".')
    done = acceptance.accept(name, reason, since=since, cases=case, metric=metric, every=every, store=store)
    console.print_json(done.document()) if json else show_regressions(done.name, done.regressions)
    return 0
