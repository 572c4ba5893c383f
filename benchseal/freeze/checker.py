"""Hashing what a run depends on, and checking that it stays so."""

import contextlib
import itertools
import operator
from collections.abc import Iterator

from benchseal.attempt.context import PhaseContext
from benchseal.errors import OperationError
from benchseal.files import Signature, read_json, write_json
from benchseal.freeze import sources, variables
from benchseal.freeze.classify import Classifier
from benchseal.freeze.differences import Differences
from benchseal.freeze.generated_files import Generated
from benchseal.freeze.hashes import SAMPLED, Hashes, to_sample
from benchseal.freeze.isolation import IsolationCheck, native_code
from benchseal.freeze.locate import hook_reads, locate, whereabouts
from benchseal.freeze.tracer import Tracer, some
from benchseal.layouts import install
from benchseal.masking.earlier import FIRST_FULLY_MASKED_SCHEMA, alike_but_for_masks
from benchseal.runner.job import Job
from benchseal.schemas import documents
from benchseal.schemas.ledger import REPLICATES, RefusedError
from benchseal.schemas.manifest import Manifest, Observed
from benchseal.store.reader import RunReader

_MOST_NAMED = 20
_PILOTED = "piloted-here.json"


class ChangedError(RefusedError):
    def __init__(self, changes: list[str], when: str, run_id: str, unasked: str | None = None) -> None:
        """`unasked` is a changed file that the campaign does not name."""
        more = [f"and {len(changes) - _MOST_NAMED} more"] if len(changes) > _MOST_NAMED else []
        listing = "".join(f"\n  - {change}" for change in changes[:_MOST_NAMED] + more)
        way_out = f' The pilot read {unasked}; if that is no input, add "!{unasked}" to `inputs` first.'
        super().__init__(
            f"What the run depends on changed {when}:{listing}\n"
            f"Restore it and go on, or start a new run with --follows {run_id}.{way_out if unasked else ''}"
        )


class FreezeChecker:
    """One phase's look at the run's sources, before it starts and after it ends."""

    def __init__(self, job: Job) -> None:
        self._job, self._data = job, job.run.data
        self._observes = job.run.info().schema_version >= 2
        self._hashes = Hashes(job.run.state / "hashes.json")
        self._manifest: Manifest | None = None
        self._declared = sources.Sources()
        self._located: dict[str, str] = {}
        self._differences, self._generated = Differences(), Generated(job.run)

    def _find(self) -> sources.Sources:
        self._declared = sources.find(self._job.project, built=True, store=self._job.run.store.root)
        return self._declared

    def _variables(self) -> dict[str, str | None]:
        return variables.frozen_values(self._job.project, ambient=self._observes)

    def record(self, context: PhaseContext) -> None:
        """At the pilot's start, so that what is measured is also what was tuned."""
        if problems := self._find().problems:
            listing = "".join(f"\n  - {each}" for each in dict.fromkeys(problems))
            raise OperationError(
                f"The campaign cannot run here:{listing}", variants=self._declared.faulty_variants
            )
        so_far = Observed(unobserved=["the pilot did not complete"]) if self._observes else None
        self._manifest = Manifest(self._hashes.of(self._declared.files), so_far)
        self._manifest.write(self._data)
        write_json(self._data / documents.VARIABLES, self._variables())
        if self._observes:
            store = context.run.store.root
            own = [
                context.scratch,
                context.run.folder,
                store / context.run.group / ".state",
                store / ".cache-prep",
            ]
            own += [each.startup for each in context.project.checkouts.values()]
            if context.campaign.kind == "functions":
                from benchseal.kinds.functions import PROGRAM

                own.append(PROGRAM.parent)
            context.runner.tracer = tracer = Tracer(context.project, own)
            context.runner.hook_reads = tracer.hook_reads

    def recall(self, context: PhaseContext) -> None:
        """Let a later phase know what the pilot's hooks read."""
        if self._manifest and self._manifest.observed:
            context.runner.hook_reads = hook_reads(context.project, self._manifest.observed)

    def _sift(self, tracer: Tracer) -> Classifier:
        """A program or script that the trials write is no input, even if a command names it."""
        assert self._manifest
        at_first = self._declared.guessed
        sifted = Classifier(self._job.project, tracer, self._find())
        made = [name for name, path in (at_first | self._declared.guessed).items() if sifted.is_output(path)]
        files = {name: digest for name, digest in self._manifest.files.items() if name not in made}
        self._manifest = Manifest(files, Observed(left_out=made))
        return sifted

    def _record_observed(self, context: PhaseContext, sifted: Classifier) -> None:
        assert self._manifest
        assert self._manifest.observed
        files = {name: path for name, (path, _) in sifted.files.items()}
        sampled = to_sample(files)
        digests = self._hashes.more(files, sampled)
        frozen, watched, incidental = (
            {name: digests[name] for name in sorted(files.keys() & digests) if sifted.files[name][1] == kind}
            for kind in ("frozen", "watched", "incidental")
        )
        left_out = sorted({*sifted.observed.left_out, *self._manifest.observed.left_out})
        native = native_code(context.project, context.runner.tracer) if context.runner.tracer else {}
        observed = sifted.observed.model_copy(
            update={"watched": watched, "incidental": incidental, "left_out": left_out, "native": native}
            | {"layouts": install.made(context)}
        )
        kept = {*self._manifest.files, *frozen, *watched}
        paths = {name: path for name, path in (self._declared.files | files).items() if name in kept}
        if self._has_sources(paths):
            from benchseal.freeze.provenance import describe

            observed = observed.model_copy(
                update=describe(context.project, paths, observed.touched, context.entry.started_at)
            )
        self._manifest = Manifest(self._manifest.files | frozen, observed)
        self._manifest.write(self._data)
        stamps = {name: self._hashes.signatures[name][:3] for name in sampled & digests.keys()}
        context.run.remember(_PILOTED, {"place": self._place(), "sampled": stamps})

    def _has_sources(self, paths: dict[str, str]) -> bool:
        project = self._job.project
        return bool(project.builds(None) or project.checkouts) or not all(
            map(project.places().is_system, paths.values())
        )

    def keep_sources(self, context: PhaseContext) -> None:
        """After the freeze, for `export --with-sources`. A run that cannot keep them is no worse a run."""
        if self._has_sources(self._located):
            from benchseal.bundle.source_cache import keep

            try:
                keep(context.run, context.project, self._located)
            except OperationError as error:
                context.observer.note(f"No copy of the sources is kept: {error}")
            except (OSError, RuntimeError) as error:  # RuntimeError: there is no home folder
                context.observer.note(f"No copy of the sources is kept: {error}. Set BENCHSEAL_WORK_DIR.")

    def note_failure(self, context: PhaseContext) -> None:
        """Record what a pilot was seen to use before it failed, so that a later run knows it for a try."""
        if context.runner.tracer:
            with contextlib.suppress(OperationError, OSError):
                self._record_observed(context, self._sift(context.runner.tracer))

    def _place(self) -> list[str]:
        return [self._job.run.holder, str(self._job.project.root)]

    def _piloted_here(self) -> dict[str, Signature] | None:
        """If the pilot ran on this machine and in this folder, how its sampled files then stood."""
        path = self._job.run.state / _PILOTED
        note = read_json(path) if path.exists() else {}
        return dict(note["sampled"]) if note.get("place") == self._place() else None

    def plan_changes(self) -> Iterator[str]:
        """Changes to the run's own records, the campaign and its variables."""
        job, contents = self._job, RunReader(self._job.run.folder)
        for name in contents.changed_outputs():
            there = (self._data / name).exists()
            yield f"{name}, in the run's folder, " + (
                "was edited" if there else "is missing (from another machine, `benchseal upload` it)"
            )
        if not (self._data / documents.VARIABLES).is_file():
            return
        agree = (
            operator.eq if contents.info.schema_version >= FIRST_FULLY_MASKED_SCHEMA else alike_but_for_masks
        )
        stored, present = contents.campaign.whole(), job.project.masked_campaign()
        file = job.project.file.name if job.project.file else "the comparison"
        for key in sorted((stored.keys() | present.keys()) - {"vars"}):
            if not agree(stored.get(key), present.get(key)):
                yield f"{file} has other {key}" if key.endswith("s") else f"{file} has another {key}"
        before, after = read_json(self._data / documents.VARIABLES), self._variables()
        for name in sorted(before.keys() | after.keys()):
            if not variables.is_same_value(before.get(name), after.get(name), job.project):
                yield f"the variable {name} was {before.get(name)!r}, and is {after.get(name)!r}"

    def _compare_sources(self) -> Differences:
        differences = Differences()
        if not (self._data / documents.SOURCES).is_file():
            return differences
        manifest = self._manifest = self._manifest or Manifest.read(self._data)
        project, seen, here = self._job.project, manifest.observed or Observed(), self._piloted_here()
        files, places = locate(project, seen, self._find())
        self._located = files
        before = itertools.chain(manifest.files.items(), seen.watched.items(), seen.incidental.items())
        digests = self._hashes.of(files, {name for name, digest in before if digest.startswith(SAMPLED)})
        differences.compare_packages(seen, places, moved=here is None)
        differences.compare_files(manifest, digests, files, places, moved=here is None)
        differences.compare_variables(seen, project)
        differences.compare_stamps(here or {}, self._hashes.signatures)
        return differences

    def require_unchanged(self, when: str, *, files: bool = True) -> None:
        changes = list(self.plan_changes())
        self._differences = found = self._compare_sources() if files else Differences()
        if changes := changes + found.changes:
            raise ChangedError(changes, when, self._job.run.id, found.unasked)

    def close(self, context: PhaseContext) -> None:
        """After a phase's work: require that nothing changed, and freeze what the pilot was seen to use."""
        before, earlier = self._hashes.signatures, self._differences
        sifted = self._sift(context.runner.tracer) if context.runner.tracer else None
        self.require_unchanged(f"during {context.phase}")
        after = self._hashes.signatures
        if sifted:
            self._record_observed(context, sifted)
            for kind, message in sifted.warnings():
                context.notes.warn(kind, message)
        if context.project.checkouts and context.runner.tracer:
            mixups = IsolationCheck(context.project, context.runner.tracer)
            mixups.require_own_code()
            for kind, message in mixups.warnings():
                context.notes.warn(kind, message)
        assert self._manifest
        seen = self._manifest.observed or Observed()
        still = self._manifest.files.keys() - seen.touched
        if touched := [
            name for name, old in before.items() if name in still and after.get(name, old)[:3] != old[:3]
        ]:
            context.notes.warn(
                "input-rewritten",
                f"{some(touched)} was rewritten during {context.phase}, and ended with the same "
                "content. If it differed in between, some trials measured something else: run again "
                "without touching it.",
            )
        made = whereabouts(context.project, seen, seen.generated)
        if context.phase in REPLICATES.values():
            code, data = self._generated.swapped(made)
            if code:
                changes = [f"{name}, which the commands had made, was replaced" for name in code]
                raise ChangedError(changes, f"before {context.phase}", context.run.id)
            self._differences.doubts += (f"{name} was changed" for name in data)
            for kind, message in self._differences.warnings(earlier):
                context.notes.warn(kind, message)
        if sifted or context.phase in REPLICATES.values():
            self._generated.remember(made.values())
