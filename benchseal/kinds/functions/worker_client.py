"""benchseal's side of the connection to one worker process."""

import contextlib
import dataclasses
import os
import pickle
import secrets
import signal
import socket
import sys
import time
from collections.abc import Callable
from typing import Literal

from benchseal.files import tail
from benchseal.kinds.functions import answers
from benchseal.kinds.functions.worker import wire
from benchseal.kinds.functions.worker.wire import Message
from benchseal.process import Command, Outcome, Supervisor, _protocol
from benchseal.text import duration

_POLL = 0.1
_PATIENCE = 10.0  # seconds for a process that has connected to speak, or one that has hung up to end

Fault = Literal["usage", "unreadable", "raised", "asserted", "skipped", "died", "timeout"]


class WorkerError(Exception):
    """A worker could not do what it was asked. `fault` says in what way."""

    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


class Worker:
    """One worker process, under a supervisor.

    Between requests it is suspended, so that its threads take nothing from another variant's turn.
    """

    def __init__(self, command: Command, supervisor: Supervisor, waiting: Callable[[], None]) -> None:
        self.command, self.supervisor, self._waiting = command, supervisor, waiting
        self._socket: socket.socket | None = None
        self._listener, self._token = socket.create_server(("127.0.0.1", 0)), secrets.token_hex(16)
        self._pid = 0
        self._began = self._allowed = 0.0
        self.is_idle = False

    def launch(self) -> None:
        """Start the process, without waiting for it."""
        self._listener.settimeout(_POLL)
        address = f"{self._listener.getsockname()[1]} {self._token}"
        env = {**(self.command.env or os.environ), wire.ADDRESS: address}
        self._pid = self.supervisor.start(dataclasses.replace(self.command, env=env))

    def greeting(self, timeout: float) -> Message:
        """Wait for the worker's first message, which comes once it has loaded what all cases need."""
        self._began, self._allowed = time.monotonic(), timeout
        with self._listener:
            while self._socket is None:
                try:
                    self._socket = _authenticate(self._listener.accept()[0], self._token)
                except TimeoutError:
                    self._keep_waiting()
        return self._reply()

    def ask(self, request: Message, timeout: float) -> Message:
        """Resume the worker, send it a request, and return its reply."""
        assert self._socket
        self._began, self._allowed, self.is_idle = time.monotonic(), timeout, False
        self._signal("SIGCONT")
        unsent = memoryview(_protocol.encode(request, lambda each: pickle.dumps(each, wire.PROTOCOL)))
        while unsent:
            try:
                unsent = unsent[self._socket.send(unsent) :]
            except TimeoutError:
                self._keep_waiting()
            except OSError:
                raise self._exit_error() from None
        return self._reply()

    def disconnect(self) -> None:
        """Close the connection, at which the worker exits. `end` waits for that."""
        self._signal("SIGCONT")
        self._listener.close()
        if self._socket:
            self._socket.close()

    def end(self, patience: float) -> Outcome:
        """Wait for an idle worker to exit, or stop a busy one."""
        if not self._pid:
            return Outcome("unstartable")
        return self.supervisor.wait(patience if self.is_idle else 0) or self.supervisor.stop(0.2)

    def _signal(self, name: str) -> None:
        """Send a signal to the worker's process group, which only Linux's supervisor gives it."""
        if sys.platform == "linux" and self._pid and self.supervisor.wait(0) is None:
            with contextlib.suppress(OSError):
                os.killpg(self._pid, getattr(signal, name))

    def _reply(self) -> Message:
        """Read one reply, and suspend the worker. Raises WorkerError for a fault."""
        if (data := _protocol.read_body(self._read)) is None:
            raise self._exit_error()
        self._signal("SIGSTOP")
        try:
            reply = dict(answers.read(data))
        except (ValueError, TypeError):
            raise WorkerError("died", "its process sent something that is no reply") from None
        self.is_idle = True
        if "fault" in reply:
            raise WorkerError(reply["fault"], str(reply.get("error")))
        return reply

    def _read(self, size: int) -> bytes:
        """Wait for at most `size` bytes, and return none if the worker has hung up."""
        assert self._socket
        while True:
            try:
                return self._socket.recv(size)
            except TimeoutError:
                self._keep_waiting()
            except OSError:
                return b""

    def _keep_waiting(self) -> None:
        """Raise WorkerError if the worker has died or its time is up."""
        if self.supervisor.wait(0):
            raise self._exit_error()
        if (waited := time.monotonic() - self._began) > self._allowed:
            raise WorkerError("timeout", f"it timed out after {duration(waited)}")
        self._waiting()

    def _exit_error(self) -> WorkerError:
        """Build the error for a worker that has ended, with the end of its stderr."""
        outcome = self.supervisor.wait(_PATIENCE) or self.supervisor.stop(0.2)
        ending = tail(self.command.stderr) if self.command.stderr else ""
        told = f". Its stderr ends:\n{ending}" if ending else ""
        return WorkerError("died", f"its process {outcome.describe(self.command.output_limit)}{told}")


def _authenticate(peer: socket.socket, token: str) -> socket.socket | None:
    """Return the connection if it sends the token, and else close it. Anyone on this machine may connect."""
    peer.settimeout(_PATIENCE)
    with contextlib.suppress(OSError):
        if secrets.compare_digest(peer.recv(len(token)), token.encode()):
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            peer.settimeout(_POLL)
            return peer
    peer.close()
    return None
