"""The campaign that a `compare` command line stands for."""

import hashlib
import re
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from benchseal.config import shell
from benchseal.config.fields import MAX_COMBINATIONS, combinations, product
from benchseal.config.placeholders import Scope, escape_unknown, names_in
from benchseal.errors import InputError
from benchseal.masking import Masker
from benchseal.records import Scalar

SOFT_LIMIT = 8.0  # seconds a replicate, beyond which only the first 20 blocks are worth the wait
_FLAGS = {"cleanup": "--conclude", "teardown": "--cleanup"}


def _as_number(text: str) -> Scalar:
    """Return the text as a number if that prints the same, so that reports can plot it."""
    for kind in (int, float):
        if (
            re.fullmatch(r"-?[\d.]+", text)
            and text.count(".") <= (kind is float)
            and text.strip("-.")
            and str(kind(text)) == text
        ):
            return kind(text)
    return text


def parse_value_list(values: str) -> list[Scalar]:
    """Parse the values of hyperfine's `-L`. Commas separate them, unless a backslash comes first."""
    return [_as_number(value.replace("\\,", ",")) for value in re.split(r"(?<!\\),", values)]


def parse_value_range(name: str, first: str, last: str, step: str) -> list[Scalar]:
    """List the values of hyperfine's `-P`, with both ends included."""
    try:
        low, high, stride = Decimal(first), Decimal(last), Decimal(step)
        steps = int((high - low) // stride) if stride > 0 and high >= low else -1
    except (InvalidOperation, OverflowError, ValueError):
        steps = -1
    if not 0 <= steps < MAX_COMBINATIONS:
        raise InputError(
            f"-P {name} {first} {last} needs numbers that rise, "
            f"in at most {MAX_COMBINATIONS:,} steps of {step}."
        )
    return [_as_number(f"{low + index * stride:f}") for index in range(steps + 1)]


def _per_command(flag: str, given: Sequence[str], commands: int) -> Sequence[str | None]:
    """Return a flag's value for each command. It may be given once, once for each, or not at all."""
    if len(given) not in (0, 1, commands):
        raise InputError(
            f"{flag} is given {len(given)} times for {commands} commands. Give it once, or once for each."
        )
    return given if len(given) == commands else [given[0] if given else None] * commands


def _variables(text: str, known: set[str]) -> dict[str, str]:
    """Parse one `--env`: assignments with spaces between them, quoted as in a shell."""
    try:
        pairs = [word.partition("=") for word in shell.split(text)]
    except ValueError as error:
        raise InputError(f"--env: {str(error).lower()}. Write it as 'A=1 B=\"x y\"'.") from None
    if not all(name and equals for name, equals, _ in pairs):
        raise InputError("--env takes NAME=VALUE pairs. Quote a value with spaces, as in 'A=1 B=\"x y\"'.")
    return {name: escape_unknown(value, known) for name, _, value in pairs}


def campaign_document(
    commands: Sequence[str],
    *,
    names: Sequence[str],
    cases: dict[str, list[Scalar]],
    hooks: dict[str, Sequence[str]],
    claim: dict[str, float],
    measure: dict[str, Any],
    revs: Sequence[str] = (),
    builds: Sequence[str] = (),
    metrics: Sequence[str] = (),
) -> dict[str, Any]:
    """Build the campaign's document from the flags of `compare`.

    Several commands are compared at each value of the parameters; a lone one, between its values.

    With several `revs`, a lone command is compared between those. Braces that name no parameter stay as they
    are, as they do in hyperfine. A claim covers each of the `metrics`.
    """
    known = {*cases, "out", "seed", *["here"] * bool(revs)}
    masker = Masker.for_commands([*commands, *builds, *(line for lines in hooks.values() for line in lines)])
    if len(commands) == 1 and revs:
        commands = [*commands] * len(revs)
    in_builds = {"here"} if revs and "here" not in cases else set()
    in_builds |= {"layout"} - cases.keys()
    if varying := sorted(cases.keys() & set(names_in(list(builds)))):
        raise InputError(f"--build runs once, for every value of {{{varying[0]}}}. Use that in the command.")
    settings: list[dict[str, Scalar]] = [{}] * len(commands)
    if len(commands) == 1 and combinations(cases) <= MAX_COMBINATIONS:
        settings, cases = product(cases), {}
        commands, names = [*commands] * len(settings), [*names] * len(settings) if len(names) == 1 else names
    if len(names) > len(commands):
        raise InputError(f"-n is given {len(names)} times for {len(commands)} commands.")
    if claim and len(commands) < 2:
        needed = "--rev twice" if revs else "at least two commands"
        raise InputError(f"A claim compares a command with the first one. Give {needed}.")
    shared_build = len(builds) == 1
    rev_of = _per_command("--rev", revs, len(commands))
    build_of = _per_command("--build", [] if shared_build else builds, len(commands))
    per_command = {
        hook: _per_command(_FLAGS.get(hook, f"--{hook}"), given, len(commands))
        for hook, given in hooks.items()
    }
    envs, env_of = hooks.get("env", ()), per_command.pop("env", [None] * len(commands))
    env_differs = len(set(envs)) > 1 or any(
        name in values for name in names_in([*envs]) for values in settings
    )
    variants: dict[str, dict[str, object]] = {}
    for place, (command, values) in enumerate(zip(commands, settings, strict=True)):
        env = env_of[place]
        unnamed = f"{env} {command}" if env and env_differs else command
        given_name = names[place] if place < len(names) else unnamed
        is_rev = len(revs) > 1 and place >= len(names)
        name = masker.text(revs[place] if is_rev else Scope(values).expand(escape_unknown(given_name, known)))
        templates = {"command": command, **{hook: given[place] for hook, given in per_command.items()}}
        variants[f"{name} #{place + 1}" if name in variants else name] = {
            "tune": {key: [value] for key, value in values.items()},
            **{key: escape_unknown(text, known) for key, text in templates.items() if text is not None},
            **({"env": _variables(env, known)} if env else {}),
            **({} if (rev := rev_of[place]) is None else {"rev": escape_unknown(rev, set())}),
            **({} if (build := build_of[place]) is None else {"build": escape_unknown(build, in_builds)}),
        }
    digest = hashlib.sha256(
        masker.text(shell.display([*commands, *revs, *map(masker.text, envs)])).encode("utf-8", "replace")
    ).hexdigest()
    tables = {name: {"count": name} if name == "instructions" else {} for name in metrics}
    claimed = [{"metric": name} for name in tables] if len(tables) > 1 else [{}]
    return {
        "name": f"compare-{digest[:8]}",
        **({"build": escape_unknown(builds[0], in_builds)} if shared_build else {}),
        "cases": cases,
        **({"metrics": tables} if tables else {}),
        "variants": variants,
        "measure": {"soft_limit": SOFT_LIMIT, "stdout": "discard"}
        | {key: value for key, value in measure.items() if value is not None},
        "claims": [
            {"variant": escape_unknown(name, set()), **metric, key: value}
            for name in list(variants)[1:]
            for metric in claimed
            for key, value in claim.items()
        ],
    }
