"""The campaign keys of Python code: `[functions]`, and each variant's function or statement."""

from typing import TYPE_CHECKING

from benchseal.config.fields import Table, Text, Word
from benchseal.kinds.answer_keys import Answers
from benchseal.kinds.registry import KindKeys

if TYPE_CHECKING:
    from benchseal.config.campaign import Campaign


class Functions(Table):
    """How the variants' Python code is run.

    Hooks, `[metrics]`, services, lockstep and layouts do not apply to it.
    """

    python: Text = "python"
    """The interpreter, 3.9 or later. It need not have benchseal. `python` falls back to `python3`."""
    arguments: Text | None = None
    """A function, named like a variant's. It gets a seed, and the case by keyword, and returns a tuple of
    arguments for one call. Without it, the variants get the case by keyword."""
    reset: Text | None = None
    """A function that is called untimed before each call, such as to restore weights or an optimiser."""
    in_place: bool = False
    """The functions may change their arguments."""
    check_answers: bool = True
    """`false` compares no answers, and the result calls them `unchecked`."""
    kernelbench: bool = False
    """`arguments` is a KernelBench problem's `get_inputs`, and each `function` is a model's class."""
    setup: Word = ""
    """Python code that runs once in each process, before the variants' `statement`. It may use
    placeholders."""
    pytest: list[Word] | None = None
    """In place of functions: arguments for pytest, with the tests' ids in `cases.test`. `benchseal pytest`
    writes this."""


class CodeKeys(Table):
    """The keys that say which Python code a variant times."""

    function: Text | None = None
    """In place of `command`: a Python function, as `"module:name"` or `"path/file.py:name"`. It is imported
    from the campaign's folder or the revision's checkout."""
    statement: Text | None = None
    """In place of `command`: a Python statement, as for `benchseal timeit`. It may use placeholders."""
    in_place: bool | None = None
    """Overrides `functions.in_place` for this variant."""


def function_table(campaign: "Campaign") -> Functions:
    """Return the `[functions]` table, with its defaults if the campaign has none."""
    return campaign.table(Functions) or Functions()


def code_of(campaign: "Campaign", variant: str) -> CodeKeys:
    """Return a variant's function or statement."""
    return campaign.variants[variant].view(CodeKeys)


def works_in_place(campaign: "Campaign", variant: str) -> bool:
    """Whether a variant's function may change its arguments."""
    own = code_of(campaign, variant).in_place
    return function_table(campaign).in_place if own is None else own


def _times_python(campaign: "Campaign") -> bool:
    """Whether the campaign names pytest's tests, or a variant names a function or a statement."""
    table, codes = campaign.table(Functions), (code_of(campaign, name) for name in campaign.variants)
    return bool(table and table.pytest is not None) or any(code.function or code.statement for code in codes)


KEYS = KindKeys(
    tables={"functions": Functions, "answers": Answers},
    variant=CodeKeys,
    selects=_times_python,
    messages="benchseal.kinds.functions.catalogue:MESSAGES",
)
