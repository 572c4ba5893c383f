"""result.md: the keys of result.json and of what `--json` prints, from the records that hold them."""

import dataclasses
import types
import typing
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any

from pydantic import BaseModel

from scripts.reference import docstrings
from scripts.reference.markdown import anchor, described, either, page_of, table

_INTRODUCTION = """\
With `--json`, a command prints one JSON document on stdout. A key keeps its name and its meaning in later
releases, which may add keys. Sentences may change, so a script should read the codes, which [reason
codes](reasons.md) explains. A figure that cannot be known is null."""

# A record's heading, where it is defined, and what prints it.
DOCUMENTS = {
    "result.json": (
        "schemas.result:Result",
        "`run`, `compare`, `suite`, `timeit`, `pytest`, `rank`, `reproduce`, `resume`, `retry` and `show` "
        "print this, and add `path`, the run's place.",
    ),
    "combine": ("schemas.combined:CombinedResult", "A run on several pools, or in shards, prints it too."),
    "verify": ("bundle.verify:Verification", ""),
    "run --dry-run": ("runner.dry_run:DryRun", ""),
    "diff": ("output.run_diff:RunDiff", ""),
    "bisect": ("bisect.records:Bisection", ""),
    "backfill": ("backfill.records:Backfill", ""),
    "loop try": ("schemas.loop:Try", ""),
    "loop status": ("loop.records:Status", "`loop start` prints it too."),
    "loop restore": ("loop.records:Restored", ""),
    "loop finish": ("loop.records:Finish", ""),
    "history NAME": ("history.records:History", ""),
    "history": ("history.overview:Overview", ""),
    "nightly": ("history.night_records:Night", ""),
    "accept": ("history.acceptance:AcceptResult", ""),
    "publish": ("history.publishing:Publication", ""),
    "prune": ("history.prune_records:PruneResult", ""),
}
# The commands that print a few keys, and have no record for them.
SMALL_DOCUMENTS = {
    "doctor": "`ok`, and `findings`: each with a warning's `code` and `message`, and `fatal`",
    "list": "A list. Each run has `run_id`, `name`, `created_at`, `status`, `summary`, `spent_seconds`, "
    "`follows` and `path`",
    "init": "`path`",
    "report": "`run_id`, `path` and `sealed`",
    "export": "`run_id`, `format`, and `path` or `text`. With `--with-sources`, also `sources`",
    "upload": "`run_id`, `path` and `sealed`",
    "pack": "`path`, `sha256`, `size_bytes`, `files`, `revisions` and `left_out`",
    "inspect": "`format`, `ok` and `problems`. A benchmark's file adds `figures`, `skipped`, `notes`, and "
    "`samples`, each with `name`, `value`, `unit` and `better`. A sanitizer's or a GPU profiler's adds the "
    "keys of [evidence.reading](#evidencereading)",
    "suite": "If nothing has changed, only `summary`, and `status`, which is `nothing-changed`",
    "serve": "`api_url`, `ui_url`, `sign_in_url`, `overview_url`, `profile`, `deployments`, "
    "`needs_password`, `kept`, `crashed` and `example`. With `--link`, only `sign_in_url`",
    "deploy": "`deployments`, `pools` and `kept`",
    "cache": "See [the page cache](../operations/cache.md)",
    "monitor start": "`run_id`, `backend` and `csv`",
    "monitor finalize": "`path`, and `summary`, the [monitor's](../operations/monitor.md) summary.json",
    "monitor run": "`returncode`, `error`, `output_folder`, and `bundle`, which is what `finalize` prints",
    "proxy-stats": "See [the proxy's counters](../operations/proxy-stats.md)",
    "spark": "`audit` and `drill` give each route's status, by its name. `draft` gives `path`, `profile` and "
    "`warnings`",
}
# Keys that mean the same in most records. A field's own docstring comes first.
COMMON_KEYS = {
    "schema": "The version of the document's format.",
    "run_id": "The run's id.",
    "name": "The campaign's name.",
    "path": "Where the run is stored.",
    "created_at": "When the run began, in UTC.",
    "started_at": "When it began, in UTC.",
    "benchseal_version": "The release that made it.",
    "freeze_sha256": "The hash of the frozen plan, which can be published before the measurements.",
    "seal_sha256": "The hash of the run's seal.",
    "phase": "The phase.",
    "attempt": "The number of the attempt at the phase, from 1.",
    "case": "The case's values, by key.",
    "variant": "The variant's name.",
    "baseline": "The variant that it is compared with.",
    "metric": "The metric's name.",
    "unit": "The metric's unit.",
    "better": "Which direction of the metric wins.",
    "cases": "The values that a case must have for the claim to cover it. Empty means every case.",
    **dict.fromkeys(("at_least", "no_worse_than", "at_most", "no_less_than"), "As in the campaign's claim."),
    "speedup": "How many times better it is than the baseline. Below 1 is a loss.",
    "low": "The lower end of the interval.",
    "high": "The upper end of the interval.",
    "verdict": "For a metric that is no time, `faster` means better and `slower` worse.",
    "reason_code": "Why, as a [reason code](reasons.md).",
    "reason": "Why, as a sentence.",
    "summary": "The answer, as a sentence.",
    "error": "Why it failed, if it did.",
    "error_source": "The parameters from which benchseal words the error again. They may change.",
    "warnings": "What could change how you read the result.",
}
_SCALARS = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null", Any: "any"}


def page() -> str:
    """Return the page."""
    roots = {resolve_name(f"benchseal.{place}"): heading for heading, (place, _) in DOCUMENTS.items()}
    headings = dict(roots)
    parts = [
        _INTRODUCTION,
        " · ".join(f"[{each}]({anchor(each)})" for each in [*DOCUMENTS, "Other commands"]),
    ]
    for model, heading in roots.items():
        parts += [f"## {heading}", DOCUMENTS[heading][1]]
        parts += _record(model, "" if heading == "result.json" else f"{heading}: ", headings)
    others = table(("Command", "Keys"), ((f"`{name}`", keys) for name, keys in SMALL_DOCUMENTS.items()))
    return page_of("JSON keys", "the records' docstrings", [*parts, "## Other commands", others])


def _record(model: type[BaseModel], prefix: str, headings: dict[type, str]) -> Iterator[str]:
    """Yield a record's description and its table, then a section for each record in it that has none yet."""
    model.model_rebuild()
    base = next((each for each in model.__mro__[1:] if each in headings), None)
    fields = {
        key: each for key, each in model.model_fields.items() if not base or key not in base.model_fields
    }
    new = {}
    for key, field in fields.items():
        for inner in docstrings.models_in(field.annotation):
            if inner not in headings:
                new[inner] = headings[inner] = prefix + key
    inherited = f" It has the keys of {_type(base, headings)}, and these." if base else ""
    yield described((model.__doc__ or "").partition("\n\n")[0], model.__name__, "a docstring") + inherited
    rows = []
    for key, field in fields.items():
        name = field.alias or key
        text = docstrings.of_field(model, key) or COMMON_KEYS.get(name)
        meaning = described(text, f"{model.__module__}.{model.__name__}.{key}", "a docstring under the field")
        rows.append((f"`{name}`", _type(field.annotation, headings), meaning))
    yield table(("Key", "Type", "Meaning"), rows)
    for inner, heading in new.items():
        yield f"### {heading}"
        yield from _record(inner, f"{heading}.", headings)


def _type(annotation: Any, headings: dict[type, str]) -> str:
    """Word a type, with a link for each record in it."""
    return either(list(dict.fromkeys(_alternatives(annotation, headings))))


def _alternatives(annotation: Any, headings: dict[type, str]) -> Iterator[str]:
    """Yield the words for each member of a union, or for a type that is none."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        yield from (f"`{each}`" for each in arguments)
    elif origin in (typing.Union, types.UnionType):
        yield from (word for each in arguments for word in _alternatives(each, headings))
    elif origin is typing.Annotated:
        yield from _alternatives(arguments[0], headings)
    elif origin in (list, tuple):
        yield f"list of {_type(arguments[0], headings)}"
    elif origin is dict:
        named = arguments[1] in headings or typing.get_origin(arguments[1]) is typing.Literal
        yield f"object of {_type(arguments[1], headings)}" if named else "object"
    elif annotation in headings:
        yield f"[{headings[annotation]}]({anchor(headings[annotation])})"
    else:
        yield "object" if dataclasses.is_dataclass(annotation) else _SCALARS[annotation]
