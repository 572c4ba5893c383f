"""The pages that benchseal's server shows, and the charts in its artifacts."""

import json
import os
import re
import uuid
from types import SimpleNamespace
from urllib.parse import quote, urljoin

import campaigns
import pytest
from browser import chromium
from prefect_server import artifacts, client_of, link, picture, shared, sign_in
from support import posix_only

from benchseal.store.lookup import find_run

NAME = "a #b (c) é"
SCRIPT = (
    "<p>written by a command</p><script>document.title = 'ran'; localStorage.ran = 1;"
    "fetch('/api/flows/count', {method: 'POST'})</script>"
)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """One flow run, of a campaign with long names, in a store beside a file that is not for showing."""
    from benchseal.flows.campaign import campaign

    folder, server = tmp_path_factory.mktemp("reports"), shared()
    long = f"[variants.{'wide-' * 12}]\ncommand = {campaigns.emit(40)}\n"
    file = campaigns.write(folder, name=NAME, measure="blocks = 8\nwarmup = 0", tables=long + campaigns.CLAIM)
    (folder / "private.txt").write_text("private")
    with client_of(server.api_url, server.home) as client:
        state = campaign(file=str(file), store=str(folder / "store"), return_state=True)
        assert state.is_completed(), state.message
        found = artifacts(client, state.state_details.flow_run_id)
    shown = {key.split("-")[3]: each for key, each in found.items() if each["key"]}
    base = f"/reports/{state.state_details.flow_run_id}"
    return SimpleNamespace(folder=folder, run=find_run("latest", folder / "store"), shown=shown, base=base)


def fetch(path, method="GET"):
    """With the path as it is: a client would resolve its dots."""
    return shared().http.request(method, shared().url, extensions={"target": path.encode()})


def test_a_run_links_to_its_report_its_files_and_its_history(finished):
    run, address = finished.run, link(finished.shown["report"])
    assert address == f"{finished.base}/{quote(run.key)}/data/report.html" == link(finished.shown["verdict"])
    assert fetch(address).content == (run.data / "report.html").read_bytes()
    samples = fetch(address.replace("report.html", "measurement-a/samples.jsonl"))
    assert samples.content == (run.data / "measurement-a" / "samples.jsonl").read_bytes()
    assert samples.headers["content-type"].startswith("text/plain")
    history = link(finished.shown["history"])
    page = fetch(history).text
    assert f"History of {NAME}" in page
    assert address in {urljoin(history, each) for each in re.findall('href="(.*?)"', page)}


@pytest.mark.parametrize("method", ["PUT", "POST", "PATCH", "DELETE"])
def test_nothing_can_be_changed(finished, method):
    before = (finished.run.data / "report.html").read_bytes()
    assert fetch(link(finished.shown["report"]), method).status_code in (404, 405)
    assert (finished.run.data / "report.html").read_bytes() == before


@posix_only
def test_only_the_runs_own_files_are_shown(finished):
    run, private = finished.run, finished.folder / "private.txt"
    (run.data / "out.txt").symlink_to(private)
    (run.data / "up").symlink_to(finished.folder)
    (run.data / "loop").symlink_to("loop")
    os.mkfifo(run.data / "pipe")
    (run.folder.parent / "20200101-000000-00000000").symlink_to(finished.folder)
    group, key = quote(run.group), quote(run.key)
    paths = [
        "../private.txt",
        f"{key}/../../../private.txt",
        f"{key}/%2e%2e/%2e%2e%2f..%2fprivate.txt",
        f"{key}/{private}",
        str(private),
        *(f"{key}/data/{name}" for name in ("out.txt", "up/private.txt", "loop", "pipe", "a%00b", "x" * 999)),
        f"{key}/data",
        f"{group}/20200101-000000-00000000/private.txt",
        f"{group}/.state/{run.id}/campaign-path.json",
        f".flow-runs/{finished.base.rpartition('/')[2]}",
        "nobody/history.html",
        "page.html",
    ]
    assert {path: fetch(f"{finished.base}/{path}").status_code for path in paths} == dict.fromkeys(paths, 404)
    assert fetch(f"/reports/{uuid.uuid4()}/{key}/data/report.html").status_code == 404


def test_there_is_no_link_to_a_page_that_the_server_cannot_show(api, tmp_path):
    from prefect import flow

    from benchseal.store.folder import Store
    from benchseal.tasks import delivery, links

    @flow
    def elsewhere():
        line = delivery.BestEffortClient()
        return links.in_store(Store(tmp_path), "a/20200101-000000-00000000/data/report.html", line), line.down

    assert elsewhere() == (None, False)


@pytest.mark.slow
def test_in_a_browser_a_runs_files_cannot_script_the_ui_and_the_forest_plot_is_legible(finished):
    for name in ("own.html", "own.svg", "own.js"):
        (finished.run.data / name).write_text(SCRIPT)
    data = shared().url + link(finished.shown["report"]).removesuffix("report.html")
    with chromium() as browser:
        page, asked = browser.new_page(viewport={"width": 1280, "height": 900}), []
        page.route(lambda url: not url.startswith(shared().url), lambda route: route.abort())
        sign_in(page, shared())
        page.goto("about:blank")
        page.on("request", lambda request: asked.append(request.url.partition("?")[0]))
        page.goto(data + "own.html", wait_until="commit")
        page.get_by_text("written by a command").wait_for()
        assert (page.title(), page.evaluate("origin"), set(asked)) == ("", "null", {data + "own.html"})
        for name in ("own.svg", "own.js"):
            with page.expect_download():
                page.evaluate(f"location = {json.dumps(data + name)}")

        page.goto(f"{shared().url}/v2/artifacts/artifact/{finished.shown['forest']['id']}")
        image = page.get_by_role("img", name="Speedups")
        image.wait_for(timeout=120_000)
        scale = image.evaluate("async it => (await it.decode(), it.width / it.naturalWidth)")
        page.set_content(picture(finished.shown["forest"]["data"]))
        texts = page.evaluate(TEXTS)
    assert min(each["size"] for each in texts) * scale >= 11
    for place, one in enumerate(texts):
        assert one["inside"], one
        for other in texts[:place]:
            across = min(one["right"], other["right"]) - max(one["left"], other["left"])
            assert across <= 0 or min(one["bottom"], other["bottom"]) <= max(one["top"], other["top"])


TEXTS = """[...document.querySelectorAll('text')].map(it => {
    const box = it.getBoundingClientRect().toJSON()
    const frame = document.querySelector('svg').getBoundingClientRect()
    const inside = box.left >= frame.left && box.right <= frame.right && box.bottom <= frame.bottom
    return {...box, inside, words: it.textContent, size: parseFloat(getComputedStyle(it).fontSize)}
})"""
