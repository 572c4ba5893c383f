"""One real Prefect server, with its UI, for a whole test session.

    from prefect_server import api, server  # noqa: F401

`server` gives `.url`, `.api_url`, `.password`, `.http` (an httpx client with the password) and `.env` (for
a subprocess). `api` also points this process's flows at it, and gives a synchronous Prefect client.
"""

import atexit
import base64
import contextlib
import functools
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
from support import alive, cli

PREFECT = [sys.executable, "-m", "prefect"]
_PASSWORDS = {}  # of the shared server, by its home


@functools.cache  # a fixture that several files import is set up once for each of them
def shared():
    from benchseal.deployments.server import embedded_server

    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="benchseal-prefect-")))
    started = stack.enter_context(embedded_server(home))
    password = started.credentials.password
    env = {
        "PREFECT_API_URL": started.api_url,
        "PREFECT_API_AUTH_STRING": password,
        "PREFECT_HOME": str(home),
        "PREFECT_CLI_PROMPT": "false",
    }
    http = stack.enter_context(http_client(started.credentials))
    _PASSWORDS[home] = password
    return SimpleNamespace(
        url=started.url, api_url=started.api_url, home=home, env=env, password=password, http=http
    )


def http_client(credentials):
    """An httpx client that has a server's address and password."""
    return httpx.Client(base_url=credentials.url, auth=tuple(credentials.password.split(":", 1)), timeout=120)


def sign_in(page, server):
    """Open the shared server's UI in a Playwright page, through a new link from `benchseal serve --link`."""
    page.goto(cli("serve", "--link", env=server.env).stdout.strip(), wait_until="commit")
    page.get_by_role("link", name="Deployments").first.wait_for(timeout=120_000)


@pytest.fixture
def server():
    return shared()


@contextlib.contextmanager
def client_of(api_url, home, password=None):
    from prefect import get_client, settings

    from benchseal.tasks import delivery

    updates = {
        settings.PREFECT_API_URL: api_url,
        settings.PREFECT_API_AUTH_STRING: password or _PASSWORDS.get(home),
        settings.PREFECT_HOME: home,
        settings.PREFECT_LOCAL_STORAGE_PATH: home / "storage",
    }
    with settings.temporary_settings(updates), get_client(sync_client=True) as client:
        try:
            yield client
        finally:
            delivery.drain()


@pytest.fixture
def api():
    with client_of(shared().api_url, shared().home) as client:
        yield client


def newest(client, place=0):
    """The flow run that was due last, or an earlier one. Another test's schedule may have left later ones."""
    from prefect.client.schemas.filters import FlowRunFilter

    due = FlowRunFilter(expected_start_time={"before_": datetime.now(UTC)})
    return client.read_flow_runs(flow_run_filter=due, sort="EXPECTED_START_TIME_DESC", limit=place + 1)[place]


def submit(client, flow, defaults=None, **typed):
    """Make a flow run as a form does, of a new deployment with these defaults, and return its id."""
    deployment = client.create_deployment(
        client.create_flow(flow), uuid.uuid4().hex, entrypoint="never.loaded", parameters=defaults
    )
    return client.create_flow_run_from_deployment(deployment, parameters=typed).id


def execute(client, flow, flow_run_id):
    """Do a worker's part in this process, and return the state that the flow run is left in."""
    from prefect.exceptions import Pause
    from prefect.flow_engine import run_flow

    with contextlib.suppress(Pause):
        run_flow(flow, flow_run=client.read_flow_run(flow_run_id), return_type="state")
    return client.read_flow_run(flow_run_id).state


def press_retry(client, flow, flow_run_id):
    """Do what the UI's button and a worker do between them."""
    from prefect.states import Scheduled

    client.set_flow_run_state(flow_run_id, Scheduled(name="AwaitingRetry"), force=True)
    return execute(client, flow, flow_run_id)


def task_runs(client, flow_run_id):
    """A flow run's task runs, in the order in which they started, once this process's have arrived."""
    from benchseal.tasks import delivery

    delivery.drain()
    query = {"flow_runs": {"id": {"any_": [str(flow_run_id)]}}, "sort": "EXPECTED_START_TIME_ASC"}
    return client.request("POST", "/task_runs/filter", json=query).json()


def artifacts(client, flow_run_id):
    """A flow run's artifacts by key, or by description where there is no key.

    No key may appear twice, and each must be of a type that the UI's graph can draw.
    """
    query = {"artifacts": {"flow_run_id": {"any_": [str(flow_run_id)]}}, "sort": "CREATED_DESC"}
    found = client.request("POST", "/artifacts/filter", json=query).json()
    keys = [each["key"] for each in found if each["key"]]
    assert len(keys) == len(set(keys)), keys
    assert {each["type"] for each in found} <= {"markdown", "progress", None}  # None is a state's data
    return {each["key"] or each["description"]: each for each in reversed(found)}


def link(artifact):
    """Where an artifact's first link leads."""
    return re.search(r"\]\((/reports/[^)]+)\)", artifact["data"])[1]


def picture(markdown):
    """The first SVG in an artifact's Markdown."""
    return base64.b64decode(re.search(r"base64,([^)]+)\)", markdown)[1]).decode()


def logs(client, flow_run_id):
    query = {"logs": {"flow_run_id": {"any_": [str(flow_run_id)]}}}
    return "\n".join(each["message"] for each in client.request("POST", "/logs/filter", json=query).json())


def prefect_cli(*arguments, env, cwd=None):
    done = subprocess.run(
        [*PREFECT, *map(str, arguments)],
        env={**os.environ, **env},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def poll(condition, seconds=200):
    """`wait_until`, at a pace that leaves the server some CPU."""
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(httpx.TransportError):
            if value := condition():
                return value
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.4)


def ended(client, flow_run_id):
    """A flow run's final state, once it has one."""
    return poll(lambda: (state := client.read_flow_run(flow_run_id).state).is_final() and state)


def family(process):
    return [process.pid, *(child.pid for child in psutil.Process(process.pid).children(recursive=True))]


def kill_all(process):
    """What a power cut does to a process that `background` started, and to all of its descendants."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for pid in family(process) if process.poll() is None else ():
            with contextlib.suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()
    process.wait()


def all_gone(pids):
    return poll(lambda: not any(map(alive, pids)), 60)


@contextlib.contextmanager
def background(argv, log, *, env, cwd=None, **options):
    """A process in a session of its own, with stdout in `log` and stderr beside it, shown on a failure."""
    with log.open("ab") as stdout, log.with_suffix(".err").open("ab") as stderr:
        process = subprocess.Popen(
            list(map(str, argv)),
            env={**os.environ, **env},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        kill_all(process)
        if "PYTEST_CURRENT_TEST" in os.environ or sys.exception():  # pytest shows it only on a failure
            print(f"--- {log.name}\n" + log.with_suffix(".err").read_text("utf-8", "replace")[-5000:])
