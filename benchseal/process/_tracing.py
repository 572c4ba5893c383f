"""The Linux helper that also notes which files its commands run, read and write.

Commands are spawned by a thread with a seccomp filter, which they and all their descendants inherit.
The filter holds each call that names a file until another thread has noted the name, and then lets it
go on unchanged. Unlike ptrace, that leaves debuggers and LeakSanitizer working, and no other call is
slowed. Unlike a preloaded library, it sees static programs. `stat` is left alone: shells call it while
signals arrive, and a held call can be interrupted.

The first message is why nothing can be observed here, or else empty.
"""

from __future__ import annotations

import _thread
import ctypes
import errno
import fcntl
import os
import struct
import sys
import time

assert sys.platform == "linux"

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable
    from queue import SimpleQueue
    from typing import Any

    from benchseal.process import _linux
else:
    import _signal as signal
    from _queue import SimpleQueue

    sys.path.append(os.path.dirname(__file__))
    import _linux

# For each call: its number on x86-64 and on aarch64, what it does, and which of its arguments hold
# the folder that the name counts from, the name, and the flags.
CALLS = {
    "open": (2, None, "open", None, 0, 1),
    "openat": (257, 56, "open", 0, 1, 2),
    "openat2": (437, 437, "open-how", 0, 1, 2),
    "execve": (59, 221, "ran", None, 0, None),
    "execveat": (322, 281, "ran", 0, 1, None),
    "creat": (85, None, "written", None, 0, None),
    "truncate": (76, 45, "written", None, 0, None),
    "rename": (82, None, "written", None, 1, None),
    "renameat": (264, 38, "written", 2, 3, None),
    "renameat2": (316, 276, "written", 2, 3, None),
    "link": (86, None, "linked", None, 1, None),
    "linkat": (265, 37, "linked", 2, 3, None),
    "symlink": (88, None, "written", None, 1, None),
    "symlinkat": (266, 36, "written", 1, 2, None),
    "seccomp": (317, 277, "seccomp", None, 0, 1),
}
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # the column above, and AUDIT_ARCH
KINDS = ("ran", "read", "listed", "updatable", "written", "touched")
TOUCH = os.O_WRONLY | os.O_CREAT | os.O_NOCTTY | os.O_NONBLOCK  # how `touch` opens a file
MOST_NAMES = 300_000

LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06  # classic BPF
ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
SET_MODE_FILTER, SPEC_ALLOW, NEW_LISTENER, WAIT_KILLABLE_RECV = 1, 4, 8, 32
RECEIVE, SEND, SET_FLAGS, CONTINUE, SYNC_WAKE_UP = 0xC0502100, 0xC0182101, 0x40082104, 1, 1
PR_SET_NO_NEW_PRIVS, PR_GET_NO_NEW_PRIVS = 38, 39
POSIX_SPAWN_SETSIGMASK = 8
AT_FDCWD, PATH_MAX = -100, 4096
NOTICE, ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")

libc = ctypes.CDLL(None, use_errno=True)


def filter_for(architecture: int, numbers: list[int]) -> bytes:
    """Return the seccomp program that holds these system calls and allows all others."""
    steps = [(LOAD, 0, 0, 4), (JUMP_IF_EQUAL, 0, len(numbers) + 1, architecture), (LOAD, 0, 0, 0)]
    steps += [(JUMP_IF_EQUAL, len(numbers) - place, 0, number) for place, number in enumerate(numbers)]
    steps += [(RETURN, 0, 0, ALLOW), (RETURN, 0, 0, NOTIFY)]
    return b"".join(struct.pack("HBBI", *step) for step in steps)


def kind_of_open(flags: int) -> str | None:
    """Return the field of `FileTrace` in which an `open` with these flags belongs, if any."""
    if flags & os.O_PATH or flags & os.O_TMPFILE == os.O_TMPFILE:
        return None
    if flags & os.O_DIRECTORY:
        return "listed"
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL):
        return "written"
    return "updatable" if flags & (os.O_RDWR | os.O_CREAT) else "read"


def gains_privileges(program: bytes) -> bool:
    """Return whether a program is setuid or setgid to someone else, or has capabilities."""
    status = os.stat(program)
    if status.st_mode & 0o4000 and status.st_uid != os.geteuid():
        return True
    if status.st_mode & 0o2000 and status.st_gid != os.getegid():
        return True
    return os.geteuid() != 0 and "security.capability" in os.listxattr(program)


def start_thread(work: Callable[[], None]) -> None:
    """Start a thread with all signals blocked.

    Signals stay with the main thread, whose wait they must interrupt.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    _thread.start_new_thread(work, ())
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


class TracingHelper(_linux.Helper):
    """Runs commands as the plain helper does, and adds the files that they named to each outcome."""

    def __init__(self) -> None:
        super().__init__()
        flags = _linux.POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK  # to the empty set
        libc.posix_spawnattr_setflags(self.attributes, flags)
        self.orders: SimpleQueue[tuple[set[int], tuple[object, ...]]] = SimpleQueue()
        self.answers: SimpleQueue[Any] = SimpleQueue()
        self.spawn = self.spawn_filtered
        self.listener, self.listening, self.confined = -1, "", False
        self.calls: dict[int, Any] = {}
        self.root = os.stat("/")
        self.forget()

    def forget(self) -> None:
        self.names: dict[str, set[bytes]] = {kind: set() for kind in KINDS}
        self.gap = self.hindrance = ""
        self.interrupted, self.held_seconds = False, 0.0

    def begin(self) -> str:
        """Start the two threads, or say why this system does not allow it."""
        if os.uname().machine not in MACHINES or sys.maxsize < 2**32:
            return f"benchseal cannot observe commands on {os.uname().machine}"
        if not os.path.exists("/proc/thread-self/stat"):
            return "this system's /proc does not show its processes"
        start_thread(self.spawner)
        if refusal := self.answers.get():
            return f"this system refuses a seccomp listener ({refusal})"
        try:
            fcntl.ioctl(self.listener, SEND, ANSWER.pack(0, 0, 0, CONTINUE))
        except OSError as error:
            if error.errno != errno.ENOENT:  # which says that only the made-up id was wrong
                return "observing commands needs Linux 5.5 or later"
        libc.ioctl(self.listener, ctypes.c_ulong(SET_FLAGS), ctypes.c_ulong(SYNC_WAKE_UP))  # from Linux 6.6
        start_thread(self.listen)
        self.listening = f"/proc/{self.answers.get()}/stat"
        return ""

    def install(self) -> str:
        """Filter this thread alone. Without CAP_SYS_ADMIN, the price is that setuid has no effect."""
        column, architecture = MACHINES[os.uname().machine]
        self.calls = {call[column]: call[2:] for call in CALLS.values() if call[column] is not None}  # type: ignore[misc]
        steps = filter_for(architecture, list(self.calls))
        code = ctypes.create_string_buffer(steps)
        program = struct.pack("HP", len(steps) // 8, ctypes.addressof(code))
        for confine in (False, True):
            if confine:
                self.confined = libc.prctl(PR_GET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (0, 0, 0, 0))) == 0
                libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
            for newer in (WAIT_KILLABLE_RECV, 0):  # from Linux 5.19
                words: Any = (CALLS["seccomp"][column], SET_MODE_FILTER, NEW_LISTENER | SPEC_ALLOW | newer)
                self.listener = libc.syscall(*map(ctypes.c_long, words), program)
                if self.listener >= 0:
                    return ""
        return os.strerror(ctypes.get_errno())

    def spawner(self) -> None:
        """Install the filter in this thread, and then spawn each command from it."""
        self.answers.put(self.install())
        while True:
            cpus, call = self.orders.get()
            try:
                os.sched_setaffinity(0, cpus)
                self.answers.put(libc.posix_spawn(*call))
            except OSError as error:
                self.answers.put(error.errno)

    def spawn_filtered(self, *call: object) -> int:
        self.orders.put((os.sched_getaffinity(0), call))
        return int(self.answers.get())

    def listen(self) -> None:
        """Note each call that the filter holds, and let it go on."""
        empty = bytes(NOTICE.size)
        self.answers.put(os.readlink("/proc/thread-self"))
        while True:
            try:
                notice = NOTICE.unpack(fcntl.ioctl(self.listener, RECEIVE, empty))
            except OSError:  # a signal took the call back before it was received
                self.interrupted = True
                continue
            began = time.monotonic()
            try:
                self.note(notice[1], notice[6:], *self.calls[notice[3]])
            except PermissionError:
                self.gap = "one of its processes may not be looked into"
            except (OSError, OverflowError, ValueError):
                pass  # the process has gone, or its call is about to fail on the same bad argument
            except Exception as error:  # whatever happens, the call must go on
                self.gap = f"noting a call failed with {error!r}"
            self.held_seconds += time.monotonic() - began
            try:
                fcntl.ioctl(self.listener, SEND, ANSWER.pack(notice[0], 0, 0, CONTINUE))
            except OSError:
                self.interrupted = True

    def note(
        self, pid: int, arguments: tuple[int, ...], kind: str | None, folder: Any, place: int, option: Any
    ) -> None:
        """Read the file's name of one held call from its process, and add it to `names`."""
        flags = 0 if option is None else arguments[option]
        if kind == "seccomp":
            if arguments[0] == SET_MODE_FILTER and flags & NEW_LISTENER:
                self.hindrance = "it needs a seccomp listener of its own"
            return
        if kind == "linked":  # the old name comes just before the new one
            self.note(pid, arguments, "read", folder and 0, place // 2, None)
            kind = "written"
        memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        try:
            name, ended, _ = os.pread(memory, 256, arguments[place]).partition(b"\0")
            if not ended:
                name = os.pread(memory, PATH_MAX, arguments[place]).partition(b"\0")[0]
            if kind == "open-how":
                kind, flags = "open", int.from_bytes(os.pread(memory, 8, flags), sys.byteorder)
        finally:
            os.close(memory)
        if kind == "open":
            kind = kind_of_open(flags)
        if kind is None:
            return
        if not name.startswith(b"/"):
            descriptor = AT_FDCWD if folder is None else ctypes.c_int(arguments[folder]).value
            link = b"/proc/%d/cwd" % pid if descriptor == AT_FDCWD else b"/proc/%d/fd/%d" % (pid, descriptor)
            name = os.readlink(link) + (name and b"/" + name)
        if kind == "written" and os.path.isdir(name) and not os.path.islink(name):
            return  # `mv` and `ln` try a folder's own name before they put a file into it
        if flags == TOUCH and kind == "written" and os.path.isfile(name):
            kind = "touched"
        if len(self.names[kind]) < MOST_NAMES:
            self.names[kind].add(name)
        else:
            self.gap = f"it opened more than {MOST_NAMES:,} files"
        if kind == "ran":
            if not os.path.samestat(os.stat(f"/proc/{pid}/root"), self.root):
                self.gap = "part of it runs in a container or under another root"
            if self.confined and os.access(name, os.X_OK) and gains_privileges(name):
                self.hindrance = f"{os.fsdecode(os.path.basename(name))} needs privileges"

    def catch_up(self) -> None:
        """Wait until the listener is idle.

        A call is interrupted when the listener is late, so the command can end before that is known.
        """
        asleep = 0
        for _ in range(1000):
            time.sleep(0.001)
            with open(self.listening, "rb") as stat:
                asleep = asleep + 1 if stat.read().rpartition(b")")[2].split()[0] == b"S" else 0
            if asleep == 3:
                return

    def run(self, request: Any, child: ctypes.c_int, call: tuple[object, ...]) -> dict[str, object]:
        self.forget()
        outcome = super().run(request, child, call)
        self.catch_up()
        outcome["seen"] = {
            **{kind: list(names) for kind, names in self.names.items()},
            "gap": self.gap,
            "hindrance": self.hindrance,
            "interrupted": self.interrupted,
            "held_seconds": self.held_seconds,
        }
        return outcome


if __name__ == "__main__":
    try:
        helper = TracingHelper()
        helper.reply(refusal := helper.begin())
        if not refusal:
            helper.serve()
    finally:
        _linux.reap_leftovers(time.monotonic(), 0.1)
