"""Time and memory for a harness that writes a million rows: the reader alone, and a whole run."""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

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


def whole_run(folder: Path) -> None:
    command = ["run", str(campaign(folder)), "--direct", "--json", "--store", str(folder / "store")]
    printed, seconds, peak = measure([sys.executable, "-m", "benchseal", *command])
    if json.loads(printed)["status"] != "complete":
        raise SystemExit("The run did not complete.")
    figure("Time for a whole run of a million harness rows", seconds, " s", at_most=28)
    figure("Peak memory in that run", peak / 1e6, " MB", at_most=400)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        reader(Path(folder))
        whole_run(Path(folder))


if __name__ == "__main__":
    main()
