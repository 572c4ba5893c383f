"""`list`, `show` and `upload`: listing a store's runs, printing one's result, and retrying an upload."""

from benchseal.cli.opening import open_unverified
from benchseal.cli.options import BundleArgument, Json, RunArgument, StoreOption
from benchseal.errors import InputError, suggest
from benchseal.output.summaries import combined_summaries, read_result, read_summaries
from benchseal.output.terminal import console
from benchseal.output.terminal.results import print_result
from benchseal.store.lookup import find_run, open_store, refuse_newer
from benchseal.text import duration, file_name

_LISTED = {"run_id", "name", "created_at", "status", "summary", "spent_seconds", "follows"}


def list_runs(name: str | None = None, /, *, store: StoreOption = None, json: Json = False) -> int:
    """List the runs in the store, oldest first.

    For example:
        benchseal list

    Args:
        name: Only this campaign's runs.
    """
    opened = open_store(store)
    combined = list(combined_summaries(opened, name))
    if name and file_name(name) not in opened.groups() and not combined:
        raise InputError(f"{opened.location} has no campaign {name!r}; {suggest(name, opened.groups())}")
    runs = {run.id: run for run in opened.runs(name and file_name(name))}
    refuse_newer(list(runs.values()))
    summaries = [
        summary
        for group in {run.group for run in runs.values()}
        for summary in read_summaries(opened, group, [run.id for run in runs.values() if run.group == group])
    ]
    for summary, run in combined:
        summaries.append(summary)
        runs[run.id] = run
    summaries.sort(key=lambda summary: summary.run_id)
    if json:
        console.print_json(
            [each.model_dump(include=_LISTED) | {"path": runs[each.run_id].location} for each in summaries]
        )
    elif summaries:
        rows = [
            (each.run_id, each.name, each.status, duration(each.spent_seconds), each.summary)
            for each in summaries
        ]
        console.print_table(("run", "campaign", "status", "spent", "result"), rows, right=("spent",))
    else:
        console.say(f"No runs in {opened.location}. `benchseal init` writes a campaign to start from.")
    return 0


def show(run: BundleArgument = "latest", /, *, store: StoreOption = None, json: Json = False) -> int:
    """Show all of a run's result: its phases, figures, verdicts and warnings.

    For example:
        benchseal show latest
    """
    with open_unverified(run, store, keep=True, combined=True) as opened:
        if opened.is_combined:
            from benchseal.cli.combine import open_combined, print_combined

            print_combined(open_combined(opened.run), opened.run, json=json, full=True)
            return 0
        print_result(read_result(opened.run), opened.run, json=json, ledger=True, in_store=not opened.archive)
    return 0


def upload(run: RunArgument = "latest", /, *, store: StoreOption = None, json: Json = False) -> int:
    """Send what a failed upload left on this machine to the run's S3 store. Nothing is measured again.

    For example:
        benchseal upload s3://bucket/prefix/NAME/RUN_ID
    """
    from benchseal.runner.driver import finish_upload

    found = find_run(run, store)
    if not found.location.startswith("s3://"):
        raise InputError(
            f"{found.location} is in a folder store, so there is nothing to upload. Give --store s3://…"
        )
    finish_upload(found)
    if json:
        console.print_json({"run_id": found.id, "path": found.location, "sealed": found.sealed})
    else:
        console.say(
            f"{found.location} is up to date."
            + ("" if found.sealed else f" To go on: benchseal resume {found.location}")
        )
    return 0
