"""How often tuning and `rank` name the best, how often `rank` sees a win among equals, and how it scales.

Usage: ranking.py [--seeds N] [--real N] [--sizes 100,1000]. The rates come from N seeded simulations of the
rules, on 50 ms trials with 3% of noise, of which one in four also takes twice as long. `--real` repeats each
of them N times with real commands, under the drifting load.
"""

import argparse
import dataclasses
import json
import math
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import simulation
from drifting_load import drifting_load
from figures import count, figure
from peers import BENCHSEAL, quietly

from benchseal.core.estimates import signed_rank_interval
from benchseal.core.race import race
from benchseal.core.ranking import PLACES, choose_finalists, ranking_rows
from benchseal.core.seeds import shuffled
from benchseal.core.study import Entrant

SECONDS, MARGIN, FINALISTS = 0.05, 0.02, 8  # of one trial; and the defaults of `rank --commands`
SOFT_LIMIT, SOFT_PASSES, TUNING_SECONDS = 15, 20, 135


def noise(machine: simulation.Machine) -> float:
    """3% of normal noise, and one trial in four takes twice as long."""
    return math.exp(machine.rng.gauss(0, 0.03)) * (2 if machine.rng.random() < 0.25 else 1)


def raced(seed: int, speedups: list[float], *, is_rank: bool):
    """The machine, and the candidates' standings, best first."""
    times = {"old": SECONDS} | {str(place): SECONDS / each for place, each in enumerate(speedups)}
    machine, passes = simulation.Machine(random.Random(seed), lambda name, _: times[name], noise), []

    def run_pass(field):
        passes.append(field)
        costs = {each: times[str(each)] * noise(machine) for each in field}
        machine.now += sum(costs.values())
        return {each: math.log(cost) for each, cost in costs.items()}

    def out_of_time():
        if is_rank:
            return len(passes) >= SOFT_PASSES and machine.now > 4 * SOFT_LIMIT
        return machine.now > TUNING_SECONDS

    result = race(len(speedups), run_pass, MARGIN, out_of_time=out_of_time, places=PLACES if is_rank else 1)
    return machine, result.standings


def ranked(seed: int, speedups: list[float]):
    """The ranking's rows and the comparisons, after the race and both replicates."""
    machine, standings = raced(seed, speedups, is_rank=True)
    names = [*choose_finalists([(str(each.candidate), each.fate) for each in standings], FINALISTS), "old"]
    old = [math.log(SECONDS * noise(machine)) for _ in standings[0].costs]
    gains = {str(each.candidate): np.array(old[: len(each.costs)]) - each.costs for each in standings}
    entrants = [
        Entrant(name, "finalist", math.exp(signed_rank_interval(gains[name], 0.025).centre))
        for name in names[:-1]
    ]
    study = simulation.study(variants=names, soft_limit=SOFT_LIMIT, claim_limit=12 * SOFT_LIMIT)
    study = dataclasses.replace(study, entrants=[*entrants, Entrant("old", "finalist", 1.0)])
    judgement = simulation.simulate(study, machine).judgement
    return ranking_rows(study, judgement, []), [each.keys for each in judgement.comparisons]


def one_ahead(seed: int) -> tuple[list[float], str]:
    speedups = shuffled([1.1] + [1.0] * 19, str(seed))
    return speedups, str(speedups.index(1.1))


def simulated(seeds: int) -> None:
    detail = f"{seeds:,} simulated seeds"
    tuned, first, alone = 0, 0, 0
    for seed in range(seeds):
        speedups, best = one_ahead(seed)
        tuned += raced(seed, speedups, is_rank=False)[1][0].candidate == int(best)
        top = ranked(seed, speedups)[0][0]
        first += top["name"] == best
        alone += (top["name"], top["status"]) == (best, "best")
    figure("Tuning picks the best of 20, 10% ahead", 100 * tuned / seeds, "%", at_least=99, detail=detail)
    alone_words = f"{detail}; in {alone / seeds:.1%} as `best`, and else at the head of a tie"
    figure("`rank` puts it first", 100 * first / seeds, "%", at_least=99, detail=alone_words)
    wins = sum(
        any(row["verdict"] == "faster" for row in ranked(seed, [1.0] * 100)[1]) for seed in range(seeds)
    )
    figure("`rank` calls one of 100 equals faster", 100 * wins / seeds, "%", at_most=2, detail=detail)


def rank(folder: Path, *arguments: str):
    return json.loads(quietly([BENCHSEAL, "rank", "--direct", "--json", *arguments], folder))


def real(folder: Path, runs: int) -> None:
    def loop(steps: int, name: object) -> str:
        return f"awk 'BEGIN {{ for (i = 0; i < {steps}; i++) x += i }} # {name}'"

    ahead = [loop(500_000, "best"), *(loop(550_000, place) for place in range(19))]
    equal = [loop(200_000, place) for place in range(101)]
    with drifting_load():
        tops = [rank(folder, "--commands", loop(550_000, "base"), *ahead)["ranking"][0] for _ in range(runs)]
        equals = [rank(folder, "--commands", *equal)["comparisons"] for _ in range(runs)]
    wrong = sum(each["status"] == "best" and each["name"] != ahead[0] for each in tops)
    named = sum(each["name"] == ahead[0] for each in tops)
    name = "Real commands under the drifting load: the best of 20 is first"
    count(name, named, runs, detail=f"{wrong} named another `best`")
    wins = sum(any(row["verdict"] == "faster" for row in each) for each in equals)
    count("Likewise, one of 100 equals is called faster", wins, runs)


BASE = """import random
def make(seed): return (random.Random(seed).choices(range(1000), k=200),)
def f(xs): return sum([x * x for x in xs])
"""
GOOD = [
    "sum(x * x for x in xs)",
    "sum([x * x for x in xs])",
    "sum(map(int.__mul__, xs, xs))",
    "sum(x**2 for x in xs)",
]
BAD = {
    "def f(xs:": "crashed",
    "def f(xs): return 1 / 0": "crashed",
    "import ctypes\ndef f(xs): ctypes.string_at(0)": "crashed",
    "def f(xs):\n    while True: pass": "timeout",
    "def f(xs): return sum(xs)": "wrong",
    "old = []\ndef f(xs):\n    if not old: old.append(sum(x * x for x in xs))\n    return old[0]": "wrong",
}


def scaling(folder: Path, sizes: list[int]) -> None:
    seconds = []
    for size in sizes:
        (own := folder / str(size)).mkdir()
        (own / "base.py").write_text(BASE)
        expected = Counter[str]()
        for place in range(size):
            code = f"def f(xs): return {GOOD[place % len(GOOD)]}"
            if place % 3 == 2:
                code = list(BAD)[place // 3 % len(BAD)]
                expected[BAD[code]] += 1
            (own / f"c{place}.py").write_text(code)
        began = time.monotonic()
        result = rank(own, "base.py:f", "c*.py:f", "--arguments", "base.py:make", "--python", sys.executable)
        seconds.append(time.monotonic() - began)
        found = Counter(row["status"] for row in result["ranking"] if row["speedup"] is None)
        assert found == expected, (found, expected)
        detail = f"{expected.total()} bad ones, of which {expected['timeout']} hang"
        limit = 60 if size == sizes[0] else round(seconds[0] * size / sizes[0])
        figure(f"`rank` of {size:,} small functions", seconds[-1], " s", at_most=limit, detail=detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--real", type=int, default=0)
    parser.add_argument("--sizes", default="100")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        scaling(Path(scratch), [int(each) for each in options.sizes.split(",") if each])
        if options.real:
            real(Path(scratch), options.real)
    if options.seeds:
        simulated(options.seeds)
