"""Recording, round a phase's work, the machine, its devices, how busy it is, and a proxy's counters."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from benchseal.attempt.context import PhaseContext
from benchseal.config.project import Project
from benchseal.config.tables import Proxy
from benchseal.errors import BenchsealError, InputError, OperationError
from benchseal.files import write_json
from benchseal.machine import host
from benchseal.machine.doctor import examine
from benchseal.messages import Message, join
from benchseal.monitor import PhaseMonitor
from benchseal.records import Caveat
from benchseal.revisions.git import head_state
from benchseal.schemas.ledger import REPLICATES, RefusedError
from benchseal.store.reader import RunReader

if TYPE_CHECKING:
    from benchseal.proxy import Capture


@contextlib.contextmanager
def monitored(context: PhaseContext) -> Iterator[PhaseContext]:
    """Record the machine round a phase's work. Yields the context with the time at which that began."""
    campaign, measuring = context.campaign, context.phase in REPLICATES.values()
    monitor = PhaseMonitor(
        context.folder, gpu=campaign.gpu, env=context.project.environment(None, context.scope)
    )
    _record_machine(context, "before")
    if measuring:  # they were shown before the run; the monitor knows more about load
        lasting = (each for each in examine() if each.code != "busy-machine")
        context.notes.warnings += [
            Caveat(code=each.code, message=each.message, source=each.source) for each in lasting
        ]
    context.save_status()
    try:
        with (
            _counting_proxy(context, campaign.proxy)
            if campaign.proxy and measuring
            else contextlib.nullcontext(),
            monitor,
        ):
            yield dataclasses.replace(context, monitored_from=time.monotonic())
    finally:
        context.runner.stop_processes()
        for caveat in monitor.caveats() if measuring else ():
            context.notes.warn(join(f"{context.phase}: ", caveat.text))
        _record_machine(context, "after")


def _record_machine(context: PhaseContext, moment: Literal["before", "after"]) -> None:
    """Record the state of the machine and of its GPUs."""
    try:
        commit, dirty = head_state(context.project.root)
    except InputError as error:
        commit = dirty = None
        context.notes.warn(Message("commit-unknown", error=str(error)))
    context.notes.machine[moment] = host.snapshot(commit, dirty)
    if context.campaign.gpu:
        from benchseal.machine.gpu import record_devices

        env = context.project.environment(None, context.scope)
        context.notes.devices[moment] = record_devices(context.folder, moment, env=env)


def require_another_device(stored: RunReader, project: Project) -> None:
    """Refuse replicate b on a device that a used, or on one that cannot be told apart from it."""
    from benchseal.machine.gpu import read_devices

    used = set(stored.devices.used_uuids() if stored.devices else ())
    here = set(read_devices(project.environment(None, project.scope)).used_uuids())
    if not used or not here or used & here:
        cause = (
            f"measurement-a ran on {min(used & here)} too" if used & here else "no device could be identified"
        )
        raise RefusedError(Message("same-device", cause=cause, run_id=stored.info.run_id))


@contextlib.contextmanager
def _counting_proxy(context: PhaseContext, proxy: Proxy) -> Iterator[None]:
    """Record how a proxy's counters change during the block."""
    from benchseal.proxy import difference

    before = _capture(context, proxy, None)
    yield
    if before and (after := _capture(context, proxy, before)):
        change = difference(before, after)
        context.notes.proxy = change.document()
        if change.respawned:
            context.notes.warn(Message("proxy-respawned.phase", phase=context.phase))


def _capture(context: PhaseContext, proxy: Proxy, before: "Capture | None") -> "Capture | None":
    """Read and store a proxy's counters. A failure gives a warning, unless the proxy is required."""
    from benchseal.proxy import capture, capture_again

    root, scope, moment = context.project.root, context.scope, "after" if before else "before"
    stats_file = root / scope.expand(proxy.stats_file) if proxy.stats_file else None
    try:
        if before:  # this follows a proxy that was respawned under another pid
            taken = capture_again(before, stats_file=stats_file, timeout=proxy.timeout)
        else:
            pid = (
                (root / scope.expand(proxy.pid_file)).read_text("utf-8")
                if proxy.pid_file
                else scope.expand(proxy.pid)
            )
            taken = capture(int(pid), stats_file=stats_file, timeout=proxy.timeout)
    except (BenchsealError, OSError, ValueError) as error:
        message = Message("proxy-unavailable", moment=moment, phase=context.phase, error=str(error))
        if proxy.required:
            raise OperationError(message) from None
        context.notes.warn(message)
        return None
    write_json(context.folder / f"proxy-{moment}.json", taken.document())
    return taken
