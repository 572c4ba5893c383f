"""Turning `no_worse_than` and the limits for single benchmarks into claims."""

import re
from collections.abc import Iterator, Mapping, Sequence

from benchseal.config.placeholders import escape_unknown
from benchseal.config.tables import Claim
from benchseal.core.study import ALL_BUT, BENCHMARK
from benchseal.kinds.suites.keys import Suite


def matches(pattern: str, name: str) -> bool:
    """Whether a key of `limits` names a benchmark. `*` matches anything, and all else is literal."""
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name))


def own_limit(suite: Suite, name: str) -> float | None:
    """Return a benchmark's own limit: under its exact name, or else the longest pattern that matches it."""
    patterns = [name] if name in suite.limits else [each for each in suite.limits if matches(each, name)]
    return suite.limits[max(patterns, key=len)] if patterns else None


def gates(suite: Suite, variant: str, benchmarks: Mapping[str, Sequence[str]]) -> Iterator[Claim]:
    """Yield a claim for each metric and each distinct limit. `benchmarks` names those that have a metric."""
    for metric, names in benchmarks.items():
        limited = {name: limit for name in names if (limit := own_limit(suite, name)) is not None}
        if len(limited) < len(names):
            yield gate(variant, metric, suite.no_worse_than, ALL_BUT, list(limited))
        for limit in sorted(set(limited.values())):
            yield gate(
                variant, metric, limit, BENCHMARK, [name for name in limited if limited[name] == limit]
            )


def gate(variant: str, metric: str, limit: float, key: str, names: Sequence[str]) -> Claim:
    """Return the claim that a variant is no worse, on the benchmarks that `key` and `names` choose.

    A slice's figure is already a mean over its iterations, so the median of the slices is what counts.
    """
    return Claim(
        variant=escape_unknown(variant, set()),
        metric=metric,
        cases={key: [escape_unknown(name, set()) for name in names]} if names else {},
        no_worse_than=limit,
        statistic="median",
    )
