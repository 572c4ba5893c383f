"""A variant's service, for as long as its trials run."""

import contextlib
import tempfile
import time
from collections.abc import Iterator

from benchseal.campaign import model
from benchseal.campaign.placeholders import Scope
from benchseal.engine.attempt import Attempt
from benchseal.process import Outcome, Service


@contextlib.contextmanager
def serving(attempt: Attempt, variant: str, given: model.Service, scope: Scope) -> Iterator[Service]:
    name = f"{variant}.service"
    log, scope = attempt.logs(name)[1], scope.plus({"out": tempfile.mkdtemp(dir=attempt.scratch)})
    command = attempt.project.command("service", given.command, variant, scope, stdout=log, stderr=log)
    if (allowed := attempt.allowance(given.timeout)) <= 0:
        raise attempt.out_of_time(f"before {variant}'s service started")
    service = Service(
        command, scope.expand(given.ready), allowed, grace=given.grace, waiting=attempt.observer.pulse
    )
    began = time.monotonic()
    try:
        with service:
            yield service
    finally:
        attempt.record(
            name,
            command,
            service.outcome or Outcome("stopped"),
            allowed,
            seconds=round(time.monotonic() - began, 6),
        )
