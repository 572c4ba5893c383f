"""Figures that cannot win are no points. The summaries are of real runs, by this release and by 0.1.0."""

import json
from datetime import UTC, datetime, timedelta

import campaigns
import pytest
from histories import nights, put, steady, summary
from support import FIXTURES, cli

from benchseal.history import alerts
from benchseal.history.exclusions import read_runs
from benchseal.history.retention import prune
from benchseal.history.series import build_series
from benchseal.history.trend import read_history
from benchseal.output.summaries import write_summary
from benchseal.schemas.result import Measurement
from benchseal.store.folder import Store
from benchseal.store.run import Run

RELEASED = FIXTURES / "summaries" / "0.1.0"
SPEEDUP, OLD, NEW = "new: latency speedup over old", "old: latency", "new: latency"
# A wrong answer in one trial of each replicate: its Nth.
CHECK = """
import sys
phase, nth = sys.argv[1:]
with open(phase + ".count", "a") as count:
    count.write("x")
    sys.exit(phase.startswith("measurement") and count.tell() == int(nth))
"""


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "check.py").write_text(CHECK)
    return Store(tmp_path / ".benchseal")


def wrong(value, nth=3):
    return f"command = {campaigns.emit(value)}\ncheck = {campaigns.python('check.py', '{phase}', nth)}"


def titles(tracks):
    return {each.subject.title for each in tracks}


def coded(run, code, **more):
    return run.model_copy(
        update={"comparisons": [run.comparisons[0].model_copy(update={"reason_code": code})], **more}
    )


@pytest.mark.slow
def test_a_variant_that_fails_its_check_is_no_improvement(store, tmp_path):
    file = campaigns.write(tmp_path, top='machine = "ci"', new=wrong(10))
    nights(store, steady(12, 12) + steady(10, 2), machine="ci")
    done = cli("nightly", file, "--direct", expect=1)
    assert "1 campaign (unfair: 1)" in done.stdout
    assert "cannot win (new: it failed, or gave a wrong answer)" in done.stderr
    found = read_history("tiny")
    assert (len(store.runs()), found.alerts, [each.steps for each in found.series]) == (1, [], [[]] * 3)
    assert {each.subject.title: len(each.points) for each in found.series} == {SPEEDUP: 14, NEW: 14, OLD: 15}
    assert "figures-left-out" in campaigns.codes(found)


WARM = "blocks = 8\nwarmup = 1"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("campaign", "kept"),
    [
        ({"new": wrong(40), "measure": WARM}, {OLD}),
        ({"new": wrong(40, nth=1), "measure": WARM}, {OLD}),
        ({"old": wrong(20)}, set()),
        ({"new": "command = " + campaigns.emit(40), "tables": campaigns.CLAIM}, {SPEEDUP, OLD, NEW}),
    ],
    ids=["slower", "slower and wrong in a warm-up", "baseline", "honestly slower"],
)
def test_a_failure_counts_whatever_the_verdict_and_outlives_pruning(store, tmp_path, campaign, kept):
    campaigns.run(campaigns.write(tmp_path, **campaign))
    before = read_history("tiny")
    assert titles(before.series) == kept
    assert len(prune(keep_last=0).deleted) == 1
    assert read_history("tiny") == before


@pytest.mark.parametrize(("nth", "kept"), [(3, set()), (99, {NEW})])
def test_a_lone_variant_that_fails_gives_no_point(store, tmp_path, nth, kept):
    file = campaigns.write(tmp_path, new=wrong(10, nth))
    file.write_text(file.read_text().replace(f"[variants.old]\ncommand = {campaigns.emit(20)}", ""))
    campaigns.run(file)
    assert titles(read_history("tiny").series) == kept
    prune(keep_last=0)
    assert titles(read_history("tiny").series) == kept


@pytest.mark.slow
def test_a_sanitizers_finding_leaves_every_figure_out(store, tmp_path):
    log = "========= COMPUTE-SANITIZER\n========= Invalid __global__ read\n========= ERROR SUMMARY: 1 error"
    command = campaigns.python("-c", f"print({log!r})")
    campaigns.run(
        campaigns.write(tmp_path, tables=f"[[evidence]]\nname = 'm'\nrequired = false\ncommand = {command}")
    )
    found = read_history("tiny")
    assert (found.series, titles(found.all_runs[0].left_out)) == ([], {SPEEDUP, OLD, NEW})


def released(store, name):
    """Put a summary that 0.1.0 wrote in the store, and return its run."""
    data = (RELEASED / f"{name}.json").read_bytes()
    run = Run(store, "tiny", json.loads(data)["run_id"])
    store.write(f"tiny/.summaries/{run.id}.json", data)
    return run


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("honestly-slower", {SPEEDUP, OLD, NEW}),
        ("wrong", {OLD}),
        ("wrong-and-slower", {OLD}),
        ("wrong-in-warm-up-with-claim", {OLD}),
        ("wrong-baseline", set()),
        ("wrong-harness", set()),
        ("findings", set()),
        ("findings-with-claim", set()),
    ],
)
def test_a_released_summary_alone_shows_what_cannot_win(store, name, kept):
    released(store, name)
    assert titles(read_history("tiny").series) == kept


@pytest.mark.parametrize(("name", "kept"), [("wrong-alone", set()), ("wrong-in-warm-up", {OLD})])
def test_what_a_released_summary_cannot_show_is_read_from_the_result_and_kept(store, name, kept):
    run = released(store, name)
    store.write(f"{run.key}/data/result.json", (RELEASED / f"{name}.warnings.json").read_bytes())
    assert titles(read_history("tiny").series) == kept
    write_summary(run, *read_runs(store, "tiny"))  # as `prune` does
    store.delete(run)
    assert titles(read_history("tiny").series) == kept


@pytest.mark.parametrize(
    ("code", "kept"),
    [("unequal-work", set()), ("missing", {OLD, NEW}), ("too-wide", {SPEEDUP, OLD, NEW})],
)
def test_a_reason_that_spoils_one_comparison_leaves_the_others(code, kept):
    run = summary(datetime.now(UTC), 10)
    third = summary(datetime.now(UTC), 5, variant="third")
    spoilt = coded(run, code, measurements=run.measurements + third.measurements[1:])
    spoilt = spoilt.model_copy(update={"comparisons": spoilt.comparisons + third.comparisons})
    assert titles(build_series([spoilt])) == kept | {"third: latency", "third: latency speedup over old"}


@pytest.mark.parametrize(("variant", "kept"), [("new", {OLD}), ("old", {NEW})])
def test_a_figure_that_its_run_marked_is_left_out_with_its_speedup(variant, kept):
    class Marked(Measurement):
        unsound: str | None = None

    run = summary(datetime.now(UTC), 10)
    figures = [
        Marked(**dict(each) | {"unsound": "a-reason" if each.variant == variant else None})
        for each in run.measurements
    ]
    assert titles(build_series([run.model_copy(update={"measurements": figures})])) == kept


def test_a_rerun_that_fails_its_check_confirms_nothing(store):
    suspects = alerts.suspects(store, "tiny", nights(store, steady(12, 12) + steady(10, 3))[-1].run_id)
    rerun = put(store, coded(summary(datetime.now(UTC), 10, labels={"confirms": "x"}), "variant-failed"))
    raised, unconfirmed = alerts.confirm(store, "tiny", suspects, rerun.run_id)
    assert (raised, len(unconfirmed)) == ([], 2)


def test_an_alert_that_was_raised_on_a_wrong_answer_is_withdrawn_and_hides_no_true_one(store):
    last = nights(store, steady(12, 12) + steady(10, 3))[-1].run_id
    first, second = (
        put(store, summary(datetime.now(UTC) + timedelta(seconds=each), 10, labels={"confirms": last}))
        for each in (0, 1)
    )
    false, _ = alerts.confirm(store, "tiny", alerts.suspects(store, "tiny", last), first.run_id)
    put(store, coded(first, "variant-failed"))  # which 0.1.0 took for a confirmation
    found = read_history("tiny")
    assert (found.alerts, found.withdrawn_alerts, len(false)) == ([], false, 2)
    assert [step.confirmed_by for each in found.series for step in each.steps] == [None, None]
    assert "alerts-withdrawn" in campaigns.codes(found)
    true, _ = alerts.confirm(store, "tiny", alerts.suspects(store, "tiny", last), second.run_id)
    assert (len(true), read_history("tiny").alerts) == (2, true)
    assert alerts.suspects(store, "tiny", last) == []
