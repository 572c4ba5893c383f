"""What a finding does to a run, whichever check made it. The findings here are planted."""

import json

import campaigns
import pytest

import benchseal
from benchseal.bundle.export import export_text
from benchseal.core.fairness import Finding
from benchseal.errors import InputError
from benchseal.output.terminal.results import print_result
from benchseal.runner.phases import measurement, pilot

FAILED = Finding("timing", "new", "failed", "planted")


@pytest.fixture
def plant(monkeypatch):
    """Has the first attempt at a phase report findings."""

    def planted(phase, *findings, every_attempt=False):
        module, name = (pilot, "run_pilot") if phase == "pilot" else (measurement, "measure")
        body = getattr(module, name)

        def reporting(context, *rest):
            if context.phase == phase and (every_attempt or context.entry.attempt == 1):
                for each in findings:
                    context.notes.report(each)
            return body(context, *rest)

        monkeypatch.setattr(module, name, reporting)

    return planted


def test_a_failure_in_the_pilot_stops_the_run_until_it_is_accepted(tmp_path, plant, capsys):
    plant("pilot", FAILED, every_attempt=True)
    job, result = campaigns.run(campaigns.write(tmp_path, tables=campaigns.CLAIM))
    assert [each.phase for each in result.attempts] == ["pilot"]
    assert (result.exit_code(), result.exit_code("refuted"), result.claims[0].blocked) == (1, 1, True)
    assert result.summary.startswith("FAIL: the timing check")
    print_result(result, job.run, json=False)
    printed = capsys.readouterr().out
    assert ("timing: planted" in printed, "claim" in printed.lower(), "budget" in printed) == (
        True,
        False,
        False,
    )
    assert "**Check failed**: timing" in export_text(job.run, "markdown")
    assert '<failure type="unfair"' in export_text(job.run, "junit")
    assert "timing: planted" in (job.run.data / "report.html").read_text("utf-8")

    job = benchseal.reopen(job.run.folder, accept=["timing"])
    result = campaigns.drive(job, "it is intended")
    assert (result.exit_code(), result.comparisons[0].verdict) == (0, "faster")
    assert [each.status for each in result.fairness if each.reason_code == "planted"] == ["accepted"]
    assert result.summary.endswith("accepted")
    assert campaigns.stored(job, "frozen-manifest.json")["study"]["accepted"] == ["timing"]
    assert benchseal.reopen(job.run.folder).project.campaign.accept == ["timing"]


def test_a_retry_keeps_what_a_measurement_found_and_cannot_accept_it(tmp_path, plant):
    plant("measurement-a", FAILED)
    file = campaigns.write(tmp_path, tables=campaigns.CLAIM)
    (tmp_path / "fail-measurement-a").touch()
    job, result = campaigns.run(file)
    assert (result.status, result.exit_code()) == ("failed", 1)
    with pytest.raises(InputError, match="was frozen"):
        benchseal.reopen(job.run.folder, accept=["timing"])
    (tmp_path / "fail-measurement-a").unlink()
    result = campaigns.drive(job, "mended")
    assert (result.status, result.exit_code(), result.claims[0].status) == ("complete", 1, "undecided")
    assert [each.reason_code for each in result.failed_checks] == ["planted"]


def test_a_failure_on_one_case_leaves_the_others_their_verdicts(tmp_path, plant):
    plant("pilot", Finding("input", "new", "failed", "planted", {"size": 1}))
    claims = "".join(f"{campaigns.CLAIM}cases = {{size = [{size}]}}\n" for size in (1, 2))
    _, result = campaigns.run(campaigns.write(tmp_path, tables="[cases]\nsize = [1, 2]\n" + claims))
    assert [(each.verdict, each.reason_code) for each in (*result.comparisons, *result.overall)] == [
        ("inconclusive", "unfair"),
        ("faster", "beyond-margin"),
        ("inconclusive", "unfair"),
    ]
    assert [(each.status, each.blocked) for each in result.claims] == [("undecided", True), ("holds", False)]
    assert [(each.variant, each.case) for each in result.measurements if each.unsound] == [
        ("new", {"size": 1})
    ]
    assert result.exit_code("refuted") == 1


def test_an_unchecked_finding_is_one_line_and_changes_nothing(tmp_path, plant):
    plant("pilot", *(Finding(check, "old", "unchecked", "planted") for check in ("answer", "timing")))
    job, result = campaigns.run(campaigns.write(tmp_path, tables=campaigns.CLAIM))
    assert result.exit_code() == 0
    (line,) = [each for each in export_text(job.run, "markdown").splitlines() if "planted" in each]
    assert "Not checked" in line


def test_verify_notices_a_failure_that_was_taken_out_of_the_result(tmp_path, plant):
    plant("measurement-b", FAILED)
    job, _ = campaigns.run(campaigns.write(tmp_path))
    document = campaigns.stored(job, "result.json") | {"fairness": []}
    (job.run.data / "result.json").chmod(0o644)
    (job.run.data / "result.json").write_text(json.dumps(document))
    assert any("the number of fairness" in each for each in benchseal.verify(job.run.folder).problems)
