"""The commands of one variant, in one configuration, on one case."""

import math
from collections.abc import Mapping

from benchseal.attempt.trial_logs import OUTPUT_LIMIT, TrialLogs
from benchseal.config.placeholders import Scope, names_in
from benchseal.config.project import HOOKS, Project
from benchseal.core.trials import Trial
from benchseal.process import Command, Outcome
from benchseal.records import Scalar
from benchseal.text import label


def trial_name(variant: str, values: Mapping[str, Scalar]) -> str:
    """Return a name for people, such as "new (size=10)"."""
    return variant + (f" ({label(values)})" if values else "")


def describe_failure(trial: Trial) -> str:
    """Return a sentence that names a failed trial and its error."""
    return f"{trial_name(trial.variant, {**trial.case, **trial.config})} failed: {trial.error}"


class VariantCommands:
    """Builds the command and hooks of one variant, configuration and case, and tallies their runs."""

    def __init__(
        self,
        project: Project,
        variant: str,
        case: dict[str, Scalar],
        config: Mapping[str, Scalar],
        scope: Scope,
        logs: TrialLogs,
    ) -> None:
        campaign, own = project.campaign, project.campaign.variants[variant]
        self._project, self._logs = project, logs
        self.variant, self.case, self.config = variant, case, dict(config)
        self.name, self.scope, self.cache = trial_name(variant, {**case, **config}), scope, own.cache
        self.templates = ({"command": own.command} if own.command else {}) | {
            hook: given for hook in HOOKS if (given := campaign.setting(variant, hook))
        }
        metrics = campaign.metric_table()
        texts = [
            *self.templates.values(),
            campaign.setting(variant, "cwd"),
            *(campaign.setting(variant, key) for key in ("keep", "stdin", "output")),
            campaign.measure.same_output,
            *(each.file for each in metrics.values()),
        ]
        texts += [list(settings.env.values()) for settings in project.settings_of(variant)]
        # The placeholders in use that differ from trial to trial.
        self.changing = {each for text in texts for each in names_in(text)} & {"out", "seed", "port"}
        self.changing |= {"out"} if campaign.setting(variant, "keep") else set()
        printed = [metric for key, metric in metrics.items() if not metric.is_timed(key)]
        self.logs_stdout = campaign.measure.stdout in ("keep", "show") or any(
            not (each.file or each.count) for each in printed
        )
        self._keeps_stdout = self.logs_stdout or campaign.measure.same_output is True
        self.output: str | None = campaign.setting(variant, "output")
        # Every trial is the same command, with nothing to do before or after it.
        extras = (self.changing, printed, own.cache, own.service, campaign.measure.same_output, self.output)
        self.bare = len(self.templates) == 1 and not any(extras)
        self._commands: dict[str, Command] = {}
        self.trials, self.seconds, self.quickest = 0, 0.0, math.inf
        self.least_cpu = math.inf  # of its trials, in seconds
        self.longest: dict[str, float] = {}  # by role
        self.last: tuple[Command, Outcome, float] | None = None  # with the seconds that it was allowed

    def ran(self, command: Command, outcome: Outcome, allowed: float) -> None:
        """Remember the last run of the command, for the phase's list of commands."""
        self.last = (command, outcome, allowed)

    def recorded(self, trial: Trial) -> None:
        """Count a trial once it is stored. An interrupt in its check loses a trial whose command has run."""
        if trial.wall is not None:
            self.trials += 1
            self.seconds += trial.wall
            self.quickest = min(self.quickest, trial.wall)
            self.least_cpu = min(self.least_cpu, (trial.user or 0) + (trial.system or 0))

    def command(self, role: str, scope: Scope) -> Command:
        """Return the command or hook `role`.

        It is built once, unless its placeholders change between trials.
        """
        if self.changing or role not in self._commands:
            stdout = self._logs.stdout if self._keeps_stdout or role != "command" else self._logs.pipe
            if self.output and role == "command":
                stdout = self._project.root / scope.expand(self.output)
            self._commands[role] = self._project.command(
                role,
                self.templates[role],
                self.variant,
                scope,
                stdout=stdout,
                stderr=self._logs.stderr,
                output_limit=OUTPUT_LIMIT,
                allowed=self._project.campaign.measure.allowed_exit_codes if role == "command" else (),
            )
        return self._commands[role]
