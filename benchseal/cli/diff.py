"""`diff`: two runs side by side."""

import re
from collections.abc import Sequence

from benchseal.cli.opening import open_unverified
from benchseal.cli.options import Json, StoreOption
from benchseal.output.run_diff import DiffLine, diff_runs
from benchseal.output.summaries import read_result
from benchseal.output.terminal import console
from benchseal.store.reader import RunReader
from benchseal.text import and_more

_MAX_LINES = 40
_HASH = re.compile(r"(?<=[0-9a-f]{12})[0-9a-f]{52}$")


def diff(first: str, second: str = "latest", /, *, store: StoreOption = None, json: Json = False) -> int:
    """Show two runs side by side, and how their inputs, settings, packages and machines differ.

    Their samples were never paired, so it gives no verdict, and exits 0 whenever it can read both.

    For example:
        benchseal diff their-run.tar.gz latest

    Args:
        first: A run id, a run's folder or archive, or 'latest'.
        second: Another.
    """
    with open_unverified(first, store) as one, open_unverified(second, store) as other:
        results = [read_result(each.run) for each in (one, other)]  # this also fetches a remote run
        found = diff_runs((RunReader(one.run.folder), results[0]), (RunReader(other.run.folder), results[1]))
    if json:
        console.print_json(found.document())
        return 0
    for part, lines in found:
        if part != "notes" and lines:
            _print_differences(part, lines)
    for note in found.notes:
        console.say(note)
    same = [part for part in ("inputs", "settings", "packages", "machine") if not getattr(found, part)]
    if same := [
        part for part in same if not any(f"{part} cannot be compared" in note for note in found.notes)
    ]:
        console.say(f"Nothing that was recorded differs in: {', '.join(same)}.")
    console.say(
        "Each interval stands by itself. The runs were never paired, so neither is called faster.", "dim"
    )
    return 0


def _print_differences(part: str, lines: Sequence[DiffLine]) -> None:
    rows = [
        (each.name, *("–" if value is None else _HASH.sub("", value) for value in (each.first, each.second)))
        for each in lines[:_MAX_LINES]
    ]
    console.print_table((part, "first", "second"), rows)
    for line in and_more(len(lines), _MAX_LINES, ", which --json lists"):
        console.say(line)
    console.say()
