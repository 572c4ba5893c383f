"""The overview of all campaigns, as data and in the real browser."""

import pytest
from browser import open_page, overflows, text_faults
from histories import backfilled, commit, nights, over_cases, put, steady, watched
from support import cli, cli_json

from benchseal.history.acceptance import accept
from benchseal.history.overview import read_overview
from benchseal.history.publishing import publish
from benchseal.store.folder import Store

SLOWED = steady(10, 10) + steady(13, 4)
MARKUP = '<img src=x> "a" #b 50% é'


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def by_name(store):
    return {each.name: each for each in read_overview(store.root).campaigns}


def test_each_campaign_says_what_stands_what_last_night_found_and_whether_it_stopped(store):
    watched(store, SLOWED, name="stands")
    watched(store, SLOWED[:-1], name="new")
    watched(store, SLOWED + steady(10, 5), name="mended")
    watched(store, SLOWED, name="accepted")
    accept("accepted", "why", store=store.root)
    watched(store, steady(10, 5), name="stopped", until=4)
    last = nights(store, steady(10, 3), name="broken", hour=-20)[-1]
    put(store, last.model_copy(update={"status": "failed"}))
    nights(store, steady(10, 5) + [None] * 9, name="by hand", labels={})
    nights(store, SLOWED, name="bisect-0123abcd")
    found = {
        name: (
            len(each.open),
            each.last_night and each.last_night.outcome,
            each.stopped and each.stopped.nights,
        )
        for name, each in by_name(store).items()
    }
    assert found == {
        "stands": (2, "standing regression", None),
        "new": (2, "regression", None),
        "mended": (0, "no new step", None),
        "accepted": (0, "accepted slowdown", None),
        "stopped": (0, "no new step", 3),
        "broken": (0, "failed", 1),
        "by hand": (0, None, None),
    }


def test_a_case_or_a_machine_that_nights_no_longer_measure_has_stopped(store):
    watched(store, steady(10, 3), until=1, change=over_cases(3, ()))
    watched(store, [10], change=over_cases(2, ()))
    nights(store, [10, None, None, None], hardware="Old CPU")
    stopped = [each.subject for each in by_name(store)["tiny"].stopped_series]
    assert [(each.machine, each.case) for each in stopped] == [("Old CPU", {})] * 3 + [("Test CPU", {"n": 2})]


@pytest.mark.slow
def test_one_damaged_campaign_does_not_hide_the_others(store):
    watched(store, SLOWED)
    nights(store, [10], name="damaged")
    store.write("damaged/.alerts.json", b"{")
    done = cli("history", "--store", store.root, expect=3)
    assert (commit(10)[:12] in done.stdout, ".alerts.json" in done.stderr) == (True, True)


@pytest.mark.slow
def test_an_empty_store_has_an_overview(store, tmp_path):
    assert cli_json("history", "--store", store.root)["campaigns"] == []
    with open_page(publish(tmp_path / "site", store=store.root).path) as page:
        assert "benchseal nightly" in page.inner_text("#campaigns")
        assert not overflows(page)
    assert not store.root.exists()


@pytest.mark.slow
def test_among_60_series_a_row_leads_straight_to_its_chart_and_text_stays_text(store, tmp_path):
    watched(store, SLOWED, name=MARKUP, change=over_cases(60, {57, 58}))
    accept(MARKUP, MARKUP, cases=["58"], store=store.root)
    watched(store, steady(10, 3), name="index.html", until=4)
    backfilled(store, [0.8] * 25 + [1] * 15, steps=[25])
    with open_page(publish(tmp_path / "site", store=store.root).path, width=375) as page:
        for _ in range(2):  # from the overview, and from the top of the campaign's own page
            page.click(".cause a:has-text('n=57')")
            chart = page.locator(".series:target")
            assert "n=57" in chart.locator("figcaption").inner_text()
            assert 0 <= chart.bounding_box()["y"] < 500 < page.evaluate("scrollY")
        assert page.inner_text("h1") == f"History of {MARKUP}"
        for link in ("All campaigns", "tiny"):
            page.evaluate("document.querySelectorAll('#accepted, #steps').forEach(each => each.open = true)")
            assert MARKUP in page.inner_text(".cause.muted")
            assert (page.locator("img").count(), overflows(page), text_faults(page, [375])) == (0, False, [])
            page.get_by_role("link", name=link).first.click()
        assert {"v1", "v3"} <= set(page.locator("figure text").all_text_contents())
        assert (page.locator("circle").count(), text_faults(page, [375])) == (40, [])
        assert "Change 25" in page.inner_text(".cause.bad")
