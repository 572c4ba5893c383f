"""What hyperfine 2.0 added to its command line, and `$HYPERFINE_ITERATION`."""

import re
import sys

import pytest
from repositories import git
from support import cli, cli_json, posix_only

from benchseal.cli import hyperfine_metrics
from benchseal.cli.hyperfine_syntax import translate_arguments
from benchseal.config.from_commands import campaign_document
from benchseal.errors import InputError

pytestmark = posix_only


def words(path):
    return path.read_text().split()


@pytest.mark.parametrize(
    "shell",
    [
        *("bash", "none", "default", "bash --norc", "/bin/zsh -f", "bash -euo pipefail", "busybox sh"),
        *("/usr/bin/env bash", "pwsh.exe -NoProfile", "python3.11", "ksh93"),
    ],
)
def test_a_shell_after_dash_s_is_its_value(shell):
    assert translate_arguments(["-S", shell, "a", "b"]) == ["--shell", shell, "a", "b"]


@pytest.mark.parametrize(
    "rest",
    [
        *(["a | b", "c"], ["sleep 1", "a > b"], ["bash a.sh", "zsh a.sh"], ["bash -c true"], ["ls -l"]),
        *(["bash --version"], ["-w", "3", "a"], ["--", "a"], [], ["./a", "--env", "A=1"], ["A=1 bash"]),
    ],
)
def test_a_command_or_a_flag_after_dash_s_is_not(rest):
    assert translate_arguments(["-S", *rest]) == ["--shell=default", *rest]


@pytest.mark.parametrize(
    "rest", [["./a", "./b"], ["bash -i", "zsh -i"], ["mysh -f", "a"], ["nice bash", "a"]]
)
def test_what_could_be_either_is_refused(rest):
    with pytest.raises(InputError, match="--shell=default"):
        translate_arguments(["-S", *rest])


def test_variables_reach_each_command_and_its_hooks(tmp_path):
    result = cli_json(
        *("compare", "-r", 6, "--env", 'F=one V="x {n}"', "--env", "F=two V={n}", "-L", "n", "7"),
        *("-p", 'echo "$V" > hook-$F', "-S", 'echo "$V" | cat > $F', 'echo "$V" > $F'),
        cwd=tmp_path,
    )
    seen = [words(tmp_path / name) for name in ("one", "hook-one", "two", "hook-two")]
    assert seen == [["x", "7"], ["x", "7"], ["7"], ["7"]]
    assert len(result["comparisons"]) == 1


def test_variables_that_differ_name_their_commands_and_keep_secrets():
    def variants(commands, envs, cases):
        return campaign_document(commands, names=(), cases=cases, hooks={"env": envs}, claim={}, measure={})[
            "variants"
        ]

    assert list(variants(["app"], ["T={t}"], {"t": [1, 2]})) == ["T=1 app", "T=2 app"]
    assert list(variants(["a", "b"], ["T=1"], {})) == ["a", "b"]
    assert "hunter2" not in str(list(variants(["app", "app"], ["", "API_TOKEN=hunter2hunter2"], {})))


@pytest.mark.parametrize(
    ("text", "metrics", "unit"),
    [
        ("default", ("wall", "peak_rss"), None),
        ("time", ("wall", "cpu"), None),
        ("all", ("wall", "cpu", "peak_rss"), None),
        ("memory_peak_resident:MiB,time_cpu:ms", ("peak_rss", "cpu"), "ms"),
        ("time_user", ("user",), None),
        ("instructions,time_wall_clock", ("instructions",), None),
    ],
)
def test_metrics_have_their_own_names_here(text, metrics, unit):
    assert hyperfine_metrics.choose(text, has_claim=False) == (metrics, unit)


def test_all_metrics_of_tiny_commands_give_a_result_and_name_what_was_left_out(tmp_path):
    done = cli("compare", "-r", 6, "--metrics", "all", "true", "sleep 0.01", cwd=tmp_path)
    assert "cpu_cycles" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("flags", [("--metric", "wall", "--metric", "peak_rss"), ("--metrics", "default")])
def test_a_claim_covers_each_metric(tmp_path, flags):
    small, large = (f"{sys.executable} -S -c 'b\"x\" * ({size} << 20)'" for size in (30, 90))
    result = cli_json(
        "compare", *flags, "-r", 10, "--no-worse-than", 0.1, small, large, cwd=tmp_path, expect=1
    )
    assert [each["metric"] for each in result["claims"]] == ["wall", "peak_rss"]
    cli("verify", result["path"], cwd=tmp_path)


@pytest.mark.parametrize("warmups", [0, 2])
def test_quick_commands_get_each_iteration_once(tmp_path, monkeypatch, warmups):
    monkeypatch.setenv("HYPERFINE_ITERATION", "inherited")
    commands = (f"printenv HYPERFINE_ITERATION >> {name}" for name in "ab")
    result = cli_json("compare", "-r", 40, "-w", warmups, *commands, cwd=tmp_path)
    for seen in (words(tmp_path / "a"), words(tmp_path / "b")):
        assert len(set(seen)) == len(seen)
        others = r"warmup-\d+" if warmups else r"2\d{6}"
        assert sorted(int(each) for each in seen if not re.fullmatch(others, each)) == list(range(40))
    assert "inherited" not in (tmp_path / result["path"] / "data" / "source-manifest.json").read_text()


@pytest.mark.slow
def test_hooks_get_their_runs_iteration_and_a_file_for_each_run_breaks_no_freeze(tmp_path):
    note, file = "echo $HYPERFINE_ITERATION >> log", "out-${HYPERFINE_ITERATION}.log"
    result = cli_json(
        *("compare", "-r", 6, "-p", note, "-C", note, "--check", f"test -f {file}"),
        *(f"{note}; echo {name} > {file}" for name in "ab"),
        cwd=tmp_path,
    )
    log = words(tmp_path / "log")
    assert log[::3] == log[1::3] == log[2::3]
    assert [each for each in log[::3] if each.isdigit()] == list("002244113355")
    cli("verify", result["path"], cwd=tmp_path)


@pytest.mark.slow
def test_revisions_that_print_the_iteration_give_the_same_answer(tmp_path):
    git(tmp_path, "init", "-q")
    for rev in ("one", "two"):
        (tmp_path / "run.sh").write_text(f"set -u # {rev}\necho run $HYPERFINE_ITERATION\n")
        git(tmp_path, "add", "run.sh")
        git(tmp_path, "commit", "-qm", rev)
    result = cli_json("compare", "-r", 6, "--rev", "HEAD~", "--rev", "HEAD", "sh run.sh", cwd=tmp_path)
    assert [each["status"] for each in result["fairness"] if each["check"] == "answer"] == ["passed"]


@pytest.mark.slow
def test_a_wrong_answer_in_a_file_named_by_the_iteration_is_found(tmp_path):
    git(tmp_path, "init", "-q")
    for rev in ("one", "two"):
        (tmp_path / "run.sh").write_text(f"echo done; echo {rev} > out-$HYPERFINE_ITERATION\n")
        git(tmp_path, "add", "run.sh")
        git(tmp_path, "commit", "-qm", rev)
    flags = ("-r", 6, "--accept", "answer", "--rev", "HEAD~", "--rev", "HEAD")
    result = cli_json("compare", *flags, "sh run.sh", cwd=tmp_path)
    (found,) = (each for each in result["fairness"] if each["check"] == "answer")
    assert found["status"] not in ("passed", "unchecked")
