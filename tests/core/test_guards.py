"""A win must survive its own samples, and an honest one does."""

import pytest
from simulation import gate, normal, runs, speedup, spiky, study

from benchseal.core.study import Claim

CALM = normal(0.005)


def outcomes(count, design, noise, factor=1, seconds=0.1):
    return {
        (
            run.first["verdict"],
            run.first["reason_code"],
            *((each.keys["status"], each.keys["blocked"]) for each in run.judgement.claims),
        )
        for run in runs(count, design, speedup(factor, seconds), noise)
    }


def after(messy, penalty=1.3):
    return lambda machine: CALM(machine) * (penalty if machine.previous == messy else 1)


def only_new(factor):
    return lambda machine: CALM(machine) * (factor(machine.rng) if machine.variant == "new" else 1)


@pytest.mark.parametrize(("messy", "truth"), [("new", 1 / 1.3), ("old", 1.3)])
@pytest.mark.parametrize("measure", [{}, {"blocks": 100}])
def test_carry_over_is_removed_by_a_warm_up_before_each_trial(messy, truth, measure):
    for run in runs(5, study(**measure), speedup(1), after(messy)):
        assert run.first["speedup"] == pytest.approx(truth, rel=0.01)
        assert "carry-over-removed" in [each.code for each in run.judgement.warnings]
        assert not measure or sum(each.kind == "trial" for each in run.attempts[0].trials) == 200


@pytest.mark.parametrize("messy", ["new", "old"])
def test_carry_over_with_no_time_to_remove_it_gives_no_wrong_verdict(messy):
    found = outcomes(30, study(), after(messy), seconds=5)
    assert ("inconclusive", "carry-over") in found
    assert {"new": "faster", "old": "slower"}[messy] not in {verdict for verdict, _ in found}


def test_caches_that_each_variant_takes_from_the_other_are_no_carry_over():
    def cold(machine):
        return CALM(machine) * (1.1 if machine.previous != machine.variant else 1)

    assert outcomes(10, study(), cold, factor=1.5) == {("faster", "beyond-margin")}


def test_an_estimate_between_two_modes_is_no_win():
    design = study(claims=[Claim("new", "wall", {}, at_least=1.05)], blocks=400)
    humps = only_new(lambda rng: 1.25 if rng.random() < 0.6 else 0.65)
    assert outcomes(3, design, humps) == {("inconclusive", "mixed-modes", ("undecided", False))}


@pytest.mark.parametrize(
    ("statistic", "expected"),
    [
        (None, ("inconclusive", "mean-disagrees", ("undecided", True))),
        ("median", ("faster", "beyond-margin", ("holds", False))),
        ("mean", ("inconclusive", "mean-disagrees", ("refuted", False))),
    ],
)
def test_stalls_count_unless_the_claim_is_about_the_median(statistic, expected):
    design = study(claims=[Claim("new", "wall", {}, at_least=1.25, statistic=statistic)])
    stalls = only_new(lambda rng: 20 if rng.random() < 0.08 else 0.7)
    assert outcomes(5, design, stalls, seconds=0.003) == {expected}


def test_a_claim_on_the_mean_can_hold_where_the_typical_trial_is_no_better():
    def old_stalls(machine):
        return CALM(machine) * (10 if machine.variant == "old" and machine.rng.random() < 0.2 else 1)

    design = study(claims=[Claim("new", "wall", {}, at_least=1.5, statistic="mean")])
    assert {each[2] for each in outcomes(5, design, old_stalls, seconds=0.005)} == {("holds", False)}


def test_spikes_that_hit_both_variants_withhold_nothing():
    found = outcomes(30, study(claims=gate(0.03)), spiky(0.01), seconds=0.02)
    assert found == {("equivalent", "within-margin", ("holds", False))}


@pytest.mark.slow
@pytest.mark.parametrize("variants", [["old", "new"], ["old", "new", "third"]])
def test_slow_trials_do_not_stop_before_carry_over_could_show(variants):
    def old_suffers(machine):
        return CALM(machine) * (1.5 if machine.variant == "old" != machine.previous else 1)

    found = outcomes(40, study(variants=variants), old_suffers, seconds=0.5)
    assert ("faster", "beyond-margin") not in found
    assert ("equivalent", "within-margin") in found


def test_a_loss_that_carry_over_overstates_still_refutes():
    def worse_after_old(machine):
        return CALM(machine) * (2 if (machine.variant, machine.previous) == ("new", "old") else 1)

    found = outcomes(10, study(claims=gate(0.03)), worse_after_old, factor=1 / 1.3, seconds=3)
    assert {each[2][0] for each in found} == {"refuted"}


def test_stalls_block_a_gate_whose_typical_block_is_on_the_line():
    stalls = only_new(lambda rng: 10 if rng.random() < 0.15 else rng.gauss(1.02, 0.05))
    for run in runs(5, study(claims=gate(0.03), blocks=300), speedup(1, 0.05), stalls):
        claim = run.judgement.claims[0].keys
        assert (claim["blocked"] or claim["status"] == "refuted", claim["worst"] < 0.6) == (True, True)


def test_a_suites_mean_does_not_win_against_its_stalls():
    stalls = only_new(lambda rng: 12 if rng.random() < 0.05 else rng.lognormvariate(-0.06, 0.1))
    assert all(
        run.judgement.overall[0].keys["verdict"] != "faster"
        for run in runs(6, study(20, blocks=20), speedup(1), stalls)
    )


def test_a_coarse_clock_is_not_taken_for_carry_over():
    def ticks(machine):
        return round(10 * normal(0.04)(machine)) / 10

    for run in runs(30, study(soft_limit=8), speedup(1), ticks):
        assert "carry-over-removed" not in [each.code for each in run.judgement.warnings]
