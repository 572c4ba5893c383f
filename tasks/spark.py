"""The Spark audit and drill as tasks. Reports travel as the JSON data of audit_report.json."""

import functools
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.client.schemas.objects import State

from benchseal import spark
from benchseal.output import pages
from benchseal.tasks import delivery, links
from benchseal.tasks.artifacts import publish_link, publish_table
from benchseal.tasks.decorator import cancellable_task
from benchseal.tasks.observer import FlowObserver
from benchseal.tasks.states import completed, failed_verdict
from benchseal.text import count, plain

_MAX_FINDINGS = 200


def load_profile(profile: str | None) -> spark.Profile:
    return spark.load_profile(Path(profile) if profile else None)


def _publish(name: str, report: spark.AuditReport) -> None:
    rows = [
        {
            "route": route,
            "status": summary.status,
            "findings": sum(finding.route == route for finding in report.findings),
            "device": summary.device or "unknown",
            "started before cancel": "yes" if summary.started_before_cancel else "no",
            "ledger cleared": "yes" if summary.ledger_cleared else "no",
            "fresh answer": summary.fresh_answer or "none",
        }
        for route, summary in report.routes.items()
    ]
    api = delivery.BestEffortClient(timeout=20)
    publish_table(name, rows, f"{report.checkpoint}: {report.status}", api)
    page = functools.partial(pages.render, "benchseal.tasks", "audit.html", report=report, rows=rows)
    if address := links.upload_page(page, api):
        publish_link(f"{name}-report", "Open the audit", address, api)
    if report.findings:
        findings = [finding.document() for finding in report.findings[:_MAX_FINDINGS]]
        publish_table(f"{name}-findings", findings, count(len(report.findings), "finding"), api)
    for warning in report.warnings:
        get_run_logger().warning("%s", plain(warning.message))


@cancellable_task("audit-route", "audit {route}")
def audit_route(evidence_dir: str, profile: spark.Profile, route: str) -> dict[str, Any]:
    """Audit one route. The task completes whatever it finds, so that every route is audited."""
    audit = spark.audit_route(Path(evidence_dir), profile, route)
    for finding in audit.findings[:_MAX_FINDINGS]:
        get_run_logger().error("%s", plain(finding))
    return audit.document()


@cancellable_task("write-report")
def write_report(
    evidence_dir: str, profile: spark.Profile, audits: list[dict[str, Any]], output: str | None
) -> dict[str, Any]:
    """Combine the routes' audits into audit_report.json, and publish it."""
    routes = map(spark.RouteAudit.model_validate, audits)
    report = spark.write_report(Path(evidence_dir), profile, routes, Path(output) if output else None)
    _publish("spark-audit", report)
    return report.document()


@cancellable_task("drill")
def drill(
    evidence_dir: str, server: str, model: str, profile: spark.Profile, routes: list[str], overwrite: bool
) -> dict[str, Any]:
    """Run the cancel and restart drill on a real server, and publish its audit."""
    observer = FlowObserver()

    def on_progress(message: str) -> None:
        observer.note(message)
        observer.pulse()

    report = spark.drill(
        Path(evidence_dir),
        server,
        Path(model),
        profile,
        routes=routes,
        overwrite=overwrite,
        progress=on_progress,
    )
    _publish("spark-drill", report)
    return report.document()


def final_state(document: dict[str, Any], evidence_dir: str, output: str | None = None) -> State[Any]:
    """Return the state that a flow ends in, given its audit report."""
    report = spark.AuditReport.model_validate(document)
    path = spark.report_path(Path(evidence_dir), Path(output) if output else None)
    routes = ", ".join(f"{route}: {status}" for route, status in report.statuses().items())
    if report.status == "passed":
        return completed(f"{routes}. Report: {path}", document)
    first = (
        f" The first of {count(len(report.findings), 'finding')}: {report.findings[0]}."
        if report.findings
        else ""
    )
    return failed_verdict("AuditFailed", f"{routes}.{first} Report: {path}")
