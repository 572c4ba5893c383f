"""The less common flags that `compare` takes from hyperfine, and the campaign keys that they stand for."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from benchseal.core.plan import FEWEST_BLOCKS
from benchseal.errors import InputError
from benchseal.output.result_table import TableOptions
from benchseal.output.terminal.console import Style

_UNITS = {"microsecond": "µs", "millisecond": "ms", "second": "s"}
_Repeatable = Annotated[tuple[str, ...], Parameter(show_default=False, json_list=False)]
_STDOUT = {"null": "discard", "pipe": "pipe", "inherit": "show"}


@Parameter(name="*", group="As in hyperfine")
@dataclass(frozen=True, kw_only=True)
class HyperfineFlags:
    """Flags that mean what they do in hyperfine.

    Attributes:
        setup: Run before a command's runs, and again whenever its text changes. Once, or once for each.
        cleanup: Run after them: before the setup changes, and at the end of each phase.
        ignore_failure: Allow any exit code, or as --ignore-failure=1,2 only those. A command whose codes
            differ from the first one's cannot win.
        min_runs: At least this many runs of each command.
        max_runs: At most this many.
        shell: The shell and its flags, as in 'bash --norc'; or default, or none. -S alone is default.
        env: Variables for a command and its hooks, as in 'A=1 B="x y"'. Once, or once for each command.
        input: A file for the commands' stdin, or null.
        output: Where stdout goes: null, pipe, inherit or a file. Once, or a file for each command.
        show_output: Print what each run wrote, once it has ended.
        reference: A command to be the baseline.
        reference_name: Its name.
        time_unit: The unit of the table and the Markdown.
        style: Whether to use colour and a live progress line. none prints only errors.
        sort: The order of the table and the Markdown. auto is by command.
    """

    setup: Annotated[_Repeatable, Parameter(name=("--setup", "-s"))] = ()
    cleanup: Annotated[_Repeatable, Parameter(name=("--cleanup", "-c"))] = ()
    ignore_failure: Annotated[bool, Parameter(name=("--ignore-failure", "-i"))] = False
    ignore_exit_codes: Annotated[str | None, Parameter(show=False)] = None
    min_runs: Annotated[int | None, Parameter(name=("--min-runs", "-m"))] = None
    max_runs: Annotated[int | None, Parameter(name=("--max-runs", "-M"))] = None
    shell: Annotated[str | None, Parameter(name=("--shell", "-S"))] = None
    env: _Repeatable = ()
    input: str = "null"
    output: _Repeatable = ()
    show_output: bool = False
    reference: str | None = None
    reference_name: str | None = None
    time_unit: Annotated[
        Literal["microsecond", "millisecond", "second"] | None, Parameter(name=("--time-unit", "-u"))
    ] = None
    style: Style = "auto"
    sort: Literal["auto", "command", "mean-time"] = "auto"

    @property
    def view(self) -> TableOptions:
        """How to show the result: its time unit and its order."""
        return self.view_in(None)

    def view_in(self, unit: str | None) -> TableOptions:
        """Return the view with times in this unit, unless `--time-unit` names another."""
        return TableOptions(_UNITS.get(self.time_unit or "", unit), self.sort == "mean-time")

    def hooks(self) -> dict[str, tuple[str, ...]]:
        """Return the settings of a variant that these flags give. They may name parameters."""
        files = () if set(self.output) <= _STDOUT.keys() else self.output
        stdin = () if self.input == "null" else (self.input,)
        return {
            "setup": self.setup,
            "teardown": self.cleanup,
            "stdin": stdin,
            "output": files,
            "env": self.env,
        }

    def measure(self, runs: int | None) -> dict[str, Any]:
        """Check the flags against `-r`, and return the keys of [measure] that they stand for."""
        if runs and (self.min_runs or self.max_runs):
            raise InputError("-r fixes the number of runs, so it leaves nothing to --min-runs or --max-runs.")
        if self.max_runs is not None and self.max_runs < max(2 * FEWEST_BLOCKS, self.min_runs or 0):
            raise InputError(
                f"--max-runs {self.max_runs} is too few. Use at least --min-runs, and at least "
                f"{2 * FEWEST_BLOCKS} for an interval in each of two replicates."
            )
        kinds = {_STDOUT.get(each) for each in self.output} | ({"show"} if self.show_output else set())
        if len(kinds) > 1:
            raise InputError(
                "Commands whose output goes to different kinds of place cannot be compared fairly. "
                "Give --output once, or a file for each command, and not with --show-output."
            )
        most = self.max_runs and self.max_runs // 2
        fewest = self.min_runs and (self.min_runs + 1) // 2
        return {
            "min_blocks": fewest and min(fewest, most or fewest),
            "max_blocks": most,
            "stdout": next(iter(kinds), None),
            "ignore_failure": self._exit_codes() or self.ignore_failure or None,
        }

    def _exit_codes(self) -> list[int]:
        if self.ignore_exit_codes is None:
            return []
        if not re.fullmatch(r"\d+(, ?\d+)*", self.ignore_exit_codes):
            raise InputError("--ignore-failure= takes exit codes with commas between them, or all-non-zero.")
        return [int(each) for each in self.ignore_exit_codes.split(",") if int(each)]

    def top_level(self, *, no_shell: bool) -> dict[str, Any]:
        """Return the campaign's top-level `shell` key, if a flag sets it."""
        if no_shell and self.shell not in (None, "none"):
            raise InputError("-N means --shell none. Give one of them.")
        shell = False if no_shell else {"none": False, "default": True}.get(self.shell or "", self.shell)
        return {} if shell is None else {"shell": shell}

    def with_reference(
        self, commands: tuple[str, ...], names: tuple[str, ...]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the commands and their names with `--reference` first, as the baseline."""
        if self.reference is None:
            if self.reference_name:
                raise InputError("--reference-name names the command of --reference. Give that too.")
            return commands, names
        return (self.reference, *commands), (self.reference_name or self.reference, *names)
