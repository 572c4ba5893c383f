"""Today's code gives the results that were recorded from schema 3 on, and every reason code is among them."""

import ast
import math
import tomllib
from types import SimpleNamespace

import pytest
import vectors
from support import ROOT

from benchseal.bundle.result_checks import mismatches
from benchseal.core.claim_floor import CLAIM_FLOOR, ClaimFloor
from benchseal.core.estimates import RANK_ESTIMATORS
from benchseal.core.fairness import Finding
from benchseal.core.rules import CURRENT_RULES, RULES, sequential_rules
from benchseal.output.messages import fairness
from benchseal.schemas.documents import SCHEMA

FILES = sorted(vectors.FOLDER.glob("schema-*/*.jsonl"))
CURRENT = vectors.FOLDER / f"schema-{SCHEMA}"


def differences(file, name):
    """Compare as `verify` does, for which a key that a release did not have yet counts as empty."""
    vector = vectors.read(file)[name]
    return list(mismatches("", vector["result"], vectors.evaluate(file, vector["input"])))


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_the_recorded_results_are_unchanged(file):
    assert {name: found for name in vectors.read(file) if (found := differences(file, name))} == {}


def test_the_current_rules_have_vectors_of_every_kind():
    assert {each.stem for each in CURRENT.glob("*.jsonl")} == set(vectors.KINDS)
    assert {each["input"]["rules"] for each in vectors.read(CURRENT / "verdicts.jsonl").values()} == {
        CURRENT_RULES
    }


def codes_in_results(files):
    """Return the codes in the vectors' results. Those of rules 1 alone do not count."""
    results = [
        each for file in files for name, each in vectors.read(file).items() if not name.startswith("1-")
    ]
    found = vectors.leaves([each["result"] for each in results])
    return {value for path, value in found if path.endswith((".code", ".reason_code"))}


def codes_in_source(files, function, place):
    """Return the strings that calls of a function have as the argument at this place."""
    texts = (text for file in files if f"{function}(" in (text := file.read_text(encoding="utf-8")))
    nodes = (node for text in texts for node in ast.walk(ast.parse(text)))
    calls = (
        each for each in nodes if isinstance(each, ast.Call) and getattr(each.func, "id", "") == function
    )
    arguments = [argument for each in calls for argument in each.args[place : place + 1]]
    for each in arguments:
        arguments += [each.body, each.orelse] if isinstance(each, ast.IfExp) else []
    return {each.value for each in arguments if isinstance(each, ast.Constant)}


def test_every_code_that_core_can_give_is_in_a_recorded_result():
    """The reference must list every code that has a sentence, so it also has those that are looked up."""
    listed = tomllib.loads((ROOT / "scripts/reference/reasons.toml").read_text(encoding="utf-8"))
    codes = {
        code
        for each in ("Comparisons", "Claims", "Rankings", "Reproductions")
        for code in listed[each]["codes"]
    }
    # Only the pilot asks why commands are unfit for lockstep, and `verify` does not repeat that.
    core = [each for each in ROOT.glob("benchseal/core/*.py") if each.name != "lockstep_eligibility.py"]
    given = codes_in_source(core, "Reason", 0) | codes_in_source(core, "Outcome", 1)
    assert {"too-few-trials", "within-margin", "client-lagged", "confirmed"} <= given
    given |= codes_in_source(core, "Finding", 3)
    assert (codes | given) - codes_in_results(
        [*vectors.FOLDER.glob("*.jsonl"), *CURRENT.glob("*.jsonl")]
    ) == set()


def recorded_findings(folder):
    return [Finding(**each["input"]["finding"]) for each in vectors.read(folder / "findings.jsonl").values()]


def test_every_code_that_a_fairness_check_can_give_is_in_a_vector():
    recorded = {(each.check, each.reason_code) for each in recorded_findings(CURRENT)}
    assert {
        (check, code) for check, codes in fairness._TEMPLATES.items() for code in codes
    } - recorded == set()
    given = codes_in_source(ROOT.glob("benchseal/*/**/*.py"), "Finding", 3)
    assert ("same-data" in given, given - {code for _, code in recorded}) == (True, set())


def test_every_recorded_finding_still_has_a_sentence_for_its_details():
    advice = SimpleNamespace(words=str, campaign=SimpleNamespace(baseline_name="old"))
    findings = [each for folder in {file.parent for file in FILES} for each in recorded_findings(folder)]
    assert [each for each in findings if fairness.sentence(each, advice) == each.reason_code] == []


def returning(value):
    return lambda *_, **__: value


def rules_with(floor=CLAIM_FLOOR, **estimators):
    return sequential_rules(RANK_ESTIMATORS._replace(**estimators), floor)._replace(fails_checks=True)


@pytest.mark.parametrize(
    ("rules", "vector"),
    [
        (rules_with(None), "below-the-floor"),
        (rules_with(ClaimFloor(40, 60)), "floor-of-trials"),
        (rules_with(ClaimFloor(30, 90)), "floor-of-seconds"),
        (rules_with(processes=RANK_ESTIMATORS.blocks), "suite-with-outliers"),
        (rules_with()._replace(fails_checks=False), "stale-check"),
    ],
)
def test_another_row_of_rules_changes_a_recorded_result(monkeypatch, rules, vector):
    monkeypatch.setitem(RULES, 3, rules)
    assert differences(vectors.FOLDER / "schema-3" / "verdicts.jsonl", vector)


@pytest.mark.parametrize(
    ("target", "replacement", "vector"),
    [
        ("claim_floor.ClaimFloor.for_study", lambda floor, _: floor, "verdicts/floor-of-a-shard"),
        ("scheduler.first_warmups", returning(1), "verdicts/slow-warm-up"),
        ("scheduler.SequentialScheduler._begin_recheck", returning(False), "verdicts/suite-rechecks-layouts"),
        (
            "scheduler.SequentialScheduler._begin_recheck",
            returning(False),
            "verdicts/suite-rechecks-processes",
        ),
        ("scheduler._BLOCKS_TO_BOUND", 0, "verdicts/suite-unbounded"),
        ("guards.Guards.may_be_layout", None, "verdicts/suite-may-be-layout"),
        ("absolute_claims.absolute_status", returning("holds"), "verdicts/limits"),
        (
            "observations.DetailedObservations.speedup_bounds",
            returning(frozenset()),
            "verdicts/limits-on-a-bound",
        ),
        ("study.AcceptedSlowdown.covers", returning(True), "verdicts/slowdown-accepted"),
        ("counts._usual", max, "verdicts/stray-count"),
        ("judging._Judge._unequal_work", returning(None), "verdicts/to-zero-with-less-work"),
        ("peak_memory._LEAST_BYTES", 0, "verdicts/memory-alike"),
        ("peak_memory._upper_bound", returning(None), "verdicts/memory-too-small"),
        ("verdicts.memory_changes", returning([]), "verdicts/memory-doubles"),
        ("judging.answer_failures", returning([]), "verdicts/agreement-short"),
        ("judging.failure_behind", returning(None), "verdicts/background-work"),
        ("judging.without_accepted", lambda guards, _: guards, "verdicts/less-work-accepted"),
        ("judging.waits_in_lockstep", returning(None), "verdicts/waits"),
        ("outside_clock._USUAL_FACTOR", math.inf, "verdicts/outside-the-clock"),
        ("guards._ROUGHLY_ALIKE", 0, "verdicts/shorter-streams"),
        ("fairness.Finding.concerns", returning(True), "verdicts/one-case-unfair"),
        ("verdicts.answer_totals", returning([]), "verdicts/checked-answers"),
        ("judging.leads", returning([]), "verdicts/ranking"),
        ("verdicts.withhold_verdicts", lambda judgement, *_: judgement, "findings/code/own-copy"),
        ("capacity._crossing", lambda good, _: good.sustained, "loads/capacity"),
        ("arrivals.typical_arrivals", lambda _, count, __: range(count), "loads/capacity"),
        ("capacity.Probe.spoiled", False, "loads/capacity-at-least"),
        ("load_trials.time_bound", returning(None), "loads/one-refused"),
        ("load_trials.MOST_TRIES", 1, "loads/sent-again"),
        ("combination.missing_runs", returning([]), "combinations/shard-missing"),
        ("loop_rules._HELD_OUT_SHARE", 0, "loops/small"),
    ],
)
def test_switching_off_an_estimator_or_a_check_changes_a_recorded_result(
    monkeypatch, target, replacement, vector
):
    monkeypatch.setattr(f"benchseal.core.{target}", replacement)
    kind, _, name = vector.partition("/")
    assert differences(vectors.FOLDER / "schema-3" / f"{kind}.jsonl", name)
