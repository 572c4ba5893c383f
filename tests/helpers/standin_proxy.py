"""A stand-in for the dsv41 remote-dspark proxy: a separate process that serves a real memfd.

It is written from the protocol in docs/operations/proxy-stats.md and shares no code with benchseal.
The test process plays the engine: it owns the memfd, so that it can look at every byte and respawn the proxy.

    with running_proxy(tmp_path) as proxy:
        capture(proxy.pid)
"""

import json
import mmap
import os
import select
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

NAME = "dsv41-remote-dspark"
CONTROL = 65536
TOTAL_BYTES = 3 * CONTROL
WORDS = {
    "magic": 0,
    "version": 4,
    "state": 192,
    "stop": 256,
    "pid": 320,
    "request": 448,
    "served": 512,
    "heartbeat": 832,
}


class Memory:
    """The control page's words, by name."""

    def __init__(self, descriptor):
        self._words = memoryview(mmap.mmap(descriptor, TOTAL_BYTES)).cast("I")

    def __getitem__(self, name):
        return self._words[(CONTROL + WORDS[name]) // 4]

    def __setitem__(self, name, value):
        self._words[(CONTROL + WORDS[name]) // 4] = value


class Proxy:
    """The test's handle on the stand-in: `pid`, `stats_file`, `words`, and the methods below."""

    def __init__(self, folder, launcher, stats_name):
        self.stats_file = Path(folder) / "stats.json"
        self._folder, self._launcher, self._stats_name = folder, list(launcher), stats_name
        self.descriptor = os.memfd_create(f"{NAME}-test")
        os.write(self.descriptor, os.urandom(TOTAL_BYTES))  # "tensors", so that a stray write shows
        self.words = Memory(self.descriptor)
        self.words["magic"], self.words["version"], self.words["stop"] = 0x31565344, 1, 0
        self.generation = 0
        self.process = None

    def respawn(self):
        """Replace the proxy as the engine does: a new process and generation on the same memory."""
        self.kill()
        for name in ("state", "pid", "request", "served"):
            self.words[name] = 0
        self.generation += 1
        self.process = subprocess.Popen(
            [*self._launcher, sys.executable, "-IS", __file__, str(self.descriptor), str(self.generation)],
            cwd=self._folder,
            env={**os.environ, "VLLM_DSPARK_REMOTE_STATS_FILE": self._stats_name or str(self.stats_file)},
            pass_fds=[self.descriptor],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.pid = self.process.pid
        assert self.process.stdout.readline() == b"ok\n", "the stand-in proxy did not start"

    def tell(self, **orders):
        """Change the stand-in's behaviour (see `Server.obey`) and wait until it has."""
        self.process.stdin.write(json.dumps(orders).encode() + b"\n")
        self.process.stdin.flush()
        assert self.process.stdout.readline() == b"ok\n"

    def work(self, rounds=1, **counters):
        """Add to the proxy's rounds and counters. They change in no other way unless it is `busy`."""
        self.tell(work={"rounds": rounds, "counters": counters})

    def memory(self):
        return os.pread(self.descriptor, TOTAL_BYTES + 1, 0)

    def kill(self):
        if self.process and self.process.returncode is None:
            self.process.kill()
            self.process.communicate()


@contextmanager
def running_proxy(folder, *, launcher=(), stats_name=None, **orders):
    """A running stand-in whose stats file is in `folder`. `busy=True` makes it count by itself."""
    proxy = Proxy(folder, launcher, stats_name)
    try:
        proxy.respawn()
        proxy.tell(**orders)
        yield proxy
    finally:
        proxy.kill()
        os.close(proxy.descriptor)


class Server:
    """The stand-in's own process."""

    def __init__(self, descriptor, generation):
        self.descriptor, self.generation = descriptor, generation
        self.words = Memory(descriptor)
        self.started = time.monotonic()
        self.rounds, self.counters, self.held = 0, {}, []
        self.options = {"look_seconds": 0.02}

    def obey(self, work=None, duplicate=False, memfd=None, map_file=None, churn=False, **options):
        """Options: busy, look_seconds, frozen, fail_write, text, extra, and on_request (exit or a word)."""
        self.options.update(options)
        if work:
            self.count(**work)
        if duplicate:
            self.held += [os.dup(self.descriptor), os.open(f"/proc/self/fd/{self.descriptor}", os.O_RDONLY)]
        if memfd:
            self.held.append(os.memfd_create(memfd))
        if map_file:
            with open(map_file, "rb") as stream:
                self.held.append(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
        if churn:
            threading.Thread(target=self.churn, daemon=True).start()

    def churn(self):
        while True:
            for descriptor in [os.dup(self.descriptor), *os.pipe(), os.memfd_create("other")]:
                os.close(descriptor)
            os.close(os.open(os.devnull, os.O_RDONLY))

    def count(self, rounds, counters):
        self.rounds += rounds
        for name, amount in counters.items():
            self.counters[name] = self.counters.get(name, 0) + amount

    def write_stats(self):
        histogram = {
            "n": self.rounds,
            "mean_us": 41.5,
            "p50_us": 40,
            "p90_us": 52,
            "p99_us": 70,
            "max_us": 88,
        }
        stats = {
            "uptime_s": round(time.monotonic() - self.started, 1),
            "rounds": self.rounds,
            "counters": self.counters,
            "latency": {"round": histogram},
            "async_proxy_process": {"pid": os.getpid(), "generation": self.generation, "start_round": 0},
            **self.options.get("extra", {}),
        }
        path = Path(os.environ["VLLM_DSPARK_REMOTE_STATS_FILE"])
        temporary = path.parent / ("missing" if self.options.get("fail_write") else "") / f"{os.getpid()}.tmp"
        try:
            temporary.write_text(self.options.get("text") or json.dumps(stats), encoding="utf-8")
            temporary.replace(path)
        except OSError:
            pass  # the protocol acknowledges a failed write too

    def look(self):
        self.words["heartbeat"] = int(time.monotonic() * 1000) % 2**32
        if self.options.get("busy"):
            self.count(1, {"tokens": 4})
        request = self.words["request"]
        if request == self.words["served"]:
            return
        if (reaction := self.options.get("on_request")) == "exit":
            os._exit(1)
        for name, value in (reaction or {}).items():
            self.words[name] = value
        if not reaction:
            self.write_stats()
            self.words["served"] = request

    def serve(self):
        self.words["pid"], self.words["state"] = os.getpid(), 1
        print("ok", flush=True)
        while True:
            if select.select([sys.stdin], [], [], self.options["look_seconds"])[0]:
                if not (line := sys.stdin.readline()):
                    return  # the test has gone
                self.obey(**json.loads(line))
                print("ok", flush=True)
            elif not self.options.get("frozen"):
                self.look()


if __name__ == "__main__":
    Server(int(sys.argv[1]), int(sys.argv[2])).serve()
