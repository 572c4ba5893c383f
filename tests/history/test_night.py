import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import campaigns
import pytest
from histories import nights, steady
from support import BENCHSEAL, alive, cli, posix_only, wait_until

from benchseal.config.shell import display
from benchseal.errors import InputError, OperationError
from benchseal.history.nightly import run_night
from benchseal.history.trend import read_history
from benchseal.runner import driver
from benchseal.schemas.ledger import BusyError
from benchseal.store.folder import Store

ON_CI = 'machine = "ci"'


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Store(tmp_path / ".benchseal")


def python(code):
    return display([sys.executable, "-S", "-c", code])


@pytest.mark.slow
def test_a_regression_is_confirmed_by_a_rerun_and_exits_1_once(store, tmp_path):
    file = campaigns.write(tmp_path, top=ON_CI)
    nights(store, steady(8, 12) + steady(10, 2), machine="ci")
    done = cli("nightly", file, "--direct", "--json", "-v", expect=1)
    assert "Frozen" in done.stderr
    [outcome] = json.loads(done.stdout)["campaigns"]
    assert [run.id for run in store.runs()] == [outcome["run_id"], outcome["rerun_id"]]
    assert [step["commit_range"] for step in outcome["alerts"]] == ["000000000011..000000000012"] * 2
    assert all(entry.run_id == run.id for run in store.runs() for entry in run.ledger())
    again = run_night([file])
    assert (again.exit_code(), again.campaigns[0].rerun_id) == (0, None)


def test_an_improvement_is_reported_and_is_no_failure(store, tmp_path):
    nights(store, steady(12, 12) + steady(10, 2), machine="ci")
    night = run_night([campaigns.write(tmp_path, top=ON_CI)])
    assert (night.exit_code(), night.campaigns[0].outcome) == (0, "improvement")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "code"), [("do-{}", "value = 8 if value == 10 else value", 0), ("fail-{}", "", 3)]
)
def test_a_rerun_that_disagrees_or_fails_raises_no_alert(store, tmp_path, name, content, code):
    nights(store, steady(8, 12) + steady(10, 2), machine="ci")

    def drive(job):
        result = driver.drive(job)
        for phase in ("pilot", "measurement"):
            for suffix in ("", "-a", "-b"):
                (tmp_path / name.format(phase + suffix)).write_text(content)
        return result

    night = run_night([campaigns.write(tmp_path, top=ON_CI)], drive=drive)
    [outcome] = night.campaigns
    assert (night.exit_code(), outcome.alerts, len(outcome.unconfirmed)) == (code, [], 2)
    assert read_history("tiny").alerts == []


def test_one_campaigns_failure_does_not_stop_the_rest(store, tmp_path):
    failing = campaigns.write(tmp_path / "a", name="a")
    (tmp_path / "a" / "fail-pilot").touch()
    unmet = campaigns.write(tmp_path / "b", name="b", tables=campaigns.CLAIM.replace("1.5", "3"))
    night = run_night(["missing.toml", failing, unmet, unmet])
    assert [each.outcome for each in night.campaigns] == ["invalid", "failed", "claim not shown"]
    assert night.exit_code() == 3
    assert night.model_copy(update={"campaigns": night.campaigns[2:]}).exit_code() == 1
    assert [each.run_id for each in read_history("a").missed_nights] == [night.campaigns[1].run_id]


@pytest.mark.slow
def test_a_night_of_only_bad_files_is_bad_input(store):
    assert "Cannot read missing.toml" in cli("nightly", "missing.toml", "--direct", expect=2).stderr
    with pytest.raises(InputError, match="at least one"):
        run_night([])


@pytest.mark.slow
def test_campaigns_are_read_after_the_update(store, tmp_path):
    campaigns.write(tmp_path).rename(tmp_path / "incoming")
    night = run_night(["campaign.toml"], update=python("import os; os.rename('incoming', 'campaign.toml')"))
    assert night.exit_code() == 0


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import os; raise SystemExit('denied ' + os.environ['GIT_TOKEN'])", r"(?s)code 1.*denied \*\*\*$"),
        ("import time; time.sleep(200)", "timed out"),
    ],
)
def test_nothing_is_measured_after_a_failed_update(store, tmp_path, monkeypatch, code, words):
    monkeypatch.setenv("GIT_TOKEN", "made-up-123")
    with pytest.raises(OperationError, match=words):
        run_night(
            [campaigns.write(tmp_path)], update=python(code), update_timeout=0.2 if "sleep" in code else 60
        )
    assert store.runs() == []


@pytest.mark.slow
def test_a_night_during_another_is_refused(store, tmp_path):
    file = campaigns.write(tmp_path)

    def drive(job):
        with ThreadPoolExecutor() as pool, pytest.raises(BusyError, match="Another night"):
            pool.submit(run_night, [file]).result()
        return driver.drive(job)

    assert run_night([file], drive=drive).exit_code() == 0
    assert len(store.runs()) == 1


@pytest.mark.slow
@posix_only
def test_a_signal_ends_the_whole_night_and_seals_the_run(store, tmp_path):
    files = [campaigns.write(tmp_path / name, name=name) for name in "ab"]
    (tmp_path / "a" / "hang-pilot").touch()
    with subprocess.Popen(
        [*BENCHSEAL, "nightly", *files, "--direct", "--json"], stdout=subprocess.PIPE
    ) as night:
        wait_until((tmp_path / "a" / "pid").exists)
        night.terminate()
        outcomes = json.load(night.stdout)["campaigns"]
    assert (night.returncode, [each["status"] for each in outcomes]) == (3, ["cancelled"])
    assert [run.sealed for run in store.runs()] == [True]
    assert not alive(int((tmp_path / "a" / "pid").read_text()))
