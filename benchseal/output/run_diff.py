"""Comparing two runs side by side. Their samples were never paired, so no verdict is given."""

from collections.abc import Iterator
from typing import Any

from benchseal.core.json_values import leaves
from benchseal.files import strict_json
from benchseal.output.messages import wording
from benchseal.output.shown_result import is_cpu_time
from benchseal.output.view import ResultView, view_of
from benchseal.records import Record, read_document
from benchseal.schemas import documents
from benchseal.schemas.machine import Host
from benchseal.schemas.manifest import Manifest
from benchseal.schemas.result import Case, Comparison, Result
from benchseal.schemas.stored_run import StoredRun
from benchseal.store.reader import RunReader
from benchseal.text import label

Facts = dict[str, str]
_UNKNOWN = {
    "inputs": "had not hashed its inputs",
    "packages": "recorded no packages",
    "machine": "never started",
}


class DiffLine(Record):
    """One fact of both runs."""

    name: str
    """What it is."""
    first: str | None
    """Its value in the first run, or null if that has none."""
    second: str | None
    """Its value in the second."""


class RunDiff(Record):
    """Two runs side by side."""

    runs: list[DiffLine]
    """What identifies each run."""
    verdicts: list[DiffLine]
    """Every verdict."""
    medians: list[DiffLine]
    """Every median."""
    inputs: list[DiffLine]
    """The inputs that differ."""
    settings: list[DiffLine]
    """The settings that differ."""
    packages: list[DiffLine]
    """The Python packages that differ."""
    machine: list[DiffLine]
    """The facts of the machines that differ."""
    notes: list[str]
    """Why a part could not be compared, or only partly."""


def diff_runs(first: tuple[RunReader, Result], second: tuple[RunReader, Result]) -> RunDiff:
    """List two runs' verdicts and medians, and what differs in their inputs, settings and machines."""
    sides = [_facts(*first), _facts(*second)]
    parts: dict[str, Any] = {"notes": []}
    for part in sides[0]:
        one, other = (side[part] for side in sides)
        if one is None or other is None:
            which = "Both runs" if one is other else "The first run" if one is None else "The second run"
            parts["notes"].append(f"{which} {_UNKNOWN[part]}, so {part} cannot be compared.")
            parts[part] = []
            continue
        lines = [DiffLine(name=name, first=one.get(name), second=other.get(name)) for name in one | other]
        parts[part] = [
            each for each in lines if part in ("runs", "verdicts", "medians") or each.first != each.second
        ]
    for which, (_, result), side in zip(("first", "second"), (first, second), sides, strict=True):
        if side["inputs"] is not None and (result.inputs_sha256 is None or result.schema_version == 1):
            parts["notes"].append(
                f"The {which} run's commands were not all observed, so it may have had more inputs."
            )
    return RunDiff(**parts)


def _facts(contents: RunReader, result: Result) -> dict[str, Facts | None]:
    """Return a run's facts for each part of the diff, or None for a part that it did not record."""
    manifest = Manifest.read(contents.data) if (contents.data / documents.SOURCES).is_file() else None
    seen = manifest.observed if manifest else None
    variables, host = contents.data / documents.VARIABLES, result.machine
    view = view_of(result, contents)
    settings = contents.campaign.whole() | {"selected": contents.selection}
    return {
        "runs": {
            "run": result.run_id,
            "campaign": result.name,
            "status": result.status,
            "method": str(contents.stored_study.rules),
            **({"reproduces": result.reproduces.run_id} if result.reproduces else {}),
            "summary": str(view.answer),
        },
        "verdicts": dict(_verdicts(view)),
        "medians": dict(_medians(view)),
        "inputs": manifest and {**manifest.files, **(seen.watched | seen.build_sources if seen else {})},
        "settings": dict(_flatten(settings))
        | dict(_flatten(read_document(variables) if variables.is_file() else {}, "variables")),
        "packages": seen.versions if seen else None,
        "machine": machine_facts(contents, host) if host else None,
    }


def machine_facts(contents: StoredRun, host: Host) -> Facts:
    """Return what is known of a run's machine and GPUs, under dotted keys."""
    return dict(_flatten(host.model_dump(exclude={"load"}) | _devices(contents)))


def _medians(view: ResultView) -> Iterator[tuple[str, str]]:
    """Yield the name and the figure of each median. In lockstep it is the CPU time that the verdict is on."""
    for each in view.result.measurements:
        figure = wording.format_median(each) + " CPU" * is_cpu_time(each)
        config = f" ({label(each.config)})" if each.config else ""
        yield f"{each.variant} ({each.metric}){_where(each.case)}", figure + config


def _where(case: Case) -> str:
    return f" at {label(case)}" if case else ""


def _verdicts(view: ResultView) -> Iterator[tuple[str, str]]:
    """Yield the name and the words of each overall verdict, comparison and claim."""
    for row in view.rows:
        if found := row.behind:
            scope = _where(found.case) if isinstance(found, Comparison) else " overall"
            words = filter(None, [row.change, row.verdict, "" if row.counts else "does not count"])
            yield f"{found.variant} ({found.metric}){scope}", ", ".join(words)
    for claim in view.result.claims:
        yield f"claim: {claim.statement}", f"{claim.status}, blocked" if claim.blocked else claim.status


def _devices(contents: StoredRun) -> dict[str, object]:
    """Return the names of the GPUs that the first replicate used."""
    return {"gpus": contents.gpus} if contents.devices else {}


def _flatten(node: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield the values that are set, as text under dotted keys."""
    for name, value in leaves(node, key):
        yield name, value if isinstance(value, str) else strict_json(value, indent=None)
