"""The tracing helper that also records each link of a build.

A linker's `execve` is held like any other, so its words can be read and its temporary inputs saved before
it starts. The build itself gets no wrapper and no variable, and so makes the bytes that it always makes.

The first request is the folder to write to.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

assert sys.platform == "linux"

if TYPE_CHECKING:
    from benchseal.process import _linux, _protocol, _tracing, executables
else:
    sys.path.append(os.path.dirname(__file__))
    import _linux
    import _protocol
    import _tracing
    import executables

LINKER = re.compile(r"(^|[/-])(ld(\.[\w-]+)?|rust-lld|mold)$")
GO_LINKER = re.compile(r"/tool/\w+/link$")
PROBE = re.compile(r"/conftest[^/]*$|/CMakeFiles/(CMake(Tmp|Scratch)|[\d.]+/CompilerId\w+)/|/meson-private/")
# Any other variable may be a secret.
STEERING = re.compile(
    r"PATH|(COMPILER|LIBRARY|LD_LIBRARY|LD_RUN)_PATH|COLLECT_\w+|GCC_EXEC_PREFIX|LDEMULATION|SOURCE_DATE_EPOCH"
    r"|GO(ROOT|OS|ARCH|AMD64|ARM64|EXPERIMENT|FIPS140|_EXTLINK_ENABLED)|CGO_ENABLED|RUSTUP_(HOME|TOOLCHAIN)|HOME"
)
LASTING = ("/usr/lib", "/lib/", "/lib64/")


def string_at(memory: int, address: int) -> str:
    """Read a C string from a process's memory."""
    text = b""
    while b"\0" not in text:
        if not (more := os.pread(memory, 512, address + len(text))):
            raise ValueError("the process has gone")
        text += more
    return os.fsdecode(text.partition(b"\0")[0])


def strings_at(memory: int, address: int) -> Iterator[str]:
    """Read a null-terminated array of C strings from a process's memory."""
    while address and (pointer := int.from_bytes(os.pread(memory, 8, address), sys.byteorder)):
        yield string_at(memory, pointer)
        address += 8


def text_of(path: str) -> str:
    with open(path, "rb") as stream:
        return os.fsdecode(stream.read())


def expanded(words: list[str], cwd: str) -> Iterator[str]:
    """Yield a command's words, with each response file's words in its place."""
    for word in words:
        if word.startswith("@") and os.path.isfile(path := os.path.join(cwd, word[1:])):
            yield from expanded(shlex.split(text_of(path)), cwd)
        else:
            yield word


def is_linked(path: str) -> bool:
    """Return whether a file is a program or a shared library, which a link may record by its path."""
    head = executables.head(path, 17)
    return head.startswith(executables.ELF_MAGIC) and head[16:] != b"\x01"


class LinkingHelper(_tracing.TracingHelper):
    """Traces commands, and records each run of a linker in `folder`."""

    def __init__(self) -> None:
        super().__init__()
        self.folder = ""
        self.saved: dict[tuple[str, int, int, int], str] = {}

    def note(
        self, pid: int, arguments: tuple[int, ...], kind: str | None, folder: Any, place: int, option: Any
    ) -> None:
        super().note(pid, arguments, kind, folder, place, option)
        if kind != "ran" or folder is not None:
            return
        memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        try:
            program = string_at(memory, arguments[0])
            if LINKER.search(program) or GO_LINKER.search(program):
                words, env = (list(strings_at(memory, address)) for address in arguments[1:3])
                self.record_link(program, words[1:], env, os.readlink(f"/proc/{pid}/cwd"))
        finally:
            os.close(memory)

    def record_link(self, program: str, words: list[str], env: list[str], cwd: str) -> None:
        """Record a link and save its inputs, unless it is a partial link or a build system's probe."""
        program, words = os.path.join(cwd, program), list(expanded(words, cwd))
        outputs = [words[place + 1] for place, word in enumerate(words[:-1]) if word == "-o"]
        output = os.path.join(cwd, outputs[-1] if outputs else "a.out")
        partial = not {"-r", "--relocatable", "--version", "--help", "-V=full"}.isdisjoint(words)
        if partial or not os.path.isfile(program) or PROBE.search(output) or PROBE.search(cwd + "/"):
            return
        names = [name for word in words for name in (word, word.rpartition("=")[2])]
        if is_go := bool(GO_LINKER.search(program)):
            listed = text_of(os.path.join(cwd, words[words.index("-importcfg") + 1]))
            names += re.findall(r"^packagefile [^=]+=(.*)$", listed, re.MULTILINE)
        paths = {os.path.join(cwd, name) for name in names} - {output}
        link = {
            "program": program,
            "words": words,
            "cwd": cwd,
            "env": dict(pair.split("=", 1) for pair in env if STEERING.fullmatch(pair.partition("=")[0])),
            "output": output,
            "is_go": is_go,
            "saved": {
                path: self.save(path)
                for path in paths
                if os.path.isfile(path) and not path.startswith(LASTING) and not is_linked(path)
            },
        }
        with open(os.path.join(self.folder, f"{time.time_ns()}.json"), "w", encoding="ascii") as stream:
            json.dump(link, stream)

    def save(self, path: str) -> str:
        """Keep a copy of an input under its own name, which options and linker scripts may match."""
        status = os.stat(path)
        key = (path, status.st_ino, status.st_size, status.st_mtime_ns)
        if key not in self.saved:
            os.mkdir(folder := os.path.join(self.folder, os.urandom(8).hex()))
            copy = os.path.join(folder, os.path.basename(path))
            try:
                os.link(os.path.realpath(path), copy)
            except OSError:
                shutil.copy2(path, copy)
            self.saved[key] = copy
        return self.saved[key]


if __name__ == "__main__":
    try:
        helper = LinkingHelper()
        helper.reply(refusal := helper.begin())
        if not refusal:
            helper.folder = str(_protocol.receive(helper.requests))
            helper.serve()
    finally:
        _linux.reap_leftovers(time.monotonic(), 0.1)
