"""Read the recorded vectors, and compute the results of those from schema 3 on with today's code.

tests/fixtures/vectors/schema-3/README.md describes them. The recorder uses the same functions.
"""

import dataclasses
import hashlib
import json
from functools import cache

from pydantic import TypeAdapter
from support import FIXTURES

from benchseal.core import combination, loop_rules
from benchseal.core.fairness import Finding
from benchseal.core.load_metrics import Request, UnusableError, due_times
from benchseal.core.load_trials import take_trial
from benchseal.core.plan import Plan, StoppingRule
from benchseal.core.rules import RULES
from benchseal.core.sample_checks import first_departure
from benchseal.core.study import LoadPlan, Study
from benchseal.core.trials import CheckedAnswers, ReplicateAttempt, Replies, Trial, Value
from benchseal.core.verdicts import RunData, compute_verdicts

FOLDER = FIXTURES / "vectors"
_STUDY = TypeAdapter(Study)


def rows_of(table):
    """Expand a table of shared values and columns into one dict a row."""
    columns = table["columns"]
    return [
        table["shared"] | {name: column[row] for name, column in columns.items()}
        for row in range(table["rows"])
    ]


def trial_of(row):
    values = {}
    for name in [name for name in row if name.startswith("values.")]:
        _, place, field = name.split(".")
        if (value := row.pop(name)) is not None:
            values.setdefault(int(place), {})[field] = value
    if row.get("answers"):
        row["answers"] = CheckedAnswers(**row["answers"])
    return Trial(**row, values=[Value(**values[place]) for place in sorted(values)])


def leaves(node, path=""):
    if isinstance(node, dict | list) and node:
        for key, each in node.items() if isinstance(node, dict) else enumerate(node):
            yield from leaves(each, f"{path}.{key}")
    else:
        yield path, node


@cache
def read(file):
    """Return a file's vectors by their names."""
    return {each["name"]: each for each in map(json.loads, file.read_text("utf-8").splitlines())}


def run_data(given):
    stopping = given["plan"]["stopping"]
    attempts = [
        ReplicateAttempt(
            each["phase"],
            each["attempt"],
            each["complete"],
            list(map(trial_of, rows_of(each["trials"]))),
            replies=[Replies(**one) for one in each["replies"]],
        )
        for each in given["attempts"]
    ]
    return RunData(
        given["rules"],
        _STUDY.validate_python(given["study"]),
        Plan(given["plan"]["seed"], given["plan"]["blocks"], StoppingRule(**stopping)),
        attempts,
        given["complete"],
        given["evidence_errors"],
        findings=[Finding(**each) for each in given["findings"]],
    )


def _named_run(folder, name):
    return run_data(read(folder / "verdicts.jsonl")[name]["input"])


def _verdicts(given, _):
    run, departures = run_data(given), []
    for attempt, stored in zip(run.attempts, given["attempts"], strict=True):
        scheduler = RULES[run.rules].scheduler(run.study, run.plan, attempt.phase)
        found = first_departure(run.study, scheduler, attempt.trials, stored["looks"], run.study.deadline)
        departures.append(found and found.line)
    return {"first_unplanned_lines": departures, **compute_verdicts(run).document()}


def _findings(given, folder):
    """Return what one finding does to a win and its claim: as it is, and with its check accepted."""
    run, finding, effects = _named_run(folder, given["run"]), Finding(**given["finding"]), {}
    for name, accepted in {"plain": [], "accepted": [finding.check]}.items():
        study = dataclasses.replace(run.study, accepted=accepted)
        found = compute_verdicts(run._replace(study=study, findings=[finding])).figures()
        (row,), (comparison,), (claim,) = found["fairness"], found["comparisons"], found["claims"]
        effects[name] = [row["status"], comparison["verdict"], comparison["reason_code"], claim["status"]]
    return effects


def _loads(given, _):
    plan, batches, asked = LoadPlan(**given["plan"]), iter(given["batches"]), []

    def send(load):
        due = json.dumps([round(each, 4) for each in due_times(load, given["seed"]) or ()])
        asked.append(
            [load.rate, load.concurrency, load.requests, hashlib.sha256(due.encode()).hexdigest()[:8]]
        )
        return [Request(**row) for row in rows_of(next(batches))]

    try:
        values = take_trial(plan, "new", given["metrics"], send)
    except UnusableError as error:
        return {"batches": asked, "status": error.status, "code": error.reason.code}
    return {"batches": asked, "status": "ok", "values": list(map(dataclasses.asdict, values))}


def _combinations(given, folder):
    planned, members = [combination.PlannedRun(**each) for each in given["planned"]], []
    for run_id, each in given["runs"].items():
        run = _named_run(folder, each["run"])
        status, figures = "complete" if run.complete else "failed", compute_verdicts(run).figures()
        claims = len(run.study.claims)
        members.append(
            combination.Member(run_id, "a CPU", status, run.study, claims, figures, planned, each["replaces"])
        )
    misfits = len(list(combination.misfits(members)))
    return {"misfits": misfits} if misfits else combination.combine(members)


def _loops(given, _):
    headline, rows = given["headline"], [given["headline"], *given["others"]]
    return loop_rules.judge_confirmation(headline, rows, given["margin"])._asdict() | {
        "passes_as_holdout": loop_rules.passes_holdout(loop_rules.Gain(*given["visible"]), headline, rows),
        "error_share": loop_rules.error_share(given["confirmation"]),
    }


# In the order of recording, since the later ones name runs in verdicts.jsonl.
KINDS = {
    "verdicts": _verdicts,
    "findings": _findings,
    "loads": _loads,
    "combinations": _combinations,
    "loops": _loops,
}


def evaluate(file, given):
    """Compute the result of one of a file's vectors, as JSON data."""
    return json.loads(json.dumps(KINDS[file.stem](given, file.parent)))
