"""A variant's service, for as long as its trials run."""

import contextlib
import tempfile
import time
from collections.abc import Iterator

from benchseal.campaign import model
from benchseal.campaign.placeholders import Scope
from benchseal.process import Outcome, Service
from benchseal.trials.bench import Bench


@contextlib.contextmanager
def serving(bench: Bench, variant: str, given: model.Service, scope: Scope) -> Iterator[Service]:
    name = f"{variant}.service"
    log, scope = bench.runner.logs(name)[1], scope.plus({"out": tempfile.mkdtemp(dir=bench.scratch)})
    command = bench.project.command("service", given.command, variant, scope, stdout=log, stderr=log)
    if (allowed := bench.clock.allowance(given.timeout)) <= 0:
        raise bench.clock.out_of_time(f"before {variant}'s service started")
    service = Service(
        command, scope.expand(given.ready), allowed, grace=given.grace, waiting=bench.observer.pulse
    )
    began = time.monotonic()
    try:
        with service:
            yield service
    finally:
        bench.runner.record(
            name,
            command,
            service.outcome or Outcome("stopped"),
            allowed,
            seconds=round(time.monotonic() - began, 6),
        )
