"""Adding to a reproduction's result its outcome, and how the two machines differ."""

from collections.abc import Mapping

from benchseal.core.reproduction_inputs import differences
from benchseal.output.messages.reproduction import input_warnings, rules_warnings
from benchseal.output.run_diff import machine_facts
from benchseal.records import read_document
from benchseal.schemas import documents
from benchseal.schemas.result import Reproduces, Result
from benchseal.schemas.stored_run import StoredRun


def with_reproduction_outcome(run: StoredRun, result: Result) -> Result:
    """Return a reproduction's result with `reproduces`, and with more warnings."""
    origin, outcome, original = run.info.reproduces, run.verdicts.reproduces, run.reproduced
    assert origin
    assert outcome
    assert original
    first = run.original.result
    machines = (_machine(*each, origin.variables) for each in ((run.original, first), (run, result)))
    found = Reproduces.model_validate(
        outcome
        | {
            "machine": [each._asdict() for each in differences(*machines)] if result.machine else [],
            "moved": {old: new for old, new in origin.moves.items() if old != new},
        }
    )
    warnings = [
        *result.warnings,
        *rules_warnings(run),
        *input_warnings(found, origin.left_out, original.files),
    ]
    return result.model_copy(update={"reproduces": found, "warnings": warnings})


def _machine(contents: StoredRun, result: Result, restored: Mapping[str, str]) -> dict[str, str]:
    """Return the machine's facts and the frozen variables, less those that the reproduction `restored`."""
    facts = machine_facts(contents, result.machine) if result.machine else {}
    frozen = read_document(path) if (path := contents.data / documents.VARIABLES).is_file() else {}
    if isinstance(frozen, dict):
        for name, value in frozen.items():
            if name.startswith("$") and isinstance(value, str):
                facts[f"environment.{name[1:]}"] = value
    same = {"git_commit", "git_dirty", *(f"environment.{name}" for name in restored)}
    return {name: value for name, value in facts.items() if name not in same}
