"""The benchmark's own files, which must stay the same through all of a bisection's runs."""

from collections.abc import Mapping
from pathlib import Path

from benchseal.config.portable_paths import REVISION, Places
from benchseal.freeze.hashes import Hashes
from benchseal.schemas import documents
from benchseal.schemas.manifest import Manifest, Observed
from benchseal.store.run import Run


class Inputs:
    """A large file is read again only once it has been written to."""

    def __init__(self) -> None:
        self._hashes = Hashes()

    def _digest(self, path: str) -> str | None:
        try:
            return self._hashes.of({path: path}).get(path)
        except OSError:
            return None

    def frozen_by(self, run: Run, root: Path) -> dict[str, str]:
        """Hashes by path, of what no revision brings with it."""
        if not (run.data / documents.SOURCES).exists():
            return {}
        manifest, places = Manifest.read(run.data), Places(root)
        seen = manifest.observed or Observed()
        names = (seen.programs.get(name, name) for name in manifest.files if name not in seen.built)
        paths = filter(None, (places.locate(name) for name in names if not name.startswith(REVISION)))
        return {path: digest for path in paths if (digest := self._digest(path))}

    def changed(self, inputs: Mapping[str, str]) -> str | None:
        return next((path for path, digest in inputs.items() if self._digest(path) != digest), None)
