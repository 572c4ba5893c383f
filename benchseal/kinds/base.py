"""What a kind of trial gives the rest of benchseal. Other code calls this, and does not ask which it has."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from benchseal.core.fairness import Finding

if TYPE_CHECKING:
    from markupsafe import Markup

    from benchseal.attempt.context import PhaseContext
    from benchseal.config.campaign import Campaign
    from benchseal.config.placeholders import Scope
    from benchseal.config.project import CommandUse, Project
    from benchseal.config.shell import Template
    from benchseal.config.tables import Scale
    from benchseal.core.judgement import Reason
    from benchseal.core.study import Study
    from benchseal.kinds.executor import Config, Executor
    from benchseal.kinds.registry import KindKeys
    from benchseal.masking import Masker
    from benchseal.messages import Message
    from benchseal.process import Command
    from benchseal.schemas.result import Result
    from benchseal.schemas.suite_survey import SuiteSurvey
    from benchseal.store.reader import RunReader

OpenContext = Callable[[], AbstractContextManager["PhaseContext"]]  # of a pilot that is thrown away


class Standalone(NamedTuple):
    """A command that does a variant's work by itself, for a profiler to run."""

    command: Command
    calls: int = 1  # how many times it does the work
    python: bool = False  # it is known to be Python
    untimed: tuple[str, ...] = ()  # the beginnings of frames under which nothing was measured


class Section(NamedTuple):
    """A section of the HTML report. One with an empty body is left out."""

    id: str
    title: str
    body: Markup


class Kind(ABC):
    """One way to take trials. A subclass needs `metrics` and `open_executor`; the rest have defaults.

    Loading any campaign of the kind imports the subclass's module, so its methods import what is heavy.
    """

    runs_commands: ClassVar[bool] = False  # a trial is the variant's `command`, with setup, stdin and output
    supports_lockstep: ClassVar[bool] = False
    supports_layouts: ClassVar[bool] = False
    orders_own_trials: ClassVar[bool] = False  # the user's program names the variants and runs them all
    finds_own_cases: ClassVar[bool] = False  # in its `survey`, once it has built the checkouts itself
    evidence_needs_command: ClassVar[bool] = True  # otherwise `evidence_command` gives one
    own_folders: ClassVar[Sequence[Path]] = ()  # of benchseal's code that trials run, which is not frozen

    def __init__(self, name: str, keys: KindKeys) -> None:
        self.name, self.keys = name, keys

    # The campaign

    def completed(self, campaign: Campaign, root: Path) -> Campaign:
        """Return the campaign with what it leaves to be found in its folder filled in. Raises InputError."""
        return campaign

    @abstractmethod
    def metrics(self, campaign: Campaign) -> Mapping[str, Scale]:
        """Return the metrics that each successful trial has, the one that is tuned on first."""

    def validate(self, project: Project) -> Iterable[str]:
        """List what is wrong with a campaign of this kind, each as `key: problem; next step`."""
        return ()

    def misplaced_keys(self, campaign: Campaign) -> Iterable[str]:
        """List the problems of a campaign that is of another kind, but sets keys of this one."""
        if getattr(campaign, self.name, None):
            yield f"{self.name}: a [{campaign.kind.name}] runs its own trials; keep one of the two"
            return
        for name, variant in campaign.variants.items():
            for key in self.keys.variant.model_fields if self.keys.variant else ():
                if getattr(variant, key):
                    yield (
                        f"variants.{name}.{key}: this is for a [{self.name}]; add that table, or "
                        "remove the key"
                    )

    def case_keys(self, campaign: Campaign) -> Sequence[str]:
        """Return the keys by which a claim may choose cases."""
        return [*campaign.cases, "benchmark"]

    def commands(self, campaign: Campaign) -> Iterable[CommandUse]:
        """List the commands that this kind's keys give. Their programs are looked for and frozen."""
        return ()

    def builds(self, project: Project) -> Iterable[CommandUse]:
        """List the commands with which this kind builds each checkout, after the campaign's own."""
        return ()

    def study(self, campaign: Campaign, study: Study) -> Study:
        """Return the study that the common keys give, with this kind's changes."""
        return study

    def frozen_study(self, study: Study, run: RunReader) -> Study:
        """Return the study to freeze, with what this kind takes from the records of the pilot."""
        return study

    # Secrets

    def texts_with_secrets(self, campaign: Campaign) -> Iterable[Template]:
        """List the code and addresses, beside `commands`, in which to look for passwords and tokens."""
        return ()

    def secret_variables(self, campaign: Campaign) -> Iterable[str]:
        """Name the environment variables that hold secrets, whatever they are called."""
        return ()

    def masked(self, key: str, value: Any, masker: Masker) -> Any:
        """Return one of this kind's tables, or keys of a variant, as it is stored."""
        return masker.document(value)

    # Before a run

    def input_files(self, project: Project) -> Iterable[Path]:
        """List the files to freeze that benchseal itself reads for the trials, where no trace sees them."""
        return ()

    def local_problems(self, project: Project, *, before_build: bool) -> Iterable[str]:
        """List the files and variables that this machine lacks. A build may yet make files."""
        return ()

    def missing_tools(self, campaign: Campaign) -> Iterable[str]:
        """Name the programs that the trials need and that are not installed."""
        return ()

    def dry_run(self, project: Project) -> Iterable[tuple[str, Sequence[str]]]:
        """List what `--dry-run` shows beside the campaign's commands, each as a name and its words."""
        return ()

    def preflight(self, project: Project, open_context: OpenContext) -> None:  # noqa: B027 (it is optional)
        """Try the campaign before a run exists, and raise InputError for a mistake in it."""

    # The phases

    def survey(self, context: PhaseContext) -> SuiteSurvey | None:
        """Find the cases in the built checkouts, as the pilot's first step. Its result is sealed."""
        return None

    def with_survey(self, campaign: Campaign, survey: SuiteSurvey) -> Campaign:
        """Return the campaign with the cases and the claims that follow from the survey."""
        return campaign

    @abstractmethod
    def open_executor(self, context: PhaseContext) -> Executor:
        """Return what takes the trials of one attempt at the pilot or a replicate. The caller closes it."""

    def usual_findings(self, campaign: Campaign, variant: str) -> Iterable[Finding]:
        """Return a variant's `answer` and `timing` rows for a run in which nothing more is found."""
        return [Finding(check, variant, "unchecked", "no-evidence") for check in ("answer", "timing")]

    def standalone(
        self, context: PhaseContext, variant: str, case: Config, config: Config, scope: Scope
    ) -> Standalone | None:
        """Return a variant's work as a command to profile, or None. `scope` has {seed} and {out}."""
        return None

    def evidence_command(self, project: Project, variant: str, row: Config, scope: Scope) -> Command | None:
        """Return the command of evidence that names a variant and gives no command, or None."""
        return None

    # The result

    def result_warnings(self, run: RunReader) -> Iterable[Message]:
        """List the warnings that this kind adds to a run's result."""
        return ()

    def outputs_differ(self, campaign: Campaign, why: Reason) -> str | None:
        """Word the reason that variants' answers differ, or return None for the usual words."""
        return None

    def report_settings(self, campaign: Campaign, variant: str | None) -> Iterable[tuple[str, object]]:
        """List the keys and values to show under "What was compared". A list is shown as a command."""
        for key in self.keys.variant.model_fields if variant and self.keys.variant else ():
            yield key, getattr(campaign.variants[variant or ""], key)
        for table in self.keys.tables:
            yield from ((f"{table}.{key}", value) for key, value in getattr(campaign, table) or ())

    def report_sections(self, run: RunReader, result: Result) -> Iterable[Section]:
        """List this kind's own sections of the HTML report."""
        return ()
