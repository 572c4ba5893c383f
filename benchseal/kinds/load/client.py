"""benchseal's side of the process that sends a load."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from benchseal.core.load_metrics import Request
from benchseal.errors import OperationError
from benchseal.kinds.load.workload import RequestPrompt, Workload, request_body
from benchseal.masking import MASK
from benchseal.process import _protocol
from benchseal.process.supervisor import WAITING_INTERVAL
from benchseal.schemas.requests import digest

_LONGEST_ERROR = 400
_QUOTATION = 16  # characters of a prompt, by which an error is known to quote it


class Server(NamedTuple):
    """Where a variant's requests go, and with which model and key."""

    url: str
    model: str | None = None
    key: str | None = None
    refuses: frozenset[str] = frozenset()  # the optional fields of a request that it has rejected


class SentBatch(NamedTuple):
    """One batch of requests that has ended. The records still hold their prompts and replies."""

    requests: list[Request]
    seconds: float
    model: str | None


class LoadClient:
    """Sends trial after trial through one process, which keeps off the `taken` CPUs if that leaves it any."""

    def __init__(self, taken: Collection[int] = ()) -> None:
        self._taken = taken
        self._process: subprocess.Popen[bytes] | None = None
        self._reader = ThreadPoolExecutor(1)

    def close(self) -> None:
        """End the process."""
        self._stop()
        self._reader.shutdown()

    def send(
        self,
        server: Server,
        workload: Workload,
        asked: Sequence[RequestPrompt],
        schedule: Sequence[float] | None,
        timeout: float,
        waiting: Callable[[], None] = lambda: None,
    ) -> SentBatch:
        """Send the requests, and return their records.

        Raises TimeoutError after `timeout` seconds, and calls `waiting` every few.
        """
        parts = urlsplit(server.url)
        order = {
            "host": parts.hostname,
            "port": parts.port or (443 if parts.scheme == "https" else 80),
            "tls": parts.scheme == "https",
            "messages": [_http_request(server, workload, each) for each in asked],
            "schedule": None if schedule is None else list(schedule),
            "concurrency": workload.concurrency,
            "stall": workload.stall,
            "seeks_overload": workload.attainment is not None,
            # A refusal costs nothing without limits, and at a fixed concurrency it hastens the next request.
            "may_be_refused": bool(workload.attainment or (workload.limits and workload.rate)),
        }
        try:
            found = self._exchange(order, timeout, waiting)
        except BaseException:
            self._stop()
            raise
        models = [each.pop("model", None) for each in found["requests"]]
        requests = [_request(*pair, server.key) for pair in zip(found["requests"], asked, strict=False)]
        model = next(filter(None, models), None)
        return SentBatch(requests, found["seconds"], model and _storable(model, server.key))

    def _exchange(self, order: object, timeout: float, waiting: Callable[[], None]) -> Any:
        """Write one order to the process, and wait for its answer."""
        deadline = time.monotonic() + timeout
        process = self._process = self._process or self._start()
        assert process.stdin is not None
        assert process.stdout is not None
        with contextlib.suppress(OSError):  # a dead client is reported by the read that follows
            _protocol.send(process.stdin.fileno(), order)
        reply = self._reader.submit(_protocol.receive, process.stdout.fileno())
        while (left := deadline - time.monotonic()) > 0:
            try:
                answer = reply.result(min(left, WAITING_INTERVAL))
            except TimeoutError:
                waiting()
                continue
            if answer is None:
                raise OperationError(
                    f"benchseal's load client ended with code {process.wait()}, so the trial's result is "
                    "unknown. Look for what killed it, such as the out-of-memory killer."
                )
            return answer
        raise TimeoutError

    def _start(self) -> "subprocess.Popen[bytes]":
        """Start the process, on the CPUs that the servers do not use."""
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("_client.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for benchseal, which then ends it
        )
        if sys.platform == "linux" and self._taken and (free := os.sched_getaffinity(0) - {*self._taken}):
            os.sched_setaffinity(process.pid, free)
        return process

    def _stop(self) -> None:
        """Kill the process, if it runs."""
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(OSError), process:
                process.kill()
                self._reader.submit(int).result()  # its read must end before the pipe is closed


def _http_request(server: Server, workload: Workload, question: RequestPrompt) -> str:
    """Write one HTTP request."""
    parts, content = urlsplit(server.url), request_body(workload, question, server.model, server.refuses)
    base = parts.path.rstrip("/") or "/v1"
    head = [
        f"POST {base}/{workload.route} HTTP/1.1",
        f"Host: {parts.netloc}",
        "User-Agent: benchseal",
        "Accept: text/event-stream",
        "Accept-Encoding: identity",
        "Connection: close",
        "Content-Type: application/json",
        f"Content-Length: {len(content)}",
        *([f"Authorization: Bearer {server.key}"] if server.key else []),
    ]
    return "\r\n".join([*head, "", content])


def _storable(text: str, key: str | None) -> str:
    """Mask the key, and replace half a surrogate pair, which JSON can spell and no file can hold."""
    return (text.replace(key, MASK) if key else text).encode("utf-8", "replace").decode()


def _request(found: dict[str, Any], question: RequestPrompt, key: str | None) -> Request:
    """Build a request's record, with its digests, and with an error that does not quote the prompt."""
    request, prompt = Request(**found), question.text
    request.prompt_sha256 = digest(prompt)
    request.reply_sha256 = None if request.fault else digest(request.reply or "")
    request.prompt, request.reply = _storable(prompt, key), _storable(request.reply or "", key)
    request.stopped = (request.stopped and request.output_tokens < question.output_tokens) or None
    request.wanted_tokens = question.output_tokens if request.fault else None
    if request.error:
        error = " ".join(_storable(request.error, key).split())[:_LONGEST_ERROR]
        starts = range(len(error) - _QUOTATION + 1)
        quoted = next((at for at in starts if error[at : at + _QUOTATION] in prompt), None)
        request.error = error if quoted is None else f"{error[:quoted]}…"
    return request
