"""The JSON Schema of a campaign file, and campaign.md, from the models that validate one."""

import json
import typing
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from benchseal.config.campaign import Campaign
from benchseal.config.tables import Settings
from scripts.reference import docstrings
from scripts.reference.markdown import anchor, described, either, page_of, table

Schema = dict[str, Any]

_INTRODUCTION = """\
A [campaign](../guide/campaigns.md) is a TOML file that says what to compare. It needs a `name`, and a
variant, a `[suite]` or a `[harness]`. Paths and commands count from the file's folder. A file with mistakes
exits 2 before anything runs, and lists them all. Commands may use [placeholders](cli.md#placeholders), and
sizes have [limits](cli.md#limits).

An editor that uses Taplo or Tombi for TOML completes and checks the keys if the file
begins with `#:schema ./benchseal.schema.json`. `benchseal init` writes both that line and the schema. After
an upgrade, or for a file of your own, run `benchseal schema > benchseal.schema.json`. The schema knows keys,
types and ranges, and `benchseal run --dry-run` checks the rest."""
_SHARED = "For all variants, or for one"
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


class _ForToml(GenerateJsonSchema):
    """Generates the schema of TOML, which has no null, with the fields' docstrings as descriptions."""

    def nullable_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Schema:
        if schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def dict_schema(self, schema: Any) -> Schema:
        # Pydantic's patternProperties would leave the keys that do not match unchecked.
        return {
            "type": "object",
            "additionalProperties": self.generate_inner(schema["values_schema"]) or True,
        }

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> Schema:
        model, found = schema["cls"], super().model_schema(schema)
        for key, each in found["properties"].items():
            own = next(docstrings.models_in(model.model_fields[key].annotation), None)
            text = own.__doc__ if own else docstrings.of_field(model, key)
            each["description"] = described(text, f"{model.__name__}.{key}", "a docstring under the field")
        return found


@cache
def schema() -> Schema:
    """Return the JSON Schema, in draft 7, which editors know best."""
    found = Campaign.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_ForToml)
    tables = found.pop("$defs")
    # A model's validators accept these short forms, which its fields do not show.
    is_profile = {"properties": {"preset": {"const": "profile"}}, "required": ["preset"]}
    tables["Evidence"] = _requiring_nothing_if(is_profile, tables["Evidence"])
    limits = tables["Suite"]["properties"]["limits"]
    dotted = {"type": "object", "additionalProperties": {"$ref": "#/definitions/Limit"}}
    tables["Limit"] = {"anyOf": [limits["additionalProperties"], dotted]}
    limits |= dotted
    # The benchseal.toml of a suite has no name.
    found = _requiring_nothing_if({"required": ["suite"]}, found)
    about = {"title": "benchseal campaign", "description": "What to compare, and what would count as a win."}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **found, **about, "definitions": tables}


def _requiring_nothing_if(condition: Schema, value: Schema) -> Schema:
    """Return a table's schema, whose required keys are optional where the table meets a condition."""
    is_open = {"additionalProperties": True}  # Tombi takes a part without this to allow no other key
    rest = {key: each for key, each in value.items() if key != "required"}
    return rest | {"if": condition | is_open, "else": {"required": value["required"]} | is_open}


def schema_text() -> str:
    """Return the schema as it is shipped. It is ASCII, so that any shell can redirect it to a file."""
    return json.dumps(schema(), indent=1) + "\n"


def page() -> str:
    """Return the page."""
    sections = {
        "Top level": _keys(Campaign, _own_keys(Campaign)),
        _SHARED: f"{_docstring(Settings)}\n\n{_keys(Campaign, Settings.model_fields)}",
        **dict(_tables(Campaign, "")),
    }
    index = " · ".join(f"[{heading}]({anchor(heading)})" for heading in sections)
    parts = [_INTRODUCTION, index, *(f"## {heading}\n\n{text}" for heading, text in sections.items())]
    return page_of("Campaign keys", "the docstrings of the campaign's tables and fields", parts)


def _docstring(model: type[BaseModel]) -> str:
    return described(model.__doc__, model.__name__, "a docstring")


def _own_keys(model: type[BaseModel]) -> list[str]:
    """Return a table's keys, less those that are tables themselves, and those that have their own section."""
    shared = Settings.model_fields if issubclass(model, Settings) else ()
    return [
        key
        for key, field in model.model_fields.items()
        if key not in shared and not any(docstrings.models_in(field.annotation))
    ]


def _tables(model: type[BaseModel], prefix: str) -> Iterator[tuple[str, str]]:
    """Yield the heading and the text of each table within a table."""
    for key, field in model.model_fields.items():
        for inner in docstrings.models_in(field.annotation):
            container = typing.get_origin(field.annotation)
            path = prefix + key + ".NAME" * (container is dict)
            also = f" It also takes the keys [above]({anchor(_SHARED)})." * issubclass(inner, Settings)
            heading = f"`[[{path}]]`" if container is list else f"`[{path}]`"
            yield heading, f"{_docstring(inner)}{also}\n\n{_keys(inner, _own_keys(inner))}"
            yield from _tables(inner, f"{path}.")


def _keys(model: type[BaseModel], keys: Iterable[str]) -> str:
    """Return the table of these keys of a model."""
    properties = schema()["definitions"].get(model.__name__, schema())["properties"]

    def default(key: str) -> str:
        if model.model_fields[key].is_required():
            return "required"
        value = properties[key].get("default")
        return "" if value in (None, "", [], {}) else f"`{json.dumps(value)}`"

    rows = (
        (f"`{key}`", _type(properties[key]), default(key), properties[key]["description"]) for key in keys
    )
    return table(("Key", "Type", "Default", "Meaning"), rows)


def _type(value: Schema) -> str:
    """Word a value's type, with its choices or its range."""
    if "anyOf" in value:
        return either([_type(each) for each in value["anyOf"]])
    if "enum" in value or "const" in value:
        return either([f'`"{each}"`' for each in value.get("enum") or [value["const"]]])
    kind = {"array": "list", "object": "table"}.get(value["type"], value["type"])
    if item := {"string": "strings", "integer": "integers"}.get(value.get("items", {}).get("type")):
        return f"list of {_type(value['items']) if 'enum' in value['items'] else item}"
    bounds = [f"{sign} {value[key]:,.10g}" for key, sign in _BOUNDS.items() if value.get(key, 1e9) < 1e9]
    return f"{kind} {', '.join(sorted(bounds, key=lambda each: each[0] in '<≤'))}".strip()
