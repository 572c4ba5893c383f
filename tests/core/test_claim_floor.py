"""What a claim on commands needs before it may hold, and how long an open gate is measured."""

import pytest
from simulation import gate, normal, runs, speedup, study

from benchseal.core.claim_floor import CLAIM_FLOOR
from benchseal.core.planning import TimeBudget
from benchseal.core.rules import RULES
from benchseal.core.sample_checks import first_departure
from benchseal.core.study import Claim, Scale, Shard

CLAIM = Claim("new", "wall", {}, at_least=1.3)


def design(cases=1, claims=(CLAIM,), **settings):
    return study(cases, claims, **{"claims_need_floor": True, "soft_limit": 8} | settings)


def trials(run, place=0):
    return sum(each["blocks"] for each in run.judgement.comparisons[place].keys["replicates"].values())


def status(run):
    return run.judgement.claims[0].keys["status"]


def test_a_command_that_stalls_one_time_in_six_seldom_wins_its_claim():
    def stalling(machine):
        return normal(0.02)(machine) * (
            11 if machine.variant == "new" and machine.rng.random() < 1 / 6 else 1
        )

    def wins(**settings):
        return sum(
            status(run) == "holds" for run in runs(150, design(**settings), speedup(5 / 3, 0.5), stalling)
        )

    assert wins() <= 1
    assert wins(claims_need_floor=False) > 20


@pytest.mark.parametrize("seconds", [0.2, 1.2, 1.4, 4, 20])
@pytest.mark.parametrize("slowdown", [0.3, 1, 2])
def test_a_true_claim_holds_with_30_trials_or_a_minute_whatever_the_pace(seconds, slowdown):
    for run in runs(5, design(), speedup(2, seconds), normal(0.03), slowdown, room=TimeBudget(900, 900)):
        assert status(run) == "holds"
        assert trials(run) >= 30 or sum(looks[-1] for looks in run.looks) >= 60
        scheduler = RULES[3].scheduler(design(), run.plan, "measurement-a")
        assert first_departure(design(), scheduler, run.attempts[0].trials, run.looks[0], 900) is None


@pytest.mark.parametrize("each", [2, 3, 4, 6, 10])
def test_a_shard_measures_a_case_for_no_longer_than_the_whole_run_would(each):
    def blocks(cases, **settings):
        planned = design(cases, soft_limit=None, **settings)
        (run,) = runs(1, planned, speedup(2, 0.6), normal(0.01), room=TimeBudget(165, 165))
        assert status(run) == "holds"
        return trials(run)

    assert blocks(each, shard=Shard(1, 3), error_share=1 / 3) <= blocks(3 * each) < blocks(each)


@pytest.mark.parametrize("pace", [0.1, 1.9, 2.1, 50])
def test_two_replicates_that_stop_for_different_reasons_meet_the_floor_together(pace):
    own = CLAIM_FLOOR.for_replicate(pace)
    ends = [(own.trials, 0), (0, own.seconds)]
    assert all(CLAIM_FLOOR.is_met(a[0] + b[0], a[1] + b[1]) for a in ends for b in ends)


@pytest.mark.parametrize(
    "exempt",
    [{"blocks": 3}, {"max_blocks": 4}, {"claims_need_floor": False}, {"scales": {"wall": Scale(exact=True)}}],
)
def test_a_fixed_count_another_kind_and_an_exact_metric_are_exempt(exempt):
    (run,) = runs(1, design(**exempt), speedup(2, 0.5), normal(0.001))
    assert (status(run), trials(run)) == ("holds", 6)


def test_only_the_cases_that_a_claim_covers_get_more_trials():
    claim = Claim("new", "wall", {"n": [1]}, at_least=1.3)
    (run,) = runs(1, design(2, [claim]), speedup(2, 0.5), normal(0.001))
    assert (status(run), trials(run, 0)) == ("holds", 6)
    assert trials(run, 1) >= 30


def test_a_budget_too_small_for_the_floor_gives_a_verdict_and_leaves_the_claim_open():
    (run,) = runs(1, design(), speedup(2, 0.5), normal(0.001), room=TimeBudget(6, 6))
    (claim,) = run.judgement.claims
    assert (run.first["verdict"], claim.reason.code, claim.keys["blocked"]) == (
        "faster",
        "too-few-trials",
        False,
    )
    assert RULES[2].judge(design(), run.plan, run.attempts, None).claims[0].keys["status"] == "holds"


def test_a_gate_gets_its_longer_limit_only_while_it_is_open():
    def seconds(factor, **settings):
        given = (design(claims=gate(0.03), **settings), speedup(factor, 0.1), normal(0.2))
        return max(looks[-1] for run in runs(3, *given, room=TimeBudget(900, 900)) for looks in run.looks)

    assert seconds(1 / 1.03) < 9
    assert 170 < seconds(1 / 1.03, claim_limit=180) < 181
    assert seconds(1.5, claim_limit=180) < 9
