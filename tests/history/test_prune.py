import shutil

import campaigns
import pytest
from support import cli, cli_json

from benchseal.errors import InputError
from benchseal.history.retention import prune
from benchseal.history.trend import read_history
from benchseal.runner import job as jobs
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store


@pytest.fixture(scope="module")
def three_runs(tmp_path_factory):
    file = campaigns.write(tmp_path_factory.mktemp("campaign"))
    for _ in range(3):
        campaigns.run(file)
    return file.parent / ".benchseal"


@pytest.fixture
def store(three_runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Store(shutil.copytree(three_runs, tmp_path / ".benchseal"))


def ids(store):
    return [run.id for run in store.runs()]


@pytest.mark.slow
def test_a_dry_run_names_what_a_real_one_deletes_and_the_history_stays(store):
    before, history = ids(store), read_history("tiny")
    planned = cli_json("prune", "--keep-last", 1, "--dry-run")
    assert ([each["run_id"] for each in planned["deleted"]], ids(store)) == (before[:2], before)
    assert "Deleted 2 runs, leaving 1" in cli("prune", "tiny", "--keep-last", 1).stdout
    assert (ids(store), read_history("tiny")) == (before[2:], history)


def test_a_lost_summary_is_written_again_before_its_run_goes(store):
    history = read_history("tiny")
    shutil.rmtree(store.root / "tiny" / ".summaries")
    assert len(prune(keep_last=0).deleted) == 3
    assert read_history("tiny") == history


def test_either_rule_keeps_a_run(store):
    assert prune(keep_last=1, keep_days=1).deleted == []
    assert prune(keep_last=5, keep_days=0).deleted == []
    assert len(prune(keep_last=2, keep_days=0).deleted) == 1


@pytest.mark.parametrize(
    "rule", [{}, {"keep_last": -1}, {"keep_days": float("nan")}, {"name": "", "keep_last": 0}]
)
def test_a_missing_or_senseless_rule_deletes_nothing(store, rule):
    with pytest.raises(InputError):
        prune(**rule)
    assert len(ids(store)) == 3


def test_runs_that_are_followed_in_use_unreadable_or_waiting_stay(store, tmp_path):
    followed, busy, damaged = store.runs()
    campaigns.start(campaigns.write(tmp_path), follows=followed.id)
    (damaged.data / "gpu-ledger.json").write_text("[")
    with busy.lock():
        pruned = prune(keep_last=0)
    assert (pruned.deleted, len(ids(store))) == ([], 4)
    for spared, words in zip(
        pruned.spared, ["follows it", "in use", "cannot be read", "not sealed"], strict=True
    ):
        assert words in spared.reason


def test_a_run_abandoned_long_ago_goes_and_stays_on_record(store, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "new_run_id", lambda: "20200101-000000-00000000")
    campaigns.start(campaigns.write(tmp_path))
    assert [each.run_id for each in prune(keep_days=30).deleted] == ["20200101-000000-00000000"]
    assert read_history("tiny").runs == 4


@pytest.mark.slow
def test_pruning_a_bucket_keeps_its_history(bucket, tmp_path, monkeypatch):
    file = campaigns.write(tmp_path)
    runs = [campaigns.run(file, store=bucket)[0].run.id for _ in range(2)]
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "another machine"))
    history = read_history("tiny", bucket)
    prune(keep_last=1, store=bucket)
    assert (ids(open_store(bucket)), read_history("tiny", bucket)) == (runs[1:], history)
    assert len(history.series[0].points) == 2
