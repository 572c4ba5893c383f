"""The files that a variant's `cache` names, and their state before each trial."""

from pathlib import Path
from typing import Any

from benchseal.campaign.model import Cache
from benchseal.campaign.placeholders import Scope
from benchseal.trials.bench import Bench


class Snapshots:
    def __init__(self, bench: Bench) -> None:
        self._project, self._witness = bench.project, bench.runner.witness
        self._task_root = bench.run.store.root / ".cache-prep"  # scratch may be tmpfs, which is never cold
        self._copies: dict[Path, Path] = {}

    def within(self, scope: Scope, cache: Cache | None) -> Scope:
        """The scope with {snapshot}. All variants share one private copy, if any needs one."""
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
            if self._witness:
                self._witness.note_snapshot(given, self._copies[given], select(given, cache.pattern).values())
        return scope.plus({"snapshot": self._copies[given]})

    def prepare(self, scope: Scope, cache: Cache) -> dict[str, Any]:
        """Set and verify the state, and return what is stored beside the sample."""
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
