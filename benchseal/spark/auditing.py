"""Audit a folder of evidence, route by route, into one report."""

import hashlib
import json
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar

from benchseal.errors import InputError, OperationError
from benchseal.files import decode_text, write_json
from benchseal.messages import Message
from benchseal.records import Caveat, Record, Versioned
from benchseal.spark import checks
from benchseal.spark.checks import CheckedField, Finding, format_value
from benchseal.spark.profile import REPORT_NAME, Profile, load_profile
from benchseal.spark.server_log import ServerLog
from benchseal.text import plain, size

MAX_REPORT_BYTES = 4 << 20  # real reports have about 7 kB, and parsed JSON can take 30 times its size
LIMITS = [
    "The restart makes a fresh runtime: no state is migrated from the cancelled one.",
    "Requests are whole: nothing is shown about cancelling a token stream.",
    "Each placement is restarted once: nothing is shown about concurrent or sustained recovery.",
]

Status = Literal["passed", "failed"]
T = TypeVar("T")


class FileDigest(Record):
    bytes: int
    sha256: str


class RouteSummary(Record):
    """What a route's evidence holds. None stands for what could not be read."""

    status: Status
    device: str | None
    old_generation: str | None
    new_generation: str | None
    first_server_task_starts: int | None
    second_server_task_starts: int | None
    started_before_cancel: bool
    fresh_answer: str | None
    ledger_cleared: bool
    files: dict[str, FileDigest]


class RouteAudit(Record):
    """The result of auditing one route."""

    route: str
    summary: RouteSummary
    findings: list[Finding]
    warnings: list[Caveat]


class AuditReport(Versioned):
    """The content of audit_report.json."""

    status: Status
    scope: str
    checkpoint: str
    model_sha256: str
    llama_server_sha256: str
    routes: dict[str, RouteSummary]
    findings: list[Finding]
    warnings: list[Caveat]
    limits: list[str]

    def statuses(self) -> dict[str, Status]:
        """Return each route's status by its name."""
        return {route: summary.status for route, summary in self.routes.items()}


def audit(evidence_dir: Path, profile: Profile | None = None, output: Path | None = None) -> AuditReport:
    """Audit every route and write the report, passed or failed. The default profile is Spark's."""
    profile = profile or load_profile()
    audits = [audit_route(evidence_dir, profile, route) for route in profile.routes]
    return write_report(evidence_dir, profile, audits, output)


def audit_route(evidence_dir: Path, profile: Profile, route: str) -> RouteAudit:
    """Run every check on one route. Whatever is wrong with its files is a finding, never an exception."""
    expected = profile.route(route)
    if not evidence_dir.is_dir():
        raise InputError(f"{evidence_dir} is not a folder. Give the folder that holds the reports and logs.")
    findings: list[Finding] = []
    digests: dict[str, FileDigest] = {}
    report, *log_files = (CheckedField(findings, route, name) for name in profile.files.of(route))

    if (data := _read(evidence_dir, report, _read_report)) is not None:
        digests[report.file] = FileDigest(bytes=len(data), sha256=hashlib.sha256(data).hexdigest())
        report = _parse_report(report, data)
    if isinstance(report.value, dict):
        checks.check_report(report, profile, expected)

    plans = checks.execution_plans(report)
    logs = [_read(evidence_dir, file, ServerLog.read) for file in log_files]
    recorded = (report["abort_check"]["server_tasks_after_abort_request_start"].value, None)
    for file, log, plan, starts in zip(log_files, logs, plans, recorded, strict=True):
        if log is not None:
            digests[file.file] = FileDigest(bytes=log.size, sha256=log.sha256)
            checks.check_task_starts(file, log, starts)
            checks.check_log_agrees(file, log, plan if isinstance(plan.value, dict) else None, expected)

    failed = {(finding.check, finding.file) for finding in findings}
    start_is_logged = logs[0] is not None and ("task starts", log_files[0].file) not in failed
    summary = RouteSummary(
        status="failed" if findings else "passed",
        device=_text(report["device"]),
        old_generation=_text(plans[0]["worker_generation"]),
        new_generation=_text(plans[1]["worker_generation"]),
        first_server_task_starts=logs[0].task_starts if logs[0] else None,
        second_server_task_starts=logs[1].task_starts if logs[1] else None,
        started_before_cancel=start_is_logged and checks.started_before_cancel(report),
        fresh_answer=_text(report["restart_check"]["fresh_request"]["answer"]),
        ledger_cleared=isinstance(report.value, dict) and ("ledgers", report.file) not in failed,
        files=digests,
    )
    warnings = list(_warnings(log_files, logs, expected.expected_device_name))
    return RouteAudit(route=route, summary=summary, findings=findings, warnings=warnings)


def write_report(
    evidence_dir: Path, profile: Profile, audits: Iterable[RouteAudit], output: Path | None = None
) -> AuditReport:
    """Assemble routes' audits and write them to `report_path(evidence_dir, output)`."""
    audits = list(audits)
    routes = {one.route: one.summary for one in audits}
    warnings = [warning for one in audits for warning in one.warnings]
    if left_out := [route for route in profile.routes if route not in routes]:
        message = Message("routes-left-out", routes=", ".join(left_out))
        warnings.append(Caveat.of(message))
    report = AuditReport(
        status="passed" if {summary.status for summary in routes.values()} == {"passed"} else "failed",
        scope=f"Cancelling one started request to llama-server and restarting it, on: {', '.join(routes)}.",
        checkpoint=profile.checkpoint,
        model_sha256=profile.model_sha256,
        llama_server_sha256=profile.server_sha256,
        routes=routes,
        findings=[finding for one in audits for finding in one.findings],
        warnings=warnings,
        limits=LIMITS,
    )
    path = report_path(evidence_dir, output)
    evidence = [evidence_dir / name for route in profile.routes for name in profile.files.of(route)]
    if path.resolve() in [file.resolve() for file in evidence]:
        raise InputError(Message("output-is-evidence", path=path))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, report.document())
    except OSError as error:
        raise OperationError(
            Message("output-not-writable", status=report.status, path=path, cause=error.strerror)
        ) from None
    return report


def report_path(evidence_dir: Path, output: Path | None = None) -> Path:
    """Return where the report goes. `output` is a file, or an existing folder to put it in."""
    place = output or evidence_dir
    return place / REPORT_NAME if output is None or place.is_dir() else place


def _read(folder: Path, file: CheckedField, reader: Callable[[Path], T]) -> T | None:
    """Read one file of evidence with `reader`. If that fails, add a finding and return None."""
    path = folder / file.file
    try:
        if stat.S_ISREG(path.stat().st_mode):  # opening a named pipe would wait for ever
            return reader(path)
        found = "something that is not a file"
    except FileNotFoundError:
        found = "missing"
    except OSError as error:
        found = error.strerror or str(error)
    file.fail("a readable file", found)
    return None


def _read_report(path: Path) -> bytes:
    with path.open("rb") as stream:
        data = stream.read(MAX_REPORT_BYTES + 1)
    if len(data) > MAX_REPORT_BYTES:
        raise OSError(f"more than {size(MAX_REPORT_BYTES)}, which is too large for a report")
    return data


def _parse_report(file: CheckedField, data: bytes) -> CheckedField:
    """Parse a report. Damaged JSON and repeated keys become findings."""

    def check_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        table = dict(pairs)
        if len(table) < len(pairs):
            key, times = Counter(key for key, _ in pairs).most_common(1)[0]
            file.fail("each key once", f"{format_value(key)} {times} times")
        return table

    try:
        document = json.loads(decode_text(data, "replace"), object_pairs_hook=check_unique_keys)
    except (ValueError, RecursionError) as error:
        file.fail("complete JSON", f"truncated or damaged text ({error})" if data else "an empty file")
        return file
    report = replace(file, value=document)
    report.require("a JSON object", lambda value: isinstance(value, dict))
    return report


def _text(field: CheckedField) -> str | None:
    return plain(field.value) if isinstance(field.value, str) else None


def _warnings(
    files: Sequence[CheckedField], logs: Sequence[ServerLog | None], device: str | None
) -> Iterator[Caveat]:
    """Yield warnings about what no rule forbids, but real evidence would not show."""
    if logs[0] and logs[1] and logs[0].size and logs[0].sha256 == logs[1].sha256:
        yield Caveat.of(Message("identical-logs", first=files[0].file, second=files[1].file))
    for file, log in zip(files, logs, strict=True):
        names = list(log.device_names.values()) if log else []
        if device and names and device not in names:
            yield Caveat.of(
                Message(
                    "other-device.audit",
                    file=file.file,
                    used=format_value(names),
                    expected=format_value(device),
                )
            )
