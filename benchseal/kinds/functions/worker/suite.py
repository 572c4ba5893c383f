"""A pytest-benchmark suite, whose `benchmark` fixture times what benchseal asks for, when it asks.

A test is entered at the first batch that names it, and stays inside its call of `benchmark` until it is
told to leave. Then its assertions run, on the result of the last timed call.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import itertools
import os
import sys
import textwrap
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import pytest
from _pytest.runner import call_and_report

from .faults import UsageError, describe
from .stack import at_random_depth
from .stopwatch import Stopwatch, no_collection
from .wire import Message

_OPTIONS = ["--benchmark-only", "--benchmark-enable", "-p", "no:cacheprovider", "-q", "--no-header"]
_LAST_LINES = 12


class Channel(Protocol):
    """Where requests come from, and where replies go."""

    def receive(self) -> Message | None:
        """Return the next request, or None after the last."""

    def send(self, message: Message) -> None:
        """Send a reply."""


@contextlib.contextmanager
def _undisturbed(fixture: Any) -> Iterator[None]:
    """Turn coverage's tracer off, and garbage collection if the fixture says so, as pytest-benchmark does."""
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        with no_collection() if getattr(fixture, "_disable_gc", False) else contextlib.nullcontext():
            yield
    finally:
        sys.settrace(tracer)


@functools.cache
def _definition(function: Any) -> str:
    """Return a function's syntax tree, with the assignments in its module to the names that it uses."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
        assignments = _assignments(inspect.getmodule(function))
    except (OSError, TypeError, SyntaxError):
        return ""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    trees: list[ast.AST] = [tree]
    for each in trees:  # it grows, since one constant may be made of others
        for node in ast.walk(each):
            if isinstance(node, ast.Name):
                trees += [found for found in assignments.get(node.id, ()) if found not in trees]
    return "".join(map(ast.dump, trees))


@functools.cache
def _assignments(module: Any) -> dict[str, list[ast.AST]]:
    """Return a module's top-level assignments, by the names that they set."""
    found: dict[str, list[ast.AST]] = {}
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    found.setdefault(node.id, []).append(statement)
    return found


def _source_checksum(item: Any) -> int:
    """Return a checksum of a test and the project's fixtures that it asks for, without their comments."""
    function = getattr(item, "function", None)
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    asked = list(inspect.signature(function).parameters) if function else []
    functions = [function]
    for name in asked:  # it grows, since a fixture may ask for others
        for fixture in definitions.get(name, ())[-1:]:
            if "-packages" not in getattr(inspect.getmodule(fixture.func), "__file__", ""):
                functions.append(fixture.func)
                asked += [each for each in fixture.argnames if each not in asked]
    return zlib.crc32("".join(map(_definition, functions)).encode())


class Suite:
    """The pytest plugin that runs a test whenever benchseal asks for one of its batches."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._watch = channel, Stopwatch()
        self._request: Message | None = None  # the one that is yet to be answered
        self._reply: Message | None = None  # once the test has called `benchmark`
        self._error: BaseException | None = None
        self.problems: list[str] = []
        self.served = False

    def _time(self, fixture: Any, call: tuple[Any, Any, Any], calls: int) -> tuple[float, Any]:
        """Time so many calls, and return their seconds and the last result."""

        def loop(function: Any, args: Any, kwargs: Any) -> tuple[float, Any]:
            now, result, turns = self._watch.now, None, itertools.repeat(None, calls)
            began = now()
            for _ in turns:
                result = function(*args, **kwargs)
            return now() - began + self._watch.wait_for_device(), result

        self._watch.wait_for_device()
        with _undisturbed(fixture):
            return at_random_depth(lambda: loop(*call))

    def _fill_stats(self, fixture: Any, seconds: float, calls: int) -> None:
        """Fill in `benchmark.stats`, which a test may read afterwards."""
        if self._reply is not None:
            raise UsageError("the benchmark fixture can be used only once in a test")
        fixture._mode = "benchmark(...)"
        fixture._make_stats(calls).update(seconds)

    def _call(self, fixture: Any, function: Any, args: Any, kwargs: Any) -> Any:
        """Stand in for `benchmark(...)`: time batches until benchseal asks for something else."""
        result, call = None, (function, args, kwargs)
        while self._request and self._request["do"] == "batch":
            calls = self._request["calls"]
            seconds, result = self._time(fixture, call, calls)
            self._channel.send({"seconds": seconds, "calls": calls})
            self._request = self._channel.receive()
            if not (self._request and self._request["do"] == "batch"):
                self._fill_stats(fixture, seconds, calls)
                self._reply = {}
                return result
        raise UsageError("the benchmark fixture can be used only once in a test")

    def _pedantic(
        self,
        fixture: Any,
        target: Any,
        args: Any = (),
        kwargs: Any = None,
        setup: Callable[[], Any] | None = None,
        teardown: Any = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        """Stand in for `benchmark.pedantic`.

        Exactly the calls that the test asks for are one batch, since it may not bear more.
        """
        total, result = 0.0, None
        for done in range(-warmup_rounds, rounds):
            positional, named = (setup and setup()) or (args, kwargs or {})
            seconds, result = self._time(fixture, (target, positional, named), iterations)
            total += seconds if done >= 0 else 0
            if teardown:
                teardown(*positional, **named)
        if iterations > 1:  # pytest-benchmark makes this call for the result
            result = target(*args, **kwargs or {})
        self._fill_stats(fixture, total, rounds * iterations)
        self._reply = {"seconds": total, "calls": rounds * iterations, "fixed": True}
        return result

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Iterator[None]:
        """Turn xdist off."""
        if hasattr(config.option, "numprocesses"):  # xdist would run the tests elsewhere
            config.option.numprocesses, config.option.dist = 0, "no"
        os.environ.pop("PYTEST_XDIST_WORKER", None)  # an outer pytest's would disable pytest-benchmark
        yield

    def pytest_collectreport(self, report: Any) -> None:
        """Keep the end of each collection error."""
        if report.failed:
            self.problems.append("\n".join(report.longreprtext.splitlines()[-_LAST_LINES:]))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> None:
        """Keep the test's first exception."""
        self._error = self._error or (call.excinfo and call.excinfo.value)

    def _run(self, item: Any) -> Message:
        """Run one test, and return the reply.

        Fixtures of a wider scope stay up until a test comes that lies outside it.
        """
        item.session._setupstate.teardown_exact(item)
        if not item._request:
            item._initrequest()
        self._reply = self._error = None
        reports = [call_and_report(item, "setup", log=False)]
        if reports[0].passed:
            reports.append(call_and_report(item, "call", log=False))
        reports.append(call_and_report(item, "teardown", log=False, nextitem=item.parent))
        item._request, item.funcargs, item._report_sections = False, None, []
        item.config._benchmarksession.benchmarks.clear()  # or --benchmark-autosave would store them
        why = describe(self._error) if self._error else ""
        if any(report.failed for report in reports):
            wrong = self._reply is not None and isinstance(self._error, AssertionError)
            return {"fault": "asserted" if wrong else "raised", "error": why or "the test failed"}
        if self._reply is None or any(report.skipped for report in reports):
            return {"fault": "skipped", "error": why or "it never calls benchmark"}
        return self._reply

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        """List the benchmarks to benchseal, and then run those that it asks for."""
        if self.problems:
            return True
        from pytest_benchmark.fixture import BenchmarkFixture

        fixture: Any = BenchmarkFixture
        fixture.__call__ = lambda own, function_to_benchmark, *args, **kwargs: self._call(
            own, function_to_benchmark, args, kwargs
        )
        fixture.pedantic = lambda own, *args, **kwargs: self._pedantic(own, *args, **kwargs)
        items = {
            each.nodeid: each for each in session.items if "benchmark" in getattr(each, "fixturenames", ())
        }
        self.served = True
        self._channel.send({"tests": {name: _source_checksum(each) for name, each in items.items()}})
        while request := self._channel.receive():
            self._request, reply = request, dict[str, Any]()
            if request["do"] == "batch":
                item = items.get(request["case"]["test"])
                reply = self._run(item) if item else {"fault": "usage", "error": "there is no such test here"}
            if self._request is None:
                break
            self._channel.send(reply)
        return True


def serve(channel: Channel, arguments: list[str]) -> None:
    """Run pytest with the plugin, and raise UsageError if it cannot collect the tests."""
    suite = Suite(channel)
    code = pytest.main([*_OPTIONS, *arguments], plugins=[suite])
    if suite.problems:
        raise UsageError("pytest cannot collect the tests:\n" + suite.problems[0])
    if not suite.served:
        sys.exit(int(code) or 1)  # it has said why on stderr
