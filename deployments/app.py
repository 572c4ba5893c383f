"""The process that `embedded_server` starts: Prefect's server, with the reports beside it."""

import sys

import uvicorn
from prefect.server.api.server import create_app
from prefect.settings import get_current_settings
from starlette.routing import Route
from starlette.types import ASGIApp

from benchseal.deployments.contention import patient
from benchseal.deployments.reports import Reports
from benchseal.tasks import links


def application() -> ASGIApp:
    app = create_app(final=True)
    api = app.api_app  # type: ignore[attr-defined]
    reports = Reports(api)
    # First, since the UI answers every path that is left.
    app.router.routes.insert(0, Route(links.ROUTE + "/{flow_run:uuid}/{key:path}", reports.show))
    api.router.routes += [
        Route(links.PROBE, reports.probe),
        Route(links.PROBE + "/{flow_run:uuid}/{key:path}", reports.probe),
    ]
    return patient(app)


if __name__ == "__main__":
    settings = get_current_settings().server
    uvicorn.run(
        application(),
        host=sys.argv[1],
        port=int(sys.argv[2]),
        timeout_keep_alive=settings.api.keepalive_timeout,
        log_level=settings.logging_level.lower(),
    )
