"""Real runs under the stopping rule, and what they say of what they did not learn."""

import json
import re
import shutil

import pytest
from campaigns import CLAIM, codes, emit, python, run, stored, trials, write
from support import cli, cli_json, posix_only

import benchseal
from benchseal.bundle import edit_detection
from benchseal.output.result_table import table_rows
from benchseal.store.reader import RunReader

NOISY = "value *= __import__('random').Random(seed + int(value * 10)).lognormvariate(0, {})"


def noisy(tmp_path, spread):
    for phase in ("a", "b"):
        (tmp_path / f"do-measurement-{phase}").write_text(NOISY.format(spread))


def gate(limit):
    return f"[[claims]]\nvariant = 'new'\nno_worse_than = {limit}\n"


def test_the_rule_is_frozen_and_a_replicate_stops_at_one_of_its_looks(tmp_path):
    job, result = run(write(tmp_path, measure="", tables=CLAIM))
    looks = stored(job, "frozen-manifest.json")["stopping"]["looks"]
    assert (result.claims[0].status, result.comparisons[0].replicates["a"].blocks in looks[:-1]) == (
        "holds",
        True,
    )
    assert stored(job, "campaign.json")["campaign"]["measure"]["margin"] == 0.02


@pytest.mark.slow
@posix_only  # under Wine, processes start too slowly for several looks to fit
def test_a_replicate_that_runs_out_of_time_is_judged_on_what_it_has_and_no_earlier_stop_verifies(
    tmp_path, monkeypatch
):
    for module in ("planning", "scheduler"):  # the first look is at min_blocks
        monkeypatch.setattr(f"benchseal.core.{module}.FLOOR_SECONDS", 0)
    noisy(tmp_path, 0.3)
    budget = "[budget]\nmeasurement = 7\nreserve = 2"
    job, result = run(
        write(tmp_path, new=f"command = {emit(19.6)}", measure="warmup = 0\nmin_blocks = 8", tables=budget)
    )
    assert (result.status, result.comparisons[0].low is not None) == ("complete", True)
    copy = shutil.copytree(job.run.folder, tmp_path / "copy") / "data" / "measurement-a"
    first, status = (
        stored(job, "frozen-manifest.json")["stopping"]["looks"][0],
        json.loads((copy / "phase-status.json").read_text()),
    )
    lines = (copy / "samples.jsonl").read_text().splitlines(keepends=True)
    (copy / "samples.jsonl").write_text("".join(lines[: 2 * first]))
    ended = trials(job, "measurement-a")[2 * first].start
    for looks in ([each for each in status["looks"] if each < ended], [0, 5000]):
        (copy / "phase-status.json").write_text(json.dumps(status | {"looks": looks}))
        (problem,) = edit_detection.trial_problems(RunReader(tmp_path / "copy"))
        assert re.search("trials were removed|do not lie in order within the phase", problem)


@pytest.mark.slow
@posix_only
def test_a_fixed_count_that_no_longer_fits_is_cut_short_not_failed(tmp_path):
    (tmp_path / "do-measurement-a").write_text("time.sleep(0.25)")
    _, result = run(
        write(tmp_path, measure="blocks = 20\nwarmup = 0", tables="[budget]\nmeasurement = 10\nreserve = 1")
    )
    assert (result.status, result.comparisons[0].verdict, "cut-short" in codes(result)) == (
        "complete",
        "faster",
        True,
    )


@pytest.mark.slow
def test_an_undecided_gate_leads_with_what_it_could_have_missed(tmp_path):
    (tmp_path / "do-measurement-b").write_text("value *= 1.1 if value == 21 else 1")
    _, result = run(write(tmp_path, new=f"command = {emit(21)}", tables=gate(0.1)))
    assert (result.comparisons[0].verdict, result.exit_code("refuted")) == ("slower", 0)
    assert re.match(r"UNDECIDED: .* up to 15(\.\d)?% slower", result.summary)
    assert [row.tone for row in table_rows(result)] == ["plain", "warn"]


@pytest.mark.slow
def test_a_gate_that_holds_does_not_close_on_slower(tmp_path):
    _, result = run(write(tmp_path, new=f"command = {emit(21)}", tables=gate(0.1)))
    assert re.match(r"PASS: .* at most 5(\.\d)?% slower", result.summary)


@pytest.mark.slow
def test_advice_names_what_the_user_has_and_a_wide_interval_is_not_close(tmp_path):
    noisy(tmp_path, 0.5)
    file = write(tmp_path, new=f"command = {emit(19.6)}", measure="blocks = 12")
    (row,) = run(file)[1].comparisons
    assert row.reason_code != "too-wide" or "close to" not in row.reason
    done = cli("compare", "-v", "-r", "6", *[" ".join(json.loads(python("-c", "pass")))] * 2, cwd=tmp_path)
    assert ("use -r 60" in done.stdout, "measure." in done.stdout + done.stderr) == (True, False)


@pytest.mark.slow
def test_a_suite_has_its_mean_on_top_its_worst_case_next_and_one_warning_of_a_kind(tmp_path):
    (tmp_path / "do-measurement-b").write_text("value *= 1 if value == 20 else 1.01")
    _, result = run(
        write(tmp_path, new=f"command = {emit('{ms}')}", tables="[cases]\nms = [10, 80, 5, 40, 30, 15, 25]")
    )
    rows = [row.case for row in table_rows(result) if row.variant == "new"]
    assert rows == ["overall (7 cases)", *(f"ms={ms}" for ms in (80, 40, 30, 25, 15, 10, 5))]
    assert result.overall[0].speedup == pytest.approx(
        20 / (10 * 80 * 5 * 40 * 30 * 15 * 25) ** (1 / 7), rel=0.01
    )
    (warning,) = (each for each in result.warnings if each.code == "replicates-disagree")
    assert "The same goes for" in warning.message
    assert "At worst, new is 4" in result.summary


@pytest.mark.slow
def test_a_long_trial_shows_progress_and_the_first_block_gives_the_time(tmp_path, monkeypatch):
    heard = []

    class Listener(benchseal.Observer):
        def waiting(self, name, seconds):
            heard.append(name)

        def note(self, message):
            heard.append(message)

    monkeypatch.setattr("benchseal.process.supervisor.WAITING_INTERVAL", 0.1)
    (tmp_path / "do-pilot").write_text("time.sleep(0.8)")
    job = benchseal.start(write(tmp_path, measure=""), store=tmp_path / "s", observer=Listener())
    benchseal.run_phase(job, "pilot")
    assert {"old", "new"} <= set(heard)
    assert (heard[-2].startswith("By the first block, measuring will take"), len(trials(job, "pilot"))) == (
        True,
        2,
    )


@pytest.mark.slow
def test_compare_freezes_its_inputs_and_refuses_two_ways_to_stop(tmp_path):
    (tmp_path / "table.csv").touch()
    command = " ".join(json.loads(python("-c", "pass")))
    result = cli_json("compare", "-r", "6", "--inputs", "*.csv", command, cwd=tmp_path)
    with open(f"{result['path']}/data/source-manifest.json", encoding="utf-8") as manifest:
        assert "table.csv" in manifest.read()
    assert (
        "Give one of them"
        in cli("compare", "-r", "6", "--precision", "0.1", command, cwd=tmp_path, expect=2).stderr
    )


@pytest.mark.slow
def test_an_earlier_try_with_unknown_inputs_still_counts(tmp_path):
    (tmp_path / "h.py").write_text(
        "import sys\nopen(sys.argv[1] + '/t.csv', 'w').write('variant,block,value\\n' + "
        "''.join(f'old,{n},20.{n}\\nnew,{n},19.{n}\\n' for n in range(8)))"
    )
    harness = f"[harness]\nmeasure = {python('h.py', '{out}')}\nsamples.files = 't.csv'"
    (tmp_path / "c.toml").write_text(f"name = 'h'\nbaseline = 'old'\n{harness}\n{CLAIM}")
    result = [run(tmp_path / "c.toml")[1] for _ in range(2)][-1]
    assert (result.earlier_runs[0].same_inputs, "earlier-runs" in codes(result)) == (None, True)
    assert not any(
        "the same inputs" in each.message for each in result.warnings if each.code == "earlier-runs"
    )


@pytest.mark.slow
@posix_only
def test_a_variant_that_deadlocks_late_fails_the_replicate(tmp_path):
    (tmp_path / "do-measurement-a").write_text(
        "open('calls', 'a').write('x' * (value == 10))\n"
        "time.sleep(0.3 if value == 20 else 99 * (os.path.getsize('calls') == 5))"
    )
    _, result = run(
        write(tmp_path, measure="blocks = 8", tables=CLAIM + "[budget]\nmeasurement = 13\nreserve = 1")
    )
    assert (result.status, "a command of new had run for" in result.error) == ("failed", True)


@pytest.mark.slow
@posix_only
def test_time_that_runs_out_while_a_service_starts_fails_nothing(tmp_path):
    (tmp_path / "server.py").write_text(
        "import os, socket, sys, time\nopen(sys.argv[2], 'a').write('x')\n"
        "time.sleep(99 * (sys.argv[2] == 'measurement-a' and os.path.getsize(sys.argv[2]) > 4))\n"
        "server = socket.create_server(('127.0.0.1', int(sys.argv[1])))\ntime.sleep(99)"
    )
    service = f"service = {{command = {python('server.py', '{port}', '{phase}')}, ready = 'tcp://127.0.0.1:{{port}}'}}"
    _, result = run(
        write(
            tmp_path, new=f"command = {emit(10)}\n{service}", tables="[budget]\nmeasurement = 12\nreserve = 2"
        )
    )
    assert (result.status, result.comparisons[0].replicates["a"].blocks) == ("complete", 4)
