"""commands.md: every command and flag, from what `--help` prints."""

import inspect
import re
import textwrap
from collections.abc import Iterator

from cyclopts import App, Argument, Parameter

from benchseal.cli.app import build_app
from scripts.reference.markdown import anchor, described, either, page_of, table

_INTRODUCTION = (
    "`benchseal COMMAND --help` prints the same. [The command line](cli.md) has the exit codes, the "
    "environment variables and the placeholders."
)


def page() -> str:
    """Return the page."""
    commands = dict(_commands(build_app(), "benchseal"))
    index = " · ".join(f"[{name.partition(' ')[2]}]({anchor(name)})" for name in commands)
    sections = (part for name, app in commands.items() for part in _section(name, app))
    return page_of("Commands and flags", "the help in benchseal/cli", [_INTRODUCTION, index, *sections])


def _commands(app: App, name: str) -> Iterator[tuple[str, App]]:
    """Yield each command under an app, with its full name."""
    if app.default_command:
        yield name, app
    for each in app:
        if not each.startswith("-"):
            yield from _commands(app[each], f"{name} {each}")


def _section(name: str, app: App) -> Iterator[str]:
    """Yield a command's heading, its description, and a table of its arguments and flags."""
    yield f"## {name}"
    text = (inspect.getdoc(app.default_command) or "").partition("\nArgs:")[0].strip()
    prose, _, examples = text.partition("For example:\n")
    described(prose and examples, name, 'a docstring that ends its prose with "For example:" and a command')
    yield _escaped(prose.strip())
    yield f"```sh\n{textwrap.dedent(examples)}\n```"
    arguments = app.assemble_argument_collection(
        default_parameter=Parameter(negative=()), parse_docstring=True
    )
    yield table(("Argument", "Meaning"), (_row(name, each) for each in arguments if each.show))


def _row(command: str, argument: Argument) -> tuple[str, str]:
    """Return an argument's names, and its help with its choices and its default."""
    subject = f"{command} {argument.name}"
    meaning = _escaped(
        described(argument.parameter.help, subject, "it under Args in the command's docstring")
    )
    if choices := argument.get_choices():
        meaning += f" One of {either([f'`{each}`' for each in choices])}."
    default = argument.field_info.default
    if argument.required:
        meaning += " Required."
    elif (
        type(default) in (str, int, float) and default != "" and argument.parameter.show_default is not False
    ):
        meaning += f" Default: `{default}`."
    takes_value = argument.name.startswith("-") and not (argument.is_flag() or argument.negatives)
    return ", ".join(f"`{each}`" for each in argument.names) + " …" * takes_value, meaning


def _escaped(text: str) -> str:
    """Escape what Markdown would take for markup in plain help text, outside its backticks."""
    return re.sub(r"(`[^`]*`)|([*<])", lambda found: found[1] or f"\\{found[2]}", text)
