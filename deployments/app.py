"""The server's process: Prefect's application with the report pages, behind the access checks.

`embedded_server` and the Docker set-up start it with a host and a port as its arguments.
"""

import os
import secrets
import socket
import sys

import uvicorn
from prefect.server.api.server import create_app
from prefect.settings import get_current_settings
from starlette.routing import Route
from starlette.types import ASGIApp

from benchseal.deployments.access import AccessControl
from benchseal.deployments.contention import retry_when_locked
from benchseal.deployments.credentials import IDENTITY_VARIABLE
from benchseal.deployments.reports import ReportPages
from benchseal.deployments.server import is_loopback
from benchseal.tasks import links


def build_application(host: str, password: str) -> ASGIApp:
    """Build the application for a server that listens on `host`."""
    app = create_app(final=True)
    api = app.api_app  # type: ignore[attr-defined]
    reports = ReportPages(api, password)
    # First, since the UI answers every path that is left.
    app.router.routes.insert(0, Route(links.ROUTE + "/{flow_run:uuid}/{key:path}", reports.show))
    app.router.routes.insert(0, Route(links.ROUTE + "/overview/{key:path}", reports.show_own_store))
    api.router.routes += [
        Route(links.PROBE, reports.probe),
        Route(links.PROBE + "/{flow_run:uuid}/{key:path}", reports.probe),
    ]
    return AccessControl(
        retry_when_locked(app),
        password,
        identity_key=os.environ.get(IDENTITY_VARIABLE) or secrets.token_hex(24),
        host_names=() if is_loopback(host) else (host, socket.gethostname(), socket.getfqdn()),
        origins=[each.strip() for each in get_current_settings().server.api.cors_allowed_origins.split(",")],
    )


def main(host: str, port: int) -> None:
    """Run the server until it is stopped. It never runs without a password."""
    settings = get_current_settings().server
    if not settings.api.auth_string:
        raise SystemExit("The server needs a password. Set PREFECT_SERVER_API_AUTH_STRING to USER:PASSWORD.")
    os.umask(0o077)  # for the database, wherever it lies
    uvicorn.run(
        build_application(host, settings.api.auth_string.get_secret_value()),
        host=host,
        port=port,
        timeout_keep_alive=settings.api.keepalive_timeout,
        log_level=settings.logging_level.lower(),
    )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
