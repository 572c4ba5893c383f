"""`benchseal inspect`: what the readers make of one file."""

import re
from pathlib import Path
from typing import Any

from benchseal.cli.options import Json
from benchseal.errors import InputError
from benchseal.files import open_text
from benchseal.output.terminal import console
from benchseal.profiling.callgrind import looks_like_callgrind
from benchseal.readers import Reading, Sample, read_samples
from benchseal.readers.folded_stacks import looks_folded
from benchseal.readers.pattern import read_pattern
from benchseal.sanitizers import EvidenceReading, Kernel, detect
from benchseal.text import count, duration, number, quantity, size

_HEAD_CHARS = 8192
_MAX_STATISTICS_LISTED = 20
_EXPORT_FIRST = {
    ".ncu-rep": "ncu --import FILE --csv --page raw --print-units base",
    ".nsys-rep": "nsys stats --report cuda_gpu_kern_sum --format csv FILE",
}


def inspect(
    file: Path,
    /,
    *,
    select: str | None = None,
    format: str | None = None,
    pattern: str | None = None,
    json: Json = False,
) -> int:
    """Show what benchseal reads from the output of a benchmark, a sanitizer, a profiler or nvidia-smi.

    Exits 1 for a failed benchmark, a finding, or a tool that did not do its job.

    For example:
        benchseal inspect results.json
        benchseal inspect out.txt --pattern 'took ([0-9.]+)'

    Args:
        file: The output to read. Its format is detected from the content.
        select: A figure, a benchmark's name, BENCHMARK:FIGURE or a JSON key path, as in a campaign's metric.
        format: Read it as this benchmark format instead of detecting one.
        pattern: Read it with this regular expression, which has one group round the number.
    """
    if not file.is_file():
        cause = "is not a regular file" if file.exists() else "does not exist"
        raise InputError(f"{file} {cause}. Save the tool's output to a file and give its path.")
    if pattern is not None:
        if select or format:
            raise InputError(
                "--pattern reads text, while --select and --format read a known format. Keep one."
            )
        return _report_samples(read_pattern([file], _validate_pattern(pattern)), json)
    if select is None and format is None:
        from benchseal.machine.smi import looks_like_smi

        with open_text(file) as stream:
            head = stream.read(_HEAD_CHARS)
        if looks_like_smi(head):
            return _report_devices(file, json)
        if looks_like_callgrind(head) or looks_folded(head) or file.suffix in (".folded", ".collapsed"):
            from benchseal.cli.inspect_profile import print_profile

            return _finish(print_profile(file, callgrind=looks_like_callgrind(head), quiet=json), json)
        if file.suffix in _EXPORT_FIRST:
            problem = f"{file}: is a binary report. Inspect the output of: {_EXPORT_FIRST[file.suffix]}"
            return _report_samples(Reading(format="unknown", ok=False, problems=[problem]), json)
        if evidence := detect([file], 0):
            return _report_evidence(file, evidence, json)
    return _report_samples(read_samples(file, select=select, format=format), json)


def _validate_pattern(pattern: str) -> str:
    try:
        groups = re.compile(pattern).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"--pattern is not a regular expression: {error}") from None
    if groups != 1:
        raise InputError("--pattern needs exactly one group round the number, as in 'ms=(\\S+)'.")
    return pattern


def _finish(document: dict[str, Any], json: bool) -> int:
    """Print the JSON document or its problems, and return the exit code."""
    if json:
        console.print_json(document)
    else:
        for problem in document["problems"]:
            console.say(f"problem: {problem}", style="red")
    return 0 if document["ok"] else 1


def _report_samples(reading: Reading, json: bool) -> int:
    if not json:
        console.say(f"{reading.format}: {count(len(reading.samples), 'sample')}", style="bold")
        if reading.samples:
            _print_samples(reading.samples)
        for skipped in reading.skipped:
            console.say(f"skipped: {skipped}", style="yellow")
        for note in reading.notes:
            console.say(f"note: {note}", style="yellow")
        if reading.samples and len(reading.figures) > 1:
            console.say(f"figures for --select: {_list_figures(reading.figures)}", style="dim")
    return _finish(reading.document(), json)


def _print_samples(samples: list[Sample]) -> None:
    work = list(dict.fromkeys(key for sample in samples for key in sample.work))
    rows = [
        (
            sample.name or "-",
            quantity(sample.value, sample.unit),
            sample.better or "not stated",
            *(_plain_number(sample.work[key]) if key in sample.work else "-" for key in work),
        )
        for sample in samples
    ]
    titles = [key.replace("_", " ") for key in work]
    console.print_table(["benchmark", "value", "better", *titles], rows, right=["value", *titles])


def _list_figures(figures: list[str]) -> str:
    """Join the figures' names. A long list leaves out their statistics, such as `latency.p99`."""
    stems = [figure for figure in figures if "." not in figure or figure.rpartition(".")[0] not in figures]
    if len(figures) - len(stems) < _MAX_STATISTICS_LISTED:
        return ", ".join(figures)
    return f"{', '.join(stems)}; --json also lists their statistics, such as .p99"


def _report_evidence(file: Path, reading: EvidenceReading, json: bool) -> int:
    if not json:
        counts = f" ({count(reading.errors, 'error')}, {count(reading.warnings, 'warning')})"
        shown = counts if reading.status in ("clean", "findings") else ""
        console.say(f"{reading.format}: {reading.status}{shown}", style="bold")
        for finding in reading.findings:
            console.say(f"  {finding}")
        if reading.kernels:
            _print_kernels(reading.kernels)
        if reading.kernels_omitted:
            console.say(f"and {count(reading.kernels_omitted, 'cheaper kernel')}", style="dim")
    problems = [f"{file}: {problem}" for problem in reading.problems]
    return _finish(
        {"format": reading.format, "ok": reading.ok} | reading.document() | {"problems": problems}, json
    )


def _print_kernels(kernels: list[Kernel]) -> None:
    def time(nanoseconds: float | None) -> str:
        return "-" if nanoseconds is None else duration(nanoseconds / 1e9)

    rows = [
        (kernel.name, f"{kernel.launches:,}", time(kernel.total_ns), time(kernel.mean_ns))
        for kernel in kernels
    ]
    console.print_table(["kernel", "launches", "total", "mean"], rows, right=["launches", "total", "mean"])
    for kernel in (kernel for kernel in kernels if kernel.metrics):
        console.say()
        shape = f", grid {kernel.grid}, block {kernel.block}" if kernel.grid else ""
        console.say(f"{kernel.name}{shape}", style="bold")
        metrics = [
            (key, size(value) if "_bytes" in key and "__" not in key else _plain_number(value))
            for key, value in kernel.metrics.items()
        ]
        console.print_table(["metric", "per launch"], metrics, right=["per launch"])


def _plain_number(value: float) -> str:
    return f"{value:,.0f}" if value.is_integer() else number(value)


def _report_devices(file: Path, json: bool) -> int:
    from benchseal.machine.smi import read_smi

    state = read_smi(file)
    if not json:
        driver = state.driver or "unknown"
        console.say(f"nvidia-smi: {count(len(state.devices), 'device')}, driver {driver}", style="bold")
        rows = [
            (
                device.index,
                device.name or "unknown",
                _or_unknown(device.sm_clock_mhz, " MHz"),
                _or_unknown(device.temperature_c, " C"),
                _or_unknown(None if device.processes is None else len(device.processes)),
                "unknown" if device.throttle_reasons is None else ", ".join(device.throttle_reasons) or "no",
            )
            for device in state.devices
        ]
        console.print_table(["gpu", "name", "SM clock", "temperature", "processes", "throttled"], rows)
    document = {"format": "nvidia-smi", "ok": bool(state.devices) and not state.problems} | state.document()
    return _finish(document, json)


def _or_unknown(value: int | None, unit: str = "") -> str:
    return "unknown" if value is None else f"{value}{unit}"
