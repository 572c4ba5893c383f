"""Real process workers that share only the Prefect server and MinIO with the tests, for a whole session.

    from remote_workers import lab, lab_of_the_module  # noqa: F401

`lab.env` is a sender's environment, with the store. `lab.worker(NAME, POOL)` starts a worker unless it is
running. Where the tests run as root, each is another user with its own host name and machine id, and sees
nothing of the tests' temporary folders. Elsewhere it has only its own folders.
"""

import atexit
import contextlib
import functools
import os
import select
import shlex
import shutil
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import uuid
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import prefect_server
import pytest
import s3_servers
from prefect_server import PREFECT, background, kill_all, poll
from support import ROOT

STORE = f"s3://{s3_servers.BUCKET}/team"
_FIRST_USER = 61000
_INHERITED = ("PATH", "LANG", "DO_NOT_TRACK", "SSL_CERT_FILE")


@functools.cache
def can_isolate():
    return os.geteuid() == 0 and subprocess.run(["unshare", "-mu", "true"], check=False).returncode == 0


def as_other_machine(home, user, *shown):
    """The start of a command that runs as `user`, with `home` as the only thing in a /tmp of its own.

    It can read Python, the checkout and the folders `shown`, wherever those are.
    """
    home.mkdir(mode=0o700, exist_ok=True)
    if not (home / "machine-id").exists():
        (home / "machine-id").write_text(uuid.uuid4().hex + "\n")
        (home / "passwd").write_text(f"{home.name}:x:{user}:{user}::{home}:/bin/sh\n")
    if not can_isolate():
        return []
    os.chown(home, user, user)
    steps = [f"exec 3<{shlex.quote(str(home))}"]
    needed = list(dict.fromkeys(Path(each).resolve() for each in (sys.base_prefix, sys.prefix, ROOT, *shown)))
    steps += [f"exec {4 + place}<{shlex.quote(str(folder))}" for place, folder in enumerate(needed)]
    # Python or the checkout may lie in a folder that other users cannot enter. An empty one covers that.
    closed = {each for folder in needed for each in folder.parents if not each.stat().st_mode & 0o001}
    covered = sorted({*closed, Path(tempfile.gettempdir()).resolve()})
    steps += [
        f"mount -t tmpfs tmpfs {shlex.quote(str(each))}"
        for each in covered
        if set(covered).isdisjoint(each.parents)
    ]
    for number, folder in enumerate([home, *needed], 3):
        quoted = shlex.quote(str(folder))
        if not set(covered).isdisjoint(folder.parents):
            steps.append(f"mkdir -p {quoted}; mount --no-canonicalize --bind /proc/self/fd/{number} {quoted}")
        steps.append(f"exec {number}<&-")
    steps += [
        f"mount --bind {shlex.quote(str(home / name))} /etc/{name}"
        for name in ("machine-id", "passwd")
        if Path("/etc", name).exists()
    ]
    steps += [f"hostname {shlex.quote(home.name)}", f"cd {shlex.quote(str(home))}"]
    steps.append(f'exec setpriv --reuid {user} --regid {user} --clear-groups "$@"')
    return ["unshare", "-mu", "sh", "-ec", "\n".join(steps), "sh"]


class Link(socketserver.ThreadingTCPServer):
    """A way to one of the tests' servers on loopback, which can be cut. `url` takes the place of its own."""

    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), None)
        self._port, self._is_cut = urlsplit(url).port, False
        self.url = url.replace(f":{self._port}", f":{self.server_address[1]}")
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.cut()
        self.shutdown()
        self.server_close()

    def cut(self):
        self._is_cut = True

    def mend(self):
        self._is_cut = False

    def finish_request(self, near, _):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)) as far:
            while not self._is_cut:
                for source in select.select([near, far], [], [], 0.05)[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (far if source is near else near).sendall(data)


class Lab:
    """The shared server, a bucket, and the workers that have been asked for."""

    def __init__(self, stack):
        self._stack, self._workers, self._users = stack, {}, {}
        self.folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="benchseal-lab-"))
        ).resolve()
        self.server, self.store = prefect_server.shared(), STORE
        self.s3 = stack.enter_context(s3_servers.minio(self.folder))
        self.env = {**self.server.env, **self.s3, "BENCHSEAL_STORE": STORE}

    def client(self):
        """A context that gives a Prefect client, and points this process's flows at the server."""
        return prefect_server.client_of(self.server.api_url, self.server.home)

    def pool(self, name):
        """Make a process work pool, unless it exists."""
        from benchseal.deployments.registry import _ensure_pool

        with self.client() as client:
            _ensure_pool(client, name)
        return name

    def worker(self, name="one", pool=None, *, env=None, plain=False):
        """Return a running worker, with `.name`, `.pool`, `.home` and `.process`.

        A `plain` one is Prefect's own at its defaults, in place of `benchseal worker`.
        """
        if (known := self._workers.get(name)) and known.process.poll() is None:
            return known
        pool, home = pool or name, self.folder / name
        user = self._users.setdefault(name, _FIRST_USER + len(self._users))
        variables = {key: value for key, value in os.environ.items() if key in _INHERITED}
        variables |= {**self.server.env, **self.s3, "HOME": home, "PREFECT_HOME": home / ".prefect"}
        variables |= {"BENCHSEAL_LOCK_DIR": home / "locks", "BENCHSEAL_WORK_DIR": home / "work"}
        variables |= env or {}
        argv = [*as_other_machine(home, user), shutil.which("env"), "-i"]
        argv += [f"{key}={value}" for key, value in variables.items()]
        start = (
            [*PREFECT, "worker", "start", "--pool"]
            if plain
            else [sys.executable, "-m", "benchseal", "worker"]
        )
        argv += [*start, pool, "--name", name]
        log = self.folder / f"{name}.out"
        log.unlink(missing_ok=True)
        process = self._stack.enter_context(background(argv, log, env={}, cwd=home))

        def has_started():
            assert process.poll() is None, log.with_suffix(".err").read_text() + log.read_text()
            return "started!" in log.read_text()

        poll(has_started)
        self._workers[name] = SimpleNamespace(name=name, pool=pool, home=home, process=process)
        return self._workers[name]

    def kill(self, worker):
        """Do to a worker and its runs what a power cut does. Asking for it again restarts it."""
        kill_all(worker.process)

    def kill_workers(self):
        for worker in self._workers.values():
            if worker.process.poll() is None:
                self.kill(worker)


@functools.cache
def shared():
    prefect_server.shared()  # first, so that it stops last
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return Lab(stack)


@pytest.fixture(scope="module")
def lab_of_the_module():
    """Each worker asks the server for work every second, which would slow all the tests that follow."""
    yield shared()
    shared().kill_workers()


@pytest.fixture
def lab(lab_of_the_module, monkeypatch):
    """The shared lab. This process can open its store too."""
    for name, value in lab_of_the_module.s3.items():
        monkeypatch.setenv(name, value)
    return lab_of_the_module
