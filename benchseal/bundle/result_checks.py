"""Whether verdicts.json is what the samples give again, and result.json repeats it faithfully.

The result's sentences are not checked here, so that any release may word them anew.
"""

import math
from collections.abc import Iterator
from typing import Any

from benchseal.core.trials import REPLICATES
from benchseal.records import read_document
from benchseal.schemas import documents
from benchseal.schemas.machine import THROTTLE_REASONS
from benchseal.schemas.result_facts import recorded_facts, verdicts_document
from benchseal.schemas.stored_run import StoredRun

Mismatch = tuple[str, object, object]  # a path, what is stored there, and what should be

# Every release gives these where they are due, so none may be missing from a result.
_LASTING_WARNINGS = {
    "earlier-runs", "gpu-neighbour", "gpu-throttled", "means-disagree", "outside-load", "replicates-disagree",
    "retried", "trials-failed", "variant-missing",
}  # fmt: skip
_KEYS_OF_WORDED_ROWS = {"run_id", "variant", "measured_in"}
_EMPTY: tuple[object, ...] = (None, False, "", [], {})


def result_problems(run: StoredRun) -> Iterator[str]:
    """Name each figure, code or fact in result.json and verdicts.json that the run's files do not give."""
    result = run.result_document
    expected = recorded_facts(run) | run.verdicts.figures()
    repeated = {key: _without_additions(result.get(key), fresh) for key, fresh in expected.items()}
    yield from (worded_mismatch(documents.RESULT, each) for each in mismatches("", repeated, expected))
    given = {each.code for each in run.result.warnings}
    for code in sorted((set(_due_warnings(run)) & _LASTING_WARNINGS) - given):
        yield f"{documents.RESULT}: the warning {code} is absent, but the run's files give it"
    if run.info.schema_version >= documents.FIRST_SCHEMA_WITH_STUDY:
        for each in mismatches("", read_document(run.data / documents.VERDICTS), verdicts_document(run)):
            if each[0] == "result_sha256":
                yield f"{documents.RESULT} is not the one that was written with {documents.VERDICTS}"
            else:
                yield worded_mismatch(documents.VERDICTS, each)


def worded_mismatch(name: str, mismatch: Mismatch) -> str:
    """Say how the stored file `name` differs from what was computed."""
    path, stored, fresh = mismatch
    return f"{name}: {path or 'the top level'} is {stored!r:.80}, but the run's files give {fresh!r:.80}"


def _without_additions(stored: Any, fresh: Any) -> Any:
    """Leave out the keys that the output adds to the rows of a list, or to `reproduces`: its sentences."""
    if isinstance(stored, list) and isinstance(fresh, list) and len(stored) == len(fresh):
        return list(map(_without_additions, stored, fresh))
    if isinstance(stored, dict) and isinstance(fresh, dict) and not _KEYS_OF_WORDED_ROWS.isdisjoint(fresh):
        return {key: stored[key] for key in fresh if key in stored}
    return stored


def _due_warnings(run: StoredRun) -> Iterator[str]:
    """Yield the codes of the warnings that follow from the samples and the records."""
    yield from (each.code for each in run.verdicts.judgement.warnings)
    for attempt in run.attempts:
        if attempt.path != attempt.entry.phase:
            yield "retried"
        elif status := attempt.status:
            yield from (each.code for each in status.warnings)
            if run.study.gpu and status.phase in REPLICATES.values():
                devices = [each for state in status.devices.values() for each in state.used_devices()]
                if any(each.processes for each in devices):
                    yield "gpu-neighbour"
                if any(not THROTTLE_REASONS.isdisjoint(each.throttle_reasons or ()) for each in devices):
                    yield "gpu-throttled"
    for each in run.result.earlier_runs:
        is_a_try = each.same_inputs or (each.same_inputs is None and each.verdicts)
        if is_a_try and (each.status != "complete" or set(each.claims) - {"holds"}):
            yield "earlier-runs"


def mismatches(path: str, stored: Any, fresh: Any) -> Iterator[Mismatch]:
    """Yield where two JSON documents differ. A key that a release did not have yet counts as empty."""
    if stored == fresh:
        return
    if isinstance(stored, dict) and isinstance(fresh, dict):
        for key in dict.fromkeys([*fresh, *stored]):
            yield from mismatches(f"{path}.{key}".lstrip("."), stored.get(key), fresh.get(key))
    elif isinstance(stored, list) and isinstance(fresh, list):
        if len(stored) != len(fresh):
            yield f"the number of {path}", len(stored), len(fresh)
        else:
            for index, pair in enumerate(zip(stored, fresh, strict=True)):
                yield from mismatches(f"{path}[{index}]", *pair)
    elif isinstance(stored, float) and isinstance(fresh, float):
        # Platforms round logarithms differently. A reason's figure may be a logarithm next to zero.
        if not math.isclose(stored, fresh, rel_tol=1e-9, abs_tol=1e-12 * path.endswith(".figure")):
            yield path, stored, fresh
    elif stored is not None or not any(fresh == each and type(fresh) is type(each) for each in _EMPTY):
        yield path, stored, fresh
