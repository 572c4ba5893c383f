"""Today's code gives the results that the releases of schemas 1 and 2 gave for the same inputs.

tests/fixtures/vectors/README.md describes the recorded data.
"""

import json
import math
from functools import cache, partial

import pytest
from support import FIXTURES
from vectors import leaves, rows_of, trial_of

from benchseal.core import estimates, load_metrics, rank_statistics, student
from benchseal.core.estimates import Estimators
from benchseal.core.judgement import Reason
from benchseal.core.load_metrics import Request, due_times
from benchseal.core.plan import Plan, StoppingRule
from benchseal.core.profile_changes import align_file_names
from benchseal.core.profile_explanations import PairedProfiles, explanation
from benchseal.core.rank_statistics import critical_value
from benchseal.core.relocation import Moves
from benchseal.core.reproduction import Conclusions, Original, compare_with_original
from benchseal.core.reproduction_inputs import InputComparison
from benchseal.core.rules import RULES, sequential_rules
from benchseal.core.sample_checks import first_departure
from benchseal.core.study import Claim, HarnessFiles, Scale, Study
from benchseal.core.trials import ReplicateAttempt, Replies
from benchseal.kinds.load.workload import Workload
from benchseal.schemas import harness_trials
from benchseal.schemas.documents import StoredStudy
from benchseal.schemas.legacy.adapters import ADAPTERS
from benchseal.schemas.manifest import Manifest


def plain_reason(reason):
    return {name: value for name, value in reason._asdict().items() if value not in (None, "")}


def judged(given):
    rules, settings, planned = RULES[given["schema"]], given["study"], given["plan"]
    study = Study(
        **settings
        | {
            "scales": {name: Scale(**each) for name, each in settings["scales"].items()},
            "claims": [Claim(**each) for each in settings["claims"]],
            "served": frozenset(settings["served"]),
        }
    )
    plan = Plan(
        planned["seed"], planned["blocks"], planned["stopping"] and StoppingRule(**planned["stopping"])
    )
    attempts, departures = [], []
    for each in given["attempts"]:
        trials = list(map(trial_of, rows_of(each["trials"])))
        replies = [Replies(**one) for one in each["replies"]]
        attempts.append(
            ReplicateAttempt(
                each["phase"], each["attempt"], each["complete"], trials, each["check_failed"], replies
            )
        )
        if each["looks"] is not None:
            scheduler = rules.scheduler(study, plan, each["phase"])
            found = first_departure(study, scheduler, trials, each["looks"], given["deadline"])
            departures.append(found and found.line)
    found = rules.judge(study, plan, attempts, given["obstacle"] and Reason(**given["obstacle"]))
    return {
        "first_unplanned_lines": departures,
        "measurements": found.measurements,
        **{
            name: [keys | {"because": plain_reason(reason)} for keys, reason in getattr(found, name)]
            for name in ("comparisons", "claims", "overall")
        },
        "warnings": list(map(plain_reason, found.warnings)),
        "agreement": list(found.agreement),
    }


def load_figures(given):
    workload, requests = Workload(**given["workload"]), [Request(**row) for row in rows_of(given["requests"])]
    found = {
        "due": due_times(workload, given["seed"]),
        "counts": {kind: workload.count(kind) for kind in ("trial", "warmup", "repeat")},
        "work": load_metrics.work(requests),
    }
    try:
        values = load_metrics.figures(requests, workload, given["metrics"])
    except load_metrics.UnusableError as error:
        return found | {"status": error.status}
    return found | {"status": "ok", "values": [each._asdict() for each in values]}


def harness_blocks(given, folder):
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows_of(given["rows"])))
    layout = HarnessFiles(
        patterns={"measurement-a": "rows.jsonl"},
        variant="variant",
        block="block",
        means=given["schema"] > 1,
        **given["columns"],
    )
    trials, skipped = harness_trials.harness_trials(layout, folder, "measurement-a")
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
    record, (first, own) = given["profiled"], given["profiled"]["variants"]
    names = (record["case"], record["tool"], first["variant"], own["variant"])
    return explanation(
        PairedProfiles(
            *names, *align_file_names(*sides), own["tick_seconds"], given["among"], own["relinked"]
        )
    )


def reproduced(given):
    runs, origin = (given["original"], given["reproduction"]), given["origin"]
    first, second = (
        Conclusions(
            each["status"] == "complete",
            each["claims"],
            each["comparisons"],
            each["overall"],
            [item["name"] for item in each["evidence"] if item["status"] == "findings"],
        )
        for each in runs
    )
    theirs, ours = (Manifest.of(each["files"], each["observed"]).used_files() for each in runs)
    moves = Moves(origin["moves"], ["old", "new"])
    files = InputComparison(
        original=theirs,
        own=ours,
        required=origin["inputs"],
        installed=origin["packages"],
        moves=moves,
        campaign_file="campaign.toml",
        tuned=given["tuned"],
    )
    found = compare_with_original(Original("", "", first, moves, files), second)
    return {key: each for key, each in found.items() if key not in ("run_id", "seal_sha256")}


def resolved(given):
    adapter = ADAPTERS[given["schema"]]
    study = adapter.study_of(adapter.with_defaults(given["campaign"]), given["selection"])
    found = StoredStudy(rules=adapter.rules, study=study).document()["study"]
    if found["harness"]:
        assert not found["harness"].pop("allows_zero")  # a later field: these releases refused zero
    return released_fields(found, study) | {
        key: found[key] for key in ("layouts", *study.keys() & {"harness"})
    }


def released_fields(found, given):
    """Leave out the fields that a later release has added, at any depth."""
    if isinstance(found, dict) and isinstance(given, dict):
        return {key: released_fields(found[key], each) for key, each in given.items()}
    if isinstance(found, list) and isinstance(given, list):
        return [released_fields(*pair) for pair in zip(found, given, strict=True)]
    return found


def evaluate(kind, given, folder):
    """Compute a vector's result with today's code, as JSON data."""
    found = {
        "judgements": judged,
        "loads": load_figures,
        "harness": partial(harness_blocks, folder=folder),
        "profiles": explained,
        "reproductions": reproduced,
        "studies": resolved,
    }[kind](given)
    return json.loads(json.dumps(found))


@cache
def recorded():
    return {
        f"{path.stem}/{vector['name']}": vector
        for path in sorted((FIXTURES / "vectors").glob("*.jsonl"))
        for vector in map(json.loads, path.read_text("utf-8").splitlines())
    }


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


def test_rules_3_give_the_results_of_rules_2_where_they_add_nothing(tmp_path):
    """So every estimator and guard below is pinned in both rows. test_later_vectors.py has what they add."""
    names = [name for name in recorded() if name.startswith("judgements/2-")]
    found = {
        name: evaluate("judgements", recorded()[name]["input"] | {"schema": 3}, tmp_path) for name in names
    }
    assert (len(names), [name for name in names if dict(leaves(found[name])) != expected(name)]) == (82, [])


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


def mean_of_logs(pairs, miss_rate):
    return estimates.student_interval(student.plain_mean(pairs.logs), miss_rate)


def rules_with(**changes):
    released = Estimators(
        estimates.signed_rank_interval, estimates.sign_test_interval, estimates.mean_ratio_interval
    )
    return sequential_rules(released._replace(**changes))


@pytest.mark.parametrize(
    ("changes", "vector"),
    [
        ({"blocks": estimates.sign_test_interval}, "judgements/2-stalls"),
        ({"processes": estimates.signed_rank_interval}, "judgements/2-processes"),
        ({"means": mean_of_logs}, "judgements/2-stalls"),
    ],
)
def test_another_estimator_in_a_released_row_changes_a_recorded_result(
    monkeypatch, tmp_path, changes, vector
):
    monkeypatch.setitem(RULES, 2, rules_with())
    assert is_as_recorded(vector, tmp_path)
    monkeypatch.setitem(RULES, 2, rules_with(**changes))
    assert not is_as_recorded(vector, tmp_path)


@pytest.mark.parametrize(
    ("target", "replacement", "vector"),
    [
        # Estimators
        ("fixed_count_rules.hodges_lehmann", rank_statistics.median_interval, "judgements/1-faster"),
        ("rank_statistics._EXACT_UP_TO", 300, "judgements/1-normal-approximation"),
        ("fixed_count_rules.mostly_tied", returning(False), "judgements/1-too-coarse"),
        ("fixed_count_rules.infer_resolution", returning(0.001), "judgements/1-clock-ticks"),
        ("fixed_count_rules._alpha_for", returning(0.05), "judgements/1-cases-and-variants"),
        ("estimates.minimum_blocks", returning(10**9), "judgements/2-faster"),
        ("estimates.minimum_blocks", returning(0), "judgements/2-three-blocks"),
        ("judging.median_level", rank_statistics.median_interval, "judgements/2-three-blocks"),
        ("estimates._rounding", returning(0.0), "judgements/2-too-coarse"),
        ("overall.trimmed_mean", student.plain_mean, "judgements/2-suite-with-stalls"),
        ("overall.mean_across_cases", returning(None), "judgements/2-suite"),
        ("estimates.pairs_by_set", lambda pairs, _: pairs, "judgements/2-service-starts"),
        ("estimates.layout_effects", returning(None), "judgements/2-matter-of-layout"),
        ("lockstep_bias.TurnBias.allowance", 0.0, "judgements/2-lockstep-turn-bias"),
        ("error_rates._OVER_ALL_LOOKS", 1.0, "judgements/2-stops-late"),
        ("profile_changes._parts", lambda frame: (frame, "", ""), "profiles/renamed-file"),
        ("profile_changes._cancelling", returning([]), "profiles/inlined"),
        ("profile_explanations._within_layout", returning(False), "profiles/one-grows"),
        ("harness_rows._SAME", math.inf, "harness/2-lower"),
        # Guards
        ("comparisons._disjoint", returning(False), "judgements/1-replicates-disagree"),
        ("tally.Tally.obstacle", returning(None), "judgements/2-baseline-failed"),
        ("tally.Tally.failed", returning(None), "judgements/1-wrong-answer-in-a-retried-attempt"),
        ("claims.ClaimScope.gap", returning(None), "judgements/2-claims-beyond-the-measurements"),
        ("guards.Guards._without_carry_over", None, "judgements/2-carry-over"),
        ("guards.Guards.carries_over", False, "judgements/2-carry-over"),
        ("guards.Guards.may_carry_over", returning(False), "judgements/2-slow-trials"),
        ("guards.Guards._mixed_modes", returning(None), "judgements/2-mixed-modes"),
        ("guards.Guards._mean_disagrees", returning(None), "judgements/2-stalls"),
        ("guards.Guards.has_stalls", False, "judgements/2-stalls-on-the-line"),
        ("guards.Guards.solo_disagrees", None, "judgements/2-lockstep-disagrees"),
        ("guards.Guards.against_refuting", returning(None), "judgements/2-lockstep-disagrees-with-a-loss"),
        ("guards.Guards.unequal_work", returning(None), "judgements/2-fewer-tokens"),
        ("guards.Guards.unequal_work", returning(None), "judgements/2-more-tokens"),
        ("guards.Guards.unequal_work", returning(None), "judgements/2-fewer-requests"),
        ("guards._STALE_GAP", math.inf, "judgements/2-stale-output"),
        ("observations._untimed", returning(0.0), "judgements/2-background-work"),
        ("observations._partial_set", returning([]), "judgements/2-layouts-cut-off-in-a-set"),
        ("observations._all_ran", returning(True), "judgements/2-cut-off-in-a-block"),
        ("observations.DetailedObservations._compare_output", returning(None), "judgements/2-outputs-differ"),
        ("observations.DetailedObservations.other_exits", returning(0), "judgements/2-exit-codes-differ"),
        ("lockstep_bias.TurnBias.matters", returning(False), "judgements/2-lockstep-abandoned"),
        ("overall._stalls_undo", returning(False), "judgements/2-suite-with-stalls"),
        ("claims._refutes", returning(False), "judgements/2-suite-falls-short"),
        ("reply_agreement.ReplyAgreement.shortfall", returning(None), "judgements/2-replies-below-the-bar"),
        ("reply_agreement.Agreement.is_worse_than_itself", False, "judgements/2-replies-differ"),
        # Loads and reproductions
        ("load_metrics.require_replies", returning(None), "loads/silent"),
        ("load_metrics._require_pace", returning(None), "loads/lagged"),
        ("load_metrics._FLUSH", 0, "loads/buffered"),
        ("load_metrics.is_good", returning(True), "loads/medians"),
        ("load_metrics.percentile", lambda ordered, _: ordered[-1], "loads/tails"),
        ("reproduction_inputs._are_comparable", returning(True), "reproductions/input-hashed-by-sample"),
        ("reproduction_inputs._is_code", returning(False), "reproductions/code-unused"),
        ("reproduction_inputs.InputComparison.inputs", returning([]), "reproductions/input-changed"),
        ("reproduction._OPEN", (), "reproductions/verdict-open"),
    ],
)
def test_switching_off_an_estimator_or_a_guard_changes_a_recorded_result(
    monkeypatch, tmp_path, target, replacement, vector
):
    monkeypatch.setattr(rank_statistics, "critical_value", critical_value.__wrapped__)  # uncached
    monkeypatch.setattr(f"benchseal.core.{target}", replacement)
    assert not is_as_recorded(vector, tmp_path)
