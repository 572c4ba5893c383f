"""Summaries: one small file a run, which `list`, `history` and later runs read, and `prune` keeps."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence

from benchseal.config.placeholders import Scope
from benchseal.files import strict_json
from benchseal.messages import Text
from benchseal.output.result_builder import build_result
from benchseal.records import DamagedError, parse, read_record
from benchseal.schemas import documents
from benchseal.schemas.combined import GROUP, REPLACES_LABEL, CombinedResult, plan_in
from benchseal.schemas.documents import SEAL
from benchseal.schemas.input_digest import INPUT_FILES, a_file_differs, frozen_files, inputs_digest, inputs_of
from benchseal.schemas.ledger import Ledger, RunStatus, run_status, spent
from benchseal.schemas.result import ClaimResult, Comparison, EarlierRun, Measurement, Result
from benchseal.schemas.revision import Revision
from benchseal.store.folder import Store
from benchseal.store.reader import RunReader
from benchseal.store.run import RUN_ID, Run
from benchseal.text import file_name

_EARLIER_RUNS_LISTED = 100


class Summary(documents.RunRecord):
    """The figures and labels of one run that outlast its folder."""

    run_id: str
    name: str
    created_at: str
    status: RunStatus
    summary: str
    spent_seconds: float
    follows: str | None = None
    labels: dict[str, str] = {}
    overrides: dict[str, str] = {}  # from `--set`
    margin: float = 0.02
    inputs_sha256: str | None = None
    machine: str | None = None  # the campaign's own label for its runners
    hardware: str | None = None  # CPU, memory and the GPUs in use
    git_commit: str | None = None
    git_dirty: bool | None = None
    revisions: dict[str, Revision] = {}  # by variant
    measurements: list[Measurement] = []
    comparisons: list[Comparison] = []
    claims: list[ClaimResult] = []


def _key(group: str, run_id: str) -> str:
    """Return the key of a run's summary in its store."""
    return f"{group}/.summaries/{run_id}.json"


def summarise(contents: RunReader, result: Result) -> Summary:
    """Reduce a run and its result to a summary."""
    host = result.machine
    return Summary(
        **{
            key: getattr(result, key)
            for key in Summary.model_fields.keys() & Result.model_fields.keys() - {"machine"}
        },
        spent_seconds=result.budget.spent_seconds,
        labels=contents.info.labels,
        overrides=contents.info.overrides,
        machine=contents.campaign.machine and Scope(contents.campaign.vars).expand(contents.campaign.machine),
        hardware=", ".join([host.hardware, *contents.gpus]) if host else None,
        git_commit=host.git_commit if host else None,
        git_dirty=host.git_dirty if host else None,
    )


def write_summary(run: Run, summary: Summary) -> None:
    """Write a run's summary to its store."""
    run.store.write(_key(run.group, run.id), strict_json(summary.document(), indent=None).encode())


def summary_ids(store: Store, group: str) -> list[str]:
    """Return the ids of a campaign's runs, pruned ones included, oldest first."""
    names = {name.removesuffix(".json") for name in store.names(f"{group}/.summaries")} | set(
        store.names(group)
    )
    return sorted(filter(RUN_ID.fullmatch, names))


def read_summaries(store: Store, group: str, ids: Sequence[str] | None = None) -> list[Summary]:
    """Read runs' summaries. A run without a readable one is read from its own files, so none is lost."""
    ids = summary_ids(store, group) if ids is None else ids
    summaries = []
    for run_id, data in zip(ids, store.read_many([_key(group, each) for each in ids]), strict=True):
        try:
            summary = parse(Summary, json.loads(data or b""), _key(group, run_id))
        except (ValueError, DamagedError):
            summary = None
        if summary is None or summary.status != "complete":  # it may have been resumed since
            summary = _from_run(Run(store, group, run_id), summary)
        summaries.append(summary)
    return summaries


def combined_summaries(store: Store, name: str | None) -> Iterator[tuple[Summary, Run]]:
    """Yield a store's combined runs, or those of one campaign, with their summaries. They cost nothing."""
    runs = store.runs(GROUP)
    for run, data in zip(
        runs, store.read_many([f"{run.key}/data/{documents.RESULT}" for run in runs]), strict=True
    ):
        with contextlib.suppress(ValueError, DamagedError):  # as while it is being uploaded
            result = parse(CombinedResult, json.loads(data or b""), f"Run {run.id}")
            if name is None or file_name(name) == file_name(result.name):
                known = result.model_dump(include={"name", "created_at", "status", "summary"})
                yield Summary(run_id=run.id, spent_seconds=0, **known), run


def is_alive(run: Run, entries: Ledger) -> bool:
    """Whether a process here, or an attempt on another machine, may be working on the run."""
    running = bool(entries) and entries[-1].status == "running"
    return run.in_use() or (running and run.seconds_until_dead(entries[-1]) > 0)


def _from_run(run: Run, known: Summary | None) -> Summary:
    """Make a summary from a run's own files, unless the run is sealed and its summary is `known`."""
    try:
        if run.store.read(f"{run.key}/{SEAL}") is not None:
            if known:
                return known
            run.store.pull(run)
            return summarise(RunReader(run.folder), read_record(Result, run.data / documents.RESULT))
        info, entries = run.info(), run.ledger()
    except DamagedError as error:
        blank = Summary(
            run_id=run.id,
            name=run.group,
            created_at="",
            status="incomplete",
            summary=str(error),
            spent_seconds=0,
        )
        return known or blank
    status = run_status(entries, run.id, alive=is_alive(run, entries))
    return Summary(
        run_id=run.id,
        name=info.name,
        created_at=info.created_at,
        status=status,
        summary="under way" if status == "running" else "stopped before it was sealed",
        spent_seconds=spent(entries),
        follows=info.follows,
        labels=info.labels,
        inputs_sha256=inputs_digest(run.store.read_many([f"{run.key}/data/{name}" for name in INPUT_FILES])),
    )


def build_result_in_store(
    run: Run, contents: RunReader, *, refusal: Text | None = None, alive: bool = False
) -> Result:
    """Word the result, with the store's other runs of the campaign. One resumed late lists newer ones too."""
    plan = plan_in(contents.info.labels)
    # The other runs of a job are no earlier tries, but a lost one that this replaces is.
    lost = contents.info.labels.get(REPLACES_LABEL, "").split()
    of_job = {each.run_id for each in plan.runs}.difference(lost) if plan else ()
    ids = [each for each in summary_ids(run.store, run.group) if each != run.id and each not in of_job]
    digest, piloted = inputs_of(contents), contents.completed("pilot") is not None
    own = frozen_files(contents)

    def same_inputs(other: Summary) -> bool | None:
        """Whether another run had the same inputs, or None if a short pilot or schema 1 leaves that open."""
        alike = other.schema_version == contents.info.schema_version
        whole = other.schema_version == 1 or (piloted and (other.status == "complete" or other.measurements))
        if digest and other.inputs_sha256 and (other.inputs_sha256 == digest or (alike and whole)):
            return other.inputs_sha256 == digest
        sources = run.store.read(f"{run.group}/{other.run_id}/data/{documents.SOURCES}")
        return False if a_file_differs(own, sources) else None

    earlier = [
        EarlierRun(
            run_id=each.run_id,
            status=each.status,
            same_inputs=same_inputs(each),
            summary=each.summary,
            verdicts=dict(Counter(comparison.verdict for comparison in each.comparisons)),
            claims=[claim.status for claim in each.claims],
        )
        for each in read_summaries(run.store, run.group, ids[-_EARLIER_RUNS_LISTED:])
    ]
    return build_result(contents, earlier=earlier, earlier_total=len(ids), refusal=refusal, alive=alive)


def read_result(run: Run) -> Result:
    """Return the sealed result, or for a run that is not sealed, what its files show so far."""
    if not run.in_use():
        run.store.pull(run)
    if run.sealed:
        return read_record(Result, run.data / documents.RESULT)
    contents = RunReader(run.folder)
    return build_result_in_store(run, contents, alive=is_alive(run, contents.ledger))
