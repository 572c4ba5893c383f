"""Method 2's rule on a simulated machine, with seeded noise and no clock."""

import dataclasses
import math
import random
import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from simulation import Machine, drifting, gate, normal, runs, simulate, skewed, speedup, spiky, study

from benchseal.core.error_rates import allowed_miss_rate
from benchseal.core.planning import TimeBudget
from benchseal.core.rules import RULES
from benchseal.core.sample_checks import first_departure
from benchseal.core.student import t_quantile, trimmed_mean, weighted_sum
from benchseal.core.study import Claim, Scale


def blocks(run, place=0):
    return [each["blocks"] for each in run.judgement.comparisons[place].keys["replicates"].values()]


def departure(design, run, trials=None, looks=None):
    scheduler = RULES[2].scheduler(design, run.plan, "measurement-a")
    return first_departure(design, scheduler, trials or run.attempts[0].trials, looks or run.looks[0], 165)


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 9, 30, 200])
@pytest.mark.parametrize("miss", [0.07, 0.01, 1e-5])
def test_students_quantiles_are_scipys(freedom, miss):
    assert t_quantile(miss, freedom) == pytest.approx(stats.t.isf(miss, freedom), rel=1e-7)


def test_a_difference_of_trimmed_means_is_yuens():
    one, other = np.random.default_rng(1).standard_t(3, (2, 40))
    gap = weighted_sum([(1, trimmed_mean(one)), (-1, trimmed_mean(other))])
    expected = stats.ttest_ind(one, other, trim=1 / 8, equal_var=False)
    assert (gap.centre / math.sqrt(gap.variance), gap.freedom) == pytest.approx(
        (expected.statistic, expected.df)
    )


@pytest.mark.parametrize(("cases", "seconds"), [(1, 0.001), (1, 5), (30, 0.1)])
def test_all_the_looks_together_stay_within_the_level(cases, seconds):
    design = study(cases)
    (run,) = runs(1, design, speedup(2, seconds), normal(0.01))
    miss = allowed_miss_rate(design, run.plan.stopping, cases, 3)
    assert miss * len(run.plan.stopping.looks) == pytest.approx(0.10 / math.sqrt(cases))


def test_a_fixed_count_of_six_blocks_keeps_method_1s_interval():
    (run,) = runs(1, study(blocks=9), speedup(1.1), normal(0.02))
    earlier = RULES[1].judge(study(blocks=9), run.plan, run.attempts, None).comparisons[0].keys
    assert blocks(run) == [9, 9]
    assert (run.first["low"], run.first["high"]) == pytest.approx((earlier["low"], earlier["high"]))


def test_a_clear_difference_in_slow_commands_takes_nine_blocks_in_all():
    (run,) = runs(1, study(), speedup(2, 10), normal(0.01))
    assert (run.first["verdict"], blocks(run), run.trials) == ("faster", [3, 3], 18)
    (doubt,) = run.judgement.warnings
    assert (doubt.code, round(doubt.figure, 2)) == ("few-blocks", 0.39)


def test_cheap_trials_go_on_for_a_second_even_after_a_cold_pilot():
    (warm,) = runs(1, study(), speedup(2, 0.002), normal(0.01))
    (cold,) = runs(1, study(), speedup(2, 1), normal(0.01), slowdown=0.002)
    assert (0.9 < warm.looks[0][-1] < 1.2, blocks(cold)[0]) == (True, cold.plan.stopping.looks[-1])


def test_exact_counts_need_one_pilot_block_and_three_more():
    (run,) = runs(1, study(scales={"wall": Scale(exact=True)}), speedup(1.5, 0.001), normal(0))
    assert (run.trials, run.first["low"], run.first["high"]) == (18, pytest.approx(1.5), pytest.approx(1.5))


def test_precision_goes_on_past_the_verdict():
    for run in runs(5, study(precision=0.01), speedup(2), normal(0.05)):
        assert math.sqrt(run.first["high"] / run.first["low"]) < 1.012
    (short,) = runs(1, study(precision=0.001), speedup(2, 5), normal(0.05))
    assert "imprecise" in [each.code for each in short.judgement.warnings]


@pytest.mark.parametrize("noise", [normal(0.03), skewed(0.05), spiky(0.02), drifting(0.02)])
def test_intervals_cover_under_stopping_and_still_find_the_difference(noise):
    found = [run.first for run in runs(40, study(), speedup(1.08, 0.3), noise)]
    assert statistics.fmean(each["low"] <= 1.08 <= each["high"] for each in found) >= 0.95
    assert statistics.fmean(each["verdict"] == "faster" for each in found) >= 0.9


def test_a_claim_on_its_line_seldom_holds():
    design = study(claims=[Claim("new", "wall", {}, at_least=1.2)])
    found = [
        run.judgement.claims[0].keys["status"] for run in runs(80, design, speedup(1.2, 2), normal(0.05))
    ]
    assert found.count("undecided") >= 78


@pytest.mark.parametrize("measure", [{}, {"blocks": 40}])
@pytest.mark.parametrize("slowdown", [3, 8])
def test_a_machine_that_slows_gives_wider_intervals_on_every_case(measure, slowdown):
    design = study(3, **measure)
    for run in runs(3, design, speedup(1.02, 0.5), normal(0.1), slowdown):
        assert (run.failed, departure(design, run), run.looks[0][-1] > 150) == (False, None, True)
        assert all(each.keys["low"] for each in run.judgement.comparisons)
        assert ("cut-short" in [each.code for each in run.judgement.warnings]) == bool(measure)


def test_a_block_that_the_limit_cuts_off_is_left_out():
    def sudden(machine):
        return normal(0.1)(machine) * (12 if machine.now > 150 else 1)

    design, seen = study(), 0
    for run in runs(12, design, speedup(1.02, 1), sudden):
        seen += len(run.attempts[0].trials) % 2
        assert (run.failed, departure(design, run), run.first["reason_code"]) == (False, None, "too-wide")
    assert seen


def test_a_replicate_cut_short_or_run_on_does_not_replay():
    design = study()
    (run,) = runs(1, design, speedup(1.03, 0.3), normal(0.05))
    trials, looks = run.attempts[0].trials, run.looks[0]
    at_a_look = 2 + 2 * run.plan.stopping.looks[2]
    assert departure(design, run) is None
    assert departure(design, run, trials[:at_a_look], looks[:4]).line == at_a_look + 1
    assert departure(design, run, [*trials, *trials[-2:]]) == (len(trials) + 1, None)


def test_a_suite_that_is_all_slower_is_refuted_by_its_mean():
    for run in runs(4, study(10, gate(0.03)), speedup(1 / 1.1, 0.3), normal(0.1)):
        (mean,), (claim,) = run.judgement.overall, run.judgement.claims
        expected = statistics.geometric_mean(each.keys["speedup"] for each in run.judgement.comparisons)
        assert (mean.keys["speedup"], mean.keys["verdict"]) == (pytest.approx(expected), "slower")
        assert (mean.keys["low"] < 1 / 1.1 < mean.keys["high"], claim.keys["status"]) == (True, "refuted")


def test_time_goes_to_the_unsettled_case():
    (run,) = runs(
        1, study(3), lambda variant, case: 0.3 / (variant == "old" or (3, 1.04, 3)[case]), normal(0.03)
    )
    assert max(sum(blocks(run, 0)), sum(blocks(run, 2))) * 3 < sum(blocks(run, 1))


def test_the_soft_limit_leaves_a_slow_case_its_twenty_blocks():
    (run,) = runs(1, study(soft_limit=8), speedup(1.02, 1), normal(0.2))
    assert blocks(run) == [20, 20]


@given(
    st.integers(0, 10**6),
    st.integers(1, 4),
    st.sampled_from(
        [{}, {"blocks": 3}, {"blocks": 25}, {"soft_limit": 2}, {"precision": 0.05}, {"warmup": 0}]
    ),
    st.sampled_from([["old"], ["old", "new"], ["old", "new", "third"]]),
    st.booleans(),
    st.sampled_from([0.3, 1, 3, 20]),
)
def test_every_replicate_ends_replays_and_holds_its_estimates(
    seed, cases, measure, variants, served, slowdown
):
    design = dataclasses.replace(
        study(cases, gate(0.03) * (len(variants) > 1), variants=variants, **measure),
        served=frozenset(variants[-1:] * served),
    )
    rng = random.Random(seed)
    machine = Machine(rng, speedup(rng.choice([0.9, 1, 1.5]), 0.2), spiky(rng.choice([0, 0.05])), slowdown)
    run = simulate(design, machine, room=TimeBudget(20, 100))
    scheduler = RULES[2].scheduler(design, run.plan, "measurement-a")
    assert first_departure(design, scheduler, run.attempts[0].trials, run.looks[0], 20) is None
    for row in (each.keys for each in (*run.judgement.comparisons, *run.judgement.overall)):
        assert row["low"] is None or row["low"] * (1 - 1e-9) <= row["speedup"] <= row["high"] * (1 + 1e-9)


def test_a_case_that_never_got_its_turn_blocks_the_claim():
    (run,) = runs(1, study(3, gate(0.03)), lambda _, case: (0.01, 15, 0.01)[case], normal(0.005), slowdown=4)
    assert [each.keys["reason_code"] for each in run.judgement.comparisons][1] == "too-few-blocks"
    assert (run.judgement.claims[0].keys["blocked"], run.judgement.overall[0].keys["verdict"]) == (
        True,
        "inconclusive",
    )


@pytest.mark.parametrize(
    ("margin", "limit", "factor", "status"), [(0.2, 0.03, 1 / 1.06, "refuted"), (0.1, 0.02, 1, "holds")]
)
def test_a_claim_tighter_than_the_margin_is_pursued(margin, limit, factor, status):
    found = runs(8, study(claims=gate(limit), margin=margin), speedup(factor), normal(0.05))
    assert {run.judgement.claims[0].keys["status"] for run in found} == {status}


@pytest.mark.parametrize(
    ("measure", "code"), [({"precision": 1e-4}, "imprecise"), ({"blocks": 30}, "cut-short")]
)
def test_a_lone_variant_is_told_when_time_ran_out(measure, code):
    (run,) = runs(1, study(variants=["old"], **measure), speedup(1, 4), normal(0.05), slowdown=3)
    assert [each.code for each in run.judgement.warnings] == [code]


def test_a_cold_first_trial_gives_no_verdict_where_warmups_are_left_out():
    def cold_start(machine):
        is_cold = machine.variant == "new" and machine.slot.block == 0
        return normal(0.02)(machine) * (3 if is_cold else 1)

    found = list(runs(100, study(warmup_limit=1, soft_limit=8), speedup(1, 1), cold_start))
    assert {trial.kind for run in found for each in run.attempts for trial in each.trials} == {"trial"}
    assert {run.first["verdict"] for run in found} <= {"equivalent", "inconclusive"}
