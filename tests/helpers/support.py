"""Helpers that tests in every folder share."""

import contextlib
import importlib.util
import io
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
BENCHSEAL = [sys.executable, "-m", "benchseal"]

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs the Linux kernel")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals or a POSIX shell")


def _checked(done, expect):
    assert done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "This is a bug in benchseal" not in done.stderr, done.stderr
    return done


def cli(*arguments, expect=0, cwd=None, env=None):
    """Run the real command line and check its exit code."""
    done = subprocess.run(
        [*BENCHSEAL, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONIOENCODING": "utf-8", **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    return _checked(done, expect)


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def call(*arguments, expect=0, cwd="."):
    """As `cli`, but in this process, which saves a second. For commands that measure nothing."""
    from benchseal.cli import app
    from benchseal.output.terminal import console

    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True) for _ in range(2)]
    with (
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(streams[0]),
        contextlib.redirect_stderr(streams[1]),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(console, "manner", console.ConsoleSettings())
        code = app._run(list(map(str, arguments)))
    printed = (stream.buffer.getvalue().decode() for stream in streams)
    return _checked(subprocess.CompletedProcess(arguments, code, *printed), expect)


def call_json(*arguments, **options):
    return json.loads(call(*arguments, "--json", **options).stdout)


def unavailable(what):
    """Skip for want of a tool or service, except in CI, which installs them all."""
    if os.environ.get("BENCHSEAL_REQUIRE_TOOLS"):
        pytest.fail(f"{what} is missing; .ci/run must provide it")
    pytest.skip(f"{what} is missing; `make tools` installs what the tests use")


def tool(name):
    return shutil.which(name) or unavailable(name)


def optional_module(name):
    return importlib.import_module(name) if importlib.util.find_spec(name) else unavailable(name)


def sample(relative):
    """A real tool's output from the optional folder beside the checkout."""
    path = ROOT.parent / "shared" / "samples" / relative
    if not path.exists():
        pytest.skip("the real sample files are not beside this checkout")
    return path


def wait_until(condition, seconds=60):
    """Poll until `condition()` is truthy and return it. The limit only stops a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
