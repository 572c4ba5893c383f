"""A server that is up for a while: started, awaited and stopped."""

import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from benchseal.errors import OperationError
from benchseal.files import tail
from benchseal.process.supervisor import Command, Outcome, Supervisor
from benchseal.text import duration

_POLL = 0.05


class ServiceError(OperationError):
    """A server died or never got ready."""

    def __init__(self, what: str, log: Path | None) -> None:
        ending = tail(log) if log else ""
        super().__init__(
            f"The service {what}. " + (f"Its log ends:\n{ending}" if ending else "Its log is empty.")
        )


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def answers(url: str) -> bool:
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
) -> None:
    """Return once the supervisor's command answers at `url`."""
    deadline = time.monotonic() + timeout
    while not answers(url):
        if outcome := supervisor.wait(_POLL):
            raise ServiceError(f"{outcome.describe()} before it was ready at {url}", log)
        if time.monotonic() >= deadline:
            raise ServiceError(f"was not ready at {url} after {duration(timeout)}", log)
        if waiting:
            waiting()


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
    ) -> None:
        self._command, self._ready, self._timeout = command, ready, timeout
        self._grace, self._waiting, self._new_supervisor = grace, waiting, supervisor
        self.outcome: Outcome | None = None  # once it has been stopped, or found dead

    def __enter__(self) -> Self:
        if answers(self._ready):
            raise OperationError(
                f"Something already answers at {self._ready}, and it would be measured in place of the "
                "service. Stop it, or use {port} to get a free port."
            )
        self._supervisor = self._new_supervisor()
        try:
            self.pid = self._supervisor.start(self._command)
            await_ready(self._supervisor, self._ready, self._timeout, self._command.stderr, self._waiting)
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

    def __exit__(self, kind: object, *_: object) -> None:
        with self._supervisor:
            if kind is None:
                self.outcome = self._supervisor.stop(self._grace)
