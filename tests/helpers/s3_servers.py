"""Real S3 servers on loopback. Each yields the environment that reaches it, with BUCKET made."""

import contextlib
import http.client
import os
import re
import secrets
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
from support import tool

from benchseal.process import Command, Service, free_port

BUCKET = "runs"


def client(env):
    return boto3.client(
        "s3",
        endpoint_url=env["AWS_ENDPOINT_URL"],
        aws_access_key_id=env["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=env["AWS_SECRET_ACCESS_KEY"],
        region_name=env["AWS_DEFAULT_REGION"],
    )


@contextlib.contextmanager
def _serving(folder, argv, port, ready, server_env):
    env = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "benchseal",
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(12),
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    log = folder / "s3.log"
    command = Command(argv, env={**os.environ, **server_env(env)}, stdout=log, stderr=log)
    with Service(command, env["AWS_ENDPOINT_URL"] + ready, 120, grace=0):
        client(env).create_bucket(Bucket=BUCKET)
        yield env


def moto(folder):
    port = free_port()
    argv = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    return _serving(folder, argv, port, "/moto-api/", lambda _: {})


def minio(folder):
    port = free_port()
    argv = [tool("minio"), "server", str(folder / "data"), "--address", f"127.0.0.1:{port}"]
    argv += ["--certs-dir", str(folder / "certs")]

    def server_env(env):
        quiet = dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        return quiet | {
            "MINIO_ROOT_USER": env["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": env["AWS_SECRET_ACCESS_KEY"],
        }

    return _serving(folder, argv, port, "/minio/health/cluster", server_env)


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        del self.headers["Expect"]
        self.server.seen.append((self.command, self.path))
        if refusal := self.server.quirk(self):
            status, headers = refusal[0], {"Retry-After": "0"}
            content = f"<Error><Code>{refusal[1]}</Code><Message>No</Message></Error>".encode()
            headers["Content-Length"] = str(len(content))
        else:
            with contextlib.closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
                upstream.request(self.command, self.path, body, dict(self.headers))
                answer = upstream.getresponse()
                status, headers, content = answer.status, dict(answer.getheaders()), answer.read()
            if self.server.bare_listings and b"<ListBucketResult" in content:
                content = re.sub(rb'<ETag>(?:"|&#34;|&quot;)([\w-]+)[^<]*', rb"<ETag>\1", content)
                headers["Content-Length"] = str(len(content))
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@contextlib.contextmanager
def imitation(endpoint):
    """Another service's habits, in front of moto, which checks no signatures.

    `quirk(request)` may change `request.headers`, or refuse by returning a status and an error code.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Relay) as relay:
        relay.upstream, relay.url = endpoint.removeprefix("http://"), f"http://127.0.0.1:{relay.server_port}"
        relay.quirk, relay.bare_listings, relay.seen = lambda request: None, False, []
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
