"""`pack`, and running what it made: a campaign with its files, for a machine that reaches no server."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchseal.cli.consent import ask_for_consent, show_preview
from benchseal.cli.options import Accept, Explain, Json, Settings, Verbose
from benchseal.config import shell
from benchseal.config.loader import load, parse_overrides
from benchseal.errors import InputError
from benchseal.output.terminal import console
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.remote.archive import SUFFIXES, read_archive, write_archive
from benchseal.remote.content_cache import ContentCache
from benchseal.remote.layout import PackageFolder, source_of
from benchseal.remote.package import Package
from benchseal.remote.packing import make_package
from benchseal.reproduce import preview
from benchseal.runner.job import Job
from benchseal.store.lookup import open_store
from benchseal.store.run import new_run_id
from benchseal.text import count, size, some

_MOST_NAMED = 6


def pack(
    file: Path = Path("campaign.toml"),
    /,
    *,
    output: Annotated[Path, Parameter(name=("--output", "-o"))] = Path("job.tar.gz"),
    settings: Settings = (),
    explain: Explain = False,
    accept: Accept = (),
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Put a campaign, its files and its revisions in one archive, which `benchseal run` takes elsewhere.

    For example:
        benchseal pack campaign.toml -o job.tar.gz

    Args:
        file: The campaign file, or its folder.
        output: The archive to write.
    """
    console.manner.verbose = verbose
    if not output.name.endswith(SUFFIXES) or not output.parent.is_dir() or output.is_dir():
        raise InputError(f"Cannot write {output}. Name a .tar.gz file in a folder that exists.")
    project = load(file, parse_overrides(settings), look=False, explain=explain).accepting(accept)
    local = make_package(project, open_store().root)
    write_archive(local, output)
    if json:
        console.print_json({"path": str(output), **listing(local.package)})
        return 0
    show_files(local.package, "Packed", in_full=verbose)
    console.say(f"On the other machine: {shell.display(['benchseal', 'run', output.name])}", "bold")
    return 0


def listing(package: Package) -> dict[str, object]:
    """Return what a package holds and leaves out, for `--json`."""
    return {
        "sha256": package.sha256,
        "size_bytes": package.size_bytes,
        "files": [
            {"name": name, "size_bytes": package.sizes[each.sha256]} for name, each in package.files.items()
        ],
        "revisions": {name: each.document() for name, each in package.revisions.items()},
        "left_out": [{"name": name, "reason": why} for name, why in package.left_out.items()],
    }


def show_files(package: Package, verb: str, *, in_full: bool) -> None:
    """Say on stderr what a package holds and leaves out: the largest files, or `in_full` every one."""
    sizes = {name: package.sizes[each.sha256] for name, each in package.files.items()}
    revisions = {each.rev for each in package.revisions.values()}
    what = count(len(sizes), "file") + (f" and {count(len(revisions), 'revision')}" if revisions else "")
    head = f"{verb} {what} ({size(package.size_bytes)})"
    if in_full:
        console.note("\n".join([f"{head}:", *_every_file(package)]))
        return
    console.note(
        f"{head}: {some(sorted(sizes, key=lambda name: -sizes[name]), _MOST_NAMED)}" if sizes else head
    )
    if package.left_out:
        console.note(f"Left out (-v says why): {some(list(package.left_out), _MOST_NAMED)}", "yellow")


def _every_file(package: Package) -> Iterator[str]:
    yield from (f"  {name} ({size(package.sizes[each.sha256])})" for name, each in package.files.items())
    yield from (f"  {name} -> {target}" for name, target in package.links.items())
    yield from (f"  {name}: {each.describe(12)}" for name, each in package.revisions.items())
    yield from (f"  Left out {name}: {why}" for name, why in package.left_out.items())


def start_packed(
    archive: Path, *, shard: str | None, yes: bool, dry_run: bool, store: str | None, sign: Path | None
) -> Job | None:
    """Lay an archive out, show what it would run, ask, and make its run. With `dry_run`, only show it."""
    cache, job = ContentCache(), None
    package = read_archive(archive, cache).as_shard(shard)
    folder = PackageFolder(package, new_run_id())
    try:
        folder.lay_out(cache)
        cache.drop_unused()
        campaign = folder.project(look=False).campaign.whole()
        notes = [f"Its files are in {folder.root}", *(f"It lacks {name}" for name in package.left_out)]
        console.note(f"{archive.name} holds {count(len(package.files), 'file')}, and may be anyone's.")
        show_preview(preview.sections_of(campaign, package.revisions, notes))
        if not dry_run:
            if not yes:
                ask_for_consent()
            progress = TerminalProgress(show_freeze=True)
            job = folder.start(source_of(package, files="packed"), store=store, observer=progress, sign=sign)
    finally:
        if job is None:
            folder.remove()
    return job
