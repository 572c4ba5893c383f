"""A tool's process that stays alive between slices, and answers lines of JSON."""

import contextlib
import dataclasses
import json
import os
import secrets
import signal
import socket
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from benchseal.attempt.command_runner import with_log
from benchseal.attempt.context import PhaseContext
from benchseal.errors import OperationError
from benchseal.freeze.trace import Purpose
from benchseal.kinds.suites.drivers.base import WORKER_ADDRESS
from benchseal.process import Command, Supervisor
from benchseal.text import duration

T = TypeVar("T")
_POLL = 0.1
_TO_LEAVE = 10.0  # seconds for a worker to exit by itself


class Worker:
    """Starts a process, and suspends it between requests so that its threads disturb no other."""

    def __init__(self, context: PhaseContext, variant: str, command: Command) -> None:
        self._context, self._token = context, secrets.token_hex(16)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(_POLL)
        self._socket: socket.socket | None = None
        self._purpose, self._command = Purpose("command", variant, variant), command
        tracer, tracing = context.tracer, None
        if tracer and tracer.wants(command, self._purpose, self):
            tracing = tracer.new_supervisor(self._purpose, self)
        self._is_traced, self._supervisor = tracing is not None, tracing or Supervisor()
        self._pid, self._began, self._allowed, self._until_limit = 0, 0.0, 0.0, False
        self.is_idle = False  # it has answered every request

    def ask(self, request: Mapping[str, Any], allowed: float, *, until_limit: bool) -> dict[str, Any]:
        """Send a request and return the reply. `until_limit` says that the phase has no more time."""
        self._began, self._allowed, self._until_limit = time.monotonic(), allowed, until_limit
        self.is_idle = False
        peer = self._socket = self._socket or self._start()
        self._signal("SIGCONT")
        self._patiently(lambda: peer.sendall(json.dumps(request).encode() + b"\n"))
        line = b""
        while not line.endswith(b"\n"):
            if not (piece := self._patiently(lambda: peer.recv(1 << 16))):
                raise self._exit_error()
            line += piece
        self._signal("SIGSTOP")
        try:
            reply = dict(json.loads(line))
        except (ValueError, TypeError):
            raise OperationError("Its process sent something that is no reply.") from None
        self.is_idle = True
        if "error" in reply:
            raise OperationError(str(reply["error"]))
        return reply

    def _start(self) -> socket.socket:
        """Start the process, and return the first connection that sends the token."""
        address = {WORKER_ADDRESS: f"{self._listener.getsockname()[1]} {self._token}"}
        command = dataclasses.replace(self._command, env={**(self._command.env or {}), **address})
        self._pid, wanted = self._supervisor.start(command), f"{self._token}\n".encode()
        while True:
            peer = self._patiently(self._listener.accept)[0]
            peer.settimeout(_TO_LEAVE)
            with contextlib.suppress(OSError), peer.makefile("rb") as stream:
                if secrets.compare_digest(stream.read(len(wanted)), wanted):
                    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    peer.settimeout(_POLL)
                    return peer
            peer.close()

    def _patiently(self, attempt: Callable[[], T]) -> T:
        """Repeat a call on a socket until it succeeds, the process ends or the time is up."""
        while True:
            try:
                return attempt()
            except TimeoutError:
                if self._supervisor.wait(0):
                    raise self._exit_error() from None
            except OSError:
                raise self._exit_error() from None
            self._context.observer.pulse()
            if (waited := time.monotonic() - self._began) > self._allowed:
                if self._until_limit:
                    doing = f"when a slice of {self._purpose.name} had run for {duration(waited)}"
                    raise self._context.clock.out_of_time(doing, waited)
                raise OperationError(f"Its process timed out after {duration(waited)}.")

    def _exit_error(self) -> OperationError:
        outcome = self._supervisor.wait(_TO_LEAVE) or self._supervisor.stop(0.2)
        assert self._command.stderr
        return OperationError(with_log(f"Its process {outcome.describe()}", self._command.stderr))

    def _signal(self, name: str) -> None:
        """Send a signal to the process's group, which only Linux's supervisor gives it."""
        if sys.platform == "linux" and self._pid and self._supervisor.wait(0) is None:
            with contextlib.suppress(OSError):
                os.killpg(self._pid, getattr(signal, name))

    def close(self) -> None:
        """End the process, and add its files to the pilot's trace."""
        with self._supervisor:
            self._signal("SIGCONT")
            self._listener.close()
            if self._socket:
                self._socket.close()
            if self._pid and not isinstance(sys.exception(), KeyboardInterrupt):
                outcome = self._supervisor.wait(_TO_LEAVE if self.is_idle else 0) or self._supervisor.stop(
                    0.2
                )
                if self._is_traced and (tracer := self._context.tracer):
                    tracer.note(self._command, self._purpose, self, outcome, ok=self.is_idle)
