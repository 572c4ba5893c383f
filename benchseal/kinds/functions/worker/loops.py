"""The timed loop: generated code that reads the clock, runs the user's code, and finishes its results."""

from __future__ import annotations

import ast
import copy
import time
from collections.abc import Iterable

from .finishing import Finisher, complete

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FINISHED = "_loop_finished"  # in a loop's code, a call of this name marks a value to finish
_IS_COROUTINE = 0x80  # a code object's flag. `inspect` names it, but would double a worker's imports
_NOW = time.perf_counter
_TEMPLATE = """
async def _loop(_loop_turns, _loop_now, _loop_type, _loop_list, {names}):
    _loop_began = _loop_now()
    _loop_result = None
    return _loop_began, _loop_now(), _loop_result
"""
_FINISH = """(
    await _loop_value if _loop_type(_loop_value := code) is {0}.awaited
    else _loop_list(_loop_value) if _loop_type(_loop_value) is {0}.consumed
    else await {0}.finish(_loop_value)
)"""


def parse_at(source: str, place: ast.AST) -> Any:
    """Parse a statement, and give all of it another node's place in the user's code."""
    (tree,) = ast.parse(source).body
    for node in ast.walk(tree):
        ast.copy_location(node, place)
    return tree


def awaits(code: list[ast.stmt], file: str) -> bool:
    """Whether code awaits something outside its own functions. Raises SyntaxError if it is not whole."""
    compiled = compile(ast.Module(code, []), file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return bool(compiled.co_flags & _IS_COROUTINE)


def define(function: ast.stmt, file: str, scope: dict[str, Any]) -> Any:
    """Compile a function's definition with these globals, and return the function."""
    defined: dict[str, Any] = {}
    module = ast.fix_missing_locations(ast.Module([function], []))
    exec(compile(module, file, "exec", dont_inherit=True), scope, defined)
    return defined.popitem()[1]


def _is_mark(node: ast.AST) -> bool:
    """Whether a node marks a value to finish."""
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == FINISHED


class _Marks(ast.NodeTransformer):
    """Replaces each mark by the code that finishes its value, or by the bare value if that needs nothing."""

    def __init__(self, idle: Iterable[bool]) -> None:
        self._idle = enumerate(idle)

    def visit_Call(self, node: ast.Call) -> Any:
        """Replace a call if it is a mark."""
        if not _is_mark(node):
            return node
        place, is_idle = next(self._idle)
        if is_idle:
            return node.args[0]
        finish = parse_at(_FINISH.format(f"_loop_finisher{place}"), node).value
        finish.test.left.args[0].value = node.args[0]
        return finish


class Loop:
    """Times code that iterates over `_loop_turns`, and may set `_loop_result`.

    The first run shows which values need finishing. The code is then compiled again without the rest.
    """

    def __init__(
        self,
        code: list[ast.stmt],
        names: Iterable[str],
        file: str = "<benchseal>",
        scope: dict[str, Any] | None = None,
    ) -> None:
        self._code, self._names, self._file, self._scope = code, list(names), file, scope or {}
        self._finishers = [Finisher() for each in code for node in ast.walk(each) if _is_mark(node)]
        self._awaits = awaits(code, file)
        self._compile([False] * len(self._finishers))

    @property
    def finishes(self) -> bool:
        """Whether the code's values have turned out to need finishing."""
        return not all(each.is_idle for each in self._finishers)

    def _compile(self, idle: list[bool]) -> None:
        """Compile the loop without the finishers that are idle."""
        names = [*(f"_loop_finisher{place}" for place in range(len(idle))), *self._names]
        function = parse_at(_TEMPLATE.format(names=", ".join(names)), self._code[0])
        marks = _Marks(idle)
        function.body[2:2] = [marks.visit(each) for each in copy.deepcopy(self._code)]
        self._function = define(function, self._file, self._scope)
        self._idle = idle

    def run(self, turns: Iterable[Any], values: Iterable[Any]) -> tuple[float, float, Any]:
        """Run the code with these values of its names. Return the clock's two readings, and the result."""
        finishers = self._finishers
        in_event_loop = self._awaits or any(each.awaits for each in finishers)
        for each in finishers:
            each.in_event_loop = in_event_loop
        running = self._function(turns, _NOW, type, list, *finishers, *values)
        outcome: tuple[float, float, Any] = complete(running, in_event_loop=in_event_loop)
        if (idle := [each.is_idle for each in finishers]) != self._idle:
            self._compile(idle)
        return outcome
