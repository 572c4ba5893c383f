"""The table of formats. A format's module is loaded when it is first needed."""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, cast

from benchseal.readers.protocol import Format
from benchseal.readers.source import UnreadableError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "benchseal.readers"
KEY_PATH = "json"
# Name and module, in the order that they are tried.
BUILT_IN = {
    "google-benchmark": "google_benchmark",
    "nvbench": "nvbench",
    "pytest-benchmark": "pytest_benchmark",
    "hyperfine": "hyperfine",
    "pyperf": "pyperf",
    "jmh": "jmh",
    "benchmarkdotnet": "benchmarkdotnet",
    "vitest": "vitest",
    "aiperf": "aiperf",
    "sglang": "sglang",
    "vllm": "vllm",
    "llama-bench": "llama_bench",
    "bencher": "bencher",
    "github-action-benchmark": "github_action_benchmark",
    "catch2": "catch2",
    "go": "go",
    "criterion": "criterion",
    "cargo-bench": "cargo_bench",
}


def format_names() -> list[str]:
    """Return every value that `format` accepts, other packages' formats included."""
    return [*detection_order(), KEY_PATH]


def detection_order() -> Iterator[str]:
    """Yield the formats to try, built-in ones first, so that no plug-in changes how their files read."""
    yield from BUILT_IN
    yield from _plugins()


def load(name: str) -> Format:
    """Import a format by its name. Raise UnreadableError for a plug-in that does not load."""
    if name in BUILT_IN:
        return cast(Format, import_module(f"benchseal.readers.{BUILT_IN[name]}"))
    entry = _plugins()[name]
    try:
        loaded = entry.load()
        return cast(Format, loaded() if isinstance(loaded, type) else loaded)
    except Exception as error:
        raise UnreadableError(f"the {name} reader ({entry.value}) does not load: {error!r}") from error


@cache
def _plugins() -> "dict[str, EntryPoint]":
    from importlib.metadata import entry_points

    found = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name)
    return {entry.name: entry for entry in found if entry.name not in (*BUILT_IN, KEY_PATH)}
