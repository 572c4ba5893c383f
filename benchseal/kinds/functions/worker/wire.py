"""Messages between benchseal and a worker: length-prefixed pickles of plain data, over a loopback socket."""

from __future__ import annotations

import os
import pickle
import socket
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ADDRESS = "BENCHSEAL_WORKER"  # the variable that tells a worker "PORT TOKEN"
HEADER = 8
PROTOCOL = 5

Message = dict[str, "Any"]


def frame(message: Message, dumps: Any = pickle.dumps) -> bytes:
    body: bytes = dumps(message, PROTOCOL)
    return len(body).to_bytes(HEADER, "little") + body


class Link:
    """The worker's end."""

    def __init__(self, address: str) -> None:
        port, token = address.split()
        self._socket = socket.socket()
        self._socket.connect(("127.0.0.1", int(port)))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(token.encode())
        self._stream, self._loads = self._socket.makefile("rb"), pickle.loads

    def receive(self) -> Message | None:
        """None once benchseal has no more to ask."""
        while header := self._stream.read(HEADER):
            request: Message = self._loads(self._stream.read(int.from_bytes(header, "little")))
            if request["do"] != "modules":
                return request
            files = (getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values()))
            self.send({"files": [each for each in files if isinstance(each, str) and os.path.isabs(each)]})
        return None

    def send(self, message: Message) -> None:
        self._socket.sendall(frame(message))
