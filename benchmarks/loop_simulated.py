"""Optimisation loops on a simulated machine: the real rules, beside two that published loops use.

The command takes 50 ms. Screens are alike wherever they come in a loop, so loops draw theirs from a pool of
simulated ones. Every confirmation is simulated at its own share of the error budget.

"One run" keeps an edit if one run beats the kept version's, and "best time" if the best of ten gains 5%.
Neither gives an interval, so the last row has how often their total is within 2% of the truth.

Usage: loop_simulated.py [LOOPS [MACHINE...]]. The published figures have 1,000 loops.
"""

import functools
import math
import random
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from figures import figure
from simulation import Machine, Noise, Simulated, drifting, gate, normal, simulate, study

from benchseal.core import loop_rules
from benchseal.core.loop_rules import Gain
from benchseal.core.rules import CURRENT_RULES, RULES

LOOPS, EDITS, PLANTED = 100, 200, 10
SECONDS, GAIN, MARGIN, SOFT_LIMIT = 0.05, 1.05, 0.02, loop_rules.CONFIRMATION_SECONDS / 2
BEST_OF = 10  # runs, for the rule that goes by the best time


def in_lockstep(machine: Machine) -> float:
    """CPU times on one core: the load cancels, but one trial in twenty is up to a tenth longer."""
    return normal(0.01)(machine) * (machine.rng.uniform(1, 1.1) if machine.rng.random() < 0.05 else 1)


class Setting(NamedTuple):
    title: str
    noise: Noise  # that benchseal's trials meet
    wall_noise: Noise  # that a plain run meets
    layout_luck: float = 0  # the standard deviation of a build's time across layouts


SETTINGS = {
    "lockstep": Setting("drifting load, in lockstep", in_lockstep, drifting(0.02), 0.005),
    "quiet": Setting("quiet machine, no lockstep", normal(0.02), normal(0.02)),
    "noisy": Setting("10% noise, no lockstep", normal(0.1), normal(0.1)),
    "solo": Setting("drifting load, no lockstep", drifting(0.02), drifting(0.02)),
}


def machine_for(setting: Setting, speedup: float, rng: random.Random) -> Machine:
    luck: dict[object, float] = defaultdict(lambda: math.exp(rng.gauss(0, setting.layout_luck)))

    def seconds(variant: str, _: int) -> float:
        return SECONDS / (speedup if variant == "new" else 1) * luck[variant, machine.slot.layout]

    machine = Machine(rng, seconds, setting.noise)
    return machine


def measure(
    setting: Setting, speedup: float, rng: random.Random, is_settled: Callable[[Gain], bool], **keys: object
) -> tuple[Simulated, Gain]:
    """One run of a try, which ends after its first replicate if that settles it."""
    plan, gains = study(claims=gate(MARGIN), claims_need_floor=True, **keys), []

    def stops_after(attempts: list) -> bool:
        replicates = RULES[CURRENT_RULES].observe(plan, attempts)
        gains.append(loop_rules.pooled_gain(plan, list(replicates.values()), "wall"))
        return is_settled(gains[-1])

    return simulate(plan, machine_for(setting, speedup, rng), stops_after=stops_after), gains[-1]


def passes_screen(setting: Setting, speedup: float, rng: random.Random) -> bool:
    """The worse case for each: a loop knows the spread between layouts for a no-op, and not for a gain."""
    spread = setting.layout_luck * math.sqrt(2) if speedup == 1 else 0
    is_settled = functools.partial(loop_rules.screen_is_settled, margin=MARGIN)
    for blocks in loop_rules.screen_blocks(2 * SECONDS):
        _, gain = measure(setting, speedup, rng, is_settled, blocks=blocks)
        if is_settled(gain):
            break
    return loop_rules.is_worth_confirming(gain, MARGIN, spread)


def is_confirmed(setting: Setting, speedup: float, turn: int, rng: random.Random) -> bool:
    run, _ = measure(
        setting,
        speedup,
        rng,
        loop_rules.is_hopeless,
        soft_limit=SOFT_LIMIT,
        layouts=48 if setting.layout_luck else 0,
        error_share=loop_rules.error_share(turn),
    )
    return (
        len(run.attempts) == 2 and loop_rules.judge_confirmation(run.first, [run.first], MARGIN)[0] == "keep"
    )


def finish_covers(setting: Setting, total: float, rng: random.Random) -> bool:
    fewest = loop_rules.FINISH_SCREENS * loop_rules.screen_blocks(2 * SECONDS)[0]
    plan = study(
        min_blocks=fewest,
        soft_limit=SOFT_LIMIT,
        layouts=48 if setting.layout_luck else 0,
    )
    row = simulate(plan, machine_for(setting, total, rng)).first
    return row["low"] <= total <= row["high"]


def naive_loop(setting: Setting, edits: list[float], runs: int, needed: float, rng: random.Random):
    """Keep an edit if its best of so many runs beats the kept version's recorded one by that factor.

    Returns the kept edits, and the total that the loop would report.
    """
    machine, true = Machine(rng, lambda *_: 0, setting.wall_noise), SECONDS

    def best(seconds: float) -> float:
        machine.now += rng.uniform(1, 5)  # the time to make an edit
        luck, times = math.exp(rng.gauss(0, setting.layout_luck)), []
        for _ in range(runs):
            times.append(seconds * luck * setting.wall_noise(machine))
            machine.now += times[-1]
        return min(times)

    first = record = best(true)
    kept = []
    for edit in edits:
        if (time := best(true / edit)) * needed < record:
            record, true = time, true / edit
            kept.append(edit)
    return kept, first / record


def naive_figures(setting: Setting, loops: int, runs: int, needed: float) -> tuple[float, float, float]:
    """The percentages of loops that keep a no-op, of gains that are kept, and of totals within the margin."""
    rng, any_kept, gains, right = random.Random(runs), 0, 0, 0
    for _ in range(loops):
        any_kept += bool(naive_loop(setting, [1.0] * EDITS, runs, needed, rng)[0])
        edits = rng.sample([GAIN] * PLANTED + [1.0] * (EDITS - PLANTED), EDITS)
        kept, reported = naive_loop(setting, edits, runs, needed, rng)
        gains += kept.count(GAIN)
        right += abs(math.log(reported / math.prod(kept))) <= math.log1p(MARGIN)
    return 100 * any_kept / loops, 100 * gains / (loops * PLANTED), 100 * right / loops


def main(setting: Setting, loops: int) -> None:
    rng = random.Random(0)
    promoted = statistics.fmean(passes_screen(setting, 1, rng) for _ in range(2 * loops))
    counts = [sum(rng.random() < promoted for _ in range(EDITS)) for _ in range(loops)]
    wrong = sum(any(is_confirmed(setting, 1, turn + 1, rng) for turn in range(each)) for each in counts)
    # A gain comes anywhere in a loop that has PLANTED of them, after the confirmations before it.
    kept = statistics.fmean(
        passes_screen(setting, GAIN, rng) and is_confirmed(setting, GAIN, rng.randint(1, PLANTED + each), rng)
        for each in counts
    )
    totals = (GAIN ** sum(rng.random() < kept for _ in range(PLANTED)) for _ in range(loops))
    covered = statistics.fmean(finish_covers(setting, total, rng) for total in totals)
    one, best = naive_figures(setting, loops, 1, 1), naive_figures(setting, loops, BEST_OF, 1.05)
    beside = [f"one run: {a:.3g}%; best time: {b:.3g}%" for a, b in zip(one, best, strict=True)]
    detail = f"{wrong} of {loops}, with {sum(counts):,} confirmations; {beside[0]}"
    figure(
        f"Loops that keep any of 200 no-ops, {setting.title}",
        100 * wrong / loops,
        "%",
        at_most=5,
        detail=detail,
    )
    figure(f"Planted 5% gains that are kept, {setting.title}", 100 * kept, "%", at_least=90, detail=beside[1])
    detail = f"totals within 2% of the truth, {beside[2]}"
    figure(f"finish covers the true total, {setting.title}", 100 * covered, "%", at_least=95, detail=detail)


if __name__ == "__main__":
    for name in sys.argv[2:] or SETTINGS:
        main(SETTINGS[name], int(sys.argv[1]) if sys.argv[1:] else LOOPS)
