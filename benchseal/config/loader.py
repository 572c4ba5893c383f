"""Reading a campaign file, and listing everything that is wrong with it at once."""

import copy
import re
import tomllib
import typing
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from benchseal.config import validation
from benchseal.config.campaign import Campaign
from benchseal.config.project import Project
from benchseal.errors import InputError, suggest
from benchseal.files import decode_text
from benchseal.freeze import declared_inputs
from benchseal.messages import Message, Text
from benchseal.text import count


def load(
    file: Path, overrides: Mapping[str, str] | None = None, *, look: bool = True, explain: bool = False
) -> Project:
    """Read and validate a campaign file. `look` also looks for its inputs and programs on this machine."""
    if file.is_dir():
        file = file / "campaign.toml"
    document = read_campaign(file)
    if explain:
        from benchseal.config.explain import with_profile

        document = with_profile(document)
    folder = file.parent.resolve()
    return from_document(document, folder, folder / file.name, overrides or {}, look=look)


def read_campaign(file: Path) -> dict[str, Any]:
    """Parse a campaign file without validating it. Raises InputError if it is no readable TOML."""
    try:
        data = file.read_bytes()
        text = decode_text(data).replace("\r\n", "\n").replace("\r", "\n")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(
            f"Cannot read {file}: {error.strerror}. `benchseal init` writes a starter."
        ) from None
    except UnicodeError as error:
        raise InputError(f"{file} is not UTF-8 text ({error}). Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}.{_syntax_advice(text, str(error))}") from None


def _syntax_advice(text: str, message: str) -> str:
    """Suggest a fix for the usual causes of a TOML syntax error."""
    if "\\" in message or "hex" in message:
        return " Put text with backslashes in 'single quotes'."
    place = re.search(r"line (\d+), column (\d+)", message)
    character = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    if not character.isascii():
        return f" The character there is {unicodedata.name(character, 'unnamed')}; retype it in plain ASCII."
    return " Remove the Markdown fence." if character == "`" else ""


def parse_overrides(settings: Iterable[str]) -> dict[str, str]:
    """Parse the NAME=VALUE arguments of `--set`."""
    pairs = [setting.partition("=") for setting in settings]
    if wrong := [name for name, equals, _ in pairs if not equals]:
        raise InputError(Message("override-without-value", given=wrong[0]))
    return {name: value for name, _, value in pairs}


def from_document(
    document: Mapping[str, Any],
    root: Path,
    file: Path | None,
    overrides: Mapping[str, str],
    *,
    look: bool = True,
) -> Project:
    """Validate a parsed campaign, and return its project. Raises InputError with all its problems."""
    campaign, key_problems = _parse_keys(document)
    problems: list[Text] = [*key_problems]
    if campaign is not None:
        campaign = campaign.kind.completed(campaign, root)
        for name in overrides.keys() - campaign.vars.keys():
            problems.append(Message("override-unknown", name=name, suggestion=suggest(name, campaign.vars)))
        for name in (name for name, value in overrides.items() if re.search("[\0\ud800-\udfff]", value)):
            problems.append(Message("override-not-text", name=name))
        project = Project(
            campaign.model_copy(update={"vars": {**campaign.vars, **overrides}}), root, file, overrides
        )
        if too_large := list(validation.size_problems(campaign)):
            problems += too_large
        else:
            problems += validation.problems(project)
            problems += _missing_files(project) if look else []
        if not problems:
            return project
    problems = list({str(each): each for each in problems}.values())
    raise InputError(
        f"{file.name if file else 'The comparison'} has {count(len(problems), 'problem')}:", problems
    )


def _missing_files(project: Project) -> list[str]:
    """List the inputs and programs that this machine lacks."""
    try:
        return declared_inputs.find_declared(project, built=False).problems
    except OSError as error:  # such as a text where a file's name belongs, or a folder that is closed to us
        return [f"cannot look for {error.filename}: {error.strerror}; check the key that names it"]


def _parse_keys(document: Mapping[str, Any]) -> tuple[Campaign | None, list[str]]:
    """Check the keys and their types, and return the campaign and its problems.

    The campaign lacks its bad keys, so that other checks can go on. It is None if it is not valid even so.
    """
    try:
        return Campaign.model_validate(document), []
    except ValidationError as failure:
        errors = failure.errors()
    problems = [f"{_dotted_key(error['loc'])}: {_error_text(error)}" for error in errors]
    rest: Any = copy.deepcopy(document)
    try:
        for error in errors:
            # Without a whole table or a declared name, its every use would be reported as well.
            if error["type"] == "extra_forbidden" or error["loc"][0] in ("budget", "measure"):
                table = rest
                for part in error["loc"][:-1]:
                    table = table[part]
                del table[error["loc"][-1]]
        return Campaign.model_validate(rest), problems
    except ValidationError:
        return None, problems


def _dotted_key(location: Sequence[int | str]) -> str:
    """Write pydantic's location of an error as a key, such as `claims[0].variant`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def _error_text(error: ErrorDetails) -> str:
    """Word one of pydantic's errors for the author of a TOML file."""
    location = error["loc"]
    if error["type"] == "extra_forbidden":
        name, known = str(location[-1]), _keys_at(location[:-1])
        if len(location) > 1 and name in Campaign.model_fields:
            return "unknown key here; move it above the first [table], where the campaign's own keys go"
        return f"unknown key; {suggest(name, known)}"
    if error["type"] == "missing":
        return "is required; add it"
    if error["type"] == "string_pattern_mismatch":
        return "cannot hold a NUL character"
    if error["type"] == "list_type" and location in (("claims",), ("evidence",)):
        return f"is a list of tables; write [[{location[0]}]], with double brackets"
    expected = {
        "model_type": "should be a table",
        "dict_type": "should be a table",
        "list_type": "should be a [list]",
    }
    message = expected.get(error["type"], error["msg"].removeprefix("Input ").replace("a valid ", "a "))
    found = "" if isinstance(error["input"], dict) else f", not {repr(error['input'])[:60]}"
    return message[0].lower() + message[1:].replace("a integer", "an integer") + found


def _keys_at(location: Sequence[int | str]) -> list[str]:
    """Return the keys that the table at this location may have."""
    model: type[BaseModel] = Campaign
    parts = iter(location)
    for part in parts:
        annotation = model.model_fields[str(part)].annotation
        if typing.get_origin(annotation) in (dict, list):
            next(parts)  # the entry's own name or index
        members = (annotation, *typing.get_args(annotation))
        model = next(each for each in members if isinstance(each, type) and issubclass(each, BaseModel))
    return list(model.model_fields)
