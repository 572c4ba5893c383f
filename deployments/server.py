"""A Prefect server that this process owns. However the process ends, the server does not survive it."""

import contextlib
import ipaddress
import os
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from benchseal.errors import InputError
from benchseal.process import Command, Service, free_port

LOOPBACK = "127.0.0.1"
_START_SECONDS = 300  # a first start compiles bytecode and builds the database
_LOG_BYTES = 10 << 20

SETTINGS = {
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
    url: str  # of the UI
    service: Service

    @property
    def api_url(self) -> str:
        return f"{self.url}/api"


def is_loopback(host: str) -> bool:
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
    recording_only: bool = False,
    cpus: Sequence[int] = (),
    env: Mapping[str, str] | None = None,
) -> Iterator[Server]:
    """Serve the history in `home`, Prefect's own folder. Without `port`, on any free one."""
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    log = home / "benchseal-server.log"
    with contextlib.ExitStack() as stack:
        # Two servers that build or migrate one database at the same time break it.
        with FileLock(home / "benchseal-server.lock"):
            if log.exists() and log.stat().st_size > _LOG_BYTES:
                os.truncate(log, 0)
            port = _require_free(host, port) if port else free_port()
            reachable = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
            url = f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"
            settings = {
                **SETTINGS,
                "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),  # site-packages may be read-only
                # Prefect's default lets any page in the user's browser call the API, and so run commands.
                "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": url,
                **os.environ,
                **(_RECORDING_ONLY if recording_only else {}),
                "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
                "PREFECT_HOME": str(home),
                "PREFECT_API_URL": f"{url}/api",
                **(env or {}),
            }
            start = [sys.executable, "-P", "-m", "benchseal.deployments.app", host, str(port)]
            command = Command(start, env=settings, stderr=log, cpus=cpus)
            service = stack.enter_context(Service(command, f"{url}/api/health", _START_SECONDS, grace=15))
        try:
            yield Server(url, service)
        finally:
            stack.close()  # with its grace after an error too, so that the history is written out


def _require_free(host: str, port: int) -> int:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error}. Pick another with --port, or set "
            "PREFECT_API_URL to use a server that is running already."
        ) from None
    return port
