"""What a worker adds to `process/_protocol.py`: its messages are pickled dicts, on a loopback socket."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ADDRESS = "BENCHSEAL_WORKER"  # the variable that tells a worker "PORT TOKEN"
PROTOCOL = 5  # of pickle, which Python 3.9 has too

Message = dict[str, "Any"]
