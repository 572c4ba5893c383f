"""Counts, zero included, and the rules for suites."""

import dataclasses
import random
import sys

import pytest
import simulation
from support import call, cli_json

from benchseal.core.counts import count_ratio, spanning_ratio
from benchseal.core.planning import TimeBudget
from benchseal.core.rules import CURRENT_RULES, RULES
from benchseal.core.sample_checks import first_departure
from benchseal.core.study import Claim, SuitePlan


@pytest.mark.parametrize(
    ("ours", "theirs", "better", "verdict", "code"),
    [
        ([0] * 6, [0] * 6, "lower", "equivalent", "within-margin"),
        ([0] * 6, [1] * 6, "lower", "slower", "from-zero"),
        ([0] * 6, [1] * 6, "higher", "faster", "from-zero"),
        ([3] * 6, [0] * 6, "lower", "faster", "to-zero"),
        ([10] * 6, [11] * 6, "lower", "slower", "beyond-margin"),
        ([0, 5, 0, 0, 6, 0], [5, 5, 0, 6, 5, 5], "lower", "equivalent", "within-margin"),
        ([0, 5, 5, 0, 6, 5], [5] * 6, "lower", "inconclusive", "count-varies"),
        ([0] * 11 + [54], [8, 62] * 6, "lower", "slower", "from-zero"),
    ],
)
def test_a_count_is_its_least(ours, theirs, better, verdict, code):
    found, reason = spanning_ratio([count_ratio(ours, theirs, better)] * 2, better, 0.02).verdict(0.02)
    assert (found, reason.code) == (verdict, code)


def test_a_command_may_report_no_allocations(tmp_path):
    def printing(*allocs):
        lines = "\\n".join(
            f"Benchmark{name} 9 5.5 ns/op {each} allocs/op" for name, each in zip("ABCD", allocs, strict=True)
        )
        return f"command = ['{sys.executable}', '-S', '-c', 'print(\"{lines}\")']"

    (tmp_path / "campaign.toml").write_text(f"""name = "zero"
[measure]
blocks = 3
[metrics.allocs]
select = "allocs/op"
exact = true
[variants.old]
{printing(0, 0, 2, 4)}
[variants.new]
{printing(0, 1, 0, 4)}
[[claims]]
variant = "new"
no_worse_than = 0
[[claims]]
variant = "new"
no_worse_than = 0
cases = {{ "benchmark not" = "BenchmarkB" }}
""")
    result = cli_json("run", "--direct", "campaign.toml", cwd=tmp_path, expect=1)
    assert [each["verdict"] for each in result["comparisons"]] == [
        "equivalent",
        "slower",
        "faster",
        "equivalent",
    ]
    assert [each["status"] for each in result["claims"]] == ["refuted", "holds"]
    for command in ("verify", "show"):
        call(command, result["path"])
    call("diff", result["path"], result["path"])
    call("history", "zero", cwd=tmp_path)


def test_a_pattern_may_find_a_count_of_zero(tmp_path):
    (tmp_path / "campaign.toml").write_text(f"""name = "zero"
[measure]
blocks = 3
[metrics.misses]
pattern = 'misses (\\d+)'
exact = true
[variants.old]
command = ['{sys.executable}', '-S', '-c', 'print("misses 2")']
[variants.new]
command = ['{sys.executable}', '-S', '-c', 'print("misses 0")']
""")
    [row] = cli_json("run", "--direct", "campaign.toml", cwd=tmp_path)["comparisons"]
    assert (row["verdict"], row["reason_code"]) == ("faster", "to-zero")


def test_only_a_gate_on_allocations_that_nothing_counted_is_left_out(tmp_path):
    command = f"['{sys.executable}', '-S', '-c', 'print(\"BenchmarkA 9 5.5 ns/op\")']"
    (tmp_path / "campaign.toml").write_text(f"""name = "uncounted"
claims = [
    {{ variant = "new", metric = "allocs", no_worse_than = 0 }},
    {{ variant = "new", metric = "allocs", at_least = 2 }},
]
measure.blocks = 3
metrics.time.allocations = true
variants.old.command = {command}
variants.new.command = {command}
""")
    result = cli_json("run", "--direct", "campaign.toml", cwd=tmp_path, expect=1)
    assert [each["status"] for each in result["claims"]] == ["undecided"]


@pytest.mark.parametrize("recheck", ["layouts", "processes"])
def test_a_suite_rechecks_only_what_differs_and_luck_does_not_pass_for_a_slowdown(recheck):
    """Benchmark 0 is slower. Benchmark 1 is so only as built, or in its first process."""

    def seconds(variant, case):
        is_slower = variant == "new" and (case == 0 or (case == 1 and machine.slot.set is None))
        return 0.01 * (1.2 if is_slower else 1)

    machine = simulation.Machine(random.Random(0), seconds, simulation.spiky(0.02))
    gate = [Claim("new", "wall", {}, no_worse_than=0.03, statistic="median")]
    suite = SuitePlan(rechecks=[recheck] * 10, layouts=256)
    study = simulation.study(10, gate, suite=suite, soft_limit=5, claim_limit=180)

    run = simulation.simulate(study, machine)

    assert [row.keys["verdict"] == "slower" for row in run.judgement.comparisons] == [True] + [False] * 9
    for attempt, looks in zip(run.attempts, run.looks, strict=True):
        assert {each.case["n"] for each in attempt.trials if each.set is not None} == {0, 1}
        scheduler = RULES[CURRENT_RULES].scheduler(study, run.plan, attempt.phase)
        assert first_departure(study, scheduler, attempt.trials, looks, study.deadline) is None
    first, second = ({each.layout for each in attempt.trials} - {None} for attempt in run.attempts)
    assert first.isdisjoint(second)
    assert bool(first) == (recheck == "layouts")


def test_a_goodput_that_is_seldom_above_zero_is_not_the_same_as_none():
    found = count_ratio([0, 0, 0, 0, 3, 3], [0] * 6, "higher", span_all=True)
    assert found.verdict(0.02)[0] == "inconclusive"


def suite_gate(machine, count, **limits):
    """Simulate a suite's gate, and return the run and the largest loss that it leaves possible."""
    gate = [Claim("new", "wall", {}, no_worse_than=0.03, statistic="median")]
    suite = SuitePlan(rechecks=["layouts"] * count, layouts=256)
    room = TimeBudget(1e6, 1e6)
    run = simulation.simulate(simulation.study(count, gate, suite=suite, **limits), machine, room=room)
    return run, 1 / run.judgement.claims[0].keys["worst"] - 1


@pytest.mark.parametrize("seed", range(3))
def test_slow_links_do_not_leave_a_harmless_change_unbounded(seed):
    """It is faster as built, and so rechecked, where each layout costs seconds and is far from the others."""

    def seconds(variant, _):
        if (layout := machine.slot.layout) is None:
            return 0.008 if variant == "new" else 0.01
        machine.now += 5
        return 0.01 * random.Random(f"{seed}/{variant}/{layout}").choice([1, 1.25])

    machine = simulation.Machine(random.Random(seed), seconds, simulation.normal(0.02))
    assert suite_gate(machine, 1, soft_limit=2, claim_limit=30)[1] < 0.1


def test_a_benchmark_right_on_its_limit_does_not_use_up_a_suites_time():
    machine = simulation.Machine(
        random.Random(0), simulation.speedup(1 / 1.03, 0.05), simulation.normal(0.05)
    )
    run, loss = suite_gate(machine, 6, soft_limit=2, claim_limit=1000)
    assert loss < 0.1
    assert max(looks[-1] for looks in run.looks) < 60


@pytest.mark.parametrize(
    ("loss", "as_built", "status"),
    [(0.05, ["A", "B"], "undecided"), (0.2, ["A", "B"], "refuted"), (0.05, [], "refuted")],
)
def test_a_loss_that_layout_could_explain_does_not_fail_a_suite_that_has_no_layouts(loss, as_built, status):
    machine = simulation.Machine(
        random.Random(0), simulation.speedup(1 / (1 + loss), 0.05), simulation.normal(0.01)
    )
    gate = [Claim("new", "wall", {}, no_worse_than=0.03, statistic="median")]
    suite = SuitePlan(rechecks=[None] * 2, only_as_built=as_built, layouts=256)
    study = simulation.study(2, gate, suite=suite, soft_limit=5, claim_limit=180)
    study = dataclasses.replace(study, cases=[{"benchmark": name} for name in "AB"])

    (claim,) = simulation.simulate(study, machine).judgement.claims

    assert claim.keys["status"] == status
    if status == "undecided":
        assert (claim.reason.code, claim.keys["blocked"]) == ("may-be-layout", False)
        assert 1 / claim.keys["worst"] - 1 < 0.1
