"""Lockstep's false verdicts at the default margin, between programs that use memory differently.

Usage: lockstep_footprints.py [BLOCKS [PAIR]], where PAIR is the start of a row's name.

Each pair of pointer chases first meets the real pilot ten times. Blocks of both kinds then give its bias, and
the real rules are simulated with that bias and that noise on programs that alone take the same time.
The simulation takes the measured bias as exact, though it is known only to a few percent.
"""

import math
import random
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import real_work
import simulation
from figures import figure

from benchseal.core.block_order import TURNS
from benchseal.core.lockstep_eligibility import lockstep_objection, next_lockstep_test
from benchseal.core.seeds import seed_stream
from benchseal.core.trials import Trial, Value, lockstep_seconds
from benchseal.process import Command, Outcome, Supervisor
from benchseal.process.activity import Activity, sample_activity
from benchseal.process.lockstep import current_core, take_turns
from benchseal.process.supervisor import UNVARIED

# walk WALKED STEPS HELD holds so many KiB, and chases pointers through a part of them.
WALK = real_work.CHASE.replace("malloc(lines * 64)", "held(atol(argv[3]) << 10)").replace(
    "int main(",
    "#include <string.h>\nvoid *held(size_t bytes) { return memset(malloc(bytes), 1, bytes); }\nint main(",
)
PAIRS = {  # KiB walked, thousands of steps, KiB held
    "16 KB against 40 KB": ("16 12000 16", "40 11000 40"),
    "1.75 MB against 2 MB": ("1792 800 1792", "2048 700 2048"),
}
PILOTS, SIMULATIONS = 10, 1000
STUDY = simulation.study()


def _trial(slot, outcome: Outcome, seen: Activity) -> Trial:
    fields = slot._asdict() | {"case": STUDY.cases[0], "warmed": None} | vars(seen)
    trial = Trial(**fields, config={}, status="ok", values=[], wall=outcome.wall)
    trial.user, trial.system = outcome.user, outcome.system
    trial.values = [Value("wall", lockstep_seconds(trial) if slot.turn else outcome.wall, "s", "lower")]
    return trial


def _together(supervisors: Sequence[Supervisor], lines: Sequence[list[str]], turn: float) -> list[Outcome]:
    commands = [Command(each, cpus=[current_core(())]) for each in lines[:1]]
    commands += [Command(each, cpus=commands[0].cpus) for each in lines[1:]]
    return take_turns(supervisors, commands, turn=turn, timeout=60, variation=UNVARIED, waiting=print)


def pilot_allows(supervisors: Sequence[Supervisor], lines: dict[str, list[str]], key: str) -> bool:
    """Whether the pilot's own test finds the pair fit for lockstep."""
    first, ran, seeds = supervisors[0], [], seed_stream(key, "pilot")
    usual = {name: first.run(Command(line)).cpu or 0 for name, line in lines.items()}
    while block := next_lockstep_test(STUDY, 0, ran, key, seeds):
        if turn := block[0].turn:
            outcomes = _together(supervisors, [lines[slot.variant] for slot in block], turn)
            ran += [_trial(s, each, Activity(each.waited)) for s, each in zip(block, outcomes, strict=True)]
        for slot in [] if turn else block:
            seen = sample_activity(
                first, first.start(Command(lines[slot.variant])), print, usual[slot.variant]
            )
            ran.append(_trial(slot, first.outcome(), seen))
            usual[slot.variant] = min(usual[slot.variant], first.outcome().cpu or 0)
    return lockstep_objection(STUDY, ran) is None


def log_ratios(
    supervisors: Sequence[Supervisor], lines: list[list[str]], blocks: int
) -> dict[float, list[float]]:
    """The blocks' log-ratios of CPU time, by length of turn. 0 is solo."""
    found: dict[float, list[float]] = {turn: [] for turn in (0, *TURNS)}
    for place in range(blocks):
        for turn, logs in found.items():
            order = lines[:: (-1) ** place]
            ran = (
                _together(supervisors, order, turn)
                if turn
                else [supervisors[0].run(Command(c)) for c in order]
            )
            logs.append((-1) ** place * math.log(ran[1].cpu / ran[0].cpu))
    return found


def _spread(logs: list[float]) -> float:
    """One trial's standard deviation, from the quartiles of the blocks."""
    low, _, high = statistics.quantiles(logs)
    return (high - low) / 1.349 / math.sqrt(2)


def biased_noise(found: dict[float, list[float]]) -> Callable[[simulation.Machine], float]:
    bias = {turn: statistics.median(logs) - statistics.median(found[0]) for turn, logs in found.items()}
    spread = {turn: _spread(logs) for turn, logs in found.items()}

    def noise(machine: simulation.Machine) -> float:
        turn = machine.slot.turn or 0
        return math.exp(machine.rng.gauss(bias[turn] * (machine.variant == "new"), spread[turn]))

    return noise


def false_verdicts(noise: simulation.Noise, share_in_lockstep: float, count: int) -> float:
    """The percentage of runs that call two programs of the same speed different."""
    study, wrong = simulation.study(soft_limit=8), 0
    for seed in range(count):
        rng = random.Random(seed)
        machine = simulation.Machine(
            rng, simulation.speedup(1), noise, lockstep=seed < share_in_lockstep * count
        )
        wrong += simulation.simulate(study, machine).first["verdict"] in ("faster", "slower")
    return 100 * wrong / count


def main(folder: Path, blocks: int, wanted: str) -> None:
    real_work.compile_c(WALK, folder / "walk")
    with Supervisor() as one, Supervisor() as other:
        for name, pair in PAIRS.items():
            if not name.startswith(wanted):
                continue
            lines = [[str(folder / "walk"), *each.split()] for each in pair]
            named = dict(zip(STUDY.variants, lines, strict=True))
            allowed = sum(pilot_allows([one, other], named, str(place)) for place in range(PILOTS))
            found = log_ratios([one, other], lines, blocks)
            gaps = (statistics.median(found[turn]) - statistics.median(found[0]) for turn in TURNS)
            error = (
                1.253 * math.sqrt(2 / blocks) * math.hypot(*(_spread(found[each]) for each in (0, TURNS[0])))
            )
            noise = biased_noise(found)
            figure(
                f"Equal programs called different, {name}",
                false_verdicts(noise, allowed / PILOTS, SIMULATIONS),
                "%",
                at_most=1,
                detail=f"of {SIMULATIONS:,} simulations; {allowed} of {PILOTS} pilots allowed lockstep; "
                f"its bias {' and '.join(f'{each:+.1%}' for each in gaps)} ± {1.96 * error:.1%} by turn; "
                f"{false_verdicts(noise, 1, SIMULATIONS):.1f}% if every pilot had",
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 200, "".join(sys.argv[2:]))
