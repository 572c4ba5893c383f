"""Prefect Cloud's refusals. A relay on loopback gives them, and passes all else to a real server."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import campaigns
import httpx
import pytest
from prefect_server import artifacts, client_of, logs

from benchseal.cli import nightly, serve
from benchseal.errors import OperationError

# Prefect's own client looks for these words.
POOL = (403, "Your plan does not support hybrid or push work pools.")
DEPLOYMENTS = (403, "You have reached the maximum number of deployments for your workspace.")
REQUESTS = (429, "Too many requests.")


@pytest.fixture
def cloud(server):
    """`with cloud(pattern, answer)` refuses each request whose method, path and body match."""

    @contextlib.contextmanager
    def refusing(pattern, answer):
        from prefect import settings

        class Relay(BaseHTTPRequestHandler):
            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if re.match(pattern, f"{self.command} {self.path.removeprefix('/api')} {body.decode()}"):
                    status, content = answer[0], json.dumps({"detail": answer[1]}).encode()
                else:
                    reply = onward.request(self.command, self.path, content=body)
                    status, content = reply.status_code, reply.content
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = relay

            def log_message(self, *_):
                pass

        headers = {"Content-Type": "application/json"}
        with (
            httpx.Client(base_url=server.url, headers=headers, auth=server.http.auth, timeout=120) as onward,
            ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay,
        ):
            threading.Thread(target=relay.serve_forever, args=[0.05], daemon=True).start()
            with (
                settings.temporary_settings({settings.PREFECT_CLIENT_MAX_RETRIES: 0}),
                pytest.MonkeyPatch.context() as patch,
            ):
                # The relay carries no web socket, so events have nowhere to go.
                patch.setattr("prefect.events.utilities.should_emit_events", lambda: False)
                with client_of(f"http://127.0.0.1:{relay.server_port}/api", server.home) as client:
                    yield client
            relay.shutdown()

    return refusing


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "pattern", "answer", "advice"),
    [
        (lambda: serve.deploy("unsupported"), "POST /work_pools/ ", POOL, "Name a pool that exists"),
        (lambda: serve.deploy(phase_pool=("more",)), "POST /deployments/ ", DEPLOYMENTS, "Make room"),
        (serve.serve, "(POST|PATCH) /deployments/", DEPLOYMENTS, "a server of its own"),
        (serve.deploy, "POST /flows/count", REQUESTS, "Wait a minute"),
        (lambda: nightly.nightly(["a.toml"]), "POST /flow_runs/ ", (402, "Past due"), "account's plan"),
    ],
    ids=["pool", "deploy", "serve", "requests", "nightly"],
)
def test_a_refusal_is_given_in_the_servers_words_with_a_way_round(cloud, command, pattern, answer, advice):
    with cloud(pattern, answer), pytest.raises(OperationError, match=advice) as caught:
        command()
    assert f"refused: {answer[1].rstrip('.')} ({answer[0]})." in str(caught.value)


def test_a_refused_flow_run_costs_nothing(cloud, tmp_path):
    from benchseal.deployments.launch import drive_in_flow

    job = campaigns.start(campaigns.write(tmp_path))
    with cloud("POST /flow_runs/ ", REQUESTS), pytest.raises(OperationError) as caught:
        drive_in_flow(job)
    assert "refused: Too many requests (429)." in str(caught.value)
    assert f"resume {job.run.id} --direct" in str(caught.value)
    assert job.run.ledger() == []


@pytest.mark.slow
def test_an_artifact_that_is_too_large_costs_no_other_and_another_server_gets_no_links(cloud, tmp_path):
    from prefect import flow

    from benchseal.store.folder import Store
    from benchseal.tasks import delivery, links
    from benchseal.tasks.artifacts import publish_markdown

    @flow
    def publishing():
        line = delivery.BestEffortClient()
        assert links.in_store(Store(tmp_path), "a/history.html", line) is None
        publish_markdown("large", "huge " * 100, "The first", line)
        publish_markdown("small", "fits", "The second", line)

    with cloud("POST /artifacts/ .*huge|GET /benchseal", (413, "Request too large")) as client:
        run = publishing(return_state=True).state_details.flow_run_id
        delivery.flush(30)
        shown = {key: each["data"] for key, each in artifacts(client, run).items()}
        assert (shown["small"], "too large" in shown["large"]) == ("fits", True)
        assert "large was refused: Request too large (413)" in logs(client, run)
        assert client.filter_flow_run_input(run, "benchseal", 9, set()) == []
