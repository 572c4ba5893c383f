from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from browser import open_page, overflows
from histories import commit, nights, put, steady, summary
from support import cli, cli_json

from benchseal.errors import InputError
from benchseal.history import alerts
from benchseal.history.page import render_history, report_links_for_file
from benchseal.history.trend import missed_nights, read_history
from benchseal.records import DamagedError
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store

STEPPED = steady(10, 20) + steady(12, 5)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def history(store, name="tiny"):
    return read_history(name, store.location)


def steps(found):
    return {step.subject.title: step for series in found.series for step in series.steps}


def rerun(store, value, seconds=0):
    moment = datetime.now(UTC) + timedelta(seconds=seconds)
    return put(store, summary(moment, value, labels={"night": moment.isoformat(), "confirms": "x"})).run_id


def test_a_step_shows_in_the_speedup_and_the_raw_metric_with_its_commits(store):
    runs = nights(store, STEPPED)
    found = steps(history(store))
    assert found.keys() == {"new: latency", "new: latency speedup over old"}
    for step in found.values():
        assert (step.direction, step.run_id) == ("regression", runs[20].run_id)
        assert step.commit_range == f"{commit(19)[:12]}..{commit(20)[:12]}"


def test_a_slowdown_of_both_variants_shows_though_the_speedup_stays(store):
    first = datetime.now(UTC) - timedelta(days=30)
    for night, value in enumerate(STEPPED):
        put(
            store,
            summary(first + timedelta(days=night), value, 2 * value, git_commit="a" * 40, inputs_sha256="x"),
        )
    found = steps(history(store))
    assert found.keys() == {"new: latency", "old: latency"}
    assert found["new: latency"].commit_range is None
    assert "look at the machine" in found["new: latency"].cause


@pytest.mark.parametrize("other", [{"hardware": "Other CPU"}, {"overrides": {"rows": "5"}}])
def test_other_hardware_or_settings_are_another_series(store, other):
    nights(store, steady(10, 10) + [None] * 10)
    nights(store, steady(15, 10), **other)
    found = history(store)
    assert ([len(series.points) for series in found.series], steps(found)) == ([10] * 6, {})


def test_a_machine_label_joins_runners_and_a_step_says_that_the_hardware_changed(store):
    nights(store, steady(10, 10) + [None] * 10, machine="ci")
    nights(store, steady(15, 10), machine="ci", hardware="Other CPU")
    found = history(store)
    assert [len(series.points) for series in found.series] == [20] * 3
    assert "from Test CPU to Other CPU" in steps(found)["new: latency"].cause


def test_missed_nights_are_gaps_failures_and_the_time_since_the_last():
    start = datetime(2026, 3, 1, 23, 30, tzinfo=UTC)
    hours = {0: "complete", 25: "complete", 48: "failed", 120: "complete"}  # 25: the clocks went back
    runs = [summary(start + timedelta(hours=hour), 10, status=status) for hour, status in hours.items()]
    missed = list(missed_nights(runs, start + timedelta(hours=157)))
    assert [(each.dates, each.run_id) for each in missed] == [
        ("2026-03-03", runs[2].run_id),
        ("2026-03-04 to 2026-03-05", None),
        ("2026-03-07", None),
    ]
    assert len(list(missed_nights(runs, start + timedelta(hours=150)))) == 2
    assert list(missed_nights([summary(start, 10, labels={})], start + timedelta(days=9))) == []


def test_a_failed_night_that_was_retried_is_not_missed():
    start = datetime(2026, 3, 1, 2, tzinfo=UTC)
    runs = [summary(start, 10, status="failed"), summary(start + timedelta(hours=7), 10)]
    assert list(missed_nights(runs, start + timedelta(hours=20))) == []


def test_reruns_do_not_make_a_step_last(store):
    nights(store, [*steady(10, 20), 12])
    rerun(store, 12), rerun(store, 12, 1)
    found = history(store)
    assert steps(found) == {}
    assert [point.rerun for point in found.series[0].points[-3:]] == [False, True, True]


def test_history_reads_nothing_but_summaries_and_each_runs_schema(store, monkeypatch):
    for run in nights(store, STEPPED):
        (store.root / "tiny" / run.run_id).mkdir()
    keys, read = [], Store.read
    monkeypatch.setattr(Store, "read", lambda self, key: keys.append(key) or read(self, key))
    history(store)
    assert len(keys) == 2 * len(STEPPED) + 2
    assert all(key.startswith("tiny/.") or key.endswith("/run.json") for key in keys)


def confirmed_once(store):
    last = nights(store, STEPPED)[-1].run_id
    suspects = alerts.suspects(store, "tiny", last)
    assert alerts.confirm(store, "tiny", suspects, rerun(store, 10.2)) == (
        [],
        [each.step for each in suspects],
    )
    assert alerts.suspects(store, "tiny", last) == suspects
    reruns = [rerun(store, 12, seconds) for seconds in range(1, 5)]
    with ThreadPoolExecutor() as pool:
        raised = list(pool.map(lambda run_id: alerts.confirm(store, "tiny", suspects, run_id)[0], reruns))
    assert sorted(map(len, raised)) == [0, 0, 0, 2]
    assert alerts.suspects(store, "tiny", last) == []
    assert all(step.confirmed_by in reruns for step in steps(history(store)).values())


def test_a_step_is_reported_only_after_a_rerun_shows_it_and_by_one_caller(store):
    confirmed_once(store)


@pytest.mark.slow
def test_the_same_holds_in_s3(bucket):
    confirmed_once(open_store(bucket))


def test_night_by_night_each_step_alerts_once(store):
    values = steady(10, 12) + steady(12, 8) + steady(15, 4) + steady(10, 6)
    first, told = datetime.now(UTC) - timedelta(days=40), []
    for night, value in enumerate(values):
        moment = first + timedelta(days=night)
        if suspects := alerts.suspects(store, "tiny", put(store, summary(moment, value)).run_id):
            again = put(store, summary(moment + timedelta(hours=1), value, labels={"confirms": "x"}))
            raised, _ = alerts.confirm(store, "tiny", suspects, again.run_id)
            told += [(night, step.direction) for step in raised if not step.subject.baseline]
    assert told == [(14, "regression"), (22, "regression"), (26, "improvement")]


def test_a_damaged_record_of_alerts_is_not_taken_for_an_empty_one(store):
    last = nights(store, STEPPED)[-1].run_id
    store.write("tiny/.alerts.json", b"{")
    with pytest.raises(DamagedError, match="Restore it"):
        alerts.suspects(store, "tiny", last)


def test_an_unknown_name_gets_the_nearest(store):
    nights(store, [10])
    with pytest.raises(InputError, match="did you mean 'tiny'"):
        history(store, "tiyn")


def test_the_command_shows_steps_commits_and_missed_nights(store, tmp_path):
    nights(store, [*steady(10, 10), None, *steady(12, 5)])
    shown = cli("history", "tiny", "--store", store.root, "--html", tmp_path / "page.html").stdout
    assert f"Commits: {commit(9)[:12]}..{commit(11)[:12]}" in shown
    assert "regression, not confirmed by a rerun: new: latency went from 10.0 ms to 12.0 ms (+20.0%)" in shown
    assert "no run was started" in shown
    page = render_history(history(store), report_links_for_file("tiny", store.root, tmp_path / "page.html"))
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == page
    assert cli_json("history", "tiny", "--store", store.root) == history(store).document()


@pytest.mark.slow
def test_the_page_is_offline_and_keeps_text_as_text(store, tmp_path):
    name = "<script>alert(1)</script>"
    nights(store, [*steady(10, 10), None, *steady(12, 5)], name=name, variant="<img src=x>")
    (tmp_path / "page.html").write_text(render_history(history(store, name)), encoding="utf-8")
    with open_page(tmp_path / "page.html") as page:
        assert page.locator("h1").inner_text() == f"History of {name}"
        counts = [
            page.locator(each).count() for each in ("figure", "rect.span.bad", "rect.span.muted", "img")
        ]
        assert counts == [3, 2, 3, 0]
        assert not overflows(page)
