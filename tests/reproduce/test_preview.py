from types import SimpleNamespace

import pytest

from benchseal.config.campaign import Campaign
from benchseal.reproduce.original_plan import OriginalRecords
from benchseal.reproduce.preview import preview_sections
from benchseal.schemas.documents import Origin


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ([], "(pytest runs with no arguments, and loads every conftest.py that it finds)"),
        (["perf", "-k", "a or b"], "perf -k 'a or b'"),
    ],
)
def test_a_suite_is_shown_though_it_has_no_arguments(tmp_path, arguments, line):
    """`benchseal pytest` alone has no command and an empty list, which would leave nothing to agree to."""
    campaign = Campaign.model_validate(
        {"name": "x", "functions": {"pytest": arguments}, "variants": {"a": {}}}
    )
    original = OriginalRecords(Origin(run_id="r", seal_sha256="0"), {}, {})
    prepared = SimpleNamespace(
        campaign=campaign.whole(), selection={}, original=original, notes=[], root=tmp_path
    )
    shown = dict(preview_sections(prepared))["Its commands and settings"]
    assert [each for each in shown if "pytest" in each] == [f"functions.pytest = {line}"]
