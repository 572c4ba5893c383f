"""Which functions are named, on simulated profiles."""

import numpy as np
import pytest

from benchseal.core.profile_changes import PROFILE_LOOKS, align_file_names, compare_profiles

TICK = 1e-3
PROGRAM = {f"f{place}": seconds for place, seconds in enumerate((0.3, 0.2, 0.15, 0.1, *[0.025] * 10))}


def profiles(random, times, blocks, load=0.1):
    """Samples are counted by chance, and load stretches each profile as a whole."""
    stretches = random.lognormal(0, load, blocks)
    counts = random.poisson(np.outer(stretches, list(times.values())) / TICK)
    return [{("main", name): n * TICK for name, n in zip(times, row, strict=True) if n} for row in counts]


def compared(old, new, seed=0, blocks=16, load=0.02):
    random = np.random.default_rng(seed)
    return compare_profiles(
        *align_file_names(profiles(random, old, blocks, load), profiles(random, new, blocks, load)), TICK, 1
    )


def names(found):
    return [each.name for each in found.functions]


def test_identical_programs_rarely_have_a_function_named_at_any_look():
    wrong = 0
    for seed in range(100):
        random = np.random.default_rng(seed)
        old, new = profiles(random, PROGRAM, 25), profiles(random, PROGRAM, 25)
        wrong += any(
            compare_profiles(old[:look], new[:look], TICK, 1).functions
            for look in PROFILE_LOOKS
            if look <= 25
        )
    assert wrong <= 5


def test_a_planted_slowdown_is_first_and_its_interval_covers_the_truth():
    found = [compared(PROGRAM, PROGRAM | {"f2": 0.2}, seed, 25, 0.1) for seed in range(30)]
    hits = [each.functions[0].shift for each in found if names(each) == ["f2"]]
    assert len(hits) >= 27
    assert all(shift.low < 0.05 < shift.high for shift in hits)


def test_a_function_whose_share_fell_is_not_named():
    assert names(compared(PROGRAM, PROGRAM | {"f0": 1.3})) == ["f0"]


def test_the_one_function_that_kept_its_time_is_not_called_quicker():
    slower = {name: seconds * (1 if name == "f1" else 1.5) for name, seconds in PROGRAM.items()}
    found = compared(PROGRAM, slower)
    assert names(found)[:3] == ["f0", "f2", "f3"]
    assert "f1" not in names(found)


def test_gains_and_losses_are_in_order_of_size():
    found = compared(PROGRAM | {"gone": 0.08}, PROGRAM | {"f0": 0.1, "fresh": 0.14})
    assert [(each.name, each.presence, each.offset_by) for each in found.functions] == [
        ("f0", "both", []),
        ("fresh", "appeared", []),
        ("gone", "vanished", []),
    ]


def test_inlined_functions_offset_their_caller_and_a_real_change_stands_apart():
    found = compared(PROGRAM | {"a": 0.2, "b": 0.1}, PROGRAM | {"f1": 0.5, "f3": 0.16})
    assert {each.name: each.offset_by for each in found.functions} == {
        "f1": ["a", "b"],
        "a": ["f1"],
        "b": ["f1"],
        "f3": [],
    }


def test_an_unrelated_function_offsets_nothing_however_alike_its_change():
    old = [{("main", "checksum"): 0.9, ("main", "dump"): 0.2}] * 6
    new = [{("main", "checksum"): 0.2, ("main", "dump"): 0.2, ("main", "dump", "indent"): 0.7}] * 6
    assert [each.offset_by for each in compare_profiles(old, new, TICK, 1).functions] == [[], []]


def test_a_caller_with_no_time_of_its_own_before_did_not_appear():
    old, new = [{("main", "f"): 1.0}] * 6, [{("main", "f"): 1.0, ("main",): 0.5}] * 6
    assert [(each.name, each.presence) for each in compare_profiles(old, new, TICK, 1).functions] == [
        ("main", "both")
    ]


def test_a_sample_or_two_that_repeat_by_chance_name_nothing():
    old, new = [{("f",): 2 * TICK}] * 3, [{("f",): 4 * TICK}] * 3
    assert names(compare_profiles(old, new, TICK, 1)) == []
    assert names(compare_profiles(old, new, 0, 1)) == ["f"]  # exact counts


def test_counts_that_differ_by_a_trifle_name_nothing():
    found = compare_profiles([{("f",): 1.0, ("g",): 0.01}] * 3, [{("f",): 1.0, ("g",): 0.0101}] * 3, 0, 1)
    assert (found.functions, found.settled) == ([], True)


def test_more_explanations_in_a_run_widen_each():
    random = np.random.default_rng(0)
    old, new = profiles(random, PROGRAM, 10), profiles(random, PROGRAM, 10)
    assert (
        compare_profiles(old, new, TICK, 30).unresolved
        > compare_profiles(old, new, TICK, 1).unresolved
        > 0.02
    )


def test_profiling_goes_on_only_while_it_may_change_the_answer():
    assert compared(PROGRAM, PROGRAM | {"f0": 1.3}, blocks=10).settled
    close = compared(PROGRAM, PROGRAM | {"f1": 0.235}, blocks=6)
    assert (close.functions, close.settled, close.promising) == ([], False, True)


def test_empty_profiles_name_nothing():
    assert compare_profiles([{}] * 3, [{}] * 3, TICK, 1).functions == []


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("run (old.py)", "run (new.py)", "run (old.py → new.py)"),
        ("[libz.so.1]", "[libz.so.2]", "[libz.so.1 → libz.so.2]"),
    ],
)
def test_the_same_code_under_another_files_name_is_one_function(old, new, name):
    found = compared(PROGRAM | {old: 0.2}, PROGRAM | {new: 0.4})
    assert [(each.name, each.presence) for each in found.functions] == [(name, "both")]


def test_files_that_both_sides_have_stay_apart():
    found = compared({"run (a.py)": 0.5, "run (b.py)": 0.1}, {"run (a.py)": 0.1, "run (b.py)": 0.4})
    assert names(found) == ["run (a.py)", "run (b.py)"]
