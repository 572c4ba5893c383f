"""A variant's service, for as long as its trials run."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator

from benchseal.campaign import model
from benchseal.campaign.placeholders import Scope
from benchseal.process import Outcome, Service, Supervisor
from benchseal.process.service import ServiceError
from benchseal.trials.bench import Bench
from benchseal.trials.witness import Purpose


@contextlib.contextmanager
def serving(bench: Bench, variant: str, given: model.Service, scope: Scope) -> Iterator[Service]:
    purpose, witness = Purpose("service", f"{variant}.service", variant), bench.runner.witness
    identity = (purpose, repr({key: value for key, value in scope.values.items() if key != "port"}))
    log, scope = bench.runner.logs(purpose.name)[1], scope.plus({"out": tempfile.mkdtemp(dir=bench.scratch)})
    command = bench.project.command("service", given.command, variant, scope, stdout=log, stderr=log)

    @contextlib.contextmanager
    def up(supervisor: Callable[[], Supervisor], ended: list[Outcome]) -> Iterator[Service]:
        if (allowed := bench.clock.allowance(given.timeout)) <= 0:
            raise bench.clock.out_of_time(f"before {variant}'s service started")
        ready, began = scope.expand(given.ready), time.monotonic()
        service = Service(
            command, ready, allowed, grace=given.grace, waiting=bench.observer.pulse, supervisor=supervisor
        )
        try:
            with service:
                yield service
        except ServiceError:
            if bench.clock.remaining() <= 0 and service.outcome and service.outcome.ended == "stopped":
                raise bench.clock.out_of_time(f"while {variant}'s service started") from None
            raise
        finally:
            ended.append(service.outcome or Outcome("stopped"))
            seconds = round(time.monotonic() - began, 6)
            bench.runner.record(purpose.name, command, ended[-1], allowed, seconds=seconds)

    if witness and witness.wants(command, purpose, identity):
        ended: list[Outcome] = []
        was_ready = False
        try:
            with up(lambda: witness.new_supervisor(purpose, identity) or Supervisor(), ended) as service:
                was_ready = True
                yield service
        except ServiceError:
            if was_ready or not witness.note(command, purpose, identity, ended[0], ok=False):
                raise
        else:
            witness.note(command, purpose, identity, ended[0], ok=True)
            return
    with up(Supervisor, []) as service:
        if witness:
            witness.passed_unobserved(purpose, identity)
        yield service
