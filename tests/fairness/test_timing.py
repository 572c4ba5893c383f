"""The timing check: programs that time themselves, and work that a command leaves running."""

import json

import campaigns
import pytest
from support import posix_only

from benchseal.bundle.export import export_text

pytestmark = posix_only

# suite.sh NANOSECONDS SEED takes as long whatever it reports.
SUITE = """
echo "BenchmarkParse-2 1000 $1.$(($2 % 97 + 100)) ns/op"
echo "BenchmarkPrint-2 1000 500.$(($2 % 89 + 100)) ns/op"
"""


def campaign(folder, old, new, top=""):
    (folder / "suite.sh").write_text(SUITE)
    variants = (
        f"[variants.{name}]\ncommand = {json.dumps(each)}" for name, each in (("old", old), ("new", new))
    )
    lines = ["name = 'timing'", top, "[measure]\nblocks = 6\nstdout = 'discard'", *variants]
    (folder / "campaign.toml").write_text("\n".join(lines))
    return folder / "campaign.toml"


def timing(result):
    return [(each.status, each.reason_code) for each in result.fairness if each.check == "timing"]


def test_a_benchmark_format_is_judged_by_its_own_figures(tmp_path):
    top = "claims = [{ variant = 'new', no_worse_than = 0.03 }]"
    job, result = campaigns.run(campaign(tmp_path, "sh suite.sh 100 {seed}", "sh suite.sh 300 {seed}", top))
    assert [(each.case["benchmark"], each.metric, each.verdict) for each in result.comparisons] == [
        ("BenchmarkParse", "time", "slower"),
        ("BenchmarkPrint", "time", "equivalent"),
    ]
    assert result.comparisons[0].speedup == pytest.approx(1 / 3, rel=0.01)
    assert (result.claims[0].status, timing(result)) == ("refuted", [("unchecked", "own-figures")])
    assert json.loads(export_text(job.run, "hyperfine"))["results"][0]["metric"] == "time"


@pytest.mark.parametrize(
    "top", ["metrics.wall = {}", "claims = [{ variant = 'new', metric = 'wall', no_worse_than = 0.9 }]"]
)
def test_wall_time_that_was_asked_for_is_measured_and_unchecked(tmp_path, top):
    result = campaigns.run(campaign(tmp_path, "sh suite.sh 100 1", "sh suite.sh 300 1", top))[1]
    assert ([each.metric for each in result.comparisons], timing(result)) == (
        ["wall"],
        [("unchecked", "times-itself")],
    )


@pytest.mark.parametrize("printed", ['{"time": 5}', "ok  \\tdemo\\t0.01s", "Benchmark 5 of 7"])
def test_other_output_leaves_the_wall_time(tmp_path, printed):
    result = campaigns.run(campaign(tmp_path, f"printf '{printed}'", f"printf '{printed}\\n'"))[1]
    assert ([each.metric for each in result.comparisons], timing(result)) == (
        ["wall"],
        [("passed", "whole-command")],
    )


def test_a_suite_is_not_compared_with_a_command_that_prints_no_figures(tmp_path):
    result = campaigns.run(campaign(tmp_path, "sh suite.sh 100 1", "echo done"))[1]
    assert (result.status, "there is no time" in result.error) == ("failed", True)


@pytest.mark.parametrize(("top", "status"), [("", "failed"), ("accept = ['timing']", "accepted")])
def test_work_that_is_left_running_fails(tmp_path, top, status):
    result = campaigns.run(campaign(tmp_path, "sleep 0.1; true", "sleep 9 & true", top))[1]
    assert (timing(result), result.exit_code()) == ([(status, "background-work")], int(not top))
    assert (result.comparisons[0].reason_code == "unequal-work") == (not top)
