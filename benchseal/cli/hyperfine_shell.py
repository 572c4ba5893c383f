"""Telling the `-S SHELL` of hyperfine 1.x from the `-S` of 2.0, which takes no value."""

import re
from collections.abc import Sequence

from benchseal.config import shell
from benchseal.errors import InputError

_SHELL = re.compile(
    r"(.*[/\\])?((a|ba|c|da|fi|hu|k|lk|mk|o|ok|po|pw|rba|tc|xon|y|ya|z)?sh|brush|cmd|elvish|ion|murex|nu"
    r"|powershell|pypy|python|rc)(-?[\d.]+|-static)?(\.exe)?",
    re.IGNORECASE,
)
_LAUNCHER = re.compile(r"(.*/)?(env|busybox|toybox)")
_TAKES_A_VALUE = re.compile(r"[-+][a-z]*[oO]|--rcfile|--init-file|--config|-[XW]")
_DOES_A_JOB = re.compile(r"-[a-z]?[a-z]?c|--command|--help|--version|-V")
_ONLY_IN_VERSION_2 = ("--env", "--metrics")


def _only_options(words: Sequence[str]) -> bool:
    """Whether a program's arguments are all options, and leave it with nothing to do yet."""
    return all(
        (word.startswith(("-", "+")) or _TAKES_A_VALUE.fullmatch(before)) and not _DOES_A_JOB.fullmatch(word)
        for before, word in zip(["", *words], words, strict=False)
    )


def _is_shell(words: Sequence[str]) -> bool:
    """Whether the words start a well-known shell, and give it nothing to run."""
    if words and _LAUNCHER.fullmatch(words[0]):
        words = [word for word in words[1:] if "=" not in word and word != "-i"]
    return bool(words and _SHELL.fullmatch(words[0]) and _only_options(words[1:]))


def takes_shell(following: Sequence[str], line: Sequence[str]) -> bool:
    """Return whether the first of the arguments that follow `-S` names a shell.

    Raises InputError if it could as well be a command.
    """
    value, after = [*following, "", ""][:2]
    words = value.split()
    if value in ("default", "none"):
        return True
    if not words or value.startswith("-") or shell.needs_shell(value):
        return False
    if _is_shell(words):
        if not _is_shell(after.split()):  # or else this may be a comparison of shells
            return True
    else:
        named_like_one = re.search(r"(?<!\.)sh$|shell", words[0]) and _only_options(words[1:])
        ends_in_one = any(_is_shell(words[place:]) for place in range(1, len(words)))
        if not (len(words) == 1 or named_like_one or ends_in_one):
            return False
    if any(word.partition("=")[0] in _ONLY_IN_VERSION_2 for word in line):
        return False
    raise InputError(
        f"-S is ambiguous here: hyperfine 1.x takes {value!r} for the shell, and 2.0 for a command. "
        "In place of -S, write --shell if it is the shell, or --shell=default if it is a command."
    )
