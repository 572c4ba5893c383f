"""Only its owner may use a server that benchseal started, with default settings."""

import base64
import contextlib
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import campaigns
import httpx
import psutil
import pytest
from browser import chromium
from prefect import settings
from prefect_server import (
    PREFECT,
    artifacts,
    background,
    client_of,
    ended,
    family,
    http_client,
    link,
    newest,
    poll,
)
from support import BENCHSEAL, cli, cli_json, linux_only, posix_only, tool
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from benchseal.deployments import access, launch
from benchseal.deployments.credentials import new_credentials, profile_path, read_profile, write_profile
from benchseal.deployments.server import embedded_server
from benchseal.errors import OperationError
from benchseal.process import free_port
from benchseal.tasks.privacy import make_home_private

SOCKETS = ["events/in", "events/out", "logs/out", "task_runs/subscriptions/scheduled"]
SOCKETS.append("work_pools/any/workers/connect")
SAVE_ENVIRONMENT = "open('environment', 'w').write(repr(dict(os.environ)))"


@contextlib.contextmanager
def other_site(port=0):
    """Somebody else's server on loopback. It answers 200 to everything, and keeps the requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(f"{self.requestline}\n{self.headers}")
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<p>Another site</p>")

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield SimpleNamespace(
                url=f"http://127.0.0.1:{site.server_port}", port=site.server_port, requests=requests
            )
        finally:
            site.shutdown()


@contextlib.contextmanager
def running_serve(folder, home):
    """`benchseal serve` with default settings, under a umask that hides nothing."""
    port, log = free_port(), folder / "serve.out"
    argv = [*BENCHSEAL, "serve", "--port", port]
    with background(argv, log, env={"PREFECT_HOME": str(home)}, cwd=folder, umask=0) as process:
        poll(lambda: process.poll() is not None or log.read_text("utf-8").endswith("everything.\n"))
        assert process.poll() is None
        credentials = read_profile(profile_path(home, port))
        yield SimpleNamespace(
            process=process,
            said=log.read_text("utf-8"),
            port=port,
            url=credentials.url,
            credentials=credentials,
            folder=folder,
            home=home,
        )


def after_the_printed_step(serve, *argv):
    """The shell command for `argv` in a new terminal where the user has pasted the `export` line."""
    step = next(line for line in serve.said.splitlines() if line.strip().startswith("export "))
    return ["sh", "-c", f"{step}; exec {shlex.join(argv)}"]


@pytest.fixture(scope="module")
def serve():
    """A `serve` that has run one campaign. Its home existed already, in a folder that anyone may enter."""
    with tempfile.TemporaryDirectory() as name:
        folder, home = Path(name), Path(name, "home")
        (home / "storage").mkdir(parents=True)
        (home / "prefect.db").touch()
        for path in (folder, home, home / "storage", home / "prefect.db"):
            path.chmod(0o755)
        campaigns.write(folder)
        (folder / "do-pilot").write_text(SAVE_ENVIRONMENT)
        with running_serve(folder, home) as serve:
            started = after_the_printed_step(serve, *PREFECT, "deployment", "run", "campaign/default")
            subprocess.run(started, check=True, capture_output=True)
            with client_of(serve.credentials.api_url, home, serve.credentials.password) as client:
                serve.flow_run = newest(client).id
                assert ended(client, serve.flow_run).is_completed()
                serve.report = serve.url + link(artifacts(client, serve.flow_run)["tiny-report"])
            yield serve


def variables(serve):
    with http_client(serve.credentials) as http:
        return {each["name"] for each in http.post("/api/variables/filter").json()}


def secret_of(serve):
    return serve.credentials.password.partition(":")[2]


@pytest.mark.parametrize("password", [None, ("benchseal", "guess")])
def test_every_route_of_the_api_needs_the_password(server, password):
    paths = server.http.get("/openapi.json").json()["paths"]
    assert len(paths) > 100
    with httpx.Client(base_url=server.api_url, auth=password, timeout=60) as stranger:
        answered = {
            path
            for path, methods in paths.items()
            for method in methods
            if stranger.request(method, re.sub("{.*?}", "x", path)).status_code != 401
        }
        assert stranger.post(server.url + access.NEW_CODE_ROUTE).status_code == 401
        assert stranger.post(server.url + access.SIGN_IN_ROUTE).status_code == 401
    assert answered == {"/health", "/ready"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "page.example:4200"}, 403),
        ({"Host": "127.0.0.1.page.example"}, 403),
        ({"Host": "["}, 403),
        ({"Origin": "http://page.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9999", "Origin": "http://localhost:9999"}, 200),  # an SSH tunnel
        ({"Host": "[::1]:9999"}, 200),
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_the_password(server, headers, status):
    assert server.http.post("/api/flows/count", headers=headers).status_code == status
    assert server.http.get("/ui-settings", headers=headers).status_code == status


@pytest.mark.parametrize("path", SOCKETS)
def test_websockets_need_the_password_and_the_servers_own_origin(server, path):
    address = f"{server.api_url}/{path}".replace("http", "ws", 1)

    def greet(token, **options):
        with connect(address, subprotocols=["prefect"], open_timeout=60, **options) as websocket:
            websocket.send(json.dumps({"type": "auth", "token": token}))
            return json.loads(websocket.recv(60))["type"]

    assert greet(server.password) == "auth_success"
    for token in (None, "benchseal:guess"):
        with pytest.raises(ConnectionClosed):
            greet(token)
    with pytest.raises(InvalidStatus):
        greet(server.password, origin="http://page.example")
    with pytest.raises(InvalidStatus):
        connect(address, open_timeout=60)


def test_a_code_works_once_for_its_purpose_until_it_expires():
    codes = access.SingleUseCodes()
    code = codes.issue("/a", 600)
    assert [codes.redeem(purpose, code) for purpose in ("/b", "/a", "/a")] == [False, True, False]
    assert not codes.redeem("/a", codes.issue("/a", 0))


@pytest.mark.slow
@linux_only
def test_the_link_opens_the_ui_and_reports_once_and_other_sites_gain_nothing(serve):
    printed = re.search(r"Prefect UI: (\S+)", serve.said)[1]
    with chromium() as browser, other_site() as site:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith((serve.url, site.url)), lambda route: route.abort())
        for _ in range(2):  # the second time, the link is used but the browser is signed in
            page.goto(printed, wait_until="commit")
            page.get_by_role("link", name="Deployments").first.click()
            page.get_by_text("nightly-evidence").first.wait_for()
        page.goto(serve.report.replace("report.html", "result.json"), wait_until="commit")
        page.get_by_text("run_id").wait_for()
        page.goto(serve.report, wait_until="commit")
        page.get_by_text("faster").first.wait_for()
        assert httpx.get(page.url).status_code == 401  # the ticket in the address is used up
        page.reload(wait_until="commit")
        page.get_by_text("faster").first.wait_for()

        page.goto(site.url)
        with page.expect_response("**/variables/") as posted:
            page.evaluate(
                "url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include',"
                " body: new Blob([JSON.stringify({name: 'planted', value: 1})])}).catch(() => {})",
                f"{serve.url}/api/variables/",
            )
        assert posted.value.status == 403
        assert "planted" not in variables(serve)
        assert page.evaluate("localStorage.length") == 0
        assert not re.search("(?im)^(cookie|authorization):", "".join(site.requests))
        assert httpx.get(f"{serve.url}/v2/").headers["x-frame-options"] == "DENY"

        second = browser.new_page()
        second.set_default_timeout(120_000)
        second.goto(serve.report)
        second.get_by_text("This browser is not signed in").wait_for()
        second.goto(printed)
        second.get_by_text("This link has been used").wait_for()
        fresh = cli("serve", "--link", env={"PREFECT_HOME": str(serve.home)}).stdout.strip()
        second.goto(fresh, wait_until="commit")
        second.get_by_role("link", name="Deployments").first.wait_for()


@pytest.mark.slow
@linux_only
def test_another_user_can_neither_use_the_server_nor_read_its_files(serve):
    if os.geteuid() != 0:
        pytest.skip("only root can act as another user")

    def as_nobody(*argv):
        other = {"user": "nobody", "group": 65534, "extra_groups": [], "cwd": "/"}
        return subprocess.run(argv, capture_output=True, text=True, **other).stdout

    curl = [tool("curl"), "--silent", "--noproxy", "*", "--output", os.devnull, "--write-out", "%{http_code}"]
    assert as_nobody(*curl, f"{serve.url}/api/health") == "200"
    body = json.dumps({"name": "by_nobody", "value": 1})
    assert as_nobody(*curl, "--data", body, f"{serve.url}/api/variables/") == "401"
    assert as_nobody(*curl, serve.report) == as_nobody(*curl, f"{serve.report}?new-ticket") == "401"
    assert "by_nobody" not in variables(serve)
    assert list((serve.home / "storage").iterdir())
    assert as_nobody("find", serve.home, "-readable").split() == [str(serve.home)]


@pytest.mark.slow
@linux_only
def test_the_password_is_in_its_file_alone(serve):
    forms = [secret_of(serve).encode(), base64.b64encode(serve.credentials.password.encode())]
    assert "PREFECT__FLOW_RUN_ID" in (serve.folder / "environment").read_text()
    files = [path for path in serve.folder.rglob("*") if path.is_file()]
    assert {"prefect.db", "serve.out", "benchseal-server.log", "result.json"} <= {path.name for path in files}
    holders = [path for path in files if any(form in path.read_bytes() for form in forms)]
    assert holders == [profile_path(serve.home, serve.port)]
    for pid in family(serve.process):
        with contextlib.suppress(psutil.NoSuchProcess):
            assert secret_of(serve) not in " ".join(psutil.Process(pid).cmdline())


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("host", [None, "localhost"])
def test_run_finds_the_owners_serve_with_or_without_its_address(serve, tmp_path, host):
    env = {"PREFECT_HOME": str(serve.home)}
    if host:
        env["PREFECT_API_URL"] = f"http://{host}:{serve.port}/api"
    (campaigns.write(tmp_path).parent / "do-pilot").write_text(SAVE_ENVIRONMENT)
    done = cli("run", "--json", "-v", cwd=tmp_path, env=env)
    assert "Starting a Prefect server" not in done.stderr
    assert secret_of(serve) not in (tmp_path / "environment").read_text()
    with client_of(serve.credentials.api_url, serve.home, serve.credentials.password) as client:
        assert newest(client).name == f"tiny {json.loads(done.stdout)['run_id']}"


@pytest.mark.slow
@linux_only
def test_deploy_and_a_worker_use_the_owners_serve_and_commands_get_no_password(serve, tmp_path):
    env = {"PREFECT_HOME": str(serve.home), "PREFECT_API_URL": serve.credentials.api_url}
    assert cli_json("deploy", "lab", env=env)["pools"] == ["lab"]
    (campaigns.write(tmp_path).parent / "do-pilot").write_text(SAVE_ENVIRONMENT)
    worker = after_the_printed_step(serve, *PREFECT, "worker", "start", "--pool", "lab", "--run-once")
    with client_of(serve.credentials.api_url, serve.home, serve.credentials.password) as client:
        # A deployment of its own, or `serve` would take the run before the worker does.
        model = client.read_deployment_by_name("campaign/default")
        deployment = client.create_deployment(
            model.flow_id,
            "for-the-worker",
            entrypoint=model.entrypoint,
            work_pool_name="lab",
            job_variables=model.job_variables,
        )
        flow_run = client.create_flow_run_from_deployment(deployment).id
        with background(worker, tmp_path / "worker.out", env={}, cwd=tmp_path):
            assert ended(client, flow_run).is_completed()
    assert secret_of(serve) not in (tmp_path / "environment").read_text()


@pytest.mark.slow
@linux_only
def test_the_server_that_run_starts_is_closed_too(tmp_path):
    (campaigns.write(tmp_path).parent / "hang-pilot").touch()
    env = {"PREFECT_HOME": str(tmp_path / "home")}
    with background([*BENCHSEAL, "run"], tmp_path / "out", env=env, cwd=tmp_path, umask=0) as run:
        poll((tmp_path / "pid").exists)
        processes = psutil.Process(run.pid).children(recursive=True)
        [port] = [c.laddr.port for each in processes for c in each.net_connections() if c.status == "LISTEN"]
        address = f"http://127.0.0.1:{port}/api/flows/count"
        assert httpx.post(address).status_code == 401
        assert httpx.post(address, headers={"Host": "page.example"}).status_code == 403
        assert "PREFECT_API_AUTH_STRING" not in psutil.Process(int((tmp_path / "pid").read_text())).environ()
    assert (tmp_path / "home").stat().st_mode & 0o777 == 0o700


@pytest.mark.slow
@linux_only
def test_serve_keeps_the_port_of_a_server_that_died_and_withdraws_its_password(tmp_path):
    with running_serve(tmp_path, tmp_path / "home") as serve:

        def listens(process):
            return any(c.status == "LISTEN" and c.laddr.port == serve.port for c in process.net_connections())

        parent = psutil.Process(serve.process.pid)
        [server] = filter(listens, parent.children(recursive=True))
        server.kill()
        poll(lambda: listens(parent))
        with pytest.raises(OSError, match="in use"):
            socket.create_server(("127.0.0.1", serve.port))
        serve.process.send_signal(signal.SIGTERM)
        serve.process.wait()
    assert str(serve.port) not in profile_path(serve.home, serve.port).read_text("utf-8")
    assert secret_of(serve) not in profile_path(serve.home, serve.port).read_text("utf-8")


def test_a_program_on_the_port_of_a_killed_serve_is_not_taken_for_it(tmp_path):
    with other_site() as site:
        stale, path = new_credentials(site.url), profile_path(tmp_path, site.port)
        write_profile(path, stale)
        exported = {
            settings.PREFECT_HOME: tmp_path,
            settings.PREFECT_PROFILES_PATH: path,
            settings.PREFECT_API_URL: stale.api_url,
            settings.PREFECT_API_AUTH_STRING: stale.password,
        }
        with settings.temporary_settings(exported):
            assert launch.configured_api() is None
            assert launch.find_running_serve(None) is None
            assert launch.find_running_serve(stale.api_url) is None
        refused = cli("serve", "--link", env={"PREFECT_PROFILES_PATH": str(path)}, expect=3)
    assert "No `benchseal serve` of yours is running" in refused.stderr
    assert {each.partition("?")[0] for each in site.requests} == {"GET /benchseal/identity"}
    assert not re.search(f"(?i)authorization|{stale.identity_key}", "".join(site.requests))


def test_a_program_that_takes_the_port_while_the_server_starts_is_told_nothing(tmp_path):
    port, sites = free_port(), []
    with contextlib.ExitStack() as stack:

        def take_the_port():
            poll(lambda: any(str(port) in each.cmdline() for each in descendants()))
            sites.append(stack.enter_context(other_site(port)))

        def descendants():
            return [each for each in psutil.Process().children(recursive=True) if each.status() != "zombie"]

        threading.Thread(target=take_the_port, daemon=True).start()
        with pytest.raises(OperationError, match="Another program took port"):
            stack.enter_context(embedded_server(tmp_path, port=port, recording_only=True))
    assert "authorization" not in "".join(sites[0].requests).lower()


@posix_only
def test_an_existing_home_closes_prefects_files_and_leaves_the_rest(tmp_path):
    (tmp_path / "storage").mkdir()
    for name in ("prefect.db", "prefect.db-wal", "notes.txt"):
        (tmp_path / name).touch()
    for path in (tmp_path, *tmp_path.iterdir()):
        path.chmod(0o777 if path.is_dir() else 0o644)
    make_home_private(tmp_path)
    modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()}
    assert modes == {"storage": 0o700, "prefect.db": 0o600, "prefect.db-wal": 0o600, "notes.txt": 0o644}
    assert tmp_path.stat().st_mode & 0o777 == 0o755
    with pytest.raises(OperationError, match="Set PREFECT_HOME"):
        make_home_private(tmp_path / "notes.txt" / "home")
