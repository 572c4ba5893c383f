"""Running flows from the command line: finding or starting a server, and leaving it tidy."""

import contextlib
import logging
import os
import re
import sys
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx
from prefect.exceptions import Abort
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
from benchseal.deployments.credentials import Credentials, is_genuine, profile_paths, read_profile
from benchseal.deployments.server import LOOPBACK, embedded_server
from benchseal.errors import BenchsealError, OperationError
from benchseal.flows.campaign import run_in_flow
from benchseal.process.signals import signals_as_interrupts
from benchseal.runner.job import Job
from benchseal.schemas.ledger import Review
from benchseal.schemas.result import FailOn, Result
from benchseal.tasks import delivery
from benchseal.tasks.privacy import protect_results

_RETRIES = 2  # Prefect's five keep a terminal waiting for minutes on a server that has gone


def configured_api() -> str | None:
    """Read PREFECT_API_URL from the environment, prefect.toml or the user's profile.

    An address that comes from the profile file of a `serve` that was killed does not count.
    """
    settings = get_current_settings()
    saved = read_profile(settings.profiles_path) if settings.profiles_path else None
    if saved and saved.api_url == settings.api.url and not is_genuine(saved):
        return None
    return settings.api.url or None


def find_running_serve(api_url: str | None) -> Credentials | None:
    """Find this user's running `serve`: the one at `api_url`, or any if that is None."""
    wanted = api_url and api_url.rstrip("/").replace("//localhost:", f"//{LOOPBACK}:")
    for path in _profile_files():
        saved = read_profile(path)
        if saved and wanted in (None, saved.api_url) and is_genuine(saved):
            return saved
    return None


def find_profile(credentials: Credentials) -> Path | None:
    """Find the profile file that holds these credentials, for PREFECT_PROFILES_PATH."""
    return next((path for path in _profile_files() if read_profile(path) == credentials), None)


def _profile_files() -> list[Path]:
    """List the files that may describe a `serve`: the profile file in use, then those in Prefect's home."""
    settings = get_current_settings()
    return [path for path in (settings.profiles_path, *profile_paths(settings.home)) if path]


def drive_in_flow(job: Job, review: Review | None = None, fail_on: FailOn = "undecided") -> Result:
    """Run a campaign as a Prefect flow, as `benchseal run` does without `--direct`."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(signals_as_interrupts())
        if not (configured_api() or find_running_serve(None)):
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
    """List the CPUs that the campaign pins nothing to. An empty list means any."""
    if sys.platform != "linux":
        return []
    pinned = {cpu for variant in (None, *project.campaign.variants) for cpu in project.cpus(variant)}
    return sorted(os.sched_getaffinity(0) - pinned) if pinned else []


@contextlib.contextmanager
def prefect_api(*, cpus: Sequence[int] = ()) -> Iterator[str]:
    """Connect to the configured server, else a running `serve`, else a new one on `cpus`, and give its URL.

    Inside, SIGTERM and SIGHUP act as Ctrl-C. Prefect's log goes to the server and not to the terminal.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(signals_as_interrupts())
        stack.enter_context(_silence_prefect_log())
        stack.enter_context(explain_server_errors())
        home, url = get_current_settings().home, configured_api()
        protect_results()
        credentials = find_running_serve(url)
        is_temporary = not (url or credentials)
        if url and not credentials:
            require_reachable(url)
        else:
            if not credentials:
                server = stack.enter_context(embedded_server(home, recording_only=True, cpus=cpus))
                credentials = server.credentials
            url = stack.enter_context(connected_to(credentials))
        stack.enter_context(temporary_settings(set_defaults={PREFECT_CLIENT_MAX_RETRIES: _RETRIES}))
        stack.callback(delivery.drain, recorded=is_temporary)  # only our own server is about to stop
        yield url


@contextlib.contextmanager
def connected_to_configured(url: str) -> Iterator[Credentials | None]:
    """Connect to the server at PREFECT_API_URL. If it is this user's `serve`, give its credentials too."""
    if credentials := find_running_serve(url):
        with connected_to(credentials):
            yield credentials
    else:
        require_reachable(url)
        yield None


@contextlib.contextmanager
def connected_to(credentials: Credentials) -> Iterator[str]:
    """Point Prefect's clients at a server of benchseal's, without putting its password in the environment."""
    host = urlsplit(credentials.url).hostname or LOOPBACK
    if urllib.request.getproxies().keys() & {"http", "all"} and not urllib.request.proxy_bypass(host):
        others = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        os.environ["no_proxy"] = ",".join(filter(None, [others, host]))
    updates: dict[Any, Any] = {
        PREFECT_API_URL: credentials.api_url,
        PREFECT_API_AUTH_STRING: credentials.password,
        PREFECT_SERVER_EPHEMERAL_ENABLED: False,
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: False,
    }
    with temporary_settings(updates):
        yield credentials.api_url


@contextlib.contextmanager
def explain_server_errors() -> Iterator[None]:
    """Turn a server's refusal, such as Prefect Cloud's at a plan's limits, or its loss into a clear error."""
    try:
        yield
    except BenchsealError:
        raise
    except Abort as reason:  # as when the flow run was deleted
        raise OperationError(str(reason)) from None
    except Exception as error:
        if (refusal := delivery.refusal_in(error)) is not None:
            said = f"The Prefect server refused: {delivery.describe_refusal(refusal)} {_advice_for(refusal)}"
            raise OperationError(said) from None
        if cause := next(
            (each for each in (error, error.__cause__) if isinstance(each, httpx.HTTPError)), None
        ):
            said = (
                f"The Prefect server failed or went away ({type(cause).__name__}). Check it, and try again."
            )
            raise OperationError(said) from None
        raise


def _advice_for(refusal: httpx.Response) -> str:
    """Say what the user can do about a refusal."""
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
    """Raise a clear error unless the server at `url` answers and accepts the configured credentials."""
    try:
        with delivery.BestEffortClient(timeout=20).open() as client:
            client.request("POST", "/flows/count").raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
        refusal = delivery.refusal_in(error)
        if refusal is not None and status in (402, 403, 429):
            problem = f"refused: {delivery.describe_refusal(refusal)} {_advice_for(refusal).rstrip('.')}"
        elif status == 401:
            problem = "refused the credentials. Set PREFECT_API_AUTH_STRING, or PREFECT_API_KEY for Cloud"
        elif status:
            problem = f"answered {status}. A server's PREFECT_API_URL ends in /api"
        else:
            problem = f"cannot be reached ({error}). Start it, or unset PREFECT_API_URL"
        raise OperationError(f"The Prefect server at {re.sub('//[^/]*@', '//', url)} {problem}.") from None


@contextlib.contextmanager
def _silence_prefect_log() -> Iterator[None]:
    """Keep Prefect's log off the terminal, unless PREFECT_LOGGING_LEVEL is DEBUG."""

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
