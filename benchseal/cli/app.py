"""The table of commands, and the one place that turns errors into exit codes."""

import codecs
import contextlib
import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Group, Parameter

from benchseal import __version__
from benchseal.cli import hyperfine_syntax, streams
from benchseal.errors import BenchsealError, InputError

# Group -> command -> (module:attribute, summary). A command's module is imported only when it runs.
COMMANDS = {
    "Start here": {
        "compare": ("compare:compare", "Find out which command is faster."),
        "suite": ("suite:suite", "Find out whether your change slowed the project's benchmarks."),
        "bisect": ("bisect:bisect", "Find the commit that made something slower."),
        "run": ("run:run", "Run a comparison that is written in a campaign file."),
        "verify": ("verify:verify", "Check someone's result, and recompute it from its samples."),
    },
    "More ways to measure": {
        "timeit": ("timeit:timeit", "Find out which Python statement is faster."),
        "pytest": ("pytest_suite:pytest", "Compare revisions on a pytest-benchmark suite."),
        "rank": ("rank:rank", "Find the best of many functions, kernels or commands."),
        "loop": ("loop:app", "Try edits one after another, and keep the real gains."),
        "reproduce": ("reproduce:reproduce", "Measure someone's result again on this machine."),
    },
    "Setting up": {
        "init": ("init:init", "Write a starter campaign, or a GitHub workflow."),
        "doctor": ("doctor:doctor", "Say what on this machine would spoil a measurement."),
        "inspect": ("inspect:inspect", "Show what benchseal reads from a tool's output."),
        "schema": ("init:schema", "Print the JSON Schema of campaign files, for an editor."),
        "completion": ("app:completion", "Print the completion script for bash, zsh or fish."),
    },
    "Results": {
        "list": ("runs:list_runs", "List the runs in the store."),
        "show": ("runs:show", "Show all of one run's result."),
        "report": ("export:report", "Find a run's HTML report."),
        "export": ("export:export", "Write a run as an archive, Markdown, CSV, JUnit or hyperfine's JSON."),
        "diff": ("diff:diff", "Show two runs side by side."),
        "resume": ("run:resume", "Go on with a run that stopped between phases."),
        "retry": ("run:retry", "Try a run's failed phase again."),
        "prune": ("history:prune", "Delete old runs, and keep their figures."),
    },
    "Speed over time": {
        "history": ("history:history", "Show what is slower than it was."),
        "nightly": ("nightly:nightly", "Run one night of campaigns now, and look for regressions."),
        "backfill": ("backfill:backfill", "Measure past commits or tags, to start a history today."),
        "accept": ("accept:accept", "Accept a regression as intended."),
        "publish": ("publish:publish", "Write the history and the reports as a static site."),
    },
    "Prefect and other machines": {
        "serve": ("serve:serve", "Start the Prefect server and its UI."),
        "deploy": ("serve:deploy", "Register benchseal's flows on a work pool."),
        "worker": ("worker:worker", "Measure what --on sends to a work pool."),
        "pack": ("pack:pack", "Put a campaign and its files in one archive, to run elsewhere."),
        "combine": ("combine:combine", "Join runs on several machines, or shards, into one result."),
        "upload": ("runs:upload", "Finish sending a run to its S3 store."),
    },
    "Separate tools": {
        "cache": ("cache:app", "Put files into the page cache, or drop them from it."),
        "monitor": ("monitor:app", "Record the use of the GPUs or the host, and look for leaks."),
        "proxy-stats": ("proxy:proxy_stats", "Print a live inference proxy's counters."),
        "spark": ("spark:app", "Check that llama-server can be cancelled and restarted."),
    },
}
_HELP = """Find out whether something really got faster, with a result that anyone can check.

For example:
    benchseal compare 'gzip -c big.txt' 'zstd -c big.txt'

`benchseal COMMAND --help` has each command's examples and flags."""


def build_app(chosen: str | None = None) -> App:
    """Build the parser for every command, without importing any command's module.

    The help of the `chosen` command is its whole docstring. That of the others is their summary.
    """
    app = App(
        name="benchseal",
        help=_HELP,
        help_format="plaintext",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(COMMANDS))
    for position, (title, commands) in enumerate(COMMANDS.items()):
        group = Group(title, sort_key=position)
        for order, (name, (target, summary)) in enumerate(commands.items()):
            text = None if name == chosen else summary
            app.command(f"benchseal.cli.{target}", name=name, help=text, group=group, sort_key=order)
    return app


def completion(shell: str, /) -> int:
    """Print the script with which your shell completes benchseal's commands and flags.

    For example:
        source <(benchseal completion bash)

    Args:
        shell: bash, zsh or fish.
    """
    for known in ("bash", "zsh", "fish"):
        if shell == known:
            print(build_app().generate_completion(shell=known))
            return 0
    raise InputError(f"There is no completion for {shell!r}. Choose bash, zsh or fish.")


def _run(arguments: list[str]) -> int:
    """Run a command line and return its exit code, printing any error."""
    try:
        words = (
            hyperfine_syntax.translate_arguments(arguments)
            if arguments[:1] in (["compare"], ["bisect"])
            else arguments
        )
        app = build_app(arguments[0] if arguments else None)
        code = int(app(words, exit_on_error=False, print_error=False) or 0)
        sys.stdout.flush()
        return code
    except CycloptsError as error:
        hint = hyperfine_syntax.hint(arguments, [name for each in COMMANDS.values() for name in each])
        return _fail(f"{error}\n{hint or 'Add --help to see the usage.'}", 2, arguments)
    except BenchsealError as error:
        return _fail(str(error), error.exit_code, arguments)
    except OSError as error:
        return _fail(f"{error}. Check the path, its permissions and the free space.", 3, arguments)
    except KeyboardInterrupt:
        return _fail("Interrupted. Everything produced so far is kept.", 3, arguments)
    except Exception as error:
        if isinstance(error, UnicodeEncodeError) and _locale_encoding() != "utf-8":
            return _fail(
                f"This locale's encoding, {_locale_encoding()}, cannot spell "
                f"{error.object[error.start : error.end]!a}, which is in a name or a command. "
                "Set PYTHONUTF8=1, or use a UTF-8 locale.",
                3,
                arguments,
            )
        if isinstance(error, ValueError) and str(error).startswith("embedded null"):
            cause = "A name or an id has a NUL character in it, so the file that it came from is damaged."
            return _fail(f"{cause} Put back an earlier copy of that file.", 3, arguments)
        # Python's own exit code for a crash is 1, which callers would read as "the answer is no".
        sys.excepthook(type(error), error, error.__traceback__)
        return _fail(f"This is a bug in benchseal; please report it: {error!r}", 3, arguments)


def _fail(message: str, code: int, arguments: Sequence[str]) -> int:
    """Print an error, also as JSON if `--json` asks for that, and return `code`."""
    from benchseal.output.terminal import console

    console.error(message)
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    # The proxy contract wants nothing on stdout after a failure.
    if code == 3 and "--json" in own and own[0] != "proxy-stats":
        with contextlib.suppress(OSError):
            console.print_json({"status": "error", "error": message})
    return code


def _locale_encoding() -> str:
    return codecs.lookup(sys.getfilesystemencoding()).name


def main() -> NoReturn:
    """Run the `benchseal` command, and exit with its code."""
    gc.set_threshold(1_000_000)  # imports and samples make many objects and few cycles
    streams.ignore_broken_pipes()
    code = _run(sys.argv[1:])
    gc.freeze()  # so that exiting does not search those objects
    sys.exit(code)
