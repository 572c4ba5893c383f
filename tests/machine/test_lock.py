"""The machine lock between real processes, in real pid namespaces."""

import contextlib
import json
import os
import subprocess
import sys

import pytest
from filelock import FileLock
from namespaces import alone
from support import linux_only

from benchseal.machine.lock import machine_lock

# Takes the lock, then runs its arguments or waits for its input to end. Blocked, it says by whom and leaves.
TAKER = """
import subprocess, sys
from benchseal.machine.lock import machine_lock
with machine_lock("a taker", lambda who: print("behind", who), sys.exit):
    print("holding", flush=True)
    subprocess.run(sys.argv[1:]) if sys.argv[1:] else sys.stdin.read()
"""
TAKE = [sys.executable, "-c", TAKER]
UNDER_A_SHELL = ["sh", "-c", '"$@"; true', "sh"]


@pytest.fixture(autouse=True)
def locks(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHSEAL_LOCK_DIR", str(tmp_path))
    return tmp_path


def said(*argv):
    return subprocess.run(argv, input="", stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


@contextlib.contextmanager
def held_by(*argv):
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "holding\n"
        yield


def container(own_proc=True):
    return [word for word in alone() if own_proc or word != "--mount-proc"]


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("own_proc", [True, False])
def test_a_second_container_waits_for_the_first_ones_pid_1(own_proc):
    with held_by(*container(own_proc), *TAKE):
        assert said(*container(own_proc), *UNDER_A_SHELL, *TAKE) == [
            "behind a taker (pid 1 in another container)"
        ]


@linux_only
def test_the_host_waits_for_a_containers_pid_1():
    with held_by(*container(), *TAKE):
        assert said(*TAKE) == ["behind a taker (pid 1 in another container)"]


@pytest.mark.parametrize("in_container", [False, pytest.param(True, marks=linux_only)])
def test_a_run_that_the_holder_started_goes_ahead(in_container):
    assert said(*(container() if in_container else []), *TAKE, *TAKE) == ["holding", "holding"]


def test_having_held_the_lock_earlier_lets_no_child_through(locks):
    with machine_lock("earlier", print, print):
        pass
    with FileLock(locks / "machine.lock"):  # the next holder, before it has written its note
        assert said(*TAKE) == []


@pytest.mark.slow
@pytest.mark.parametrize("older_release", [False, True])
def test_an_ancestors_pid_alone_lets_nobody_through(locks, older_release):
    with machine_lock("a stranger", print, print):
        note = json.loads((locks / "holder.json").read_text(encoding="utf-8"))
        note = {"who": note["who"], "pid": note["pid"]} if older_release else note | {"started": "1"}
        (locks / "holder.json").write_text(json.dumps(note), encoding="utf-8")
        assert said(*TAKE) == [f"behind a stranger (pid {os.getpid()})"]
