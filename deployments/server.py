"""Starting a Prefect server for the owner alone. However this process ends, the server ends with it."""

import contextlib
import ipaddress
import os
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil
from filelock import FileLock

from benchseal.deployments.credentials import IDENTITY_VARIABLE, Credentials, is_genuine, new_credentials
from benchseal.errors import InputError, OperationError
from benchseal.process import Command, Service, free_port
from benchseal.tasks.privacy import make_home_private

LOOPBACK = "127.0.0.1"
_START_SECONDS = 300  # a first start compiles bytecode and builds the database
_LOG_BYTES = 10 << 20

_DEFAULT_SETTINGS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_SERVER_UI_API_URL": "/api",
    # Leases in memory are lost in a restart, and the nightly deployment's one slot would stay taken.
    "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
}
# A server that only records one process's runs must not start or judge anyone else's, nor wake up to try.
_RECORDING_ONLY = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    **{
        f"PREFECT_SERVER_SERVICES_{service}_ENABLED": "false"
        for service in (
            "CANCELLATION_CLEANUP",
            "CLEANUP_RECONCILER",
            "FOREMAN",
            "LATE_RUNS",
            "PAUSE_EXPIRATIONS",
            "REPOSSESSOR",
            "SCHEDULER",
        )
    },
}


@dataclass(frozen=True)
class Server:
    """A running server that this process started."""

    credentials: Credentials
    service: Service

    @property
    def url(self) -> str:
        return self.credentials.url

    @property
    def api_url(self) -> str:
        return self.credentials.api_url

    def is_alive(self) -> bool:
        """Whether the server's process still exists."""
        return psutil.pid_exists(self.service.pid)


def is_loopback(host: str) -> bool:
    """Whether a name or address can be reached from this machine only."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@contextlib.contextmanager
def embedded_server(
    home: Path,
    *,
    host: str = LOOPBACK,
    port: int | None = None,
    password: str | None = None,
    recording_only: bool = False,
    cpus: Sequence[int] = (),
    env: Mapping[str, str] | None = None,
) -> Iterator[Server]:
    """Start a server on the history in `home`, Prefect's own folder, and stop it after the block.

    Without `port` it takes any free one, and without `password` it gets a random one.
    """
    make_home_private(home)
    log = home / "benchseal-server.log"
    log.touch(mode=0o600)
    with contextlib.ExitStack() as stack:
        # Two servers that build or migrate one database at the same time break it.
        with FileLock(home / "benchseal-server.lock", mode=0o600):
            if log.stat().st_size > _LOG_BYTES:
                os.truncate(log, 0)
            port = _require_free_port(host, port) if port else free_port()
            reachable = {"0.0.0.0": LOOPBACK, "localhost": LOOPBACK, "::": "::1"}.get(host, host)
            url = f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"
            credentials = new_credentials(url, password)
            settings = {
                **_DEFAULT_SETTINGS,
                "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),  # site-packages may be read-only
                "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url,  # Prefect's default is every origin
                **os.environ,
                **(_RECORDING_ONLY if recording_only else {}),
                "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
                "PREFECT_HOME": str(home),
                "PREFECT_API_URL": f"{url}/api",
                "PREFECT_API_AUTH_STRING": credentials.password,
                "PREFECT_SERVER_API_AUTH_STRING": credentials.password,
                IDENTITY_VARIABLE: credentials.identity_key,
                **(env or {}),
            }
            start = [sys.executable, "-P", "-m", "benchseal.deployments.app", host, str(port)]
            command = Command(start, env=settings, stderr=log, cpus=cpus)
            service = stack.enter_context(Service(command, f"{url}/api/health", _START_SECONDS, grace=15))
        if not is_genuine(credentials, timeout=_START_SECONDS):
            raise OperationError(
                f"Another program took port {port} while the server was starting, and was told nothing. "
                "Try again, or give `serve` another --port."
            )
        try:
            yield Server(credentials, service)
        finally:
            stack.close()  # with its grace after an error too, so that the history is written out


def _require_free_port(host: str, port: int) -> int:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error}. Pick another with --port, or set "
            "PREFECT_API_URL to use a server that is running already."
        ) from None
    return port
