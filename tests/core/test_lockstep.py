"""What the method makes of blocks in lockstep, on a simulated machine and from scripted trials."""

from collections import Counter

import pytest
from simulation import gate, normal, runs, speedup, study

from benchseal.core.block_order import TURNS
from benchseal.core.lockstep_eligibility import lockstep_objection, next_lockstep_test
from benchseal.core.rules import CURRENT_RULES
from benchseal.core.trials import Trial, Value
from benchseal.core.verdicts import RunData, compute_verdicts

CALM = normal(0.003)


def in_lockstep(count, design, noise, factor=1):
    return list(runs(count, design, speedup(factor), noise, lockstep=True))


def refilling(seconds):
    """`new` spends so long of each turn winning back its cache."""
    return lambda machine: (
        CALM(machine)
        * (1 + seconds / machine.slot.turn if machine.slot.turn and machine.variant == "new" else 1)
    )


def test_solo_blocks_come_on_top_of_a_fixed_count_and_give_the_medians():
    def halved(machine):
        return CALM(machine) / (2 if machine.slot.turn else 1)

    (run,) = in_lockstep(1, study(blocks=10), halved, 1.1)
    assert Counter((each.kind, each.turn) for each in run.attempts[0].trials) == {
        ("warmup", None): 2,
        ("solo", None): 6,
        **{("trial", turn): 10 for turn in TURNS},
    }
    assert run.judgement.measurements[0]["median"] == pytest.approx(0.1, rel=0.01)
    assert (run.first["mode"], run.first["verdict"], run.first["solo_check"]["blocks"]) == (
        "lockstep",
        "faster",
        6,
    )
    assert 0 < run.first["solo_check"]["could_miss"] < 0.03


def test_identical_commands_stay_in_lockstep_and_are_equivalent():
    found = in_lockstep(60, study(), normal(0.01))
    assert {run.first["verdict"] for run in found} <= {"equivalent", "inconclusive"}
    assert sum((run.first["mode"], run.first["verdict"]) == ("lockstep", "equivalent") for run in found) >= 56


def test_a_small_bias_that_moves_with_the_turn_widens_the_interval_enough():
    for run in in_lockstep(10, study(blocks=60, margin=0.05), refilling(2e-5)):
        assert (run.first["mode"], run.first["speedup"] < 0.995) == ("lockstep", True)
        assert run.first["low"] <= 1 <= run.first["high"]
        assert run.first["low"] > 0.99  # the side that the bias cannot have come from stays as it was


def test_a_large_one_makes_the_replicates_begin_again_solo():
    for run in in_lockstep(10, study(claims=gate(0.03)), refilling(3e-4)):
        assert run.first["low"] <= 1 <= run.first["high"]
        assert (run.first["mode"], run.judgement.claims[0].keys["status"]) == ("solo", "holds")
        assert "lockstep-abandoned" in [each.code for each in run.judgement.warnings]


@pytest.mark.parametrize(("factor", "status"), [(0.7, "refuted"), (1, "undecided"), (1.4, "undecided")])
def test_solo_blocks_that_disagree_withhold_any_verdict_and_refute_only_what_both_ways_do(factor, status):
    def hidden(machine):
        return CALM(machine) * (1.25 if machine.variant == "new" and not machine.slot.turn else 1)

    for run in in_lockstep(5, study(blocks=4, claims=gate(0.03)), hidden, factor):
        assert (run.first["verdict"], run.first["reason_code"]) == ("inconclusive", "lockstep-disagrees")
        assert run.judgement.claims[0].keys["status"] == status


def trial(variant, cpu=0.1, turn=None, **fields):
    seen = {"wall": 0.1, "status": "ok", "waited": 0, "parallel": 0, "footprint": 1 << 20} | fields
    values = [Value("wall", cpu, "s", "lower")]
    kind = "trial" if turn else "solo"
    return Trial(
        kind=kind, case={}, variant=variant, config={}, block=0, turn=turn, user=cpu, values=values, **seen
    )


@pytest.mark.parametrize(
    ("alone", "together", "code"),
    [
        ({}, {}, None),
        ({"wall": 0.9}, {}, None),  # a busy machine
        ({"waited": 0.003}, {}, "waits"),
        ({"parallel": 0.05}, {}, "parallel"),
        ({"wall": 0.09}, {}, "parallel"),
        ({"device": "/dev/nvidia0"}, {}, "device"),
        ({"lingered": 0.02}, {}, "background"),
        ({"footprint": 8 << 20}, {}, "footprint"),
        ({"footprint": 1200 << 10}, {}, None),
        ({}, {"status": "crash"}, "fails-together"),
        ({}, {"cpu": 0.05}, "clock-bound"),
        ({}, {"cpu": 0.2}, "crowded"),
    ],
)
def test_what_makes_a_command_unfit(alone, together, code):
    trials = [
        trial("old"),
        trial("new", **alone),
        trial("old", turn=0.002),
        trial("new", turn=0.002, **together),
    ]
    why = lockstep_objection(study(), trials)
    assert (why and (why.code, why.who)) == (code and (code, "new"))


def test_a_little_waiting_that_all_share_is_allowed_and_much_is_not():
    little, much = ([trial(who, waited=seconds) for who in ("old", "new")] for seconds in (0.003, 0.02))
    assert (lockstep_objection(study(), little), lockstep_objection(study(), much).code) == (None, "waits")


def test_a_little_parallel_work_that_all_share_is_allowed_whichever_found_an_idle_core():
    helped = [trial("old", wall=0.4, parallel=0.004), trial("new", wall=0.096)]
    only_one = [trial("old", wall=0.4), trial("new", wall=0.096)]
    assert lockstep_objection(study(), helped) is None
    assert lockstep_objection(study(), only_one).code == "parallel"


@pytest.mark.parametrize(("second", "code"), [(16 << 10, None), (2 << 20, "working-set")])
def test_a_larger_working_set_must_show_twice(second, code):
    ran, sizes = [], iter([2 << 20, second, *[16 << 10] * 9])
    while block := next_lockstep_test(study(), 0, ran, "run", iter(range(99))):
        for slot in block:
            size = None if slot.turn else next(sizes) if slot.variant == "new" else 16 << 10
            ran.append(trial(slot.variant, turn=slot.turn, working_set=size))
    why = lockstep_objection(study(), ran)
    assert (why and why.code, any(each.turn for each in ran)) == (code, not code)


@pytest.mark.parametrize(("sleepers", "failed"), [({"new"}, True), ({"old", "new"}, False), (set(), False)])
def test_waits_that_only_the_variant_has_fail_the_timing_check(sleepers, failed):
    design = study(claims=gate(0.1), blocks=40)
    (run,) = in_lockstep(1, design, CALM)
    for each in (each for attempt in run.attempts for each in attempt.trials if each.turn):
        if each.variant == "new" and each.block % 8 == 0:
            each.values[0].value += 1  # a stall, which is a sleep or else the machine's
        if each.variant in sleepers and each.block % 8 == 0:
            each.waited = 1
    found = compute_verdicts(RunData(CURRENT_RULES, design, run.plan, run.attempts, complete=True))
    assert [each["reason_code"] for each in found.fairness] == ["waits"] * failed
    assert found.judgement.claims[0].keys["status"] == "undecided"


@pytest.mark.parametrize("blocks", [3, 6, 10])
def test_a_few_blocks_do_not_seal_such_a_bias_as_a_difference(blocks):
    found = in_lockstep(20, study(blocks=blocks), refilling(1.8e-4))
    assert "slower" not in {run.first["verdict"] for run in found}


def test_going_first_is_shared_evenly_among_the_pilots_few_blocks():
    ran, firsts = [], Counter()
    while block := next_lockstep_test(study(), 0, ran, "run", iter(range(99))):
        firsts[block[0].turn, block[0].variant] += 1
        ran += [trial(slot.variant, cpu=0.001, turn=slot.turn, wall=0.001) for slot in block]
    assert (len(firsts), set(firsts.values())) == (6, {2, 3})
