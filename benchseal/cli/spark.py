"""`spark`: auditing and producing evidence that llama-server can be cancelled and restarted."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from benchseal import spark
from benchseal.cli.options import Json
from benchseal.output.terminal.console import note, print_json, say
from benchseal.records import Caveat
from benchseal.text import count

app = App(name="spark", help="Audit or produce evidence that llama-server can be cancelled and restarted.")

ProfileOption = Annotated[Path | None, Parameter(help="A TOML profile. Default: the built-in Spark one.")]
Server = Annotated[str, Parameter(help="The llama-server program: a path, or a name on PATH.")]
Model = Annotated[Path, Parameter(help="The GGUF file to serve.")]


@app.command(sort_key=0)
def audit(
    *, evidence_dir: Path, profile: ProfileOption = None, output: Path | None = None, json: Json = False
) -> int:
    """Check the reports and logs of a cancel-and-restart drill, and write audit_report.json.

    For example:
        benchseal spark audit --evidence-dir evidence

    Args:
        evidence_dir: The folder that holds the reports and logs.
        output: The file to write, or an existing folder to write in. Default: the evidence folder.
    """
    report = spark.audit(evidence_dir, spark.load_profile(profile), output)
    return _show(report, spark.report_path(evidence_dir, output), json)


@app.command(sort_key=1)
def drill(
    *,
    evidence_dir: Path,
    model: Model,
    server: Server = "llama-server",
    profile: ProfileOption = None,
    route: list[str] | None = None,
    overwrite: bool = False,
    json: Json = False,
) -> int:
    """Cancel a request on a real llama-server, restart it, write the evidence and audit it.

    For example:
        benchseal spark drill --evidence-dir evidence --model model.gguf

    Args:
        evidence_dir: The folder to write the reports and logs in.
        route: Drill and audit only this route; may be repeated. Default: all.
        overwrite: Replace these routes' earlier evidence in the folder.
    """
    report = spark.drill(
        evidence_dir,
        server,
        model,
        spark.load_profile(profile),
        routes=route or (),
        overwrite=overwrite,
        progress=note,
    )
    if profile is None and any(finding.check == "binaries" for finding in report.findings):
        note("The built-in profile pins Spark. For another model or server, run `benchseal spark draft`.")
    return _show(report, spark.report_path(evidence_dir), json)


@app.command(sort_key=2)
def draft(
    *,
    model: Model,
    output: Path = Path("profile.toml"),
    server: Server = "llama-server",
    device: str = "cpu",
    profile: Path | None = None,
    json: Json = False,
) -> int:
    """Serve a model once, and draft a profile from what was seen, for you to review.

    For example:
        benchseal spark draft --model model.gguf --output mine.toml

    Args:
        output: The profile to write. It must not exist.
        device: cpu, or a name from `llama-server --list-devices`.
        profile: Take the questions and [drill] settings from this profile. Default: Spark's.
    """
    base = spark.load_profile(profile)
    drafted = spark.draft_profile(output, server, model, device=device, base=base, progress=note)
    _warn(drafted.warnings)
    if json:
        print_json(drafted.document())
    else:
        say(f"Wrote {output}. Review it, then give it to `benchseal spark drill` as --profile.")
    return 0


def _show(report: spark.AuditReport, path: Path, json: bool) -> int:
    show_line = note if json else say
    for route, status in report.statuses().items():
        findings = [finding for finding in report.findings if finding.route == route]
        tally = f" ({count(len(findings), 'finding')})" if findings else ""
        show_line(f"{route}: {status}{tally}", "green" if status == "passed" else "red")
        for finding in findings:
            show_line(f"  {finding}")
    _warn(report.warnings)
    note(f"Report: {path}")
    if json:
        print_json(report.statuses())
    return 0 if report.status == "passed" else 1


def _warn(warnings: Sequence[Caveat]) -> None:
    for warning in warnings:
        note(f"warning: {warning.message}", "yellow")
