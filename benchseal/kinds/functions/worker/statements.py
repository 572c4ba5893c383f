"""Timing a statement in a loop, as the standard library's `timeit` does, but with its setup run only once."""

from __future__ import annotations

import ast
import gc
import itertools
import linecache
import sys
import time
from collections.abc import Iterable

from .faults import UsageError, describe
from .finishing import complete
from .loops import FINISHED, Loop, awaits, define, parse_at
from .repeats import Repeated
from .stopwatch import Stopwatch, collection
from .wire import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_GLOBALS = {"__name__": "__main__", "gc": gc, "itertools": itertools, "sys": sys, "time": time}  # as timeit's
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def _parse(source: str, file: str) -> list[ast.stmt]:
    """Parse the user's code so that tracebacks can quote it, or raise UsageError."""
    linecache.cache[file] = (len(source), None, source.splitlines(True), file)
    try:
        code = ast.parse(source, file).body or ast.parse("pass").body
        awaits(code, file)  # it refuses a `return` or a `break`, which would leave the loop
    except SyntaxError as error:
        raise UsageError(describe(error)) from None
    return code


def _nodes(code: Iterable[ast.AST], *kinds: type) -> list[Any]:
    """Return the code's nodes of these kinds, at any depth."""
    return [node for each in code for node in ast.walk(each) if isinstance(node, kinds)]


def _names(code: Iterable[ast.AST], use: type) -> set[str]:
    """Return the names that code loads, or those that it stores."""
    return {node.id for node in _nodes(code, ast.Name) if isinstance(node.ctx, use)}


def _mark_results(code: Iterable[Any], read: set[str]) -> None:
    """Mark for finishing each value that the code drops, or assigns to a name that it never reads."""
    for node in code:
        if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            continue
        is_unread = isinstance(node, ast.Assign) and all(
            isinstance(each, ast.Name) and each.id not in read for each in node.targets
        )
        if isinstance(node, ast.Expr) or is_unread:
            mark = parse_at(f"{FINISHED}()", node).value
            mark.args, node.value = [node.value], mark
        else:
            _mark_results(ast.iter_child_nodes(node), read)


class _Statement:
    """A statement whose setup has run. The setup's names are its fast locals, as in `timeit`."""

    def __init__(self, watch: Stopwatch, request: Message, number: int) -> None:
        setup_file, file = f"<setup-{number}>", f"<timeit-{number}>"
        setup, code = _parse(request["setup"], setup_file), _parse(request["statement"], file)
        read, stored, scope = _names(code, ast.Load), _names(code, ast.Store), dict[str, object](_GLOBALS)
        # What the statement assigns, the setup's functions must see.
        shared = stored & _names(_nodes(setup, *_FUNCTIONS), ast.Load)
        shared -= {name for node in _nodes(setup, ast.Nonlocal) for name in node.names}
        declared = [parse_at(f"global {name}", code[0]) for name in shared]
        function = parse_at("async def _setup(_locals=locals): return _locals()", setup[0])
        function.body[:0] = [*declared, *setup]
        with collection(on=False):
            running = define(function, setup_file, scope)()
            made = dict(complete(running, in_event_loop=awaits(setup, setup_file)))
            self._collects = gc.isenabled()
        del made["_locals"]
        made = {name: value for name, value in made.items() if name.isidentifier()}
        read |= _names((node.target for node in _nodes(code, ast.AugAssign)), ast.Store)
        _mark_results(code, read)
        # The loop's own variables give the setup's values back to the names that the statement assigns.
        known = scope | made
        rebound = sorted(stored & read & known.keys())
        turn = known[rebound[0]] if len(rebound) == 1 else tuple(known[name] for name in rebound)
        loop = parse_at(f"for {', '.join(rebound) or '_loop_turn'} in _loop_turns: pass", code[0])
        loop.body = code
        data = [known.get(name) for name in sorted(read)]
        self._repeated = Repeated(
            watch, Loop([*declared, loop], made, file, scope), list(made.values()), data, turn
        )

    def batch(self, request: Message) -> Message:
        """Time the statement so many times, with garbage collection as the setup left it."""
        with collection(on=self._collects):
            return self._repeated.batch(request)[0]


class Statements:
    """Serves the requests for statements."""

    def __init__(self) -> None:
        self._watch = Stopwatch()
        self._statements: dict[tuple[str, str, str], _Statement] = {}

    def batch(self, request: Message) -> Message:
        """Time a statement so many times in a row, and run its setup the first time."""
        key = (request["setup"], request["statement"], repr(request["case"]))
        if key not in self._statements:
            self._statements[key] = _Statement(self._watch, request, len(self._statements))
        return self._statements[key].batch(request)

    def alone(self, work: Message) -> None:
        """Run the batches for a profiler."""
        for _ in range(work["batches"]):
            self.batch(work)
