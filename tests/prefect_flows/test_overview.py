# ruff: noqa: F811 - fixtures are imported, and then named as arguments
"""The overview and standing regressions, as `serve` and a night's flow run show them."""

import json
import re

import campaigns
import httpx
import pytest
from browser import chromium
from histories import commit, steady, watched
from prefect_server import api, artifacts, background, picture, poll, server  # noqa: F401
from support import BENCHSEAL, linux_only

from benchseal.flows.nightly_evidence import nightly_evidence
from benchseal.process import free_port
from benchseal.store.folder import Store

pytestmark = pytest.mark.slow


def slowed(folder):
    """A store in which a regression was confirmed last night, and the campaign that continues it."""
    store = Store(folder / "runs")
    watched(store, steady(8, 10) + steady(10, 3), change=lambda run: run.model_copy(update={"machine": "ci"}))
    return store, campaigns.write(folder, top='machine = "ci"')


def test_a_nights_message_and_artifact_show_what_stands(api, server, tmp_path):
    store, file = slowed(tmp_path)
    state = nightly_evidence([str(file)], store=store.location, return_state=True)
    shown = artifacts(api, state.state_details.flow_run_id)["nightly-evidence"]["data"]
    assert state.is_completed()
    assert all("standing" in text and commit(10)[:12] in text for text in (state.message, shown))
    assert 'class="band regression"' in picture(shown)
    [overview] = re.findall(r"\((/reports/[^)]*index\.html)\)", shown)
    assert commit(10)[:12] in server.http.get(overview).text


@linux_only
@pytest.mark.timeout(900)
def test_serves_link_leads_to_the_overview_and_on_to_a_chart_and_a_report(tmp_path):
    store, file = slowed(tmp_path)
    run = campaigns.run(file, store=store.root)[0].run
    command = [*BENCHSEAL, "serve", "--port", free_port(), "--store", "runs", "--json"]
    log, env = tmp_path / "serve.out", {"PREFECT_HOME": str(tmp_path / "home")}
    with background(command, log, env=env, cwd=tmp_path), chromium() as browser:
        status = json.loads(poll(lambda: (text := log.read_text()).endswith("}\n") and text))
        page = browser.new_page()
        page.goto(status["overview_url"], wait_until="commit")
        page.locator(".cause .rows a").first.click(timeout=120_000)
        page.locator(".series:target circle").last.click(timeout=120_000)
        page.locator("#verdict", has_text=run.id).wait_for(timeout=120_000)
        page.goto(
            status["overview_url"], wait_until="commit"
        )  # a used link serves a browser that is signed in
        page.locator("#slower").wait_for(timeout=120_000)
        assert httpx.get(page.url.partition("?")[0], trust_env=False).status_code == 401
