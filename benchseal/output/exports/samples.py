"""The trials behind a run's verdicts, as tidy CSV and as hyperfine's JSON.

Pilot trials, warm-ups and attempts that did not complete are left out: a reader who averages a column
must not pool them by accident.
"""

import csv
import io
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from benchseal.core.study import CaseId, case_id
from benchseal.core.trials import Trial
from benchseal.errors import InputError
from benchseal.files import strict_json
from benchseal.messages import Message
from benchseal.schemas.ledger import REPLICATES
from benchseal.store.reader import RunReader
from benchseal.text import SECONDS_PER, label, plain, scalar

# A spreadsheet may also start a new cell after a semicolon, a tab or a line break.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\n]))(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_FIGURES = (
    "start",
    "wall",
    "user",
    "system",
    "peak_rss_bytes",
    "returncode",
    "error",
    "stderr",
    "warmed",
    "set",
    "layout",
    "turn",
)


def _measured(contents: RunReader) -> Iterator[tuple[str, Trial]]:
    """Yield the trials of the replicates, in run order."""
    for replicate, seen in contents.observations.items():
        counted = {id(trial) for trials in seen.trials.values() for trial in trials}
        if attempt := contents.completed(REPLICATES[replicate]):
            yield from ((replicate, trial) for trial in attempt.trials if id(trial) in counted)


def _cell(value: object) -> object:
    """Format a value as a cell of the CSV, which no spreadsheet takes for a formula."""
    if isinstance(value, str):
        return _FORMULA.sub("'", plain(value))
    return scalar(value) if isinstance(value, bool) else value


def samples_csv(contents: RunReader) -> str:
    """Export one row for each value of each trial, in run order. A failed trial has one, with no value."""
    trials = list(_measured(contents))
    keys = list(
        dict.fromkeys([*contents.campaign.cases, *(key for _, trial in trials for key in trial.case)])
    )
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(
        [
            "run_id",
            "replicate",
            *(_cell(f"case.{key}") for key in keys),
            "variant",
            "config",
            "block",
            "seed",
            "status",
            "benchmark",
            "metric",
            "value",
            "unit",
            "better",
            *_FIGURES,
        ]
    )
    for replicate, trial in trials:
        who = [
            contents.info.run_id,
            replicate,
            *map(trial.case.get, keys),
            trial.variant,
            label(trial.config),
            trial.block,
            trial.seed,
            trial.status,
        ]
        figures = [getattr(trial, name) for name in _FIGURES]
        values: list[Sequence[object]] = [
            (each.benchmark, each.metric, each.value, each.unit, each.better)
            for each in trial.values
            if trial.status == "ok"
        ]
        writer.writerows(map(_cell, [*who, *value, *figures]) for value in values or [[None] * 5])
    return text.getvalue()


def hyperfine_json(contents: RunReader) -> str:
    """Export both replicates' times in one list, a before b: the format has no place for replicates."""
    campaign, trials = contents.campaign, [trial for _, trial in _measured(contents)]
    subjects = next((seen.subjects for seen in contents.observations.values()), {})
    timed = {
        each.metric
        for each in subjects.values()
        if each.unit in SECONDS_PER and each.better == "lower" and not each.mixed
    }
    metric = next((name for name in contents.study.scales if name in timed), None)
    if metric is None and campaign.kind.orders_own_trials and subjects:
        raise InputError(Message("samples-are-no-times"))
    groups: dict[tuple[CaseId, str], list[tuple[float, Trial]]] = {}
    failed: dict[tuple[CaseId, str], int] = {}
    for trial in trials:
        identity = case_id(trial.case)
        if trial.status != "ok":
            failed[identity, trial.variant] = failed.get((identity, trial.variant), 0) + 1
        elif metric is None:
            groups.setdefault((identity, trial.variant), []).append((trial.wall or 0, trial))
        else:
            for each in trial.values:
                if each.metric == metric and each.unit in SECONDS_PER:
                    named = () if each.benchmark is None else (("benchmark", each.benchmark),)
                    seconds = each.value * SECONDS_PER[each.unit]
                    groups.setdefault((identity + named, trial.variant), []).append((seconds, trial))
    cases = {identity: place for place, identity in enumerate(dict.fromkeys(key for key, _ in groups))}
    variants = {name: place for place, name in enumerate(campaign.variants or [campaign.baseline_name])}
    results = []
    for identity, variant in sorted(groups, key=lambda key: (cases[key[0]], variants.get(key[1], 1), key[1])):
        runs = groups[identity, variant]
        failures = failed.get((case_id(runs[0][1].case), variant), 0)
        results.append(
            _entry(variant, dict(identity), runs) | {"metric": metric or "wall", "failed_runs": failures}
        )
    return strict_json({"results": results}) + "\n"


def _entry(variant: str, parameters: dict[str, str], runs: Sequence[tuple[float, Trial]]) -> dict[str, Any]:
    """Return one item of hyperfine's `results`, from a variant's times on one case."""
    times = [seconds for seconds, _ in runs]
    command = re.sub(r"\{(\w+)\}", lambda found: parameters.get(found[1], found[0]), variant)
    if unused := {key: value for key, value in parameters.items() if f"{{{key}}}" not in variant}:
        command += f" ({label(unused)})"
    memory = [trial.peak_rss_bytes for _, trial in runs]
    return {
        "command": command,
        "mean": statistics.fmean(times),
        "stddev": statistics.stdev(times) if len(times) > 1 else None,
        "median": statistics.median(times),
        "user": _mean([trial.user for _, trial in runs]),
        "system": _mean([trial.system for _, trial in runs]),
        "min": min(times),
        "max": max(times),
        "times": times,
        **({"memory_usage_byte": memory} if all(memory) else {}),
        "exit_codes": [trial.returncode or 0 for _, trial in runs],
        **({"parameters": parameters} if parameters else {}),
    }


def _mean(values: Sequence[float | None]) -> float | None:
    """Return the mean of the values that are known, or None if none is."""
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None
