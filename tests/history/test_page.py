"""The history page's links and its fit on a phone, in the real browser."""

import shutil
from datetime import UTC, datetime, timedelta

import campaigns
import pytest
from browser import open_page, overflows, text_faults
from histories import nights, put, steady, summary
from support import cli, posix_only

from benchseal.config.shell import display
from benchseal.history.page import render_history, report_links, report_links_for_file
from benchseal.history.retention import prune
from benchseal.history.trend import read_history
from benchseal.store.folder import Store

NAME = "50% #1 é"


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """A store, and its runs: one pruned, one complete, one failed and one that was never sealed."""
    file = campaigns.write(tmp_path_factory.mktemp("my project"), name=NAME)
    runs = [campaigns.run(file)[0].run for _ in range(2)]
    prune(keep_last=1, store=runs[0].store.root)
    (file.parent / "fail-pilot").touch()
    return runs[0].store, [*runs, campaigns.run(file)[0].run, campaigns.start(file).run]


def write(store, path, name=NAME):
    history = read_history(name, store.location)
    path.write_text(render_history(history, report_links_for_file(name, store.location, path)), "utf-8")
    return path


@pytest.mark.slow
def test_every_run_leads_to_its_report_or_says_why_not(measured, tmp_path):
    store, (pruned, complete, failed, unsealed) = measured
    cli("history", NAME, "--store", store.root, "--html", "page.html", cwd=tmp_path)
    with open_page(tmp_path / "page.html") as page:
        page.locator("figure").first.locator("circle").first.click()
        assert page.locator("li:target").get_attribute("id") == f"run-{pruned.id}"
        assert "Pruned" in page.inner_text("li:target")
        assert f"benchseal report {display([unsealed.location])}" in page.inner_text(f"#run-{unsealed.id}")
        for run, link in ((complete, "figure >> nth=0 >> circle >> nth=1"), (failed, f"#run-{failed.id} a")):
            page.click(link)
            page.wait_for_url((run.data / "report.html").as_uri())
            assert run.id in page.inner_text("body")
            page.go_back()


@pytest.mark.slow
@posix_only
def test_links_hold_wherever_the_page_is_written_and_when_it_moves_with_its_store(measured, tmp_path):
    store, run = Store(shutil.copytree(measured[0].root, tmp_path / "a" / "store")), measured[1][1]
    (tmp_path / "a" / "deep" / "er").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "a" / "deep" / "er")
    write(store, tmp_path / "link" / "page.html")
    write(store, store.root / run.group / "page.html")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    with open_page(moved / "deep" / "er" / "page.html") as page:
        for address in (page.url, (moved / "store" / run.group / "page.html").as_uri()):
            page.goto(address)
            page.click(f"#run-{run.id} a")
            page.wait_for_url((moved / "store" / run.key / "data" / "report.html").as_uri())


@pytest.mark.slow
def test_a_step_leads_to_its_runs_and_no_run_is_too_old_to_reach(tmp_path):
    store = Store(tmp_path / "store")
    runs = nights(store, steady(10, 140) + steady(12, 5))
    for run in runs:
        (store.root / "tiny" / run.run_id / "data").mkdir(parents=True)
        (store.root / "tiny" / run.run_id / "data" / "report.html").touch()
    urls = [f"store/tiny/{run.run_id}/data/report.html" for run in runs]
    with open_page(write(store, tmp_path / "page.html", "tiny")) as page:

        def links(selector):
            return page.locator(selector).evaluate_all("all => all.map(each => each.getAttribute('href'))")

        assert links(".runs a") == urls[::-1]
        assert links(".step a") == urls[139:141] * 2
        assert links("a:has(rect.bad)") == [urls[140]] * 2
        assert len(links("a:has(circle)")) == page.locator("circle").count() > 0


@pytest.mark.slow
def test_a_bucket_gets_commands_from_a_file_and_links_from_a_server(bucket, tmp_path):
    file = campaigns.write(tmp_path)
    run, unsealed = campaigns.run(file, store=bucket)[0].run, campaigns.start(file, store=bucket).run
    page = write(run.store, tmp_path / "page.html", "tiny").read_text("utf-8")
    assert ("report.html" in page, f"benchseal report {run.location}" in page) == (False, True)
    served = report_links("tiny", bucket, "../")
    assert served.urls == {run.id: f"../{run.id}/data/report.html"}
    assert list(served.commands) == [unsealed.id]


@pytest.mark.slow
def test_no_text_is_clipped_or_overlaps_on_a_phone(tmp_path):
    store, first = Store(tmp_path / "store"), datetime.now(UTC) - timedelta(days=30)
    scales = [(12_000, "requests/s"), (999_000, "tokens a second and GPU"), (4.2e9, "instructions")]
    scales += [(3e-7, "J"), (0.000123, ""), (1010, "MiB"), (1020 * 2**20, "B"), (125, "s"), (-4000, "score")]
    for machine, apart in (("days", timedelta(days=1)), ("hours", timedelta(hours=1))):
        for night, value in enumerate(steady(1, 12) + steady(1.2, 4)):
            run = summary(first + apart * night + timedelta(seconds=len(machine)), value, machine=machine)
            figures = [
                run.measurements[0].model_copy(update={"median": value * size, "unit": unit})
                for size, unit in scales
            ]
            put(store, run.model_copy(update={"measurements": figures}))
    with open_page(write(store, tmp_path / "page.html", "tiny")) as page:
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert text_faults(page, (360, 390, 1280)) == []
        assert not overflows(page, 360)
        for caption, label in (("requests/s", "12,000"), ("billion instructions", "5.0")):
            chart = page.locator("figure", has=page.locator("figcaption", has_text=caption)).first
            assert label in chart.locator("text").all_text_contents()
