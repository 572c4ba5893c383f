"""Warnings about what a valid campaign asks for, but its author is unlikely to mean."""

import re
from collections.abc import Iterator

from benchseal.config import shell
from benchseal.config.project import Project
from benchseal.messages import Message

_OPERATOR = re.compile(r"\d?(<|>>?|>&\d)|\|\|?|&&?|&>")


def lint_warnings(project: Project) -> Iterator[Message]:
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
