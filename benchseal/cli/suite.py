"""`suite`: an existing benchmark suite on two revisions, with no file and no edit."""

import hashlib
import os
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from benchseal.cli import inline_campaign
from benchseal.cli.inline_campaign import Revs, Target
from benchseal.cli.options import Accept, Json, On, Requirements, ShardOption, Shards, StoreOption, Verbose
from benchseal.cli.run import FailOnOption, Sign
from benchseal.config.loader import read_campaign
from benchseal.config.placeholders import escape_unknown
from benchseal.config.project import Project
from benchseal.errors import InputError
from benchseal.output.terminal import console
from benchseal.revisions.git import Repository
from benchseal.revisions.pinning import pin_variants
from benchseal.store.lookup import open_store

SETTINGS_FILE = "benchseal.toml"
# Seconds of a replicate in a small suite: if the gate need only rule out a large loss, and if it must hold.
_TO_BOUND, _TO_DECIDE = 2.0, 180.0


def suite(
    *paths: str,
    revs: Revs = (),
    keywords: Annotated[str | None, Parameter(name="-k")] = None,
    skip: str | None = None,
    no_worse_than: float | None = None,
    tool: str | None = None,
    command: str | None = None,
    build: str | None = None,
    margin: float | None = None,
    precision: float | None = None,
    layouts: int | None = None,
    timeout: float | None = None,
    budget: float | None = None,
    accept: Accept = (),
    fail_on: FailOnOption = "unbounded",
    export_csv: Target = None,
    export_markdown: Target = None,
    on: On = (),
    requirements: Requirements = None,
    shards: Shards = None,
    shard: ShardOption = None,
    sign: Sign = None,
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Run the project's benchmarks on two revisions, and fail if any got worse.

    A [suite] table in benchseal.toml sets the same things, and limits for single benchmarks.

    For example:
        benchseal suite
        benchseal suite ./parser --rev v1.7 --rev v1.8 -k Decode

    Args:
        paths: The suite's folder, or the packages or files of it to run.
        revs: The baseline, and given again, what to compare with it. Default: your files, against the
            commit where they left the default branch.
        keywords: Only the benchmarks whose names match this regular expression.
        skip: Leave out the benchmarks whose names match this regular expression.
        no_worse_than: The fraction by which a benchmark may get worse. Default: 0.03.
        tool: Which tool's suite to run, where a folder has several.
        command: Run this whole in each trial, for any other tool whose output benchseal reads.
        build: Run first in each checkout, to make what the suite needs and git does not hold.
        margin: Differences within this fraction do not matter. Default: 0.02.
        precision: Go on until each interval is within this fraction either way, as in 0.01.
        layouts: The most code layouts across which to check a difference. 0 is off.
        timeout: Seconds that one slice may take. Default: 600.
        budget: Seconds for everything. Given this, a close question may use all of it.
        export_csv: Also write the samples as CSV here. - is stdout.
        export_markdown: Also write the table as Markdown here.
    """
    console.manner.verbose = verbose
    exports = inline_campaign.exports_of(None, export_csv, export_markdown, json=json)
    flags = {
        "paths": list(paths) or None,
        "rev": list(revs) or None,
        "k": keywords,
        "skip": skip,
        "no_worse_than": no_worse_than,
        "tool": tool,
        "command": command and escape_unknown(command, {"here", "seed", "out"}),
    }
    measure = {"margin": margin, "precision": precision, "layouts": layouts, "timeout": timeout}
    if budget is None and precision is None:
        measure["soft_limit"] = _TO_DECIDE if fail_on == "undecided" else _TO_BOUND
    document = suite_document(_given(flags), _given(measure), budget)
    document |= _given({"build": build and escape_unknown(build, {"here"}), "accept": list(accept) or None})
    document |= inline_campaign.environment_of(requirements)
    project = inline_campaign.project_of(document, look=not on)
    if same := _same_files(project, store):
        if json:
            console.print_json({"status": "nothing-changed", "summary": same})
        else:
            console.say(same)
        return 0
    result = inline_campaign.run_and_show(
        document,
        exports,
        store=store,
        sign=sign,
        json=json,
        fail_on=fail_on,
        on=on,
        shards=shards,
        shard=shard,
    )
    return result.exit_code(fail_on)


def suite_document(flags: dict[str, Any], measure: dict[str, Any], budget: float | None) -> dict[str, Any]:
    """Build the campaign that these keys of `[suite]` and `[measure]` stand for, in the current folder."""
    table = _repository_settings() | flags
    chosen = [table.get(key) for key in ("paths", "k", "skip", "tool", "command")]
    name = f"suite-{hashlib.sha256(ascii(chosen).encode()).hexdigest()[:8]}" if any(chosen) else "suite"
    limits = inline_campaign.with_budget({"measure": {"soft_limit": None}}, budget, explain=False)["budget"]
    return {"name": name, "suite": table, "measure": measure, "budget": limits}


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _repository_settings() -> dict[str, Any]:
    """Return the `[suite]` table of the nearest benchseal.toml in the repository, if there is one."""
    here = Path.cwd()
    top = Repository.around(here).top
    for folder in (each for each in (here, *here.parents) if each.is_relative_to(top)):
        if (file := folder / SETTINGS_FILE).is_file():
            document = read_campaign(file)
            if not isinstance(table := document.pop("suite", {}), dict) or document:
                raise InputError(
                    f"{file} may hold only a [suite] table. For other keys, write a campaign file with "
                    "that table, and start it with `benchseal run`."
                )
            if isinstance(paths := table.get("paths"), list):
                table["paths"] = [os.path.relpath(folder / str(each), here) for each in paths]
            return table
    return {}


def _same_files(project: Project, store: str | None) -> str | None:
    """Return the sentence that says so if both revisions are the same files, and else None."""
    (baseline, first), (variant, last) = pin_variants(project, open_store(store).root, {}).items()
    if first.describe() != last.describe():
        return None
    return f"Nothing has changed: {baseline} and {variant} are both {first.describe(12)}."
