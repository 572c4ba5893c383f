import json
import sys
from pathlib import Path

import numpy as np
import pytest
from browser import open_page, overflows
from support import cli

from benchseal.errors import InputError, OperationError
from benchseal.monitor import Summary, finalize, read_timeline, run_monitored
from benchseal.monitor.leak_detection import memory_growth
from benchseal.records import parse

HEADER = "timestamp_iso,timestamp_epoch,gpu_index,memory_used_mb,memory_total_mb,memory_util_pct\n"
HOUR = np.arange(0, 3600, 5.0)


def write_run(root, used, *, step=5, extra="", run_id="run_1"):
    """A run as an older monitor leaves it: six columns, and one list of readings a device."""
    lines = [
        f"x,{1_700_000_000 + sample * step},{index},{value},1000,0\n"
        for sample, values in enumerate(zip(*used, strict=True))
        for index, value in enumerate(values)
    ]
    (root / run_id).mkdir()
    (root / run_id / "gpu_metrics.csv").write_text(HEADER + "".join(lines) + extra, encoding="utf-8")
    (root / "current_run_id").write_text(f"{run_id}\n", encoding="utf-8")


@pytest.mark.parametrize(
    ("shape", "leak"),
    [
        (HOUR / 36, True),
        (HOUR / 36 + HOUR % 60 * 3, True),
        (HOUR // 500 * 64, True),
        (np.where(HOUR < 3550, HOUR / 36, -900), True),
        (HOUR * 0, False),
        (HOUR % 300, False),
        ((HOUR > 2000) * 500, False),
        (np.minimum(HOUR, 1500), False),
        (500 * (1 - np.exp(-HOUR / 500)), False),
        (-HOUR / 36, False),
        (np.maximum(HOUR, 2200), None),
    ],
    ids=["steady", "under-gc", "steps", "exit", "flat", "gc", "step", "plateau", "cache", "falls", "late"],
)
def test_only_a_rising_floor_is_a_leak(shape, leak):
    noise = np.random.default_rng(1).normal(0, 3, len(HOUR))
    assert memory_growth("m", HOUR, 1000 + shape + noise).leak is leak


def ending(shape, share, level=-999):
    """The shape, with its last `share` spent at another level: by default, that of a shell alone."""
    return np.where(3600 * (1 - share) > HOUR, shape, level)


@pytest.mark.parametrize(
    ("shape", "leak"),
    [
        *((ending(HOUR / 36, share), True) for share in (0.05, 0.1, 0.25, 0.45)),
        (ending(HOUR / 36, 0.2, 0), True),
        (ending(HOUR / 36 + HOUR % 60 * 3, 0.2), True),
        (np.minimum(HOUR / 10, (3600 - HOUR) / 3), True),
        (ending(HOUR / 36 + (abs(HOUR - 1000) < 60) * 3000, 0.2), True),
        (ending(HOUR / 6, 0.7), None),
        (ending(HOUR / 2, 0.9), None),
        (ending(np.maximum(HOUR, 1800) - 1800, 0.2), None),
        (ending(HOUR * 0, 0.2), False),
        (ending(HOUR % 60 * 3, 0.2), False),
        (ending(np.minimum(HOUR, 1200), 0.2), False),
        (ending((HOUR > 1500) * 500, 0.2), False),
        (ending(HOUR * 2, 0.9, 100), False),
    ],
    ids=[
        *("5%", "10%", "25%", "45%", "freed", "under-gc", "gradual", "spike", "long-idle", "longer-idle"),
        *("late", "flat", "gc", "plateau", "step", "loading"),
    ],
)
def test_clean_up_at_the_end_neither_hides_a_leak_nor_makes_one(shape, leak):
    for seed in range(4):
        noise = np.random.default_rng(seed).normal(0, 1, len(HOUR))
        growth = memory_growth("m", HOUR, 1002 + shape + noise)
        assert growth.leak is leak, (seed, growth.reason)
        assert leak is False or "left out" in growth.reason


def test_the_rate_is_that_of_the_leak_and_too_few_readings_before_clean_up_are_no_answer():
    assert memory_growth("m", HOUR, 1000 + ending(HOUR / 36, 0.4)).mb_per_hour == pytest.approx(100)
    for idle in (10, 100):
        memory = np.array([*range(100, 1600, 100), *[1.0] * idle])
        assert memory_growth("m", HOUR[: len(memory)], memory).leak is None


@pytest.mark.parametrize(
    ("megabytes", "seconds", "leak"),
    [(12, 39, None), (20, 39, None), (78, 39, True), (30, 15, True), (12, 3600, True)],
)
def test_a_slight_rise_in_a_brief_run_may_be_a_cache(megabytes, seconds, leak):
    growth = memory_growth("m", np.linspace(0, seconds, 40), np.linspace(50, 50 + megabytes, 40))
    assert (growth.leak, "cache" in growth.reason) == (leak, True)


@pytest.mark.parametrize("is_ended", [False, True], ids=["running", "ended"])
@pytest.mark.parametrize(
    ("leaking", "quiet", "leak"),
    [(10, 1, True), (10, 5, None), (10, 8, None), (10, 15, False), (10, 50, False)],
)
def test_a_plateau_clears_a_rise_only_if_it_lasts_about_as_long(leaking, quiet, leak, is_ended):
    seconds = np.arange(0, leaking + quiet, 0.25)
    for seed in range(5):
        memory = (
            20 + 10 * np.minimum(seconds, leaking) + np.random.default_rng(seed).normal(0, 0.1, len(seconds))
        )
        memory[-1] *= not is_ended
        growth = memory_growth("m", seconds, memory)
        assert growth.leak is leak, (seed, growth.reason)
        assert (abs(growth.mb_per_hour) < 360) == (leak is False)  # a hundredth of the leak's rate


def test_fail_on_leak_fails_after_a_short_plateau(tmp_path):
    write_run(tmp_path, [[100 + 2 * min(sample, 40) for sample in range(60)]], step=0.25)
    done = cli("monitor", "finalize", "--root", tmp_path, "--fail-on-leak", "--json", expect=1)
    assert json.loads(done.stdout)["summary"]["leak"] is None


def test_noise_is_rarely_a_leak():
    random = np.random.default_rng(2)
    flags = [memory_growth("m", HOUR[:60], random.normal(1000, 50, 60)).leak for _ in range(200)]
    assert flags == [False] * 200


def test_the_growth_rate_ignores_spikes_and_few_samples_are_no_answer():
    memory = 1000 + HOUR / 36
    memory[::50] += 5000
    assert memory_growth("m", HOUR, memory).mb_per_hour == pytest.approx(100, rel=0.02)
    assert memory_growth("m", HOUR[:10], HOUR[:10]).leak is None


def test_statistics_and_the_leak_are_by_device(tmp_path):
    write_run(tmp_path, [range(100, 201), [500] * 101])
    bundle = finalize(backend="gpu", root=tmp_path)
    folder = tmp_path / "gpu_monitor_bundle_run_1"
    assert {path.name for path in folder.iterdir()} == {"gpu_metrics.csv", "report.html", "summary.json"}
    summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    assert (bundle.path, bundle.summary.document()) == (str(folder), summary)
    expected = {"samples": 101, "min": 100, "max": 200, "mean": 150, "p50": 150, "p95": 195}
    assert summary["devices"][0]["statistics"]["memory_used_mb"] == expected
    assert [device["growth"]["leak"] for device in summary["devices"]] == [True, False]
    assert (summary["leak"], summary["memory_growth_mb_per_hour"], summary["seconds"]) == (True, 720, 500)


def test_periods_merge_across_two_minutes_and_no_more(tmp_path):
    write_run(tmp_path, [[950, 500, 990, 949, 500, 960, 51, 50, 0]], step=60)
    periods = finalize(backend="gpu", root=tmp_path).summary.devices[0].periods
    assert [(p.kind, p.start_seconds, p.end_seconds, p.extreme_pct) for p in periods] == [
        ("high", 0, 120, 99),
        ("high", 300, 300, 96),
        ("low", 420, 480, 0),
    ]


def test_damage_is_counted_and_never_read_as_zero(tmp_path):
    write_run(tmp_path, [[500, "[N/A]", "nan", 700]], extra='\0\0"junk\n\nx,1700000020,0,1,1000,0')
    summary = finalize(backend="gpu", root=tmp_path).summary
    assert summary.devices[0].statistics["memory_used_mb"].min == 500
    assert "2 cut-off or damaged rows and 1 unreadable value" in summary.warnings[0].message


def test_a_device_with_no_memory_reading_is_not_called_free_of_leaks(tmp_path):
    write_run(tmp_path, [["[N/A]"] * 30])
    bundle = finalize(backend="gpu", root=tmp_path)
    assert (bundle.summary.leak, bundle.summary.warnings[0].code) == (None, "memory-unsupported")
    assert "memory was not reported" in Path(bundle.path, "report.html").read_text(encoding="utf-8")


def test_a_stall_is_reported(tmp_path):
    write_run(tmp_path, [[500] * 9], extra="x,1700009000,0,500,1000,50\n")
    assert [warning.code for warning in finalize(backend="gpu", root=tmp_path).summary.warnings] == [
        "sampling-gap"
    ]


def test_what_cannot_be_finalized_says_why(tmp_path):
    with pytest.raises(InputError, match="No monitor was started"):
        finalize(backend="gpu", root=tmp_path)
    write_run(tmp_path, [[]])
    with pytest.raises(OperationError, match="no whole sample"):
        finalize(backend="gpu", root=tmp_path)
    with pytest.raises(InputError, match="--backend gpu run_1"):
        finalize(backend="host", root=tmp_path)
    with pytest.raises(InputError, match="not a run id"):
        finalize("../run_1", backend="gpu", root=tmp_path)
    (tmp_path / "run_1" / "gpu_metrics.csv").write_text(HEADER.replace(",", ";"), encoding="utf-8")
    with pytest.raises(OperationError, match="comma-separated"):
        finalize(backend="gpu", root=tmp_path)
    assert {path.name for path in tmp_path.rglob("*")} == {"current_run_id", "run_1", "gpu_metrics.csv"}


def test_a_long_run_keeps_its_spike_in_a_report_that_does_not_grow(tmp_path):
    sizes = []
    for samples in (4_000, 40_000):
        used = np.random.default_rng(3).integers(300, 400, samples)
        used[::50], used[1234] = 960, 999
        write_run(tmp_path, [used], run_id=f"run_{samples}")
        sizes.append(Path(finalize(backend="gpu", root=tmp_path).path, "report.html").stat().st_size)
        (track,) = read_timeline(tmp_path / f"run_{samples}", points=50).tracks
        assert len(track.points) <= 50
        assert (1234 * 5, 999) in track.points
    assert sizes[1] < 1.05 * sizes[0]


@pytest.mark.slow
def test_the_report_reads_offline_and_on_a_phone(tmp_path):
    write_run(tmp_path, [range(900, 1000), [500] * 100])
    with open_page(Path(finalize(backend="gpu", root=tmp_path).path, "report.html")) as page:
        assert page.inner_text("#leak") == "Likely"
        assert page.locator("path.line").count() == 2
        assert "99.9%" in page.inner_text("#periods")
        assert not overflows(page)


@pytest.mark.slow
def test_the_page_names_the_command_as_text_with_its_exit_code_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_planted123")
    words = ["<img src=x>" + "w" * 200, "--api-key", "sk-planted456", "hf_planted123"]
    command = [sys.executable, "-c", "raise SystemExit(7)", *words]
    folder = Path(run_monitored(command, "host", root=tmp_path).bundle.path)
    summary = finalize(backend="host", root=tmp_path).summary
    assert (summary.command, summary.returncode) == ([*command[:-2], "***", "***"], 7)
    assert not [path for path in tmp_path.rglob("*.*") if b"planted" in path.read_bytes()]
    with open_page(folder / "report.html") as page:
        assert "'raise SystemExit(7)' '<img src=x>w" in page.inner_text("#command")
        assert (page.inner_text("#exit"), page.get_attribute("#exit", "class")) == ("7", "bad")
        assert page.inner_text("#cost").endswith("%")
        assert not overflows(page)


@pytest.mark.parametrize(("note", "shown"), [('{"command": ["soak"]}', True), ('{"comm', False)])
def test_a_run_whose_monitor_was_killed_claims_no_exit_code(tmp_path, note, shown):
    write_run(tmp_path, [[500] * 3])
    (tmp_path / "run_1" / "command.json").write_text(note, encoding="utf-8")
    page = Path(finalize(backend="gpu", root=tmp_path).path, "report.html").read_text(encoding="utf-8")
    assert ('id="exit"' in page, 'id="exit" class="muted">Unknown' in page) == (shown, shown)


@pytest.mark.parametrize(("each", "warnings"), [(0.001, []), (0.06, ["monitor-cost"])])
def test_the_monitors_own_cost_is_reported(tmp_path, each, warnings):
    write_run(tmp_path, [[]])
    rows = [f"x,{1_700_000_000 + n},0,500,1000,50,{1 + n * each}\n" for n in range(30)]
    header = HEADER.replace("\n", ",monitor_cpu_seconds\n")
    (tmp_path / "run_1" / "gpu_metrics.csv").write_text(header + "".join(rows), encoding="utf-8")
    summary = finalize(backend="gpu", root=tmp_path).summary
    assert (summary.monitor_cpu_cores, [warning.code for warning in summary.warnings]) == (each, warnings)


def test_an_older_run_and_summary_have_no_cost_and_no_command(tmp_path):
    write_run(tmp_path, [[500] * 3])
    summary = finalize(backend="gpu", root=tmp_path).summary
    older = summary.document()
    assert [older.pop(key) for key in ("monitor_cpu_cores", "command", "returncode")] == [None] * 3
    assert parse(Summary, older, "summary.json") == summary
