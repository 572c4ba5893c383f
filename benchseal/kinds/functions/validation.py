"""Validation of a campaign of functions, statements or pytest-benchmark tests."""

import keyword
import re
from collections.abc import Iterable, Iterator

from benchseal.config.campaign import Campaign, Variant
from benchseal.config.placeholder_scope import constant_names
from benchseal.config.placeholders import names_in
from benchseal.errors import suggest
from benchseal.kinds.answer_keys import Answers
from benchseal.kinds.functions.keys import CodeKeys, Functions, code_of, function_table

_REFERENCE = re.compile(r".+:[^\W\d]\w*(\.[^\W\d]\w*)*")
_FORMS = ("command", "function", "statement")
_OWNERS = {"arguments": "function", "reset": "function", "in_place": "function", "setup": "statement"}
_OF_COMMANDS = ("prepare", "check", "cleanup", "keep")


def problems(campaign: Campaign) -> Iterator[str]:
    """List what is wrong with a campaign that times Python code."""
    is_suite, forms = function_table(campaign).pytest is not None, _forms(campaign)
    yield from _form_problems(campaign)
    for name, given in forms.items():
        if not given and not is_suite:
            yield f"variants.{name}.function: is required; add it"
    used = (given[0] for given in forms.values() if given)
    yield from _table_problems(campaign, "pytest" if is_suite else min(used, default="function"))
    yield from _command_key_problems(campaign)
    for name, variant in campaign.variants.items():
        yield from _variant_problems(campaign, name, variant)
    yield from _evidence_problems(campaign)


def misplaced_keys(campaign: Campaign) -> Iterator[str]:
    """List the problems of a campaign of another kind that sets keys of this one."""
    yield from _form_problems(campaign)
    if campaign.table(Functions) or any(
        given and given[0] != "command" for given in _forms(campaign).values()
    ):
        yield "functions: they need variants with a function or a statement, and no [load] or [harness]"


def _forms(campaign: Campaign) -> dict[str, list[str]]:
    """Return which of `command`, `function` and `statement` each variant gives."""
    return {name: [key for key in _FORMS if getattr(each, key)] for name, each in campaign.variants.items()}


def _form_problems(campaign: Campaign) -> Iterator[str]:
    """Require that the variants all say what they run in one way, and in the same way."""
    forms = _forms(campaign)
    for name, given in forms.items():
        if given and function_table(campaign).pytest is not None:
            yield f"variants.{name}.{given[0]}: functions.pytest says what every variant runs; remove it"
        elif len(given) > 1:
            yield f"variants.{name}: give only one of {' and '.join(given)}"
    used = {given[0] for given in forms.values() if given}
    if len(used) > 1:
        yield f"variants: a {' and a '.join(sorted(used))} are not timed alike; make all variants of one kind"
    for name in campaign.variants:
        if (code := code_of(campaign, name)).in_place is not None and not code.function:
            yield f"variants.{name}.in_place: only a function has arguments to change; remove it"


def _placeholder_problems(key: str, template: object, known: set[str]) -> Iterator[str]:
    """Report the placeholders that have no value when a worker starts."""
    for name in names_in(template):
        if name not in known:
            yield (
                f"{key}: {{{name}}} has no value here, since one process serves all cases and "
                f"configurations; {suggest(name, known)} (for literal braces write {{{{{name}}}}})"
            )


def _reference_problems(campaign: Campaign, key: str, given: str | None) -> Iterator[str]:
    """Check that a value names a function, as `module:name` or `file.py:name`."""
    if given and not _REFERENCE.fullmatch(given):
        yield f'{key}: {given!r} names no function; write "module:name" or "path/file.py:name"'
    yield from _placeholder_problems(key, given, constant_names(campaign))


def _keyword_problems(key: str, names: Iterable[str]) -> Iterator[str]:
    """Report the names that cannot be keyword arguments."""
    for name in names:
        if not name.isidentifier() or keyword.iskeyword(name):
            yield f"{key}.{name}: it is passed as a keyword argument, so it must be a Python name"


def _table_problems(campaign: Campaign, form: str) -> Iterator[str]:
    """Check `[functions]` and `[answers]` against the form that the variants have."""
    table, constant = function_table(campaign), constant_names(campaign)
    for key, owner in _OWNERS.items():
        if getattr(table, key) and form != owner:
            yield f"functions.{key}: it applies only to variants with a {owner}; remove it"
    yield from _reference_problems(campaign, "functions.arguments", table.arguments)
    yield from _reference_problems(campaign, "functions.reset", table.reset)
    if table.kernelbench and (campaign.cases or not table.arguments):
        yield 'functions.kernelbench: it takes no cases, and needs arguments = "problem.py:get_inputs"'
    yield from _placeholder_problems("functions.python", table.python, constant)
    yield from _placeholder_problems("functions.pytest", table.pytest, constant)
    if form == "function":
        yield from _keyword_problems("cases", campaign.cases)
    if form == "pytest" and list(campaign.cases) != ["test"]:
        yield "cases: with functions.pytest, the one key is `test`, a list of pytest's ids"
    if campaign.table(Answers) and not (form == "function" and table.check_answers):
        yield "answers: only functions' answers are compared, and only with check_answers; remove it"
    yield from _compare_problems(campaign, campaign.table(Answers) or Answers())


def _compare_problems(campaign: Campaign, answers: Answers) -> Iterator[str]:
    """Check `answers.compare`, and the keys that go with it."""
    if answers.function and not _REFERENCE.fullmatch(answers.function):
        yield f'answers.compare: {answers.function!r} is not "cosine", "top-k" or a function as "module:name"'
    elif answers.function:
        yield from _reference_problems(campaign, "answers.compare", answers.function)
        if (answers.rtol, answers.atol) != (None, None):
            yield "answers: the function in compare judges the whole answer; remove rtol and atol"
    elif answers.compare and not 0 < (answers.at_least or 0) <= 1:
        yield f"answers.at_least: {answers.compare} needs one above 0 and at most 1, such as 0.99"
    elif not answers.compare and answers.at_least is not None:
        yield 'answers.at_least: it is the bar for answers.compare; add compare = "cosine", or remove it'
    if answers.k and answers.compare != "top-k":
        yield 'answers.k: it applies only to compare = "top-k"; remove it'


def _command_key_problems(campaign: Campaign) -> Iterator[str]:
    """Refuse the keys that apply only to commands."""
    if campaign.metrics:
        yield "metrics: a function's one metric is `time`, the seconds of a call; remove the table"
    for key in ("same_output", "lockstep", "layouts", "ignore_failure"):
        if getattr(campaign.measure, key):
            yield f"measure.{key}: it applies to commands, and not to functions; remove it"
    if campaign.measure.stdout not in ("keep", "discard"):
        yield 'measure.stdout: what a function prints is kept in its log, or not; use "keep" or "discard"'
    tables = {"": campaign, **{f"variants.{name}.": each for name, each in campaign.variants.items()}}
    for prefix, table in tables.items():
        for key in (*_OF_COMMANDS, "cache", "service"):
            if getattr(table, key, None):
                yield f"{prefix}{key}: it applies to commands, and not to functions; remove it"
        known = {*constant_names(campaign), "phase", "replicate"}
        yield from _placeholder_problems(f"{prefix}cwd", table.cwd, known)
        for name, value in table.env.items():
            yield from _placeholder_problems(f"{prefix}env.{name}", value, known)


def _variant_problems(campaign: Campaign, name: str, variant: Variant) -> Iterator[str]:
    """Check one variant's function or statement, and its tuning parameters."""
    key, code = f"variants.{name}", variant.view(CodeKeys)
    yield from _reference_problems(campaign, f"{key}.function", code.function)
    if code.function:
        yield from _keyword_problems(f"{key}.tune", variant.tune)
        return
    texts = {f"{key}.statement": code.statement, "functions.setup": function_table(campaign).setup}
    for where, text in texts.items():
        yield from _placeholder_problems(
            where, text, {*constant_names(campaign), *campaign.cases, *variant.tune}
        )
    for unused in variant.tune.keys() - set(names_in(list(texts.values()))):
        yield f"{key}.tune.{unused}: nothing uses {{{unused}}}, so tuning it would only pick noise; remove it"


def _evidence_problems(campaign: Campaign) -> Iterator[str]:
    """Check the matrix of evidence that has no command, and so calls the listed variants' own code."""
    for index, evidence in enumerate(campaign.evidence):
        keys = {name for row in evidence.rows() for name in row}
        for variant in () if evidence.command else campaign.variants.keys() & set(evidence.variants):
            known = {*campaign.cases, *campaign.variants[variant].tune}
            for name in sorted(keys - known):
                yield f"evidence[{index}].matrix.{name}: {variant} has no such key; {suggest(name, known)}"
