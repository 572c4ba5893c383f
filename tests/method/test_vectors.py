"""Today's code gives the results that the releases of schemas 1 and 2 gave for the same inputs.

tests/fixtures/vectors/README.md describes the recorded data.
"""

import json
import math
from functools import cache
from types import SimpleNamespace

import pytest
from support import FIXTURES

from benchseal.config.model import HarnessSamples
from benchseal.config.relocation import Moves
from benchseal.kinds.load import figures
from benchseal.kinds.load.records import Request
from benchseal.kinds.load.workload import Workload, schedule
from benchseal.method import method_of, replay
from benchseal.method.terms import Claim, Plan, Replies, Scale, Stopping, Study, Take, Why
from benchseal.method.v1 import signed_rank
from benchseal.method.v2 import estimates, explaining, student
from benchseal.output import explanations, reproduction, reproduction_files
from benchseal.output.result import ClaimResult, Comparison, Overall
from benchseal.store import harness_trials
from benchseal.store.profiles import ProfiledCase
from benchseal.store.samples import Trial, Value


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
    return Trial(**row, values=[Value(**values[place]) for place in sorted(values)])


def plain_reason(reason):
    return {name: value for name, value in reason._asdict().items() if value not in (None, "")}


def judged(given):
    rules, settings, planned = method_of(given["schema"]), given["study"], given["plan"]
    study = Study(
        **settings
        | {
            "scales": {name: Scale(**each) for name, each in settings["scales"].items()},
            "claims": [Claim(**each) for each in settings["claims"]],
            "served": frozenset(settings["served"]),
        }
    )
    plan = Plan(planned["seed"], planned["blocks"], planned["stopping"] and Stopping(**planned["stopping"]))
    attempts, departures = [], []
    for each in given["attempts"]:
        trials = list(map(trial_of, rows_of(each["trials"])))
        replies = [Replies(**one) for one in each["replies"]]
        attempts.append(
            Take(each["phase"], each["attempt"], each["complete"], trials, each["check_failed"], replies)
        )
        if each["looks"] is not None:
            scheduler = rules.course(study, plan, each["phase"])
            found = replay.departure(study, scheduler, trials, each["looks"], given["deadline"])
            departures.append(found and found.line)
    found = rules.judge(study, plan, attempts, given["obstacle"] and Why(**given["obstacle"]))
    return {
        "first_unplanned_lines": departures,
        "measurements": found.measurements,
        **{
            name: [keys | {"because": plain_reason(reason)} for keys, reason in getattr(found, name)]
            for name in ("comparisons", "claims", "overall")
        },
        "warnings": list(map(plain_reason, found.doubts)),
        "agreement": list(found.agreement),
    }


def load_metrics(given):
    workload, requests = Workload(**given["workload"]), [Request(**row) for row in rows_of(given["requests"])]
    found = {
        "due": schedule(workload, given["seed"]),
        "counts": {kind: workload.count(kind) for kind in ("trial", "warmup", "repeat")},
        "work": figures.work(requests),
    }
    try:
        values = figures.figures(requests, workload, given["metrics"])
    except figures.UnusableError as error:
        return found | {"status": error.status}
    return found | {"status": "ok", "values": [each._asdict() for each in values]}


def harness_blocks(given, folder):
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows_of(given["rows"])))
    layout = HarnessSamples(files="rows.jsonl", **given["columns"])
    trials, skipped = harness_trials.harness_trials(layout, folder, "measurement-a", given["schema"])
    return {
        "skipped": skipped,
        "trials": [
            [each.case, each.variant, each.block, each.status, [[one.value, one.mean] for one in each.values]]
            for each in trials
        ],
    }


def explained(given):
    sides = (
        [{tuple(stack.split(";")): seconds for stack, seconds in row.items()} for row in rows_of(given[side])]
        for side in ("baseline", "variant")
    )
    record = ProfiledCase(**given["profiled"])
    paired = explanations.Paired(record, 1, given["among"], *explaining.aligned(*sides))
    return explanations._explanation(paired).model_dump(exclude={"passed_over"})


def reproduced(given, folder):
    results, runs = [], []
    for name in ("original", "reproduction"):
        side = given[name]
        results.append(
            SimpleNamespace(
                status=side["status"],
                claims=[ClaimResult.model_construct(**each) for each in side["claims"]],
                comparisons=[Comparison.model_construct(**each) for each in side["comparisons"]],
                overall=[Overall.model_construct(**each) for each in side["overall"]],
                evidence=[SimpleNamespace(**each) for each in side["evidence"]],
            )
        )
        (data := folder / name).mkdir()
        (data / "source-manifest.json").write_text(json.dumps(side["files"]))
        if side["observed"] is not None:
            (data / "observed-inputs.json").write_text(json.dumps(side["observed"]))
        tune = {"n": [1, 2]} if given["tuned"] else {}
        runs.append(
            SimpleNamespace(
                data=data,
                completed=lambda _: True,
                info=SimpleNamespace(
                    campaign_file="campaign.toml", reproduces=SimpleNamespace(**given["origin"])
                ),
                campaign=SimpleNamespace(variants={"new": SimpleNamespace(tune=tune)}),
            )
        )
    moves = Moves(given["origin"]["moves"], ["old", "new"])
    claims, verdicts = list(reproduction._claims(*results)), list(reproduction._verdicts(*results, moves))
    files = reproduction_files.Files(*runs, moves)
    inputs = list(files.inputs())
    outcome, code = reproduction._outcome(claims or verdicts, *results, inputs_differ=bool(inputs))
    lists = {"claims": claims, "verdicts": verdicts, "inputs": inputs, "packages": files.packages()}
    lists["programs"] = [each for each in files.others() if each not in inputs]
    return {"outcome": outcome, "reason_code": code} | {
        name: [each.document() for each in rows] for name, rows in lists.items()
    }


def evaluate(kind, given, folder):
    """Compute a vector's result with today's code, as JSON data."""
    if kind in ("harness", "reproductions"):
        found = (harness_blocks if kind == "harness" else reproduced)(given, folder)
    else:
        found = {"judgements": judged, "loads": load_metrics, "profiles": explained}[kind](given)
    return json.loads(json.dumps(found))


@cache
def recorded():
    return {
        f"{path.stem}/{vector['name']}": vector
        for path in sorted((FIXTURES / "vectors").glob("*.jsonl"))
        for vector in map(json.loads, path.read_text("utf-8").splitlines())
    }


def leaves(node, path=""):
    if isinstance(node, dict | list) and node:
        for key, each in node.items() if isinstance(node, dict) else enumerate(node):
            yield from leaves(each, f"{path}.{key}")
    else:
        yield path, node


def is_as_recorded(name, folder):
    found = evaluate(name.partition("/")[0], recorded()[name]["input"], folder)
    return dict(leaves(found)) == expected(name)


def expected(name):
    """Platforms round logarithms differently."""
    return {
        path: pytest.approx(each, rel=1e-9, abs=1e-12) if isinstance(each, float) else each
        for path, each in leaves(recorded()[name]["result"])
    }


@pytest.mark.parametrize("name", recorded())
def test_a_released_result_is_unchanged(name, tmp_path):
    found = evaluate(name.partition("/")[0], recorded()[name]["input"], tmp_path)
    assert dict(leaves(found)) == expected(name)


def codes_in(names, key):
    return {
        value for name in names for path, value in leaves(recorded()[name]["result"]) if path.endswith(key)
    }


# Of schemas 1 and 2. A code that a later release adds has no place here.
REASONS = """added answers-differ baseline-failed benchmark-added beyond-margin carry-over carry-over-removed
clears cut-short evidence exit-codes-differ falls-short few-blocks imprecise includes incomplete
lockstep-abandoned lockstep-disagrees matter-of-layout mean-disagrees means-disagree missing mixed-modes
mixed-units not-compared not-measured outputs-differ overall-falls-short replicates-disagree tied-values
too-coarse too-few-blocks too-wide trials-failed unequal-work unfinished variant-failed variant-missing
within-margin"""


@pytest.mark.parametrize(
    ("kind", "key", "released"),
    [
        ("judgements", ".code", REASONS),
        ("loads", ".metric", "ttft tpot latency ttft_p99 tpot_p99 latency_p99 throughput goodput"),
        ("loads", ".status", "ok request-failed timeout client-lagged no-metric"),
        (
            "reproductions",
            ".reason_code",
            "recurred differs open nothing-decided incomplete evidence inputs-differ",
        ),
    ],
)
def test_every_released_code_is_in_a_recorded_result(kind, key, released):
    """So the code cannot be dropped or replaced without failing the test above."""
    assert codes_in([name for name in recorded() if name.startswith(kind)], key) == set(released.split())


def returning(value):
    return lambda *_, **__: value


def mean_of(logs, miss):
    return estimates.around(student.mean(logs), miss)


V1, V2 = "benchseal.method.v1", "benchseal.method.v2"
GUARDS = f"{V2}.guards.Guards"


@pytest.mark.parametrize(
    ("target", "replacement", "vector"),
    [
        # Estimators
        (f"{V1}.speedup.hodges_lehmann", signed_rank.median_interval, "judgements/1-faster"),
        (f"{V1}.signed_rank._EXACT_UP_TO", 300, "judgements/1-normal-approximation"),
        (f"{V1}.speedup.mostly_tied", returning(False), "judgements/1-too-coarse"),
        (f"{V1}.speedup.infer_resolution", returning(0.001), "judgements/1-clock-ticks"),
        (f"{V1}.judging.alpha_for", returning(0.05), "judgements/1-cases-and-variants"),
        (f"{V2}.estimates.minimum_blocks", returning(10**9), "judgements/2-faster"),
        (f"{V2}.estimates.minimum_blocks", returning(0), "judgements/2-three-blocks"),
        (f"{V2}.estimates.of_processes", estimates.typical, "judgements/2-processes"),
        (f"{V2}.estimates.of_means", lambda pairs, miss: mean_of(pairs.logs, miss), "judgements/2-stalls"),
        (f"{V2}.estimates.level", signed_rank.median_interval, "judgements/2-three-blocks"),
        (f"{V2}.estimates._rounding", returning(0.0), "judgements/2-too-coarse"),
        (f"{V2}.student.trimmed_mean", student.mean, "judgements/2-suite-with-stalls"),
        (f"{V2}.overall.across", returning(None), "judgements/2-suite"),
        (f"{V2}.units.of", lambda pairs, _: pairs, "judgements/2-service-starts"),
        (f"{V2}.units.by_layout", returning(None), "judgements/2-matter-of-layout"),
        (f"{V2}.lockstep.Turns.allowance", 0.0, "judgements/2-lockstep-turn-bias"),
        (f"{V2}.levels._OVER_ALL_LOOKS", 1.0, "judgements/2-stops-late"),
        (f"{V2}.explaining.aligned", lambda *sides: sides, "profiles/renamed-file"),
        (f"{V2}.explaining._cancelling", returning([]), "profiles/inlined"),
        ("benchseal.output.explanations._within_layout", returning(False), "profiles/one-grows"),
        ("benchseal.store.harness_trials._SAME", math.inf, "harness/2-lower"),
        # Guards
        (f"{V1}.judging._disjoint", returning(False), "judgements/1-replicates-disagree"),
        (f"{V1}.tally.Tally.obstacle", returning(None), "judgements/2-baseline-failed"),
        (f"{V1}.tally.Tally.failed", returning(None), "judgements/1-wrong-answer-in-a-retried-attempt"),
        (f"{V1}.claims.Hearing.gap", returning(None), "judgements/2-claims-beyond-the-measurements"),
        (f"{GUARDS}._alone", None, "judgements/2-carry-over"),
        (f"{GUARDS}.carries_over", False, "judgements/2-carry-over"),
        (f"{GUARDS}.may_carry_over", returning(False), "judgements/2-slow-trials"),
        (f"{GUARDS}._mixed_modes", returning(None), "judgements/2-mixed-modes"),
        (f"{GUARDS}._mean_disagrees", returning(None), "judgements/2-stalls"),
        (f"{GUARDS}.has_stalls", False, "judgements/2-stalls-on-the-line"),
        (f"{GUARDS}.solo_disagrees", None, "judgements/2-lockstep-disagrees"),
        (f"{GUARDS}.against_refuting", returning(None), "judgements/2-lockstep-disagrees-with-a-loss"),
        (f"{GUARDS}.unequal_work", returning(None), "judgements/2-fewer-tokens"),
        (f"{GUARDS}.unequal_work", returning(None), "judgements/2-more-tokens"),
        (f"{GUARDS}.unequal_work", returning(None), "judgements/2-fewer-requests"),
        (f"{V2}.guards._STALE_GAP", math.inf, "judgements/2-stale-output"),
        (f"{V2}.observations._untimed", returning(0.0), "judgements/2-background-work"),
        (f"{V2}.observations._partial_set", returning([]), "judgements/2-layouts-cut-off-in-a-set"),
        (f"{V2}.observations._all_ran", returning(True), "judgements/2-cut-off-in-a-block"),
        (f"{V2}.observations.Witnessed._compare_output", returning(None), "judgements/2-outputs-differ"),
        (f"{V2}.observations.Witnessed.other_exits", returning(0), "judgements/2-exit-codes-differ"),
        (f"{V2}.lockstep.Turns.matters", returning(False), "judgements/2-lockstep-abandoned"),
        (f"{V2}.suites._stalls_undo", returning(False), "judgements/2-suite-with-stalls"),
        (f"{V2}.claims._refutes", returning(False), "judgements/2-suite-falls-short"),
        (f"{V2}.agreement.Answers.shortfall", returning(None), "judgements/2-replies-below-the-bar"),
        (f"{V2}.agreement.Agreement.is_worse_than_itself", False, "judgements/2-replies-differ"),
        # Loads and reproductions
        ("benchseal.kinds.load.figures._require_replies", returning(None), "loads/silent"),
        ("benchseal.kinds.load.figures._require_pace", returning(None), "loads/lagged"),
        ("benchseal.kinds.load.figures._FLUSH", 0, "loads/buffered"),
        ("benchseal.kinds.load.figures._is_good", returning(True), "loads/medians"),
        ("benchseal.kinds.load.figures.percentile", lambda ordered, _: ordered[-1], "loads/tails"),
        (
            "benchseal.output.reproduction_files._alike",
            returning(True),
            "reproductions/input-hashed-by-sample",
        ),
        ("benchseal.output.reproduction_files._is_code", returning(False), "reproductions/code-unused"),
    ],
)
def test_switching_off_an_estimator_or_a_guard_changes_a_recorded_result(
    monkeypatch, tmp_path, target, replacement, vector
):
    monkeypatch.setattr(signed_rank, "critical_value", signed_rank.critical_value.__wrapped__)  # uncached
    monkeypatch.setattr(target, replacement)
    assert not is_as_recorded(vector, tmp_path)
