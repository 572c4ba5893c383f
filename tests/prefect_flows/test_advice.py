"""Advice in the UI names its fields and buttons."""

import pytest
from support import ROOT

from benchseal.schemas import ledger
from benchseal.tasks import advice

RUN = "20260101-000000-0123abcd"


def test_a_budget_that_is_short_is_advised_in_fields():
    with pytest.raises(ledger.RefusedError) as caught:
        ledger.require_room([], "pilot", 60, 50, RUN)
    assert f"resume set to {RUN}, and give a reason and an add_budget of 11" in advice.for_form(caught.value)


def test_a_users_own_flags_stay():
    said = "sort --output x --store y exited with code 2: use --overwrite, or give --server a name"
    assert advice.for_form(said) == said


def test_every_phrase_is_still_one_of_the_librarys():
    """A message that is reworded would otherwise bring its flag back into the UI."""
    source = "".join(
        path.read_text("utf-8") for path in (ROOT / "benchseal").glob("*/*.py") if "tasks" not in path.parts
    )
    assert [phrase for phrase in advice._PHRASES if phrase not in source] == []
