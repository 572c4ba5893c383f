"""Running trials: prepare → cache → command → check → cleanup, of which only the command is timed."""

import contextlib
import itertools
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from benchseal.campaign.placeholders import Scope
from benchseal.campaign.schedule import Slot
from benchseal.campaign.sources import matching
from benchseal.engine.attempt import Attempt, with_log
from benchseal.process import TIMER, Command, Outcome, Service, free_port
from benchseal.process.supervisor import SERIES_SECONDS
from benchseal.records import Scalar
from benchseal.store import documents
from benchseal.store.samples import SampleWriter, Trial, TrialStatus
from benchseal.text import file_name
from benchseal.trials import outputs
from benchseal.trials.logs import OUTPUT_LIMIT, TrialLogs
from benchseal.trials.metrics import NoValueError, read_metric
from benchseal.trials.recipes import Recipe, trial_name
from benchseal.trials.serving import serving
from benchseal.trials.snapshots import Snapshots

Config = Mapping[str, Scalar]


def _stamp(path: Path) -> tuple[int, ...] | None:
    status = path.stat() if path.is_file() else None
    return status and (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)


def describe_failure(trial: Trial) -> str:
    return f"{trial_name(trial.variant, {**trial.case, **trial.config})} failed: {trial.error}"


class Trials:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._campaign = attempt, attempt.campaign
        self.cases = self._campaign.case_list()
        self.count = 0
        self._metrics = self._campaign.metric_table()
        self._recipes: dict[tuple[str, int, str], Recipe] = {}
        self._logs, self._snapshots = TrialLogs(attempt), Snapshots(attempt)
        self._service: Service | None = None
        self._port: dict[str, int] = {}
        self._series_work = TIMER == "wait4"
        self._ahead: deque[tuple[Outcome, float]] = deque()  # trials that a series has run already

    def __enter__(self) -> Self:
        self._samples = SampleWriter(self._attempt.folder / documents.SAMPLES)
        return self

    def __exit__(self, *_: object) -> None:
        for each in self._recipes.values():
            if each.last:
                self._attempt.record(
                    each.name, *each.last, seconds=round(each.seconds, 6), trials=each.trials
                )
        self._logs.close()
        self._samples.close()

    def run(
        self, slots: Sequence[Slot], config_of: Callable[[Slot], Config], timeout: float | None = None
    ) -> list[Trial]:
        """Run slots in order, each variant's under its service. A failed trial is recorded, not raised."""
        timeout = timeout or self._campaign.measure.timeout
        if not self._campaign.has_services:
            return [self._trial(slot, config_of(slot), timeout) for slot in slots]
        done = []
        for variant, group in itertools.groupby(slots, key=lambda slot: slot.variant):
            own = list(group)
            with self._serving(variant, config_of(own[0])):
                done += [self._trial(slot, config_of(slot), timeout) for slot in own]
        return done

    def run_quick(self, slots: Sequence[Slot], config_of: Callable[[Slot], Config]) -> list[Trial]:
        """Like `run`, for trials so short that waking this process between them would cost as much.

        Where they need nothing done in between, the supervisor runs them back to back. Once a series
        ends early there are no more: breaks that followed one variant would favour the other.
        """
        attempt = self._attempt
        recipes = [self._recipe(slot, config_of(slot)) for slot in slots] if self._series_work else []
        if recipes and all(recipe.bare for recipe in recipes) and attempt.remaining() > 2 * SERIES_SECONDS:
            attempt.observer.pulse()
            allowed = attempt.allowance(self._campaign.measure.timeout)
            commands = [recipe.command("command", recipe.scope) for recipe in recipes]
            with attempt.supervising() as supervisor:
                outcomes = supervisor.run_series(commands, allowed, attempt.observer.pulse)
            self._ahead.extend((outcome, allowed) for outcome in outcomes)
            self._series_work = len(outcomes) == len(slots)
        return self.run(slots, config_of)

    @contextlib.contextmanager
    def _serving(self, variant: str, config: Config) -> Iterator[None]:
        own = self._campaign.variants[variant]
        if own.service is None:
            yield
            return
        self._port = {"port": free_port()}
        scope = self._snapshots.within(
            self._attempt.scope.plus({**self.cases[0], **config, **self._port}), own.cache
        )
        if own.cache:
            self._snapshots.prepare(scope, own.cache)
        try:
            with serving(self._attempt, variant, own.service, scope) as self._service:
                yield
        finally:
            self._service, self._port = None, {}

    def _recipe(self, slot: Slot, config: Config) -> Recipe:
        key = (slot.variant, slot.case, repr(config))
        if key not in self._recipes:
            values = {**self.cases[slot.case], **config}
            scope = self._snapshots.within(
                self._attempt.scope.plus(values), self._campaign.variants[slot.variant].cache
            )
            name = trial_name(slot.variant, values)
            self._recipes[key] = Recipe(self._attempt.project, slot.variant, name, scope, self._logs)
        return self._recipes[key]

    def _trial(self, slot: Slot, config: Config, timeout: float | None) -> Trial:
        if not self._ahead:
            self._attempt.observer.pulse()
        recipe, case = self._recipe(slot, config), self.cases[slot.case]
        trial = Trial(
            kind=slot.kind,
            case=case,
            variant=slot.variant,
            config=dict(config),
            block=slot.block,
            seed=slot.seed,
            status="ok",
            values=[],
        )
        out = Path(tempfile.mkdtemp(dir=self._attempt.scratch)) if "out" in recipe.changing else None
        scope = recipe.scope
        if recipe.changing:
            scope = scope.plus({"out": out, "seed": slot.seed, **self._port})
        try:
            self._hook("prepare", recipe, scope, trial)
            if trial.status == "ok":
                self._measure(recipe, scope, trial, timeout)
            if trial.status == "ok":
                self._hook("check", recipe, scope, trial)
            if out:
                self._keep(out, recipe, scope, trial)
        finally:
            self._hook("cleanup", recipe, scope, trial)
            if out:
                shutil.rmtree(out, ignore_errors=True)
        self._samples.add(trial)
        self.count += 1
        if self._service:
            self._service.check(0 if trial.status == "ok" else 0.3)  # its death is the likelier cause
        return trial

    def _fail(self, trial: Trial, status: TrialStatus, message: str) -> None:
        if trial.status == "ok":
            trial.status, trial.values = status, []
            trial.error = self._attempt.project.masker.text(message)

    def _execute(
        self, role: str, command: Command, recipe: Recipe, timeout: float | None
    ) -> tuple[Outcome, float]:
        attempt = self._attempt
        if self._ahead:
            outcome, allowed = self._ahead.popleft()
        else:
            allowed = attempt.allowance(timeout, cleanup=role == "cleanup")
            outcome = attempt.execute(command, allowed) if allowed > 0 else Outcome("timeout")
        if outcome.ended == "timeout" and allowed != timeout and role != "cleanup":
            raise attempt.out_of_time(f"at {recipe.name}, after {self.count:,} trials")
        if outcome.leftovers and outcome.ended == "exited":
            attempt.warn(
                "leftover-processes",
                f"The {role} of {recipe.variant} left processes running. They were killed, and their work is "
                "not timed. Wait for them in the command, or declare a server as the variant's service.",
            )
        return outcome, allowed

    def _hook(self, role: str, recipe: Recipe, scope: Scope, trial: Trial) -> None:
        if role in recipe.templates:
            outcome, _ = self._execute(role, recipe.command(role, scope), recipe, None)
            if not outcome.ok:
                message = with_log(f"{role} {outcome.describe(OUTPUT_LIMIT)}", self._logs.stderr)
                self._fail(trial, "wrong-answer" if role == "check" else "hook-failed", message)
            if outcome.wrote:
                self._logs.roll(f"{recipe.variant}.{role}", failed=not outcome.ok)

    def _measure(self, recipe: Recipe, scope: Scope, trial: Trial, timeout: float | None) -> None:
        command = recipe.command("command", scope)
        folder = command.cwd or Path()
        files = {name: folder / scope.expand(each.file) for name, each in self._metrics.items() if each.file}
        before = {name: _stamp(path) for name, path in files.items()}
        if recipe.cache:
            trial.cache = self._snapshots.prepare(scope, recipe.cache)
        asked = time.monotonic()
        try:
            outcome, allowed = self._execute("command", command, recipe, timeout)
        except BaseException:
            with contextlib.suppress(OSError):  # before cleanup's output joins it
                self._logs.roll(recipe.variant, failed=True)
            raise
        recipe.trials += 1
        recipe.seconds += outcome.wall
        recipe.last = (command, outcome, allowed)
        trial.start = round((outcome.began or asked) - self._attempt.monitored_from, 6)
        trial.wall, trial.user, trial.system = outcome.wall, outcome.user, outcome.system
        trial.peak_rss_bytes, trial.returncode = outcome.peak_rss_bytes, outcome.returncode
        trial.peak_rss_is_upper_bound = outcome.peak_rss_is_upper_bound
        if not outcome.ok:
            message = with_log(f"the command {outcome.describe(OUTPUT_LIMIT)}", self._logs.stderr)
            self._fail(trial, "timeout" if outcome.ended == "timeout" else "crash", message)
        for name, metric in self._metrics.items() if outcome.ok else ():
            sources = [files[name]] if name in files else [self._logs.stdout, self._logs.stderr]
            try:
                if name in files and _stamp(files[name]) == before[name]:
                    raise NoValueError(f"the command did not write {metric.file}")
                trial.values += read_metric(name, metric, outcome, sources)
            except NoValueError as error:
                self._fail(trial, "no-metric", f"there is no {name}: {error}")
                break
        if outcome.wrote:
            self._logs.roll(recipe.variant, failed=trial.status != "ok")

    def _keep(self, out: Path, recipe: Recipe, scope: Scope, trial: Trial) -> None:
        keep = self._campaign.setting(recipe.variant, "keep") or []
        patterns = [
            scope.expand(pattern.removeprefix("{out}/"))
            for pattern in ([keep] if isinstance(keep, str) else keep)
        ]
        files = [path for pattern in patterns for path in matching(out, pattern)]
        if patterns and not files and trial.status == "ok":
            message = (
                f"A trial of {recipe.variant} left nothing in {{out}} that `keep` matches, "
                "so nothing was kept of it. Check the globs."
            )
            self._attempt.warn("nothing-kept", message)
        folder = self._attempt.folder / "kept" / file_name(recipe.name)
        outputs.store(
            files, out, folder / f"{trial.kind}-{trial.block}-{trial.seed}", self._attempt.project.masker
        )
