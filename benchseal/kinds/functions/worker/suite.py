"""A suite for pytest-benchmark or pytest-codspeed, whose fixture times what benchseal asks for, when it asks.

A test is entered at the first batch that names it, and stays inside its call of `benchmark` until it is
told to leave. Then its assertions run, on the result of the last timed call. A test that is only marked as
a benchmark is timed whole.
"""

from __future__ import annotations

import ast
import contextlib
import faulthandler
import functools
import inspect
import itertools
import os
import sys
import tempfile
import textwrap
import types
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import pytest
from _pytest.runner import runtestprotocol

from .faults import UsageError, describe
from .loading import is_library
from .loops import FINISHED, Loop
from .repeats import Repeated
from .stopwatch import Stopwatch, collection
from .wire import Message

_NAMES = ("benchmark", "codspeed_benchmark")  # of both the fixtures and the marks
_FIXTURE_MODULES = ("pytest_benchmark.fixture", "pytest_codspeed.plugin")
_LAST_LINES = 12
_LOOP = f"for _ in _loop_turns: _loop_result = {FINISHED}(function(*args, **kwargs))"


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
        with collection(on=False) if getattr(fixture, "_disable_gc", False) else contextlib.nullcontext():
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


@functools.cache
def _words(function: Any) -> set[str]:
    """Return the names and the texts in a function, and in the project's own functions that it refers to."""
    words, functions = set[str](), [function]
    for found in functions:  # it grows
        each = inspect.unwrap(getattr(found, "__func__", found))
        if not inspect.isfunction(each) or is_library(each.__code__.co_filename):
            continue
        codes = [each.__code__]
        for code in codes:  # it grows too
            codes += filter(inspect.iscode, code.co_consts)
            values = [*code.co_consts, *map(each.__globals__.get, code.co_names)]
            words.update(code.co_names, (value for value in values if type(value) is str))
            functions += [one for one in values if type(one) is types.FunctionType and one not in functions]
    return words


def _fixtures(item: Any) -> set[str]:
    """Return the names of a test's fixtures, with a benchmark fixture that it gets by `getfixturevalue`."""
    names = set(getattr(item, "fixturenames", ()))
    if "request" not in names:
        return names
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {}).values()
    words = set[str]().union(
        _words(getattr(item, "function", None)), *(_words(each[-1].func) for each in definitions)
    )
    parameters = getattr(getattr(item, "callspec", None), "params", {}).values()
    words.update(each for each in parameters if type(each) is str)
    return names | words.intersection(_NAMES) if "getfixturevalue" in words else names


def _is_timed_whole(item: Any) -> bool:
    """Whether a test is marked as a benchmark, and has no fixture that says which part to time."""
    return any(map(item.get_closest_marker, _NAMES)) and _fixtures(item).isdisjoint(_NAMES)


def _is_benchmark(item: Any) -> bool:
    """Whether a test looks like a benchmark. Another plugin's counts, so that it is named as left out."""
    return _is_timed_whole(item) or any(name.endswith("benchmark") for name in _fixtures(item))


class Suite:
    """The pytest plugin that runs a test whenever benchseal asks for one of its batches."""

    def __init__(self, channel: Channel, cache: str) -> None:
        self._channel, self._cache, self._watch = channel, cache, Stopwatch()
        self._request: Message | None = None  # the one that is yet to be answered
        self._reply: Message | None = None  # once the test has called `benchmark`
        self._error: BaseException | None = None
        self._reports: list[Any] = []  # of the test's setup, call and teardown
        self._loops: dict[str, Loop] = {}  # by test
        self.problems: list[str] = []
        self.served = False

    def _loop(self) -> Loop:
        """Return the timed loop of the test in hand."""
        assert self._request
        if (test := self._request["case"]["test"]) not in self._loops:
            self._loops[test] = Loop(ast.parse(_LOOP).body, ["function", "args", "kwargs"])
        return self._loops[test]

    def _fill_stats(self, fixture: Any, seconds: float, calls: int) -> None:
        """Fill in pytest-benchmark's `benchmark.stats`, which a test may read afterwards."""
        if self._reply is not None:
            raise UsageError("the benchmark fixture can be used only once in a test")
        if hasattr(fixture, "_make_stats"):
            fixture._mode = "benchmark(...)"
            fixture._make_stats(calls).update(seconds)

    def _call(self, fixture: Any, function: Any, args: Any, kwargs: Any) -> Any:
        """Stand in for `benchmark(...)`: time batches until benchseal asks for something else."""
        loop, call = self._loop(), (function, args, kwargs)
        repeated = Repeated(self._watch, loop, call, call)
        while self._request and self._request["do"] == "batch":
            with _undisturbed(fixture):
                reply, result = repeated.batch(self._request)
            self._channel.send(reply)
            self._request = self._channel.receive()
            if not (self._request and self._request["do"] == "batch"):
                self._fill_stats(fixture, reply["seconds"], reply["calls"])
                self._reply = {}
                if loop.finishes and fixture:  # the test expects a result that nobody has consumed
                    repeated.restore()
                    return function(*args, **kwargs)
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
        assert self._request
        loop, total, result, reply = self._loop(), 0.0, None, dict[str, Any]()
        with self._watch.watching(self._request, reply) as stopped:
            for done in range(-warmup_rounds, rounds):
                positional, named = (setup and setup()) or (args, kwargs or {})
                turns = itertools.repeat(None, iterations)
                with _undisturbed(fixture):
                    seconds, result = self._watch.time(loop, turns, (target, positional, named))
                total += seconds if done >= 0 else 0
                if teardown:
                    teardown(*positional, **named)
            stopped()
        if iterations > 1 or loop.finishes:  # for the result, as in pytest-benchmark, or one not yet consumed
            positional, named = (setup and setup()) or (args, kwargs or {})
            result = target(*positional, **named)
        self._fill_stats(fixture, total, rounds * iterations)
        self._reply = reply | {"seconds": total, "calls": rounds * iterations, "fixed": True}
        return result

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Iterator[None]:
        """Ask for the benchmarks, turn xdist off, and give pytest an empty cache.

        With the project's own cache, `--lf` would choose the tests by what an earlier run left there.
        """
        if hasattr(config.option, "benchmark_only"):  # a conftest.py may skip the benchmarks without these
            config.option.benchmark_only = config.option.benchmark_enable = True
        config._inicache["cache_dir"] = self._cache
        if hasattr(config.option, "numprocesses"):  # xdist would run the tests elsewhere
            config.option.numprocesses, config.option.dist = 0, "no"
        os.environ.pop("PYTEST_XDIST_WORKER", None)  # an outer pytest's would disable pytest-benchmark
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: Any) -> None:
        """Keep pytest-benchmark from skipping marked tests, and pytest-codspeed from measuring."""
        if benchmarks := getattr(session.config, "_benchmarksession", None):
            benchmarks.only = False
        if codspeed := session.config.pluginmanager.get_plugin("codspeed_plugin"):
            codspeed.is_codspeed_enabled = False

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self) -> bool:
        """Turn pytest-timeout off, since a test lasts through all the revisions' batches."""
        return True

    def pytest_collectreport(self, report: Any) -> None:
        """Keep the end of each collection error."""
        if report.failed:
            self.problems.append("\n".join(report.longreprtext.splitlines()[-_LAST_LINES:]))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> None:
        """Keep the test's first exception."""
        self._error = self._error or (call.excinfo and call.excinfo.value)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> bool:
        """Run a test once, inside the wrappers with which pytest and its plugins apply marks.

        Fixtures of a wider scope stay up until a test comes that lies outside it.
        """
        faulthandler.cancel_dump_traceback_later()  # pytest's own timeout
        self._reports = runtestprotocol(item, log=False, nextitem=item.parent)
        return True

    def _time_whole(self, item: Any, runtest: Callable[[], object]) -> None:
        """Time a marked test. A plain function is called directly, since pytest's hooks would dilute it."""
        if type(item) is pytest.Function and not inspect.iscoroutinefunction(item.obj):
            self._call(None, item.obj, (), {name: item.funcargs[name] for name in item._fixtureinfo.argnames})
        else:
            self._call(None, runtest, (), {})

    def _run(self, item: Any) -> Message:
        """Run one test, and return the reply."""
        item.session._setupstate.teardown_exact(item)
        self._reply = self._error = None
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
        reports, item._report_sections = self._reports, []
        if benchmarks := getattr(item.config, "_benchmarksession", None):
            benchmarks.benchmarks.clear()  # or --benchmark-autosave would store them
        why = describe(self._error) if self._error else ""
        if any(report.failed for report in reports):
            was_timed = self._reply is not None or _is_timed_whole(item)
            wrong = was_timed and isinstance(self._error, AssertionError)
            return {"fault": "asserted" if wrong else "raised", "error": why or "the test failed"}
        if self._reply is None or any(report.skipped for report in reports):
            return {"fault": "skipped", "error": why or "it never calls the fixture benchmark"}
        return self._reply

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        """List the benchmarks to benchseal, and then run those that it asks for."""
        if self.problems:
            return True
        for module in filter(None, map(sys.modules.get, _FIXTURE_MODULES)):
            module.BenchmarkFixture.__call__ = lambda own, function, /, *args, **kwargs: self._call(
                own, function, args, kwargs
            )
            module.BenchmarkFixture.pedantic = lambda own, *args, **kwargs: self._pedantic(
                own, *args, **kwargs
            )
        items = {each.nodeid: each for each in session.items if _is_benchmark(each)}
        for each in filter(_is_timed_whole, items.values()):
            each.runtest = functools.partial(self._time_whole, each, each.runtest)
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
    with tempfile.TemporaryDirectory() as cache:
        suite = Suite(channel, cache)
        code = pytest.main(["-q", "--no-header", *arguments], plugins=[suite])
    if suite.problems:
        raise UsageError("pytest cannot collect the tests:\n" + suite.problems[0])
    if not suite.served:
        sys.exit(int(code) or 1)  # it has said why on stderr
