"""Reading Nsight Systems' kernel summary (`cuda_gpu_kern_sum`), as CSV or as the default table."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchseal.readers.csv_tables import read_number, split
from benchseal.sanitizers.logs import Tally, clip, lines
from benchseal.schemas.evidence import EvidenceReading, Kernel
from benchseal.text import SECONDS_PER

MAX_ROWS = 20_000
_HEADER = re.compile(
    r'^ *"?Time ?\(%\)"?(?:,| +)"?Total Time(?: \((\w+)\))?"?(?:,| +)"?Instances[^\n]*Name"? *$', re.MULTILINE
)
_NO_CAPTURE = (
    "Check that the program reaches the GPU and calls cudaProfilerStart, or pass --capture-range=none"
)
_FAILURES = {
    "does not contain CUDA kernel data": f"the profile holds no CUDA kernel. {_NO_CAPTURE}",
    "\tNo reports were generated": f"nsys captured nothing. {_NO_CAPTURE}",
}


def present(text: str) -> bool:
    return any(sign in text for sign in _FAILURES) or ("Total Time" in text and bool(_HEADER.search(text)))


def read(paths: Sequence[Path], returncode: int | None) -> EvidenceReading:
    tally = Tally("nsys")
    kernels: list[Kernel] = []
    for path in paths:
        stream = lines(path)
        for line in stream:
            if header := _HEADER.match(line):
                kernels += _table(header, stream, tally)[: MAX_ROWS - len(kernels)]
            for sign, problem in _FAILURES.items():
                if sign in line:
                    tally.problem(problem)
    if not kernels and not tally.problems:
        tally.problem("there is no kernel summary from nsys. Read its stderr")
    return tally.reading(returncode, "recorded", kernels)


def _table(header: re.Match[str], stream: Iterator[str], tally: Tally) -> list[Kernel]:
    is_csv = "," in header[0]
    width = len(split(header[0]) if is_csv else re.split(r"  +", header[0].strip()))
    seconds = SECONDS_PER.get((header[1] or "ns").replace("μ", "u"))
    if seconds is None:
        tally.problem(f"the kernel summary's unit {header[1]!r} is unknown. Export it with --timeunit=ns")
        return []
    kernels: list[Kernel] = []
    share, rows = 0.0, 0
    for line in stream:
        if not line.strip():
            break
        if not line.strip(" -"):
            continue
        cells = split(line) if is_csv else re.split(r"  +", line.strip(), maxsplit=width - 1)
        if len(cells) != width:
            break
        # The share has one decimal, so it shows which mark this locale uses.
        mark = "," if "," in cells[0] else "."
        percent, total, launches = (read_number(cell, mark) for cell in cells[:3])
        if percent is None or total is None or launches is None or not (launches >= 1 and 0 <= total < 1e30):
            break
        share, rows = share + percent, rows + 1
        total_ns = total * round(seconds * 1e9)
        if len(kernels) < MAX_ROWS:
            name = clip(cells[-1])
            kernels.append(
                Kernel(name=name, launches=int(launches), total_ns=total_ns, mean_ns=total_ns / launches)
            )
    # Some versions round the shares to whole numbers, and downwards.
    if rows and share < 100 - rows:
        tally.problem(f"the kernel summary is truncated: its rows add up to {share:.0f}% of the time")
    return kernels
