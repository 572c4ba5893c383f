"""A regression stands until it is mended, or accepted by a trailer or with a reason."""

import json
import random
import shutil

import campaigns
import pytest
import repositories
from histories import backfilled, commit, nights, over_cases, steady, watched
from support import ROOT, cli, cli_json

from benchseal.attempt.observer import Observer
from benchseal.errors import InputError
from benchseal.history.acceptance import accept, apply_trailers
from benchseal.history.nightly import run_night
from benchseal.history.trend import read_history
from benchseal.records import DamagedError
from benchseal.store.folder import Store

SLOWED = steady(10, 10) + steady(13, 4)
ALONE = over_cases(1, {0})
TRAILER = "Benchseal-Accept: slowdown"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Store(tmp_path / ".benchseal")


def regressions():
    return read_history("tiny").regressions


def statuses():
    return [each.status for each in regressions()]


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([], [("standing", 13)]),
        (steady(13, 30), [("standing", 13)]),
        ([10, 10, 13, 13], [("standing", 13)]),
        ([10, 10], [("standing", 10)]),
        ([10, 10, 10], [("mended", 10)]),
        (steady(8, 4), [("mended", 8)]),
        (steady(11, 6), [("standing", 11)]),
        (steady(16, 5), [("standing", 16), ("standing", 16)]),
        (steady(16, 5) + steady(13, 5), [("standing", 13), ("mended", 13)]),
        (steady(10, 5) + steady(13, 5), [("mended", 13), ("standing", 13)]),
        ([13 - night / 10 for night in range(31)] + [10, 10], [("mended", 10)]),
    ],
)
def test_only_a_lasting_return_to_the_old_level_mends_a_regression(store, later, expected):
    watched(store, SLOWED + later, change=ALONE)
    assert [(each.status, round(each.now)) for each in regressions()] == expected


@pytest.mark.slow
def test_noise_neither_mends_a_regression_nor_keeps_a_mended_one_open(tmp_path):
    found = {13: [], 10: []}
    for seed in range(10):
        for level, results in found.items():
            store, noise = Store(tmp_path / f"{seed}-{level}"), random.Random(seed)
            nights(store, [each * noise.gauss(1, 0.04) for each in [10] * 15 + [13] * 8 + [level] * 8])
            results.append(read_history("tiny", store.root).regressions[0].is_open)
    assert found == {13: [True] * 10, 10: [False] * 10}


def test_a_speedup_that_fell_stands_until_it_rises_again(store):
    watched(store, SLOWED + steady(10, 2))
    assert [(each.status, each.runs_back) for each in regressions()] == [("standing", 2)] * 2


def test_a_step_that_no_rerun_confirmed_is_open_but_does_not_stand(store):
    nights(store, SLOWED)
    assert statuses() == ["unconfirmed"] * 2


def test_an_alert_stands_even_if_the_series_alone_shows_no_step(store):
    watched(store, SLOWED, change=ALONE)
    nights_only = read_history("tiny")
    for file in (store.root / "tiny" / ".summaries").iterdir():
        file.write_text(json.dumps(json.loads(file.read_text()) | {"margin": 0.29999}))
    assert [each.step.confirmed_by for each in regressions()] == [nights_only.alerts[0].confirmed_by]


@pytest.mark.parametrize(
    ("ratios", "steps", "expected"),
    [
        ([0.8, 0.8, 1, 1], [2], "standing"),
        ([1, 1, 1.3, 1.3, 1], [2, 4], "mended"),
        ([0.9, 0.9, 1.3, 1.3, 1], [2, 4], "standing"),
    ],
)
def test_a_backfilled_step_stands_like_a_nights(store, ratios, steps, expected):
    backfilled(store, ratios, steps=steps)
    [found] = regressions()
    assert (found.status, found.step.culprits, found.title) == (expected, [commit(2)], "Change 2")


def test_nights_mend_a_backfilled_step_but_not_by_their_level_alone(store):
    backfilled(store, [0.8, 0.8, 1, 1], steps=[2])
    commits = [f"{night:x}".ljust(40, "f") for night in range(20)]
    watched(store, steady(10, 10), commits=commits, until=4)  # far below the backfill, on a quieter machine
    assert statuses() == ["standing"]
    for file in (store.root / "tiny" / ".summaries").iterdir():
        file.unlink()
    watched(store, steady(10, 10) + steady(8, 4), commits=commits)
    assert statuses() == ["mended"]


def test_a_reason_closes_it_for_good_but_not_the_next_one_and_can_be_taken_back(store, monkeypatch):
    watched(store, SLOWED, until=10)
    monkeypatch.setenv("API_TOKEN", "made-up-123")
    done = cli_json("accept", "tiny", "--reason", "safer parsing, made-up-123")
    assert [each["acceptance"]["reason"] for each in done["regressions"]] == ["safer parsing, ***"] * 2
    watched(store, steady(13, 5) + steady(16, 5))
    assert statuses() == ["accepted", "standing"] * 2
    accept("tiny", None)
    assert statuses() == ["standing"] * 4


def test_accepting_takes_only_what_was_chosen(store):
    watched(store, SLOWED + steady(16, 5), change=over_cases(3, {1, 2}))
    for choice, words in (({}, "different times"), ({"since": "beef"}, "fits"), ({"metric": "x"}, "fits")):
        with pytest.raises(InputError, match=words):
            accept("tiny", "why", **choice)
    accept("tiny", "why", since=commit(14), cases=["n=2"])
    assert statuses() == ["standing", "standing", "standing", "accepted"]
    accept("tiny", "why", every=True)
    assert statuses() == ["accepted"] * 4
    with pytest.raises(InputError, match="no open regression"):
        accept("tiny", "why")


def test_a_backfilled_step_can_be_accepted(store):
    backfilled(store, [0.6, 0.8, 0.8, 1], steps=[1, 3])
    accept("tiny", "why", since=commit(3)[:12])
    assert statuses() == ["standing", "accepted"]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--reason", " "), ("--undo", "--reason", "x"), ("--undo",)])
def test_accepting_needs_a_reason_and_undoing_needs_an_acceptance(store, flags):
    watched(store, SLOWED)
    cli("accept", "tiny", *flags, expect=2)
    assert statuses() == ["standing"] * 2


def test_an_alert_that_a_release_recorded_stands_and_can_be_accepted(store):
    released = ROOT / "tests/fixtures/history/0.2.0"  # written by that release, from scripted figures
    shutil.copytree(released, store.root / "tiny")
    stored = json.loads((released / ".alerts.json").read_bytes())["alerts"]
    for alert, read in zip(stored, read_history("tiny").alerts, strict=True):
        assert alert.items() <= read.document().items()
    assert statuses() == ["standing"] * 2
    accept("tiny", "why")
    assert statuses() == ["accepted"] * 2
    assert store.read("tiny/.alerts.json") == (released / ".alerts.json").read_bytes()


def test_a_damaged_record_of_acceptances_is_not_overwritten(store):
    watched(store, SLOWED)
    store.write("tiny/.accepted.json", b"{")
    with pytest.raises(DamagedError, match="Restore it"):
        accept("tiny", "why")
    assert store.read("tiny/.accepted.json") == b"{"


def commits_with(folder, count, trailers):
    """Make a line of commits. `trailers` has some of their trailers, by their place."""
    repositories.git(folder, "init", "--initial-branch=main")
    for place in range(count):
        message = f"Change {place}\n\n{trailers.get(place, '')}"
        repositories.git(folder, "commit", "--allow-empty", "-m", message)
    return repositories.git(folder, "rev-list", "--reverse", "HEAD").split()


@pytest.mark.parametrize(
    ("trailers", "accepted"),
    [
        ({10: TRAILER}, [10, None, 10, None]),
        ({12: TRAILER}, [12, None, 12, None]),
        ({14: TRAILER}, [None, 14, None, 14]),
        ({17: f"{TRAILER} n=1"}, [None, None, 17, 17]),
        ({9: TRAILER, 10: "Benchseal-Accept: answer", 19: TRAILER}, [None] * 4),
    ],
)
def test_a_trailer_accepts_its_own_step_or_else_those_before_it(store, tmp_path, trailers, accepted):
    commits = commits_with(tmp_path, 20, trailers)
    watched(store, SLOWED + steady(16, 5), commits=commits, change=over_cases(2, {0, 1}))
    apply_trailers(store, "tiny", tmp_path, Observer())
    found = [each.acceptance and commits.index(each.acceptance.commit) for each in regressions()]
    assert found == accepted


def change(folder, name, trailer=""):
    """Commit a new file, or nothing if `name` is None, and return the commit."""
    repositories.put(folder, {name: name} if name else {})
    if name:
        repositories.git(folder, "add", name)
    repositories.git(folder, "commit", "--allow-empty", "-m", f"Change\n\n{trailer}")
    return repositories.git(folder, "rev-parse", "HEAD")


def merge(folder, *changes):
    """Merge a branch of these changes, each a file's name and a trailer, and return the merge."""
    repositories.git(folder, "checkout", "-B", "topic")
    for each in changes:
        change(folder, *each)
    repositories.git(folder, "checkout", "main")
    repositories.git(folder, "merge", "--no-ff", "--no-edit", "topic")
    return repositories.git(folder, "rev-parse", "HEAD")


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (lambda folder: change(folder, "slow", TRAILER), "standing"),
        (lambda folder: merge(folder, ("slow",), (None, TRAILER)), "standing"),
        (lambda folder: merge(folder, (None, TRAILER)), "accepted"),
        (lambda folder: change(folder, "CHANGELOG.md", TRAILER), "accepted"),
    ],
)
def test_a_trailer_that_comes_with_changes_accepts_no_earlier_regression(store, tmp_path, later, expected):
    commits = [*commits_with(tmp_path, 13, {}), later(tmp_path)]
    watched(store, SLOWED, commits=commits, change=ALONE)
    apply_trailers(store, "tiny", tmp_path, Observer())
    assert statuses() == [expected]


@pytest.mark.parametrize(
    ("changes", "is_merged", "expected"),
    [
        ([("other", TRAILER), ("slow",)], False, "standing"),
        ([(None, TRAILER), ("slow",)], False, "standing"),
        ([("other",), ("slow", TRAILER)], False, "accepted"),
        ([("slow",), (None, TRAILER)], False, "accepted"),
        ([("slow",), ("other", TRAILER)], True, "accepted"),
    ],
)
def test_a_trailer_beside_a_known_culprit_must_be_its_own(store, tmp_path, changes, is_merged, expected):
    commits = commits_with(tmp_path, 10, {})
    tip = merge(tmp_path, *changes) if is_merged else [change(tmp_path, *each) for each in changes][-1]
    watched(store, SLOWED, commits=commits + [tip] * 4, change=ALONE)
    log = json.loads(store.read("tiny/.alerts.json"))
    log["alerts"][0]["culprits"] = [repositories.git(tmp_path, "rev-list", "-1", "HEAD", "--", "slow")]
    store.write("tiny/.alerts.json", json.dumps(log).encode())
    apply_trailers(store, "tiny", tmp_path, Observer())
    assert statuses() == [expected]


@pytest.mark.parametrize(("unit", "expected"), [("%", "standing"), ("tok/s", "accepted")])
def test_a_trailer_accepts_a_lower_rate_but_no_lower_score(store, tmp_path, unit, expected):
    def higher_is_better(run):
        [row], keys = run.comparisons, {"unit": unit, "better": "higher"}
        figures = [each.model_copy(update=keys) for each in run.measurements]
        rows = [row.model_copy(update={"speedup": 1 / row.speedup})]
        return run.model_copy(update={"measurements": figures, "comparisons": rows})

    commits = commits_with(tmp_path, 14, {10: TRAILER})
    watched(store, steady(13, 10) + steady(10, 4), commits=commits, change=higher_is_better)
    apply_trailers(store, "tiny", tmp_path, Observer())
    assert statuses() == [expected] * 2


def test_a_clone_that_lacks_the_commits_warns_and_keeps_what_was_accepted(store, tmp_path):
    watched(store, SLOWED, commits=commits_with(tmp_path, 14, {10: TRAILER}), change=ALONE)
    apply_trailers(store, "tiny", tmp_path, Observer())
    repositories.git(tmp_path, "clone", "--depth=1", tmp_path.as_uri(), "shallow")
    warnings = []

    class Listener(Observer):
        def show(self, text, *, is_warning=False):
            warnings.append(is_warning)

    apply_trailers(store, "tiny", tmp_path / "shallow", Listener())
    assert (statuses(), warnings) == (["accepted"], [True])


def on_ci(run):
    return run.model_copy(update={"machine": "ci"})


def test_the_night_after_an_alert_says_that_it_stands(store, tmp_path):
    watched(store, steady(8, 10) + steady(10, 3), change=on_ci)
    night = run_night([campaigns.write(tmp_path, top='machine = "ci"')])
    [outcome] = night.campaigns
    assert (night.exit_code(), outcome.outcome, outcome.alerts) == (0, "standing regression", [])
    assert {each.step.commit_range for each in outcome.standing} == {f"{commit(9)[:12]}..{commit(10)[:12]}"}


@pytest.mark.slow
def test_a_slowdown_that_its_commit_accepts_fails_no_night(store, tmp_path):
    commits = commits_with(tmp_path, 12, {10: TRAILER})
    watched(store, steady(8, 10) + steady(10, 2), commits=commits, change=on_ci)
    file = campaigns.write(tmp_path, top='machine = "ci"')
    [outcome] = cli_json("nightly", file, "--direct")["campaigns"]
    assert (outcome["alerts"], outcome["standing"], bool(outcome["rerun_id"])) == ([], [], True)
    assert [each["acceptance"]["commit"] for each in outcome["accepted"]] == [commits[10]] * 2
    assert run_night([file]).campaigns[0].outcome == "no new step"
