"""Running the deployments in this process's own runner, until it is told to stop."""

import asyncio
import contextlib
import functools
import signal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from uuid import UUID

import psutil
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, get_current_settings, temporary_settings

from benchseal.deployments import orphans, registry
from benchseal.deployments.catalogue import Definition
from benchseal.deployments.launch import configured_api, connected_to, refusals, require_reachable
from benchseal.deployments.server import LOOPBACK, embedded_server, is_loopback
from benchseal.errors import InputError, OperationError
from benchseal.process.signals import gentle_signals
from benchseal.records import Record
from benchseal.tasks import delivery

_POLL_SECONDS = 3
_STOP_SECONDS = 45  # for flow runs to settle their ledgers and seal
_RETRIES = 8  # about eight minutes: a runner that gives up on the server takes its flow runs with it


class Serving(Record):
    api_url: str
    ui_url: str | None
    deployments: list[str]
    needs_password: bool
    kept: list[str]  # where a change in the UI stands against the flags
    crashed: int  # flow runs that were found to have lost their process


def serve(
    wanted: Sequence[Definition], host: str | None, port: int | None, ready: Callable[[Serving], None]
) -> None:
    """Register and run deployments until Ctrl-C or SIGTERM. Nothing that was started outlives the call."""
    settings, url = get_current_settings(), configured_api()
    password = settings.server.api.auth_string
    user, _, secret = (password.get_secret_value() if password else "").partition(":")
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
        stack.enter_context(gentle_signals())
        stack.enter_context(refusals())
        if theirs := url:
            require_reachable(url)
            ui_url = settings.ui_url
        else:
            server = stack.enter_context(
                embedded_server(settings.home, host=host or LOOPBACK, port=port or 4200)
            )
            url, ui_url = stack.enter_context(connected_to(server)), server.url
        stack.enter_context(temporary_settings(set_defaults={PREFECT_CLIENT_MAX_RETRIES: _RETRIES}))
        stack.callback(_end_children, set(psutil.Process().children()))
        with get_client(sync_client=True) as client:
            registered = registry.register(client, wanted)
            crashed = orphans.settle(client, () if theirs else registered.ids.values())
        serving = Serving(
            api_url=url,
            ui_url=ui_url,
            deployments=list(registered.ids),
            needs_password=get_current_settings().api.auth_string is not None,
            kept=registered.kept,
            crashed=crashed,
        )
        asyncio.run(_run(registered.ids, lambda: ready(serving)))


class _Registered(RunnerDeployment):
    """A runner applies each deployment that it is given, which would undo what `registry` has kept."""

    id: UUID

    async def aapply(self, *_: object, **__: object) -> UUID:
        return self.id


async def _run(ids: Mapping[str, UUID], ready: Callable[[], None]) -> None:
    runner = Runner(name="benchseal", query_seconds=_POLL_SECONDS, pause_on_shutdown=False)
    for name, each in ids.items():
        await runner.aadd_deployment(_Registered(name=name.partition("/")[2], id=each))
    running = asyncio.create_task(runner.start())
    while not (runner.started or running.done()):
        await asyncio.sleep(0.02)
    with _stop_requests() as asked:
        if not running.done():
            ready()
        while not (asked() or running.done()):
            await asyncio.sleep(0.25)
    if running.done():
        raise OperationError(f"Prefect's runner stopped: {running.exception()!r}. Is its server still up?")
    line = delivery.Line()
    if line.attempt(functools.partial(_pause, ids)) or line.refusal is not None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                await runner.astop()
                await running


@contextlib.contextmanager
def _stop_requests() -> Iterator[Callable[[], bool]]:
    """Whether a signal has asked for a stop. Later ones are ignored, so that the stop is always finished."""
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
    """The flow runs that the runner could not cancel, because its server was away."""
    children = [child for child in psutil.Process().children() if child not in spared]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for child in children:
            with contextlib.suppress(psutil.Error):
                end(child)
        children = psutil.wait_procs(children, timeout=20)[1]
