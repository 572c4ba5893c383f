"""Finding out what a variant's threads and child processes do: work beside it, spin, or finish its work."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from benchseal.kinds.functions.worker.wire import Message

_LEAST_SECONDS = 1e-4  # of CPU time, below which a thread has only woken up
_HELPING_SHARE = 0.1  # of the main thread's CPU time
_LEFT_SHARE = 0.02  # of a call's time
_CALLS, _FEWER_CALLS, _SLOW_SECONDS = 8, 4, 0.05
_GROWTH = 2.5  # from what one call leaves to what several do, which no spinning shows
_TRIES = 3
_PREEMPTED_SHARE = 0.05  # of a batch's calls

AfterCall = Literal["idle", "spin", "work", "unknown"]  # what other threads do once a call has returned


class ThreadUse(NamedTuple):
    """How a variant's code uses other threads and processes."""

    is_parallel: bool
    after_call: AfterCall


def probe(run: Callable[[int], Message]) -> tuple[ThreadUse, Message]:
    """Find out how some code uses threads, and return that with the reply to one warm call.

    `run` makes so many calls in a row, and then waits until the process is idle. A pool spins as long
    after several calls as after one, but work that the calls leave behind adds up.
    """
    run(1)  # it may compile
    if "busy" in (one := run(1)):
        return ThreadUse(True, "spin" if one["busy"] == "before" else "work"), one
    is_parallel = one["others"] > max(_LEAST_SECONDS, _HELPING_SHARE * one["own"])
    if one["after"] < max(_LEAST_SECONDS, _LEFT_SHARE * one["seconds"]):
        return ThreadUse(is_parallel, "idle"), one
    if one.get("fixed"):
        return ThreadUse(is_parallel, "unknown"), one
    after_one, after_several = [one["after"]], []
    for _ in range(_TRIES):
        several = run(_CALLS if one["seconds"] < _SLOW_SECONDS else _FEWER_CALLS)
        if "busy" in several:
            break
        after_several.append(several["after"])
        after_one.append(run(1).get("after", 0))
        if min(after_several) < _GROWTH * max(after_one):
            return ThreadUse(is_parallel, "spin"), one
    return ThreadUse(is_parallel, "work"), one


def inside_and_outside(reply: Message, after_call: AfterCall) -> tuple[float, float]:
    """Return a batch's seconds, and the CPU time that the variant's code used for it outside the clock.

    Threads that spin take turns with the main one at any time, so what they use then says nothing.
    """
    seconds, outside = reply["seconds"], reply.get("preparing", 0) + reply.get("after", 0)
    if after_call in ("spin", "unknown"):
        return seconds, outside
    return seconds + reply.get("late", 0), outside + reply.get("beside", 0)


def without_preemption(replies: Sequence[Message]) -> list[float] | None:
    """Return the seconds of one block's batches without the time that other programs had the core, if known.

    Each batch must have kept to one thread that never slept. It must also have been preempted in few of its
    calls, since a server that works for a call may take the core from it. All are corrected or none, so that
    load cannot favour one.
    """
    if all("on_core" in each and each["preemptions"] <= _PREEMPTED_SHARE * each["calls"] for each in replies):
        return [
            min(each["seconds"], each["on_core"]) if each["preemptions"] else each["seconds"]
            for each in replies
        ]
    return None
