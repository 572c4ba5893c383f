"""Parse a llama-server log, in one pass and in constant memory."""

import codecs
import hashlib
import re
from pathlib import Path

from benchseal.files import MAX_LINE_CHARS, marked_encoding

CHUNK_BYTES = 1 << 20
# A real log has a handful of each kind of placement line. This many is already a disagreement.
_MOST_DISTINCT = 256

# Each pattern opens with a literal, which lets `re` skip through a block at memory speed.
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,32}[mK]")
_TASK_START = re.compile(r"slot launch_slot_: id +\d+ \| task \d+ \| processing task")
_TASK_END = re.compile(r"release: id +\d+ \| task \d+ \| stop processing")
_OFFLOADED = re.compile(r"offloaded (\d{1,9})/(\d{1,9}) layers")
_BUFFER = re.compile(r" model buffer size")
_DEVICE = re.compile(r"using device (\S{1,64}) \((.{1,200}?)\)(?: \([^()\n]*\))? - \d+ MiB free")


class ServerLog:
    """What a log shows. Feed it bytes in pieces of any size, while the log is written or afterwards."""

    def __init__(self) -> None:
        self.size = 0
        self.task_starts = 0
        self.task_ends = 0
        self.offloads: set[tuple[str, str]] = set()
        self.buffers: set[str] = set()
        self.device_names: dict[str, str] = {}
        self._hash = hashlib.sha256()
        self._decoder: codecs.IncrementalDecoder | None = None
        self._head = b""
        self._unfinished = ""

    @classmethod
    def read(cls, path: Path) -> "ServerLog":
        log = cls()
        log.catch_up(path)
        log.feed(b"", final=True)
        return log

    @property
    def sha256(self) -> str:
        """The hash of exactly the bytes that were examined."""
        return self._hash.hexdigest()

    @property
    def buffer_devices(self) -> list[str]:
        """The model buffers that are not in host memory."""
        return sorted(name for name in self.buffers if not _in_host_memory(name))

    def catch_up(self, path: Path) -> None:
        """Read what has been added to `path` since the last call."""
        with path.open("rb") as stream:
            stream.seek(self.size)
            while chunk := stream.read(CHUNK_BYTES):
                self.feed(chunk)

    def feed(self, data: bytes, *, final: bool = False) -> None:
        self.size += len(data)
        self._hash.update(data)
        if self._decoder is None:
            data = self._head = self._head + data
            if len(data) < 4 and not final:
                return
            self._decoder = codecs.getincrementaldecoder(marked_encoding(data))("replace")
        text = self._unfinished + self._decoder.decode(data, final)
        end = len(text) if final else max(text.rfind("\n"), text.rfind("\r")) + 1
        if len(text) - end > MAX_LINE_CHARS:
            end = len(text)
        self._unfinished = text[end:]
        self._scan(_COLOUR.sub("", text[:end]))

    def _scan(self, block: str) -> None:
        self.task_starts += len(_TASK_START.findall(block))
        self.task_ends += len(_TASK_END.findall(block))
        if len(self.offloads) < _MOST_DISTINCT:
            self.offloads.update(_OFFLOADED.findall(block))
        if len(self.device_names) < _MOST_DISTINCT:
            self.device_names.update(_DEVICE.findall(block))
        if len(self.buffers) < _MOST_DISTINCT:
            for match in _BUFFER.finditer(block):
                self.buffers.update(block[max(0, match.start() - 80) : match.start()].split()[-1:])


def _in_host_memory(buffer: str) -> bool:
    return buffer.startswith(("CPU", "AMX", "BLAS")) or buffer.endswith("_Host")
