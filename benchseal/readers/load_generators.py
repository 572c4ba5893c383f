"""What load generators' formats share: no failed request passes, and unlike runs are not pooled."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from benchseal.readers.names import Settings, key_of
from benchseal.readers.protocol import Benchmark, finite

_ALIKE = 1.1  # another seed moves a run's token counts a little; another workload moves them more


def work(requests: object, input_tokens: object, output_tokens: object) -> dict[str, float]:
    """Return those of a run's counts of work that are numbers."""
    counts = {"requests": requests, "input_tokens": input_tokens, "output_tokens": output_tokens}
    return {key: count for key, value in counts.items() if (count := finite(value)) is not None}


def failure(completed: float, failed: float, cause: str = "") -> str | None:
    """Return why a run's figures are unusable, if any request failed or none completed.

    The requests that fail are often the slow ones, so the rest flatter the server.
    """
    cause = f" ({cause.strip().splitlines()[-1][:200]})" if cause.strip() else ""
    if completed <= 0:
        return f"no request completed{cause}. Read the server's log"
    if failed > 0:
        return (
            f"{failed:.0f} of {completed + failed:.0f} requests failed{cause}, so the figures leave them out"
        )
    return None


def separate_unlike_runs(runs: Sequence[Benchmark]) -> Iterator[Benchmark]:
    """Add the work done to the settings of runs that look alike but did unlike work.

    Load generators do not record every setting, and such runs must not be pooled.
    """
    kinds: dict[object, list[Mapping[str, float]]] = {}
    placed = []
    for run in runs:
        seen = kinds.setdefault(key_of(run.name, run.settings), [])
        like = next((other for other in seen if _alike(run.work, other)), None)
        if like is None and run.failure is None:
            seen.append(run.work)
        placed.append((run, like or run.work, seen))
    for run, like, seen in placed:
        yield (
            replace(run, settings={**run.settings, **_differing_counts(like, seen)}) if len(seen) > 1 else run
        )


def _alike(one: Mapping[str, float], other: Mapping[str, float]) -> bool:
    return all(max(one[key], other[key]) <= _ALIKE * min(one[key], other[key]) for key in one.keys() & other)


def _differing_counts(done: Mapping[str, float], kinds: Sequence[Mapping[str, float]]) -> Settings:
    """Return the counts that differ, to two digits, so that a few tokens more or less keep the name."""
    return {
        key: round(float(f"{count:.2g}"))
        for key, count in done.items()
        if count < 1e300 and not all(_alike({key: count}, other) for other in kinds)
    }
