"""The evidence phase: each item's outcome and files, sanitizers' findings and profilers' kernels."""

from markupsafe import Markup

from benchseal.output.report.links import Links
from benchseal.output.report.markup import aside, badge, fill, fold, join, more, short, table, tone
from benchseal.schemas.evidence import EvidenceReading
from benchseal.schemas.result import EvidenceRow, Result
from benchseal.store.reader import RunReader
from benchseal.text import count, duration, number, size

_MOST_ITEMS = 300
_MOST_READINGS = 40
_MOST_KERNELS = 20
_MOST_FILES = 8
_MOST_METRICS = 12


def evidence_html(result: Result, link: Links) -> Markup:
    """Tabulate the evidence's items, and show their findings and kernels."""
    # Whatever is left out of a long list, it is not a finding.
    items = sorted(result.evidence, key=lambda row: (row.status != "findings", tone(row.status) == "good"))
    retried = len({row.attempt for row in items}) > 1
    rows = [
        (
            join([short(row.name), aside("" if row.required else "optional")]),
            row.attempt if retried else "",
            badge(row.status),
            join([short(row.detail, 400), aside(_counts(row.reading))]),
            duration(row.seconds),
            join(
                [
                    link.files(row.folder, row.files[:_MOST_FILES]),
                    aside(f"and more in {row.folder}/" if row.files[_MOST_FILES:] else ""),
                ]
            ),
        )
        for row in items[:_MOST_ITEMS]
    ]
    read = [
        (row, row.reading) for row in items if row.reading and (row.reading.findings or row.reading.kernels)
    ]
    return join(
        [
            table(("Item", "Attempt", "Outcome", "Reading", "Time", "Files"), rows, ("Time",)),
            more(len(items) - _MOST_ITEMS, "items", "result.json"),
            *(_reading_html(row, reading, shown=len(read) <= 4) for row, reading in read[:_MOST_READINGS]),
            more(len(read) - _MOST_READINGS, "readings", "result.json"),
        ]
    )


def explanations_html(contents: RunReader, result: Result) -> Markup:
    """Draw the profiles' explanations, if there are any."""
    if not result.explanations:
        return Markup()
    from benchseal.output.report import explanations

    return explanations.explanations_html(contents, result)


def _counts(reading: EvidenceReading | None) -> str:
    """Summarise a tool's output in a line: its errors and warnings, or its kernels."""
    if reading is None:
        return ""
    if reading.status in ("clean", "findings"):
        return f"{reading.format}: {count(reading.errors, 'error')}, {count(reading.warnings, 'warning')}"
    kernels = len(reading.kernels) + reading.kernels_omitted
    return reading.format + (f": {count(kernels, 'kernel')}" if kernels else "")


def _metric(name: str, value: float) -> str:
    """Write a kernel's metric in the unit that its name implies."""
    if "bytes" in name:
        return size(value)
    return f"{value:,.0f}" if value.is_integer() else number(value) + ("%" if name.endswith("_pct") else "")


def _reading_html(row: EvidenceRow, reading: EvidenceReading, *, shown: bool) -> Markup:
    """Show a sanitizer's findings, or else a profiler's kernels."""
    if reading.findings:
        body = join(fill("<pre>{}</pre>", short(finding, 1200)) for finding in reading.findings)
        return fold(
            f"{short(row.name)}: the first distinct findings", body, shown=shown or row.status == "findings"
        )
    rows = []
    for kernel in reading.kernels[:_MOST_KERNELS]:
        metrics = [
            fill(
                "<span>{} <b>{}</b></span>", name.removesuffix("_pct").replace("_", " "), _metric(name, value)
            )
            for name, value in list(kernel.metrics.items())[:_MOST_METRICS]
            if name != "duration_ns"
        ]
        rows.append(
            (
                fill('<code>{}</code><div class="metrics">{}</div>', short(kernel.name), join(metrics, " ")),
                kernel.grid or "",
                kernel.block or "",
                f"{kernel.launches:,}",
                *("" if ns is None else duration(ns / 1e9) for ns in (kernel.mean_ns, kernel.total_ns)),
            )
        )
    figures = ("Grid", "Block", "Launches", "Mean", "Total")
    body = table(("Kernel, with its means per launch", *figures), rows, figures)
    omitted = len(reading.kernels) + reading.kernels_omitted - len(rows)
    return fold(
        f"{short(row.name)}: the costliest kernels",
        body + more(omitted, "kernels", "the tool's files"),
        shown=shown,
    )
