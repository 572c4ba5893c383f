"""Which programs and scripts a command starts, as far as reading it can tell."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from benchseal.config import shell
from benchseal.config.placeholders import Scope
from benchseal.process.supervisor import find_program

_SHELL = re.compile(r"(ba|da|z)?sh")
_INTERPRETER = re.compile(rf"(python|pypy|node|ruby|perl|lua|php|Rscript|julia|java|{_SHELL.pattern})[\d.]*")
_WRAPPERS = frozenset(
    [
        "chrt",
        "compute-sanitizer",
        "env",
        "ionice",
        "mpiexec",
        "mpirun",
        "ncu",
        "nice",
        "nohup",
        "nsys",
        "numactl",
        "perf",
        "setarch",
        "setsid",
        "srun",
        "stdbuf",
        "taskset",
        "time",
        "timeout",
        "uv",
        "valgrind",
    ]
)
_MAY_CHANGE_PATH = (".", "source", "export")


class Program(NamedTuple):
    """A program or script that a command starts."""

    word: str  # as the command names it
    cwd: Path
    path: Path | None
    is_script: bool = False
    is_certain: bool = False  # the command begins with it, so it has to exist


def _program_name(word: str) -> str:
    """Return a word without its folder and `.exe`."""
    return os.path.basename(word).removesuffix(".exe")


def deciding_words(template: shell.Template) -> Iterator[str]:
    """Yield the words of a command whose placeholders could change which file is run."""
    for words in filter(None, shell.simple_commands(template)):
        yield words[0]
        if (
            words[0] == "cd"
            or _program_name(words[0]) in _WRAPPERS
            or _INTERPRETER.fullmatch(_program_name(words[0]))
        ):
            yield from (word for word in words[1:] if words[0] == "cd" or re.search(r"[./]", word))


def find_programs(
    template: shell.Template, scope: Scope, cwd: Path, env: Mapping[str, str], *, use_shell: bool | None
) -> Iterator[Program]:
    """Yield what a command starts, following `cd`, wrappers such as `taskset`, interpreters and `sh -c`."""
    in_shell = isinstance(template, str) and use_shell is not False
    for position, step in enumerate(shell.simple_commands(template, shell=use_shell)):
        if not step or not scope.resolves(step[0]):
            continue  # such as a program that `prepare` writes under {out}
        words = [scope.expand(word) for word in step]
        if in_shell and words[0] == "cd":
            if len(words) != 2 or not (cwd / words[1]).is_dir():
                return
            cwd = cwd / words[1]
        elif in_shell and words[0] in _MAY_CHANGE_PATH:
            env = {**env, "PATH": ""}  # from here on, only a path names a program for sure
        elif not (in_shell and words[0] in shell.SHELL_WORDS):
            yield Program(words[0], cwd, find_program(words[0], cwd, env), is_certain=not position)
            yield from _started_by(words, cwd, env)


def _started_by(words: list[str], cwd: Path, env: Mapping[str, str]) -> Iterator[Program]:
    """Yield the program that a wrapper starts, or the script that an interpreter runs."""
    name = _program_name(words[0])
    if name in _WRAPPERS:
        for place, word in enumerate(words[1:], 1):
            # A bare word may be an option's value, or a subcommand such as `perf stat`.
            likely = os.path.dirname(word) or _INTERPRETER.fullmatch(word) or word in _WRAPPERS
            if likely and (path := find_program(word, cwd, env)):
                yield Program(word, cwd, path)
                yield from _started_by(words[place:], cwd, env)
                return
    elif _INTERPRETER.fullmatch(name):
        is_shell = _SHELL.fullmatch(name)
        for word, following in zip(words[1:], [*words[2:], ""], strict=True):
            if is_shell and re.fullmatch(r"-[a-z]*c", word):
                inner = find_programs(following, Scope({}), cwd, env, use_shell=True)
                yield from (each._replace(is_certain=False) for each in inner)
                return
            if not is_shell and word in ("-c", "-e", "-m"):
                return
            if os.path.isfile(cwd / word):
                yield Program(word, cwd, cwd / word, is_script=True)
                return
