"""A night measures a suspected step's commits before it alerts."""

from datetime import UTC, datetime, timedelta

import pytest
from git_histories import line
from histories import commit as made_up
from histories import put, steady, summary

from benchseal.history import alerts
from benchseal.history.nightly import run_night
from benchseal.history.trend import missed_nights, read_history
from benchseal.schemas.revision import Revision
from benchseal.store.folder import Store

NOISY = [20 + (night * 7 % 5 - 2) * 0.25 for night in range(30)]  # a night's deviation is about 2.5%


def past(store, nights, **fields):
    """A run a night of the lone variant `new`, with these figures at these commits."""
    first = datetime.now(UTC) - timedelta(days=len(nights))
    for night, (value, commit) in enumerate(nights):
        run = summary(first + timedelta(days=night), value, machine="ci", git_commit=commit, **fields)
        put(store, run.model_copy(update={"measurements": run.measurements[1:], "comparisons": []}))


@pytest.mark.slow
def test_bisect_names_the_commit_in_the_alert(repo):
    commits, store = line(repo, [20, 20, 25, 25]), Store(repo / ".benchseal")
    past(store, [(value, commits[0]) for value in steady(20, 12)] + [(25, commits[3])] * 2)
    night = run_night(["campaign.toml"], bisect=True)
    [alert], [found] = night.campaigns[0].alerts, night.campaigns[0].bisections
    assert (night.exit_code(), alert.culprits, found.status) == (1, [commits[2]], "found")
    assert f"Bisected: {commits[2][:12]}" in alert.message
    history = read_history("tiny")
    assert (history.runs, history.alerts) == (16, [alert])


@pytest.mark.slow
@pytest.mark.parametrize(("earlier_cost", "alerted"), [(21.5, False), (20, True)])
def test_a_faint_step_alerts_only_if_it_is_in_its_commits(repo, earlier_cost, alerted):
    commits, store = line(repo, [earlier_cost, 21.5]), Store(repo / ".benchseal")
    past(store, [(value, commits[0]) for value in NOISY] + [(21.5, commits[1])] * 3)
    [outcome] = run_night(["campaign.toml"]).campaigns
    assert (len(outcome.alerts), len(outcome.unconfirmed)) == (alerted, not alerted)
    assert alerted or "ends of that range are equivalent" in outcome.unconfirmed[0].cause
    assert alerts.suspects(store, "tiny", outcome.run_id) == []  # it is not measured again


@pytest.mark.slow
def test_commits_that_cannot_be_measured_hold_back_no_alert(repo):
    line(repo, [21.5])
    past(Store(repo / ".benchseal"), [(value, made_up(0)) for value in NOISY] + [(21.5, made_up(1))] * 3)
    [outcome] = run_night(["campaign.toml"], bisect=True).campaigns
    assert ([each.culprits for each in outcome.alerts], outcome.bisections) == ([[]], [])


def test_a_weak_step_is_a_hint_for_a_night_that_bisects(tmp_path):
    store = Store(tmp_path)
    past(store, [(value, made_up(night)) for night, value in enumerate([*NOISY, 20.9, 20.8, 20.9])])
    last = read_history("tiny", tmp_path).all_runs[-1].run_id
    assert alerts.suspects(store, "tiny", last) == []
    assert [each.is_hint for each in alerts.suspects(store, "tiny", last, hints=True)] == [True]


def test_a_variant_with_a_revision_is_followed_by_that_and_not_by_the_folder(tmp_path):
    first = datetime.now(UTC) - timedelta(days=20)
    for night, value in enumerate(steady(10, 15) + steady(12, 5)):
        revisions = {"new": Revision(rev="origin/main", commit=made_up(night))}
        moment = first + timedelta(days=night)
        put(Store(tmp_path), summary(moment, value, git_commit="f" * 40, git_dirty=True, revisions=revisions))
    stepped = [series for series in read_history("tiny", tmp_path).series if series.steps]
    assert [series.steps[0].cause for series in stepped] == [
        "Commits: 000000000014..000000000015 (for git log)."
    ] * 2
    assert stepped[0].points[-1].commit == made_up(19)


def test_days_that_the_schedule_skips_are_not_missed():
    monday = datetime(2026, 3, 2, 2, tzinfo=UTC)
    days = [day for day in range(33) if day % 7 < 5 and day != 18] + [
        26
    ]  # one Friday lost, one Saturday extra
    runs = [summary(monday + timedelta(days=day), 10) for day in sorted(days)]
    missed = list(missed_nights(runs, monday + timedelta(days=42)))
    assert [(each.dates, each.nights) for each in missed] == [
        ("2026-03-20", 1),
        ("2026-04-06 to 2026-04-10", 5),
    ]
