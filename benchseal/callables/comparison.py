"""Turning callables into a campaign of functions, and running it."""

import contextlib
import copy
import functools
import hashlib
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchseal.attempt.observer import Observer
from benchseal.callables import pickling
from benchseal.callables.display import DisplayedResult
from benchseal.callables.pickling import Function
from benchseal.callables.progress import progress_line
from benchseal.cli.inline_campaign import claim_of, project_of, with_budget
from benchseal.config.placeholders import escape_unknown
from benchseal.core.fairness import Check
from benchseal.errors import InputError
from benchseal.messages import join
from benchseal.records import Scalar
from benchseal.runner import driver
from benchseal.store import shared_inputs

_SOFT_LIMIT = 8.0  # seconds a replicate


def _name_of(function: Function) -> str:
    """Return a function's name, a partial's function's, or an object's class's."""
    if isinstance(function, functools.partial):
        return _name_of(function.func)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def _variants(functions: Sequence[Any], names: Sequence[str]) -> dict[str, Function]:
    """Check the callables, and give each a name of its own."""
    if not functions:
        raise InputError("Give the functions to compare, as in benchseal.compare(old, new, arguments=make).")
    for place, each in enumerate(functions, 1):
        if not callable(each):
            raise InputError(
                f"Function {place} is a {type(each).__name__}, which cannot be called. Pass the function "
                "itself, or a lambda that calls it."
            )
    if isinstance(names, str) or (names and not len(functions) == len(names) == len(set(names))):
        raise InputError(f"names is {names!r}. Give a list of {len(functions)} different names.")
    given = list(names or map(_name_of, functions))
    return {
        name if given.count(name) == 1 else f"{name} #{place}": function
        for place, (name, function) in enumerate(zip(given, functions, strict=True), 1)
    }


def _maker(arguments: Function | tuple[Any, ...]) -> Function:
    """Return the function that makes a call's arguments. Fixed ones are copied for each call."""
    if isinstance(arguments, tuple):
        return lambda seed: copy.deepcopy(arguments)
    if not callable(arguments) or hasattr(arguments, "__array__"):
        raise InputError(
            f"arguments is a {type(arguments).__name__}. Give a function that makes them from a seed, or a "
            "tuple such as (x,)."
        )
    return arguments


def _as_list(values: Any) -> Any:
    """Return a tuple, a range or an array as a list. Anything else is left for validation to refuse."""
    if hasattr(values, "tolist"):
        return values.tolist()
    return list(values) if isinstance(values, tuple | range) else values


def _without_none(table: Mapping[str, object]) -> dict[str, object]:
    """Leave out the keys that were not given."""
    return {key: value for key, value in table.items() if value is not None}


def compare(
    *functions: Function,
    arguments: Function | tuple[Any, ...] | None = None,
    names: Sequence[str] = (),
    cases: Mapping[str, Sequence[Scalar]] | None = None,
    reset: Function | None = None,
    in_place: bool = False,
    check_answers: bool = True,
    answers: Mapping[str, Any] | None = None,
    at_least: float | None = None,
    no_worse_than: float | None = None,
    margin: float | None = None,
    precision: float | None = None,
    budget: float | None = None,
    cpus: str | None = None,
    inputs: Sequence[str | Path] = (),
    accept: Sequence[Check] = (),
    store: str | Path | None = None,
    sign: str | Path | None = None,
    observer: Observer | None = None,
) -> DisplayedResult:
    """Time callables against the first, check that their answers agree, and return the sealed result.

    Each is copied, with all that it refers to, into a process of its own. Yours are left as they are.

    Args:
        functions: Functions, lambdas, PyTorch modules or other callables. The first is the baseline.
        arguments: A function from a seed, and the case by keyword, to a tuple of arguments. Or one tuple.
        names: A name for each function. Default: their own.
        cases: The values to compare at, as in {"n": [10, 1000]}.
        reset: Called untimed before each call, to restore weights or an optimiser.
        in_place: The functions may change their arguments.
        check_answers: False compares no answers.
        answers: The keys of a campaign's [answers], as in {"rtol": 1e-3}. `compare` may be a function.
        at_least: Claim that each later function has this speedup over the first.
        no_worse_than: Claim that none is slower than the first by more than this fraction.
        margin: Differences within this fraction do not matter.
        precision: Go on until the interval is within this fraction either way.
        budget: Seconds for everything. Given this, a close question may use all of it.
        cpus: The CPUs to run on, as in "0-3".
        inputs: Further files, folders or globs to freeze.
        accept: The fairness checks whose failure is intended.
        store: Where the run is kept. Default: ./.benchseal.
        sign: An SSH key with which to sign the seal.
        observer: What is told of progress. Default: one line, in a terminal or a notebook.

    Raises:
        InputError: The functions cannot be copied, called or compared. There is no run then.
    """
    if pickling.VARIANT in os.environ:
        raise InputError(
            "A module that the functions need calls benchseal.compare when it is imported. Put that call "
            'under if __name__ == "__main__".'
        )
    variants, table = _variants(functions, names), dict(answers or {})
    if (claim := claim_of(at_least, no_worse_than)) and len(variants) < 2:
        raise InputError("A claim compares a function with the first one. Give at least two.")
    if cases and isinstance(arguments, tuple):
        raise InputError("Fixed arguments are the same in every case. Give a function that makes them.")
    shared = {"arguments": _maker(arguments)} if arguments is not None else {}
    shared |= {"reset": reset} if reset else {}
    shared |= {"compare": table["compare"]} if callable(table.get("compare")) else {}
    folder = pickling.save(variants, shared)
    path = pickling.portable(folder)
    references = {key: f"{path}/{pickling.LOADER}:{key}" for key in ("function", *shared)}
    if "compare" in references:
        table["compare"] = references.pop("compare")
    function = references.pop("function")
    document = {
        "name": f"callables-{hashlib.sha256(json.dumps([*variants]).encode()).hexdigest()[:8]}",
        "cases": {key: _as_list(values) for key, values in (cases or {}).items()},
        "inputs": [f"{path}/*.pickle", *(escape_unknown(str(each), set()) for each in inputs)],
        "accept": list(accept),
        "functions": references
        | {
            "python": escape_unknown(sys.executable, set()),
            "in_place": in_place,
            "check_answers": check_answers,
        },
        "variants": {
            name: {"function": function, "env": {pickling.VARIANT: str(place)}}
            for place, name in enumerate(variants)
        },
        "measure": _without_none({"margin": margin, "precision": precision, "soft_limit": _SOFT_LIMIT}),
        "claims": [
            {"variant": escape_unknown(name, set()), key: value}
            for name in list(variants)[1:]
            for key, value in claim.items()
        ],
    } | _without_none({"answers": table or None, "cpus": cpus})
    with contextlib.nullcontext(observer) if observer else progress_line() as progress:
        try:
            project = project_of(with_budget(document, budget, explain=False))
            invocation = f"benchseal.compare({', '.join(variants)})"
            job = driver.start(project, store=store, sign=sign, observer=progress, invocation=invocation)
        except BaseException as error:
            shared_inputs.remove_if_unused(folder)
            if isinstance(error, InputError):  # the user knows them by their keywords
                words = str(join(error.text).for_run(in_file=False, in_python=True))
                raise InputError(words.replace(f"{path}/{pickling.LOADER}:", "")) from None
            raise
        shared_inputs.keep(folder, job.run)
        result = driver.drive(job)
    if result.status == "cancelled":  # the run is sealed, and the user's program should stop too
        raise KeyboardInterrupt
    return DisplayedResult.of(result, job.run)
