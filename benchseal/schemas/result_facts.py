"""The parts of result.json that are copied from a run's records, and the whole of verdicts.json."""

from typing import Any

from benchseal.files import sha256_file, strict_json, write_atomic
from benchseal.schemas import documents, ledger
from benchseal.schemas.input_digest import inputs_of
from benchseal.schemas.stored_run import StoredRun


def recorded_facts(run: StoredRun, *, alive: bool = False) -> dict[str, Any]:
    """Return what the result repeats of the records, under its keys.

    `alive` says that something is, or may be, working on the run.
    """
    info = run.info
    measured = run.completed("measurement-a") or next(iter(run.attempts), None)
    status = measured.status if measured else None
    host = status.machine.get("before") if status else None
    pilot = run.completed("pilot")
    seals = (run.data / documents.EARLIER_SEALS).glob(f"*/{documents.SEAL}")
    return {
        "schema": info.schema_version,
        "run_id": info.run_id,
        "name": info.name,
        "status": ledger.run_status(run.ledger, info.run_id, alive=alive),
        "created_at": info.created_at,
        "follows": info.follows,
        "shard": run.study.shard and str(run.study.shard),
        "revisions": {name: each.document() for name, each in info.revisions.items()},
        "freeze_sha256": sha256_file(run.data / documents.FROZEN) if run.frozen else None,
        "inputs_sha256": inputs_of(run),
        "timer": status.timer if status else None,
        "machine": host.document() if host else None,
        "source": info.source.document() if info.source else None,
        "cores": pilot.status.cores if pilot and pilot.status else {},
        "margin": run.study.margin,
        "changed_files": run.unchanged,
        "budget": {
            "total_seconds": info.total_seconds + ledger.added(run.ledger),
            "spent_seconds": round(ledger.spent(run.ledger), 6),
        },
        "attempts": _attempts(run, alive),
        "evidence": [
            item.document() | {"attempt": attempt.entry.attempt, "folder": attempt.path}
            for attempt in run.attempts
            if attempt.status
            for item in attempt.status.evidence
        ],
        "earlier_seals": [sha256_file(path) for path in sorted(seals)],
    }


def _attempts(run: StoredRun, alive: bool) -> list[dict[str, Any]]:
    folders = {attempt.entry.attempt_id: attempt.path for attempt in run.attempts}
    return [
        {
            "phase": entry.phase,
            "run_id": entry.run_id,
            "attempt": entry.attempt,
            "status": "interrupted"
            if entry.interrupted or (entry.status == "running" and not alive)
            else entry.status,
            "started_at": entry.started_at,
            "limit_seconds": entry.limit_seconds,
            "charged_seconds": entry.charge,
            "error": entry.error,
            "reviews": [each.document() for each in entry.reviews],
            "folder": folders.get(entry.attempt_id),
        }
        for entry in run.ledger
    ]


def verdicts_document(run: StoredRun) -> dict[str, Any]:
    """Return what verdicts.json holds. It names the result.json that was worded from it by its hash."""
    return {
        "schema": run.info.schema_version,
        "run_id": run.info.run_id,
        "result_sha256": sha256_file(run.data / documents.RESULT),
    } | run.verdicts.document()


def write_verdicts(run: StoredRun) -> None:
    """Write verdicts.json beside a new result.json, unless the run's schema has no such file."""
    if run.info.schema_version >= documents.FIRST_SCHEMA_WITH_STUDY:
        write_atomic(run.data / documents.VERDICTS, strict_json(verdicts_document(run), indent=None) + "\n")
