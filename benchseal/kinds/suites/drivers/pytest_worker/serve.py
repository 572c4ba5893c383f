"""Answer a suite's requests with the pytest plugin of `benchseal pytest`.

Its arguments are the folder of that plugin's package, and then pytest's own.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import socket
import sys
import time
from collections.abc import Generator
from typing import Any

Message = dict[str, Any]
Steps = Generator[Message, Message, Message]  # yields the plugin's requests, and is sent its replies

_PACKAGE = "_benchseal_worker"
_SHORT_SURVEY, _LONG_SURVEY = 0.05, 0.5  # CPU seconds; the first is enough if the collector never runs
_PATIENCE = 10  # a test that waits gets so many times as long on the clock


class Session:
    """The plugin's channel. It stays inside a test for as long as that test is asked for."""

    def __init__(self, address: str) -> None:
        port, token = address.split()
        connection = socket.create_connection(("127.0.0.1", int(port)))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._incoming, self._send = connection.makefile("rb"), connection.sendall
        self._send(f"{token}\n".encode())
        self._reply: Message = {}
        self._inside: str | None = None
        self._faults: dict[str, Message | None] = {}  # of each test that has run to its end
        self._steps = self._serve()
        next(self._steps)

    def send(self, message: Message) -> None:
        """Take the plugin's reply."""
        self._reply = message

    def receive(self) -> Message | None:
        """Return the plugin's next request, or None when benchseal has no more."""
        try:
            return self._steps.send(self._reply)
        except StopIteration:
            return None

    def _serve(self) -> Generator[Message, Message, None]:
        listing = yield {}
        for request in map(json.loads, self._incoming):
            if "test" not in request:
                reply = listing
            else:
                measure = self._survey if request.get("survey") else self._slice
                reply = yield from measure(request["test"], request["iterations"])
            if reply.get("fault") == "skipped":
                reply = {"skipped": reply["error"]}
            self._send(f"{json.dumps(reply)}\n".encode())

    def _batch(self, test: str, calls: int) -> Steps:
        reply = yield {"do": "batch", "case": {"test": test}, "calls": calls}
        self._inside = None if "fault" in reply or reply.get("fixed") else test
        return {key: reply[key] for key in ("seconds", "calls", "fault", "error") if key in reply}

    def _leave(self) -> Generator[Message, Message, None]:
        """Let the test in hand go on to its assertions."""
        if self._inside is not None:
            reply = yield {"do": "leave"}
            self._faults[self._inside] = reply if "fault" in reply else None
            self._inside = None

    def _slice(self, test: str, calls: int) -> Steps:
        """Time a batch. A test first runs once to its end, and makes one untimed call on each entry."""
        while self._inside != test:
            yield from self._leave()
            if fault := self._faults.get(test):
                return fault
            reply = yield from self._batch(test, 1)
            if self._inside is None:  # it failed, or `pedantic` made the only calls that it allows
                return reply
            if test not in self._faults:
                yield from self._leave()
        return (yield from self._batch(test, calls))

    def _survey(self, test: str, calls: int) -> Steps:
        """Run batches for a while, and return how often each generation was collected, and at what cost."""
        if "fault" in (reply := (yield from self._slice(test, 1))):
            return reply
        generations = [{"count": 0, "seconds": 0.0} for _ in range(3)]

        def note(phase: str, info: dict[str, int]) -> None:
            total = generations[info["generation"]]
            total["count"] += phase == "stop"
            total["seconds"] += time.perf_counter() * (1 if phase == "stop" else -1)

        gc.callbacks.append(note)
        began, cpu, done, limit = time.perf_counter(), time.process_time(), 0, _SHORT_SURVEY
        while (
            self._inside and max(time.process_time() - cpu, (time.perf_counter() - began) / _PATIENCE) < limit
        ):
            done += (yield from self._batch(test, calls)).get("calls", 0)
            limit = _LONG_SURVEY if any(each["count"] for each in generations) else limit
        gc.callbacks.remove(note)
        return {"iterations": done, "seconds": time.perf_counter() - began, "collections": generations}


def main(folder: str, arguments: list[str]) -> None:
    """Import the plugin off the user's path, and run pytest with it."""
    sys.path[0] = os.getcwd()  # as `python -m pytest` has it
    del sys.argv[1:]
    package = sys.modules[_PACKAGE] = type(sys)(_PACKAGE)
    package.__path__ = [folder]
    try:
        plugin = importlib.import_module(f"{_PACKAGE}.suite")
    except ModuleNotFoundError as error:
        sys.exit(f"{sys.executable} lacks {error.name}. Activate the project's environment first.")
    try:
        plugin.serve(Session(os.environ.pop("BENCHSEAL_SUITE_WORKER")), arguments)
    except plugin.UsageError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
