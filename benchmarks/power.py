"""How often default settings reach the right answer, and how frugal the pilot is."""

import math
import random
import statistics
import sys
import tempfile
from pathlib import Path

from figures import figure
from peers import compare
from workload import build, commands

import benchseal
from benchseal.core.race import race

CAMPAIGNS = int(sys.argv[1]) if sys.argv[1:] else 16
# Prints 100 ms with 2% of normal noise. Its seed differs between trials and between the variants.
NOISY = """awk 'BEGIN {
    srand({seed} % 1000003 * 1000 + SALT); rand()
    print "ms=" 100 * exp(0.02 * sqrt(-2 * log(1 - rand())) * cos(6.283185 * rand()))
}'"""
IDENTICAL = f"""
name = "identical"
metrics.time.pattern = 'ms=(\\S+)'
claims = [{{ variant = "b", no_worse_than = 0.03 }}]
variants.a.command = '''{NOISY.replace("SALT", "1")} '''
variants.b.command = '''{NOISY.replace("SALT", "2")} '''
"""


def small_difference(folder: Path) -> None:
    build(folder)
    results = [compare(folder, *commands(1.05)) for _ in range(CAMPAIGNS // 4)]
    found = sum(result["comparisons"][0]["verdict"] == "faster" for result in results)
    cost = statistics.median(result["budget"]["spent_seconds"] for result in results)
    figure(
        "A 5% difference on a quiet machine, found by default",
        100 * found / len(results),
        "%",
        at_least=90,
        detail=f"{found} of {len(results)}, in a median of {cost:.1f} s",
    )


def no_difference(folder: Path) -> None:
    (folder / "campaign.toml").write_text(IDENTICAL, encoding="utf-8")
    results = [
        benchseal.drive(benchseal.start(folder, store=folder / str(number)))
        for number in range(CAMPAIGNS // 2)
    ]
    blocks = statistics.median(result.comparisons[0].replicates["a"].blocks for result in results)
    detail = f"{len(results)} whole campaigns that print seeded noise; a median of {blocks:.0f} blocks"
    equivalent = statistics.fmean(result.comparisons[0].verdict == "equivalent" for result in results)
    figure(
        "Identical commands with 2% noise, called equivalent",
        100 * equivalent,
        "%",
        at_least=75,
        detail=detail,
    )
    holds = statistics.fmean(result.claims[0].status == "holds" for result in results)
    figure("Their `no_worse_than = 0.03` gate holds", 100 * holds, "%", at_least=95)


SEEDS, CONFIGURATIONS = 1000, 64


def configurations(seed: int) -> tuple[random.Random, list[float], float]:
    """Their true costs, and the cost that is within 2% of the best."""
    rng = random.Random(seed)
    costs = [math.log(rng.uniform(1, 1.2)) for _ in range(CONFIGURATIONS)]
    return rng, costs, min(costs) + math.log(1.02)


def raced(seed: int) -> tuple[bool, int]:
    rng, costs, near = configurations(seed)
    standings = race(
        len(costs), lambda field: {each: rng.gauss(costs[each], 0.02) for each in field}, 0.02
    ).standings
    return costs[standings[0].candidate] <= near, sum(len(each.costs) for each in standings)


def swept(seed: int, passes: int) -> bool:
    rng, costs, near = configurations(seed)
    return min(costs, key=lambda cost: rng.gauss(cost, 0.02 / math.sqrt(passes))) <= near


def pilot() -> None:
    """Beside the smallest even sweeps that reach the target, and the pilot's own rate."""
    right, trials = zip(*map(raced, range(SEEDS)), strict=True)
    rate = statistics.fmean(right)
    figure(
        "The pilot picks within 2% of the best of 64",
        100 * rate,
        "%",
        at_least=95,
        detail=f"{SEEDS:,} simulated seeds",
    )
    sweeps = {
        passes: statistics.fmean(swept(seed, passes) for seed in range(SEEDS)) for passes in range(1, 17)
    }
    for wanted, words in ((0.95, "reaches 95%"), (rate, "is right as often")):
        passes = next((each for each, found in sweeps.items() if found >= wanted), max(sweeps))
        figure(
            f"Its trials, against the smallest even sweep that {words}",
            statistics.fmean(trials) / (passes * CONFIGURATIONS),
            at_most=0.333 if wanted == 0.95 else None,
            detail=f"{statistics.fmean(trials):.0f} against {passes * CONFIGURATIONS}, which are right "
            f"{sweeps[passes]:.1%} of the time",
        )


if __name__ == "__main__":
    pilot()
    with tempfile.TemporaryDirectory() as scratch:
        no_difference(Path(scratch))
        small_difference(Path(scratch))
