"""What analysis and the report cost at 10,000 and at 100,000 trials, and in a short `compare`."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import figure

import benchseal
from benchseal.output.report import render_report
from benchseal.output.result_builder import build_result
from benchseal.store.reader import RunReader
from benchseal.text import duration

ROUNDS = 3
HARNESS = """
import json, math, random, sys
out, replicate, variants, cases, blocks = *sys.argv[1:3], *map(int, sys.argv[3:])
draw = random.Random(replicate)
with open(f"{out}/rows.jsonl", "w") as rows:
    for case in range(cases):
        for block in range(blocks):
            for variant in range(variants):
                value = (64 << case) / (1 + variant / 20) * math.exp(draw.gauss(0, 0.05))
                row = dict(variant=f"v{variant}", block=block, size=64 << case, value=value)
                print(json.dumps(row), file=rows)
"""
CAMPAIGN = """
name = "scale"
baseline = "v0"
[harness]
measure = ['{python}', "harness.py", "{{out}}", "{{replicate}}", {variants}, {cases}, {blocks}]
samples = {{ files = "rows.jsonl", case = ["size"], unit = "us" }}
"""
# A fresh process, as every `compare` is: this counts importing Jinja and compiling the templates.
FIRST_REPORT = """
import pathlib, sys, time
import benchseal.monitor
from benchseal.output.result_builder import build_result
from benchseal.store.reader import RunReader
contents = RunReader(pathlib.Path(sys.argv[1]))
result = build_result(contents)
start = time.perf_counter()
from benchseal.output.report import render_report
render_report(contents, result)
print(time.perf_counter() - start)
"""


def make_run(folder: Path, campaign: str) -> Path:
    (folder / "harness.py").write_text(HARNESS, encoding="utf-8")
    (folder / "campaign.toml").write_text(campaign, encoding="utf-8")
    job = benchseal.start(folder / "campaign.toml", store=folder / "store")
    if (result := benchseal.drive(job)).status != "complete":
        sys.exit(result.error)
    return job.run.folder


def cost(run: Path) -> float:
    """Seconds from the files on disk to the finished page."""
    start = time.perf_counter()
    contents = RunReader(run)
    render_report(contents, build_result(contents))
    return time.perf_counter() - start


def scaling(folder: Path, variants: int, cases: int) -> None:
    blocks = round(10_000 / (2 * variants * cases))
    shape = {"python": sys.executable, "variants": variants, "cases": cases}
    runs = [make_run(folder, CAMPAIGN.format(**shape, blocks=each)) for each in (blocks, 10 * blocks)]
    rounds = [[cost(run) for run in runs] for _ in range(ROUNDS)]
    small, large = map(statistics.median, zip(*rounds, strict=True))
    name = f"{variants} variants × {cases} cases" if cases > 1 else f"{variants} variants"
    detail = f"{duration(small)}, then {duration(large)}"
    figure(
        f"Analysis and report, 100,000 against 10,000 trials, {name}",
        large / small,
        at_most=15,
        detail=detail,
    )
    megabytes = (runs[1] / "data" / "report.html").stat().st_size / 1e6
    figure(f"Report of 100,000 trials, {name}", megabytes, " MB", at_most=5)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        scaling(folder, 2, 1)
        scaling(folder, 17, 8)
        pair = 'variants = { a = { command = "true" }, b = { command = "true" } }'
        run = make_run(folder, f'name = "pair"\nmeasure = {{ blocks = 1000 }}\n{pair}')
        seconds = [
            float(subprocess.check_output([sys.executable, "-c", FIRST_REPORT, run])) for _ in range(5)
        ]
        figure(
            "Report of 4,000 timed trials, in a fresh process", statistics.median(seconds), " s", at_most=0.2
        )


if __name__ == "__main__":
    main()
