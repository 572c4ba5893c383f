"""The Linux helper: a small process that spawns commands, times them and reaps all they leave.

It is a separate program for three reasons. A child inherits its spawner's peak memory, so the spawner
must be small: this file imports almost nothing. As a child subreaper it inherits every orphan, `setsid`
or not. And it outlives a SIGKILL of its parent, which it sees as the end of its request pipe.

Only `posix_spawn` and a blocking `wait4` lie between the two clock readings. Deadlines, the output
limit and the pipe are looked at from a timer signal.
"""

from __future__ import annotations

import ctypes
import os
import select
import sys
import time

assert sys.platform == "linux"

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any

    from benchseal.process import _helper_rules, _protocol
else:
    import _signal as signal  # `signal` would bring in `enum`, a megabyte on every child's peak

    sys.path.append(os.path.dirname(__file__))
    import _helper_rules
    import _protocol

TICK = 0.05
TERMINATE_GRACE = 0.5  # between SIGTERM and SIGKILL
UNKILLABLE_AFTER = 5.0
IDLE_SHARE = 0.15  # of a core; the kernel counts children's time in ticks of 10 ms
PR_SET_CHILD_SUBREAPER = 36
POSIX_SPAWN_SETPGROUP = 2
RSS_SLACK = 1 << 19  # the kernel's per-CPU page counters are approximate

libc = ctypes.CDLL(None)


def descendants() -> list[int]:
    """Return the pids of all processes under this one."""
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):
        if name.isdigit():
            try:
                with open(f"/proc/{name}/stat", "rb") as stat:
                    parent = int(stat.read().rpartition(b")")[2].split()[1])
            except (OSError, IndexError):
                continue
            children.setdefault(parent, []).append(int(name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


def signal_descendants(*numbers: int) -> int:
    """Send the signals to every descendant, and return how many there were."""
    pids = descendants()
    for number in numbers:
        for pid in pids:
            try:  # noqa: SIM105 - contextlib is too large to import here
                os.kill(pid, number)
            except OSError:
                pass
    return len(pids)


def children_remain() -> bool:
    """Reap the children that have ended, and return whether any is left."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def reap_leftovers(since: float, grace: float) -> tuple[int, float]:
    """Kill what still runs `grace` seconds after `since`. Returns how many, and how long the last lived."""
    most = 0
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGCHLD,))  # held, so that no end is slept through
    try:
        while children_remain():
            overdue = time.monotonic() - since - grace
            if overdue > UNKILLABLE_AFTER:
                break
            if overdue >= 0:
                most = max(most, signal_descendants(signal.SIGKILL))
            signal.sigtimedwait((signal.SIGCHLD,), max(-overdue, 0.002))
        return most, time.monotonic() - since
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGCHLD,))


def own_peak_bytes() -> int:
    with open("/proc/self/status", "rb") as status:
        return next((int(line.split()[1]) * 1024 for line in status if line.startswith(b"VmHWM:")), 0)


def c_strings(joined: bytes, spare: int = 0) -> Any:
    """Turn null-terminated strings into a C array, with `spare` empty places before its end."""
    items = joined.split(b"\0")[:-1]
    return (ctypes.c_char_p * (len(items) + spare + 1))(*items)


class Helper:
    """Serves a supervisor's requests, one command at a time."""

    def __init__(self) -> None:
        self.requests, self.replies, self.own_stderr = os.dup(0), os.dup(1), os.dup(2)
        self.null = os.open(os.devnull, os.O_RDWR)
        os.dup2(self.null, 0)
        self.pipe = select.poll()
        self.pipe.register(self.requests, select.POLLIN)
        self.all_cpus = os.sched_getaffinity(0)
        self.floor = 0
        self.spawn: Any = libc.posix_spawn
        self.environment: tuple[bytes, Any] = (b"", c_strings(b"", _helper_rules.MOST_VARIED))
        # A process group of its own keeps a script's `kill 0` away from this helper.
        self.attributes = ctypes.create_string_buffer(1024)
        libc.posix_spawnattr_init(self.attributes)
        libc.posix_spawnattr_setflags(self.attributes, POSIX_SPAWN_SETPGROUP)
        self.running = self.leaving = self.killed = self.has_stdin = False
        self.ended = "exited"
        self.deadline = self.kill_at = float("inf")
        self.output_limit = 0
        libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # Handlers, unlike ignored signals, are reset by exec: commands start with the defaults.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            signal.signal(number, self.leave)
        signal.signal(signal.SIGALRM, self.tick)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def serve(self) -> None:
        """Answer requests until the supervisor has gone."""
        while not self.leaving:
            request = _protocol.receive(self.requests)
            if request is None:
                return
            if request[0] == "run":
                self.reply(self.series([request[1]], [0], [request[1]["variation"]], 0)[0])
            elif request[0] == "series":  # a "stop" that arrives here came after its command had ended
                self.reply(self.series(*request[1:]))

    def series(
        self, requests: list[Any], order: list[int], variations: list[Any], seconds: float
    ) -> list[dict[str, object]]:
        """Run requests back to back, until one does anything but succeed in silence, or time is up."""
        calls = [self.call_for(request) for request in requests]
        places = [(request["cwd"], request["stdout"], request["stderr"]) for request in requests]
        outcomes, place, until = [], None, time.monotonic() + seconds
        try:
            for index, (seed, iteration) in zip(order, variations, strict=True):
                env: Any = calls[index][1][-1]
                env[-4], env[-3], env[-2] = _helper_rules.varied_variables(
                    seed, iteration, requests[index]["env"]
                )
                if places[index] != place:
                    self.enter(*(place := places[index]))
                if requests[index]["stdin"] or self.has_stdin:
                    self.feed(requests[index]["stdin"])
                outcomes.append(outcome := self.run(requests[index], *calls[index]))
                unusual = outcome["returncode"] or outcome["wrote"] or outcome["leftovers"]
                if unusual or self.ended != "exited" or self.leaving or time.monotonic() > until:
                    break
        except OSError as error:
            outcomes.append({"ended": "unstartable", "error": str(error)})
        finally:
            os.dup2(self.null, 1)
            os.dup2(self.own_stderr, 2)
        return outcomes

    def reply(self, message: object) -> None:
        try:
            _protocol.send(self.replies, message)
        except OSError:
            self.leaving = True

    def leave(self, *_: object) -> None:
        """Exit now, or as soon as the running command has been ended."""
        if not self.running:
            sys.exit(0)
        self.leaving = True

    def tick(self, *_: object) -> None:
        """End the running command if it was told to stop, is overdue or has printed too much."""
        if not self.running:
            return
        if self.pipe.poll(0):
            request = _protocol.receive(self.requests)
            if request is None:
                self.leaving = True
            else:
                self.end("stopped", request[1])
        if self.leaving:
            self.end("stopped", TERMINATE_GRACE)
        elif time.monotonic() >= self.deadline:
            self.end("timeout", TERMINATE_GRACE)
        if self.output_size() > self.output_limit:
            self.end("flood", 0)
        if time.monotonic() >= self.kill_at:
            self.killed = True
            signal_descendants(signal.SIGKILL)

    def end(self, reason: str, grace: float) -> None:
        """Terminate the running command, and have it killed after `grace` seconds."""
        self.kill_at = min(self.kill_at, time.monotonic() + grace)
        if self.ended == "exited":
            self.ended = reason
            signal_descendants(signal.SIGTERM, signal.SIGCONT)

    def output_size(self) -> int:
        return max(os.fstat(1).st_size, os.fstat(2).st_size)

    def enter(self, cwd: str, stdout: str | None, stderr: str | None) -> None:
        """Take on the folder and the output files that the next commands inherit."""
        os.chdir(cwd)
        for target, path in enumerate((stdout, stderr), 1):
            opened = os.open(path or _helper_rules.SINK, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
            os.dup2(opened, target)
            os.close(opened)

    def feed(self, path: str | None) -> None:
        """Give the next command its input, from the start."""
        opened = os.open(path or os.devnull, os.O_RDONLY)
        os.dup2(opened, 0)
        os.close(opened)
        self.has_stdin = bool(path)

    def call_for(self, request: Any) -> tuple[ctypes.c_int, tuple[object, ...]]:
        """Return where the child's pid will be, and `posix_spawn`'s arguments, before the clock starts."""
        if request["env"] != self.environment[0]:
            self.environment = (request["env"], c_strings(request["env"], _helper_rules.MOST_VARIED))
        child, program, argv = ctypes.c_int(), os.fsencode(request["program"]), c_strings(request["argv"])
        return child, (ctypes.byref(child), program, None, self.attributes, argv, self.environment[1])

    def run(self, request: Any, child: ctypes.c_int, call: tuple[object, ...]) -> dict[str, object]:
        """Spawn and time one command, reap what it leaves, and return the fields of its `Outcome`."""
        timeout, output_limit = request["timeout"], request["output_limit"]
        cpus, announce = request["cpus"], request["announce"]
        spawn, wait, clock = self.spawn, os.wait4, time.monotonic_ns
        self.ended, self.killed, self.output_limit = "exited", False, output_limit
        self.deadline, self.kill_at = time.monotonic() + timeout, float("inf")
        if cpus:
            os.sched_setaffinity(0, cpus)
        self.running = True
        signal.setitimer(signal.ITIMER_REAL, TICK, TICK)
        try:
            began = clock()
            if failure := spawn(*call):
                raise OSError(failure, os.strerror(failure), request["program"])
            if announce:
                self.reply(child.value)
            while True:
                pid, status, usage = wait(-1, 0)
                finished = clock()
                if pid == child.value:
                    break
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            self.running = False
            if cpus:
                os.sched_setaffinity(0, self.all_cpus)
        wall, peak = (finished - began) / 1e9, usage.ru_maxrss * 1024
        leftovers, lingered, busy = 0, 0.0, 0.0
        if children_remain():
            before = sum(os.times()[2:4])
            leftovers, lingered = reap_leftovers(
                finished / 1e9, _helper_rules.leftover_grace(wall, self.ended)
            )
            busy = sum(os.times()[2:4]) - before
        if not self.floor or self.floor + RSS_SLACK < peak < 2 * self.floor:
            self.floor = own_peak_bytes()
        written = self.output_size()
        if self.ended == "exited" and (wall > timeout or written > output_limit):
            self.ended = "timeout" if wall > timeout else "flood"
        return {
            "ended": self.ended,
            "returncode": os.waitstatus_to_exitcode(status),
            "began": began / 1e9,
            "wall": wall,
            "user": round(usage.ru_utime, 6),
            "system": round(usage.ru_stime, 6),
            "peak_rss_bytes": peak,
            "peak_rss_is_upper_bound": peak <= self.floor + RSS_SLACK,
            "leftovers": leftovers,
            "lingered": lingered,
            "leftovers_idle": leftovers > 0 and busy < IDLE_SHARE * lingered,
            "killed": self.killed,
            "wrote": written > 0,
        }


if __name__ == "__main__":
    try:
        Helper().serve()
    finally:
        reap_leftovers(time.monotonic(), _helper_rules.LEAST_GRACE)
