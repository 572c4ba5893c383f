"""Getting a run's programs ready on this machine: checking out its revisions, and running its builds."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchseal.attempt.command_runner import CommandRunner
from benchseal.attempt.deadline import OutOfTimeError
from benchseal.attempt.notes import Notes
from benchseal.config.campaign import Campaign
from benchseal.config.project import Project
from benchseal.errors import BuildError, InputError, OperationError
from benchseal.files import read_json, write_atomic
from benchseal.messages import Message
from benchseal.revisions import build_cache, checkout_cache
from benchseal.revisions.git import Repository
from benchseal.revisions.tracked_files import tracked_files
from benchseal.store.run import Run

_BUILT_IN, _CHECKOUTS = "built-in", "checkouts.json"


@contextlib.contextmanager
def hold_checkouts(run: Run, project: Project) -> Iterator[None]:
    """Keep the run's checkouts to itself for a phase."""
    with contextlib.ExitStack() as stack:
        for checkout in sorted(project.checkouts.values(), key=lambda each: each.folder):
            stack.enter_context(checkout_cache.held(checkout.folder, run.location))
            checkout.write_sitecustomize(repository := Repository.around(project.root))
            checkout.refresh(repository, run.location)
        revisions = (each.revision for each in project.checkouts.values())
        for digest in sorted({each.uncommitted_sha256 for each in revisions if each.uncommitted_sha256}):
            with checkout_cache.held(checkout_cache.snapshot_folder(digest), run.location):
                pass
        yield


def _folder_is_unbuilt(run: Run, project: Project) -> bool:
    marker = run.state / _BUILT_IN
    built = marker.exists() and marker.read_text("utf-8") == str(project.root)
    return not built and bool(project.builds(None))


def _unbuilt(run: Run, project: Project) -> list[str]:
    """Return the variants whose checkouts are not the builds that this run last used on this machine."""
    used = read_json(run.state / _CHECKOUTS) if (run.state / _CHECKOUTS).exists() else {}
    return [
        variant
        for variant, checkout in project.checkouts.items()
        if build_cache.identity(checkout) != used.get(variant, "")
    ]


def needs_build(run: Run, project: Project) -> bool:
    """Return whether this machine must build before the run can go on."""
    return _folder_is_unbuilt(run, project) or bool(_unbuilt(run, project))


def require_distinct_programs(campaign: Campaign) -> None:
    """Raise InputError for two variants that differ only in their builds.

    Builds without a revision all run first, in one folder, so only a variant's other keys can pick one.
    """
    built = [(name, own) for name, own in campaign.variants.items() if own.build and not own.rev]
    for (one, ours), (other, theirs) in itertools.combinations(built, 2):
        if ours.build != theirs.build and ours == theirs.model_copy(update={"build": ours.build}):
            raise InputError(
                f"{one} and {other} differ only in their builds. Both run before any trial, so the last "
                "one's program would be measured twice. Have each build write a program of its own and name "
                "it in the command, or make the builds each variant's setup."
            )


def require_revisions(run: Run, project: Project) -> None:
    """Raise GitError if this machine must build a revision and lacks its files."""
    for variant in _unbuilt(run, project):
        project.checkouts[variant].parts(Repository.around(project.root), [run.store.root])


def build(
    run: Run, project: Project, runner: CommandRunner, notes: Notes, scratch: Path, *, everything: bool
) -> None:
    """Build the campaign's folder and its checkouts: `everything`, or else what this machine lacks."""
    own_folders = [scratch, run.folder]
    if project.builds(None) and (everything or _folder_is_unbuilt(run, project)):
        from benchseal.revisions.build_site import BuildSite

        if project.campaign.layout_count:
            BuildSite(project, None).build_traced(runner, own_folders)
        else:
            BuildSite(project, None).build(runner)
        write_atomic(run.state / _BUILT_IN, str(project.root))
    if variants := list(project.checkouts) if everything else _unbuilt(run, project):
        try:
            for variant in variants:
                _check_out(run, project, variant, runner, notes, own_folders)
        finally:
            checkout_cache.trim()
        run.remember(
            _CHECKOUTS, {name: build_cache.identity(each) for name, each in project.checkouts.items()}
        )


def _check_out(
    run: Run, project: Project, variant: str, runner: CommandRunner, notes: Notes, own_folders: Sequence[Path]
) -> None:
    """Check out and build a variant's revision, unless an earlier run's build can serve again."""
    from benchseal.revisions.build_record import record_build
    from benchseal.revisions.build_site import BuildSite

    checkout = project.checkouts[variant]
    revision = checkout.revision
    repository = Repository.around(project.root)
    parts, taken = checkout.parts(repository, [run.store.root])
    empty = [part.prefix.rstrip("/") for part in parts if part.repository is None]
    if empty:
        notes.warn(Message("empty-submodule", submodule=empty[0]))
    env = project.environment(variant, project.scope)
    named = {f"${name}": os.environ.get(name, "") for name in project.named_variables()}
    if build_cache.restore(checkout, env | named, empty):
        runner.observer.note(f"{variant} is {revision.describe(12)}, kept from an earlier run")
        return
    runner.observer.note(f"{variant} is {revision.describe(12)}")
    build_cache.forget(checkout)
    checkout.fill(parts, taken)
    is_new_folder = not checkout.base.is_dir()
    checkout.base.mkdir(parents=True, exist_ok=True)
    try:
        trace = BuildSite(project, variant).build_traced(runner, own_folders)
    except OutOfTimeError:
        raise
    except OperationError as error:
        cause = f"That revision has no folder {revision.folder}. " if is_new_folder else ""
        is_named_by_commit = len(variant) == 12 and revision.commit.startswith(variant)  # as bisect does
        subject = revision.describe(12) if is_named_by_commit else f"{variant} ({revision.describe(12)})"
        raise BuildError(
            f"{subject} does not build: {error}\n"
            f"{cause}Try the build in {checkout.base}, which holds no file that git ignores. A retry builds "
            "the same files again, so start a new run after changing them.",
            variants=[variant],
        ) from error
    record_build(checkout, repository, trace, env | named, tracked_files(parts, taken), empty)
