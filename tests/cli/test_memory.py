"""Peak memory beside time, with real commands."""

import json
import sys

import pytest
from support import call, cli_json, linux_only

pytestmark = linux_only

SMALL, LARGE = (f"{sys.executable} -S -c 'b\"x\" * ({size} << 20)'" for size in (20, 70))


def test_more_memory_gets_a_verdict_by_default_and_fails_no_claim(tmp_path):
    result = cli_json("compare", "-r", 12, "--at-least", 0.001, SMALL, LARGE, SMALL, cwd=tmp_path)
    (row,) = result["memory"]
    assert (row["variant"], row["metric"], row["verdict"]) == (LARGE, "peak_rss", "slower")
    assert row["variant_bytes"] - row["baseline_bytes"] == pytest.approx(50 << 20, rel=0.05)
    assert {each["metric"] for each in (*result["comparisons"], *result["claims"])} == {"wall"}
    call("verify", result["path"], cwd=tmp_path)


@pytest.mark.slow
def test_a_variant_that_gives_a_wrong_answer_does_not_win_on_memory(tmp_path):
    result = cli_json("compare", "-r", 8, "--same-output", LARGE, f"{SMALL}; echo", cwd=tmp_path, expect=1)
    assert result["memory"] == []


def test_a_program_smaller_than_the_supervisor_is_inconclusive(tmp_path):
    result = cli_json("compare", "--metric", "peak_rss", "true", LARGE, cwd=tmp_path)
    (row,) = result["comparisons"]
    assert (row["verdict"], row["reason_code"], row["speedup"]) == ("inconclusive", "too-small", None)
    frozen = json.loads((tmp_path / result["path"] / "data" / "frozen-manifest.json").read_text())
    assert result["measurements"][0]["replicates"]["a"]["trials"] == frozen["stopping"]["looks"][0]
    call("verify", result["path"], cwd=tmp_path)


@pytest.mark.slow
def test_a_claim_on_memory_that_cannot_be_measured_does_not_hold(tmp_path):
    metrics = ("--metric", "wall", "--metric", "peak_rss")
    result = cli_json(
        "compare", *metrics, "-r", 12, "--at-least", 0.001, "true", "true", cwd=tmp_path, expect=1
    )
    assert [each["status"] for each in result["claims"]] == ["holds", "undecided"]
