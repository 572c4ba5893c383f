"""A run together with the campaign that it executes on this machine."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from benchseal import __version__
from benchseal.attempt.observer import Observer
from benchseal.config import shell
from benchseal.config.campaign import Campaign
from benchseal.config.defaults import with_stored_defaults
from benchseal.config.loader import from_document, load
from benchseal.config.project import Project
from benchseal.config.selection import study_of
from benchseal.config.shards import as_shard
from benchseal.core.rules import CURRENT_RULES
from benchseal.errors import InputError
from benchseal.files import read_json, strict_json, write_atomic, write_json
from benchseal.machine.lock import machine_lock
from benchseal.masking import MASK
from benchseal.messages import Message
from benchseal.records import now
from benchseal.schemas import documents, ledger
from benchseal.schemas.ledger import BusyError, Entry, RefusedError
from benchseal.schemas.revision import Revision
from benchseal.store.folder import Store
from benchseal.store.reader import RunReader
from benchseal.store.run import Run, new_run_id
from benchseal.text import duration, file_name

if TYPE_CHECKING:
    from benchseal.reproduce.original_plan import OriginalRecords

_HOME = "campaign-path.json"


def hold_machine(name: str, observer: Observer) -> contextlib.AbstractContextManager[None]:
    """Wait until nothing else measures on this machine, and keep others off it. They are told `name`."""

    def announce(holder: str) -> None:
        observer.queued(f"Waiting for {holder}, which is measuring on this machine. Waiting is not charged.")

    return machine_lock(name, announce, observer.pulse)


@dataclasses.dataclass
class Job:
    """A run with its project on this machine, which is what the driver's functions work on."""

    run: Run
    project: Project
    observer: Observer = dataclasses.field(default_factory=Observer)
    signing_key: Path | None = None
    failure: BaseException | None = None  # what stopped `drive`, for callers that act on its type
    _held: set[str] = dataclasses.field(default_factory=set)

    @contextlib.contextmanager
    def hold(self, *, machine: bool) -> Iterator[None]:
        """Keep other processes off the run, and with `machine` other runs off the machine. Nests."""
        with contextlib.ExitStack() as stack:
            if "run" not in self._held:
                stack.enter_context(self.run.lock())
                self._mark(stack, "run")
            if machine and "machine" not in self._held:
                stack.enter_context(hold_machine(f"run {self.run.id} of {self.run.group}", self.observer))
                self._mark(stack, "machine")
            yield

    def require_current_rules(self, stored: RunReader) -> None:
        """Refuse to measure in a run of an earlier schema or of earlier rules, and say how to go on."""
        info = stored.info
        if info.schema_version < documents.SCHEMA or stored.stored_study.rules != CURRENT_RULES:
            raise RefusedError(
                Message(
                    "earlier-rules",
                    run_id=self.run.id,
                    version=info.benchseal_version,
                    command=_command_to_go_on(self, info),
                )
            )

    def keep_defaults(self, stored: Campaign) -> None:
        """Fill in what the campaign leaves out from the stored run, so that a new default changes no run."""
        campaign = self.project.campaign
        if (kept := with_stored_defaults(campaign, stored)).whole() != campaign.whole():
            self.project = dataclasses.replace(self.project, campaign=kept)

    def _mark(self, stack: contextlib.ExitStack, lock: str) -> None:
        self._held.add(lock)
        stack.callback(self._held.discard, lock)


def _command_to_go_on(job: Job, info: documents.RunInfo) -> str:
    """Return the command that follows a run of a campaign file, or that repeats any other run."""
    file, run = job.project.file, job.run
    if file is None or info.came_with_files:
        return info.invocation
    store = run.location[: -len(run.key) - 1]
    is_default = Path(store) == Path(".benchseal").resolve() and not os.environ.get("BENCHSEAL_STORE")
    flags = [*_run_flags(job.project), "--follows", run.id, *([] if is_default else ["--store", store])]
    return shell.display(["benchseal", "run", _relative(file, Path.cwd()), *flags])


def invocation_of(project: Project) -> str:
    """Return the `benchseal run` line that would start this campaign."""
    return shell.display(
        ["benchseal", "run", project.file.name if project.file else "", *_run_flags(project)]
    )


def _run_flags(project: Project) -> list[str]:
    settings = project.masker.variables(project.overrides).items()
    flags = [word for name, value in settings for word in ("--set", f"{name}={value}")]
    flags += [word for check in project.accepted_outside for word in ("--accept", check)]
    flags += ["--shard", project.campaign.shard] if project.campaign.shard else []
    return flags + ["--explain"] * project.campaign.explains


def store_campaign(job: Job, info: documents.RunInfo) -> None:
    """Store the campaign, its overrides and its revisions in the run.

    Nothing is frozen until the pilot completes, so a retried pilot takes the campaign as it now is.
    """
    project, data = job.project, job.run.data
    overrides = project.masker.variables(project.overrides)
    write_atomic(data / documents.CAMPAIGN, _stored_campaign(project, info.schema_version))
    revisions = {name: each.revision for name, each in project.checkouts.items()}
    accept = list(project.accepted_outside)
    if (overrides, revisions, accept) != (info.overrides, info.revisions, info.accept):
        invocation = info.invocation if overrides == info.overrides else invocation_of(project)
        changed = info.model_copy(
            update={
                "overrides": overrides,
                "invocation": invocation,
                "revisions": revisions,
                "accept": accept,
            }
        )
        write_json(data / documents.INFO, changed.document())


def _stored_campaign(project: Project, schema: int) -> bytes:
    """Return campaign.json. Its study serves until the freeze has one with the pilot's choices."""
    campaign = project.masked_campaign()
    study = study_of(Campaign.model_validate(campaign), None)
    stored = documents.StoredStudy(schema=schema, rules=CURRENT_RULES, study=study).document()
    return strict_json({"schema": schema, "campaign": campaign} | stored).encode() + b"\n"


def create(
    project: Project,
    store: Store,
    *,
    follows: Run | None = None,
    invocation: str | None = None,
    labels: Mapping[str, str] | None = None,
    revisions: Mapping[str, Revision] | None = None,
    original: "OriginalRecords | None" = None,
    source: documents.Source | None = None,
    run_id: str | None = None,
) -> Run:
    """Make a run that has attempted nothing yet."""
    campaign = project.campaign
    run = Run(store, file_name(campaign.name), run_id or new_run_id())
    info = documents.RunInfo(
        run_id=run.id,
        name=campaign.name,
        created_at=now(),
        benchseal_version=__version__,
        total_seconds=campaign.budget.total,
        campaign_file=project.file.name if project.file else None,
        overrides=project.masker.variables(project.overrides),
        follows=follows.id if follows else None,
        invocation=project.masker.text(invocation or invocation_of(project)),
        explain=campaign.explains,
        accept=list(project.accepted_outside),
        labels=dict(labels or {}),
        revisions=dict(revisions or {}),
        reproduces=original.origin if original else None,
        source=source,
    )
    with follows.lock() if follows else contextlib.nullcontext():
        entries = _inherit(follows, run, project) if follows else []
        home = {"root": str(project.root), "from_store": _relative(project.root, store.root)}
        run.remember(_HOME, home)
        files = {
            documents.INFO: strict_json(info.document()).encode() + b"\n",
            documents.CAMPAIGN: _stored_campaign(project, info.schema_version),
            documents.LEDGER: ledger.encode(entries),
            **(original.files if original else {}),
        }
        store.create(run, files)
    return run


def own_source(*, is_reproduction: bool) -> documents.Source:
    """Return the source of a run that nobody sent. Under any deployment, the files are the worker's."""
    if is_reproduction:
        return documents.Source(files="bundle")
    if "PREFECT__FLOW_RUN_ID" in os.environ:
        return documents.Source(files="worker", worker=os.environ.get("PREFECT__WORKER_NAME"))
    return documents.Source(files="local")


def _relative(path: Path, start: Path) -> str:
    try:
        return os.path.relpath(path, start)
    except ValueError:  # another drive
        return str(path)


def _inherit(earlier: Run, run: Run, project: Project) -> list[Entry]:
    """Make `run` the follower of `earlier`, and return a copy of that one's ledger.

    There is one follower only, or two runs could each spend what is left.
    """
    _require_in_place(earlier)
    entries = earlier.ledger()
    if entries and entries[-1].status == "running":
        require_dead(earlier, entries[-1])
        entries = ledger.give_up(entries, entries[-1].attempt_id)
    ledger.require_room(
        entries, "pilot", project.campaign.limit("pilot"), project.campaign.budget.total, None
    )
    if (follower := earlier.set_follower(run.id)) != run.id:
        raise RefusedError(f"Run {earlier.id} is already followed by {follower}. Follow that one instead.")
    return entries


def _require_in_place(run: Run) -> documents.RunInfo:
    """Return a run's info, and refuse a renamed copy, since going on with it would spend the budget twice."""
    if (info := run.info()).run_id != run.id:
        raise InputError(f"{run.location} is a copy of run {info.run_id}. Give the run in its store.")
    return info


def require_dead(run: Run, entry: Entry) -> None:
    """Raise BusyError if an attempt may still be running on another machine.

    The caller holds the run's lock, so none is running on this one.
    """
    if wait := run.seconds_until_dead(entry):
        raise BusyError(
            f"{entry.phase} of run {run.id} was started on another machine, and may be alive until its limit "
            f"has passed. Try again in {duration(wait)}."
        )


def project_of(run: Run, file: Path | None = None, overrides: Mapping[str, str] | None = None) -> Project:
    """Load an existing run's campaign on this machine: `file`, or else the one that it was started from."""
    info = _require_in_place(run)
    settings = {**info.overrides, **(overrides or {})}
    if hidden := [name for name, value in settings.items() if MASK in value]:
        raise InputError(Message("secret-not-stored", name=hidden[0]))
    home = read_json(run.state / _HOME) if (run.state / _HOME).exists() else {}
    roots = [Path(home["root"]), run.store.root / home["from_store"]] if home else []
    if info.campaign_file is None or info.came_with_files:  # then the file may name the sender's paths
        run.store.pull(run)
        stored = RunReader(run.folder).campaign
        if MASK in stored.model_dump_json():
            raise InputError("This comparison's commands held a secret, which was not stored. Run it afresh.")
        root = next((each for each in roots if each.is_dir()), Path.cwd())
        document = stored.model_dump(exclude_unset=True)
        document["accept"] = [each for each in stored.accept if each not in info.accept]
        file = root / info.campaign_file if info.campaign_file else None
        project = from_document(document, root, file, {}, look=False).accepting(info.accept)
        return dataclasses.replace(project, overrides=info.overrides) if file else project
    candidates = [file] if file else [root / info.campaign_file for root in (*roots, Path())]
    if (found := next((path for path in candidates if path.exists()), None)) is None:
        raise InputError(Message("campaign-file-missing", run_id=run.id, file=candidates[0]))
    project = load(found, settings, look=False, explain=info.explain)
    if project.campaign.name != info.name:
        raise InputError(
            Message("other-campaign", file=found, found=project.campaign.name, expected=info.name)
        )
    stored_campaign = json.loads(run.store.read(f"{run.key}/data/{documents.CAMPAIGN}") or "{}")
    return as_shard(project.accepting(info.accept), stored_campaign.get("campaign", {}).get("shard"))
