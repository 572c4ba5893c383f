"""Advice in the UI names its fields and buttons."""

import pytest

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
