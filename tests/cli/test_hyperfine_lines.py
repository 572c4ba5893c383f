"""Lines that people wrote for hyperfine."""

import json
import re

import pytest
from repositories import git
from support import cli, cli_json, posix_only

from benchseal.cli import hyperfine_syntax
from benchseal.schemas.samples import read_trials

pytestmark = posix_only


def compare(folder, *arguments, **options):
    return cli_json("compare", "-r", 6, "-w", 0, *arguments, cwd=folder, **options)


def lines(path):
    return path.read_text().splitlines()


@pytest.mark.slow
def test_a_shared_setup_runs_once_a_phase_round_commands_with_input_output_and_a_shell(tmp_path):
    (tmp_path / "in.txt").write_text("b\na\n")
    result = compare(
        tmp_path,
        *("--setup", "echo up >> log; echo 'cat' > made.sh", "--cleanup", "echo down >> log; rm made.sh"),
        *("--input", "in.txt", "--output", "one.txt", "--output", "two.txt", "--shell", "bash --norc"),
        *("--reference", "[[ -n $BASH ]] && sh made.sh", "--reference-name", "plain", "-n", "sorted", "sort"),
    )
    assert lines(tmp_path / "log") == ["up", "down"] * 3
    assert (lines(tmp_path / "one.txt"), lines(tmp_path / "two.txt")) == (["b", "a"], ["a", "b"])
    assert [(each["baseline"], each["variant"]) for each in result["comparisons"]] == [("plain", "sorted")]
    assert not {"not-observed", "trials-failed"} & {each["code"] for each in result["warnings"]}
    assert "in.txt" in (tmp_path / result["path"] / "data" / "source-manifest.json").read_text()
    cli("verify", result["path"], cwd=tmp_path)


@pytest.mark.slow
def test_a_setup_that_names_a_parameter_runs_whenever_that_changes(tmp_path):
    git(tmp_path, "init", "-q")
    for rev in ("one", "two"):
        (tmp_path / "source").write_text(f"#!/bin/sh\necho {rev} $1 >> ran\n")
        git(tmp_path, "add", "source")
        git(tmp_path, "commit", "-qm", rev)
        git(tmp_path, "tag", rev)
    build = "git checkout -q {rev} && cp source prog && chmod +x prog && echo up {rev} >> log"
    result = compare(
        tmp_path, "-L", "rev", "one,two", "-s", build, "-c", "echo down {rev} >> log", "./prog {rev}"
    )
    assert result["status"] == "complete"
    assert set(lines(tmp_path / "ran")) == {"one one", "two two"}
    log = lines(tmp_path / "log")
    assert [line.replace("up", "down") for line in log[::2]] == log[1::2]


@pytest.mark.slow
def test_a_command_does_not_get_what_another_left_in_the_state_that_the_setup_made(tmp_path):
    flags = ("-s", "echo plain > db; sleep 5 &", "-r", 6, "-w", 0)
    result = cli_json("compare", *flags, "cat db >> seen", "echo indexed > db", cwd=tmp_path)
    assert lines(tmp_path / "seen")[-6:] == ["plain"] * 6
    assert "leftover-processes" in {each["code"] for each in result["warnings"]}


@pytest.mark.slow
def test_a_setup_that_fails_says_so_and_is_cleaned_up_after(tmp_path):
    done = cli(
        "compare",
        "-s",
        "echo no disk >&2; exit 4",
        "-c",
        "touch cleaned",
        "true",
        "true ",
        cwd=tmp_path,
        expect=3,
    )
    assert re.search(r"setup of true.* exited with code 4.*no disk", done.stderr, re.DOTALL)
    assert (tmp_path / "cleaned").exists()


@pytest.mark.slow
def test_with_failures_ignored_a_command_that_exits_otherwise_cannot_win(tmp_path):
    slow = "sleep 0.02; exit 1"
    result = compare(
        tmp_path, "--ignore-failure=1,2", "--at-least", "1.1", slow, "exit 1", "exit 2", "exit 0", expect=1
    )
    assert [each["reason_code"] == "exit-codes-differ" for each in result["comparisons"]] == [
        False,
        True,
        True,
    ]
    assert [each["blocked"] for each in result["claims"]] == [False, True, True]
    cli("verify", result["path"], cwd=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "command"), [("--ignore-failure=1", "exit 3"), ("-i", "kill -SEGV $$"), ("-i", "exit 127")]
)
def test_another_code_or_a_signal_is_still_a_failure(tmp_path, flag, command):
    assert "failed: the command" in cli("compare", flag, "exit 1", command, cwd=tmp_path, expect=3).stderr


def test_a_count_between_bounds_through_a_pipe_with_an_export_alone_on_stdout(tmp_path):
    command = "test -p /dev/stdout && head -c 200000 /dev/zero"
    flags = ("-m", 9, "-M", 13, "--output", "pipe", "--style", "none", "--export-json", "-")
    done = cli("compare", *flags, command, command + " ", cwd=tmp_path)
    assert {len(each["times"]) for each in json.loads(done.stdout)["results"]} <= {10, 11, 12}
    assert done.stderr == ""


@pytest.mark.slow
def test_the_unit_the_order_and_the_output_are_shown_as_asked(tmp_path):
    flags = (
        "-r",
        6,
        "-w",
        0,
        "-u",
        "microsecond",
        "--sort",
        "mean-time",
        "--show-output",
        "--export-markdown",
        "t.md",
    )
    done = cli(
        "compare", *flags, "-n", "slow", "sleep 0.1; echo said", "-n", "quick", "echo told >&2", cwd=tmp_path
    )
    for text in (done.stdout, (tmp_path / "t.md").read_text("utf-8")):
        assert re.findall(r"^\W*(quick|slow)\W+[\d,.]+ µs", text, re.MULTILINE) == ["quick", "slow"]
    (pilot,) = tmp_path.glob(".benchseal/*/2*/data/pilot/samples.jsonl")
    runs = 6 + len(read_trials(pilot)) // 2
    assert (done.stdout.splitlines().count("said"), done.stderr.splitlines().count("told")) == (runs, runs)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--export-asciidoc=a.adoc"], "Use --export-markdown"),
        (["-S", "./program"], "-S is ambiguous"),
        (["--env", "A=x y"], "NAME=VALUE"),
        (["--env", "A='x"], "no closing quotation"),
        (["--env", "A=1"] * 3, "--env is given 3 times"),
        (["--metrics", "time_wall"], "time_wall_clock"),
        (["--metrics", "cpu_cycles"], "does not read that counter"),
        (["--metrics", "all", "--at-least", "2"], "cannot compare time_user"),
        (["--metrics", "time", "--metric", "cpu"], "Give one of them"),
        (["-r", "10", "-M", "20"], "-r fixes"),
        (["-M", "5"], "at least 6"),
        (["--output", "null", "--output", "x"], "cannot be compared fairly"),
        (["--input", "absent"], "is not a file"),
        (["--shell", "true"], "is no shell"),
        (["--shell", "no-such-shell"], "not on PATH"),
        (["--json", "--export-csv", "-"], "both write to stdout"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_reason(tmp_path, monkeypatch, capsys, flags, advice):
    from benchseal.cli import app
    from benchseal.output.terminal import console

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(console, "manner", console.ConsoleSettings())
    assert app._run(["compare", *flags, "true", "false"]) == 2
    assert advice in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_line_without_a_command_points_to_the_right_one(tmp_path):
    assert (
        "benchseal compare -w 3 'sleep 1' ls"
        in cli("-w", "3", "sleep 1", "ls", cwd=tmp_path, expect=2).stderr
    )
    assert hyperfine_syntax.hint(["a.toml"], ["run"]).endswith("benchseal run a.toml")
    assert hyperfine_syntax.hint(["verfy", "latest"], ["verify"]) is None
