"""The helper for macOS and Windows. It answers the same requests as the Linux one, through psutil.

Wall time comes from a blocking wait, and CPU time from the system's accounts. Memory and the list of
descendants are sampled, so they miss what lives and dies between two looks.
On Windows a job object ends every descendant with the helper.
"""

import contextlib
import functools
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from typing import TYPE_CHECKING, Any

import psutil

if TYPE_CHECKING:
    from benchseal.process import _helper_rules, _protocol
else:
    sys.path.append(os.path.dirname(__file__))
    import _helper_rules
    import _protocol

TICK = 0.05
TERMINATE_GRACE = 0.5
MARK = "BENCHSEAL_SUPERVISOR"  # in every command's environment: finds orphans that sampling missed


@functools.cache
def join_job() -> object | None:
    """On Windows, put this helper in a job that kills its members when the helper ends, and return it."""
    if sys.platform == "win32":
        import ctypes

        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose LimitFlags lie 16 bytes in.
        limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))()
        limits[4] = 0x2000  # JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
        if kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1)):
            return job
    return None


def children_cpu() -> tuple[float, float] | None:
    """Return user and system seconds that this helper's descendants have used so far, where that is known."""
    if sys.platform == "win32":
        import ctypes

        # JOBOBJECT_BASIC_ACCOUNTING_INFORMATION opens with the two totals, in units of 100 ns.
        account = (ctypes.c_int64 * 6)()
        query = ctypes.WinDLL("kernel32").QueryInformationJobObject
        under_wine = hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")  # where both are always 0
        if not join_job() or not query(join_job(), 1, account, ctypes.sizeof(account), None) or under_wine:
            return None
        own = os.times()  # the helper is in the job too
        return account[0] / 1e7 - own.user, account[1] / 1e7 - own.system
    import resource

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime, usage.ru_stime


class Tree:
    """A command's processes, as far as sampling has seen them."""

    def __init__(self) -> None:
        self.members: set[psutil.Process] = set()
        self.peak = 0
        self.born = time.time()

    def look(self, pid: int) -> None:
        """Add the command's present descendants, and update the peak of memory."""
        with contextlib.suppress(psutil.Error, OSError):
            root = psutil.Process(pid)
            self.members.add(root)
            self.members.update(root.children(recursive=True))
        for member in self.members:
            with contextlib.suppress(psutil.Error, OSError):
                memory = member.memory_info()
                self.peak = max(self.peak, getattr(memory, "peak_wset", memory.rss))

    def adopt_orphans(self) -> None:
        """Add the processes that carry this helper's mark in their environment."""
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                recent = process.create_time() > self.born - 2
                if recent and process.environ().get(MARK) == str(os.getpid()):
                    self.members.add(process)

    def living(self) -> list[psutil.Process]:
        found = []
        for member in self.members:
            with contextlib.suppress(psutil.Error, OSError):
                if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                    found.append(member)
        return found

    def end(self, *, kill: bool) -> int:
        """Terminate or kill every living member, and return how many there were."""
        self.adopt_orphans()
        signalled = 0
        for member in self.living():
            with contextlib.suppress(psutil.Error, OSError):
                member.kill() if kill else member.terminate()
                signalled += 1
        return signalled

    def reap_leftovers(self, since: float, grace: float) -> tuple[int, float]:
        """Kill what still runs `grace` seconds after `since`. Returns how many, and how long the last lived.

        A descendant that ends before the first search for orphans is over goes unseen.
        """
        self.adopt_orphans()
        lingered = 0.0
        while self.living() and lingered < grace:
            while self.living() and (waited := time.perf_counter() - since) < grace:
                time.sleep(min(waited / 50, 0.002))
            lingered = time.perf_counter() - since
            self.adopt_orphans()
        if not lingered:
            return 0, 0.0
        leftovers = self.end(kill=True)
        give_up = time.monotonic() + 5
        while leftovers and self.end(kill=True) and time.monotonic() < give_up:
            time.sleep(0.01)
        return leftovers, lingered


def reply(message: object) -> None:
    with contextlib.suppress(OSError):
        _protocol.send(1, message)


def spawn(request: dict[str, Any], files: list[Any], stdin: Any) -> tuple["subprocess.Popen[bytes]", int]:
    """Start a command, and return it with the time just before."""
    argv = [os.fsdecode(word) for word in request["argv"].split(b"\0")[:-1]]
    seed, iteration = request["variation"]
    entries = (*request["env"].split(b"\0"), *_helper_rules.varied_variables(seed, iteration, request["env"]))
    pairs = (os.fsdecode(pair).partition("=") for pair in entries if pair)
    env = {name: value for name, _, value in pairs if name} | {MARK: str(os.getpid())}
    line: str | list[str] = argv
    if sys.platform == "win32" and argv[1:4] == ["/d", "/s", "/c"]:
        line = f'"{request["program"]}" /d /s /c "{argv[4]}"'  # cmd.exe has quoting rules of its own
    began = time.perf_counter_ns()
    child = subprocess.Popen(
        line,
        executable=request["program"],
        cwd=request["cwd"],
        env=env,
        stdin=stdin,
        stdout=files[0],
        stderr=files[1],
        start_new_session=True,
    )
    return child, began


def run(request: dict[str, Any], inbox: "queue.Queue[Any]", files: list[Any]) -> dict[str, object]:
    """Run and time one command, and return the fields of its `Outcome`."""
    tree, cpu_before = Tree(), children_cpu()
    with open(request["stdin"] or os.devnull, "rb") as stdin:
        child, began = spawn(request, files, stdin)
    finished: list[int] = []

    def await_exit() -> None:
        child.wait()
        finished.append(time.perf_counter_ns())

    def written() -> int:
        return max(os.fstat(file.fileno()).st_size for file in files)

    waiter = threading.Thread(target=await_exit)
    waiter.start()
    if request["cpus"] and sys.platform != "darwin":
        with contextlib.suppress(psutil.Error):
            psutil.Process(child.pid).cpu_affinity(request["cpus"])
    if request["announce"]:
        reply(child.pid)
    ended, killed, kill_at = "exited", False, float("inf")
    deadline = time.monotonic() + request["timeout"]
    while True:
        waiter.join(TICK)
        if finished:
            break
        tree.look(child.pid)
        reason, grace = "", TERMINATE_GRACE
        if not inbox.empty():
            reason = "stopped"
            if inbox.queue[0] is not None:  # None, the parent's end, stays for the main loop to see
                grace = inbox.get()[1]
        elif time.monotonic() >= deadline:
            reason = "timeout"
        elif written() > request["output_limit"]:
            reason, grace = "flood", 0
        if reason:
            kill_at = min(kill_at, time.monotonic() + grace)
            if ended == "exited":
                ended = reason
                tree.end(kill=False)
        if time.monotonic() >= kill_at:
            killed = True
            child.kill()
    wall = (finished[0] - began) / 1e9
    user = system = None
    if cpu_before and (cpu := children_cpu()):
        user, system = (max(0.0, round(now - then, 6)) for now, then in zip(cpu, cpu_before, strict=True))
    leftovers, lingered = tree.reap_leftovers(finished[0] / 1e9, _helper_rules.leftover_grace(wall, ended))
    if ended == "exited" and (wall > request["timeout"] or written() > request["output_limit"]):
        ended = "timeout" if wall > request["timeout"] else "flood"
    return {
        "ended": ended,
        "returncode": child.returncode,
        "wall": wall,
        "user": user,
        "system": system,
        "peak_rss_bytes": tree.peak or None,
        "leftovers": leftovers,
        "lingered": lingered,
        "killed": killed,
        "wrote": written() > 0,
    }


def main() -> None:
    join_job()
    if sys.platform == "win32":
        import msvcrt

        for descriptor in (0, 1):
            msvcrt.setmode(descriptor, os.O_BINARY)
    inbox: queue.Queue[Any] = queue.Queue()

    def listen() -> None:
        while (request := _protocol.receive(0)) is not None:
            inbox.put(request)
        inbox.put(None)

    threading.Thread(target=listen, daemon=True).start()
    signal.signal(signal.SIGINT, lambda *_: None)  # the parent decides what Ctrl-C means
    while (request := inbox.get()) is not None:
        if request[0] != "run":
            continue
        try:
            with contextlib.ExitStack() as stack:
                paths = (request[1]["stdout"], request[1]["stderr"])
                files = [stack.enter_context(open(path or _helper_rules.SINK, "ab")) for path in paths]
                if paths[0] == paths[1]:
                    files[1] = files[0]  # Windows does not append atomically through two handles
                outcome = run(request[1], inbox, files)
        except OSError as error:
            outcome = {"ended": "unstartable", "error": str(error)}
        reply(outcome)


if __name__ == "__main__":
    main()
