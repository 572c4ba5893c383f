"""How flows and tasks end: the states that stand for a command's exit codes."""

import logging
from typing import Any

from prefect import get_run_logger
from prefect.client.schemas.objects import State
from prefect.exceptions import CancelledRun, FailedRun, TerminationSignal
from prefect.states import Cancelled, Completed, Failed

from benchseal.errors import BenchsealError, InputError
from benchseal.masking import Masker
from benchseal.schemas.ledger import RefusedError
from benchseal.tasks.advice import for_form
from benchseal.text import plain

INTERRUPTS = (KeyboardInterrupt, TerminationSignal)  # Ctrl-C or a noticed Cancel, and SIGTERM or a runner's
EXPECTED = (BenchsealError, OSError, *INTERRUPTS)  # what `ending` takes: none of these wants a traceback


class Stopped(KeyboardInterrupt):
    """An interrupt whose message says what was kept."""


def _is_news(record: logging.LogRecord) -> bool:
    """Prefect follows a returned failure with a traceback of its own, which buries the cause."""
    error, text = record.exc_info and record.exc_info[1], str(record.msg)
    if text.startswith("Engine execution exited"):
        return not isinstance(error, BenchsealError | FailedRun | CancelledRun)
    return not text.startswith("Task run failed with state")


logging.getLogger("prefect.flow_runs").addFilter(_is_news)
logging.getLogger("prefect.task_runs").addFilter(_is_news)


def done(message: str, data: object = None) -> State[Any]:
    """What exit 0 is to a command. `data` is persisted, and is what a caller gets."""
    return Completed(message=plain(message), data=data)


def answered_no(name: str, message: str) -> State[Any]:
    """What exit 1 is to a command: Failed, under a `name` that tells it from a breakdown."""
    return Failed(name=name, message=for_form(message))


def ending(error: BaseException, masker: Masker | None = None) -> State[Any]:
    """The state for one of EXPECTED, with its cause in the message and in the log."""
    if isinstance(error, INTERRUPTS):
        kept = error if isinstance(error, Stopped) else "Cancelled. Everything produced so far is kept."
        return Cancelled(message=plain(kept))
    if isinstance(error, BenchsealError):
        error.args = ((masker or Masker.for_commands()).text(str(error)),)
    get_run_logger().error("%s", message := for_form(error))
    name = (
        "Invalid" if isinstance(error, InputError) else "Refused" if isinstance(error, RefusedError) else None
    )
    return Failed(name=name or "Failed", message=message, data=error)
