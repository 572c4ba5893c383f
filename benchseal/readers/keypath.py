"""Look up a key path in any JSON: `results.0.p99`, or `results[0].p99`."""

import re
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from benchseal.readers.pattern_labels import PARAMETERS, without_counters
from benchseal.readers.protocol import finite, scalars

MAX_SUGGESTIONS = 200
_INDEX = re.compile(r"-?[0-9]{1,9}")
_NAMES_A_BENCHMARK = re.compile(
    r"(?i)(?:name|bench|benchmark|test|case|workload|scenario|label|kernel|op|model|dataset|variant|config|mode)"
    rf"(?:_name)?|(?:(?:batch|block|input|seq|num|n)_)?(?:{PARAMETERS})"
)
_MISSING = object()


class KeyPathMatch(NamedTuple):
    """What a key path leads to in one document."""

    values: list[object]  # an array holds repetitions
    settings: dict[str, object]  # the document's keys that say which benchmark it is


def find(documents: Sequence[object], path: str) -> list[KeyPathMatch]:
    """Return what is at `path` in each document that has it."""
    dotted = re.sub(r"\[(-?[0-9]+)\]", r".\1", path).removeprefix("$.").removeprefix(".")
    for spelling in dict.fromkeys([path, dotted]):
        steps = spelling.split(".")
        found = [
            KeyPathMatch(value if isinstance(value, list) else [value], _settings(document, steps[0]))
            for document in documents
            if (value := _walk(document, steps)) is not _MISSING
        ]
        if found:
            return found
    return []


def _settings(document: object, selected: str) -> dict[str, object]:
    return {
        key: without_counters(value) if isinstance(value, str) else value
        for key, value in scalars(document).items()
        if key != selected and _NAMES_A_BENCHMARK.fullmatch(key)
    }


def _walk(node: object, steps: Sequence[str]) -> object:
    if not steps:
        return node
    if isinstance(node, list) and _INDEX.fullmatch(steps[0]) and -len(node) <= int(steps[0]) < len(node):
        return _walk(node[int(steps[0])], steps[1:])
    if isinstance(node, dict):
        for length in range(len(steps), 0, -1):  # a key may itself hold dots, as "p99.9" does
            key = ".".join(steps[:length])
            if key in node and (value := _walk(node[key], steps[length:])) is not _MISSING:
                return value
    return _MISSING


def numeric_paths(documents: Sequence[object]) -> list[str]:
    """Return the paths that lead to numbers, shallowest first, to suggest in a message."""
    paths: dict[str, None] = {}
    queue = deque(("", document) for document in documents[:MAX_SUGGESTIONS])
    while queue and len(paths) < MAX_SUGGESTIONS:
        path, node = queue.popleft()
        if isinstance(node, dict):
            queue.extend((f"{path}.{key}", value) for key, value in node.items())
        elif isinstance(node, list) and node and (not path or finite(node[0]) is None):
            queue.extend((f"{path}.{index}", value) for index, value in enumerate(node[:3]))
        elif finite(node[0] if isinstance(node, list) and node else node) is not None:
            paths[path[1:]] = None
    return list(paths)
