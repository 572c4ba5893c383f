"""Stores that hold only summaries, as after `prune`: a long history without measuring it."""

from datetime import UTC, datetime, timedelta

from benchseal.backfill.records import (
    Backfill,
    BackfilledSeries,
    BackfilledStep,
    Commit,
    Ratio,
    write_backfill,
)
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


def backfilled(store, ratios, *, steps=(), reference_value=20.0, name="tiny"):
    """A backfill of `new` with these ratios, from commit 0 on. None is a commit that was not measured."""
    began, run_id = datetime.now(UTC) - timedelta(days=1000), "20260101-000000-00000000"
    commits = [
        Commit(
            commit=commit(place),
            date=(began + timedelta(days=place)).isoformat(),
            title=f"Change {place}",
            tags=[f"v{place // 10}"] if place % 10 == 0 else [],
        )
        for place in range(len(ratios))
    ]

    def ratio(place, value):
        return {"commit": commit(place), "ratio": value, "low": value * 0.99, "high": value * 1.01}

    series = BackfilledSeries(
        **{"case": {}, "metric": "latency", "unit": "ms", "better": "lower"},
        reference_value=reference_value,
        points=[Ratio(**ratio(place, each), run_id=run_id) for place, each in enumerate(ratios) if each],
        steps=[
            BackfilledStep(
                **ratio(place, ratios[place] / ratios[place - 1]),
                run_id=run_id,
                parent=commit(place - 1),
                direction="regression" if ratios[place] > ratios[place - 1] else "improvement",
                culprit=commit(place),
                title=f"Change {place}",
            )
            for place in steps
        ],
    )
    where = {"name": name, "runs_name": "backfill-00000000", "variant": "new", "machine": "Test CPU"}
    write_backfill(store, Backfill(**where, reference=commits[-1].commit, commits=commits, series=[series]))


def watched(store, values, *, commits=None, name="tiny", until=0, change=lambda run: run):
    """One night for each value, the last `until` days ago, with the reruns and alerts of `nightly`.

    Where a suspected step cannot arise, nothing is looked for, which saves time.
    """
    from benchseal.history import alerts

    first, group = datetime.now(UTC) - timedelta(days=len(values) - 1 + until, hours=2), file_name(name)
    for night, value in enumerate(values):
        moment = first + timedelta(days=night)
        fields = {"name": name, "git_commit": commits[night] if commits else commit(night)}
        run = put(store, change(summary(moment, value, **fields)))
        has_moved = night >= 3 and abs(value / values[night - 3] - 1) > 0.05
        if has_moved and (suspects := alerts.suspects(store, group, run.run_id)):
            labels = {**run.labels, "confirms": run.run_id}
            again = put(store, change(summary(moment + timedelta(hours=1), value, labels=labels, **fields)))
            alerts.confirm(store, group, suspects, again.run_id)


def over_cases(count, moving):
    """A `change` that gives a run one series for each case `n`. Only those in `moving` follow its value."""

    def change(run):
        old, new = run.measurements
        figures = [
            (new if n in moving else old).model_copy(update={"variant": "new", "case": {"n": n}})
            for n in range(count)
        ]
        return run.model_copy(update={"measurements": figures, "comparisons": []})

    return change
