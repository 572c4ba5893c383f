"""The command line, as a user types it."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import campaigns
import pytest
from support import BENCHSEAL, call, call_json, cli, cli_json, linux_only, posix_only

import benchseal
from benchseal.config import from_commands

QUICK = f"{os.path.basename(sys.executable)} -S -c pass"


def test_run_prints_a_table_and_a_sentence_and_show_list_and_verify_agree(tmp_path):
    campaigns.write(tmp_path, name="[red]a\x1b[2J", tables=campaigns.CLAIM)
    done = cli("run", "campaign.toml", "--direct", "-v", cwd=tmp_path)
    assert done.stdout.splitlines()[-1].startswith("PASS: new is 2")
    assert ("[red]a" in done.stderr, "\x1b" in done.stderr + done.stdout, "\r" in done.stderr) == (
        True,
        False,
        False,
    )
    (listed,) = cli_json("list", cwd=tmp_path)
    shown = cli_json("show", listed["run_id"][:-2], cwd=tmp_path)
    with open(os.path.join(shown.pop("path"), "data", "result.json"), encoding="utf-8") as file:
        assert json.load(file) == shown
    assert f"Frozen: sha256 {shown['freeze_sha256']}" in done.stderr
    assert "is verified" in cli("verify", listed["path"]).stdout


@pytest.mark.slow
def test_json_is_printed_on_exit_1_and_3(tmp_path):
    file = campaigns.write(tmp_path, tables=campaigns.CLAIM.replace("1.5", "5"))
    (tmp_path / "fail-measurement-a").touch()
    done = cli("run", file, "--direct", "--json", cwd=tmp_path, expect=3)
    assert (json.loads(done.stdout)["status"], "told to fail" in done.stderr) == ("failed", True)
    assert "benchseal retry" in cli_json("resume", "latest", "--direct", cwd=tmp_path, expect=3)["error"]
    (tmp_path / "fail-measurement-a").unlink()
    assert (
        cli_json("retry", "latest", "--reason", "fixed", "--direct", cwd=tmp_path, expect=1)["claims"][0][
            "status"
        ]
        == "refuted"
    )


def test_the_starter_runs_and_is_never_overwritten(tmp_path):
    call("init", cwd=tmp_path)
    assert "exists already" in call("init", cwd=tmp_path, expect=2).stderr
    plan = call_json("run", "--dry-run", cwd=tmp_path)
    assert (len(plan["commands"]), plan["total_seconds"]) == (2, 120)
    assert sorted(os.listdir(tmp_path)) == ["benchseal.schema.json", "campaign.toml"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.toml"], "benchseal init"),
        (["run", "--bogus"], "--help"),
        (["show", "latest"], "holds no runs"),
        (["compare", QUICK, QUICK, "-r", "5"], "-r 6 or more"),
        (["compare", QUICK, "no-such-program"], "not on PATH"),
        (["compare", QUICK, "-P", "n", "3", "1"], "numbers that rise"),
    ],
)
def test_bad_input_exits_2_and_leaves_nothing(tmp_path, arguments, message):
    assert message in call(*arguments, cwd=tmp_path, expect=2).stderr
    assert os.listdir(tmp_path) == []


@pytest.mark.slow
@posix_only
def test_compare_takes_hyperfines_flags(tmp_path):
    flags = [
        "-w",
        "2",
        "-r",
        "16",
        "-N",
        "-p",
        "sh -c 'echo {x}{n} >> prepared'",
        "-n",
        "one",
        "-n",
        "two",
        "-L",
        "x",
        "a,b",
        "-P",
        "n",
        "1",
        "2",
    ]
    exports = ["--export-json", "h.json", "--export-csv", "s.csv", "--export-markdown", "t.md"]
    result = cli_json(
        "compare",
        "true {x} {other}",
        "sleep 0.0{n}",
        *flags,
        *exports,
        "--at-least",
        "500",
        cwd=tmp_path,
        expect=1,
    )
    assert [
        (each["case"], each["variant"], each["replicates"]["a"]["blocks"]) for each in result["comparisons"]
    ] == [({"x": x, "n": n}, "two", 8) for x in "ab" for n in (1, 2)]
    assert set((tmp_path / "prepared").read_text().split()) == {"a1", "a2", "b1", "b2"}
    assert [len(each["times"]) for each in json.loads((tmp_path / "h.json").read_text())["results"]] == [
        16
    ] * 8
    assert "two" in (tmp_path / "t.md").read_text(encoding="utf-8")
    assert benchseal.verify(result["path"]).ok


@pytest.mark.slow
def test_compare_tells_identical_commands_apart(tmp_path):
    result = cli_json("compare", QUICK, QUICK, "-r", "12", cwd=tmp_path)
    assert [each["variant"] for each in result["measurements"]] == [QUICK, f"{QUICK} #2"]


def test_parameter_values_reach_the_command_as_typed():
    assert from_commands.parse_value_list(r"1,007,1.50,0.5,a\,b,-3") == [1, "007", "1.50", 0.5, "a,b", -3]
    assert from_commands.parse_value_range("n", "0.1", "0.3", "0.1") == [0.1, 0.2, 0.3]


@pytest.mark.slow
def test_direct_runs_and_verifies_where_prefect_cannot_be_imported(tmp_path):
    campaigns.write(tmp_path)
    without = [
        sys.executable,
        "-c",
        "import sys; sys.modules['prefect'] = sys.modules['boto3'] = None; import benchseal.__main__",
    ]
    for arguments in (["run", "--direct"], ["verify", "latest"]):
        subprocess.run([*without, *arguments], cwd=tmp_path, check=True, capture_output=True)
    refused = subprocess.run([*without, "run"], cwd=tmp_path, capture_output=True, text=True)
    assert (refused.returncode, "--direct" in refused.stderr) == (2, True)


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *BENCHSEAL[1:], "--help"],
        capture_output=True,
        text=True,
        errors="replace",
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert ("compare" in done.stdout, "cyclopts" in imported) == (True, True)
    assert imported.isdisjoint({"prefect", "pydantic", "numpy", "boto3", "jinja2"})


@pytest.mark.slow
def test_version_and_completion():
    assert cli("--version").stdout.strip() == benchseal.__version__
    assert "--dry-run" in cli("completion", "bash").stdout


@pytest.mark.slow
@linux_only
def test_a_terminal_gets_one_redrawn_line(tmp_path):
    import pty

    campaigns.write(tmp_path)
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*BENCHSEAL, "run", "--direct"], cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=terminal
    ) as process:
        os.close(terminal)
        drawn = b""
        with contextlib.suppress(OSError):  # the terminal's other end closes
            while more := os.read(screen, 4096):
                drawn += more
    os.close(screen)
    assert process.returncode == 0
    assert "░" in drawn.decode()
    assert not any("░" in line.rpartition("\r")[2] for line in drawn.decode().split("\r\n"))


@pytest.mark.slow
@posix_only
def test_a_lone_command_is_compared_between_its_values(tmp_path):
    script = "i=$((0 + 1)); say() { echo {word} >> said; }; say"
    result = cli_json(
        "compare", script, "-L", "word", "-a,b;c", "-n", "with {word}", "-r", "12", cwd=tmp_path
    )
    assert [(each["baseline"], each["variant"]) for each in result["comparisons"]] == [
        ("with -a", "with b;c")
    ]
    assert set((tmp_path / "said").read_text().split()) == {"-a", "b;c"}


def test_ctrl_c_in_any_command_is_said_and_exits_3(monkeypatch):
    monkeypatch.setattr("benchseal.cli.doctor.doctor", lambda: signal.raise_signal(signal.SIGINT))
    assert "Interrupted" in call("doctor", expect=3).stderr
