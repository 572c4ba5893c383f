"""The process that sends requests and times the replies: one message in for a trial, and one out.

It is a program of its own so that nothing else in benchseal, or in Prefect, holds up its clock readings.
It ends when its input does, however its parent went.
"""

import contextlib
import gc
import math
import os
import queue
import selectors
import socket
import ssl
import sys
import threading
import time
from collections import deque
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchseal.kinds.load import _reply
    from benchseal.process import _protocol
else:
    sys.path += [os.path.dirname(__file__), os.path.join(os.path.dirname(__file__), "..", "..", "process")]
    import _protocol
    import _reply

_TICK = 0.002  # the longest wait, so that one which overruns shows for how long nothing could be read
_TIMER_STEP = 0.001  # a selector rounds its timeout up to this
_NAP = 0.00005
# On Windows a selector waits in steps of 15.6 ms. `sleep` has a fine timer, from Python 3.11 and Windows 10.
_LONGEST_SELECT, _LONGEST_SLEEP = (0.0, 0.0005) if sys.platform == "win32" else (_TICK, _TICK)
_STALL_CHECK = 0.05
_READ_SIZE = 1 << 16  # more than a TLS record, so that none is left half read
clock = time.perf_counter


@cache
def _tls() -> ssl.SSLContext:
    """Return the one TLS context."""
    return ssl.create_default_context()


class Stream:
    """One request, on a connection of its own. `step` is what to do when its socket is ready."""

    def __init__(self, trial: "Trial", message: bytes, due: float) -> None:
        self._trial, self._unsent, self.due, self.sent = trial, memoryview(message), due, clock()
        self.reply = _reply.Reply()
        self.step = self._connected
        self.socket: Any = None
        self.fault: tuple[str, str] | None = None
        self.given_up = 0.0  # when, if an overloaded server did not serve it
        self._sending = self.sent - due
        self._at_first = self._at_last = 0.0  # how late the first text, and the last, may have been read

    def connect(self, host: str, port: int) -> None:
        """Begin to connect, without blocking."""
        try:
            self.socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
            self.socket.setblocking(False)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._trial.selector.register(self.socket.fileno(), selectors.EVENT_WRITE, self)
            with contextlib.suppress(BlockingIOError):
                self.socket.connect((host, port))
        except OSError as error:
            return self._trial.fail(self, "failed", f"could not connect: {error}")
        try:
            self.socket.getpeername()  # on loopback, it is connected already
        except OSError:
            return None
        return self._connected(clock() - self.sent)

    def _connected(self, late: float) -> None:
        """Check the connection, start TLS if it is wanted, and begin to send."""
        if code := self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            return self._trial.fail(self, "failed", f"could not connect: {os.strerror(code)}")
        if name := self._trial.tls_name:
            self.socket = _tls().wrap_socket(self.socket, server_hostname=name, do_handshake_on_connect=False)
        self.step = self._write
        return self._write(late)

    def _write(self, late: float) -> None:
        """Send as much of the request as the socket takes."""
        self._sending += late
        wanted = selectors.EVENT_WRITE
        try:
            if self._trial.tls_name:
                self.socket.do_handshake()
            while self._unsent:
                self._unsent = self._unsent[self.socket.send(self._unsent) :]
            self.step, wanted = self._read, selectors.EVENT_READ
        except ssl.SSLWantReadError:
            wanted = selectors.EVENT_READ
        except (BlockingIOError, ssl.SSLWantWriteError):
            pass
        except OSError as error:
            return self._trial.fail(self, "failed", f"could not be sent: {error}")
        self._trial.selector.modify(self.socket.fileno(), wanted, self)
        return None

    def _read(self, late: float) -> None:
        """Read what has arrived, and note how late it may have been read."""
        reply = self.reply
        try:
            data = self.socket.recv(_READ_SIZE)
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return
        except OSError:
            data = b""
        now = clock()
        try:
            if data:
                reply.feed(data, now)
            else:
                reply.close()
        except _reply.StreamError as error:
            if reply.overload and not reply.pieces and self._trial.may_be_refused:
                self._trial.give_up(self, reply.overload, str(error))
            else:
                self._trial.fail(self, "failed", str(error))
        if reply.last == now:
            self._trial.last_text = now
            self._at_last = late = now - self._trial.blind_since
            if reply.first == now:
                self._at_first = late
        if reply.done:
            self._trial.finish(self, now)

    def record(self, began: float) -> dict[str, object]:
        """Return the request's times, counts and text, or its fault."""
        reply, times = self.reply, {"due": self.due, "sent": self.sent}
        # The two halves of a surrogate pair may have come in different chunks.
        text = "".join(reply.pieces).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        found: dict[str, object] = {"chunks": len(reply.pieces), "reply": text}
        if reply.done and reply.last:
            times |= {"first": reply.first or reply.last, "last": reply.last}
            found |= {**reply.counts(), "model": reply.model, "stopped": reply.stopped or None}
        else:
            times |= {"first": self.given_up, "last": self.given_up} if self.given_up else {}
            found["fault"], found["error"] = self.fault or ("abandoned", "was abandoned when another failed")
        lag = self._sending + max(self._at_first, self._at_last)
        return found | {"lag": round(lag, 6)} | {name: round(at - began, 6) for name, at in times.items()}


class Trial:
    """Sends one trial's requests. It ends at the first that fails, since nothing after that could count.

    A request that an overloaded server does not serve is given up, and the others go on.
    """

    def __init__(self, order: dict[str, Any]) -> None:
        self._order, self._messages = order, deque(each.encode() for each in order["messages"])
        self._streams: list[Stream] = []
        self._open: set[Stream] = set()
        self._due: deque[float] = deque()
        self._failed = False
        self.seeks_overload, self.may_be_refused = order["seeks_overload"], order["may_be_refused"]
        self.last_text = -math.inf
        self.selector, self.tls_name = selectors.DefaultSelector(), order["host"] if order["tls"] else None
        self._began = self._looked = clock()
        self.blind_since = self._began  # what is read now may have been waiting since then

    def fail(self, stream: Stream, fault: str, error: str) -> None:
        """Mark a request as failed, which ends the trial."""
        stream.fault, self._failed = (fault, error), True

    def give_up(self, stream: Stream, fault: str, error: str) -> None:
        """Close a request that an overloaded server has not served."""
        stream.fault, stream.given_up = (fault, error), clock()
        self.finish(stream, stream.given_up)

    def finish(self, stream: Stream, now: float) -> None:
        """Close a request that is done.

        With a fixed number of users, one's next request is due when their last has ended.
        """
        self.selector.unregister(stream.socket.fileno())
        stream.socket.close()
        self._open.remove(stream)
        if len(self._due) < len(self._messages):
            self._due.append(now)

    def run(self) -> dict[str, object]:
        """Send every request, and return the trial's seconds and each request's record."""
        order = self._order
        with self.selector:
            try:
                address = _address(order["host"], order["port"], order["stall"])
                if self.tls_name:
                    _tls()
            except (OSError, UnicodeError) as error:
                self._streams.append(stream := Stream(self, b"", self._began))
                self.fail(stream, "failed", f"could not connect: {error}")
            else:
                self._send(address)
        for stream in (each for each in self._open if each.socket):
            stream.socket.close()
        return {
            "seconds": clock() - self._began,
            "requests": [each.record(self._began) for each in self._streams],
        }

    def _send(self, address: tuple[str, int]) -> None:
        """Open each request when it is due, until all have ended or one has failed."""
        self._began = self._looked = checked = clock()
        self._due.extend(
            self._began + each for each in self._order["schedule"] or [0] * self._order["concurrency"]
        )
        while (self._messages or self._open) and not self._failed:
            if self._due and self._due[0] <= clock():  # one at a time, so that replies are read in between
                self._streams.append(stream := Stream(self, self._messages.popleft(), self._due.popleft()))
                self._open.add(stream)
                stream.connect(*address)
            self._poll(self._due[0] - clock() if self._due else math.inf)
            if self._looked - checked > _STALL_CHECK:
                checked = self._looked
                self._find_stalls()

    def _poll(self, until_due: float) -> None:
        """Wait for the sockets, though not past the next request's time, and serve those that are ready."""
        wait = max(0.0, min(until_due - _TIMER_STEP, _TICK))
        before, most = clock(), wait + _TIMER_STEP * (wait > 0)
        blocking = min(wait, _LONGEST_SELECT) if self._open else 0
        ready = self.selector.select(blocking) if self._open else []
        if not ready and until_due > 0 and not blocking:
            time.sleep(min(wait, _LONGEST_SLEEP) or _NAP)
        waited = min(clock() - before, most)
        self.blind_since, self._looked = self._looked + waited, before + waited
        for key, _ in ready:
            if not key.data.fault:  # its first error is the cause
                key.data.step(clock() - self.blind_since)

    def _find_stalls(self) -> None:
        """End each request that has had no text for too long.

        One that is still waiting for its first, while the server is busy with others, has only timed out.
        """
        stall = self._order["stall"]
        is_busy = self._looked - self.last_text < stall / 2
        for stream in list(self._open):
            if not stream.fault and self._looked - (stream.reply.last or stream.sent) > stall:
                got = len(stream.reply.pieces)
                error = f"got no text for {stall:g} s (load.stall), after {got} chunks"
                if is_busy and (self.seeks_overload or not got):
                    self.give_up(stream, "timed-out", error)
                else:
                    self.fail(stream, "stalled", error)


def _address(host: str, port: int, timeout: float) -> tuple[str, int]:
    """Resolve the server's name, before the clock starts.

    Of a name's addresses, the server may listen on only one.
    """
    found = {str(each[4][0]) for each in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)}
    if len(found) == 1:
        return found.pop(), port
    with socket.create_connection((host, port), timeout) as probe:
        return probe.getpeername()[0], port


def _listen(orders: "queue.SimpleQueue[Any]") -> None:
    """Queue each order, and end the process when its input ends."""
    while (order := _protocol.receive(sys.stdin.fileno())) is not None:
        orders.put(order)
    os._exit(0)


def main() -> None:
    """Run one trial for each order."""
    if sys.platform != "win32":
        import resource

        with contextlib.suppress(ValueError, OSError):  # each stream takes a descriptor
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most if most > 0 else 10_240, most))
    orders: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(orders,), daemon=True).start()
    gc.freeze()
    gc.disable()
    while True:
        _protocol.send(sys.stdout.fileno(), Trial(orders.get()).run())
        gc.collect()


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)  # an ordinary exit would wait for the input that the other thread is reading
