"""Readers that leave, and locales that cannot spell a name."""

import os
import subprocess

import campaigns
import pytest
from support import BENCHSEAL, cli, linux_only, posix_only

import benchseal
from benchseal.store.folder import Store

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    file = campaigns.write(tmp_path_factory.mktemp("project"))
    campaigns.run(file)
    return file.parent


def unread(*arguments, cwd, both=False):
    """Run a command whose reader has gone before it writes a word."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        return subprocess.run(
            [*BENCHSEAL, *arguments], cwd=cwd, stdout=pipe, stderr=pipe if both else subprocess.PIPE
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "verify latest",
        "show --json",
        "export --format csv",
        pytest.param("export --format csv -o /dev/stdout", marks=posix_only),
        "completion bash",
        "--help",
    ],
)
def test_a_closed_pipe_is_no_failure(project, command):
    done = unread(*command.split(), cwd=project)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(("command", "code"), [("verify latest --freeze 00", 1), ("show nothing", 2)])
def test_a_closed_pipe_keeps_the_commands_own_answer(project, command, code):
    assert unread(*command.split(), cwd=project, both=True).returncode == code


@pytest.mark.slow
@pytest.mark.parametrize(
    "how", [["--direct"], pytest.param([], marks=pytest.mark.slow)], ids=["direct", "flow"]
)
def test_a_run_goes_on_when_its_reader_leaves(tmp_path, how):
    campaigns.write(tmp_path, tables=campaigns.CLAIM)
    assert unread("run", *how, cwd=tmp_path, both=True).returncode == 0
    found = benchseal.verify("latest", store=tmp_path / ".benchseal")
    assert (found.ok, found.result.status) == (True, "complete")


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("verify latest >&- 2>&-", 0),
        ("show nothing 2>/dev/full", 2),
        ("show --json >/dev/full", 3),
        ("completion bash >/dev/full", 3),
    ],
)
def test_a_stream_that_is_shut_or_full_never_reads_as_no(project, command, code):
    done = subprocess.run(["sh", "-c", f'"$@" {command}', "sh", *BENCHSEAL], cwd=project, capture_output=True)
    assert (done.returncode, b"Traceback" in done.stderr) == (code, False)


@pytest.mark.slow
@linux_only
def test_any_name_works_under_the_c_locale(tmp_path):
    folder = tmp_path / "größe"
    file = campaigns.write(folder, name="café 速", tables=campaigns.CLAIM)
    file.write_text(file.read_text("utf-8").replace("variants.old", 'variants."älter"'), "utf-8")
    commands = (
        ["run", "--direct"],
        ["history", "café 速", "--html", "é.html"],
        ["export", "-o", "é.zip"],
        ["verify", "é.zip"],
    )
    for command in commands:
        cli(*command, cwd=folder, env={"LC_ALL": "C"})
    assert Store(folder / ".benchseal").groups() == ["café 速"]


@linux_only
def test_a_name_that_the_locale_lacks_gets_advice_where_utf8_mode_is_switched_off(tmp_path):
    campaigns.write(tmp_path, name="速")
    command = [*BENCHSEAL, "run", "--direct"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | ASCII, capture_output=True)
    assert (done.returncode, b"Set PYTHONUTF8=1" in done.stderr, b"Traceback" in done.stderr) == (
        3,
        True,
        False,
    )
