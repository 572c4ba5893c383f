"""Checking that a run's files agree, which catches an edit even under regenerated manifests."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchseal.bundle import seal
from benchseal.core.sample_checks import harness_problem, sample_problem
from benchseal.core.study import BENCHMARK, Claim
from benchseal.files import sha256_file
from benchseal.schemas import documents, ledger
from benchseal.schemas.documents import SEAL
from benchseal.schemas.stored_run import StoredAttempt, StoredRun

_CLAIM_FIGURES = ("at_least", "no_worse_than", "statistic", "at_most", "no_less_than")


def freeze_problems(contents: StoredRun) -> Iterator[str]:
    """Name each file, claim or plan that is not the frozen one."""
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
    if list(map(_as_in_a_study, frozen.claims)) != list(map(dataclasses.asdict, contents.study.claims)):
        yield "the frozen claims are not the campaign's"
    campaign, study = contents.campaign_document, contents.study
    stated = [[each.get(key) for key in _CLAIM_FIGURES] for each in campaign["claims"]]
    own = study.claims[: len(stated)] if contents.survey else study.claims
    if study.margin != campaign["measure"]["margin"] or stated != [
        [getattr(each, key) for key in _CLAIM_FIGURES] for each in own
    ]:
        yield "the frozen study does not have the campaign's margin and claims"
    if study.unchanged != contents.unchanged or list(study.accepted) != campaign.get("accept", []):
        yield "the frozen study does not have what the campaign accepts and the pilot found unchanged"
    if not _follows_survey(contents, study.claims[len(stated) :]):
        yield "the frozen study does not have the benchmarks that the pilot found, and the suite's limits"
    if not _is_stated_shard(contents):
        yield "the frozen study does not have its shard's cases and share of the error rate"
    pilot = contents.pilot or documents.PilotReport()
    if (frozen.blocks, frozen.stopping) != ([case.blocks for case in pilot.sizing], pilot.stopping):
        yield "the frozen blocks are not the ones that the pilot planned"
    entrants, finalists = (pilot.race.entrants, pilot.race.finalists) if pilot.race else ([], study.variants)
    if list(study.entrants) != entrants or set(study.variants) != set(finalists):
        yield "the frozen finalists are not the ones that the pilot's race left"


def _is_stated_shard(contents: StoredRun) -> bool:
    """Whether the study is of the shard that the campaign names, with its cases and its share of errors."""
    campaign, study = contents.campaign_document, contents.study
    if (shard := study.shard) is None:
        return campaign.get("shard") is None
    if survey := contents.survey:
        has_cases = list(shard.cases) == [{BENCHMARK: name} for name in survey.of_all_shards]
    else:
        axes = campaign["cases"]
        every = (
            [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())] if axes else []
        )
        has_cases = list(shard.cases) == every and (not every or list(study.cases) == shard.share_of(every))
    is_shared = math.isclose(study.error_share * shard.count, campaign["measure"]["error_share"])
    return str(shard) == campaign.get("shard") and has_cases and is_shared


def _follows_survey(contents: StoredRun, gates: Sequence[Claim]) -> bool:
    """Whether a suite's study has the survey's benchmarks, and `gates` the limits that its table states."""
    survey, study = contents.survey, contents.study
    if not (survey and study.suite):
        return not (survey or study.suite)
    table = contents.campaign_document["suite"]
    return (
        list(study.suite.unmeasured) == survey.unmeasured
        and list(study.cases) == [{BENCHMARK: each.name} for each in survey.measured]
        and {each.no_worse_than for each in gates} <= {table["no_worse_than"], *table["limits"].values()}
    )


def _as_in_a_study(claim: Mapping[str, Any]) -> dict[str, Any]:
    """Return a frozen claim with the fields of a study's. Earlier schemas lack some."""
    subject = {"variant": claim["variant"], "metric": claim["metric"] or "", "cases": claim["cases"]}
    return subject | {key: claim.get(key) for key in _CLAIM_FIGURES}


def ledger_problems(contents: StoredRun) -> Iterator[str]:
    """Name each breach of the ledger's rules, and each attempt whose files do not match its entry."""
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
        if entry.status == "complete" and entry.limit_seconds != contents.study.limits[entry.phase]:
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


def trial_problems(contents: StoredRun) -> Iterator[str]:
    """Name each replicate whose trials are not the planned ones, and evidence that is not as planned."""
    for phase in ledger.REPLICATES.values():
        if (attempt := contents.completed(phase)) and (problem := _replicate_problem(contents, attempt)):
            yield f"{phase}/{documents.SAMPLES}: {problem}"
    gathered = contents.completed("evidence")
    if (
        gathered
        and gathered.status
        and list(contents.study.evidence) != [item.name for item in gathered.status.evidence]
    ):
        yield "the recorded evidence is not the planned evidence"


def _replicate_problem(contents: StoredRun, attempt: StoredAttempt) -> str | None:
    study = contents.study
    if study.unchanged:
        return "it has trials, though the plan was to measure nothing" if attempt.trials else None
    if not study.variants:
        return harness_problem(study, attempt.trials, contents.harness_trials(attempt))
    looks = attempt.status.looks if attempt.status else []
    if looks != sorted(looks) or max(looks, default=0) > attempt.entry.charge:
        return "the times of its looks do not lie in order within the phase"
    return sample_problem(
        contents.rules, study, contents.plan, contents.selection, attempt.as_replicate(study), looks
    )


def earlier_seal_problems(contents: StoredRun) -> Iterator[str]:
    """Name the samples and results that an earlier seal held, and that are no longer here."""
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
            lasting = path.endswith((f"/{documents.SAMPLES}", "/requests.jsonl")) or any(
                path == f"data/{each}" and (folder / each).exists()
                for each in (documents.RESULT, documents.VERDICTS)
            )
            if lasting and digest not in present:
                yield f"{path}, which {name} sealed, has since been changed or removed"
