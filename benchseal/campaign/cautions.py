"""What a valid campaign asks for that its author is unlikely to mean."""

import re
from collections.abc import Iterator

from benchseal.campaign import shell
from benchseal.campaign.project import Project
from benchseal.records import Caveat

_OPERATOR = re.compile(r"\d?(<|>>?|>&\d)|\|\|?|&&?|&>")


def cautions(project: Project) -> Iterator[Caveat]:
    if project.variants_use_shell:
        return
    for name, variant in project.campaign.variants.items():
        command = variant.command
        if isinstance(command, str) and shell.needs_shell(command):
            words = [word for word in command.split() if _OPERATOR.fullmatch(word) or word[0] in "<>"]
            if words:
                yield Caveat(
                    code="no-shell",
                    message=f"{name} runs without a shell, so {words[0]!r} is a plain argument to it, and "
                    "nothing "
                    "is redirected or piped. To have a shell, leave out "
                    f"{'shell = false' if project.file else '-N'}.",
                )
                return
