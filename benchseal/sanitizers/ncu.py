"""Reading Nsight Compute's output: the details and raw pages, as CSV or as text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchseal.readers.csv_tables import decimal_mark, read_number
from benchseal.readers.source import UnreadableError
from benchseal.sanitizers.logs import Tally, clip, lines
from benchseal.sanitizers.ncu_pages import Measurement, is_page, measurements
from benchseal.sanitizers.presets import NCU_METRICS
from benchseal.schemas.evidence import EvidenceReading, Kernel

MAX_DISTINCT_KERNELS = 20_000
MAX_EXTRA_METRICS = 20  # more than this is a whole section set, which belongs in ncu's own viewer

_KEYS = NCU_METRICS | {
    "Duration": "duration_ns",
    "Registers Per Thread": "registers_per_thread",
    "Achieved Occupancy": "achieved_occupancy_pct",
    "Executed Instructions": "instructions",
}
_SCALES = {
    **{unit: 1e3**power for power, unit in enumerate(("ns", "us", "ms", "s"))},
    **{f"{prefix}second": 1e3**power for power, prefix in enumerate(("n", "u", "m", ""))},
    **{f"{prefix}byte": 1e3**power for power, prefix in enumerate(("", "K", "M", "G", "T"))},
    **{f"{prefix}hz": 1e3**power for power, prefix in enumerate(("", "K", "M", "G"))},
}
_WHOLE_UNITS = ("ns", "nsecond", "byte", "byte/block", "register/thread")
_MESSAGE = re.compile(r"==(PROF|ERROR|WARNING)== (.*)")
_MARK = re.compile(
    r"==PROF== |==WARNING== No kernels|==ERROR== (?:ERR_NVGPU|Nsight Compute"
    r"|The application returned an error|Could not open report|Failed to (?:profile|prepare|connect)"
    r"|Profiling)"
)


def present(text: str) -> bool:
    # Other tools' logs are full of "==", so the pattern runs only where a substring search allows it.
    hinted = any(f"{level}== " in text for level in ("PROF", "WARNING", "ERROR"))
    return (hinted and bool(_MARK.search(text))) or is_page(text)


@dataclass
class _Totals:
    launches: int = 0
    last_launch: object = None
    in_launch: set[str] = field(default_factory=set)
    sums: dict[str, tuple[float, int]] = field(default_factory=dict)


def read(paths: Sequence[Path], returncode: int | None) -> EvidenceReading:
    tally = Tally("ncu")
    kernels: dict[tuple[str, str, str], _Totals] = {}
    saved = False
    for path in paths:
        for message in filter(None, map(_MESSAGE.search, lines(path))):
            saved = saved or message[0].startswith("==PROF== Report: ")
            if problem := _problem(message[1], message[2]):
                tally.problem(problem)
        try:
            _add_up(path, kernels)
        except UnreadableError as error:
            tally.problem(str(error))
    table = [_kernel(key, totals) for key, totals in kernels.items()]
    measured = any(totals.sums for totals in kernels.values())
    if not tally.problems and not measured and (table or not saved):
        tally.problem("there is no measured kernel in ncu's output. Read its stderr")
    return tally.reading(returncode, "recorded", table)


def _problem(level: str, text: str) -> str | None:
    if "ERR_NVGPUCTRPERM" in text:
        return (
            "the driver denies access to the GPU's performance counters (ERR_NVGPUCTRPERM). Ask the host's "
            "owner to allow them, or set required = false on this evidence"
        )
    if text.startswith("No kernels were profiled"):
        return (
            "ncu profiled no kernel. Check that the program reaches the GPU and calls cudaProfilerStart, "
            "or pass --profile-from-start=on"
        )
    return f"ncu failed: {text}" if level == "ERROR" else None


def _values(path: Path) -> Iterator[str]:
    return (item.value for item in measurements(lines(path)))


def _add_up(path: Path, kernels: dict[tuple[str, str, str], _Totals]) -> None:
    """Add each launch's metrics in a file to its kernel's totals."""
    mark = decimal_mark(_values(path))  # numbers come in the user's locale
    for item in measurements(lines(path)):
        identity = (clip(item.kernel), clip(item.grid), clip(item.block))
        if identity not in kernels and len(kernels) >= MAX_DISTINCT_KERNELS:
            raise UnreadableError(
                f"there are over {MAX_DISTINCT_KERNELS:,} kernels. Filter with --kernel-name"
            )
        totals = kernels.setdefault(identity, _Totals())
        if totals.last_launch != (path, item.launch):
            totals.launches, totals.last_launch = totals.launches + 1, (path, item.launch)
            totals.in_launch.clear()
        key = _KEYS.get(item.metric, clip(item.metric))
        extras = sum(name not in _KEYS.values() for name in totals.sums)
        if key in totals.in_launch or (
            item.metric not in _KEYS and key not in totals.sums and extras > MAX_EXTRA_METRICS
        ):
            continue
        if (value := _in_base_units(item, mark)) is not None:
            totals.in_launch.add(key)
            total, times = totals.sums.get(key, (0.0, 0))
            totals.sums[key] = (total + value, times + 1)


def _in_base_units(item: Measurement, mark: str | None) -> float | None:
    if mark is None and item.unit in _WHOLE_UNITS:  # no fractions here, so a separator groups thousands
        mark = "." if "," in item.value else ","
    value = read_number(item.value, mark, ".")
    above, _, below = item.unit.partition("/")
    if (
        value is None
        or abs(value) > 1e30
        or (_KEYS.get(item.metric) == "duration_ns" and above not in _SCALES)
    ):
        return None
    per_second = 1e9 / _SCALES[below] if below.endswith(("s", "second")) and below in _SCALES else 1
    return round(value * _SCALES.get(above, 1) * per_second, 6)


def _kernel(identity: tuple[str, str, str], totals: _Totals) -> Kernel:
    means = {key: total / times for key, (total, times) in totals.sums.items()}
    mean_ns = means.pop("duration_ns", None)
    known = {key: means[key] for key in NCU_METRICS.values() if key in means}
    return Kernel(
        name=identity[0],
        launches=totals.launches,
        total_ns=None if mean_ns is None else mean_ns * totals.launches,
        mean_ns=mean_ns,
        grid=identity[1] or None,
        block=identity[2] or None,
        metrics=known if len(means) - len(known) > MAX_EXTRA_METRICS else known | means,
    )
