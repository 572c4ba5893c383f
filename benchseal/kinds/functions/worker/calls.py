"""Timing a function on arguments that it has never seen, with every answer copied as the clock stops."""

from __future__ import annotations

import functools
import os
import zlib
from collections.abc import Callable, Sequence

from . import tensors
from .devices import cuda
from .faults import UnreadableError, UsageError, defined_at
from .loading import load, load_variant
from .snapshots import snapshot
from .stack import at_random_depth
from .stopwatch import Stopwatch, no_collection
from .wire import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Arguments = tuple["Any", ...]
_THREADED = 0.2  # of a batch's time


@functools.cache
def _loop(arity: int, keywords: tuple[str, ...]) -> Any:
    """Compile a loop that spells out the arguments, since `*` and `**` cost more than a small function."""
    names = "".join(f"a{place}, " for place in range(arity))
    values = "".join(f"k{place}, " for place in range(len(keywords)))
    passed = names + "".join(f"{name}=k{place}, " for place, name in enumerate(keywords))
    source = f"lambda f, batch, {values}: [f({passed}) for ({names}) in batch]"
    return eval(compile(source, "<benchseal>", "eval"), {})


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
        self._function: Any = None
        self._devices: dict[str, list[int]] = {}  # by case
        self._floor: float | None = None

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

    def _caller(self, request: Message, batch: Sequence[Arguments]) -> Callable[[Any], list[Any]]:
        """Return a function that makes a batch's calls.

        The variant is loaded only after the first arguments, and with them PyTorch, are in hand.
        """
        if self._function is None:
            tensors.torch()
            cuda()
            self._function = load_variant(self._variant["function"], self._make, batch[0])
        keywords = {**({} if self._make else request["case"]), **request["config"]}
        arity, function = len(batch[0]), self._function
        loop, values = _loop(arity, tuple(keywords)), tuple(keywords.values())

        def call(some: Sequence[Arguments]) -> Any:
            try:
                return loop(function, some, *values)
            except TypeError as error:
                given = ", ".join([f"{arity} argument{'s' * (arity != 1)}", *(f"{key}=" for key in keywords)])
                raise _signature_error(error, function, self._variant["function"], given) from None

        return call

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

    def _timed(self, call: Any, batch: list[Arguments], devices: list[int]) -> tuple[float, list[Any]]:
        """Make a batch's calls, and return their seconds and results."""
        torch, now = cuda(), self._watch.now
        if torch and devices:
            each = [torch.timed(functools.partial(call, [one]), devices, now) for one in batch]
            return sum(seconds for seconds, _ in each), [results[0] for _, results in each]
        began = now()
        results = call(batch)
        return now() - began + self._watch.wait_for_device(), results

    def batch(self, request: Message) -> Message:
        """Time one call for each seed, and reply with the seconds and the answers."""
        watch, checked, in_place = self._watch, self._variant["checked"], self._variant["in_place"]
        batch = self._arguments(request["seeds"], request["case"])
        call, torch, case = self._caller(request, batch), cuda(), repr(request["case"])
        if case not in self._devices:
            self._devices[case] = sorted(torch.devices_of(batch[0])) if torch else []
        watched = int.from_bytes(self._random(4), "little") % len(batch)
        before = snapshot(batch[watched], lenient=True)
        watch.wait_for_device()
        with no_collection():
            at_start, began = watch.used(), watch.now()
            seconds, results = at_random_depth(lambda: self._timed(call, batch, self._devices[case]))
            stopped, at_stop = watch.now(), watch.used()
            reply: Message = {"answers": self._copied(results, "returned")} if checked else {}
            if checked and in_place:
                reply["left"] = self._copied(batch, "works in place on")
            late = watch.by_others(at_stop, stopped)
        in_threads = (at_stop[0] - at_start[0]) - (at_stop[1] - at_start[1])
        if not in_place and snapshot(batch[watched], lenient=True) != before:
            reply["changed"] = request["seeds"][watched]
        if torch and not self._devices[case]:  # a function may make its own tensors
            self._devices[case] = sorted(torch.devices_of(results[0]))
        if torch and self._devices[case]:
            reply["floor"] = self._floor = self._floor or torch.floor(self._devices[case], watch.now)
        return reply | {
            "seconds": seconds + late,
            "calls": len(batch),
            "size": len(before) + len(reply.get("answers", b"")) // len(batch),
            "threaded": in_threads > _THREADED * (stopped - began),
            "likeness": zlib.crc32(snapshot(results[watched], lenient=True), zlib.crc32(before)),
        }

    def reuses(self, request: Message) -> Message:
        """Reply whether a call overwrites the answer before it, or the arguments that are made next."""
        seeds, case = request["seeds"], request["case"]
        first = self._arguments(seeds[:1], case)
        call = self._caller(request, first)
        kept = (first, call(first))
        before = snapshot(kept, lenient=True)
        call(self._arguments(seeds[1:], case))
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
        call = self._caller(work, arguments)
        if torch := cuda():
            torch.capture(on=True)
        for done in range(work["batches"]):
            batch = arguments * work["calls"]
            if self._variant["in_place"] and (done or batch[1:]):
                batch = self._arguments([work["seed"]] * len(batch), work["case"])
            call(batch)
        if torch:
            torch.capture(on=False)
