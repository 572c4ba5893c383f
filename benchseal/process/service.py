"""Starting a server, waiting until it is ready, and stopping it."""

import contextlib
import random
import re
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from benchseal.errors import OperationError
from benchseal.files import tail
from benchseal.process.supervisor import Command, Outcome, Supervisor
from benchseal.text import duration

if TYPE_CHECKING:
    import psutil

# Below the ports that systems give to outgoing connections. SGLang also takes its own port plus 10,000.
_PORTS = range(12_000, 22_000)
_POLL = 0.05
_FINEST_POLL, _POLL_SHARE = 0.001, 0.005  # when the wait is a measurement: seconds, and of the time so far


class ServiceError(OperationError):
    """A server died or never got ready."""

    def __init__(self, what: str, log: Path | None) -> None:
        ending = tail(log) if log else ""
        super().__init__(
            f"The service {what}. " + (f"Its log ends:\n{ending}" if ending else "Its log is empty.")
        )


def free_port() -> int:
    """Return a port on loopback that nothing listens on now."""
    for port in random.SystemRandom().sample(_PORTS, 100):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OperationError(f"No port from {_PORTS[0]} to {_PORTS[-1]} is free on 127.0.0.1. Check the network.")


def is_answering(url: str) -> bool:
    """Whether an http(s) URL gives a 2xx status, or a tcp:// one accepts a connection. No proxy is used."""
    import http.client

    parts = urlsplit(url)
    try:
        if parts.scheme == "tcp":
            socket.create_connection((parts.hostname, parts.port or 0), timeout=2).close()
            return True
        kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        connection = kind(parts.netloc, timeout=2)
        try:
            connection.request("GET", parts._replace(scheme="", netloc="").geturl() or "/")
            return 200 <= connection.getresponse().status < 300
        finally:
            connection.close()
    except (OSError, ValueError, http.client.HTTPException):
        return False


def await_ready(
    supervisor: Supervisor,
    url: str,
    timeout: float,
    log: Path | None,
    waiting: Callable[[], None] | None = None,
    *,
    timed: bool = False,
) -> float:
    """Wait until the supervisor's command answers at `url`, and return the seconds.

    `timed` asks more often, and leaves out what the answer takes once the server is ready, since SGLang's
    /health always sleeps for a second.
    """
    began = asked = time.monotonic()
    deadline = began + timeout
    while not is_answering(url):
        pause = max(_FINEST_POLL, _POLL_SHARE * (time.monotonic() - began)) if timed else _POLL
        if outcome := supervisor.wait(min(pause, _POLL)):
            raise ServiceError(f"{outcome.describe()} before it was ready at {url}", log)
        if time.monotonic() >= deadline:
            raise ServiceError(f"was not ready at {url} after {duration(timeout)}", log)
        if waiting:
            waiting()
        asked = time.monotonic()
    ready = time.monotonic()
    if timed and ready - asked > _POLL and is_answering(url):
        ready = max(asked + _FINEST_POLL, ready - (time.monotonic() - ready))
    return ready - began


class Service:
    """A server that is ready inside the `with` block and gone after it. Its log is the command's stderr."""

    def __init__(
        self,
        command: Command,
        ready: str,
        timeout: float,
        *,
        grace: float = 5.0,
        waiting: Callable[[], None] | None = None,
        supervisor: Callable[[], Supervisor] = Supervisor,
        timed: bool = False,
    ) -> None:
        self._command, self._ready, self._timeout, self._timed = command, ready, timeout, timed
        self._grace, self._waiting, self._new_supervisor = grace, waiting, supervisor
        self.outcome: Outcome | None = None  # once it has been stopped, or found dead

    def __enter__(self) -> Self:
        if is_answering(self._ready):
            raise OperationError(
                f"Something already answers at {self._ready}, and it would be measured in place of the "
                "service. Stop it, or use {port} to get a free port."
            )
        self._supervisor = self._new_supervisor()
        try:
            self.pid = self._supervisor.start(self._command)
            self.ready_seconds = await_ready(
                self._supervisor,
                self._ready,
                self._timeout,
                self._command.stderr,
                self._waiting,
                timed=self._timed,
            )
        except ServiceError:
            with self._supervisor:
                self.outcome = self._supervisor.stop(0.5)
            raise
        except BaseException:
            self._supervisor.close()
            raise
        return self

    def check(self, seconds: float = 0) -> None:
        """Raise if the server has died, or does within `seconds`."""
        self.outcome = self._supervisor.wait(seconds)
        if self.outcome:
            raise ServiceError(f"{self.outcome.describe()} while it was in use", self._command.stderr)

    def peak_rss_bytes(self) -> int:
        """Return the sum of the peak memory of its living processes. Only Linux keeps that."""
        total = 0
        for process in self._processes():
            with contextlib.suppress(OSError):
                status = Path(f"/proc/{process.pid}/status").read_bytes()
                total += sum(int(kib) * 1024 for kib in re.findall(rb"^VmHWM:\s*(\d+)", status, re.MULTILINE))
        return total

    def listens_itself(self) -> bool:
        """Return whether one of its processes listens on its port, which under `docker run` or `ssh` none
        does.
        """
        import psutil

        parts = urlsplit(self._ready)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        for process in self._processes():
            with contextlib.suppress(psutil.Error):
                sockets = process.net_connections("tcp")
                if any(each.status == psutil.CONN_LISTEN and each.laddr[1] == port for each in sockets):
                    return True
        return False

    def _processes(self) -> list["psutil.Process"]:
        """Return all its processes, with those that the supervisor adopted when their parent went."""
        import psutil

        try:
            supervisor = psutil.Process(self.pid).parent()
            return supervisor.children(recursive=True) if supervisor else []
        except psutil.Error:
            return []

    def __exit__(self, kind: object, *_: object) -> None:
        with self._supervisor:
            if kind is None:
                self.outcome = self._supervisor.stop(self._grace)
