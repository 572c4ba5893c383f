"""The `code` check's rule for macOS, where variants that lose their `library_paths` load one library."""

from collections.abc import Iterator
from pathlib import Path

from benchseal.config.project import Project, library_variable
from benchseal.core.fairness import Finding
from benchseal.process.supervisor import find_program

_PROTECTED = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/System/")  # macOS's own programs


def lost_library_paths(project: Project) -> Iterator[Finding]:
    """Fail each command whose `library_paths` macOS drops, as for a script that /bin/sh starts."""
    for use in project.uses() if library_variable() == "DYLD_LIBRARY_PATH" else ():
        if use.role in ("command", "service", "measure") and project.library_paths(use.variant):
            command = project.command(use.role, use.template, use.variant, project.scope)
            program = find_program(command.argv[0], command.cwd or project.root, command.env or {})
            if program and command.argv[:2] != ["/bin/sh", "-c"] and _is_protected(program):
                variant = use.variant or project.campaign.baseline_name
                yield Finding("code", variant, "failed", "library-paths-lost", details={"key": use.key})


def _is_protected(program: Path) -> bool:
    """Whether a program, or its interpreter, is one of macOS's own."""
    with program.open("rb") as file:
        head = file.read(64)
    interpreter = head[2:].lstrip().decode("ascii", "replace") if head.startswith(b"#!") else ""
    return str(program).startswith(_PROTECTED) or interpreter.startswith(_PROTECTED)
