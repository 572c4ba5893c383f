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
    "Measure": {
        "run": ("run:run", "Run a campaign file: pilot, freeze, two measurements, evidence."),
        "compare": ("compare:compare", "Compare commands with no file; the first is the baseline."),
        "suite": ("suite:suite", "Find the benchmark suite, and compare two revisions on it."),
        "timeit": ("timeit:timeit", "Compare Python statements; the first is the baseline."),
        "pytest": ("pytest_suite:pytest", "Compare revisions on a pytest-benchmark suite."),
        "rank": ("rank:rank", "Find the best of many functions, kernels or commands."),
        "bisect": ("bisect:bisect", "Find the commit that made a command slower, or faster."),
        "backfill": ("backfill:backfill", "Measure past commits or tags, to start a history today."),
        "loop": ("loop:app", "Try edits one after another, keep the real gains, and seal the total."),
        "reproduce": ("reproduce:reproduce", "Measure someone's sealed run again, and say if it recurs."),
        "pack": ("pack:pack", "Put a campaign and its files in one archive, to run elsewhere."),
        "resume": ("run:resume", "Run the phases that a run never attempted."),
        "retry": ("run:retry", "Record a review, try a failed phase again and go on."),
        "init": ("init:init", "Write a starter campaign."),
        "doctor": ("doctor:doctor", "Say what on this machine would spoil a measurement."),
    },
    "Results": {
        "list": ("runs:list_runs", "List the runs in the store."),
        "show": ("runs:show", "Show one run's phases, ledger and verdicts."),
        "diff": ("diff:diff", "Show two runs side by side, and what differed."),
        "report": ("export:report", "Find a run's HTML report, or write it again."),
        "export": ("export:export", "Write a run as an archive, CSV, Markdown, JUnit or hyperfine JSON."),
        "combine": ("combine:combine", "Seal one result of runs on several machines, or of shards."),
        "verify": ("verify:verify", "Check a sealed run and recompute its verdicts."),
        "upload": ("runs:upload", "Finish sending a run to its S3 store."),
        "history": ("history:history", "Show what is slower than it was, or one campaign's series."),
        "accept": ("accept:accept", "Accept a standing regression as intended, with a reason."),
        "publish": ("publish:publish", "Write the overview, charts and reports as a static site."),
        "prune": ("history:prune", "Delete old runs and keep their figures."),
        "inspect": ("inspect:inspect", "Show what benchseal reads from a tool's output."),
    },
    "Tools": {
        "cache": ("cache:app", "Inspect and set the page cache's state for a set of files."),
        "monitor": ("monitor:app", "Sample GPU or host resources and report on them."),
        "proxy-stats": ("proxy:proxy_stats", "Flush and print a live inference proxy's counters."),
        "spark": ("spark:app", "Audit or produce cancel and restart evidence."),
    },
    "Prefect": {
        "serve": ("serve:serve", "Start the Prefect server and UI, and run every deployment."),
        "deploy": ("serve:deploy", "Register every deployment on a work pool."),
        "worker": ("worker:worker", "Measure what --on sends to a work pool."),
        "nightly": ("nightly:nightly", "Run one night of campaigns now and look for regressions."),
    },
}


def build_app() -> App:
    """Build the parser for every command, without importing any command's module."""
    app = App(
        name="benchseal",
        help="Turn a speed claim into a result that a stranger can check.",
        help_format="plaintext",
        version=__version__,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, (title, commands) in enumerate(COMMANDS.items()):
        group = Group(title, sort_key=position)
        for order, (name, (target, summary)) in enumerate(commands.items()):
            app.command(f"benchseal.cli.{target}", name=name, help=summary, group=group, sort_key=order)

    @app.command(group=Group("Shell", sort_key=len(COMMANDS)))
    def completion(shell: str, /) -> int:
        """Print the completion script for bash, zsh or fish."""
        for known in ("bash", "zsh", "fish"):
            if shell == known:
                print(app.generate_completion(shell=known))
                return 0
        raise InputError(f"There is no completion for {shell!r}. Choose bash, zsh or fish.")

    return app


def _run(arguments: list[str]) -> int:
    """Run a command line and return its exit code, printing any error."""
    try:
        words = (
            hyperfine_syntax.translate_arguments(arguments)
            if arguments[:1] in (["compare"], ["bisect"])
            else arguments
        )
        code = int(build_app()(words, exit_on_error=False, print_error=False) or 0)
        sys.stdout.flush()
        return code
    except CycloptsError as error:
        hint = hyperfine_syntax.hint(
            arguments, ["completion", *(name for each in COMMANDS.values() for name in each)]
        )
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
