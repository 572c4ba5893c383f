"""What people type out of habit from hyperfine, where the parser alone would not understand or explain it."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from benchseal.errors import InputError

_MARKUP = (
    "is not supported: a verdict's warnings need a format that benchseal escapes. Use --export-markdown."
)
LEFT_OUT = {
    "--export-asciidoc": _MARKUP,
    "--export-orgmode": _MARKUP,
    "--min-benchmarking-time": "is not supported: a comparison goes on until its answer is known. "
    "Ask for more with --precision or --min-runs.",
    "--debug-mode": "is not supported: it serves hyperfine's own tests.",
}


def translated(arguments: Sequence[str]) -> list[str]:
    """`compare`'s arguments, with an optional value under a flag of its own."""
    words: list[str] = []
    for place, word in enumerate(arguments):
        if word == "--":
            return [*words, *arguments[place:]]
        flag, has_value, value = word.partition("=")
        if flag in LEFT_OUT:
            raise InputError(f"{flag} {LEFT_OUT[flag]}")
        if "HYPERFINE_ITERATION" in word:
            raise InputError(
                "$HYPERFINE_ITERATION is not set, as runs are interleaved. Write {seed}, which differs "
                "for every block."
            )
        if flag in ("--ignore-failure", "-i") and has_value:
            words += ["--ignore-failure"] if value == "all-non-zero" else [f"--ignore-exit-codes={value}"]
        else:
            words.append(word)
    return words


def hint(arguments: Sequence[str], commands: Collection[str]) -> str | None:
    """For a line that names none of benchseal's commands, and is no slip of one."""
    first = arguments[0] if arguments else ""
    if first in commands or (first.isalpha() and get_close_matches(first, commands, cutoff=0.75)):
        return None
    from benchseal.config.shell import display

    if first.endswith(".toml"):
        return f"To run a campaign file: {display(['benchseal', 'run', *arguments])}"
    if all(word.startswith("-") for word in arguments) or arguments[-1].endswith(".toml"):
        return None
    return f"To compare commands: {display(['benchseal', 'compare', *arguments])}"
