"""The errors that users see. Each message gives the cause and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches


class BenchsealError(Exception):
    """A failure that the user can act on. `exit_code` is what the CLI exits with."""

    exit_code = 3


class InputError(BenchsealError):
    """Bad input or usage. Nothing was started or charged."""

    exit_code = 2

    def __init__(self, message: str, problems: Iterable[str] = ()) -> None:
        self.problems = list(dict.fromkeys(problems))
        super().__init__("\n".join([message, *(f"  - {problem}" for problem in self.problems)]))


class OperationError(BenchsealError):
    """An operation failed or was refused. Everything produced so far is kept.

    `variants` names the variants at fault, if the cause lies with some of them.
    """

    def __init__(self, message: str, *, variants: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.variants = frozenset(variants)


class BudgetError(OperationError):
    """The work does not fit a phase's limit or the run's budget."""


class BuildError(OperationError):
    """A revision does not build."""


class UnfairError(OperationError):
    """A fairness check failed in the pilot, and left no comparison to measure."""

    exit_code = 1


def suggest(word: str, known: Iterable[str]) -> str:
    """Return advice for an unknown name: the nearest known one, or else a list of them."""
    names = sorted(set(known))
    if close := get_close_matches(word, names, n=1):
        return f"did you mean {close[0]!r}?"
    if not names:
        return "none are defined"
    return "choose from " + ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
