"""Running flows from the command line: finding or starting a server, and leaving it tidy."""

import contextlib
import logging
import os
import re
import sys
import urllib.request
from collections.abc import Iterator, Sequence
from typing import Any

import httpx
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_CLIENT_MAX_RETRIES,
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY,
    PREFECT_SERVER_EPHEMERAL_ENABLED,
    get_current_settings,
    temporary_settings,
)

from benchseal.config.project import Project
from benchseal.deployments.server import LOOPBACK, Server, embedded_server
from benchseal.errors import BenchsealError, OperationError
from benchseal.flows.campaign import run_in_flow
from benchseal.output.result import FailOn, Result
from benchseal.process.signals import gentle_signals
from benchseal.runner.job import Job
from benchseal.schemas.ledger import Review
from benchseal.tasks import delivery

_RETRIES = 2  # Prefect's five keep a terminal waiting for minutes on a server that has gone


def configured_api() -> str | None:
    """PREFECT_API_URL, from the environment, prefect.toml or the user's profile."""
    return get_current_settings().api.url or None


def drive_in_flow(job: Job, review: Review | None = None, fail_on: FailOn = "undecided") -> Result:
    """`benchseal run` without `--direct`."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(gentle_signals())
        if not configured_api():
            # A server takes a core for seconds as it starts, which would spoil another run's trials.
            stack.enter_context(job.hold(machine=True))
            job.observer.note("Starting a Prefect server for this run. `benchseal serve` shows its history.")
        try:
            stack.enter_context(prefect_api(cpus=_spare_cpus(job.project)))
        except OperationError as error:
            raise OperationError(
                f"{error}\nNothing was charged. Without Prefect: benchseal resume {job.run.id} --direct"
            ) from None
        return run_in_flow(job, review, fail_on)


def _spare_cpus(project: Project) -> list[int]:
    """The CPUs that the campaign pins nothing to. None means any."""
    if sys.platform != "linux":
        return []
    pinned = {cpu for variant in (None, *project.campaign.variants) for cpu in project.cpus(variant)}
    return sorted(os.sched_getaffinity(0) - pinned) if pinned else []


@contextlib.contextmanager
def prefect_api(*, cpus: Sequence[int] = ()) -> Iterator[str]:
    """Let flows run, and give the API's URL: the configured one, or else a server of our own on `cpus`.

    Inside, SIGTERM and SIGHUP act as Ctrl-C. Prefect's log goes to the server and not to the terminal.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(gentle_signals())
        stack.enter_context(_quiet())
        stack.enter_context(refusals())
        url = theirs = configured_api()
        if url:
            require_reachable(url)
        else:
            server = embedded_server(get_current_settings().home, recording_only=True, cpus=cpus)
            url = stack.enter_context(connected_to(stack.enter_context(server)))
        stack.enter_context(temporary_settings(set_defaults={PREFECT_CLIENT_MAX_RETRIES: _RETRIES}))
        stack.callback(delivery.drain, recorded=not theirs)  # only our own server is about to stop
        yield url


@contextlib.contextmanager
def connected_to(server: Server) -> Iterator[str]:
    """Point Prefect's clients at our own server. The commands that a campaign runs do not see it."""
    if urllib.request.getproxies().keys() & {"http", "all"} and not urllib.request.proxy_bypass(LOOPBACK):
        others = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        os.environ["no_proxy"] = ",".join(filter(None, [others, LOOPBACK]))
    updates: dict[Any, Any] = {
        PREFECT_API_URL: server.api_url,
        PREFECT_SERVER_EPHEMERAL_ENABLED: False,
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: False,
    }
    if password := get_current_settings().server.api.auth_string:
        updates[PREFECT_API_AUTH_STRING] = password.get_secret_value()
    with temporary_settings(updates):
        yield server.api_url


@contextlib.contextmanager
def refusals() -> Iterator[None]:
    """Word what a server refuses, as Prefect Cloud does at a plan's limits, and one that goes away."""
    try:
        yield
    except BenchsealError:
        raise
    except Exception as error:
        if (refusal := delivery.refusal_in(error)) is not None:
            said = f"The Prefect server refused: {delivery.said(refusal)} {_way_round(refusal)}"
            raise OperationError(said) from None
        if cause := next(
            (each for each in (error, error.__cause__) if isinstance(each, httpx.HTTPError)), None
        ):
            said = (
                f"The Prefect server failed or went away ({type(cause).__name__}). Check it, and try again."
            )
            raise OperationError(said) from None
        raise


def _way_round(refusal: httpx.Response) -> str:
    path, own = refusal.request.url.path, "unset PREFECT_API_URL to let benchseal start a server of its own"
    if refusal.status_code == 401:
        return "Set PREFECT_API_AUTH_STRING, or PREFECT_API_KEY for Cloud."
    if refusal.status_code == 429:
        return "That is a limit on requests. Wait a minute, and try again."
    if refusal.status_code not in (402, 403):
        return f"The request was {refusal.request.method} {path}. Check that the server's Prefect is recent."
    if "/work_pools" in path:
        return "Name a pool that exists and whose workers have benchseal. `benchseal serve` needs none."
    if "/deployments" in path:
        return (
            f"What was registered before that stays. Make room in the workspace or change its plan, or {own}."
        )
    return f"Check the account's plan and role, or {own}."


def require_reachable(url: str) -> None:
    try:
        with delivery.Line(timeout=20).open() as client:
            client.request("POST", "/flows/count").raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
        refusal = delivery.refusal_in(error)
        if refusal is not None and status in (402, 403, 429):
            problem = f"refused: {delivery.said(refusal)} {_way_round(refusal).rstrip('.')}"
        elif status == 401:
            problem = "refused the credentials. Set PREFECT_API_AUTH_STRING, or PREFECT_API_KEY for Cloud"
        elif status:
            problem = f"answered {status}. A server's PREFECT_API_URL ends in /api"
        else:
            problem = f"cannot be reached ({error}). Start it, or unset PREFECT_API_URL"
        raise OperationError(f"The Prefect server at {re.sub('//[^/]*@', '//', url)} {problem}.") from None


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The command tells the user what happens. PREFECT_LOGGING_LEVEL=DEBUG brings Prefect's log back."""

    def wanted(_: logging.LogRecord) -> bool:
        return debugging

    debugging = get_current_settings().logging.level == "DEBUG"
    handlers = [*logging.getLogger().handlers, *logging.getLogger("prefect._internal").handlers]
    before, logging.raiseExceptions = logging.raiseExceptions, debugging
    for handler in handlers:
        handler.addFilter(wanted)
    try:
        yield
    finally:
        logging.raiseExceptions = before
        for handler in handlers:
            handler.removeFilter(wanted)
