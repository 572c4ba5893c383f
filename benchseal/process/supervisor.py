"""The parent's side of the helper process that runs commands."""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from benchseal.errors import OperationError
from benchseal.process import _protocol
from benchseal.text import duration, size

Timer = Literal["wait4", "psutil"]
TIMER: Timer = "wait4" if sys.platform == "linux" else "psutil"
OUTPUT_LIMIT = 4 << 30
WAITING_INTERVAL = 5.0
SERIES_SECONDS = 1.0
ITERATION = "HYPERFINE_ITERATION"


class Variation(NamedTuple):
    """What differs in a command's environment from one run to the next."""

    seed: int | None = None  # varies the environment's size, and PYTHONHASHSEED unless that is set
    iteration: str | None = None  # the value of $HYPERFINE_ITERATION


UNVARIED = Variation()


def find_program(name: str, cwd: Path, env: Mapping[str, str]) -> Path | None:
    """Return the file that `name` runs from `cwd` under `env`.

    Links are kept: a virtualenv is made of them.
    """
    folders = [""] if os.path.dirname(name) else env.get("PATH", os.defpath).split(os.pathsep)
    suffixes = [""]
    if sys.platform == "win32":
        suffixes = env.get("PATHEXT", ".COM;.EXE;.BAT;.CMD").lower().split(";")
        suffixes = [""] if name.lower().endswith(tuple(suffixes)) else suffixes
    candidates = (os.path.join(cwd, folder, name + suffix) for folder in folders for suffix in suffixes)
    return next(
        (Path(path) for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK)), None
    )


@dataclass(frozen=True)
class Command:
    """What to run. Output is appended to the files. Without one, stdin is empty and output is dropped."""

    argv: Sequence[str]
    cwd: Path | None = None
    env: Mapping[str, str] | None = None
    stdout: Path | None = None
    stderr: Path | None = None
    timeout: float | None = None
    cpus: Sequence[int] = ()
    output_limit: int = OUTPUT_LIMIT  # bytes in either file
    stdin: Path | None = None
    allowed: Container[int] = ()  # exit codes that count as success, beside 0

    @cached_property
    def request(self) -> dict[str, object]:
        """The helper's view of this command, worked out once however often it runs."""
        cwd = (self.cwd or Path()).absolute()
        env = dict(os.environ if self.env is None else self.env)
        env.pop(ITERATION, None)  # an inherited one would hide the run's own
        return {
            "program": str(find_program(self.argv[0], cwd, env) or cwd / self.argv[0]),
            "argv": os.fsencode("".join(f"{word}\0" for word in self.argv)),
            "env": os.fsencode("".join(f"{name}={value}\0" for name, value in env.items())),
            "cwd": str(cwd),
            "stdin": self.stdin and str(self.stdin.absolute()),
            "stdout": self.stdout and str(self.stdout.absolute()),
            "stderr": self.stderr and str(self.stderr.absolute()),
            "cpus": list(self.cpus),
            "output_limit": self.output_limit,
        }


@dataclass(slots=True)
class Outcome:
    """How a command ended. None of its descendants is alive by now. Times are in seconds."""

    ended: Literal["exited", "timeout", "flood", "stopped", "unstartable"]
    returncode: int | None = None  # negative for a signal
    began: float | None = None  # on the `time.monotonic` clock, where the helper shares it
    wall: float = 0.0
    user: float | None = None
    system: float | None = None
    peak_rss_bytes: int | None = None  # of the largest single process
    peak_rss_is_upper_bound: bool = False  # the command was no larger than the helper that spawned it
    leftovers: int = 0  # descendants that outlived the command and were killed
    killed: bool = False  # SIGTERM was not enough
    wrote: bool = False  # an output file is not empty
    error: str = ""
    leftovers_idle: bool = False  # they had used next to no CPU. Only Linux says
    lingered: float = 0.0  # from the command's exit until its last descendant ended or was killed
    waited: float = 0.0  # in lockstep: how long it slept
    seen: dict[str, Any] | None = None  # of an observed command: what `FileTrace.of` reads
    allowed: bool = False  # its exit code counts as success

    @property
    def ok(self) -> bool:
        return self.ended == "exited" and (self.returncode == 0 or self.allowed)

    @property
    def cpu(self) -> float | None:
        return None if self.user is None or self.system is None else round(self.user + self.system, 6)

    def describe(self, output_limit: int = OUTPUT_LIMIT) -> str:
        """Say how the command ended, as the end of a sentence that begins with its name."""
        if self.ended == "unstartable":
            return f"could not start: {self.error}"
        if self.ended == "timeout":
            return f"timed out after {duration(self.wall)}"
        if self.ended == "flood":
            return f"wrote more than {size(output_limit)} of output; send it to a file or discard it"
        if self.returncode is not None and self.returncode < 0:
            return f"was ended by signal {-self.returncode} ({signal.strsignal(-self.returncode)})"
        return f"exited with code {self.returncode}"


class Supervisor:
    """Runs one command at a time. However this process ends, nothing that was started survives it."""

    _LINUX_HELPER = "_linux.py"

    def __init__(self, timer: Timer = TIMER) -> None:
        flags, script = (["-I", "-S"], self._LINUX_HELPER) if timer == "wait4" else (["-P"], "_portable.py")
        self._helper = subprocess.Popen(
            [sys.executable, *flags, str(Path(__file__).with_name(script))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # a kill of our process group must leave it to clean up
        )
        assert self._helper.stdin is not None
        assert self._helper.stdout is not None
        self._pipes = (self._helper.stdin, self._helper.stdout)
        self._requests, self._replies = (pipe.fileno() for pipe in self._pipes)
        self._command: Command | None = None
        self._outcome: Outcome | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End any running command with all its descendants, and wait until they are gone."""
        self._pipes[0].close()
        self._helper.wait()
        self._pipes[1].close()

    def run(
        self,
        command: Command,
        *,
        timeout: float | None = None,
        waiting: Callable[[], None] | None = None,
        variation: Variation = UNVARIED,
    ) -> Outcome:
        """Run to the end. `timeout` replaces the command's; `waiting` is called every few seconds."""
        self._submit(command, timeout, variation, announce=False)
        while (outcome := self.wait(WAITING_INTERVAL if waiting else None)) is None:
            if waiting:
                waiting()
        return outcome

    def run_series(
        self,
        commands: Sequence[Command],
        timeout: float,
        waiting: Callable[[], None],
        variations: Sequence[Variation] = (),
    ) -> list[Outcome]:
        """Run commands back to back, without waking this process in between. Linux only.

        The series ends early after a second, or at a command that fails or prints. Only the last
        outcome can be of that kind.
        """
        distinct = {id(command): command for command in commands}
        requests = [{**each.request, "timeout": timeout, "announce": False} for each in distinct.values()]
        places = {identity: place for place, identity in enumerate(distinct)}
        order = [places[id(command)] for command in commands]
        varied = list(map(tuple, variations or [UNVARIED] * len(order)))
        self._send(("series", requests, order, varied, SERIES_SECONDS))
        while not _readable(self._replies, WAITING_INTERVAL):
            waiting()
        return list(map(_outcome, commands, self._receive()))

    def start(self, command: Command) -> int:
        """Start in the background and return the pid. Follow with `wait` or `stop`."""
        if (pid := self.try_start(command, None, UNVARIED)) is None:
            raise OperationError(f"{command.argv[0]} {self.outcome().describe()}")
        return pid

    def try_start(self, command: Command, timeout: float | None, variation: Variation) -> int | None:
        """Start in the background and return the pid, or None if `outcome` says why it could not start."""
        self._submit(command, timeout, variation, announce=True)
        if isinstance(answer := self._receive(), int):
            return answer
        self._outcome = Outcome(**answer)
        return None

    def wait(self, seconds: float | None = None) -> Outcome | None:
        """Return the command's outcome, or None if it is still running after `seconds`."""
        if self._outcome is None and (seconds is None or _readable(self._replies, seconds)):
            assert self._command is not None
            self._outcome = _outcome(self._command, self._receive())
            if self._outcome.ended == "flood":
                self._cut_output()
        return self._outcome

    def stop(self, grace: float = 5.0) -> Outcome:
        """Terminate the command and its descendants, and kill them after `grace` seconds."""
        if self._outcome is None:
            self._send(("stop", grace))
        return self.outcome()

    def outcome(self) -> Outcome:
        """Wait for the command that was started to end."""
        outcome = self.wait()
        assert outcome is not None
        return outcome

    def fileno(self) -> int:
        """Return a descriptor that turns readable when the command that was started has ended."""
        return self._replies

    def _submit(
        self, command: Command, timeout: float | None, variation: Variation, *, announce: bool
    ) -> None:
        self._command, self._outcome = command, None
        limit = next(each for each in (timeout, command.timeout, float("inf")) if each is not None)
        self._send(
            (
                "run",
                {**command.request, "timeout": limit, "variation": tuple(variation), "announce": announce},
            )
        )

    def _send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # a dead helper is reported by the read that follows
            _protocol.send(self._requests, message)

    def _receive(self) -> Any:
        if (answer := _protocol.receive(self._replies)) is None:
            _kill_session(self._helper.pid)
            raise OperationError(
                "benchseal's supervisor process was killed, so the command's result is unknown. "
                "Look for what killed it, such as the out-of-memory killer."
            )
        return answer

    def _cut_output(self) -> None:
        assert self._command is not None
        for path in (self._command.stdout, self._command.stderr):
            if path and path.exists() and path.stat().st_size > self._command.output_limit:
                os.truncate(path, self._command.output_limit)


def _outcome(command: Command, fields: dict[str, Any]) -> Outcome:
    return Outcome(**fields, allowed=(fields.get("returncode") or 0) in command.allowed)


def _readable(descriptor: int, seconds: float) -> bool:
    """Wait at most `seconds` for a pipe to have something to read, and return whether it has."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        deadline = time.monotonic() + seconds
        with contextlib.suppress(OSError):  # a broken pipe reads at once
            while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor), 0)[0]:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.005)
        return True
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(seconds * 1000))


def _kill_session(leader: int) -> None:
    """End what a killed helper left. It is not yet reaped, so its session id cannot have been reused."""
    if sys.platform != "win32":
        import psutil

        for pid in psutil.pids():
            with contextlib.suppress(OSError):
                if os.getsid(pid) == leader:
                    os.kill(pid, signal.SIGKILL)
