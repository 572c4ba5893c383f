"""Connecting to the server that has the work pools, and making a pool ready for `--on`."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator

from prefect import get_client
from prefect.exceptions import ObjectNotFound

from benchseal import __version__
from benchseal.config import shell
from benchseal.deployments import catalogue, launch
from benchseal.errors import InputError, suggest
from benchseal.remote.transfer import require_answer
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store
from benchseal.tasks.remote import REMOTE_FLOW, has_worker

_NO_SERVER = (
    "Work pools need a Prefect server. Set PREFECT_API_URL. For a machine that reaches none, "
    "use `benchseal pack`."
)


@contextlib.contextmanager
def pools_server() -> Iterator[None]:
    """Connect to the configured server, or to a running `serve`. Inside, SIGTERM acts as Ctrl-C.

    A terminal that closes only ends this process, so that the remote run goes on.
    """
    if not (launch.configured_api() or launch.find_running_serve(None)):
        raise InputError(_NO_SERVER)
    with contextlib.ExitStack() as stack:
        hangup = signal.getsignal(signal.SIGHUP) if sys.platform != "win32" else None
        stack.enter_context(launch.prefect_api())
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != hangup:
            signal.signal(signal.SIGHUP, hangup)
        yield


def worker_variables() -> dict[str, str]:
    """Check that a worker could reach its server, and return the variables that it needs for a `serve`."""
    url = launch.configured_api()
    if (credentials := launch.find_running_serve(url)) and (profile := launch.find_profile(credentials)):
        return {"PREFECT_API_URL": credentials.api_url, "PREFECT_PROFILES_PATH": str(profile)}
    if not url:
        raise InputError(_NO_SERVER)
    launch.require_reachable(url)
    return {}


def prepare_pool(name: str) -> None:
    """Check that a work pool can take a run now, and deploy the flow on it if that is yet to be done."""
    with get_client(sync_client=True) as client:
        start = "on the machine that should measure, run: " + shell.display(["benchseal", "worker", name])
        pools = {each.name: each for each in client.read_work_pools()}
        if (pool := pools.get(name)) is None:
            advice = suggest(name, pools) if pools else "it has none"
            raise InputError(
                f"The Prefect server has no work pool {name!r}; {advice.rstrip('.')}\nTo make it, {start}"
            )
        if pool.is_paused:
            raise InputError(f"The work pool {name} is paused. Resume it in the UI, or name another.")
        if not has_worker(client, pool):
            raise InputError(f"The work pool {name} has no worker. To start one, {start}")
        with contextlib.suppress(ObjectNotFound):
            stored = client.read_deployment_by_name(f"{REMOTE_FLOW}/{name}")
            if (stored.version, stored.work_pool_name) == (__version__, name):
                return
    definition = catalogue.remote_definition(name, is_process_pool=pool.type == "process")
    catalogue.build_deployment(definition).apply(_sync=True)  # type: ignore[call-arg]


def shared_store(given: str | None) -> Store:
    """Open the store to send through: as for any run, unless only `deploy --store` has named one."""
    if not (given or os.environ.get("BENCHSEAL_STORE")):
        with get_client(sync_client=True) as client, contextlib.suppress(ObjectNotFound):
            deployed = str(client.read_deployment_by_name("campaign/default").parameters.get("store"))
            given = deployed if deployed.startswith("s3://") else None
    require_answer(store := open_store(given))
    return store
