import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchseal.core.fixed_count_rules import claim_status, estimate_speedup
from benchseal.core.judgement import verdict_of_bounds
from benchseal.core.rank_statistics import critical_value, hodges_lehmann, median_interval, minimum_blocks
from benchseal.core.ties import infer_resolution


@pytest.mark.parametrize(("comparisons", "blocks"), [(1, 6), (16, 10), (128, 13)])
def test_fewest_blocks_for_a_family_of_comparisons(comparisons, blocks):
    alpha = 0.05 / comparisons
    assert minimum_blocks(alpha) == blocks
    assert hodges_lehmann(range(blocks), alpha).low == 0
    assert hodges_lehmann(range(blocks - 1), alpha).low is None


@pytest.mark.parametrize("count", [6, 11, 20, 50])
@pytest.mark.parametrize("alpha", [0.05, 0.04])
def test_the_bounds_are_where_scipys_exact_test_changes_its_mind(count, alpha):
    values = np.random.default_rng(count).normal(size=count)
    _, low, high = hodges_lehmann(values, alpha)

    def p(shift):
        return stats.wilcoxon(values - shift, method="exact").pvalue

    assert max(p(low - 1e-9), p(high + 1e-9)) <= alpha < min(p(low + 1e-9), p(high - 1e-9))


@pytest.mark.parametrize("decimals", [0, 1, 12])
@pytest.mark.parametrize("count", [201, 700])
def test_large_samples_agree_with_listing_every_average(count, decimals):
    values = np.random.default_rng(count).standard_t(2, size=count).round(decimals)
    averages = np.sort((values[:, None] + values)[np.triu_indices(count)] / 2)
    cut = critical_value(count, 0.05)
    assert hodges_lehmann(values, 0.05) == pytest.approx(
        (np.median(averages), averages[cut], averages[-1 - cut])
    )


@pytest.mark.parametrize("count", [6, 20, 301])
def test_the_medians_interval_is_scipys(count):
    values = np.random.default_rng(count).lognormal(size=count)
    expected = stats.quantile_test(values).confidence_interval(0.95)
    assert median_interval(values) == pytest.approx((np.median(values), expected.low, expected.high))


def simulate(rng, ratio, trouble, blocks=20):
    """Blocks in random order, as a measurement takes them."""
    times = np.exp(rng.normal(0, 0.02, 2 * blocks))
    if trouble == "drift":
        times *= np.linspace(1, 1.6, 2 * blocks) * (1 + 0.3 * (np.arange(2 * blocks) // 7 % 2))
    if trouble == "spikes":
        times *= np.where(rng.random(2 * blocks) < 0.1, rng.uniform(2, 10, 2 * blocks), 1)
    first = rng.integers(2, size=blocks)
    baseline, variant = times[2 * np.arange(blocks) + first] * ratio, times[2 * np.arange(blocks) + 1 - first]
    if trouble == "ties":
        scale = rng.uniform(5, 15)
        baseline, variant = np.round(baseline * scale), np.round(variant * scale)
    return list(baseline), list(variant)


@pytest.mark.slow
@pytest.mark.parametrize("ratio", [1, 1.1])
@pytest.mark.parametrize("trouble", ["none", "drift", "spikes", "ties"])
def test_one_replicates_interval_covers_the_truth(ratio, trouble):
    rng, runs = np.random.default_rng(1), 1000
    found = [
        estimate_speedup(*simulate(rng, ratio, trouble), better="lower", alpha=0.05) for _ in range(runs)
    ]
    assert sum(each.low <= ratio <= each.high for each in found) >= stats.binom.ppf(0.001, runs, 0.95)


def test_tied_values_cannot_show_equivalence_unless_they_are_exact():
    rounded = estimate_speedup([3] * 20, [3] * 20, better="lower", alpha=0.05)
    exact = estimate_speedup([3] * 20, [3] * 20, better="lower", alpha=0.05, exact=True)
    assert (
        verdict_of_bounds(rounded.low, rounded.high, 0.02),
        verdict_of_bounds(exact.low, exact.high, 0.02),
    ) == (
        "inconclusive",
        "equivalent",
    )


@pytest.mark.parametrize(
    ("sides", "step"),
    [
        (([200] * 6, [100] * 6), 1),
        (([0.25] * 6, [0.1] * 6), 0.01),
        (([15.625, 31.25] * 3, [15.625] * 6), 15.625),
        (([100] * 5 + [150], [90] * 6), 1),
    ],
)
def test_resolution_is_the_last_digit_or_a_clocks_tick(sides, step):
    assert infer_resolution(*sides) == pytest.approx(step)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (1.021, 2, "faster"),
        (1.02, 2, "inconclusive"),
        (0.5, 0.98, "slower"),
        (0.981, 1.02, "equivalent"),
        (0.97, 1.01, "inconclusive"),
    ],
)
def test_each_verdict_needs_the_whole_interval(low, high, verdict):
    assert verdict_of_bounds(low, high, 0.02) == verdict


def test_claims_hold_are_refuted_or_stay_undecided():
    assert [claim_status(1.2, 1.3, bar) for bar in (1.2, 1.25, 1.31)] == ["holds", "undecided", "refuted"]


PAIRS = st.lists(st.tuples(*[st.floats(1e-6, 1e6)] * 2), min_size=6, max_size=260)


@given(PAIRS, st.floats(0.01, 100))
def test_an_estimate_is_ordered_mirrors_and_scales(pairs, factor):
    one, other = map(list, zip(*pairs, strict=True))
    options = {"alpha": 0.05, "exact": True}
    found, mirrored = (
        estimate_speedup(one, other, better="lower", **options),
        estimate_speedup(one, other, better="higher", **options),
    )
    scaled = estimate_speedup([value * factor for value in one], other, better="lower", **options)
    assert found.low <= found.speedup * (1 + 1e-12) <= found.high * (1 + 1e-11)
    assert (found.speedup, found.low) == pytest.approx((1 / mirrored.speedup, 1 / mirrored.high))
    assert (scaled.speedup, scaled.high) == pytest.approx((found.speedup * factor, found.high * factor))
