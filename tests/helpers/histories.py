"""Stores that hold only summaries, as after `prune`: a long history without measuring it."""

from datetime import UTC, datetime, timedelta

from benchseal.output.summaries import Summary, write_summary
from benchseal.schemas.result import Comparison, Measurement
from benchseal.store.run import Run
from benchseal.text import file_name


def commit(night):
    return f"{night:012d}".ljust(40, "c")


def summary(moment, new, old=20.0, *, name="tiny", variant="new", **fields):
    """A run of the campaign in campaigns.py, in which `new` and `old` took these milliseconds."""
    raw = {"case": {}, "metric": "latency", "config": {}, "unit": "ms", "better": "lower", "replicates": {}}
    raw |= {"peak_rss_bytes": None, "peak_rss_is_upper_bound": False}
    measurements = [
        Measurement(**raw, variant=who, median=value, low=value * 0.99, high=value * 1.01)
        for who, value in (("old", old), (variant, new))
    ]
    comparison = Comparison(
        **{"case": {}, "variant": variant, "baseline": "old", "metric": "latency", "replicates": {}},
        **{"verdict": "faster", "reason": "", "reason_code": "", "mean_ratio": None},
        **{"speedup": old / new, "low": None, "high": None},
    )
    defaults = {
        "run_id": f"{moment:%Y%m%d-%H%M%S}-00000000",
        "created_at": moment.isoformat(),
        "status": "complete",
        "summary": "new is faster",
        "labels": {"night": moment.isoformat()},
        "hardware": "Test CPU",
    }
    figures = {"measurements": measurements, "comparisons": [comparison]}
    return Summary(**defaults | fields, **figures, name=name, spent_seconds=1)


def put(store, run):
    write_summary(Run(store, file_name(run.name), run.run_id), run)
    return run


def nights(store, values, *, hour=0, **fields):
    """One run a night up to last night, each on its own commit. None is a night with no run."""
    first = datetime.now(UTC) - timedelta(days=len(values), hours=hour)
    return [
        put(store, summary(first + timedelta(days=night), value, **{"git_commit": commit(night), **fields}))
        for night, value in enumerate(values)
        if value is not None
    ]


def steady(level, count):
    """Figures that wobble by a few tenths of a percent."""
    return [level * (1 + (night * 7 % 5 - 2) / 1000) for night in range(count)]
