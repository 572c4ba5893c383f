"""Building the campaign of a ranking, for functions, KernelBench's files or commands. Nothing runs here."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from benchseal.config import from_commands
from benchseal.config.placeholders import escape_unknown
from benchseal.config.tables import MOST_CANDIDATES
from benchseal.errors import InputError
from benchseal.rank import candidates

_COMMAND_SOFT_LIMIT, _FUNCTION_SOFT_LIMIT = 15.0, 3.0  # seconds a replicate, if the finalists are close
_FUNCTION_GRACE = 2.0  # seconds. Generated code often hangs, and each hang costs the whole wait
_KERNELBENCH_RTOL = 1e-4  # its own for float32

Document = dict[str, Any]


def command_campaign(
    commands: Sequence[str], *, hooks: dict[str, Sequence[str]], metric: str, measure: Mapping[str, Any]
) -> Document:
    """Build the campaign that ranks commands by one metric. The first is the baseline."""
    _require_candidates(len(commands) - 1)
    document = from_commands.campaign_document(
        commands,
        names=(),
        cases={},
        hooks=hooks,
        claim={},
        metrics=[metric],
        measure={**measure, "soft_limit": _COMMAND_SOFT_LIMIT},
    )
    return document | {"name": document["name"].replace("compare", "rank"), "rank": {}}


def function_campaign(
    references: Sequence[str],
    *,
    functions: Mapping[str, Any],
    answers: Mapping[str, Any],
    measure: Mapping[str, Any],
) -> Document:
    """Build the campaign that ranks functions, or KernelBench's models if the baseline names no function.

    `references` are the baseline and the candidates' globs. The other arguments are the campaign's tables,
    in which None stands for the default.
    """
    (baseline, function), *others = candidates.expand(references[:1])
    if others:
        raise InputError(f"{references[0]} matches several files. Give the one baseline first.")
    functions, answers, found = _given(functions), _given(answers), list(candidates.expand(references[1:]))
    if function:
        entries = {f"{place}:{name or function}": place for place, name in [(baseline, None), *found]}
        variants = {reference: reference for reference in entries}
    else:
        if "arguments" in functions or any(name for _, name in found):
            raise InputError(f"Name the baseline's function too, as in {baseline}:f.")
        entries = {place: place for place, _ in [(baseline, None), *found]}
        variants = {place: f"{place}:{'Model' if place == baseline else 'ModelNew'}" for place in entries}
        functions |= {"arguments": f"{baseline}:get_inputs", "kernelbench": True}
        answers = {"rtol": _KERNELBENCH_RTOL} | answers
    _require_candidates(len(variants) - 1)
    compiling = [name for name, place in list(entries.items())[1:] if candidates.may_compile(place, baseline)]
    digest = hashlib.sha256(repr([baseline, function, functions.get("arguments")]).encode()).hexdigest()
    return {
        "name": f"rank-{digest[:8]}",
        "functions": {key: _literal(value) for key, value in functions.items()},
        **({"answers": answers} if answers else {}),
        "variants": {name: {"function": _literal(reference)} for name, reference in variants.items()},
        "measure": _given(measure) | {"soft_limit": _FUNCTION_SOFT_LIMIT, "stdout": "discard"},
        "rank": {"grace": _FUNCTION_GRACE, "compiling": compiling},
    }


def _given(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value is not None}


def _literal(value: object) -> object:
    """Escape the braces of a text, so that none is read as a placeholder."""
    return escape_unknown(value, set()) if isinstance(value, str) else value


def _require_candidates(count: int) -> None:
    if count < 1:
        raise InputError("There is no candidate beside the baseline. Give at least one after it.")
    if count > MOST_CANDIDATES:
        raise InputError(
            f"There are {count:,} candidates, and the limit is {MOST_CANDIDATES:,}. "
            "Rank them in parts, and then rank the winners."
        )
