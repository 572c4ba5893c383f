"""Running the checks that compare the pilot's trace with the revisions' difference."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from benchseal.config.campaign import Campaign
from benchseal.config.project import Project
from benchseal.core.fairness import Finding
from benchseal.core.study import Study, config_of
from benchseal.errors import InputError
from benchseal.fairness.code import CodeCheck
from benchseal.fairness.inputs import check_inputs
from benchseal.fairness.unchanged import runs_identical_bytes
from benchseal.fairness.usage import Pair, Usage
from benchseal.freeze.trace import Trace
from benchseal.revisions.git import Repository
from benchseal.schemas.revision import Revision


class RevisionFindings(NamedTuple):
    """What the `code` and `input` checks found."""

    findings: list[Finding]
    unchanged: dict[str, list[str]]  # each variant's changed files, if no variant needs to be measured


def require_different_revisions(campaign: Campaign, revisions: Mapping[str, Revision]) -> None:
    """Raise InputError for a claim on a variant that is the baseline under another name."""
    for variant in _same_as_baseline(campaign, revisions):
        if any(claim.variant == variant for claim in campaign.claims):
            raise InputError(
                f"{variant} and {campaign.baseline_name} are both {revisions[variant].describe(12)}, so the "
                "claim would compare nothing. Name two revisions that differ; only WORKTREE has uncommitted "
                "changes. To test the machine, leave the claim out."
            )


def check_revisions(project: Project, trace: Trace, study: Study, selection: Any) -> RevisionFindings:
    """Check each variant's code and inputs against the baseline's."""
    campaign, baseline = project.campaign, study.baseline
    usages = {name: Usage(name, each, trace) for name, each in project.checkouts.items()}
    others = [each for each in study.variants if each != baseline] or list(usages)
    repository = str(Repository.around(project.root).top) if usages else ""
    same = set(_same_as_baseline(campaign, {name: each.checkout.revision for name, each in usages.items()}))
    findings, unchanged = [], {}
    for variant in others:
        pair = Pair(variant, [usages[each] for each in dict.fromkeys((baseline, variant)) if each in usages])
        runs_commands = variant in campaign.variants and campaign.variants[variant].command is not None
        if not pair.sides:
            findings.append(Finding("code", variant, "unchecked", "no-revisions"))
            findings.append(Finding("input", variant, "unchecked", "no-revisions"))
        elif variant in same:
            findings.append(_same_revision(study, variant, pair.sides[0].checkout.revision))
            findings.append(check_inputs(pair, runs_commands=runs_commands))
        else:
            found = [
                CodeCheck(project, repository, pair, list(usages.values())).finding(),
                check_inputs(pair, runs_commands=runs_commands),
            ]
            findings += found
            is_fair = all(each.status == "passed" for each in found)
            if is_fair and _is_plain_gate(campaign, study, selection, variant) and runs_identical_bytes(pair):
                unchanged[variant] = sorted(pair.changed)
    return RevisionFindings(findings, unchanged if len(unchanged) == len(others) else {})


def _same_revision(study: Study, variant: str, revision: Revision) -> Finding:
    """Return the finding on a variant that is the baseline again, which is of use only without a claim."""
    is_claimed = any(claim.variant == variant for claim in study.claims)
    details = {"revision": revision.describe(12)}
    if is_claimed:
        return Finding("code", variant, "failed", "same-revision-claimed", details=dict(details))
    return Finding("code", variant, "unchecked", "same-revision", details=dict(details))


def _differs_only_in_revision(campaign: Campaign, variant: str) -> bool:
    """Whether a variant has the baseline's command, environment, CPUs and all else."""
    baseline = campaign.variants[campaign.baseline_name]
    return baseline == campaign.variants[variant].model_copy(update={"rev": baseline.rev})


def _same_as_baseline(campaign: Campaign, revisions: Mapping[str, Revision]) -> Iterator[str]:
    """Yield the variants that have the baseline's files and its settings."""
    if first := revisions.get(campaign.baseline_name):
        for name, each in revisions.items():
            is_same = name != campaign.baseline_name and each.describe() == first.describe()
            if is_same and _differs_only_in_revision(campaign, name):
                yield name


def _is_plain_gate(campaign: Campaign, study: Study, selection: Any, variant: str) -> bool:
    """Whether all that is claimed of a variant is that it is no worse, and it is run as the baseline is."""
    claims = [each for each in study.claims if each.variant == variant]
    return (
        bool(claims)
        and not any(each.is_absolute for each in study.claims)
        and all(
            each.no_worse_than is not None and each.cases.keys() <= campaign.cases.keys() for each in claims
        )
        and _differs_only_in_revision(campaign, variant)
        and all(
            config_of(selection, case, variant) == config_of(selection, case, study.baseline)
            for case in study.cases
        )
    )
