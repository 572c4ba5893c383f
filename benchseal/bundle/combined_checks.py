"""Deciding whether runs may be combined, and whether a combined run verifies."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from benchseal.bundle.checks import Findings, check_files, check_run
from benchseal.bundle.project_files import ProjectFiles
from benchseal.bundle.result_checks import mismatches, worded_mismatch
from benchseal.core.combination import misfits
from benchseal.core.json_values import leaves
from benchseal.core.relocation import Moves
from benchseal.records import DamagedError, read_document
from benchseal.schemas import documents
from benchseal.schemas.combined import CombinedRun, member_of
from benchseal.schemas.manifest import Manifest
from benchseal.schemas.stored_run import StoredRun

# These keys say where a run is made, what it may cost and how it is described. `misfits` sees to `shard`.
_MAY_DIFFER = ("budget", "description", "machine", "not_secret", "shard")
_LONGEST_VALUE = 120


def differences(runs: Sequence[StoredRun]) -> Iterator[str]:
    """Name each way in which these runs are not of one campaign and the same sources."""
    facts = [(run, _campaign_of(run), _sources_of(run)) for run in runs]
    first, campaign, _ = facts[0]
    for run, other, _ in facts[1:]:
        # A package's hash covers its campaign, whose paths differ with the folder that it is laid out in.
        if not (_package_of(run) and _package_of(run) == _package_of(first)):
            for key in sorted(campaign.keys() | other.keys()):
                if campaign.get(key) != other.get(key):
                    yield _difference(key, first, campaign.get(key), run, other.get(key))
    # Runs may read different files, such as each shard's data. What several of them read must be the same.
    seen: dict[str, tuple[StoredRun, str]] = {}
    for run, _, sources in facts:
        for name, value in sources.items():
            earlier, known = seen.setdefault(name, (run, value))
            if known != value:
                yield _difference(name, earlier, known, run, value)
    yield from misfits([member_of(run) for run in runs])


def _difference(name: str, one: StoredRun, ours: str | None, other: StoredRun, theirs: str | None) -> str:
    first, second = ((each or "not set")[:_LONGEST_VALUE] for each in (ours, theirs))
    return f"{name} is {first} in run {one.info.run_id}, and {second} in run {other.info.run_id}"


def _package_of(run: StoredRun) -> str | None:
    """Return the hash of the package that a run measured, if its files were sent or packed."""
    return run.info.source.package_sha256 if run.info.source else None


def _campaign_of(run: StoredRun) -> dict[str, str]:
    """Return the campaign's values as JSON, by dotted key, with its own folder's path replaced.

    A reproduction has its original's, which it differs from only in where things lie, and what it accepts.
    """
    accepted, run = run.campaign_document.get("accept"), run.original if run.info.reproduces else run
    campaign = {key: value for key, value in run.campaign_document.items() if key not in _MAY_DIFFER}
    observed = Manifest.read(run.data).observed if run.completed("pilot") else None
    moves = Moves({observed.folder: "."} if observed and observed.folder else {}, ())
    campaign |= {"baseline": run.study.baseline, "accept": accepted}
    return {key: json.dumps(value, ensure_ascii=False) for key, value in leaves(moves.document(campaign))}


def _sources_of(run: StoredRun) -> Mapping[str, str]:
    """Return the revisions, and the hashes of the user's own files that a run was seen to use."""
    found = {f"the revision {name}": each.describe() for name, each in run.info.revisions.items()}
    files = ProjectFiles(run) if run.completed("pilot") else ()
    return found | {
        f"the file {each.name}": f"sha256 {each.digest}" for each in files if each.role in ("input", "build")
    }


def check_combined(
    folder: Path, damage: Sequence[str], signers: str | None, freeze: str | None
) -> tuple[Findings, CombinedRun | None]:
    """Check a combined run and every run in it, as `check_run` checks one. `freeze` is its plan's hash."""
    found = Findings(checks=dict.fromkeys(("files", "signature", "runs", "plan", "verdicts"), "not checked"))
    if not check_files(found, folder, damage, signers):
        return found, None
    try:
        combined = CombinedRun(folder)
    except DamagedError as error:
        found.problems.append(str(error))
        return found, None
    found.run_id, runs = combined.info.run_id, []

    def run_problems() -> Iterator[str]:
        for inner in combined.folders:
            findings, run = check_run(inner, (), None, None)
            yield from (f"run {inner.name}: {each}" for each in findings.problems)
            if run and run.info.run_id != inner.name:
                yield f"run {inner.name} is a copy of run {run.info.run_id}"
            runs.append(run)

    def freeze_problems() -> Iterator[str]:
        found.freeze_sha256 = digest = combined.figures["freeze_sha256"]
        if freeze and digest != freeze.strip().lower().removeprefix("sha256:"):
            yield f"the plan's hash is {digest}, not the published {freeze}"

    def result_problems() -> Iterator[str]:
        stored = read_document(combined.data / documents.RESULT)
        for each in mismatches("", stored, combined.figures):
            if each[0] != "summary":
                yield worded_mismatch(documents.RESULT, each)

    found.check("runs", run_problems)
    if found.checks["runs"] != "passed":
        return found, None
    combined.runs = list(filter(None, runs))  # their verdicts are computed already
    found.check("plan", lambda: itertools.chain(differences(combined.runs), freeze_problems()))
    found.check("verdicts", result_problems)
    return found, combined
