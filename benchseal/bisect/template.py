"""Build the campaign for each run of a bisection, from a command or a campaign file."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from benchseal.bisect.records import Question, RunRequest
from benchseal.config import from_commands
from benchseal.config.campaign import Campaign
from benchseal.config.explain import with_profile
from benchseal.config.loader import from_document, load
from benchseal.config.placeholders import escape_unknown
from benchseal.config.project import Project
from benchseal.config.tables import TIMED_METRICS
from benchseal.core.fairness import Check
from benchseal.core.study import BENCHMARK
from benchseal.errors import InputError, suggest
from benchseal.files import strict_json
from benchseal.messages import Message
from benchseal.records import Scalar
from benchseal.text import scalar

# The shares of what is left of the budget that one run's phases may take. All five come to the whole.
_PHASE_SHARES = {"pilot": 0.45, "freeze": 0.04, "measurement": 0.19, "evidence": 0.12}
_PER_RUN_KEYS = {"name", "baseline", "variants", "claims", "evidence", "budget"}
# Keys of [measure], and those that each displaces.
_CONFLICTING_KEYS = {
    "blocks": ("precision", "min_blocks", "max_blocks"),
    "precision": ("blocks", "soft_limit"),
    "min_blocks": ("blocks",),
    "max_blocks": ("blocks",),
}
_COMMAND_METRICS = (*TIMED_METRICS, "instructions")


def variant_name(commit: str) -> str:
    """Return the abbreviated commit id that names a commit's variant."""
    return commit[:12]


@dataclass(frozen=True)
class CampaignTemplate:
    """A campaign with one variant, from which each run gets a variant for each of its commits."""

    shared: Mapping[str, Any]  # the campaign's keys, except those that are set for each run
    variant: Mapping[str, Any]
    root: Path
    overrides: Mapping[str, str] = field(default_factory=dict)
    campaign_name: str | None = None  # these two are set if it comes from a campaign
    variant_name: str | None = None
    explain: bool = False  # profile a culprit and its parent

    @classmethod
    def from_arguments(
        cls,
        command: str | None,
        file: Path | None = None,
        *,
        variant: str | None = None,
        overrides: Mapping[str, str] | None = None,
        metric: str | None = None,
        build: str | None = None,
        hooks: Mapping[str, Sequence[str]] | None = None,
        cases: Mapping[str, list[Scalar]] | None = None,
        inputs: Sequence[str] = (),
        top_level: Mapping[str, object] | None = None,
        explain: bool = False,
    ) -> Self:
        """Make a template from a campaign file, or from a command as `compare` would measure it here."""
        hooks = {hook: given for hook, given in (hooks or {}).items() if given}
        if file and not command:
            if build or hooks or cases or inputs or top_level:
                raise InputError(
                    "A campaign has its own build, hooks, cases, inputs and shell. Set those in its file."
                )
            return replace(cls.from_campaign(file, overrides or {}, variant), explain=explain)
        if file or not command:
            raise InputError(Message("nothing-to-bisect"))
        if variant or overrides:
            raise InputError("Only a campaign has variants and vars. Leave those out, or give its file.")
        if metric not in (None, *_COMMAND_METRICS):
            raise InputError(f"A command has no metric {metric!r}; {suggest(metric or '', _COMMAND_METRICS)}")
        document = from_commands.campaign_document(
            [command],
            names=(),
            cases=dict(cases or {}),
            hooks=dict(hooks),
            claim={},
            measure={},
            revs=("good", "bad"),
            builds=[build] if build else [],
        )
        document["inputs"] = [escape_unknown(each, {"here"}) for each in inputs]
        if metric:
            document["metrics"] = {metric: {"count": metric} if metric == "instructions" else {}}
        document |= top_level or {}
        shared = {key: value for key, value in document.items() if key not in _PER_RUN_KEYS}
        return cls(shared, document["variants"]["good"], Path.cwd(), explain=explain)

    @classmethod
    def from_campaign(cls, file: Path, overrides: Mapping[str, str], variant: str | None = None) -> Self:
        """Make a template from one variant of a campaign file."""
        return cls.from_project(load(file, overrides, look=False), overrides, variant)

    @classmethod
    def from_project(cls, project: Project, overrides: Mapping[str, str], variant: str | None = None) -> Self:
        """Make a template from one variant of a campaign."""
        name = _choose_variant(project.campaign, variant)
        document = project.campaign.model_dump(exclude_unset=True)
        shared = {key: value for key, value in document.items() if key not in _PER_RUN_KEYS}
        return cls(shared, document["variants"][name], project.root, overrides, project.campaign.name, name)

    @property
    def is_suite(self) -> bool:
        """Whether it is a suite, of which a run compares only two commits."""
        return bool(self.shared.get("suite"))

    @property
    def measure(self) -> dict[str, Any]:
        """A copy of the [measure] table."""
        return dict(self.shared.get("measure", {}))

    def with_measure(self, **keys: object) -> Self:
        """Return a copy with these keys of [measure] set. Keys that are None are ignored."""
        given, measure = {key: value for key, value in keys.items() if value is not None}, self.measure
        for key in given:
            for conflicting in _CONFLICTING_KEYS.get(key, ()):
                measure.pop(conflicting, None)
        return replace(self, shared={**self.shared, "measure": measure | given})

    def accepting(self, checks: Sequence[Check]) -> Self:
        """Return a copy that accepts the failure of these fairness checks too."""
        accept = list(dict.fromkeys([*self.shared.get("accept", ()), *checks]))
        return replace(self, shared={**self.shared, "accept": accept})

    def bisection_name(self, ends: RunRequest) -> str:
        """Validate the template, and return the name that its runs are stored under.

        Two bisections have the same name exactly when one could go on from the other.
        """
        project = self.project("bisect", ends, 1000)
        if self.explain:  # what cannot be profiled is refused before the search, and not after it
            self.project("bisect", ends.model_copy(update={"role": "confirmation"}), 1000)
        metrics = project.campaign.scales()
        if (metric := ends.question.metric) and metric not in metrics:
            raise InputError(f"The campaign has no metric {metric!r}; {suggest(metric, metrics)}")
        identity = strict_json([project.masked_campaign(), ends.question.document()]) + ascii(self.root)
        return f"bisect-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"

    def project(self, name: str, request: RunRequest, seconds: float) -> Project:
        """Return an ordinary campaign with a variant for each commit, which takes at most `seconds`."""
        template = self.with_measure(**request.measure)
        if "blocks" not in template.measure and not {"precision", "soft_limit"} & template.measure.keys():
            template = template.with_measure(soft_limit=from_commands.SOFT_LIMIT)
        if self.is_suite:  # whose gates would otherwise get minutes, though nobody reads them here
            template = template.with_measure(claim_limit=template.measure.get("soft_limit"))
        document = {
            **_narrow_to_question(template.shared, request.question, self.variant),
            "name": name,
            "variants": {variant_name(each): {**self.variant, "rev": each} for each in request.commits},
            "budget": {"total": seconds} | {phase: share * seconds for phase, share in _PHASE_SHARES.items()},
        }
        asked = request.question.case.get(BENCHMARK)
        if self.is_suite and (names := [str(asked)] if asked else request.benchmarks):
            document["suite"] = {**document["suite"], "k": f"^(?:{'|'.join(map(re.escape, names))})$"}
        if self.explain and request.role == "confirmation":
            document = with_profile(document)
        # Over many commits the answer is bound to change, so that is reported and stops nothing.
        return from_document(document, self.root, None, self.overrides).accepting(["answer"])


def _choose_variant(campaign: Campaign, name: str | None) -> str:
    """Return the variant to bisect.

    Unless one is named, it is the only one, the one that all are at some revision, or the only challenger.
    """
    variants = campaign.variants
    if not variants:
        raise InputError(
            "A [harness] runs its own trials, so its commits cannot be measured side by side. "
            "Give a command, or a campaign with [variants]."
        )
    if name is not None and name not in variants:
        raise InputError(f"The campaign has no variant {name!r}; {suggest(name, variants)}")
    others = [each for each in variants if each != campaign.baseline_name] or list(variants)
    if name or len({variants[each].model_dump_json(exclude={"rev"}) for each in others}) == 1:
        return name or others[-1]
    raise InputError(Message("several-variants", variants=", ".join(variants)))


def _narrow_to_question(
    shared: Mapping[str, Any], question: Question, variant: Mapping[str, Any]
) -> dict[str, Any]:
    """Reduce the campaign to the question's case and metric.

    A tuning keeps the cases and metrics that decide it, and a load keeps its metrics.
    """
    narrowed, tuned = dict(shared), any(len(values) > 1 for values in variant.get("tune", {}).values())
    if not (tuned and (variant.get("tune_scope") or shared.get("tune_scope")) == "campaign"):
        narrowed["cases"] = {
            key: [each for each in values if scalar(each) == scalar(question.case.get(key, each))] or values
            for key, values in shared.get("cases", {}).items()
        }
    if question.metric in shared.get("metrics", {}) and not (tuned or shared.get("load")):
        narrowed["metrics"] = {question.metric: shared["metrics"][question.metric]}
    return narrowed
