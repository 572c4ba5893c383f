"""A loop's commands: try an edit, see where things stand, restore a version, and finish."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchseal.attempt.observer import Observer
from benchseal.core.loop_rules import FINISH_SCREENS, MAX_TRIES
from benchseal.errors import InputError, OperationError, suggest
from benchseal.files import strict_json, write_atomic
from benchseal.loop import restoring, runs
from benchseal.loop.folder import LoopFolder, store_for
from benchseal.loop.records import Finish, Journal, Restored, Status
from benchseal.loop.restoring import Edits, VersionFiles
from benchseal.loop.session import Session
from benchseal.loop.trying import TryInProgress, close_interrupted
from benchseal.masking import Masker
from benchseal.output.messages import loop as messages
from benchseal.schemas import documents
from benchseal.schemas.loop import DIGEST_LABEL, FIRST, LOOP, Try, Version
from benchseal.text import plain

_LONGEST_MESSAGE = 1000


def reopen(
    *, folder: str | Path = ".", store: str | Path | None = None, observer: Observer | None = None
) -> "Loop":
    """Return the loop that was started in a folder. Raises InputError if there is none."""
    here = Path(folder).resolve()
    return Loop(LoopFolder.find(store_for(here, store), here), observer or Observer())


class Loop:
    """An optimisation loop. All its state is on disk, so several processes may use it, and they queue."""

    def __init__(self, folder: LoopFolder, observer: Observer) -> None:
        self._folder, self._observer = folder, observer

    @contextlib.contextmanager
    def _turn(self) -> Iterator[Session]:
        """Wait for other commands, and settle what a killed one left."""
        with self._folder.turn(self._observer):
            session = Session(self._folder, self._observer)
            with session.snapshots.in_use():
                close_interrupted(session)
                yield session

    def try_edit(self, message: str = "") -> Try:
        """Compare the files as they are now with the last kept version, and keep them if they are better.

        They are copied before any waiting, so they may be edited again meanwhile.
        """
        at_first = Session(self._folder, self._observer)
        _require_room(at_first.journal)
        with self._folder.files_lock():
            version, changed = at_first.snapshots.take(), at_first.changed_files()
        message = plain(Masker.for_commands([message]).text(message))[:_LONGEST_MESSAGE]
        with self._turn() as session:
            if session.journal.name != at_first.journal.name:
                raise InputError("Another loop was started while this try waited. Try again.")
            _require_room(session.journal)
            return TryInProgress(session, version, message).decide(changed)

    def status(self) -> Status:
        """Return the tries so far. It does not wait for one that is under way."""
        is_idle = self._folder.is_idle()
        session = Session(self._folder, self._observer)
        journal, running = session.journal, session.journal.under_way
        with self._folder.files_lock():
            files = _name_of(journal, session.snapshots.look())
        return Status(
            **{
                key: getattr(journal, key)
                for key in ("name", "metric", "unit", "better", "kept", "undecided")
            },
            state="finished" if journal.finish else "open",
            files=files,
            under_way=running.number if running and not is_idle else None,
            fixed=journal.shown_fixed,
            tries=[*journal.tries, *([running] if running and is_idle else [])],
            finish=journal.finish,
        )

    def restore(self, version: int | str = "kept", *, undecided: bool = False) -> Restored:
        """Make the files those of a version: "kept", "first", a try's number, or a name like "saved-1".

        With `undecided`, the edits of the undecided tries go on top, as far as they do not conflict. The
        files that are replaced are kept first, under the name that the result gives as `previous`.
        """
        with self._turn() as session, self._folder.files_lock():
            journal, snapshots = session.journal, session.snapshots
            target = VersionFiles(snapshots, _named_version(journal, str(version)))
            on_top, added = _combine(session, target, journal.undecided if undecided else ())
            present = snapshots.take()
            if (previous := _name_of(journal, present, kept_is_named=False)) is None:
                session.save(saved=[*journal.saved, present])
                previous = f"saved-{len(session.journal.saved)}"
            files, top = VersionFiles(snapshots, present), snapshots.repository.top
            edits, skipped = restoring.needed_edits(files, target, on_top)
            restoring.write_edits(top, edits, files.entries.keys() - files.large)
        changed, skipped = (
            sorted(os.path.relpath(top / name, self._folder.home) for name in names)
            for names in (edits, skipped)
        )
        left_out = [number for number in journal.undecided if undecided and number not in added]
        return Restored(
            version=str(version),
            added=added,
            left_out=left_out,
            changed=changed,
            skipped=skipped,
            previous=previous,
        )

    def finish(self, *, sign: str | Path | None = None) -> Finish:
        """Measure the last kept version against the first afresh, and seal that with the list of tries.

        That ends the loop, and a second call returns the same result, so it cannot be repeated until lucky.
        """
        with self._turn() as session:
            if session.journal.finish is None:
                session.save(finish=_measure_total(session, sign))
            assert session.journal.finish
            return session.journal.finish


def _require_room(journal: Journal) -> None:
    """Raise InputError if a loop takes no more tries."""
    if journal.finish:
        raise InputError("This loop is finished. Start another with `benchseal loop start`.")
    if len(journal.tries) >= MAX_TRIES:
        raise InputError(
            f"This loop has had {MAX_TRIES:,} tries, which is all that its error budget covers. "
            "Run `benchseal loop finish`, and start another."
        )


def _versions(journal: Journal) -> dict[str, Version]:
    """Return every version by the name that `restore` takes."""
    return {
        "kept": journal.version(journal.kept),
        "first": journal.first,
        **{str(each.number): each.version for each in reversed(journal.tries)},
        str(FIRST): journal.first,
        **{f"saved-{place}": each for place, each in enumerate(journal.saved, 1)},
    }


def _named_version(journal: Journal, name: str) -> Version:
    if name not in (versions := _versions(journal)):
        raise InputError(f"The loop has no version {name!r}; {suggest(name, versions)}")
    return versions[name]


def _name_of(journal: Journal, files: Version, *, kept_is_named: bool = True) -> str | None:
    """Return the name of a version with the same files, if there is one. "kept" changes its meaning."""
    same = (name for name, each in _versions(journal).items() if each.files_sha256 == files.files_sha256)
    return next((name for name in same if kept_is_named or name != "kept"), None)


def _combine(session: Session, onto: VersionFiles, numbers: Sequence[int]) -> tuple[Edits, list[int]]:
    """Return the edits of these tries as one, and the tries that fit.

    The newest goes first, since it may already hold the earlier ones.
    """
    journal, edits, added = session.journal, Edits(), []
    for number in reversed(numbers):
        versions = (journal.version(journal.tries[number - 1].against), journal.version(number))
        before, after = (VersionFiles(session.snapshots, each) for each in versions)
        if (more := restoring.merged_edit(onto, edits, before, after)) is not None:
            edits |= more
            added.append(number)
    return edits, sorted(added)


def _measure_total(session: Session, sign: str | Path | None) -> Finish:
    """Make the run that finishes a loop. It draws layouts of its own, since the loop's chose the edits."""
    journal = session.journal
    if changed := session.changed_files():
        raise InputError(messages.benchmark_changed(changed))
    record = (strict_json(journal.sealed().document()) + "\n").encode()
    versions = {"first": journal.first, "kept": journal.version(journal.kept)}
    labels, measure = {DIGEST_LABEL: hashlib.sha256(record).hexdigest()}, {}
    if journal.benchmark.shared["measure"].keys().isdisjoint(("blocks", "min_blocks", "max_blocks")):
        measure["min_blocks"] = FINISH_SCREENS * journal.screen_blocks[0]
    job = session.begin("finish", versions, labels, sign, **measure)
    write_atomic(job.run.data / LOOP, record)
    measured = runs.measure(job)
    if (fault := measured.fault) and fault.variant is None:
        raise OperationError(f"{fault.reason}\nThe loop is still open. Mend that, and finish again.")
    headline = None if fault else measured.headline(journal.metric)
    return Finish(
        summary=messages.total(journal, headline, fault.reason if fault else None),
        kept=journal.kept,
        tries=len(journal.tries),
        verdict=headline.verdict if headline else "inconclusive",
        speedup=headline.speedup if headline else None,
        low=headline.low if headline else None,
        high=headline.high if headline else None,
        is_fair=fault is None,
        notes=[] if fault else messages.notes(measured.result),
        run_id=job.run.id,
        path=job.run.location,
        report=str(job.run.data / documents.REPORT),
    )
