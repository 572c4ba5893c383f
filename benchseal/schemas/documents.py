"""The JSON files in a run's folder, apart from its ledger and its result."""

from typing import Any, Literal

from pydantic import Field

from benchseal.core.fairness import Check, Finding
from benchseal.core.plan import StoppingRule
from benchseal.core.study import Entrant, Study
from benchseal.messages import Text, stored_text
from benchseal.records import Caveat, Record, Scalar, Versioned
from benchseal.schemas.evidence import EvidenceReading
from benchseal.schemas.ledger import AttemptStatus
from benchseal.schemas.machine import DeviceState, Host
from benchseal.schemas.revision import Revision
from benchseal.schemas.suite_survey import SuiteSurvey

SCHEMA = 3  # of new runs. A run keeps the one that it was made with
INFO = "run.json"
LEDGER = "gpu-ledger.json"
CAMPAIGN = "campaign.json"
SOURCES = "source-manifest.json"
OBSERVED = "observed-inputs.json"
VARIABLES = "variables.json"
SELECTION = "selected-configs.json"
FROZEN = "frozen-manifest.json"
PILOT = "pilot/pilot.json"
VERDICTS = "verdicts.json"
RESULT = "result.json"
REPORT = "report.html"
EARLIER_SEALS = "earlier-seals"
ORIGINAL = "original"  # the records of the run that this one reproduces
STATUS = "phase-status.json"
SAMPLES = "samples.jsonl"
SEAL = "tagmanifest-sha256.txt"
OUTPUT = "output"  # beside data/, with the same folders for attempts
FIRST_SCHEMA_WITH_OUTPUT = 3
FIRST_SCHEMA_WITH_STUDY = 3  # and with verdicts.json
_IF_ANY = ("source", "revisions", "reproduces", "explain", "accept")


class RunRecord(Versioned):
    """A file of a run. All of them carry the run's schema."""

    schema_version: int = Field(default=SCHEMA, alias="schema", ge=1)


class NamesRevisions(RunRecord):
    """A base for the files that list each variant's git revision. With none, the key is left out."""

    revisions: dict[str, Revision] = {}
    """Each variant's git revision. Left out if there are none."""

    def document(self) -> dict[str, Any]:
        return {key: value for key, value in super().document().items() if value or key not in _IF_ANY}


class Origin(Record):
    """The run that a reproduction repeats, and what it took to run that here."""

    run_id: str
    seal_sha256: str
    moves: dict[str, str] = {}  # the paths in its campaign that became others
    variables: dict[str, str] = {}  # that it had from its environment
    inputs: list[str] = []  # its files that must be the same here. Programs and packages need not be
    packages: dict[str, str] = {}  # this machine's versions of its packages
    left_out: list[str] = []  # what its revisions have, and their checkouts here do not


class Source(Record):
    """Whose files a run measured, and where."""

    files: Literal["local", "bundle", "sent", "packed", "worker"]
    """`local`: those that it was started beside. `bundle`: a reproduced run's. `sent` by `--on`, `packed` by
    `pack`, or a `worker`'s own copy."""
    package_sha256: str | None = None
    """The hash of the campaign and the files that were sent or packed."""
    file_count: int | None = None
    """How many files that is."""
    commit: str | None = None
    """The commit that their sender had checked out."""
    left_out: list[str] = []
    """The files that were not sent."""
    pool: str | None = None
    """The work pool that it ran on."""
    worker: str | None = None
    """The worker's name."""
    waited_seconds: float = 0
    """The wait for a worker, which is not charged."""
    install_seconds: float = 0
    """The time to build the campaign's environment, which is not charged."""


class RunInfo(NamesRevisions):
    """run.json, written when the run is made. Files without a schema of their own inherit this one's."""

    run_id: str
    name: str
    created_at: str
    benchseal_version: str
    total_seconds: float
    campaign_file: str | None  # its name alone; None for `compare`
    overrides: dict[str, str] = {}
    follows: str | None = None
    invocation: str  # the command line that would repeat it
    explain: bool = False  # whether `--explain` adds its evidence to the campaign's file
    accept: list[Check] = []  # the checks that were accepted outside the campaign's file
    labels: dict[str, str] = {}  # from whatever started the run, such as a flow or a night
    reproduces: Origin | None = None
    source: Source | None = None

    @property
    def began_in_python(self) -> bool:
        """Whether it is a run of `benchseal.compare`."""
        return self.invocation.startswith("benchseal.compare(")

    @property
    def came_with_files(self) -> bool:
        """Whether it runs in a folder that was laid out for it alone, whose revisions have no history."""
        return bool(self.reproduces or (self.source and self.source.package_sha256))


class StoredCampaign(RunRecord):
    """campaign.json: the campaign with its defaults written out, and its secrets masked."""

    campaign: dict[str, Any]


class StoredStudy(RunRecord):
    """A run's study and the id of its rules. campaign.json has them too, in case it is never frozen."""

    rules: int  # a row of `core.rules.RULES`
    study: Study

    def document(self) -> dict[str, Any]:
        document = super().document()
        document["study"]["served"].sort()
        return document


class Frozen(NamesRevisions):
    """frozen-manifest.json: the plan. Publishing its hash before measuring shows that it came first."""

    run_id: str
    run_sha256: str
    source_manifest_sha256: str
    observed_inputs_sha256: str | None = None
    selected_configs_sha256: str
    campaign_sha256: str
    variables_sha256: str
    seed: str  # every trial's seed and place in its block derive from this
    blocks: list[int]  # for each case, the count or the ceiling in each replicate; empty for a harness
    stopping: StoppingRule | None = None
    claims: list[dict[str, Any]]  # the campaign's, with their placeholders filled in


class TriedConfig(Record):
    """One configuration that the pilot tried, and what became of it."""

    config: dict[str, Scalar]
    fate: Literal["selected", "tied", "slower", "failed", "untried"]
    trials: int
    # The selected one's median of the tuned metric, times this one's ratio to it in the same passes.
    value: float | None
    error: str | None = None


class Tuning(Record):
    """The pilot's choice among one variant's configurations."""

    variant: str
    case: dict[str, Scalar] | None  # None when one choice serves every case
    metric: str
    unit: str
    contenders: list[TriedConfig]  # best first


class Sizing(Record):
    """What a block of one case cost in the pilot, and the blocks that were planned for it."""

    case: dict[str, Scalar]
    pilot_blocks: int
    noise: float | None = None  # schema 1: the standard deviation of the noisiest log-ratio
    block_seconds: float
    wanted_blocks: int | None = None  # schema 1
    blocks: int  # the count, or the ceiling
    unfit_for_lockstep: str | None = None  # why, as far as the pilot looked


class Race(Record):
    """What the pilot of a ranking found out about the candidates."""

    entrants: list[Entrant]
    errors: dict[str, str]  # of the bad ones
    timeout: float | None = None  # the seconds that a finalist's trial may take

    @property
    def finalists(self) -> list[str]:
        """The variants that the replicates measure, the baseline among them."""
        return [each.name for each in self.entrants if each.fate == "finalist"]


class PilotReport(RunRecord):
    """pilot/pilot.json: what the pilot tried and planned."""

    comparisons: int = 0
    tuning: list[Tuning] = []
    sizing: list[Sizing] = []
    stopping: StoppingRule | None = None
    race: Race | None = None


class CommandRecord(Record):
    """One command of a phase. It has `returncode` if it ended by itself, and else `timeout_seconds`."""

    name: str
    command: list[str]
    required: bool = True
    returncode: int | None = None
    timeout_seconds: float | None = None
    seconds: float
    trials: int | None = None  # when the record sums up a variant's trials on one case; `command` is the last

    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class EvidenceResult(Record):
    """The outcome of one item of evidence."""

    name: str
    """Its name, with the matrix's values filled in."""
    required: bool
    """Whether its failure fails the phase."""
    status: Literal["passed", "clean", "recorded", "findings", "failed", "unavailable"]
    """One of the [statuses of evidence](evidence.md#statuses)."""
    detail: str = ""
    """What it found, in words."""
    seconds: float = 0
    """The time that it took."""
    reading: EvidenceReading | None = None
    """What was read from the tool's output."""
    files: list[str] = []
    """The files that it left, as paths from the attempt's folder."""


class PhaseStatus(RunRecord):
    """phase-status.json: how one attempt at a phase went, and on what machine."""

    run_id: str
    phase: str
    attempt: int
    attempt_id: str
    status: AttemptStatus
    elapsed_seconds: float | None = None
    limit_seconds: float
    commands: list[CommandRecord] = []
    error: str | None = None
    error_source: dict[str, Any] | None = None  # its `Message`, if the error has a code
    source_verified: bool = False
    started_at: str
    timer: str
    machine: dict[str, Host] = {}  # "before" and "after"
    devices: dict[str, DeviceState] = {}
    warnings: list[Caveat] = []
    evidence: list[EvidenceResult] = []
    fairness: list[Finding] = []
    unchanged: dict[str, list[str]] = {}  # each variant's changed files, if the pilot found none to measure
    check_failed: bool = False  # a harness gave a wrong answer
    setups_apart: bool = False  # the pilot saw one variant change a file that another reads
    cores: dict[str, int] = {}  # that the pilot gave each variant's Python code
    chosen_metric: str | None = None  # by the pilot, for a command that prints a benchmark format
    survey: SuiteSurvey | None = None  # the pilot's, of a suite
    skipped_rows: int | None = None  # rows of other kinds in a harness's sample files
    looks: list[float] = []  # when a replicate asked what to run next, in seconds from its start
    proxy: dict[str, Any] | None = None  # counter differences and rates over the phase

    @property
    def first_devices(self) -> DeviceState | None:
        """The earliest record of the GPUs. Without `gpu = true`, there is one only after the phase."""
        return self.devices.get("before") or self.devices.get("after")

    @property
    def error_text(self) -> Text | None:
        """The error in a form that can be worded for any surface, or else its stored sentence."""
        return self.error and stored_text(self.error, self.error_source)

    def document(self) -> dict[str, Any]:
        return {**super().document(), "commands": [command.document() for command in self.commands]}
