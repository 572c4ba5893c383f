"""Turning a command template into an argument list, so that no value ever becomes shell syntax."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache

from benchseal.config.placeholders import PLACEHOLDER, Scope
from benchseal.errors import OperationError
from benchseal.records import Scalar

Template = str | Sequence[Scalar]

_WINDOWS = sys.platform == "win32"
_SYNTAX = "|&<>^%\n" if _WINDOWS else "|&;<>()$`*?[\n"
# Words that mean something only to a shell. `echo`, `true` and `test` are also programs on POSIX.
SHELL_WORDS = frozenset(
    [
        "call",
        "cd",
        "copy",
        "del",
        "dir",
        "echo",
        "exit",
        "for",
        "if",
        "md",
        "mkdir",
        "move",
        "rd",
        "rem",
        "ren",
        "rmdir",
        "set",
        "start",
        "type",
    ]
    if _WINDOWS
    else [
        "!",
        ".",
        ":",
        "{",
        "}",
        "alias",
        "case",
        "cd",
        "command",
        "do",
        "done",
        "elif",
        "else",
        "esac",
        "eval",
        "exec",
        "exit",
        "export",
        "fi",
        "for",
        "if",
        "read",
        "set",
        "shift",
        "source",
        "then",
        "trap",
        "ulimit",
        "umask",
        "unset",
        "until",
        "wait",
        "while",
    ]
)
_LEADS_A_COMMAND = frozenset(["!", "{", "do", "elif", "else", "exec", "if", "then", "until", "while"])
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_HARMLESS = re.compile(r"[\w@+:./\\~-]+" if _WINDOWS else r"[\w@%+:,./-]+")


@lru_cache(maxsize=256)
def split(text: str, *, operators: bool = False) -> tuple[str, ...]:
    """Split text into words as a shell would. Raises ValueError on an open quote."""
    lexer = shlex.shlex(text, posix=True, punctuation_chars="();<>|&\n" if operators else "")
    lexer.whitespace_split, lexer.commenters = True, ""
    if operators:
        lexer.whitespace = " \t\r"
    if _WINDOWS:
        lexer.escape = ""  # backslashes separate folders
    return tuple(lexer)


@lru_cache(maxsize=256)
def _quoting(text: str) -> tuple[str, ...]:
    """Return, for each character, the quote that it stands in: `'`, `"`, a backslash, or nothing."""
    states: list[str] = []
    stack = [""]  # a command substitution inside double quotes starts afresh
    escaped = False
    for position, character in enumerate(text):
        state = stack[-1]
        states.append("\\" if escaped else state)
        if escaped:
            escaped = False
        elif character == "\\" and state != "'" and not _WINDOWS:
            escaped = True
        elif character == state or (character == ")" and not state and len(stack) > 1):
            stack.pop()
        elif not state and character in "'\"":
            stack.append(character)
        elif (
            character == "(" and (not state or (state == '"' and text[position - 1] == "$")) and not _WINDOWS
        ):
            stack.append("")
    return tuple(states)


@lru_cache(maxsize=256)
def needs_shell(text: str) -> bool:
    """Whether a command has syntax or a first word that only a shell understands."""
    text = text.strip()
    for position, (character, state) in enumerate(zip(text, _quoting(text), strict=True)):
        starts_word = position == 0 or text[position - 1].isspace()
        if not state and (character in _SYNTAX or (character in "~#" and starts_word and not _WINDOWS)):
            return True
        if (state == '"' and character in ("%" if _WINDOWS else "$`")) or (state, character) == ("\\", "\n"):
            return True
    first = next(iter(text.split()), "")
    return first in SHELL_WORDS or bool(_ASSIGNMENT.match(first))


def argv(
    template: Template, scope: Scope, *, shell: bool | None = None, program: Sequence[str] = ()
) -> list[str]:
    """Expand a template into arguments.

    A list never meets a shell. A string gets one when `shell` says so, or else when it needs one.
    """
    if not isinstance(template, str):
        return [scope.expand(word) for word in template]
    if not (needs_shell(template) if shell is None else shell):
        return [scope.expand(word) for word in split(template)]
    if program:
        return [*program, "-c", _posix_script(template, scope)]
    if _WINDOWS:
        return [os.environ.get("COMSPEC", "cmd.exe"), "/d", "/s", "/c", _cmd_script(template, scope)]
    return ["/bin/sh", "-c", _posix_script(template, scope)]


def _posix_script(template: str, scope: Scope) -> str:
    """Expand a template for sh.

    A value with any special character travels in a shell variable, which no context parses as code.
    """
    states = _quoting(template)
    variables: dict[str, str] = {}

    def insert(match: re.Match[str]) -> str:
        value = scope.lookup(match)
        if value is None or match[1] or _HARMLESS.fullmatch(value):
            return match[0] if value is None else value
        reference = "${" + variables.setdefault(value, f"_value{len(variables) + 1}") + "}"
        return {'"': reference, "'": f"'\"{reference}\"'"}.get(states[match.start()], f'"{reference}"')

    script = PLACEHOLDER.sub(insert, template)
    return "".join(f"{name}={shlex.quote(value)}; " for value, name in variables.items()) + script


def _cmd_script(template: str, scope: Scope) -> str:
    """Expand a template for cmd.exe, and refuse a value that it cannot quote."""
    states = _quoting(template)

    def insert(match: re.Match[str]) -> str:
        value = scope.lookup(match)
        if value is None or match[1] or _HARMLESS.fullmatch(value):
            return match[0] if value is None else value
        if re.search(r'["%!\r\n]', value):
            raise OperationError(
                f"cmd.exe cannot quote the value of {match[0]}. Write the command as a list."
            )
        return value if states[match.start()] == '"' else f'"{value}"'

    return PLACEHOLDER.sub(insert, template)


def simple_commands(template: Template, *, shell: bool | None = None) -> Iterator[list[str]]:
    """Yield the steps of a template, each as its words, unexpanded. A step that cannot be read has none."""
    if not isinstance(template, str):
        yield [str(word) for word in template]
        return
    if not (needs_shell(template) if shell is None else shell):
        yield list(split(template))
        return
    try:
        tokens = split(template, operators=True)
    except ValueError:
        return  # a quote in a comment or a here-document
    words: list[str] = []
    for token in (*tokens, ";"):
        if token and set(token) <= set("();|&\n"):
            known = words and not token.startswith("(") and not re.search(r"[$`*?<>%]|^[~#]", words[0])
            yield words if known else []
            words = []
        elif not words and token.startswith("PATH="):
            yield ["export"]
        elif words or not (_ASSIGNMENT.match(token) or token in _LEADS_A_COMMAND):
            words.append(token)


def display(words: Sequence[str]) -> str:
    """Join arguments into a line that can be pasted into a shell."""
    return subprocess.list2cmdline(words) if _WINDOWS else shlex.join(words)
