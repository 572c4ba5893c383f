"""What fails a run: a gate that cannot bound its loss, and a variant that fails with no claim on it."""

from xml.etree.ElementTree import fromstring

import campaigns
import pytest
from support import cli, cli_json, optional_module

from benchseal.bundle.export import export_text
from benchseal.cli.inline_campaign import with_budget
from benchseal.history.nightly import run_night

pytestmark = pytest.mark.slow


def noisy_gate(folder, spread, limit):
    """A gate whose variant is `spread` slower and quicker by turns."""
    script = f"n = open('n', 'a'); n.write('.'); print('ms=%f' % (20 * (1 + {spread}) ** (-1) ** n.tell()))"
    return campaigns.write(
        folder,
        new=f"command = {campaigns.python('-c', script)}",
        tables=f"[[claims]]\nvariant = 'new'\nno_worse_than = {limit}",
    )


@pytest.mark.parametrize(("spread", "limit", "code"), [(0.08, 0.01, 0), (0.25, 0.03, 1), (0.25, 0.1, 0)])
def test_unbounded_fails_an_open_gate_that_could_hide_a_large_loss(tmp_path, spread, limit, code):
    job, result = campaigns.run(noisy_gate(tmp_path, spread, limit))
    assert (result.claims[0].status, result.claims[0].blocked) == ("undecided", False)
    assert [result.exit_code(each) for each in ("refuted", "unbounded", "undecided")] == [0, code, 1]
    assert len(fromstring(export_text(job.run, "junit", fail_on="unbounded")).findall(".//failure")) == code


def test_the_terminal_says_why_an_open_gate_fails(tmp_path):
    done = cli("run", noisy_gate(tmp_path, 0.25, 0.03), "--direct", "--fail-on", "unbounded", expect=1)
    assert done.stdout.splitlines()[-1].startswith("FAIL (undecided): ")


def test_only_a_gate_without_a_budget_gets_three_minutes():
    def limit(claim, budget):
        document = {"measure": {"soft_limit": 8}, "claims": [claim]}
        return with_budget(document, budget, explain=False)["measure"].get("claim_limit")

    gate = {"no_worse_than": 0.03}
    assert [limit(gate, None), limit(gate, 600), limit({"at_least": 2}, None)] == [180, None, None]


def test_a_claim_on_commands_gets_30_trials_by_default(tmp_path):
    result = cli_json("compare", "sleep 0.3", "true", "--at-least", "2", cwd=tmp_path)
    assert sum(each["blocks"] for each in result["comparisons"][0]["replicates"].values()) >= 30
    cli("verify", result["path"])


@pytest.mark.parametrize("side", ["old", "new"])
def test_a_variant_that_fails_in_a_measurement_fails_a_run_and_a_night_without_claims(tmp_path, side):
    script = "import sys; assert sys.argv[1] == 'pilot'; print('ms=1')"
    file = campaigns.write(tmp_path, **{side: f"command = {campaigns.python('-c', script, '{phase}')}"})
    job, result = campaigns.run(file)
    assert (result.status, result.exit_code(), result.exit_code("refuted")) == ("complete", 1, 1)
    assert len(fromstring(export_text(job.run, "junit")).findall(".//failure")) == 1
    night = run_night([file], store=tmp_path / "nights")
    assert (night.exit_code(), night.campaigns[0].outcome) == (1, "a variant failed")
    optional_module("prefect")
    from benchseal.flows import campaign as campaign_flow
    from benchseal.flows import nightly_evidence as nightly_flow

    states = [campaign_flow._final_state(result, job, "undecided"), nightly_flow._final_state(night)]
    assert [(each.is_failed(), each.name) for each in states] == [(True, "VariantFailed")] * 2
