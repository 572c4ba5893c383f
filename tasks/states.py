"""The final states of flows and tasks, which correspond to a command's exit codes."""

import logging
from typing import Any

from prefect import get_run_logger
from prefect.client.schemas.objects import State
from prefect.exceptions import CancelledRun, FailedRun, TerminationSignal
from prefect.states import Cancelled, Completed, Failed

from benchseal.errors import BenchsealError, InputError, text_of
from benchseal.masking import Masker
from benchseal.messages import masked
from benchseal.schemas.ledger import RefusedError
from benchseal.tasks.advice import for_form
from benchseal.text import plain

INTERRUPTS = (KeyboardInterrupt, TerminationSignal)  # Ctrl-C or a noticed Cancel, and SIGTERM or a runner's
EXPECTED_ERRORS = (BenchsealError, OSError, *INTERRUPTS)  # these are reported without a traceback


class Stopped(KeyboardInterrupt):
    """An interrupt whose message says what was kept."""


def _keep_log_record(record: logging.LogRecord) -> bool:
    """Filter out the traceback that Prefect logs after a returned failure, since it buries the cause."""
    error, text = record.exc_info and record.exc_info[1], str(record.msg)
    if text.startswith("Engine execution exited"):
        return not isinstance(error, BenchsealError | FailedRun | CancelledRun)
    return not text.startswith("Task run failed with state")


logging.getLogger("prefect.flow_runs").addFilter(_keep_log_record)
logging.getLogger("prefect.task_runs").addFilter(_keep_log_record)


def completed(message: str, data: object = None) -> State[Any]:
    """Return the Completed state that stands for exit code 0.

    `data` is persisted, and is what a caller gets.
    """
    return Completed(message=plain(message), data=data)


def failed_verdict(name: str, message: str) -> State[Any]:
    """Return the Failed state that stands for exit code 1, under a `name` that tells it from an error."""
    return Failed(name=name, message=plain(message))


def state_for_error(error: BaseException, masker: Masker | None = None) -> State[Any]:
    """Return the state for one of the EXPECTED errors, with its cause in the message and in the log."""
    if isinstance(error, INTERRUPTS):
        kept = error if isinstance(error, Stopped) else "Cancelled. Everything produced so far is kept."
        return Cancelled(message=plain(kept))
    if isinstance(error, BenchsealError):
        error.args = (masked(error.text, (masker or Masker.for_commands()).text),)
    get_run_logger().error("%s", message := for_form(text_of(error)))
    if isinstance(error, InputError):
        name = "Invalid"
    elif isinstance(error, RefusedError):
        name = "Refused"
    else:
        name = "Failed"
    return Failed(name=name, message=message, data=error)
