"""Making the files that a variant's `cache` names cold or warm, before each trial or start of a service."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchseal.attempt.notes import Notes
from benchseal.config.placeholders import Scope
from benchseal.config.project import Project
from benchseal.config.tables import Cache
from benchseal.errors import OperationError
from benchseal.freeze.tracer import Tracer
from benchseal.messages import Message


class CachedFiles:
    """Sets the page cache's state of the variants' files for one attempt."""

    def __init__(self, project: Project, store: Path, notes: Notes, tracer: Tracer | None) -> None:
        self._project, self._tracer = project, tracer
        self._task_root = store / ".cache-prep"  # scratch may be tmpfs, which is never cold
        self._copies: dict[Path, Path] = {}
        self._notes, campaign = notes, project.campaign
        self._launch_only = not campaign.kind.runs_commands or bool(campaign.service_metrics)
        self._launch: tuple[str, dict[str, Any]] | None = None  # the running service's variant and state
        self._maps: dict[str, bool] = {}  # by cold variant: whether its service keeps the files mapped
        self._settled = False  # the state of the launch stands for this start's trials

    def within(self, scope: Scope, cache: Cache | None) -> Scope:
        """Return the scope with {snapshot}. All variants share one private copy, if any needs one."""
        if cache is None:
            return scope
        given = self._project.root / scope.expand(cache.snapshot)
        if given not in self._copies:
            from benchseal.cache import stage
            from benchseal.cache.selection import select

            caches = (variant.cache for variant in self._project.campaign.variants.values())
            cold = {
                self._project.root / scope.expand(each.snapshot)
                for each in caches
                if each and each.mode == "cold"
            }
            self._copies[given] = (
                stage(given, self._task_root, pattern=cache.pattern) if given in cold else given
            )
            if self._tracer:
                self._tracer.note_snapshot(given, self._copies[given], select(given, cache.pattern).values())
        return scope.plus({"snapshot": self._copies[given]})

    @contextlib.contextmanager
    def for_launch(self, variant: str, scope: Scope, cache: Cache | None) -> Iterator[None]:
        """Set the state for a service that starts, and runs, inside the block."""
        self._launch = (variant, self._set(scope, cache)) if cache else None
        self._settled = self._launch_only
        try:
            yield
        finally:
            self._launch = None

    def prepare(self, scope: Scope, cache: Cache) -> dict[str, Any]:
        """Set and verify the state before a trial, and return what is stored beside the sample."""
        if self._launch is None:
            return self._set(scope, cache)
        variant, state = self._launch
        if not self._settled and cache.mode == "cold":
            self._settled = self._is_mapped(variant, scope, cache)
        return state | {"at_launch": True} if self._settled else self._set(scope, cache)

    def _is_mapped(self, variant: str, scope: Scope, cache: Cache) -> bool:
        """Return whether the variant's service maps its files, and raise if the variants differ in that.

        Mapped pages cannot be evicted. A variant that keeps them must not race one that loses them.
        """
        from benchseal.cache.causes import mapping_processes
        from benchseal.cache.selection import select

        files = select(Path(str(scope.values["snapshot"])), cache.pattern).values()
        self._maps[variant] = mapped = bool(mapping_processes(files))
        if other := next((name for name, each in self._maps.items() if each != mapped), None):
            keeps, loses = (variant, other) if mapped else (other, variant)
            raise OperationError(
                f"The service of {keeps} maps the cold files, so they would stay cached for its trials, and "
                f"be evicted before each of {loses}'s. Add [metrics.service_ready]: the cache is then set "
                "before each launch only, for both."
            )
        if mapped:
            self._notes.warn(Message("cold-at-launch", variant=variant))
        return mapped

    def _set(self, scope: Scope, cache: Cache) -> dict[str, Any]:
        from benchseal.cache import cold, warm

        path = Path(str(scope.values["snapshot"]))
        if cache.mode == "cold":
            report = cold(path, self._task_root, pattern=cache.pattern)
        else:
            report = warm(path, pattern=cache.pattern)
        return {
            "mode": report.mode,
            "preparation_seconds": report.preparation_seconds,
            **report.total.document(),
        }
