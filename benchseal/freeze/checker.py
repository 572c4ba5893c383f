"""Checking, before and after each phase, that nothing which the run depends on has changed."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from benchseal.config.project import Project
from benchseal.core.fairness import Finding
from benchseal.files import Signature, read_json
from benchseal.freeze import declared_inputs, variables
from benchseal.freeze.differences import Differences, GeneratedFiles
from benchseal.freeze.hashes import SAMPLED, Hashes
from benchseal.freeze.locate import locate, paths_of
from benchseal.messages import Message
from benchseal.schemas import documents
from benchseal.schemas.ledger import REPLICATES, RefusedError
from benchseal.schemas.manifest import Manifest, Observed
from benchseal.store.reader import RunReader
from benchseal.store.run import Run
from benchseal.text import abridged, some

_MOST_NAMED = 20
_HASHES, _PILOTED = "hashes.json", "piloted-here.json"  # among this machine's notes on the run

Warn = Callable[[Message], None]


class ChangedError(RefusedError):
    """Something that the run depends on is no longer as the pilot recorded it."""

    def __init__(self, changes: list[str], when: str, run_id: str, unasked: str | None = None) -> None:
        """Make the refusal. `unasked` is a changed file that the campaign does not name."""
        listing = "".join(f"\n  - {change}" for change in abridged(changes, _MOST_NAMED))
        way_out = Message("inputs-changed.unasked", file=unasked) if unasked else None
        super().__init__(
            Message("inputs-changed", when=when, listing=listing, run_id=run_id, way_out=way_out)
        )


def hashes_of(run: Run) -> Hashes:
    """Open this machine's cache of the hashes of the run's files."""
    return Hashes(run.state / _HASHES)


def note_pilot_place(
    run: Run, project: Project, sampled: Mapping[str, Signature], private: Mapping[str, str]
) -> None:
    """Remember that the pilot ran on this machine and in this folder, and how its sampled files stood.

    The hashes of the `private` files, which may be credentials, are kept only in this note.
    """
    digests = {name: [private[name], digest] for name, digest in Hashes().of(private).items()}
    run.remember(_PILOTED, {"place": [run.holder, str(project.root)], "sampled": sampled, "private": digests})


def _note_if_piloted_here(run: Run, project: Project) -> dict[str, Any]:
    """Return what `note_pilot_place` kept, or nothing if the pilot ran on another machine or folder."""
    path = run.state / _PILOTED
    note = dict(read_json(path)) if path.exists() else {}
    return note if note.get("place") == [run.holder, str(project.root)] else {}


def rewritten(
    manifest: Manifest, before: Mapping[str, Signature], after: Mapping[str, Signature]
) -> list[str]:
    """Name the frozen files that were written to and have the same content, but for the commands' own."""
    still = manifest.files.keys() - (manifest.observed.touched if manifest.observed else ())
    return [name for name, old in before.items() if name in still and after.get(name, old)[:3] != old[:3]]


class FreezeChecker:
    """Compares the campaign, the run's records and its inputs with the freeze, for one attempt."""

    def __init__(
        self, run: Run, project: Project, manifest: Manifest | None, hashes: Hashes | None = None
    ) -> None:
        """Make one when the attempt starts. `manifest` is None if this machine lacks that file."""
        self._run, self._project, self._manifest = run, project, manifest
        self._hashes = hashes or hashes_of(run)
        self._differences, self._generated = Differences(), GeneratedFiles(run)
        self.located: dict[str, str] = {}  # each input's path by its name, at the last check

    def require_unchanged(
        self,
        stored: RunReader,
        when: str,
        *,
        files: bool = True,
        declared: declared_inputs.DeclaredInputs | None = None,
    ) -> None:
        """Raise ChangedError if anything frozen has changed. `when` goes into the message.

        Without `files` the inputs are not compared, as before they are built. `declared` saves finding
        the campaign's files again.
        """
        changes = list(self._plan_changes(stored))
        self._differences = found = self._compare_inputs(declared) if files else Differences()
        if changes := changes + found.changes:
            raise ChangedError(changes, when, self._run.id, found.unasked)

    def check_after(self, stored: RunReader, phase: str) -> list[Finding]:
        """Require that nothing frozen changed during a phase, and return what else the input check finds."""
        before, earlier = self._hashes.signatures, self._differences
        self.require_unchanged(stored, f"during {phase}")
        assert self._manifest
        if phase not in REPLICATES.values():
            return []
        seen = self._manifest.observed or Observed()
        made = paths_of(self._project, seen, seen.generated)
        if swapped := self._generated.swapped(made):
            changes = [f"{name}, which the commands had made, was replaced" for name in swapped]
            raise ChangedError(changes, f"before {phase}", self._run.id)
        self._generated.remember(made.values())
        baseline = stored.study.baseline
        findings = list(self._differences.findings(earlier, baseline))
        if names := rewritten(self._manifest, before, self._hashes.signatures):
            details = {"file": some(names), "phase": phase}
            # A command that was not observed may have done it itself.
            status: Literal["unchecked", "failed"] = "unchecked" if seen.unobserved else "failed"
            findings.append(Finding("input", baseline, status, "input-rewritten", details=dict(details)))
        return findings

    def _plan_changes(self, stored: RunReader) -> Iterator[str]:
        """Yield the changes to the run's own records, the campaign and its variables."""
        project, data = self._project, self._run.data
        for name in stored.changed_outputs():
            there = (data / name).exists()
            yield f"{name}, in the run's folder, " + (
                "was edited" if there else "is missing (from another machine, `benchseal upload` it)"
            )
        if not (data / documents.VARIABLES).is_file():
            return
        frozen, present = stored.campaign.whole(), project.masked_campaign()
        file = project.file.name if project.file else "the comparison"
        for key in sorted((frozen.keys() | present.keys()) - {"vars"}):
            if frozen.get(key) != present.get(key):
                yield f"{file} has other {key}" if key.endswith("s") else f"{file} has another {key}"
        before = read_json(data / documents.VARIABLES)
        after = variables.frozen_values(project)
        for name in sorted(before.keys() | after.keys()):
            if not variables.is_same_value(before.get(name), after.get(name), project):
                was, now = (
                    "unset" if each.get(name) is None else repr(each[name]) for each in (before, after)
                )
                yield f"the variable {name} was {was}, and is {now}"

    def _compare_inputs(self, declared: declared_inputs.DeclaredInputs | None) -> Differences:
        """Find and hash the run's inputs, and return how they differ from the manifest."""
        differences, manifest, project = Differences(), self._manifest, self._project
        if manifest is None:
            return differences
        seen, here = manifest.observed or Observed(), _note_if_piloted_here(self._run, project)
        declared = declared or declared_inputs.find_declared(project, built=True, store=self._run.store.root)
        files, places = locate(project, seen, declared)
        self.located = files
        before = itertools.chain(manifest.files.items(), seen.watched.items(), seen.incidental.items())
        digests = self._hashes.of(files, {name for name, digest in before if digest.startswith(SAMPLED)})
        differences.compare_packages(seen, places, moved=not here)
        differences.compare_files(manifest, digests, files, places, moved=not here)
        differences.compare_variables(seen, project)
        differences.compare_stamps(here.get("sampled", {}), self._hashes.signatures)
        differences.compare_private(here.get("private", {}))
        return differences
