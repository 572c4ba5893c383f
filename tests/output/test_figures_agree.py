"""The terminal, the Markdown and the report show the same figures, and those agree with each other."""

import html
import os
import re
import statistics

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
    print_result(result, find_run(folder), json=False)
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
    assert "1.69×" in text
    assert not any(each in text for each in solo)
