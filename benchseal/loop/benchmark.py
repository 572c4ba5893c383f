"""Making a loop's benchmark from a command or a campaign file, and each run's campaign from that."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from benchseal.config import from_commands
from benchseal.config.campaign import Campaign
from benchseal.config.loader import from_document, read_campaign
from benchseal.config.placeholders import escape_unknown
from benchseal.config.project import Project
from benchseal.config.tables import TIMED_METRICS
from benchseal.core.plan import FEWEST_BLOCKS
from benchseal.errors import InputError, suggest
from benchseal.files import strict_json
from benchseal.loop.records import Benchmark
from benchseal.masking import MASK
from benchseal.output.view import UNLIMITED_SECONDS
from benchseal.records import Scalar
from benchseal.schemas.revision import WORKTREE
from benchseal.text import scalar

Role = Literal["start", "screen", "confirmation", "holdout", "finish"]
Cases = Mapping[str, Sequence[Scalar]]

_PER_RUN_KEYS = ("name", "baseline", "variants", "claims", "budget")
_COUNT_KEYS = ("blocks", "min_blocks", "max_blocks", "precision", "soft_limit", "claim_limit")
_COMMAND_METRICS = (*TIMED_METRICS, "instructions")


def command_document(
    command: str,
    *,
    build: str | None,
    cases: Cases,
    hooks: Mapping[str, str],
    inputs: Sequence[str],
    metric: str | None,
) -> dict[str, Any]:
    """Return the campaign that times one command, as `compare --rev` would."""
    if metric not in (None, *_COMMAND_METRICS):
        raise InputError(f"A command has no metric {metric!r}; {suggest(metric or '', _COMMAND_METRICS)}")
    document = from_commands.campaign_document(
        [command],
        names=(),
        cases={key: list(values) for key, values in cases.items()},
        hooks={hook: [given] for hook, given in hooks.items()},
        claim={},
        measure={},
        revs=("one", "other"),  # with two, the parameters stay cases
        builds=[build] if build else [],
        metrics=[metric] if metric else [],
    )
    del document["variants"]["other"]
    return document | {"inputs": [escape_unknown(each, {"here"}) for each in inputs]}


def file_document(file: Path, overrides: Mapping[str, str], variant: str | None) -> dict[str, Any]:
    """Return a campaign file with only the variant to optimise, and the evidence that checks it."""
    document = read_campaign(file)
    if tables := [key for key in ("harness", "suite") if key in document]:
        raise InputError(
            f"A loop cannot optimise a [{tables[0]}]. Give a campaign of commands or functions, or the "
            "command that runs the benchmarks: benchseal reads the figures that it prints."
        )
    if isinstance(variants := document.get("variants"), dict):
        for each in filter(lambda each: isinstance(each, dict), variants.values()):
            each["rev"] = WORKTREE
    campaign = from_document(document, file.parent, file, overrides, look=False).campaign
    name, document = _choose_variant(campaign, variant), campaign.model_dump(mode="json", exclude_unset=True)
    evidence = [
        stored
        for stored, each in zip(document.get("evidence", []), campaign.evidence, strict=True)
        if not each.is_profile and (not each.variants or name in each.variants)
    ]
    return document | {"variants": {name: document["variants"][name]}, "evidence": evidence}


def _choose_variant(campaign: Campaign, name: str | None) -> str:
    """Return the variant to optimise: the named one, or the only one that is not the baseline."""
    if name is not None and name not in campaign.variants:
        raise InputError(f"The campaign has no variant {name!r}; {suggest(name, campaign.variants)}")
    others = [each for each in campaign.variants if each != campaign.baseline_name] or [
        campaign.baseline_name
    ]
    if name is None and len(others) > 1:
        raise InputError(f"Name the variant to optimise with --variant; {suggest('', campaign.variants)}")
    return name or others[0]


def benchmark_of(
    document: Mapping[str, Any], root: Path, holdout: Cases, metric: str | None, seconds: float
) -> Benchmark:
    """Check a campaign with one variant, and return it as a loop stores it."""
    (variant,) = document["variants"].values()
    shared = {key: value for key, value in document.items() if key not in _PER_RUN_KEYS}
    benchmark = Benchmark(shared=shared, variant=variant, metric=metric, seconds=seconds)
    project = project_for(benchmark, root, "loop", "start", ["first"])
    if metric and metric not in (metrics := project.campaign.scales()):
        raise InputError(f"The campaign has no metric {metric!r}; {suggest(metric, metrics)}")
    if MASK in strict_json(project.masked_campaign()):
        raise InputError(
            "The benchmark holds a secret, and a loop would have to store it for later tries. "
            "Put it in an environment variable, and write $NAME in its place."
        )
    for key, values in holdout.items():
        if key not in (cases := project.campaign.cases):
            raise InputError(
                f"Held-out values take the place of a parameter's, and there is no parameter {key!r}. "
                f"Give its visible values too, as in: -L {key} a.json --holdout {key} b.json"
            )
        if shown := set(map(scalar, values)) & set(map(scalar, cases[key])):
            raise InputError(f"{key}={min(shown)} is both visible and held out. Make it one or the other.")
    return benchmark


def project_for(
    benchmark: Benchmark,
    root: Path,
    name: str,
    role: Role,
    variants: Sequence[str],
    *,
    holdout: Cases | None = None,
    **measure: object,
) -> Project:
    """Return an ordinary campaign with a variant for each version, the baseline first.

    Each variant's revision has the variant's name. `measure` has keys of [measure] for this run.
    """
    shared, given = benchmark.shared, benchmark.shared.get("measure", {})
    if role in ("start", "screen"):
        given = {key: value for key, value in given.items() if key not in _COUNT_KEYS}
        given |= {"blocks": FEWEST_BLOCKS, "layouts": 0}
        if benchmark.variant.get("command") and not benchmark.variant.get("service"):
            given.setdefault("warmup", 0)  # the pilot has just run both
    elif "blocks" not in given:
        given = given | {"soft_limit": benchmark.seconds / 2}
    document = shared | {
        "name": name,
        "variants": {each: benchmark.variant | {"rev": each} for each in variants},
        "cases": shared.get("cases", {}) | dict(holdout or {}),
        "measure": given | measure,
        "budget": {"total": UNLIMITED_SECONDS},
        "evidence": [
            each | ({"variants": variants[-1:]} if each.get("variants") else {})
            for each in shared.get("evidence", [])
            if role not in ("screen", "holdout") and not holdout
        ],
    }
    if role in ("screen", "confirmation"):
        # A gate makes the run look for an unchanged program, and measure long enough to meet a rare stall.
        gate = {"variant": variants[-1], "no_worse_than": given.get("margin", 0.02)}
        document["claims"] = [gate | ({"metric": benchmark.metric} if benchmark.metric else {})]
    return from_document(document, root, None, {}, look=role == "start")
