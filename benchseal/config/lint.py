"""Warnings about what a valid campaign asks for, but its author is unlikely to mean."""

import re
from collections.abc import Iterator
from pathlib import Path

from benchseal.config import shell
from benchseal.config.project import Project, library_variable
from benchseal.messages import Message
from benchseal.process.supervisor import find_program

_OPERATOR = re.compile(r"\d?(<|>>?|>&\d)|\|\|?|&&?|&>")
_PROTECTED = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/System/")  # macOS's own programs


def lint_warnings(project: Project) -> Iterator[Message]:
    """Yield every warning about the campaign."""
    yield from _plain_operators(project)
    yield from _lost_libraries(project)


def _lost_libraries(project: Project) -> Iterator[Message]:
    """Warn where macOS drops `library_paths`, as it does for a script that /bin/sh or /usr/bin/env starts."""
    for use in project.uses() if library_variable() == "DYLD_LIBRARY_PATH" else ():
        if use.role in ("command", "service", "measure") and project.library_paths(use.variant):
            command = project.command(use.role, use.template, use.variant, project.scope)
            program = find_program(command.argv[0], command.cwd or project.root, command.env or {})
            if program and command.argv[:2] != ["/bin/sh", "-c"] and _is_protected(program):
                yield Message("library-paths-lost", key=use.key)


def _is_protected(program: Path) -> bool:
    """Whether a program, or its interpreter, is one of macOS's own."""
    with program.open("rb") as file:
        head = file.read(64)
    interpreter = head[2:].lstrip().decode("ascii", "replace") if head.startswith(b"#!") else ""
    return str(program).startswith(_PROTECTED) or interpreter.startswith(_PROTECTED)


def _plain_operators(project: Project) -> Iterator[Message]:
    """Warn of a redirection or a pipe in a command that runs without a shell."""
    if project.variants_use_shell:
        return
    for name, variant in project.campaign.variants.items():
        command = variant.command
        if isinstance(command, str) and shell.needs_shell(command):
            words = [word for word in command.split() if _OPERATOR.fullmatch(word) or word[0] in "<>"]
            if words:
                yield Message("no-shell", variant=name, word=words[0])
                return
