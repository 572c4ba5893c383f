"""Running the deployments in this process's own runner, until it is told to stop."""

import asyncio
import base64
import contextlib
import functools
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from urllib.parse import urlsplit
from uuid import UUID

import httpx
import psutil
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, get_current_settings, temporary_settings

from benchseal.deployments import orphans, registry
from benchseal.deployments.access import NEW_CODE_ROUTE, OVERVIEW_QUERY, SIGN_IN_ROUTE
from benchseal.deployments.catalogue import Definition
from benchseal.deployments.copies import adopt_copies
from benchseal.deployments.credentials import profile_path, read_profile, write_profile
from benchseal.deployments.launch import (
    configured_api,
    connected_to,
    connected_to_configured,
    explain_server_errors,
    find_profile,
    find_running_serve,
)
from benchseal.deployments.server import LOOPBACK, Server, embedded_server, is_loopback
from benchseal.errors import InputError, OperationError
from benchseal.process.signals import signals_as_interrupts
from benchseal.records import Record
from benchseal.store.lookup import open_store
from benchseal.tasks import delivery

_DEFAULT_PORT = 4200
_POLL_SECONDS = 3
_COPIES_SECONDS = 8  # with a poll, under the 15 after which Prefect calls a run Late
_STOP_SECONDS = 45  # for flow runs to settle their ledgers and seal
_RETRIES = 8  # about eight minutes: a runner that gives up on the server takes its flow runs with it


class ServeStatus(Record):
    """What `serve` reports once it is ready."""

    api_url: str
    ui_url: str | None
    sign_in_url: str | None  # None on a server that benchseal did not start
    overview_url: str | None  # a sign-in link of its own, which leads to the overview; None likewise
    profile: str | None  # the file for PREFECT_PROFILES_PATH, likewise
    deployments: list[str]
    needs_password: bool  # whether clients must be given PREFECT_API_AUTH_STRING
    kept: list[str]  # where a change in the UI stands against the flags
    crashed: int  # flow runs that were found to have lost their process


def serve(
    wanted: Sequence[Definition],
    host: str | None,
    port: int | None,
    ready: Callable[[ServeStatus], None],
    store: str | None = None,
) -> None:
    """Register and run deployments until Ctrl-C or SIGTERM. Nothing that was started outlives the call.

    A server that is started here shows the overview of `store`.
    """
    settings, url = get_current_settings(), configured_api()
    password = settings.server.api.auth_string.get_secret_value() if settings.server.api.auth_string else ""
    user, _, secret = password.partition(":")
    if url and (host or port):
        raise InputError(
            "PREFECT_API_URL is set, so no server is started. Unset it, or drop --host and --port."
        )
    if host and not is_loopback(host) and not (user and secret):
        raise InputError(
            f"Deployments run commands, so listening on {host} needs a password. Set "
            "PREFECT_SERVER_API_AUTH_STRING to USER:PASSWORD, or stay on loopback and use an SSH tunnel."
        )
    with contextlib.ExitStack() as stack:
        stack.enter_context(signals_as_interrupts())
        stack.enter_context(explain_server_errors())
        server = None
        if url:
            credentials = stack.enter_context(connected_to_configured(url))
        else:
            port = port or _DEFAULT_PORT
            server = stack.enter_context(
                embedded_server(
                    settings.home,
                    host=host or LOOPBACK,
                    port=port,
                    password=password,
                    env={"BENCHSEAL_STORE": open_store(store).location},
                )
            )
            credentials = server.credentials
            write_profile(profile_path(settings.home, port), credentials)
            stack.callback(write_profile, profile_path(settings.home, port), None)
            url = stack.enter_context(connected_to(credentials))
        stack.enter_context(temporary_settings(set_defaults={PREFECT_CLIENT_MAX_RETRIES: _RETRIES}))
        stack.callback(_end_children, set(psutil.Process().children()))
        with get_client(sync_client=True) as client:
            registered = registry.register(client, wanted)
            crashed = orphans.end_orphaned_runs(client, registered.ids.values() if server else ())
        profile = credentials and find_profile(credentials)
        status = ServeStatus(
            api_url=url,
            ui_url=credentials.url if credentials else settings.ui_url,
            sign_in_url=_sign_in_link(credentials.url, credentials.password) if credentials else None,
            overview_url=_sign_in_link(server.url, server.credentials.password, OVERVIEW_QUERY)
            if server
            else None,
            profile=str(profile) if profile else None,
            deployments=list(registered.ids),
            needs_password=not profile and get_current_settings().api.auth_string is not None,
            kept=registered.kept,
            crashed=crashed,
        )
        asyncio.run(_run_deployments(registered, server, lambda: ready(status)))


def new_sign_in_link(port: int | None) -> str:
    """Get a new sign-in link from this user's running `serve`, or from the server at PREFECT_API_URL."""
    settings, url = get_current_settings(), configured_api()
    if port:
        saved = read_profile(profile_path(settings.home, port))
        credentials = saved and find_running_serve(saved.api_url)
    else:
        credentials = find_running_serve(url)
    if credentials:
        return _sign_in_link(credentials.url, credentials.password)
    if url and not port and settings.api.auth_string:
        return _sign_in_link(
            url.rstrip("/").removesuffix("/api"), settings.api.auth_string.get_secret_value()
        )
    where = f" on port {port}" if port else " at PREFECT_API_URL" if url else ""
    raise OperationError(f"No `benchseal serve` of yours is running{where}. Start it, and it prints a link.")


def _sign_in_link(ui_url: str, password: str, query: str = "") -> str:
    """Ask a server for a link that signs one browser in. It expires, unless it is printed to a terminal."""
    try:
        answer = httpx.post(
            ui_url + NEW_CODE_ROUTE,
            params={"lasting": ""} if sys.stdout.isatty() else {},
            headers={"Authorization": f"Basic {base64.b64encode(password.encode()).decode()}"},
            timeout=60,
            trust_env=False,
        ).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise OperationError(
            f"The server gave no sign-in link ({type(error).__name__}). Only one that benchseal started has "
            "them. Check PREFECT_API_URL and PREFECT_API_AUTH_STRING."
        ) from None
    return f"{ui_url}{SIGN_IN_ROUTE}{query}#{answer.text}"


class _ExistingDeployment(RunnerDeployment):
    """A deployment that a runner runs but does not apply, which would undo what `registry` has kept."""

    id: UUID

    async def aapply(self, *_: object, **__: object) -> UUID:
        return self.id


async def _run_deployments(
    registered: registry.Registered, server: Server | None, ready: Callable[[], None]
) -> None:
    """Run the deployments until a signal asks for a stop, and then pause them and cancel their runs."""
    runner = Runner(name="benchseal", query_seconds=_POLL_SECONDS, pause_on_shutdown=False)
    await _add_to_runner(runner, registered.ids)
    running = asyncio.create_task(runner.start())
    while not (runner.started or running.done()):
        await asyncio.sleep(0.02)
    with _stop_requests() as asked:
        if not running.done():
            ready()
        placeholder, serving_copies = None, asyncio.create_task(_serve_new_copies(runner, registered))
        while not (asked() or running.done()):
            await asyncio.sleep(0.25)
            if server and not placeholder and not server.is_alive():
                placeholder = await _hold_port(server)
        serving_copies.cancel()
    if running.done():
        raise OperationError(f"Prefect's runner stopped: {running.exception()!r}. Is its server still up?")
    api = delivery.BestEffortClient()
    if api.attempt(functools.partial(_pause, registered.ids)) or api.refusal is not None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                await runner.astop()
                await running


async def _add_to_runner(runner: Runner, ids: Mapping[str, UUID]) -> None:
    for name, each in ids.items():
        await runner.aadd_deployment(_ExistingDeployment(name=name.partition("/")[2], id=each))


async def _serve_new_copies(runner: Runner, registered: registry.Registered) -> None:
    """Keep adding the deployments that are duplicated in the UI to the runner, and to `registered`."""
    api = delivery.BestEffortClient()

    def adopt(client: SyncPrefectClient) -> dict[str, UUID]:
        return adopt_copies(client, registered.originals, registered.ids.values())

    while True:
        await asyncio.sleep(_COPIES_SECONDS)
        copies = await asyncio.to_thread(api.attempt, adopt) or {}
        registered.ids |= copies
        await _add_to_runner(runner, copies)


async def _hold_port(server: Server) -> asyncio.Server:
    """Listen on a dead server's port, and hang up on every caller.

    The runner goes on asking that address for work, so whoever else listened there could give it commands.
    """
    address = urlsplit(server.url)
    try:
        return await asyncio.start_server(lambda _, writer: writer.close(), address.hostname, address.port)
    except OSError:
        raise OperationError(
            f"The server died, and another program took port {address.port}. Start `serve` again."
        ) from None


@contextlib.contextmanager
def _stop_requests() -> Iterator[Callable[[], bool]]:
    """Give a function that says whether a signal has asked for a stop. Signals cannot interrupt the stop."""
    heard: list[int] = []
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: heard.append(number))
    if sys.platform == "win32":
        yield lambda: bool(heard)
    else:
        # Flow runs share the terminal and inherit this mask. Hearing Ctrl-C as well as the runner's
        # SIGTERM, they would be interrupted a second time while they seal.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            yield lambda: bool(heard) or signal.SIGINT in signal.sigpending()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _pause(ids: Mapping[str, UUID], client: SyncPrefectClient) -> bool:
    registry.pause(client, ids)
    return True


def _end_children(spared: set[psutil.Process]) -> None:
    """End the flow runs that the runner could not cancel, because its server was away."""
    children = [child for child in psutil.Process().children() if child not in spared]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for child in children:
            with contextlib.suppress(psutil.Error):
                end(child)
        children = psutil.wait_procs(children, timeout=20)[1]
