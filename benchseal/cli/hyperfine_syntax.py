"""Rewriting hyperfine's command-line syntax before parsing, and hints for what has no equivalent."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from benchseal.errors import InputError

_MARKUP = (
    "is not supported: a verdict's warnings need a format that benchseal escapes. Use --export-markdown."
)
UNSUPPORTED_FLAGS = {
    "--export-asciidoc": _MARKUP,
    "--export-orgmode": _MARKUP,
    "--min-benchmarking-time": "is not supported: a comparison goes on until its answer is known. "
    "Ask for more with --precision or --min-runs.",
    "--debug-mode": "is not supported: it serves hyperfine's own tests.",
}


def translate_arguments(arguments: Sequence[str]) -> list[str]:
    """Rewrite hyperfine's arguments for the parser, and refuse the unsupported ones.

    The parser has no optional values, so `--ignore-failure=CODES` becomes a flag of its own, and `-S`
    gets a value if it has none.
    """
    words: list[str] = []
    for place, word in enumerate(arguments):
        if word == "--":
            return [*words, *arguments[place:]]
        flag, has_value, value = word.partition("=")
        if flag in UNSUPPORTED_FLAGS:
            raise InputError(f"{flag} {UNSUPPORTED_FLAGS[flag]}")
        if word == "-S" and words[-2:-1] not in (["-L"], ["--parameter-list"]):
            from benchseal.cli.hyperfine_shell import takes_shell

            words.append("--shell" if takes_shell(arguments[place + 1 :], arguments) else "--shell=default")
        elif flag in ("--ignore-failure", "-i") and has_value:
            words += ["--ignore-failure"] if value == "all-non-zero" else [f"--ignore-exit-codes={value}"]
        else:
            words.append(word)
    return words


def hint(arguments: Sequence[str], commands: Collection[str]) -> str | None:
    """Suggest `run` or `compare` for a command line that begins with no command, nor a typo of one."""
    first = arguments[0] if arguments else ""
    if first in commands or (first.isalpha() and get_close_matches(first, commands, cutoff=0.75)):
        return None
    from benchseal.config.shell import display

    if first.endswith(".toml"):
        return f"To run a campaign file: {display(['benchseal', 'run', *arguments])}"
    if all(word.startswith("-") for word in arguments) or arguments[-1].endswith(".toml"):
        return None
    return f"To compare commands: {display(['benchseal', 'compare', *arguments])}"
