"""The drill: cancel a started request on a real llama-server, restart it, and write down what was seen.

The report's fields are observed like this:

- `worker_exited`: the operating system no longer has the server, or any child of it that was seen.
- `stale_output`: an answer arrived on the request's connection, which stays open while the server stops.
- `late_output`: that answer arrived, or the first log grew, at any time until the fresh server had stopped.
- The ledgers: the model's size plus `memory_overhead_bytes` is reserved before each start. It is returned
  when the processes are seen to be gone, and is quarantined otherwise.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from benchseal.errors import InputError, OperationError
from benchseal.files import write_json
from benchseal.messages import Message
from benchseal.records import now
from benchseal.spark.auditing import AuditReport, audit_route, report_path, write_report
from benchseal.spark.checks import MEMORY_POOL
from benchseal.spark.profile import Profile, load_profile
from benchseal.spark.worker import POLL_SECONDS, MemoryLedger, Reply, ServerSetup, Worker

_REPORT_SCHEMA = 1

Progress = Callable[[str], None]

_DELIVERY_SECONDS = 2.0  # for an answer that was already on its way when the server ended


class _DrillFailedError(Exception):
    """The drill ran, but the server did not behave as required."""


def drill(
    evidence_dir: Path,
    server: Path | str,
    model: Path,
    profile: Profile | None = None,
    *,
    routes: Sequence[str] = (),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> AuditReport:
    """Drill `routes` (default: all) one after another, then audit them.

    A drill that shows the wrong thing returns a failed report. If a server would not run, the other
    routes are still drilled and the failed report is written before OperationError is raised.
    """
    profile = profile or load_profile()
    setups = {
        name: ServerSetup.locate(server, model, profile.route(name), profile.drill)
        for name in routes or profile.routes
    }
    if silent := [
        case for case in (*profile.checks, profile.abort_case) if not profile.questions[case].prompt
    ]:
        raise InputError(
            "The drill has nothing to ask:", (f"questions.{case} needs a prompt" for case in silent)
        )
    _prepare_folder(evidence_dir, [name for route in setups for name in profile.files.of(route)], overwrite)
    errors = []
    for name, setup in setups.items():
        try:
            _RouteDrill(evidence_dir, profile, name, setup, progress).run()
        except OperationError as error:
            errors.append(f"{name}: {error}")
    report = write_report(
        evidence_dir, profile, [audit_route(evidence_dir, profile, name) for name in setups]
    )
    if errors:
        raise OperationError(
            "\n".join([f"The drill could not finish; its files are in {evidence_dir}.", *errors])
        )
    return report


def _prepare_folder(folder: Path, names: Sequence[str], overwrite: bool) -> None:
    """Create the folder and remove an earlier drill's files and verdict, so that two drills never mix."""
    if folder.exists() and not folder.is_dir():
        raise InputError(Message("drill-folder-is-file", folder=folder))
    if not overwrite and (taken := [name for name in names if (folder / name).exists()]):
        raise InputError(Message("drill-folder-in-use", folder=folder, files=", ".join(taken)))
    folder.mkdir(parents=True, exist_ok=True)
    for path in [report_path(folder), *(folder / name for name in names)]:
        path.unlink(missing_ok=True)


def _answered(request: Future[Reply]) -> bool:
    return request.done() and request.exception() is None


class _RouteDrill:
    """Drills one route. It fills in the report section by section, so a failed one shows how far it got."""

    def __init__(
        self, folder: Path, profile: Profile, route: str, setup: ServerSetup, progress: Progress | None
    ):
        self._profile, self._route, self._setup, self._progress = profile, route, setup, progress
        self._path, self._log, self._restart_log = (folder / name for name in profile.files.of(route))
        self._ledger = MemoryLedger(setup.capacity_bytes)
        self._report: dict[str, Any] = {
            "schema": _REPORT_SCHEMA,
            "scope": "whole chat requests sent straight to llama-server by `benchseal spark drill`",
            "status": "running",
            "started": now(),
            "model_file": str(setup.model),
            "memory_budget": {
                "capacities": {MEMORY_POOL: setup.capacity_bytes},
                "demands": {MEMORY_POOL: setup.demand_bytes},
            },
        }

    def run(self) -> None:
        try:
            self._step("starting the server")
            with Worker(self._setup, self._ledger, self._log) as first:
                self._ask_checks(first)
                cancelled = self._cancel(first)
            self._restart(first, cancelled)
            self._require_success()
            self._report["status"] = "passed"
        except _DrillFailedError as error:
            self._report |= {"status": "failed", "error": str(error)}
        except BaseException as error:
            self._report |= {"status": "failed", "error": str(error) or type(error).__name__}
            raise
        finally:
            self._report["ledger_after_shutdown"] = self._ledger.snapshot()
            write_json(self._path, self._report)

    def _step(self, message: str) -> None:
        write_json(self._path, self._report)  # a drill that is killed leaves how far it got
        if self._progress:
            self._progress(f"{self._route}: {message}")

    def _ask(self, worker: Worker, case: str) -> dict[str, Any]:
        self._step(f"asking {case}")
        return worker.ask(case, self._profile.questions[case])

    def _ask_checks(self, worker: Worker) -> None:
        report = self._report
        report |= {"startup_s": worker.startup_seconds, "execution_plan": worker.plan()}
        report |= {"device": worker.device(), "checks": []}
        for case in self._profile.checks:
            report["checks"].append(self._ask(worker, case))
        report["measured"] = [self._ask(worker, self._profile.checks[-1])]

    def _cancel(self, worker: Worker) -> Future[Reply]:
        case = self._profile.abort_case
        self._step(f"cancelling {case} once its task starts")
        before = worker.log().task_starts
        abort = self._report["abort_check"] = {
            "abort_case": case,
            "server_tasks_before_abort_request": before,
        }
        # The log is watched because polling /slots keeps a cancelled request generating.
        request = worker.send(self._profile.questions[case])
        while worker.log().task_starts == before and not request.done():
            time.sleep(POLL_SECONDS)
        worker.check_alive()
        log = worker.log()
        abort["server_tasks_after_abort_request_start"] = log.task_starts
        if request.done():
            request.result()
        if request.done() or log.task_ends > before:
            raise _DrillFailedError(f"The request finished before the cancel. Make questions.{case} longer.")
        began = time.perf_counter()
        outcome = worker.stop()
        if outcome.ended != "stopped":
            raise OperationError(f"The server {outcome.describe()} before the cancel. See {worker.log_path}.")
        abort |= {"stop_s": time.perf_counter() - began, "killed": outcome.killed}
        abort |= {"worker_returncode": outcome.returncode, "worker_exited": worker.gone()}
        wait([request], _DELIVERY_SECONDS)
        abort |= {"stale_output": _answered(request), "ledger_after_abort": self._ledger.snapshot()}
        return request

    def _restart(self, first: Worker, cancelled: Future[Reply]) -> None:
        logged = first.log().size
        restart: dict[str, Any] = {"first_runtime_ledger_after_shutdown": self._ledger.snapshot()}
        self._report["restart_check"] = restart
        self._step("starting a fresh server")
        with Worker(self._setup, self._ledger, self._restart_log) as fresh:
            restart |= {"fresh_startup_s": fresh.startup_seconds, "fresh_server_log": self._restart_log.name}
            restart["fresh_execution_plan"] = fresh.plan()
            restart["fresh_request"] = self._ask(fresh, self._profile.checks[0])
        answered_late = _answered(cancelled) and not self._report["abort_check"]["stale_output"]
        restart["late_output"] = answered_late or first.log().size > logged

    def _require_success(self) -> None:
        """Raise if anything went wrong, so that the report does not say "passed" before an audit."""
        report = self._report
        abort, restart = report["abort_check"], report["restart_check"]
        rows = [*report["checks"], *report["measured"], restart["fresh_request"]]
        faults = {
            "an answer was wrong": not all(row["correct"] for row in rows),
            "the cancelled request was answered": abort["stale_output"],
            "the first server wrote or answered after its end": restart["late_output"],
            "a server outlived its stop": not abort["worker_exited"] or self._ledger.snapshot()["owners"],
        }
        if seen := [fault for fault, happened in faults.items() if happened]:
            raise _DrillFailedError(f"The drill finished, but {' and '.join(seen)}.")
