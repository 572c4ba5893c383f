"""A real optimisation loop under the drifting load, beside two rules that published loops use.

The program takes 50 ms when the machine is idle. Its no-op edits change the binary, so each is measured.
Each planted gain takes 5% off its work, and then the loop is finished.

Usage: optimisation_loop.py [NO_OPS [GAINS [LOOPS]]]. A no-op takes about 10 s, and a gain about 30 s.
"""

import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from drifting_load import drifting_load
from figures import count, figure
from peers import BENCHSEAL, quietly, seconds

NO_OPS, GAINS, LOOPS = 10, 2, 1
SECONDS, GAIN = 0.05, 1.05
BUILD = "cc -O1 -static work.c -o work"
SOURCE = """
const char edit[] = "edit {edit}";
int main(void) {{
    unsigned long steps = {steps}, x = 3;
    while (steps--) x = x * x + 1;
    return x == 42;
}}
"""


@dataclass
class NaiveRule:
    """Keeps an edit if its best of so many runs beats the kept version's recorded one by that factor."""

    runs: int
    needed: float
    records: list[float] = field(default_factory=list)
    kept: list[float] = field(default_factory=list)  # each kept edit's true speedup
    seconds: list[float] = field(default_factory=list)

    def judge(self, folder: Path, steps: int, speedup: float) -> None:
        """The edit is made to this rule's own kept version."""
        build(folder, round(steps / speedup / math.prod(self.kept)), 0)
        times = [seconds(["./work"], folder) for _ in range(self.runs)]
        self.seconds.append(sum(times))
        if not self.records or min(times) * self.needed < self.records[-1]:
            self.kept += [speedup] if self.records else []
            self.records.append(min(times))


def write(folder: Path, steps: int, edit: int) -> None:
    (folder / "work.c").write_text(SOURCE.format(steps=steps, edit=edit))


def build(folder: Path, steps: int, edit: int) -> None:
    write(folder, steps, edit)
    subprocess.run(BUILD.split(), cwd=folder, check=True)


def best_time(folder: Path, steps: int) -> float:
    build(folder, steps, 0)
    return min(seconds(["./work"], folder) for _ in range(20))


def loop(folder: Path, *arguments: str) -> dict:
    return json.loads(quietly([BENCHSEAL, "loop", *arguments, "--json"], folder))


def compiling_seconds(folder: Path, answer: dict) -> float:
    (status,) = folder.glob(f".benchseal/*/{answer['runs'][0]['run_id']}/data/pilot/phase-status.json")
    return sum(
        each["seconds"] for each in json.loads(status.read_text())["commands"] if "build" in each["name"]
    )


def one_loop(top: Path, steps: int, edits: list[float], rules: list[NaiveRule], times: list[float]):
    """Returns the true speedups of the kept edits, and what `finish` found."""
    folder, kept = Path(tempfile.mkdtemp(dir=top)), []
    write(folder, steps, 0)
    loop(folder, "start", "--build", BUILD, "./work")
    for rule in rules:
        rule.judge(top, steps, 1)
    for number, speedup in enumerate(edits, 1):
        write(folder, round(steps / speedup / math.prod(kept)), number)
        began = time.perf_counter()
        answer = loop(folder, "try")
        if speedup == 1:
            times.append(time.perf_counter() - began - compiling_seconds(folder, answer))
        kept += [speedup] if answer["decision"] == "keep" else []
        print(
            f"{speedup:g}: {answer['decision']} in {answer['seconds']} s. {answer['reason']}", file=sys.stderr
        )
        for rule in rules:
            rule.judge(top, steps, speedup)
    return kept, loop(folder, "finish")


def main(top: Path, no_ops: int, gains: int, loops: int) -> None:
    start = best_time(top, 1)
    steps = round(10**7 * (SECONDS - start) / (best_time(top, 10**7) - start))
    rng, times, ours, covered = random.Random(0), [], [], 0
    naive = {name: [] for name in ("one run", "best time")}
    with drifting_load():
        for _ in range(loops):
            rules = [NaiveRule(1, 1), NaiveRule(10, 1.05)]
            edits = rng.sample([1.0] * no_ops + [GAIN] * gains, no_ops + gains)
            kept, total = one_loop(top, steps, edits, rules, times)
            ours.append(kept)
            truth = SECONDS / (start + (SECONDS - start) / math.prod(kept))  # starting takes the same
            covered += total["low"] <= truth <= total["high"]
            for found, rule in zip(naive.values(), rules, strict=True):
                found.append(rule)

    def beside(describe) -> str:
        return "; ".join(f"{name}: {describe(rules)}" for name, rules in naive.items())

    def kept_by(speedup: float, rules: list[NaiveRule]) -> int:
        return sum(rule.kept.count(speedup) for rule in rules)

    wrong, right = (sum(each.count(speedup) for each in ours) for speedup in (1, GAIN))
    count("No-ops that are kept", wrong, no_ops * loops, detail=beside(lambda rules: kept_by(1, rules)))
    count("5% gains that are kept", right, gains * loops, detail=beside(lambda rules: kept_by(GAIN, rules)))
    detail = beside(lambda rules: f"{statistics.median(s for each in rules for s in each.seconds):.2f} s")
    name = "A try that is no gain, on a 50 ms command, compiling aside: median"
    figure(name, statistics.median(times), " s", at_most=4, detail=f"{len(times)} tries; {detail}")

    def error(rules: list[NaiveRule]) -> str:
        errors = (each.records[0] / each.records[-1] / math.prod(each.kept) - 1 for each in rules)
        return f"total off by {statistics.median(map(abs, errors)):.1%}"

    count("`finish` covers the true total", covered, loops, detail=beside(error))


if __name__ == "__main__":
    given = list(map(int, sys.argv[1:]))
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *given, *(NO_OPS, GAINS, LOOPS)[len(given) :])
