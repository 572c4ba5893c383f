"""A worker's main loop: answer benchseal's requests until there are no more, or do some work alone."""

from __future__ import annotations

import collections
import gc
import importlib.util
import json
import os
import pickle
import socket
import sys

from . import devices, faults
from .calls import Calls
from .compiled import CompiledCode
from .loading import file_of
from .statements import Statements
from .wire import ADDRESS, PROTOCOL, Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from benchseal.process import _protocol
else:
    from . import _protocol  # __main__.py has put its folder on this package's path


class Link:
    """The worker's end of its connection to benchseal."""

    def __init__(self, address: str) -> None:
        port, token = address.split()
        self._socket = socket.socket()
        self._socket.connect(("127.0.0.1", int(port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(token.encode())
        self._stream, self._loads, self._dumps = self._socket.makefile("rb"), pickle.loads, pickle.dumps
        self._compiled, self._batches = CompiledCode(), collections.Counter[str]()

    def receive(self) -> Message | None:
        """Return the next request, or None once benchseal has no more to ask."""
        while body := _protocol.read_body(self._stream.read):
            request: Message = self._loads(body)
            if request["do"] == "batch":
                self._prepare(request)
            if request["do"] != "modules":
                return request
            files = map(file_of, list(sys.modules.values()))
            self.send({"files": list(filter(os.path.isabs, files))})
        return None

    def _prepare(self, request: Message) -> None:
        """Make the process ready for a batch, whatever the form of the code."""
        if request.get("cpus") and sys.platform == "linux":
            os.sched_setaffinity(0, request["cpus"])
        request["must_compile"] = self._compiled.forget_other_cases(request)
        work = repr((request["case"], request["config"]))
        self._batches[work] += 1
        if self._batches[work] == 2:  # the first, which is never counted, has loaded what the code needs
            devices.driver.find()

    def send(self, message: Message) -> None:
        """Send a reply, which also says if the process uses a CUDA device."""
        if "seconds" in message and devices.wait_for_cuda():
            message = {**message, "on_cuda": True}
        self._socket.sendall(_protocol.encode(message, lambda each: self._dumps(each, PROTOCOL)))


class _Script:
    """Stands in for benchseal, and asks for one test's batches."""

    def __init__(self, work: Message) -> None:
        self._requests = iter([{**work, "do": "batch"}] * work["batches"] + [{"do": "leave"}])
        self.error = ""

    def receive(self) -> Message | None:
        """Return the next scripted request, or None after the last."""
        return next(self._requests, None)

    def send(self, message: Message) -> None:
        """Keep the first error, and drop the rest of each reply."""
        self.error = self.error or message.get("error", "")


def _serve_tests(channel: Any, variant: Message) -> None:
    """Run pytest, with the plugin that serves its benchmarks."""
    if not importlib.util.find_spec("pytest"):
        raise faults.UsageError(f"{sys.executable} lacks pytest; install it, or name another Python")
    from .suite import serve

    serve(channel, variant["pytest"])


def _target(variant: Message) -> Calls | Statements:
    """Return what serves the variant's function or statements."""
    return Calls(variant) if "function" in variant else Statements()


def _serve(link: Link, variant: Message) -> None:
    """Answer requests until benchseal closes the connection."""
    if "pytest" in variant:
        _serve_tests(link, variant)
        return
    target = _target(variant)
    link.send({})
    while request := link.receive():
        try:
            if request.get("must_compile") and not request.get("untimed"):
                earlier = [(seed + (1 << 30)) % (1 << 31) for seed in request["seeds"]]  # so no cache can hit
                target.batch({**request, "seeds": earlier, "settle": False})
            reply = getattr(target, request["do"])(request)
        except (Exception, SystemExit) as error:
            reply = faults.reply(error)
        link.send(reply)


def _untimed_start(variant: Message, work: Message) -> Calls | Statements:
    """Load and warm up the variant. A profile leaves out what lies under this function's name."""
    target = _target(variant)
    if variant.get("warm_up"):
        target.alone({**work, "calls": 1, "batches": 1})
    return target


def _alone(variant: Message, work: Message) -> None:
    """Do the given work with no connection, for a profiler or a sanitizer."""
    if "pytest" not in variant:
        _untimed_start(variant, work).alone(work)
        return
    _serve_tests(script := _Script(work), variant)
    if script.error:
        sys.exit(script.error)


def main(arguments: list[str]) -> None:
    """Pin the process, and then serve requests, or do the work that the arguments give."""
    variant, *work = map(json.loads, arguments)
    if variant.get("cpus") and sys.platform == "linux":  # before a library counts the cores
        os.sched_setaffinity(0, variant["cpus"])
    sys.path.insert(0, os.getcwd())
    del sys.argv[1:]
    if work:
        _alone(variant, work[0])
        return
    link = Link(os.environ.pop(ADDRESS))
    try:
        _serve(link, variant)
    except faults.UsageError as error:
        link.send(faults.reply(error))
    gc.freeze()  # so that leaving does not walk all that was imported
