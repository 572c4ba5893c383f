"""No default, sentence or other code outside core/, schemas/, readers/ and bundle/ decides what verifies."""

import json
import shutil
import subprocess
import sys

import bundles
import campaigns
import pytest
from support import FIXTURES, ROOT, call, posix_only

import benchseal
from benchseal.bundle.original import _without_later_keys
from benchseal.output import result_builder
from benchseal.store.reader import RunReader

pytestmark = posix_only

RELEASED = sorted(FIXTURES.glob("runs/*/*"))
DECIDING = ("core", "schemas", "readers", "bundle")
HELPERS = (
    "__init__.py",
    "errors.py",
    "files.py",
    "folders.py",
    "messages.py",
    "records.py",
    "scratch.py",
    "text.py",
)
CHECK = """
import json, sys
from pathlib import Path
import benchseal
from benchseal.bundle.checks import check_run
assert Path(benchseal.__file__).parents[1].samefile(".")
print(json.dumps([check_run(Path(each), [], None, None)[0].problems for each in sys.argv[1:]]))
ours = [each for name, each in sys.modules.items() if name.startswith("benchseal")]
assert all(Path(each.__file__).is_relative_to(Path.cwd()) for each in ours)
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The released runs, and of this schema: one with default metrics, a failed pilot and a reproduction."""
    folder = tmp_path_factory.mktemp("runs")
    made = []
    for name, command in (("complete", "true"), ("failed", "false")):
        (file := folder / f"{name}.toml").write_text(
            f"name = '{name}'\nmeasure = {{ blocks = 3, lockstep = true }}\n"
            f"variants.old.command = 'true'\nvariants.new.command = '{command}'\n"
            "[[claims]]\nvariant = 'new'\nno_worse_than = 0.5\n"
        )
        job, result = campaigns.run(file)
        assert result.status == name
        made.append(job.run.folder)
    with pytest.MonkeyPatch.context() as patch:
        bundles.become(patch, folder / "reader")
        made.append(bundles.reproduce(FIXTURES / "runs/schema-2/with-sources")[0].run.folder)
    return [*RELEASED, *made]


def test_every_run_verifies_with_the_rest_of_benchseal_deleted(runs, tmp_path):
    for name in DECIDING:
        shutil.copytree(ROOT / "benchseal" / name, tmp_path / "benchseal" / name)
    for name in HELPERS:
        shutil.copy(ROOT / "benchseal" / name, tmp_path / "benchseal")
    forged = shutil.copytree(runs[-3], tmp_path / "forged")
    (forged / "data/measurement-a/samples.jsonl").write_text("")
    printed = subprocess.check_output([sys.executable, "-c", CHECK, *runs, forged], cwd=tmp_path)
    *whole, broken = json.loads(printed)
    assert (whole, "trials were removed" in str(broken)) == ([[]] * len(runs), True)


def test_a_new_default_metric_and_a_reworded_reason_leave_every_run_verified(runs, monkeypatch):
    campaign = RunReader(runs[-3]).campaign
    scales, with_reasons = type(campaign).scales, result_builder.with_solo_reasons
    monkeypatch.setattr(
        type(campaign), "scales", lambda self: {**scales(self), "cpu": scales(campaign)["wall"]}
    )
    monkeypatch.setattr(
        result_builder,
        "with_solo_reasons",
        lambda *given: [each.model_copy(update={"mode_reason": "reworded"}) for each in with_reasons(*given)],
    )
    assert list(campaign.scales()) == ["wall", "cpu"]
    found = [benchseal.verify(each) for each in runs]
    assert [each.problems for each in found] == [[]] * len(runs)
    assert (found[-3].result.comparisons[0].mode_reason, found[-3].checks["wording"]) == (
        "reworded",
        "not checked",
    )


def test_a_result_that_cannot_be_worded_still_verifies_and_says_so(runs, monkeypatch):
    def fail(*_):
        raise LookupError("no such sentence")

    monkeypatch.setattr(result_builder, "headline", fail)
    printed = call("verify", runs[-3]).stdout
    assert "cannot show the run's result: no such sentence" in printed
    assert "is verified" in printed


def test_a_reproduction_may_have_keys_that_its_original_could_not_but_no_other_names():
    original = {"measure": {"margin": 1}, "env": {}, "variants": {"a": {"command": "x"}}, "claims": [{}]}
    later = {
        "new": 1,
        "measure": {"margin": 1, "new": 1},
        "env": {},
        "variants": {"a": {"command": "x", "new": 1}},
        "claims": [{"new": 1}],
    }
    assert _without_later_keys(later, original) == original
    for change in ({"env": {"LD_PRELOAD": "x"}}, {"variants": {"a": {"command": "x"}, "b": {}}}):
        assert _without_later_keys(later | change, original) == original | change
