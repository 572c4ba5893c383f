"""`timeit`: the campaign's method, for statements typed as they would be for `python -m timeit`."""

import re
from typing import Annotated

from benchseal.cli.inline_campaign import Lists, repeated
from benchseal.cli.python_options import PythonOptions
from benchseal.config import from_commands
from benchseal.config.placeholders import PLACEHOLDER
from benchseal.errors import InputError

_SOFT_LIMIT = 4.0  # seconds a replicate


def _escape_command_placeholders(match: re.Match[str]) -> str:
    """Escape {out} and {seed}.

    A command has these placeholders, but in a statement they are an f-string's.
    """
    return f"{{{match[0]}}}" if match[2] in ("out", "seed") else match[0]


def timeit(
    *statements: str,
    setup: Annotated[tuple[str, ...], repeated("--setup", "-s")] = (),
    names: Annotated[tuple[str, ...], repeated("--name")] = (),
    lists: Lists = (),
    options: PythonOptions | None = None,
) -> int:
    """Find out which Python statement is faster. The first is the baseline.

    For example:
        benchseal timeit -s 'xs = [3, 1, 2] * 100' 'sorted(xs)[0]' 'min(xs)'

    Args:
        statements: The statements, each in quotes. One may have several lines.
        setup: Run once in each process, untimed. Data that a statement changes is put back before each call.
            Repeat it for more lines.
        names: A name for the statement in the same position.
        lists: NAME A,B,C: compare for each value of {NAME}, in the setup or the statements.
    """
    options = options or PythonOptions()
    if not statements or not all(each.strip() for each in statements):
        raise InputError(
            "Give the statements, as in: benchseal timeit -s 'xs = [1] * 99' 'sum(xs)' 'len(xs)'"
        )
    if len(names) > max(len(statements), len(options.revs)):
        raise InputError(f"--name is given {len(names)} times for {len(statements)} statements.")
    cases = {name: from_commands.parse_value_list(values) for name, values in lists}
    table = {"setup": options.escape_placeholders("\n".join(setup), *cases)}
    document = options.document("timeit", statements, table, _SOFT_LIMIT, names, cases)
    for variant in document["variants"].values():
        variant["statement"] = PLACEHOLDER.sub(_escape_command_placeholders, variant.pop("command"))
    return options.run(document)
