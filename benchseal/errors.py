"""The errors that users see. Each message gives the cause and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches

from benchseal.messages import Message, Text, join


class BenchsealError(Exception):
    """Any failure that is the user's to act on. `exit_code` is what the CLI exits with.

    An error that advises a flag, a key or a command is raised with a `Message`, any other with a sentence.
    """

    exit_code = 3

    @property
    def text(self) -> Text:
        """What the error was raised with. Unlike `str(error)`, it can be worded for any surface."""
        return self.args[0] if self.args and isinstance(self.args[0], Message) else str(self)


class InputError(BenchsealError):
    """Bad input or usage. Nothing was started or charged."""

    exit_code = 2

    def __init__(self, message: Text, problems: Iterable[Text] = ()) -> None:
        unique = {str(problem): problem for problem in problems}
        self.problems = list(unique)
        parts = [message]
        for problem in unique.values():
            parts += ["\n  - ", problem]
        has_code = any(isinstance(part, Message) for part in parts)
        super().__init__(join(*parts) if has_code else "".join(map(str, parts)))


class OperationError(BenchsealError):
    """An operation failed or was refused. Everything produced so far is kept.

    `variants` names the variants at fault, if the cause lies with some of them.
    """

    def __init__(self, message: Text, *, variants: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.variants = frozenset(variants)


class BudgetError(OperationError):
    """The work does not fit a phase's limit or the run's budget."""


class BuildError(OperationError):
    """A revision does not build."""


class UnfairError(OperationError):
    """A fairness check failed in the pilot, and left no comparison to measure."""

    exit_code = 1


def text_of(error: BaseException) -> Text:
    """Return any exception's text, as a message if it was raised with one."""
    return error.text if isinstance(error, BenchsealError) else str(error)


def suggest(word: str, known: Iterable[str]) -> str:
    """Return advice for an unknown name: the nearest known one, or else a list of them."""
    names = sorted(set(known))
    if close := get_close_matches(word, names, n=1):
        return f"did you mean {close[0]!r}?"
    if not names:
        return "none are defined"
    from benchseal.text import some  # only here, because its patterns take time to compile at start-up

    return f"choose from {some(names, 20)}"
