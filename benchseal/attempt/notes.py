"""What an attempt finds out beside its samples. It all ends up in the phase's status."""

from dataclasses import dataclass, field, replace
from typing import Any

from benchseal.attempt.observer import Observer
from benchseal.core.fairness import Finding
from benchseal.masking import Masker
from benchseal.messages import Message
from benchseal.records import Caveat
from benchseal.schemas.documents import EvidenceResult
from benchseal.schemas.machine import DeviceState, Host
from benchseal.schemas.suite_survey import SuiteSurvey


@dataclass
class Notes:
    """The warnings and other fields of a phase's status, gathered so that a failed attempt keeps them too."""

    _masker: Masker
    _observer: Observer
    _has_campaign_file: bool = False
    _in_python: bool = False
    warnings: list[Caveat] = field(default_factory=list)
    evidence: list[EvidenceResult] = field(default_factory=list)
    fairness: list[Finding] = field(default_factory=list)
    unchanged: dict[str, list[str]] = field(default_factory=dict)
    machine: dict[str, Host] = field(default_factory=dict)
    devices: dict[str, DeviceState] = field(default_factory=dict)
    proxy: dict[str, Any] | None = None
    check_failed: bool = False
    setups_apart: bool = False
    cores: dict[str, int] = field(default_factory=dict)
    chosen_metric: str | None = None
    survey: SuiteSurvey | None = None
    skipped_rows: int | None = None
    looks: list[float] = field(default_factory=list)

    def warn(self, message: Message) -> None:
        """Record a warning. The first of each code is also shown at once; the result has them all."""
        message = message.masked(self._masker.output).for_run(
            in_file=self._has_campaign_file, in_python=self._in_python
        )
        caveat = Caveat.of(message)
        if all(each.message != caveat.message for each in self.warnings):
            first = all(each.code != caveat.code for each in self.warnings)
            self.warnings.append(caveat)
            if first:
                self._observer.show(message, is_warning=True)

    def report(self, finding: Finding) -> None:
        """Record what a fairness check found, with the secrets in its details masked."""
        details = {
            key: self._masker.output(value) if isinstance(value, str) else value
            for key, value in finding.details.items()
        }
        if (masked := replace(finding, details=details)) not in self.fairness:
            self.fairness.append(masked)

    def status_fields(self) -> dict[str, Any]:
        """Return the notes as fields of `PhaseStatus`."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}
