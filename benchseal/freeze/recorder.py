"""Recording the freeze's manifest in the pilot: first the declared inputs, then those that were traced."""

import contextlib

from benchseal.config.project import Project
from benchseal.errors import OperationError
from benchseal.files import write_json
from benchseal.freeze import declared_inputs, variables
from benchseal.freeze.checker import FreezeChecker, Warn, hashes_of, note_pilot_place, rewritten
from benchseal.freeze.classify import Classifier
from benchseal.freeze.differences import GeneratedFiles
from benchseal.freeze.hashes import choose_sampled
from benchseal.freeze.locate import has_sources, paths_of
from benchseal.freeze.trace import Trace
from benchseal.freeze.traced_code import native_code
from benchseal.messages import Message
from benchseal.schemas import documents
from benchseal.schemas.manifest import LaidOut, Manifest, Observed
from benchseal.store.reader import RunReader
from benchseal.store.run import Run
from benchseal.text import some


class FreezeRecorder:
    """Writes the manifest of one attempt at the pilot. Call `record_declared`, and then one of the others."""

    def __init__(self, run: Run, project: Project, started_at: str) -> None:
        self._run, self._project, self._started_at = run, project, started_at
        self._hashes = hashes_of(run)
        self._declared, self._manifest = declared_inputs.DeclaredInputs(), Manifest({})

    def record_declared(self) -> None:
        """Hash the files and variables that the campaign names.

        This comes before any trial, so that what is measured is also what was tuned.
        """
        self._declared = self._find_declared()
        if problems := self._declared.problems:
            listing = "".join(f"\n  - {each}" for each in dict.fromkeys(problems))
            raise OperationError(
                f"The campaign cannot run here:{listing}", variants=self._declared.faulty_variants
            )
        so_far = Observed(unobserved=["the pilot did not complete"])
        self._manifest = Manifest(self._hashes.of(self._declared.files), so_far)
        self._manifest.write(self._run.data)
        values = variables.frozen_values(self._project)
        write_json(self._run.data / documents.VARIABLES, values)

    def record_findings(self, trace: Trace, layouts: LaidOut | None, warn: Warn) -> None:
        """Require that the declared inputs did not change during the pilot, and freeze the traced ones."""
        run, project, before = self._run, self._project, self._hashes.signatures
        classified = self._classify(trace)
        FreezeChecker(run, project, self._manifest, self._hashes).require_unchanged(
            RunReader(run.folder), "during pilot", declared=self._declared
        )
        seen = self._record_traced(trace, classified, layouts)
        for warning in classified.warnings():
            warn(warning)
        GeneratedFiles(run).remember(paths_of(project, seen, seen.generated).values())
        if names := rewritten(self._manifest, before, self._hashes.signatures):
            warn(Message("input-rewritten.pilot", files=some(names)))

    def record_failure(self, trace: Trace) -> None:
        """Record what a pilot used before it failed, so that a later run counts it as an earlier try."""
        with contextlib.suppress(OperationError, OSError):
            self._record_traced(trace, self._classify(trace), None)

    def _find_declared(self) -> declared_inputs.DeclaredInputs:
        return declared_inputs.find_declared(self._project, built=True, store=self._run.store.root)

    def _classify(self, trace: Trace) -> Classifier:
        """Sort the traced files, and drop from the manifest any program or script that the trials write."""
        at_first, self._declared = self._declared.guessed, self._find_declared()
        classified = Classifier(self._project, trace, self._declared)
        guessed = at_first | self._declared.guessed
        made = [name for name, path in guessed.items() if classified.is_output(path)]
        files = {name: digest for name, digest in self._manifest.files.items() if name not in made}
        self._manifest = Manifest(files, Observed(left_out=made))
        return classified

    def _record_traced(self, trace: Trace, classified: Classifier, layouts: LaidOut | None) -> Observed:
        """Hash the traced inputs and write the whole manifest."""
        assert self._manifest.observed
        project, files = self._project, {name: path for name, (path, _) in classified.files.items()}
        sampled = choose_sampled(files)
        digests = self._hashes.more(files, sampled)
        hashed = sorted(files.keys() & digests)
        frozen, watched, incidental = (
            {name: digests[name] for name in hashed if classified.files[name][1] == kind}
            for kind in ("frozen", "watched", "incidental")
        )
        observed = classified.observed.model_copy(
            update={
                "watched": watched,
                "incidental": incidental,
                "left_out": sorted({*classified.observed.left_out, *self._manifest.observed.left_out}),
                "native": native_code(project, trace),
                "layouts": layouts,
            }
        )
        kept = {*self._manifest.files, *frozen, *watched}
        paths = {name: path for name, path in (self._declared.files | files).items() if name in kept}
        if has_sources(project, paths):
            from benchseal.freeze.provenance import describe_origins

            observed = observed.model_copy(
                update=describe_origins(project, paths, observed.touched, self._started_at)
            )
        self._manifest = Manifest(self._manifest.files | frozen, observed)
        self._manifest.write(self._run.data)
        stamps = {name: self._hashes.signatures[name][:3] for name in sampled & digests.keys()}
        note_pilot_place(self._run, project, stamps, classified.private)
        return observed
