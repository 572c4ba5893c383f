"""Advice in the UI names its fields and buttons."""

import json

import pytest

import benchseal
from benchseal.errors import InputError
from benchseal.messages import join
from benchseal.schemas import ledger
from benchseal.store.lookup import find_run
from benchseal.tasks.advice import for_form

RUN = "20260101-000000-0123abcd"


def test_a_budget_that_is_short_is_advised_in_fields():
    with pytest.raises(ledger.RefusedError) as caught:
        ledger.require_room([], "pilot", 60, 50, RUN)
    error = caught.value
    assert f'benchseal retry {RUN} --reason "…" --add-budget 11' in str(error)
    assert f"resume set to {RUN}, and give a reason and an add_budget of 11" in for_form(error.text)
    assert "To go on: fill in this form, and give a reason" in for_form(error.text, "review-form")
    assert "To go on: choose Retry in this flow run's menu" in for_form(error.text, "retry-menu")


def test_a_users_own_words_stay_even_where_they_look_like_advice(tmp_path):
    said = f"the check printed: benchseal resume {RUN}. Pick a store with --store"
    with pytest.raises(InputError) as caught:
        find_run(said, tmp_path)
    worded = for_form(join(said, " ", caught.value.text))
    assert worded.count(said) == 2
    assert worded.endswith("holds no runs. Name another in store.")
    assert for_form(said) == said


def test_a_phases_stored_error_is_worded_anew_from_the_sealed_result(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.txt").write_text("1")
    (tmp_path / "c.toml").write_text(
        'name = "c"\ninputs = ["data.txt"]\n[measure]\nblocks = 6\n'
        '[variants.a]\ncommand = "true"\n[variants.b]\ncommand = "true b"\n'
    )

    class Editor(benchseal.Observer):
        def phase_started(self, entry):
            if entry.phase == "measurement-a":
                (tmp_path / "data.txt").write_text("22")

    job = benchseal.start(tmp_path / "c.toml", store=tmp_path / "store", observer=Editor())
    benchseal.drive(job)
    result = benchseal.Result.model_validate(json.loads((job.run.data / "result.json").read_text("utf-8")))
    assert result.error_text.code == "inputs-changed"
    assert result.error.endswith(f"start a new run with --follows {job.run.id}.")
    assert for_form(result.error_text).endswith(f"start a new run with follows set to {job.run.id}.")
    assert benchseal.verify(job.run.folder).ok
