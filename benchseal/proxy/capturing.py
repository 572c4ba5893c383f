"""Capture a proxy's stats once, again, or as a series."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from benchseal.errors import InputError, OperationError
from benchseal.proxy.control import open_control_page
from benchseal.proxy.process import ProxyGoneError, open_process, processes_holding, unsupported_system_error
from benchseal.proxy.results import Capture, Series, difference
from benchseal.proxy.stats_file import expect_rewrite, parse_stats
from benchseal.records import now
from benchseal.text import duration

_SEARCH_PAUSE_SECONDS = 0.1


class SeriesError(OperationError):
    """A series ended early. `series` holds the captures that were taken."""

    def __init__(self, message: str, series: Series) -> None:
        super().__init__(message)
        self.series = series

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.series)


def capture(pid: int, *, stats_file: Path | None = None, timeout: float = 2.0) -> Capture:
    """Ask proxy `pid` to flush and return its fresh stats, or raise OperationError.

    Nothing is written unless every guard passes, and then only the request word. Without `stats_file`,
    the file is found from the proxy's own environment and mount namespace.
    """
    _validate(pid, timeout)
    return _capture(pid, stats_file, timeout, channel=None)


def capture_again(earlier: Capture, *, stats_file: Path | None = None, timeout: float = 2.0) -> Capture:
    """Capture the proxy of an earlier capture, or its replacement if it has been respawned since.

    A replacement is the process that holds the same shared memory and passes every guard. It gets
    `timeout` seconds to appear.
    """
    _validate(earlier.pid, timeout)
    try:
        return _capture(earlier.pid, stats_file, timeout, earlier.channel)
    except ProxyGoneError:
        deadline = time.monotonic() + timeout
    while True:
        for pid in processes_holding(earlier.channel):
            if _is_proxy(pid):
                return _capture(pid, stats_file, timeout, earlier.channel)
        if time.monotonic() >= deadline:
            raise OperationError(
                f"Proxy {earlier.pid} is gone, and no replacement was running within {duration(timeout)}. "
                "Look in the engine's log for the cause."
            )
        time.sleep(_SEARCH_PAUSE_SECONDS)


def capture_series(
    pid: int,
    *,
    count: int,
    interval: float,
    stats_file: Path | None = None,
    timeout: float = 2.0,
    on_capture: Callable[[Capture], None] | None = None,
) -> Series:
    """Take `count` captures, `interval` seconds apart, following the proxy through respawns.

    A failure after the first capture raises SeriesError, which keeps the earlier ones.
    """
    if count < 1:
        raise InputError(f"The count is {count}. Ask for at least 1 capture.")
    if not 0 <= interval < math.inf:
        raise InputError(f"The interval is {interval}. Give a number of seconds, 0 or more.")
    captures: list[Capture] = []
    due = time.monotonic()
    for _ in range(count):
        time.sleep(max(0.0, due - time.monotonic()))
        due = max(due, time.monotonic() - interval / 2) + interval  # no drift, and no burst after a stall
        if not captures:
            captures.append(capture(pid, stats_file=stats_file, timeout=timeout))
        else:
            try:
                captures.append(capture_again(captures[-1], stats_file=stats_file, timeout=timeout))
            except OperationError as error:
                message = f"The series ended after {len(captures)} of {count} captures. {error}"
                raise SeriesError(message, _series(captures)) from error
        if on_capture:
            on_capture(captures[-1])
    return _series(captures)


def _validate(pid: int, timeout: float) -> None:
    if sys.platform != "linux":
        raise unsupported_system_error()
    if pid < 1:
        raise InputError(f"{pid} is not a process id. Give the proxy's pid.")
    if not 0 < timeout < math.inf:
        raise InputError(f"The timeout is {timeout}. Give a number of seconds above 0.")


def _capture(pid: int, stats_file: Path | None, timeout: float, channel: str | None) -> Capture:
    with open_process(pid) as process, open_control_page(process) as page:
        if channel not in (None, page.channel):
            raise ProxyGoneError(f"Process {pid} is now another engine's proxy. Check the pid.")
        path, name = process.stats_file() if stats_file is None else (Path(stats_file), str(stats_file))
        with expect_rewrite(path, name) as fresh_content:
            page.flush(timeout)
            moment, taken_at = time.monotonic(), now()
            stats = parse_stats(fresh_content(), name, page.own_pid)
        return Capture(
            pid=pid, taken_at=taken_at, monotonic_seconds=moment, channel=page.channel, stats=stats
        )


def _is_proxy(pid: int) -> bool:
    with suppress(OperationError), open_process(pid) as process, open_control_page(process):
        return True
    return False


def _series(captures: Sequence[Capture]) -> Series:
    steps = tuple(difference(before, after) for before, after in pairwise(captures))
    return Series(
        captures=tuple(captures),
        differences=steps,
        overall=difference(captures[0], captures[-1]) if steps else None,
        respawned=any(step.respawned for step in steps),
    )
