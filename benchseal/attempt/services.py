"""Running a variant's service for as long as its trials run, and measuring the service itself."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from benchseal.attempt.command_runner import CommandRunner
from benchseal.attempt.page_cache import CachedFiles
from benchseal.config import tables
from benchseal.config.campaign import Campaign
from benchseal.config.placeholders import Scope
from benchseal.config.project import Project
from benchseal.core.trials import Trial, Value
from benchseal.errors import OperationError
from benchseal.freeze.trace import Purpose
from benchseal.process import TIMER, Outcome, Service, Supervisor, free_port
from benchseal.process.service import ServiceError
from benchseal.records import Scalar


class Turn:
    """A variant's trials in a row, under one start of its service if it has one.

    The peak memory is that of the whole start, so trials that are to carry it are recorded at the end.
    """

    def __init__(
        self,
        campaign: Campaign,
        record: Callable[[Trial], object],
        service: Service | None,
        port: dict[str, int],
    ) -> None:
        self._record, self._service, self.port = record, service, port
        self._metrics = campaign.service_metrics if service else []
        self._order = list(campaign.scales()) if self._metrics else []
        self._waiting: list[Trial] = []
        self._peak = 0
        if service and "service_peak_rss" in self._metrics:
            if TIMER != "wait4":
                raise OperationError(
                    "Only Linux gives a service's peak memory. Measure service_peak_rss there."
                )
            self._peak = service.peak_rss_bytes()
            if not (self._peak and service.listens_itself()):
                service.check(0.3)
                raise OperationError(
                    "No process of the service listens on the port of `ready`, so service_peak_rss would not "
                    "be the server's, as under docker or ssh. Start the server itself, or drop that metric."
                )

    def add(self, trial: Trial) -> Trial:
        """Take in a finished trial. Raises ServiceError if the service has died."""
        self._waiting.append(trial)
        if self._service and self._peak:
            self._peak = max(self._peak, self._service.peak_rss_bytes())
        else:
            self.flush()
        self.check(0 if trial.status == "ok" else 0.3)  # its death is the likelier cause
        return trial

    def check(self, seconds: float) -> None:
        """Raise ServiceError if the service has died, or does within `seconds`."""
        if self._service:
            self._service.check(seconds)

    def flush(self) -> None:
        """Add the service's own metrics to the waiting trials, and record them."""
        waiting, self._waiting = self._waiting, []
        for trial in waiting:
            if self._service and self._metrics and trial.status == "ok":
                figures = {"service_ready": self._service.ready_seconds, "service_peak_rss": self._peak}
                trial.values += [
                    Value(name, float(figures[name]), tables.SERVICE_METRICS[name], "lower")
                    for name in self._metrics
                ]
                trial.values.sort(key=lambda value: self._order.index(value.metric))
            self._record(trial)


class Services:
    """Starts and stops the variants' services for one attempt."""

    def __init__(
        self, project: Project, runner: CommandRunner, scope: Scope, scratch: Path, cached_files: CachedFiles
    ) -> None:
        self._project, self._runner, self._scope, self._scratch = project, runner, scope, scratch
        self._cached_files = cached_files

    @contextlib.contextmanager
    def turn(
        self, variant: str, values: Mapping[str, Scalar], record: Callable[[Trial], object]
    ) -> Iterator[Turn]:
        """Yield a turn of the variant's, with its service running if it has one.

        `values` are the placeholders that the service starts with: a case's, and the configuration's.
        """
        own = self._project.campaign.variants[variant]
        if own.service is None:
            yield Turn(self._project.campaign, record, None, {})
            return
        port = {"port": free_port()}
        scope = self._cached_files.within(self._scope.plus({**values, **port}), own.cache)
        with (
            self._cached_files.for_launch(variant, scope, own.cache),
            self._serving(variant, own.service, scope) as service,
        ):
            turn = Turn(self._project.campaign, record, service, port)
            try:
                yield turn
            finally:
                turn.flush()

    @contextlib.contextmanager
    def _serving(self, variant: str, given: tables.Service, scope: Scope) -> Iterator[Service]:
        """Start the service, traced if the tracer wants that, and again untraced if that made it fail."""
        purpose, tracer = Purpose("service", f"{variant}.service", variant), self._runner.tracer
        identity = (purpose, repr({key: value for key, value in scope.values.items() if key != "port"}))
        log, scope = (
            self._runner.logs(purpose.name)[1],
            scope.plus({"out": tempfile.mkdtemp(dir=self._scratch)}),
        )
        command = self._project.command("service", given.command, variant, scope, stdout=log, stderr=log)

        @contextlib.contextmanager
        def up(supervisor: Callable[[], Supervisor], ended: list[Outcome]) -> Iterator[Service]:
            if (allowed := self._runner.clock.allowance(given.timeout)) <= 0:
                raise self._runner.clock.out_of_time(f"before {variant}'s service started")
            ready, began = scope.expand(given.ready), time.monotonic()
            service = Service(
                command,
                ready,
                allowed,
                grace=given.grace,
                waiting=self._runner.observer.pulse,
                supervisor=supervisor,
                timed="service_ready" in self._project.campaign.service_metrics,
            )
            try:
                with service:
                    yield service
            except ServiceError as error:
                error.variants = frozenset([variant])
                if (
                    self._runner.clock.remaining() <= 0
                    and service.outcome
                    and service.outcome.ended == "stopped"
                ):
                    raise self._runner.clock.out_of_time(f"while {variant}'s service started") from None
                raise
            finally:
                ended.append(service.outcome or Outcome("stopped"))
                seconds = round(time.monotonic() - began, 6)
                self._runner.record(purpose.name, command, ended[-1], allowed, seconds=seconds)

        if tracer and tracer.wants(command, purpose, identity):
            ended: list[Outcome] = []
            was_ready = False
            try:
                with up(lambda: tracer.new_supervisor(purpose, identity) or Supervisor(), ended) as service:
                    was_ready = True
                    yield service
            except ServiceError:
                if was_ready or not tracer.note(command, purpose, identity, ended[0], ok=False):
                    raise
            else:
                tracer.note(command, purpose, identity, ended[0], ok=True)
                return
        with up(Supervisor, []) as service:
            if tracer:
                tracer.passed_unobserved(purpose, identity)
            yield service
