"""The rules that one route's evidence must meet. Each runs to its end, whatever the others found."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from benchseal.records import Record
from benchseal.spark.profile import Profile, Question, Route
from benchseal.spark.server_log import ServerLog

_MISSING: Any = object()
_SHOWN_CHARS = 200
MEMORY_POOL = "host_ram"


class Finding(Record):
    """One failure. `expected` and `found` are JSON values as text, or words such as `missing`."""

    route: str
    check: str
    file: str
    field: str
    expected: str
    found: str

    def __str__(self) -> str:
        return f"{self.file}: {self.field}: expected {self.expected}, found {self.found}"


def format_value(value: object) -> str:
    """Format a value as JSON, so that "false" and false look different. Long text is cut."""
    if value is _MISSING:
        return "missing"
    try:
        text = json.dumps(value)
    except RecursionError:
        return "a deeply nested value"
    return text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}..."


def _same_json(found: object, expected: object) -> bool:
    """Whether two JSON values are equal. Unlike in Python, 0 and False differ."""
    return found == expected and json.dumps(found, sort_keys=True) == json.dumps(expected, sort_keys=True)


@dataclass(frozen=True)
class CheckedField:
    """A place in one file, as one check sees it. Every failed expectation is added to `findings`."""

    findings: list[Finding]
    route: str
    file: str
    check: str = "files"
    path: str = ""
    value: Any = _MISSING

    def __getitem__(self, key: str) -> "CheckedField":
        value = self.value.get(key, _MISSING) if isinstance(self.value, dict) else _MISSING
        return replace(self, path=f"{self.path}.{key}".lstrip("."), value=value)

    def fail(self, expected: str, found: str | None = None) -> None:
        """Add a finding for this field. `found` defaults to its value."""
        self.findings.append(
            Finding(
                route=self.route,
                check=self.check,
                file=self.file,
                field=self.path or "whole file",
                expected=expected,
                found=format_value(self.value) if found is None else found,
            )
        )

    def require(self, expected: str, test: Callable[[Any], object]) -> bool:
        """Return whether the value is present and passes `test`. If not, add a finding."""
        if self.value is not _MISSING and test(self.value):
            return True
        self.fail(expected)
        return False

    def equals(self, expected: object) -> bool:
        return self.require(format_value(expected), lambda value: _same_json(value, expected))

    def text(self) -> str | None:
        """Return the value if it is text that is not blank. If not, add a finding."""
        valid = self.require("a name", lambda value: isinstance(value, str) and value.strip())
        return self.value if valid else None

    def count(self) -> int | None:
        """Return the value if it is an integer of zero or more. If not, add a finding."""
        valid = self.require("a count", lambda value: type(value) is int and value >= 0)
        return self.value if valid else None

    def rows(self) -> list["CheckedField"]:
        """Return the items of a list that is not empty. For anything else, add a finding."""
        if not self.require("a list with at least one row", lambda value: isinstance(value, list) and value):
            return []
        return [replace(self, path=f"{self.path}[{n}]", value=row) for n, row in enumerate(self.value)]


def execution_plans(report: CheckedField) -> list[CheckedField]:
    """Return the execution plans of the first worker and of the fresh one."""
    return [report["execution_plan"], report["restart_check"]["fresh_execution_plan"]]


def check_report(report: CheckedField, profile: Profile, route: Route) -> None:
    """Apply every rule to a route's JSON report. Each failure is added to its findings."""
    _check_outcome(replace(report, check="outcome"), route)
    _check_binaries(replace(report, check="binaries"), profile)
    _check_placement(replace(report, check="placement"), route)
    _check_answers(replace(report, check="answers"), profile)
    _check_cancellation(replace(report, check="cancellation"), profile)
    _check_ledgers(replace(report, check="ledgers"))
    _check_fresh_worker(replace(report, check="fresh worker"))


def _check_outcome(report: CheckedField, route: Route) -> None:
    status, error = report["status"], report["error"].value
    if status.value != "passed":
        reason = f" with the error {format_value(error)}" if isinstance(error, str) else ""
        status.fail(format_value("passed"), format_value(status.value) + reason)
    report["device"].equals(route.device)


def _check_binaries(report: CheckedField, profile: Profile) -> None:
    for plan in execution_plans(report):
        plan["model_sha256"].equals(profile.model_sha256)
        plan["server_sha256"].equals(profile.server_sha256)
        for name, digest in (profile.server_libraries or {}).items():
            plan["server_libraries"][name].equals(digest)


def _check_placement(report: CheckedField, route: Route) -> None:
    for plan in execution_plans(report):
        for key, pinned in route.placement().items():
            plan[key].equals(pinned)


def _check_answers(report: CheckedField, profile: Profile) -> None:
    questions = [profile.questions[case] for case in profile.checks]
    rows = report["checks"].rows()
    if rows and len(rows) != len(questions):
        report["checks"].fail(f"a row for each of {format_value(profile.checks)}", f"a list of {len(rows)}")
    fresh = report["restart_check"]["fresh_request"]
    for row, question in [*zip(rows, questions, strict=False), (fresh, questions[0])]:
        _check_answer(row["answer"], question)
    for row in [*rows, *report["measured"].rows(), fresh]:
        row["correct"].equals(True)


def _check_answer(answer: CheckedField, question: Question) -> None:
    wanted = ("text with the word " if question.match == "word" else "") + format_value(question.answer)
    answer.require(wanted, lambda value: isinstance(value, str) and question.accepts(value))


def _check_cancellation(report: CheckedField, profile: Profile) -> None:
    abort = report["abort_check"]
    abort["abort_case"].equals(profile.abort_case)
    started = abort["server_tasks_after_abort_request_start"]
    before, after = abort["server_tasks_before_abort_request"].count(), started.count()
    if before is not None and after is not None and after <= before:
        started.fail(f"more than the {before} before the request")
    abort["stale_output"].equals(False)
    abort["worker_exited"].equals(True)
    report["restart_check"]["late_output"].equals(False)


def started_before_cancel(report: CheckedField) -> bool:
    """Whether the server's count of tasks rose between sending the request and cancelling it."""
    before, after = (
        report["abort_check"][key].value
        for key in ("server_tasks_before_abort_request", "server_tasks_after_abort_request_start")
    )
    return type(before) is int and type(after) is int and 0 <= before < after


def _check_ledgers(report: CheckedField) -> None:
    for ledger in (
        report["abort_check"]["ledger_after_abort"],
        report["restart_check"]["first_runtime_ledger_after_shutdown"],
        report["ledger_after_shutdown"],
    ):
        ledger["reserved"].equals({MEMORY_POOL: 0})
        ledger["owners"].equals([])
        ledger["quarantined"].equals([])


def _check_fresh_worker(report: CheckedField) -> None:
    first, fresh = (plan["worker_generation"] for plan in execution_plans(report))
    old, new = first.text(), fresh.text()
    if new is not None and new == old:
        fresh.fail("a generation other than the first worker's")
    event = report["restart_check"]["fresh_request"]["stage_event"]["worker_generation"]
    if new is None:
        event.text()
    else:
        event.equals(new)


def check_task_starts(file: CheckedField, log: ServerLog, recorded: object) -> None:
    """Check that a log shows a started task, and at least the `recorded` count if the report has one."""
    least = max(1, recorded) if type(recorded) is int else 1
    if log.task_starts < least:
        replace(file, check="task starts", path="'processing task' lines").fail(
            f"at least {least}", str(log.task_starts)
        )


def check_log_agrees(file: CheckedField, log: ServerLog, plan: CheckedField | None, route: Route) -> None:
    """Check that a log shows the model where the plan says that it is.

    Without a plan, the log is compared with the profile, so that all faults show at once.
    """
    file = replace(file, check="logs agree")
    claims = route.placement() if plan is None else plan.value
    source = "the profile" if plan is None else plan.path
    offloads = [list(pair) for pair in sorted(log.offloads)]
    logged = {
        "offloaded_layers": ("'offloaded N/M layers' lines", offloads[0] if len(offloads) == 1 else offloads),
        "model_buffer_devices": ("'model buffer' lines on devices", log.buffer_devices),
        "all_model_buffers": ("'model buffer' lines", sorted(log.buffers)),
    }
    for key, (lines, found) in logged.items():
        claimed = claims.get(key)
        if not isinstance(claimed, list) or not all(isinstance(name, str) for name in claimed):
            if plan is not None and key not in route.placement():  # else `placement` has said so
                replace(plan[key], check=file.check).fail(f"{format_value(found)}, as in {file.file}")
        elif found != (claimed if key == "offloaded_layers" else sorted(set(claimed))):
            replace(file, path=lines).fail(f"{format_value(claimed)}, as in {source}", format_value(found))
        elif key == "all_model_buffers" and not found:
            replace(file, path=lines).fail("at least one", "none")
