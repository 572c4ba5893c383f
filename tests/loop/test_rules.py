"""The loop's pure rules, and what `verify` makes of a list of tries."""

import random
import statistics

import loop_simulated
import pytest
from simulation import study

from benchseal.bundle.loop_checks import try_problems
from benchseal.core import loop_rules
from benchseal.core.error_rates import allowed_miss_rate
from benchseal.core.loop_rules import Gain
from benchseal.core.plan import StoppingRule
from benchseal.schemas.loop import LoopRecord


@pytest.mark.parametrize("blocks", [None, 3, 20])
def test_all_confirmations_together_stay_within_the_error_budget(blocks):
    """A false keep needs both replicates to miss, each at any of its looks."""
    stopping = StoppingRule(60, 1, [blocks] if blocks else [10, 17, 29, 49], [0.1])
    shares = map(loop_rules.error_share, range(1, loop_rules.MAX_TRIES + 1))
    rates = (allowed_miss_rate(study(blocks=blocks, error_share=each), stopping, 1, 10) for each in shares)
    assert sum((len(stopping.looks) * each) ** 2 for each in rates) <= 0.05


def test_simulated_gains_are_kept_and_most_no_ops_end_at_the_screen():
    setting, rng = loop_simulated.SETTINGS["lockstep"], random.Random(0)
    assert statistics.fmean(loop_simulated.passes_screen(setting, 1, rng) for _ in range(50)) < 0.2
    assert not any(loop_simulated.is_confirmed(setting, 1, 1, rng) for _ in range(20))
    kept = (
        loop_simulated.passes_screen(setting, 1.05, rng)
        and loop_simulated.is_confirmed(setting, 1.05, 200, rng)
        for _ in range(20)
    )
    assert statistics.fmean(kept) >= 0.9


def test_a_screen_allows_for_the_luck_of_layouts():
    flat = Gain(1.0, 0.99, 1.01)
    assert not loop_rules.is_worth_confirming(flat, 0.02, 0)
    assert loop_rules.is_worth_confirming(flat, 0.02, 0.03)
    assert loop_rules.is_worth_confirming(Gain(1.0, 0.9, 1.1), 0.02, 0)


def row(verdict, speedup, reason_code="beyond-margin"):
    bounds = {"low": speedup / 1.01, "high": speedup * 1.01}
    return {"verdict": verdict, "speedup": speedup, "reason_code": reason_code, **bounds}


@pytest.mark.parametrize(
    ("headline", "other", "expected"),
    [
        (row("faster", 1.2), row("equivalent", 1), ("keep", "confirmed")),
        (row("faster", 1.2), row("slower", 0.9), ("discard", "partly-worse")),
        (row("inconclusive", 1.2, "mean-disagrees"), row("equivalent", 1), ("undecided", "mean-disagrees")),
        (row("inconclusive", 1.025, "too-wide"), row("equivalent", 1), ("undecided", "small-gain")),
        (row("equivalent", 1, "within-margin"), row("equivalent", 1), ("discard", "no-gain")),
        (row("slower", 0.9), row("slower", 0.9), ("discard", "slower")),
    ],
)
def test_a_confirmation_keeps_only_a_sure_gain_that_costs_nothing_elsewhere(headline, other, expected):
    assert loop_rules.judge_confirmation(headline, [other], 0.02) == expected


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({}, None),
        ({"low": 1.01}, "confirmed gain"),
        ({"confirmation": None}, "confirmed gain"),
        ({"confirmation": 1}, "error budget"),
        ({"against": 0}, "last kept"),
        ({"holdout": "fail"}, "held-out"),
    ],
)
def test_verify_holds_each_try_to_the_rules(change, word):
    version = {"revision": {"rev": "WORKTREE", "commit": "0" * 40}, "files_sha256": ""}
    kept = {"message": "", "decision": "keep", "reason_code": "confirmed", "reason": "", "version": version}
    kept |= {"speedup": 1.1, "low": 1.05, "high": 1.15, "holdout": "pass"}
    tries = [kept | {"number": each, "against": each - 1, "confirmation": each} for each in (1, 2)]
    terms = {"name": "", "started_at": "", "metric": "wall", "unit": "s", "better": "lower", "margin": 0.02}
    record = LoopRecord(**terms, holdout={"n": [2]}, first=version, tries=[tries[0], tries[1] | change])
    assert [word in each for each in try_problems(record)] == ([True] if word else [])
