"""What is recorded round a phase's work: the machine, its devices, its load and a proxy's counters."""

import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from benchseal.campaign.model import Proxy
from benchseal.engine.job import Job
from benchseal.errors import BenchsealError, OperationError
from benchseal.files import write_json
from benchseal.machine import host
from benchseal.machine.doctor import examine
from benchseal.monitor import PhaseMonitor
from benchseal.records import Caveat
from benchseal.store.contents import Contents
from benchseal.store.ledger import REPLICATES, RefusedError
from benchseal.trials.bench import Bench

if TYPE_CHECKING:
    from benchseal.proxy import Capture


@contextlib.contextmanager
def watched(bench: Bench) -> Iterator[None]:
    campaign, measuring = bench.campaign, bench.phase in REPLICATES.values()
    monitor = PhaseMonitor(bench.folder, gpu=campaign.gpu, env=bench.project.environment(None, bench.scope))
    _look(bench, "before")
    if measuring:  # they were shown before the run; the monitor knows more about load
        lasting = (each for each in examine() if each.code != "busy-machine")
        bench.notes.warnings += [Caveat(code=each.code, message=each.message) for each in lasting]
    bench.save()
    try:
        with (
            _counted(bench, campaign.proxy) if campaign.proxy and measuring else contextlib.nullcontext(),
            monitor,
        ):
            bench.monitored_from = time.monotonic()
            yield
    finally:
        bench.runner.stop_processes()
        for caveat in monitor.caveats() if measuring else ():
            bench.notes.warn(caveat.code, f"{bench.phase}: {caveat.message}")
        _look(bench, "after")


def _look(bench: Bench, moment: Literal["before", "after"]) -> None:
    bench.notes.machine[moment] = host.snapshot(bench.project.root)
    if bench.campaign.gpu:
        from benchseal.machine.gpu import record_devices

        env = bench.project.environment(None, bench.scope)
        bench.notes.devices[moment] = record_devices(bench.folder, moment, env=env)


def require_another_device(job: Job) -> None:
    """Refuse replicate b on a device that a used, or on one that cannot be told apart from it."""
    from benchseal.machine.gpu import read_devices

    first = Contents(job.run.folder).completed("measurement-a")
    state = first.status.devices.get("before") if first and first.status else None
    used = set(state.used_uuids() if state else ())
    here = set(read_devices(job.project.environment(None, job.project.scope)).used_uuids())
    if not used or not here or used & here:
        cause = (
            f"measurement-a ran on {min(used & here)} too" if used & here else "no device could be identified"
        )
        raise RefusedError(
            f"The campaign wants its replicates on different devices, and {cause}. Set CUDA_VISIBLE_DEVICES "
            f"to another device, or go to another machine, then: benchseal resume {job.run.id}"
        )


@contextlib.contextmanager
def _counted(bench: Bench, proxy: Proxy) -> Iterator[None]:
    from benchseal.proxy import difference

    before = _capture(bench, proxy, None)
    yield
    if before and (after := _capture(bench, proxy, before)):
        change = difference(before, after)
        bench.notes.proxy = change.document()
        if change.respawned:
            bench.notes.warn(
                "proxy-respawned",
                f"The proxy restarted during {bench.phase}, so its counters do not cover the phase. "
                "Look at its log.",
            )


def _capture(bench: Bench, proxy: Proxy, before: "Capture | None") -> "Capture | None":
    from benchseal.proxy import capture, capture_again

    root, scope, moment = bench.project.root, bench.scope, "after" if before else "before"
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
        message = f"The proxy's stats could not be captured {moment} {bench.phase}: {error}"
        if proxy.required:
            raise OperationError(message) from None
        bench.notes.warn("proxy-unavailable", message)
        return None
    write_json(bench.folder / f"proxy-{moment}.json", taken.document())
    return taken
