"""The terminal, the Markdown and the report show the same figures, and those agree with each other."""

import html
import os
import re
import statistics
import subprocess
import sys

import pytest
from browser import open_page, text_faults
from support import FIXTURES

from benchseal.output.exports.markdown import markdown
from benchseal.output.report import render_report
from benchseal.output.result_builder import build_result
from benchseal.output.terminal.results import print_findings, print_result
from benchseal.store.lookup import find_run
from benchseal.store.reader import RunReader
from benchseal.text import quantity

SCHEMA_2 = FIXTURES / "runs" / "schema-2"


def views(folder, capsys):
    """The words of a run's terminal output, Markdown and report."""
    contents = RunReader(folder)
    result = build_result(contents)
    capsys.readouterr()
    print_result(result, find_run(folder), json=False, ledger=True)
    page = re.sub(
        r"<style>.*?</style>|<(?!/?s\b)[^>]+>", " ", render_report(contents, result), flags=re.DOTALL
    )
    texts = capsys.readouterr().out, markdown(result, contents), html.unescape(page)
    return [" ".join(each.split()) for each in texts]


def lockstep_median(variant):
    return statistics.fmean(
        statistics.median(t.values[0].value for t in attempt.trials if t.turn and t.variant == variant)
        for attempt in RunReader(SCHEMA_2 / "lockstep").replicate_attempts
    )


def test_the_times_beside_a_speedup_in_lockstep_have_that_ratio(capsys):
    result = RunReader(SCHEMA_2 / "lockstep").result
    old, new, speedup = lockstep_median("old"), lockstep_median("new"), result.comparisons[0].speedup
    assert old / new == pytest.approx(speedup, rel=0.05)
    assert result.measurements[0].median / result.measurements[1].median < 0.75 * speedup
    solo = [quantity(each.median, "s") for each in result.measurements]
    for text in views(SCHEMA_2 / "lockstep", capsys):
        assert quantity(old, "s") in text
        assert f"{quantity(new, 's')} CPU" in text
        assert not any(each in text for each in solo)
    print_findings(result)  # without the samples
    text = capsys.readouterr().out
    assert "69% faster" in text
    assert not any(each in text for each in solo)


# `new` reports a tenth of the time. A file named after a phase cancels the run in that phase's sixth block.
WORK = """n=$(($(cat count-$1-$2 2>/dev/null || echo 0) + 1)); echo $n > count-$1-$2
echo t=$(($3 + n))
if [ $1 = new ] && [ $n = 6 ] && [ -e stop-$2 ]; then rm stop-$2; kill -INT $(cat pid); sleep 60; fi
[ $1 = old ] || [ $2 = pilot ] || [ $4 != crash ] || [ $((n % 4)) != 0 ]
"""


def faulty_run(lab, fault, *, cancel=None, time=1000, blocks=8):
    """Run a campaign in which `new` crashes in every fourth trial, or once gives a wrong answer."""
    if os.name != "posix":
        pytest.skip("needs sh")
    (lab.folder / "work.sh").write_text(WORK)
    if cancel:
        (lab.folder / f"stop-{cancel}").touch()
    check = 'check = "test {phase} = pilot -o $(cat count-new-{phase}) != 2"' if fault == "wrong" else ""
    (lab.folder / "campaign.toml").write_text(
        f"""
        name = "faulty"
        measure = {{ blocks = {blocks}, warmup = 0 }}
        metrics.t = {{ pattern = 't=(\\S+)', unit = "ms" }}
        variants.old.command = "sh work.sh old {{phase}} 10000 {fault}"
        [variants.new]
        command = "sh work.sh new {{phase}} {time} {fault}"
        {check}
        """
    )
    command = 'echo $$ > pid; exec "$0" -m benchseal run campaign.toml --direct --store store'
    done = subprocess.run(
        ["sh", "-c", command, sys.executable], cwd=lab.folder, capture_output=True, text=True, check=False
    )
    assert "Report: " in done.stdout, done.stderr
    return find_run("latest", store=lab.store)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cancel"), [("wrong", "measurement-a"), ("wrong", "measurement-b"), ("crash", "measurement-b")]
)
def test_a_cancelled_or_retried_run_strikes_out_the_ratio_of_a_variant_that_failed(
    lab, capsys, fault, cancel
):
    run = faulty_run(lab, fault, cancel=cancel)
    for status in ("cancelled", "complete"):
        result = lab.retry(run, "again") if status == "complete" else RunReader(run.folder).result
        assert result.status == status
        assert result.comparisons[0].failed_attempts[0].speedup == pytest.approx(10, rel=0.02)
        struck = r"(9\.9\d|10(\.0+)?)×( faster)?"
        marks = (rf"{struck} \(does not count\)", rf"~~{struck}~~", rf"<s [^>]+>\s*{struck}\s*</s>")
        for text, pattern in zip(views(run.folder, capsys), marks, strict=True):
            assert "does not count" in text or "~~" in text
            assert not re.search(r"9\.9\d×|10(\.0+)?× faster", re.sub(pattern, "", text))


@pytest.mark.slow
def test_blocks_lost_to_crashes_are_not_blamed_on_the_budget(lab, capsys):
    run = faulty_run(lab, "crash", time=20000, blocks=12)
    contents = RunReader(run.folder)
    assert contents.result.comparisons[0].verdict == "slower"
    assert "cut-short" in [each.code for each in contents.verdicts.judgement.warnings]
    for text in views(run.folder, capsys):
        assert "6 × crash" in text
        assert not re.search("time ran out|out of time|Raise budget", text)

    contents = RunReader(run.folder)
    del contents.completed("measurement-b").trials[-4:]  # as if time had run out as well
    (short,) = (each.message for each in build_result(contents).warnings if each.code == "cut-short")
    assert "after 10 of 12 blocks" in short


def test_an_explanation_gives_its_figures_in_the_order_of_its_names(capsys):
    for text in views(SCHEMA_2 / "explained", capsys):
        assert re.search(r"new against old\W+6 profiles of each by perf: 133 ms against 53.2 ms", text)


@pytest.mark.slow
def test_crashes_have_one_count_after_a_retry(lab, capsys):
    run = faulty_run(lab, "crash", cancel="measurement-b")
    lab.retry(run, "again")
    for text in views(run.folder, capsys):
        assert set(re.findall(r"(\d+) × crash", text)) == {"4", "1"}  # and the cancelled attempt's own
        assert not re.search(
            r"(?<!failed in it \()1 × crash(?!, in attempts/measurement-b-1, not counted)", text
        )


@pytest.mark.slow
def test_samples_in_lockstep_are_called_cpu_times_and_lie_round_their_medians(tmp_path):
    contents = RunReader(SCHEMA_2 / "lockstep")
    (tmp_path / "page.html").write_text(render_report(contents, build_result(contents)), "utf-8")
    with open_page(tmp_path / "page.html") as page:
        assert page.inner_text("#samples summary").startswith("CPU time in lockstep")
        charts = page.locator("#samples svg:has(> .median)").all()
        assert len(charts) == 2
        for chart in charts:
            for dots, median in zip(
                chart.locator(".dots").all(), chart.locator(".median").all(), strict=True
            ):
                places = [float(each) for each in re.findall(r"M([\d.]+)", dots.get_attribute("d"))]
                at = float(median.get_attribute("x1").rstrip("%"))
                assert at == pytest.approx(statistics.median(places), abs=0.5)
        assert text_faults(page) == []
