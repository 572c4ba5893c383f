"""Whether a run's files tell one story. These checks catch an edit even under regenerated manifests."""

import math
import re
from collections.abc import Container, Iterator
from operator import attrgetter
from typing import Any

from benchseal.bundle import seal
from benchseal.config.fields import MAX_COMBINATIONS, combinations
from benchseal.config.selection import evidence_items, resolve_claims
from benchseal.config.tables import Claim
from benchseal.core.harness_rows import block_counts
from benchseal.core.sample_checks import first_departure
from benchseal.core.study import case_id, config_of
from benchseal.core.trials import Trial
from benchseal.files import sha256_file
from benchseal.output.result import Result
from benchseal.records import DamagedError
from benchseal.schemas import documents, ledger
from benchseal.schemas.documents import SEAL
from benchseal.schemas.harness_trials import OUT, harness_trials
from benchseal.store.reader import RunReader, StoredAttempt
from benchseal.text import label

# Wording may improve between releases, so another release's is not held against a run. Figures are.
_WORDING = re.compile(
    r"benchseal_version|wording_id|summary|error|(the number of )?warnings.*"
    r"|(comparisons|claims)\[\d+\]\.reason"
)
# Every release gives these where they are due, so none may be missing from a result.
_LASTING_WARNINGS = {
    "earlier-runs", "gpu-neighbour", "gpu-throttled", "means-disagree", "outside-load", "replicates-disagree",
    "retried", "trials-failed", "variant-missing",
}  # fmt: skip


def freeze_problems(contents: RunReader) -> Iterator[str]:
    if (frozen := contents.frozen) is None:
        return
    links = {
        documents.INFO: frozen.run_sha256,
        documents.SOURCES: frozen.source_manifest_sha256,
        documents.SELECTION: frozen.selected_configs_sha256,
        documents.CAMPAIGN: frozen.campaign_sha256,
        documents.VARIABLES: frozen.variables_sha256,
    }
    if contents.info.schema_version > 1:
        links[documents.OBSERVED] = frozen.observed_inputs_sha256 or ""
    for name, digest in links.items():
        if not (contents.data / name).is_file() or sha256_file(contents.data / name) != digest:
            yield f"{name} is not the one that was frozen"
    if frozen.revisions != contents.info.revisions:
        yield "the frozen revisions are not the run's"
    if frozen.run_id != contents.info.run_id:
        yield f"{documents.FROZEN} belongs to run {frozen.run_id}"
    if [Claim.model_validate(each).model_dump() for each in frozen.claims] != [
        each.model_dump() for each in resolve_claims(contents.campaign, contents.selection)
    ]:
        yield "the frozen claims are not the campaign's"
    pilot = contents.pilot or documents.PilotReport()
    if (frozen.blocks, frozen.stopping) != ([case.blocks for case in pilot.sizing], pilot.stopping):
        yield "the frozen blocks are not the ones that the pilot planned"


def ledger_problems(contents: RunReader) -> Iterator[str]:
    info = contents.info
    records = (contents.frozen, contents.pilot, *(attempt.status for attempt in contents.attempts))
    if any(each and each.schema_version != info.schema_version for each in records):
        yield f"some files are not of the run's schema, {info.schema_version}"
    yield from (
        f"{documents.LEDGER}: {each}"
        for each in ledger.violations(contents.ledger, info.run_id, info.total_seconds)
    )
    inherited = [entry.run_id for entry in contents.ledger if entry.run_id != info.run_id]
    if inherited and not info.follows:
        yield f"{documents.LEDGER} holds attempts of another run, though this one follows none"
    for attempt in contents.attempts:
        entry, status = attempt.entry, attempt.status
        if entry.interrupted:
            continue
        fields = ("run_id", "phase", "attempt_id", "status", "elapsed_seconds", "limit_seconds")
        if status is None:
            yield f"{attempt.path}/{documents.STATUS} is missing"
        elif differing := [key for key in fields if getattr(entry, key) != getattr(status, key)]:
            yield f"{attempt.path}/{documents.STATUS} and the ledger differ in {', '.join(differing)}"
        elif entry.status == "complete" and not status.source_verified:
            yield f"{entry.phase} counts as complete, but its sources were not verified"
        if entry.status == "complete" and entry.limit_seconds != contents.campaign.limit(entry.phase):
            yield f"{entry.phase} ran under a limit that is not the campaign's"
        counted = sum(command.trials or 0 for command in status.commands) if status else 0
        if sum(trial.wall is not None for trial in attempt.trials) < counted - (entry.status != "complete"):
            yield f"{attempt.path} ran {counted} trials, and {documents.SAMPLES} holds fewer"
        if (timed := sum(trial.wall or 0 for trial in attempt.trials)) > entry.charge * 1.001 + 0.05:
            yield f"{attempt.path} is charged {entry.charge:.3f} s, but its trials alone took {timed:.3f} s"
    yield from earlier_seal_problems(contents)
    yield from (f"{name} is not what the ledger says its phase left" for name in contents.changed_outputs())
    known = {attempt.path for attempt in contents.attempts}
    for path in (*(contents.data / phase for phase in ledger.PHASES), *contents.data.glob("attempts/*")):
        if (
            any(each.is_file() for each in path.rglob("*"))
            and (name := path.relative_to(contents.data).as_posix()) not in known
        ):
            yield f"{name} holds an attempt that is not in the ledger"


def trial_problems(contents: RunReader) -> Iterator[str]:
    campaign = contents.campaign
    for phase in ledger.REPLICATES.values():
        attempt = contents.completed(phase)
        if problem := attempt and _AGAINST.get(campaign.kind.name, _against_schedule)(contents, attempt):
            yield f"{phase}/{documents.SAMPLES}: {problem}"
    if (gathered := contents.completed("evidence")) and gathered.status:
        if any(
            combinations(each.matrix) > MAX_COMBINATIONS
            for each in campaign.evidence
            if isinstance(each.matrix, dict)
        ):
            raise DamagedError(f"{documents.CAMPAIGN} has an evidence matrix that is too large")
        planned = [item.name for item in evidence_items(campaign, contents.selection)]
        if planned != [item.name for item in gathered.status.evidence]:
            yield "the recorded evidence is not the planned evidence"


def _against_schedule(contents: RunReader, attempt: StoredAttempt) -> str | None:
    campaign, study, plan, phase = contents.campaign, contents.study, contents.plan, attempt.entry.phase
    if plan is None or len(plan.blocks) != len(study.cases):
        return "there is no frozen plan for these trials"
    looks = attempt.status.looks if attempt.status else []
    if looks != sorted(looks) or max(looks, default=0) > attempt.entry.charge:
        return "the times of its looks do not lie in order within the phase"
    course, deadline = (
        contents.rules.scheduler(study, plan, phase),
        campaign.limit(phase) - campaign.reserve(phase),
    )
    if found := first_departure(study, course, attempt.trials, looks, deadline):
        if (slot := found.planned) is None:
            return f"line {found.line} and those after it were not planned"
        wanted = (
            f"{slot.kind} of {slot.variant} in block {slot.block} {label(study.cases[slot.case])}".rstrip()
        )
        return f"line {found.line} should be the planned {wanted}; trials were removed, added or reordered"
    timed = {name for name, metric in campaign.metric_table().items() if metric.is_timed(name)}
    allowed = campaign.measure.allowed_exit_codes
    for line, trial in enumerate(attempt.trials, 1):
        if trial.config != config_of(contents.selection, trial.case, trial.variant):
            return f"line {line} ran a configuration that was not selected"
        if (
            trial.status == "ok"
            and campaign.kind.name != "load"
            and not _adds_up(trial, set(campaign.scales()), timed, allowed)
        ):
            return f"line {line} counts as a success, but its exit code, times and values disagree"
    return None


def _adds_up(trial: Trial, metrics: set[str], timed: set[str], allowed: Container[int]) -> bool:
    if trial.calls:
        given = [(value.metric, value.value) for value in trial.values]
        return given == [(name, (trial.wall or 0) / trial.calls) for name in metrics]
    raw = {"wall": trial.wall, "user": trial.user, "system": trial.system, "peak_rss": trial.peak_rss_bytes}
    raw["cpu"] = round((trial.user or 0) + (trial.system or 0), 6)
    if trial.turn:
        raw["wall"] = raw["cpu"]
    copied = all(value.value == raw[value.metric] for value in trial.values if value.metric in timed)
    exited = trial.returncode == 0 or (trial.returncode or 0) in allowed
    return exited and copied and {value.metric for value in trial.values} == metrics


def _against_harness(contents: RunReader, attempt: StoredAttempt) -> str | None:
    harness, blocks = contents.study.harness, contents.study.blocks
    expected = harness_trials(harness, attempt.folder / OUT, attempt.entry.phase)[0] if harness else []

    essence = attrgetter("case", "variant", "block", "status", "values")
    if len(expected) != len(attempt.trials) or any(
        ours != theirs and essence(ours) != essence(theirs)
        for ours, theirs in zip(expected, attempt.trials, strict=True)
    ):
        return "it is not what the harness's own files hold"
    if blocks and set(block_counts(expected, case_id).values()) - {blocks}:
        return f"it does not hold the planned {blocks} blocks"
    return None


def _against_load(contents: RunReader, attempt: StoredAttempt) -> str | None:
    from benchseal.bundle.load_records import against_requests

    return _against_schedule(contents, attempt) or against_requests(contents, attempt)


_AGAINST = {
    "harness": _against_harness,
    "load": _against_load,
}


def earlier_seal_problems(contents: RunReader) -> Iterator[str]:
    """What an earlier seal held of samples and results must still be here."""
    folders = sorted(path.parent for path in (contents.data / documents.EARLIER_SEALS).glob(f"*/{SEAL}"))
    info = (contents.folder / "bag-info.txt").read_text("utf-8", "replace")
    if re.findall(rf"^{seal.EARLIER}: (\w+)", info, re.MULTILINE) != [
        sha256_file(each / SEAL) for each in folders
    ]:
        yield "the earlier seals are not the ones that bag-info.txt names"
    for folder in (each for each in folders if (each / seal.MANIFEST).exists()):
        name = folder.relative_to(contents.data).as_posix()
        if seal.read_manifest(folder / SEAL).get(seal.MANIFEST) != sha256_file(folder / seal.MANIFEST):
            yield f"{name}/{seal.MANIFEST} is not the one that was sealed"
        present = set(seal.read_manifest(contents.folder / seal.MANIFEST).values())
        for path, digest in seal.read_manifest(folder / seal.MANIFEST).items():
            lasting = path.endswith((f"/{documents.SAMPLES}", "/requests.jsonl")) or (
                path == f"data/{documents.RESULT}" and (folder / documents.RESULT).exists()
            )
            if lasting and digest not in present:
                yield f"{path}, which {name} sealed, has since been changed or removed"


def result_problems(document: object, recorded: Result, recomputed: Result) -> Iterator[str]:
    """`document` is result.json as it stands, and `recorded` what this release reads in it."""
    if recorded.wording_id == recomputed.wording_id:
        differences = list(_differences("", document, recomputed.document()))
    else:
        found = _differences("", recorded.document(), recomputed.document())
        differences = [each for each in found if not _WORDING.fullmatch(each[0])]
        codes = [
            {caveat.code for caveat in each.warnings} & _LASTING_WARNINGS for each in (recorded, recomputed)
        ]
        differences += [("the warning " + code, "absent", "it") for code in sorted(codes[1] - codes[0])]
    for path, stored, fresh in differences:
        yield f"{documents.RESULT}: {path} is {stored!r:.80}, but the run's files give {fresh!r:.80}"


def _differences(path: str, stored: Any, fresh: Any) -> Iterator[tuple[str, object, object]]:
    if isinstance(stored, dict) and isinstance(fresh, dict):
        for key in dict.fromkeys([*fresh, *stored]):
            yield from _differences(f"{path}.{key}".lstrip("."), stored.get(key), fresh.get(key))
    elif isinstance(stored, list) and isinstance(fresh, list):
        if len(stored) != len(fresh):
            yield f"the number of {path}", len(stored), len(fresh)
        else:
            for index, pair in enumerate(zip(stored, fresh, strict=True)):
                yield from _differences(f"{path}[{index}]", *pair)
    elif isinstance(stored, float) and isinstance(fresh, float):
        if not math.isclose(stored, fresh, rel_tol=1e-9):  # platforms round logarithms differently
            yield path, stored, fresh
    elif stored != fresh:
        yield path, stored, fresh
