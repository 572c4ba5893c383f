"""Callers in profiles of programs that have no frame pointers."""

from collections import Counter

import pytest

from benchseal.core.profile_callers import library_callers
from benchseal.core.profile_explanations import PairedProfiles
from benchseal.profiling.profilers import Profile
from benchseal.profiling.unwinding import unwound_profile, with_callers


def test_a_profile_that_did_not_unwind_is_taken_again():
    stacks = [
        {("malloc",): 10**9, ("main", "parse"): 10**9},
        {("parse", "malloc"): 10**9},
        {("unused", "f"): 1},
    ]
    profiles = iter(Profile(Counter(each)) for each in stacks)
    assert set(unwound_profile(lambda: next(profiles), 1e-3).stacks) == {
        ("main", "parse"),
        ("parse", "malloc"),
    }


def test_splitting_among_callers_keeps_each_functions_time():
    flat = Counter({("malloc",): 1000, ("stray", "malloc"): 1, ("rare",): 7})
    unwound = Counter({("a", "malloc"): 2, ("b", "malloc"): 1, ("unseen",): 5})
    assert with_callers(flat, unwound) == {("a", "malloc"): 667, ("b", "malloc"): 334, ("rare",): 7}


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ({("main", "load", "qsort", "compare_items"): 9}, {}),
        ({("main", "parse", "qsort", "msort"): 9}, {"msort": "parse"}),
        ({("main", "parse", "operator new", "malloc", "_int_malloc"): 9}, {"_int_malloc": "parse"}),
        ({("main.parse", "runtime.growslice", "runtime.memmove"): 9}, {"runtime.memmove": "main.parse"}),
        ({("main", "load", "malloc"): 21, ("main", "parse", "malloc"): 8}, {"malloc": "parse"}),
        ({("main", "load", "malloc"): 23, ("a", "malloc"): 3, ("b", "malloc"): 3}, {}),
        ({("free",): 9}, {}),
    ],
)
def test_the_caller_is_the_programs_own_function_under_which_the_time_changed(after, expected):
    before = {("main", "load", "malloc"): 20}
    paired = PairedProfiles(
        {}, "perf", "old", "new", [before], [before | after], 0, 1, (), (), ("qsort", "msort")
    )
    assert library_callers(paired, {next(iter(after))[-1]: 9}) == expected
