import itertools

from benchseal.core.seeds import nth_seed, shuffled


def test_seeds_never_repeat_within_or_across_phases():
    phases = ("pilot", "measurement-a", "measurement-b", "evidence")
    seeds = {nth_seed("key", phase, index) for phase, index in itertools.product(phases, range(5000))}
    assert len(seeds) == 20_000
    assert 0 <= min(seeds) < max(seeds) < 2**31


def test_every_order_is_about_equally_likely():
    orders = ["".join(shuffled("abc", str(block))) for block in range(6000)]
    assert all(880 < orders.count("".join(order)) < 1120 for order in itertools.permutations("abc"))
