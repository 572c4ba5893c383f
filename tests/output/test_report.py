import json
import re
import shutil
import urllib.request

import pytest
from browser import open_page, overflows
from support import FIXTURES, linux_only

from benchseal.bundle.export import write_report
from benchseal.output.report import render_report
from benchseal.output.result_builder import build_result
from benchseal.proxy import Difference
from benchseal.schemas.machine import Device, DeviceState
from benchseal.store.reader import RunReader


def sealed(run):
    return run.data / "report.html"


def source(run):
    return sealed(run).read_text(encoding="utf-8")


def follow_links(page):
    addresses = page.eval_on_selector_all("a", "all => all.map(a => a.href)")
    assert all(address.startswith("file:") for address in addresses)
    for address in addresses:
        urllib.request.urlopen(address).close()
    return addresses


def test_the_page_leads_with_the_verdict_and_draws_it_truly(won):
    run, result = won
    with open_page(sealed(run)) as page:
        order = page.eval_on_selector_all("main > *:not(#notes)", "all => all.map(each => each.id)")
        assert order == [
            "verdict",
            "speedups",
            "compared",
            "samples",
            "scaling",
            "budget",
            "earlier",
            "evidence",
            "machine",
            "reproduce",
        ]
        assert page.locator(".verdict.bad .summary").inner_text().startswith(result.summary)
        assert page.locator(".verdict b").all_inner_texts() == ["FAIL:", "UNDECIDED:", "PASS:"]
        for name, beyond in (("tiled", True), ("naive", False)):
            row = page.locator("#speedups .row:not(.overall)", has_text=name).first
            centre, claim = (row.locator(mark).bounding_box()["x"] for mark in (".whole circle", ".claim"))
            assert (centre > claim) == beyond
            assert row.locator("circle").count() == 3
        assert result.evidence[0].reading.kernels[0].name in page.locator("#evidence").inner_text()
        assert any("profile" in address for address in follow_links(page))
        assert not overflows(page)


@pytest.mark.slow
def test_a_report_written_elsewhere_still_links_to_the_run(won, tmp_path):
    write_report(won[0], tmp_path / "copy.html")
    with open_page(tmp_path / "copy.html") as page:
        assert (won[0].data / "result.json").as_uri() in follow_links(page)


@pytest.mark.slow
def test_names_stay_text(hostile):
    with open_page(sealed(hostile[0]), dark=True) as page:
        words = page.locator("main").inner_text()
        assert page.locator("img").count() == 0
        assert all(name in words for name in ("<script>alert(1)</script>", "{{ 7*7 }}", "&amp;"))
        assert not set(words) & set("\x1b\x00\u202e")
        assert not overflows(page, 1200)
        assert not overflows(page)


@pytest.mark.slow
def test_seventeen_variants_on_eight_cases_stay_readable(lab):
    speedups = {f"tile-{place}": 1 + place / 20 for place in range(17)}
    run, _ = lab.harness(speedups, sizes=[64 << place for place in range(8)])
    with open_page(sealed(run), dark=True) as page:
        assert (
            page.locator(".overview .cell").count()
            == page.locator("#speedups .whole").count()
            == 16 * (8 + 1)
        )
        assert page.locator("#scaling figure").count() == 16
        colours = "[getComputedStyle(document.body).color, getComputedStyle(document.body).backgroundColor]"
        dark = page.evaluate(colours)
        assert not overflows(page)
        assert page.locator("#speedups .row .marks").last.bounding_box()["width"] > 300
        last = page.locator("#samples .row").last
        assert not last.is_visible()
        page.emulate_media(media="print")
        assert page.evaluate(colours) != dark
        assert last.evaluate("row => row.checkVisibility()")
        assert not overflows(page, 700)


@pytest.mark.slow
def test_failed_attempts_and_earlier_runs_are_not_hidden(lab):
    earlier, _ = lab.harness({"old": 1, "new": 1})
    (lab.folder / "crash").touch()
    run, _ = lab.harness({"old": 1, "new": 2})
    assert "No result: " in source(run)
    assert "Never started: evidence" in source(run)
    (lab.folder / "crash").unlink()
    lab.retry(run, "Reseated <the> card")
    with open_page(sealed(run)) as page:
        story = page.locator("#budget .story").inner_text()
        assert "the device fell off the bus" in story
        assert "Reseated <the> card" in story
        assert page.locator("#speedups .lost").count() == 1
        cells = page.locator("#earlier td").all_inner_texts()
        assert cells[:3] == [earlier.id, "complete", "different"]
        assert "equivalent" in cells[3]
        assert any("attempts/measurement-b-1/failure.txt" in address for address in follow_links(page))


@pytest.mark.slow
@linux_only
def test_earlier_runs_say_whether_their_inputs_were_the_same(lab):
    for script in ("true", "true # changed", "true"):
        (lab.folder / "work.sh").write_text(script)
        run, _ = lab.run('name = "again"\nmeasure = { blocks = 3 }\nvariants.only.command = "sh work.sh"')
    assert sorted(re.findall("<td>(the same|different|unknown)</td>", source(run))) == [
        "different",
        "the same",
    ]


@pytest.mark.slow
def test_timed_commands_show_their_tuning_their_failures_and_their_timeline(commands):
    with open_page(sealed(commands[0])) as page:
        assert page.locator("#pilot .badge", has_text="selected").count() == 2
        assert "crash" in page.locator("#samples .bad").first.inner_text()
        assert page.locator("#machine .mark.bad").count() > 0
        assert page.locator("#machine .dot.c0").count() == 2 * 3 * 9
        assert not overflows(page)


@linux_only
def test_a_lone_variant_shows_its_median_and_its_cache_state(lab):
    (lab.folder / "m.safetensors").write_bytes(b"x" * 8192)
    run, result = lab.run(
        """
        name = "lone"
        measure = { blocks = 6 }
        variants.only = { command = "true", cache = { mode = "warm", snapshot = "m.safetensors" } }
        """
    )
    assert result.status == "complete"
    assert 'id="measurements"' in source(run)
    assert 'id="speedups"' not in source(run)
    assert "100.0% – 100.0%" in source(run)


def test_a_sanitizers_finding_is_shown_and_reddens_the_verdict(lab):
    shown = f"print(open({str(FIXTURES / 'tools' / 'compute-sanitizer-overrun.log')!r}).read())"
    extra = (
        f'[[evidence]]\nname = "memcheck"\nrequired = false\ncommand = ["PYTHON", "-c", {json.dumps(shown)}]'
    )
    run, _ = lab.harness({"old": 1, "new": 2}, extra=extra)
    assert "verdict bad" in source(run)
    assert "<pre>Invalid __global__" in source(run)


def test_device_state_and_proxy_counters_are_shown(won, tmp_path):
    folder = shutil.copytree(won[0].folder, tmp_path / "run")
    path = folder / "data" / "measurement-a" / "phase-status.json"
    device = Device(index=0, name="Card", uuid="GPU-1", sm_clock_mhz=1410, throttle_reasons=["hw_slowdown"])
    change = Difference(
        seconds=2,
        respawned=False,
        rounds=10,
        rounds_per_second=5,
        counters={"hits": 1234, "fell": None},
        rates={"hits": 617, "fell": None},
    )
    added = {
        "devices": {"before": DeviceState(driver="550.54", devices=[device]).document()},
        "proxy": change.document(),
    }
    path.write_text(json.dumps(json.loads(path.read_text()) | added))
    page = render_report(RunReader(folder), won[1])
    for words in ("550.54", "1,410 MHz", "hw_slowdown", "<td>unknown</td>", "1,234", "617 a second"):
        assert words in page


@pytest.mark.parametrize("ended", range(6))
def test_a_run_killed_in_any_phase_has_a_report(commands, tmp_path, ended):
    data = shutil.copytree(commands[0].folder, tmp_path / "run") / "data"
    entries = json.loads((data / "gpu-ledger.json").read_text())
    kept = entries[:ended]
    for entry in entries[max(0, ended - 1) :]:
        shutil.rmtree(data / entry["phase"])
    for entry in kept[-1:]:
        entry.update(status="running", elapsed_seconds=None)
    (data / "gpu-ledger.json").write_text(json.dumps(kept))
    contents = RunReader(data.parent)
    page = render_report(contents, build_result(contents))
    assert "No result: " in page
    assert "verdict good" not in page


@pytest.mark.parametrize(
    ("speedups", "noise"), [({"a": 1, "b": 1}, 0), ({"a": 1e-97, "b": 1e99, "c": -1}, 1)]
)
def test_identical_and_absurd_values_are_drawn(lab, speedups, noise):
    run, result = lab.harness(speedups, sizes=(-1, 0, 1, 2), blocks=130, noise=noise)
    assert result.status == "complete"
    assert 'class="bars' in source(run)
    assert "nan" not in source(run)


def test_the_size_does_not_grow_with_the_trials(lab):
    small, large = (
        len(source(lab.harness({"old": 1, "new": 2}, blocks=blocks)[0])) for blocks in (200, 2000)
    )
    assert large < 1.25 * small + 30_000  # a longer phase also has a resource timeline
