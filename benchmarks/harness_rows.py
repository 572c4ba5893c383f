"""Time and memory for a harness that writes a million rows: the reader alone, a whole run and `verify`.

BENCHSEAL_RELEASED may name a checkout of an earlier release, with its own .venv, to hold the times against.
"""

import json
import os
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from figures import figure
from sanitizer_log import measure

CASES, BLOCKS, VARIANTS = 50, 10_000, {"reference": 100.0, "tuned": 80.0}
ROWS = CASES * BLOCKS * len(VARIANTS)
FIELDS = ("rows", "variant", "round", "us")
READ = """\
import pathlib, sys
from benchseal.readers.harness import read_harness_rows
paths = [pathlib.Path(sys.argv[1])]
found = read_harness_rows(paths, variant="variant", block="round", value="us", case=["rows"], where={})
print(len(found.rows))
"""
CAMPAIGN = """\
name = "million-rows"
baseline = "reference"
[harness]
measure = "cp {replicate}.jsonl {out}/timings.jsonl"
[harness.samples]
files = "timings.jsonl"
variant = "variant"
block = "round"
value = "us"
case = ["rows"]
unit = "us"
"""


def rows(blocks: int, seed: int) -> Iterator[tuple[object, ...]]:
    """Every row is a trial of its own, which is the worst case: no two share a block."""
    noise = random.Random(seed)
    for block in range(blocks):
        for case in range(CASES):
            for variant, time in VARIANTS.items():
                yield 64 * (case + 1), variant, block, round(time * noise.lognormvariate(0, 0.05), 4)


def write(path: Path, blocks: int, seed: int = 0) -> Path:
    with path.open("w", encoding="utf-8") as file:
        if path.suffix == ".csv":
            file.write(",".join(FIELDS) + "\n")
            file.writelines(",".join(map(str, row)) + "\n" for row in rows(blocks, seed))
        else:
            file.writelines(
                json.dumps(dict(zip(FIELDS, row, strict=True))) + "\n" for row in rows(blocks, seed)
            )
    return path


def reader(folder: Path) -> None:
    for kind, name in (("JSON Lines", "timings.jsonl"), ("CSV", "timings.csv")):
        counted, seconds, peak = measure([sys.executable, "-c", READ, str(write(folder / name, BLOCKS))])
        if int(counted) != ROWS:
            raise SystemExit(f"The reader found {int(counted):,} of {ROWS:,} rows.")
        figure(f"Time to read a million harness rows, {kind}", seconds, " s", detail=f"{peak / 1e6:.0f} MB")


def campaign(folder: Path) -> Path:
    """Two replicates, of half a million rows each."""
    for seed, replicate in enumerate("ab"):
        write(folder / f"{replicate}.jsonl", BLOCKS // 2, seed)
    (folder / "campaign.toml").write_text(CAMPAIGN, encoding="utf-8")
    return folder / "campaign.toml"


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.cpu_seconds:.1f} s of CPU in {self.seconds:.1f} s, {self.peak_bytes / 1e6:,.0f} MB"


def costs(python: str | Path, file: Path, store: Path) -> dict[str, Cost]:
    """Of a run and of verifying it. -I keeps a checkout in the working directory from being imported."""

    def cost(*arguments: str) -> tuple[bytes, Cost]:
        before = os.times()
        printed, seconds, peak = measure(
            [str(python), "-I", "-m", "benchseal", *arguments, "--json", "--store", str(store)]
        )
        after = os.times()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        return printed, Cost(seconds, cpu, peak)

    printed, running = cost("run", str(file), "--direct")
    result = json.loads(printed)
    counted = sum(level["trials"] for each in result["measurements"] for level in each["replicates"].values())
    if (result["status"], counted) != ("complete", ROWS):
        raise SystemExit(f"The run is {result['status']}, with {counted:,} of {ROWS:,} rows.")
    printed, verifying = cost("verify", result["run_id"])
    if not json.loads(printed)["ok"]:
        raise SystemExit("The run does not verify.")
    return {"run": running, "verify": verifying}


def whole_run(folder: Path) -> None:
    file, earlier = campaign(folder), {}
    ours = costs(sys.executable, file, folder / "store")
    if released := os.environ.get("BENCHSEAL_RELEASED"):
        earlier = costs(Path(released, ".venv", "bin", "python"), file, folder / "earlier-store")
    for command, cost in ours.items():
        name = f"`{command}` of a million harness rows"
        if theirs := earlier.get(command):
            ratio, detail = theirs.cpu_seconds / cost.cpu_seconds, f"{theirs}, against {cost}"
            figure(f"{name}: the earlier release's CPU time against ours", ratio, at_least=5, detail=detail)
        else:
            figure(f"Time for {name}", cost.seconds, " s", detail=f"{cost.cpu_seconds:.1f} s of CPU")
        figure(f"Peak memory of that `{command}`", cost.peak_bytes / 1e6, " MB", at_most=400)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        reader(Path(folder))
        whole_run(Path(folder))


if __name__ == "__main__":
    main()
