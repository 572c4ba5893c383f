"""The `cache-prep` flow."""

from typing import Any, Literal

from prefect.client.schemas.objects import State

from benchseal.cache import DEFAULT_PATTERN, CacheReport
from benchseal.errors import InputError
from benchseal.flows.forms import form_flow
from benchseal.tasks import cache
from benchseal.tasks.states import EXPECTED_ERRORS, completed, state_for_error


@form_flow("cache-prep")
def cache_prep(
    snapshot: str,
    mode: Literal["status", "stage", "cold", "warm"] = "status",
    task_root: str | None = None,
    pattern: str = DEFAULT_PATTERN,
) -> State[Any]:
    """Inspect or set the page cache's state for a checkpoint. Cold and warm are verified, or the run fails.

    Args:
        snapshot: A checkpoint's folder, or one file. For cold, the private copy that stage made.
        mode: status changes nothing, stage makes a private copy, cold evicts one, and warm reads files in.
        task_root: For stage and cold: the folder whose isolated-checkpoints/ holds private copies.
        pattern: Which of a folder's files count, at any depth.
    """
    try:
        if mode in ("stage", "cold") and not task_root:
            raise InputError(f"{mode} works on a private copy. Give task_root, the folder that holds it.")
        if mode == "stage":
            document = cache.stage(snapshot, task_root or "", pattern)
            return completed(f"Staged at {document['path']}", document)
        if mode == "status":
            document = cache.status(snapshot, pattern)
        else:
            document = cache.set_state(mode, snapshot, task_root or "", pattern)
    except EXPECTED_ERRORS as error:
        return state_for_error(error)
    verified = "" if mode == "status" else f"Verified {mode}. "
    return completed(
        f"{verified}Resident: {cache.describe_residency(CacheReport.model_validate(document).total)}.",
        document,
    )
