"""The hash of a run's inputs is the same in every release, so that earlier tries are still found."""

import json

import pytest
from support import FIXTURES

from benchseal.config.campaign import Campaign
from benchseal.schemas import documents
from benchseal.schemas.input_digest import INPUT_FILES, inputs_digest

# These two have every key that their release had.
RUNS = [FIXTURES / "runs" / "schema-2" / name / "data" for name in ("functions", "load")]


def digest(data, campaign):
    stored = json.dumps({"campaign": campaign}).encode()
    return inputs_digest(
        [stored if name == documents.CAMPAIGN else (data / name).read_bytes() for name in INPUT_FILES]
    )


@pytest.mark.parametrize("data", RUNS, ids=lambda data: data.parent.name)
def test_a_key_that_a_later_release_added_changes_nothing_while_unset(data):
    released = json.loads((data / documents.CAMPAIGN).read_bytes())["campaign"]
    today = Campaign.model_validate(released).whole()
    sealed = json.loads((data / "result.json").read_bytes())["inputs_sha256"]
    assert digest(data, today) == digest(data, released) == sealed
    released["answers"] = {"rtol": 0.1, "atol": None, "agree_at_least": None}
    assert digest(data, Campaign.model_validate(released).whole()) == digest(data, released)
    assert digest(data, today | {"shard": "1/2"}) != sealed
