"""Several `--on`, and `--shards`: sending a job to its work pools, following it, and picking it up again."""

from collections.abc import Mapping
from pathlib import Path

from benchseal.cli.combine import markdown_of, print_combined, require_format, write_combined
from benchseal.cli.pack import show_files
from benchseal.cli.remote import note_how_to_resume
from benchseal.config.project import Project
from benchseal.deployments.remote import pools_server, prepare_pool, shared_store
from benchseal.flows.job import follow_in_flow
from benchseal.output.combined.view import CombinedView
from benchseal.output.terminal import console
from benchseal.output.terminal.progress import TerminalProgress
from benchseal.remote.job import RemoteJob, create_job, planned_places
from benchseal.remote.packing import make_package
from benchseal.runner.driver import signing_key
from benchseal.schemas.result import FailOn
from benchseal.store.folder import Store
from benchseal.tasks.job import count_workers
from benchseal.text import count


def run_job(
    pools: tuple[str, ...],
    shards: int | None,
    project: Project,
    *,
    store: str | None,
    sign: Path | None,
    fail_on: FailOn,
    json: bool,
    exports: Mapping[str, Path] | None = None,
    invocation: str | None = None,
) -> CombinedView:
    """Send a project to each pool, whole or in shards. Print the combined run, which `sign` signs."""
    for kind in exports or ():
        require_format(kind)
    places, key = planned_places(project, pools, shards), signing_key(sign)
    with pools_server():
        for pool in pools:
            prepare_pool(pool)
        opened = shared_store(store)
        local = make_package(project, opened.root, invocation)
        show_files(local.package, "Sending", in_full=console.manner.verbose)
        job = create_job(local, places, opened, fail_on)
        note_how_to_resume(f"Sent {count(len(places), 'run')} to {', '.join(pools)}", job.plan.job_id, opened)
        view, run = follow_in_flow(job, opened, TerminalProgress(show_freeze=True), sign=key, fail_on=fail_on)
        _warn_of_idle_workers(view)
    print_combined(view, run, json=json)
    for kind, target in (exports or {}).items():
        if target == Path("-"):
            print(markdown_of(view), end="")
        else:
            write_combined(view, run, kind, target)
    return view


def _warn_of_idle_workers(view: CombinedView) -> None:
    """Warn if one worker took several shards while others of its pool took none."""
    used: dict[str, list[str | None]] = {}
    for source in filter(None, (run.info.source for run in view.combined.runs)):
        used.setdefault(source.pool or "", []).append(source.worker)
    for pool, workers in used.items():
        if len(set(workers)) < len(workers) and len(set(workers)) < count_workers(pool):
            console.note(
                f"Warning: some workers of {pool} took several shards, and others none. Start them with "
                "`benchseal worker`, or give Prefect's own --limit 1.",
                "yellow",
            )


def pick_up_job(
    job: RemoteJob, store: Store, *, sign: Path | None, fail_on: FailOn, json: bool
) -> CombinedView:
    """Follow a job's runs that are under way, run the lost ones again, and print the combined run."""
    with pools_server():
        progress = TerminalProgress(show_freeze=True)
        view, run = follow_in_flow(job, store, progress, sign=signing_key(sign), fail_on=fail_on)
    print_combined(view, run, json=json)
    return view
