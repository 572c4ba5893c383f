"""The campaign keys of Python code: `[functions]`, and each variant's function or statement."""

from typing import TYPE_CHECKING

from benchseal.config.fields import Table, Text, Word
from benchseal.kinds.answer_keys import Answers
from benchseal.kinds.registry import KindKeys

if TYPE_CHECKING:
    from benchseal.config.campaign import Campaign


class Functions(Table):
    """The `[functions]` table: how the variants' Python code is run."""

    python: Text = "python"
    arguments: Text | None = None
    reset: Text | None = None
    in_place: bool = False
    check_answers: bool = True
    kernelbench: bool = False  # `arguments` is a problem's get_inputs, and each function a model's class
    setup: Word = ""
    pytest: list[Word] | None = None


class CodeKeys(Table):
    """The keys that say which Python code a variant times."""

    function: Text | None = None
    statement: Text | None = None
    in_place: bool | None = None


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
