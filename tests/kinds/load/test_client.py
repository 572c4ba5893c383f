"""The real client against a scripted server. Only times that no machine could shorten are asserted."""

import contextlib
import dataclasses
import os
import signal
import ssl
import subprocess
import sys
import threading

import psutil
import pytest
from scripted_llm import running
from support import alive, posix_only, tool, wait_until

from benchseal.core import load_metrics
from benchseal.core.load_metrics import due_times
from benchseal.errors import OperationError
from benchseal.kinds.load.client import LoadClient, Server
from benchseal.kinds.load.messages import describe_unusable
from benchseal.kinds.load.workload import Workload, make_prompts

BASE = Workload(concurrency=2, requests=4, input_tokens=12, output_tokens=4, max_lag=60)


@pytest.fixture(scope="module")
def client():
    with contextlib.closing(LoadClient()) as each:
        yield each


def send(client, server, timeout=60, **changes):
    workload = dataclasses.replace(BASE, **changes)
    server = server if isinstance(server, Server) else Server(server.url)
    return client.send(
        server, workload, make_prompts(workload, 1, ""), due_times(workload, 1), timeout
    ).requests


def fault(requests, **changes):
    with pytest.raises(load_metrics.UnusableError) as raised:
        load_metrics.figures(requests, dataclasses.replace(BASE, **changes), ["ttft"])
    return raised.value.status, describe_unusable(raised.value.reason)


@pytest.mark.parametrize(
    ("api", "base", "path"),
    [
        ("openai-chat", "", "/v1/chat/completions"),
        ("openai-completions", "/llm/v1/", "/llm/v1/completions"),
        ("openai-chat", "/v3", "/v3/chat/completions"),
        ("openai-chat", "/v1beta/openai/", "/v1beta/openai/chat/completions"),
    ],
)
def test_both_apis_are_asked_and_read(client, api, base, path):
    with running(ttft=0.03, cached=5, key="sesame") as server:
        requests = send(client, Server(server.url + base, "m", "sesame"), api=api, body={"top_k": 1})
    assert {each["line"] for each in server.seen} == {f"POST {path} HTTP/1.1"}
    body = server.seen[0]["body"]
    assert [body[key] for key in ("model", "max_tokens", "temperature", "top_k")] == ["m", 4, 0, 1]
    assert body["stream"] is body["ignore_eos"] is body["stream_options"]["include_usage"] is True
    assert [(each.input_tokens, each.output_tokens, each.cached_tokens) for each in requests] == [
        (12, 4, 5)
    ] * 4
    assert min(map(load_metrics.ttft, requests)) >= 0.03  # the empty chunk came at once
    assert len({each.reply_sha256 for each in requests}) == 4


def test_a_fixed_concurrency_is_never_exceeded(client):
    with running(ttft=0.01) as server:
        requests = send(client, server, requests=9, concurrency=3)
    under_way = [sum(other.sent <= each.sent < other.last for other in requests) for each in requests]
    assert (len(server.seen), max(under_way), [each.due for each in requests[:3]]) == (9, 3, [0, 0, 0])


def test_at_a_fixed_rate_a_queue_counts_from_when_each_was_due(client):
    with running(ttft=0.04, slots=1) as server:
        requests = send(client, server, concurrency=None, rate=1000, requests=5)
    planned = due_times(dataclasses.replace(BASE, rate=1000, requests=5), 1)
    assert [each.due for each in requests] == pytest.approx(planned, abs=2e-6)
    assert all(each.sent >= each.due for each in requests)
    assert max(map(load_metrics.ttft, requests)) >= 5 * 0.04 - 0.004


@posix_only
@pytest.mark.parametrize(
    ("shape", "after"),
    [({"concurrency": None, "rate": 20}, 1), ({"concurrency": 4}, 4)],
    ids=["send", "read"],
)
def test_a_client_that_lags_fails_the_trial(client, shape, after):
    class HoldingUp(list):
        def append(self, request):
            super().append(request)
            if len(self) == after:
                os.kill(client._process.pid, signal.SIGSTOP)
                threading.Timer(0.5, os.kill, (client._process.pid, signal.SIGCONT)).start()

    with running(ttft=0.02) as server:
        server.seen = HoldingUp()
        requests = send(client, server, **shape)
    status, message = fault(requests, max_lag=0.01)
    assert (status, "client lagged" in message) == ("client-lagged", True)
    assert max(each.lag for each in requests) > 0.4


@pytest.mark.parametrize(
    ("kind", "status", "complaint"),
    [
        ("status", "request-failed", "HTTP status 503: overloaded"),
        ("cut", "request-failed", "cut off after 1 chunks"),
        ("error", "request-failed", "out of memory"),
        ("abort", "request-failed", "'abort'"),
        ("no-usage", "request-failed", "include_usage"),
        ("stall", "timeout", "no text for 0.2 s"),
    ],
)
def test_one_bad_stream_fails_the_trial(client, kind, status, complaint):
    with running(fault=kind, fault_after=0 if kind == "stall" else 3) as server:
        found = fault(send(client, server, stall=0.2 if kind == "stall" else 60))
    assert (found[0], complaint in found[1]) == (status, True), found


def test_an_error_quotes_neither_the_key_nor_the_prompt(client):
    with running(key="right") as server:
        assert fault(send(client, Server(server.url, key="wr0ng")))[1].endswith("bad key: Bearer ***")
    with running(fault="echo") as server:
        (request,) = send(client, server, requests=1, concurrency=1)
    prompt = server.seen[0]["body"]["messages"][0]["content"]
    assert "cannot take" in request.error
    assert prompt[:12] not in request.error


def test_a_server_that_has_gone_fails_the_trial(client):
    with running() as server:
        pass
    assert "could not connect" in fault(send(client, server))[1]


def test_https_is_verified(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([tool("openssl"), *options.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with running(tls=context) as server:
        secure = Server(server.url.replace("http", "https"))
        with contextlib.closing(LoadClient()) as wary:
            assert "certificate verify failed" in fault(send(wary, secure))[1]
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with contextlib.closing(LoadClient()) as trusting:
            assert [each.output_tokens for each in send(trusting, secure)] == [4] * 4


def test_a_timeout_or_a_kill_costs_one_trial(client):
    with running(fault="stall") as server:
        with pytest.raises(TimeoutError):
            send(client, server, timeout=0.2)
        server.script["fault"] = None
        assert len(send(client, server)) == 4
        client._process.kill()
        with pytest.raises(OperationError, match="load client ended"):
            send(client, server)
        assert len(send(client, server)) == 4


def test_the_client_does_not_outlive_a_killed_parent():
    code = """
import sys
from benchseal.kinds.load.client import LoadClient, Server
from benchseal.kinds.load.workload import Workload, make_prompts
load = Workload(concurrency=1, requests=1, input_tokens=8, output_tokens=4, stall=200)
LoadClient().send(Server(sys.argv[1]), load, make_prompts(load, 1, ""), None, 200)
"""
    with (
        running(fault="stall") as server,
        subprocess.Popen([sys.executable, "-c", code, server.url]) as parent,
    ):
        wait_until(lambda: server.seen)
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()
        wait_until(lambda: not alive(child.pid))
