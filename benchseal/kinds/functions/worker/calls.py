"""Timing a function on arguments that it has never seen, with every answer copied as the clock stops."""

from __future__ import annotations

import ast
import collections
import contextlib
import functools
import os
import zlib
from collections.abc import Callable, Iterator, Sequence

from . import tensors
from .devices import cuda, is_all_jax, wait_for_cuda
from .faults import UnreadableError, UsageError, defined_at
from .kernelbench import Problem
from .loading import load, load_variant
from .loops import FINISHED, Loop
from .snapshots import snapshot
from .stopwatch import Stopwatch, collection
from .training import Step
from .wire import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Arguments = tuple["Any", ...]
_WARM_UP_SECONDS = 0.005
_QUIET_CALLS = 2  # that leave no gradients, after which none are looked for


def _loop(arity: int, keywords: Sequence[str]) -> Loop:
    """Build a loop that spells out the arguments, since `*` and `**` cost more than a small function."""
    names = "".join(f"a{place}, " for place in range(arity))
    passed = names + "".join(f"{name}=k{place}, " for place, name in enumerate(keywords))
    code = ast.parse(f"_loop_result = [{FINISHED}(f({passed})) for ({names}) in _loop_turns]").body
    return Loop(code, ["f", *(f"k{place}" for place in range(len(keywords)))])


def _signature_error(error: TypeError, function: object, reference: str, given: str) -> BaseException:
    """Turn a TypeError that no frame of the callee raised into a UsageError about its signature."""
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    if frame and frame.tb_frame.f_code.co_filename in (__file__, "<benchseal>"):
        return UsageError(f"{reference} cannot take {given}: TypeError: {error}{defined_at(function)}")
    return error


class Calls:
    """Serves the requests for one function."""

    def __init__(self, variant: Message) -> None:
        self._variant, self._watch, self._random = variant, Stopwatch(), os.urandom
        self._make = load(variant["arguments"]) if variant["arguments"] else None
        self._problem = Problem(variant["arguments"]) if variant.get("kernelbench") else None
        if self._problem:
            self._make = self._problem.make
        self._function: Any = None
        self._reset: Any = None
        self._loops: dict[str, Loop] = {}  # by case and configuration
        self._quiet_calls = collections.Counter[Loop]()
        self._devices: dict[str, list[int]] = {}  # by case
        self._refills: dict[str, bool] = {}  # by case: whether new arguments overwrite the ones before
        self._queued: set[Loop] = set()  # those whose calls return without waiting for the device

    def _arguments(self, seeds: Sequence[int], case: Message) -> list[Arguments]:
        """Make one call's arguments for each seed."""
        make, name = self._make, self._variant["arguments"]
        if make is None:
            return [()] * len(seeds)
        try:
            batch = [make(seed, **case) for seed in seeds]
        except TypeError as error:
            raise _signature_error(error, make, name, f"({', '.join(['seed', *case])})") from None
        if others := [kind for kind in set(map(type, batch)) if not issubclass(kind, tuple)]:
            raise UsageError(
                f"{name} must return a tuple of arguments, such as (x,), and not {others[0].__name__}"
                + defined_at(make)
            )
        if len(set(map(len, batch))) > 1:
            raise UsageError(f"{name} must always return as many arguments{defined_at(make)}")
        return batch

    def _warm_up_arguments(self, case: Message) -> list[Arguments]:
        """Make the arguments of the untimed calls that come just before a batch on a GPU.

        A process that has waited or copied answers launches its first kernel 100 µs or more late, which is
        longer than many kernels take. There are none if they would see the timed arguments.
        """
        if not wait_for_cuda():
            return []

        def draw() -> list[Arguments]:
            return self._arguments([int.from_bytes(self._random(4), "little") >> 1], case)

        if repr(case) not in self._refills:
            before = snapshot(first := draw(), lenient=True)
            draw()
            self._refills[repr(case)] = snapshot(first, lenient=True) != before
        return [] if self._refills[repr(case)] else draw()

    @contextlib.contextmanager
    def _calling(self, request: Message, batch: Sequence[Arguments]) -> Iterator[tuple[Loop, list[Any]]]:
        """Yield the loop that makes a batch's calls, and the values of its names.

        The variant is loaded only after the first arguments, and with them PyTorch, are in hand.
        """
        if self._function is None:
            tensors.torch()
            cuda()
            self._function = (
                self._problem.model(self._variant["function"])
                if self._problem
                else load_variant(self._variant["function"], self._make, batch[0])
            )
            self._reset = self._variant.get("reset") and load(self._variant["reset"])
        keywords, arity = {**({} if self._make else request["case"]), **request["config"]}, len(batch[0])
        if (key := repr((request["case"], request["config"], arity))) not in self._loops:
            self._loops[key] = _loop(arity, list(keywords))
        try:
            yield self._loops[key], [self._function, *keywords.values()]
        except TypeError as error:
            given = ", ".join([f"{arity} argument{'s' * (arity != 1)}", *(f"{key}=" for key in keywords)])
            raise _signature_error(error, self._function, self._variant["function"], given) from None

    def _call_reset(self) -> None:
        """Call `functions.reset`, if there is one."""
        try:
            if self._reset:
                self._reset()
        except TypeError as error:
            raise _signature_error(error, self._reset, self._variant["reset"], "0 arguments") from None

    def _call_untimed(self, request: Message, batch: Sequence[Arguments]) -> list[Any]:
        """Make a batch's calls, and return their results."""
        with self._calling(request, batch) as (loop, values):
            results = []
            for some in ([each] for each in batch) if self._reset else [batch]:
                self._call_reset()
                results += loop.run(some, values)[2]
            return results

    def _copied(self, values: list[Any], how: str) -> bytes:
        """Copy answers for comparison, or raise UnreadableError with advice."""
        try:
            return snapshot(values[::-1])  # the newest has had the least time to be finished on the quiet
        except UnreadableError as error:
            raise UnreadableError(
                f"{self._variant['function']} {how} {error}. Give back numbers, text, containers, "
                "dataclasses, arrays, tensors or frames, or set check_answers to false"
                f"{defined_at(self._function)}"
            ) from None

    def _time(
        self,
        loop: Loop,
        values: list[Any],
        batch: list[Arguments],
        devices: list[int],
        prepare: Callable[[], None],
        reply: Message,
    ) -> tuple[float, list[Any]]:
        """Make a batch's calls, and return their seconds and results.

        `prepare` comes before each call where they are timed apart, and else before the first.
        """
        torch, watch, each = cuda(), self._watch, []
        if torch and devices:
            for one in batch:
                prepare()
                call = functools.partial(loop.run, [one], values)
                seconds, outcome = torch.timed(call, devices, watch.now, queued=loop in self._queued)
                each.append((seconds, outcome[2]))
        elif self._reset:
            each = list(watch.time_apart(loop, batch, values, prepare))
        else:
            prepare()
            return watch.time(loop, batch, values, reply)
        return sum(seconds for seconds, _ in each), [results[0] for _, results in each]

    def _warm_up(self, loop: Loop, values: list[Any], batch: list[Arguments], devices: list[int]) -> None:
        """Make the untimed calls before a batch on a GPU, and note if the function only queues work there."""
        began = self._watch.now()
        if (torch := cuda()) and devices and loop not in self._queued:
            self._call_reset()
            if torch.only_queues(functools.partial(loop.run, batch, values), devices):
                self._queued.add(loop)
            began = self._watch.now()  # the device was held for longer than a warm-up lasts
        else:
            self._time(loop, values, batch, devices, self._call_reset, {})
        while not self._variant["in_place"] and self._watch.now() < began + _WARM_UP_SECONDS:
            self._time(loop, values, batch, devices, self._call_reset, {})

    def batch(self, request: Message) -> Message:
        """Time one call for each seed, and reply with the seconds and the answers."""
        watch, checked, in_place = self._watch, self._variant["checked"], self._variant["in_place"]
        reply: Message = {}
        steps: list[Step] = []
        warm_up = self._warm_up_arguments(request["case"])
        with collection(on=False), watch.untimed(reply, "preparing", "beside"):
            batch = self._arguments(request["seeds"], request["case"])

        def prepare() -> None:
            if self._reset:
                with watch.untimed(reply, "preparing", "beside"):
                    self._call_reset()
            if checked and cuda() and len(batch) == 1 and self._quiet_calls[loop] < _QUIET_CALLS:
                steps.append(Step(batch[0], self._function))

        with self._calling(request, batch) as (loop, values):
            torch, case = cuda(), repr(request["case"])
            if case not in self._devices:
                self._devices[case] = sorted(torch.devices_of(batch[0])) if torch else []
            watched = int.from_bytes(self._random(4), "little") % len(batch)
            before = snapshot(batch[watched], lenient=True)
            with collection(on=False), watch.watching(request, reply) as stopped:
                if warm_up:
                    self._warm_up(loop, values, warm_up, self._devices[case])
                seconds, results = self._time(loop, values, batch, self._devices[case], prepare, reply)
                with watch.untimed(reply, "copying", "late"):
                    if checked:
                        reply["answers"] = self._copied(results, "returned")
                    if checked and in_place:
                        reply["left"] = self._copied(batch, "works in place on")
                stopped()
        if reply["late"] and not in_place and is_all_jax(results):
            reply["late"] = 0  # JAX's own threads were copying the answers from the device
        if steps and (trained := steps[0].left()):
            reply["trained"] = self._copied([trained], "left")
        elif steps:
            self._quiet_calls[loop] += 1
        if not in_place and snapshot(batch[watched], lenient=True) != before:
            reply["changed"] = request["seeds"][watched]
        if torch and not self._devices[case]:  # a function may make its own tensors
            self._devices[case] = sorted(torch.devices_of(results[0]))
        if torch and self._devices[case]:
            idle = functools.partial(loop.run, (), values)
            reply["floor"] = torch.floor(idle, self._devices[case], watch.now, queued=loop in self._queued)
        elif self._reset:
            reply["apart"] = True
        is_copied = checked and len(batch) == 1
        answer = reply["answers"] if is_copied else snapshot(results[watched], lenient=True)
        return reply | {
            "seconds": seconds,
            "calls": len(batch),
            "size": len(before) + len(reply.get("answers", b"")) // len(batch),
            "likeness": zlib.crc32(answer, zlib.crc32(before)),
        }

    def reuses(self, request: Message) -> Message:
        """Reply whether a call overwrites the answer before it, or the arguments that are made next."""
        seeds, case = request["seeds"], request["case"]
        first = self._arguments(seeds[:1], case)
        kept = (first, self._call_untimed(request, first))
        before = snapshot(kept, lenient=True)
        self._call_untimed(request, self._arguments(seeds[1:], case))
        return {"reuses": snapshot(kept, lenient=True) != before}

    def arguments(self, request: Message) -> Message:
        """Reply with a copy of the arguments for these seeds."""
        return {"answers": snapshot(self._arguments(request["seeds"], request["case"]), lenient=True)}

    def compare(self, request: Message) -> Message:
        """Reply with what the user's own function says of some pairs of answers."""
        from .custom_compare import compare

        return compare(self._variant["compare"], request)

    def alone(self, work: Message) -> None:
        """Make untimed calls for a profiler.

        One set of arguments serves all calls where it can, so that making them hides nothing.
        """
        arguments = self._arguments([work["seed"]], work["case"])
        with self._calling(work, arguments):  # it loads the variant, and so perhaps PyTorch
            torch = cuda()
        if torch:
            torch.capture(on=True)
        for done in range(work["batches"]):
            batch = arguments * work["calls"]
            if self._variant["in_place"] and (done or batch[1:]):
                batch = self._arguments([work["seed"]] * len(batch), work["case"])
            self._call_untimed(work, batch)
        if torch:
            torch.capture(on=False)
