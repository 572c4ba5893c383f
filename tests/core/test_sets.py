"""Blocks that share a layout, a process or a start of a service count as one, on a simulated machine."""

import math
import random
from collections import Counter

import pytest
import slow_starts
from simulation import gate, normal, runs, speedup, study

from benchseal.core.planning import TimeBudget
from benchseal.core.rules import RULES
from benchseal.core.sample_checks import first_departure

CALM = normal(0.003)
OFFSETS = (1, 1.03, 1.11, 1.07)


def shared_luck(spread):
    """Each variant has a speed of its own in each set."""

    def noise(machine):
        slot, state = machine.slot, machine.state
        if state.get("set") != slot.set:
            state.clear()
            state["set"] = slot.set
        return CALM(machine) * state.setdefault(slot.variant, math.exp(machine.rng.gauss(0, spread)))

    return noise


def shifted(machine):
    """The same instructions, 32 bytes further on in `new`, and a little luck that stays with each layout."""
    slot = machine.slot
    offset = ((slot.layout or 0) + 2 * (slot.variant == "new")) % 4
    luck = random.Random(
        f"{machine.state.setdefault('run', machine.rng.random())}{slot.variant}{slot.layout}"
    )
    return CALM(machine) * OFFSETS[offset] * math.exp(luck.gauss(0, 0.005))


def lucky(machine):
    return math.exp(random.Random(f"{machine.variant}{machine.slot.layout}").gauss(0, 0.05)) * CALM(machine)


KEPT_UP = [{"resident": True}, {"served": frozenset(["old", "new"]), "set_blocks": 10}]


@pytest.mark.parametrize("design", KEPT_UP, ids=["process", "service"])
def test_the_luck_of_a_start_is_no_difference_and_a_real_one_is_still_found(design):
    design = study(soft_limit=1, **design)
    same = [run.first for run in runs(20, design, speedup(1, 0.005), shared_luck(0.05))]
    assert {each["verdict"] for each in same} <= {"inconclusive", "equivalent"}
    assert sum(each["low"] <= 1 <= each["high"] for each in same) >= 19
    assert {run.first["verdict"] for run in runs(5, design, speedup(1.3, 0.005), shared_luck(0.03))} == {
        "faster"
    }


def test_a_few_slow_processes_of_one_variant_neither_hide_a_difference_nor_make_one():
    calm = shared_luck(0.003)

    def unlucky(machine):
        return calm(machine) * (1.08 if machine.variant == "old" and machine.slot.set % 6 == 5 else 1)

    design = study(resident=True, blocks=300, margin=0.01)
    for factor, verdicts in ((1 / 1.03, {"slower"}), (1, {"equivalent", "inconclusive"})):
        for run in runs(3, design, speedup(factor, 0.005), unlucky):
            assert 0.99 * factor < run.first["low"] < run.first["high"] < 1.01 * factor
            assert run.first["verdict"] in verdicts


def test_a_variants_own_interval_covers_the_luck_of_its_processes():
    found = runs(20, study(resident=True, blocks=120), speedup(1, 0.005), shared_luck(0.05))
    levels = [run.judgement.measurements[0] for run in found]
    assert sum(each["low"] <= 0.005 <= each["high"] for each in levels) >= 18


@pytest.mark.parametrize("blocks", [3, 7, 30, 100])
def test_a_fixed_count_of_resident_blocks_is_exact_and_spans_at_least_three_processes(blocks):
    (run,) = runs(1, study(2, resident=True, blocks=blocks), speedup(1, 0.005), CALM)
    trials = [each for each in run.attempts[0].trials if each.kind == "trial"]
    assert (len(trials), len({each.set for each in trials}) >= 3) == (4 * blocks, True)


def test_one_start_of_a_service_serves_all_its_blocks_before_the_next_starts():
    (run,) = runs(1, study(2, blocks=6, served=frozenset(["old", "new"]), set_blocks=2), speedup(1), CALM)
    first = [each for each in run.attempts[0].trials if each.set == 0]
    assert [each.variant for each in first] in (["old"] * 6 + ["new"] * 6, ["new"] * 6 + ["old"] * 6)
    assert [(each.kind, each.block, each.case, each.seed) for each in first[:6]] == [
        (each.kind, each.block, each.case, each.seed) for each in first[6:]
    ]


@pytest.mark.parametrize("lockstep", [False, True])
def test_a_difference_that_exists_only_as_built_is_a_matter_of_layout_and_refutes_no_gate(lockstep):
    for run in runs(10, study(layouts=48, claims=gate(0.03)), speedup(1), shifted, lockstep=lockstep):
        layouts = run.first["layouts"]
        assert (run.first["verdict"], run.judgement.claims[0].keys["status"]) == ("equivalent", "holds")
        assert layouts["as_built"] == pytest.approx(1 / 1.11, rel=0.03)
        assert layouts["spread"] == pytest.approx(0.08, abs=0.01)
        assert "matter-of-layout" in [each.code for each in run.judgement.warnings]


def test_more_work_is_found_across_layouts_and_is_no_matter_of_layout():
    for run in runs(10, study(layouts=48, claims=gate(0.03)), speedup(1 / 1.06), shifted):
        assert (run.first["verdict"], run.judgement.claims[0].keys["status"]) == ("slower", "refuted")
        assert not run.first["layouts"]["only_as_built"]


def test_the_replicates_share_no_layout_and_every_look_falls_on_a_whole_set():
    (run,) = runs(1, study(layouts=24, blocks=22), speedup(1), shifted)
    a, b = (Counter(each.layout for each in take.trials if each.kind == "trial") for take in run.attempts)
    assert (a, b) == (dict.fromkeys(range(12), 4), dict.fromkeys(range(12, 24), 4))
    assert run.first["layouts"]["count"] == 24


def test_going_round_the_same_layouts_again_does_not_average_their_luck_out():
    once, often = (
        next(runs(1, study(layouts=48, blocks=blocks), speedup(1), lucky)).first for blocks in (24, 480)
    )
    assert math.log(often["high"] / often["low"]) > 0.9 * math.log(once["high"] / once["low"])


@pytest.mark.parametrize("design", [*KEPT_UP, {"layouts": 24}], ids=["process", "service", "layouts"])
@pytest.mark.parametrize("seconds", [8.0, 8.13, 8.31, 8.47])
def test_a_set_that_the_clock_cuts_off_is_left_out_whole_and_the_stop_replays(design, seconds):
    def stalling(machine):
        return normal(0.2)(machine) * (1 if machine.now < 5 else 30)

    design = study(margin=0, **design)
    (run,) = runs(1, design, speedup(1, 0.01), stalling, room=TimeBudget(seconds, 100))
    assert run.first["reason_code"] != "missing"
    assert run.first["replicates"]["a"]["blocks"] % run.plan.stopping.set_blocks == 0
    scheduler = RULES[2].scheduler(design, run.plan, "measurement-a")
    assert first_departure(design, scheduler, run.attempts[0].trials, run.looks[0], seconds) is None


def test_a_trial_on_another_layout_than_planned_does_not_replay():
    design = study(layouts=24, blocks=12)
    (run,) = runs(1, design, speedup(1), shifted)
    run.attempts[0].trials[6].layout += 1
    scheduler = RULES[2].scheduler(design, run.plan, "measurement-a")
    assert first_departure(design, scheduler, run.attempts[0].trials, run.looks[0], 100).line == 7


def test_a_case_that_only_more_layouts_could_settle_is_closed_after_two_rounds_of_them():
    (run,) = runs(1, study(layouts=48, claims=gate(0.01)), speedup(1), lucky)
    assert (run.first["reason_code"], run.first["layouts"]["needs_more"]) == ("too-wide", True)
    assert max(each["blocks"] for each in run.first["replicates"].values()) <= 3 * 24


def test_noise_is_no_spread_of_layouts():
    found = runs(9, study(layouts=48, blocks=48), speedup(1), normal(0.1))
    assert sorted(run.first["layouts"]["spread"] for run in found)[4] < 0.05


def test_a_slow_model_is_not_started_again_only_to_narrow_a_clear_difference():
    noise = slow_starts.MACHINES["drifting load"]
    assert {slow_starts.one_run(seed, 2, noise) for seed in range(20)} == {("faster", 8)}
