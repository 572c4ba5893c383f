"""Two functions of 2 µs under drifting load, with fresh arguments and checked answers, beside `timeit`.

Usage: functions_under_load.py [RUNS]
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from drifting_load import drifting_load
from figures import count
from python_work import by_timeit, function, runs_asked, sealed

MARGIN, SECONDS = 0.01, 10
STEPS, MORE = 100, 103  # of about 20 ns each
CAMPAIGN = """
name = "{second}"
[functions]
arguments = "work:make"
python = {python}
[variants.first]
function = "work:first"
[variants.second]
function = "work:{second}"
[measure]
margin = {margin}
soft_limit = 4
"""


def tries(folder: Path, second: str, runs: int) -> tuple[list[tuple[str, float]], list[float]]:
    """Our verdicts with their seconds, and the ratios of `timeit`'s two figures."""
    (folder / "campaign.toml").write_text(
        CAMPAIGN.format(second=second, python=json.dumps(sys.executable), margin=MARGIN), encoding="utf-8"
    )
    ours, theirs = [], []
    for _ in range(runs):
        began = time.perf_counter()
        (found,) = sealed(folder, "run", "--direct")["comparisons"]
        ours.append((found["verdict"], time.perf_counter() - began))
        a, b = (
            by_timeit(folder, f"from work import {name} as f", "f(0.5)", "-n", "50000")
            for name in ("first", second)
        )
        theirs.append(b / a)
        span = f"{found['speedup']:.3f} ({found['low']:.3f}–{found['high']:.3f})"
        print(f"{second}: {span} {ours[-1][0]} in {ours[-1][1]:.1f} s; timeit {a / b:.3f}", file=sys.stderr)
    return ours, theirs


def main(folder: Path, runs: int) -> None:
    code = ["def make(seed):\n    return (seed / 2**31,)\n", function("first", STEPS)]
    (folder / "work.py").write_text("".join([*code, function("same", STEPS), function("more", MORE)]))
    with drifting_load():
        ours, theirs = tries(folder, "more", runs)
        found = sum(verdict == "slower" and taken <= SECONDS for verdict, taken in ours)
        count(
            f"3% more work in a 2 µs function under drifting load, found within {SECONDS} s",
            found,
            runs,
            detail=f"in a median of {statistics.median(each for _, each in ours):.1f} s; "
            f"{MORE} multiplications against {STEPS}; `timeit` shows it over 1% slower in "
            f"{sum(each > 1 + MARGIN for each in theirs)}",
        )
        ours, theirs = tries(folder, "same", runs)
        wrong = sum(verdict in ("faster", "slower") for verdict, _ in ours)
        count(
            "Identical functions under that load, called faster or slower",
            wrong,
            runs,
            detail="`timeit`'s two figures are over 1% apart in "
            f"{sum(max(each, 1 / each) > 1 + MARGIN for each in theirs)}",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), runs_asked(10))
