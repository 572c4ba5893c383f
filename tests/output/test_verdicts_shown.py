"""What the report, the image and the Markdown make of each kind of verdict."""

import itertools
import re
from xml.etree import ElementTree

import pytest
from browser import open_page, overflows, text_faults
from support import FIXTURES

from benchseal.bundle.export import export_text
from benchseal.core.plan import StoppingRule
from benchseal.output.best_variant import best_variants
from benchseal.output.exports.markdown import markdown
from benchseal.output.messages import wording
from benchseal.output.report import forest_svg, render_report, stopping, verdicts
from benchseal.output.result_builder import build_result
from benchseal.output.result_table import table_rows
from benchseal.schemas.result import Level
from benchseal.store.lookup import find_run
from benchseal.store.reader import RunReader

SCHEMA_1 = FIXTURES / "runs" / "schema-1"


def report(run):
    return run.data / "report.html"


def words(html):
    return " ".join(re.sub(r"<style>.*?</style>|<[^>]+>", " ", html, flags=re.DOTALL).split())


def image_texts(result):
    found = ElementTree.fromstring(forest_svg(result)).iter("{http://www.w3.org/2000/svg}text")
    return [(each.text, each.get("class", "")) for each in found]


def changed(result, variant, **keys):
    rows = [each.model_copy(update=keys) if each.variant == variant else each for each in result.comparisons]
    return result.model_copy(update={"comparisons": rows})


def test_overall_is_on_top_and_a_suite_goes_from_its_worst_change(lab):
    run, result = lab.harness({"old": 1, "new": 2}, sizes=(1, 2, 3))
    rows = [
        each.model_copy(update={"speedup": speedup, "low": 1.5, "high": 2.5})
        for each, speedup in zip(result.comparisons, (2.0, 2.2, 1.8), strict=True)
    ]
    result = result.model_copy(update={"comparisons": rows})
    page = render_report(RunReader(run.folder), result)
    order = ["overall", "size=3", "size=1", "size=2"]
    assert re.findall(r'class="name">(overall|size=\d)', page) == order
    assert [text for text, _ in image_texts(result) if text in order] == order
    assert re.search(r"overall \(3 cases\) 2(\.0+)?× faster", words(page))
    assert "overall: new (value), " in export_text(run, "junit")


@pytest.mark.slow
def test_a_run_that_fails_after_both_replicates_shows_no_win(lab):
    broken = '[[evidence]]\nname = "broken"\ncommand = ["PYTHON", "-c", "exit(1)"]'
    run, result = lab.harness({f"v{n}": n for n in range(1, 6)}, sizes=(1, 2, 3, 4), extra=broken)
    assert (result.status, {each.verdict for each in result.comparisons}) == ("failed", {"faster"})
    with open_page(report(run)) as page:
        assert page.locator(".overview .cell").count() == 20
        assert page.locator(":is(#verdict, #speedups, #scaling) :is(.good, .best)").count() == 0
        assert page.locator("#speedups .badge", has_text="not final").count() == 20
    assert 'class="whole good"' not in forest_svg(result)
    for text in (report(run).read_text("utf-8"), forest_svg(result), markdown(result)):
        assert not re.search(r"▲|★|best \||\*\*[\d.]+× faster", text)


@pytest.mark.slow
def test_a_gate_that_passes_shows_no_bold_red_loss(lab):
    gate = '[[claims]]\nvariant = "new"\nno_worse_than = 0.2'
    run, result = lab.harness({"old": 1, "new": 0.9}, sizes=(1, 2), extra=gate)
    assert (result.exit_code(), {each.verdict for each in result.comparisons}) == (0, {"slower"})
    with open_page(report(run)) as page:
        assert page.locator(":is(#verdict, #speedups, #scaling) .bad, #speedups .figure b").count() == 0
        badge = page.locator("#speedups .badge", has_text="slower").first
        assert badge.evaluate("each => getComputedStyle(each).fontWeight") == "400"
    assert {style for text, style in image_texts(result) if text == "slower"} == {"plain"}
    assert "**" not in "".join(line for line in markdown(result).splitlines() if line.startswith("|"))


@pytest.mark.slow
def test_a_wrong_answer_is_no_speedup_and_its_error_is_shown(contest):
    run, result = contest
    assert all(each.speedup > 90 for each in result.comparisons if each.variant == "cheat")
    with open_page(report(run)) as page:
        assert "row 7 is 41" in page.inner_text("#failures")
        row = page.locator("#speedups .row", has_text="cheat").first
        assert (row.locator("circle, b").count(), row.locator("s").count()) == (0, 1)
        assert row.locator(".badge.bad.barred").inner_text() == "failed"
        assert page.locator(".overview .cell.barred").all_inner_texts() == ["failed ✕"] * 4
        assert "cheat" not in page.inner_text("#scaling")
        ticks = page.locator("#speedups .axis text").all_text_contents()
        assert max((float(each.rstrip("×")) for each in ticks if "×" in each), default=1) <= 2
    assert sum(style == "muted barred" for _, style in image_texts(result)) == 4
    text = markdown(result, RunReader(run.folder))
    assert re.search(r"- \*\*Failed\*\*: cheat, 24 × wrong-answer on 4 cases.*row 7 is 41", text)
    assert re.search(r"\| cheat \|.*\| ~~[\d.]+× faster~~ \| failed", text)


@pytest.mark.slow
def test_a_line_on_stderr_is_quoted_beside_its_verdict(contest):
    run, result = contest
    quote = 'Only loud wrote to stderr: "cannot pin <threads>"'
    with open_page(report(run)) as page:
        assert (
            page.locator("#speedups .row", has_text=quote).locator(".name").all_inner_texts() == ["loud"] * 4
        )
    assert [text for text, _ in image_texts(result)].count(quote) == 4
    assert 'Only loud wrote to stderr: "cannot pin \\<threads\\>"' in markdown(result)
    assert "cannot pin <threads>" in export_text(run, "csv")


@pytest.mark.slow
def test_each_cases_best_variant_is_marked(contest):
    run, result = contest
    with open_page(report(run)) as page:
        names = page.locator("#speedups .name:has(.best)").all_inner_texts()
        assert names == ["tiled-and-vectorised ★ best"] * 4
        assert page.locator(".overview .cell", has_text="★").count() == 4
    assert [row.variant for row in table_rows(result) if row.verdict == "best"] == [
        "tiled-and-vectorised"
    ] * 4


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({"high": 1.9}, ["tiled-and-vectorised"]),
        ({"high": 1.98}, ["tiled-and-vectorised", "tiled"]),
        (
            {"verdict": "inconclusive", "reason_code": "too-wide", "high": 3},
            ["tiled-and-vectorised", "tiled"],
        ),
        ({"verdict": "inconclusive", "reason_code": "carry-over"}, None),
        ({"verdict": "inconclusive", "reason_code": "missing", "high": None}, None),
    ],
)
def test_no_variant_is_best_while_a_rival_could_be(contest, keys, names):
    found = best_variants(changed(contest[1], "tiled", **keys)).get(("rows=1000", "load"))
    assert (found and found.names) == names


def test_the_baseline_is_best_only_when_all_the_others_lose(lab):
    run, result = lab.harness({"old": 1, "new": 0.5, "newer": 0.7})
    assert "Best: old, the baseline" in report(run).read_text("utf-8")
    assert "| baseline | best |" in markdown(result)
    assert best_variants(changed(result, "new", verdict="equivalent", reason_code="within-margin")) == {}


@pytest.mark.slow
def test_six_variants_on_four_cases_fit_a_phone(contest):
    with open_page(report(contest[0]), width=360) as page:
        assert text_faults(page, (1000, 740, 390, 360)) == []
        assert not overflows(page, 360)
        boxes = [each.bounding_box() for each in page.locator(".overview :is(.cell, td:first-child)").all()]
        assert len(boxes) == 5 + 20 + 4
        assert all(box["x"] >= 0 and box["x"] + box["width"] <= 360 for box in boxes)
        assert page.locator(".overview .case:visible", has_text="rows=4000000").count() == 5
        assert page.locator("#speedups .axis").first.locator("text:visible").count() >= 3


@pytest.mark.slow
def test_the_image_is_legible_in_a_narrow_column(contest, trade, hostile, tmp_path):
    images = "".join(f"<div>{forest_svg(result)}</div>" for _, result in (contest, trade, hostile))
    style = "<style>body { margin: 0 } div > svg { display: block; width: 100%; height: auto }</style>"
    (tmp_path / "images.html").write_text(f'<!doctype html><meta charset="utf-8">{style}{images}', "utf-8")
    with open_page(tmp_path / "images.html") as page:
        assert text_faults(page, (700, 600)) == []
        sizes = "all => all.map(each => parseFloat(getComputedStyle(each).fontSize) * each.getScreenCTM().a)"
        assert min(page.eval_on_selector_all("text", sizes)) >= 11.5


def test_more_memory_is_worse_and_never_slower(trade):
    run, result = trade
    assert {each.verdict for each in result.comparisons if each.metric == "mem"} == {"slower"}
    assert "slower" in result.earlier_runs[0].verdicts
    page = report(run).read_text("utf-8")
    for text in (page, forest_svg(result), markdown(result), export_text(run, "junit")):
        assert "worse" in text or "higher" in text
        assert "slower" not in text


@pytest.mark.slow
def test_a_claim_on_the_mean_is_drawn_against_the_means(trade, tmp_path):
    run, result = trade
    result = changed(result, "new", mean_ratio=0.9, mean_low=0.8, mean_high=1.05)
    (tmp_path / "page.html").write_text(render_report(RunReader(run.folder), result), "utf-8")
    with open_page(tmp_path / "page.html") as page:
        time = page.locator("#speedups .forest:has(.means)")
        assert (time.locator(".claim").count(), time.locator(".means .claim").count()) == (2, 2)
        means = time.locator(".means").first
        assert means.locator(".figure").inner_text() == "11% slower (-5% to 25%)"
        whisker, claim = (means.locator(mark).bounding_box() for mark in (".whole line", ".claim"))
        assert whisker["x"] + whisker["width"] < claim["x"]
        assert page.locator("#speedups .means").count() == 2
        assert page.locator("#scaling figure").first.locator(".claim").count() == 0
    assert image_texts(result).count(("11% slower (-5% to 25%)", "")) == 2
    assert markdown(result).partition("<details>")[0].count("; on average 11% slower (-5% to 25%)") == 2


@pytest.mark.parametrize("edge", [1e-3, 0.01, 1, 100, 120, 1024, 7200, 2**20])
def test_a_median_never_prints_outside_its_interval(edge):
    scales = {"µs": 1e-6, "ms": 1e-3, "min": 60, "h": 3600, "KiB": 2**10, "MiB": 2**20}
    near = [edge * (1 + step / 3000) for step in (-20, -2, -1, 0, 1, 2, 20)]
    for unit, (low, median, high) in itertools.product(("s", "B"), itertools.combinations(near, 3)):
        shown = words(verdicts._level(Level(median=median, low=low, high=high, trials=9), unit))
        found = re.findall(r"([\d,.]+)(?: ([a-zµA-Z]+))?", shown)
        centre, least, most = (
            float(figure.replace(",", "")) * scales.get(suffix or found[2][1], 1) for figure, suffix in found
        )
        assert least / (1 + 1e-9) <= centre <= most * (1 + 1e-9), shown


def test_a_long_comment_names_every_variant_that_lost(lab):
    speedups = {"old": 1, "fine": 2, "awful": 0.2, "poor": 0.9}
    _, result = lab.harness(speedups, sizes=[*range(1, 31)])
    for each in (result, result.model_copy(update={"overall": []})):
        visible = markdown(each).partition("<details>")[0]
        for name in ("awful", "poor"):
            assert re.search(rf"\| size=\d+ \| {name} \|.* slower.*\*\*", visible)
        assert visible.count("\n| size=") <= 20


def test_the_stopping_rule_and_the_stops_are_told(trade, contest):
    run, result = trade
    contents, page = RunReader(run.folder), words(report(run).read_text("utf-8"))
    looks = contents.frozen.stopping.looks
    assert f"and {looks[-1]:,} blocks. It stops the case once" in page
    assert "The pilot learns what a block costs." in page
    for each in result.comparisons:
        a, b = (
            f"{found.blocks} blocks look {looks.index(found.blocks) + 1} of"
            for found in each.replicates.values()
        )
        assert re.search(rf"rows={each.case['rows']} \d+ [\d.]+ \S+ {a} \d+ {b} ", page)
    other = StoppingRule(1, 1, [100_000], [1])
    assert stopping.Stops(contents, other, "a").of({"rows": 1})[1] == "out of time"
    fixed = words(report(contest[0]).read_text("utf-8"))
    assert "each replicate runs 6 blocks of every case" in fixed
    assert fixed.count("6 blocks as asked") == 8


@pytest.mark.slow
def test_settings_are_shown_with_their_differences_marked(contest):
    run, result = contest
    with open_page(report(run)) as page:
        threads = page.locator("#compared details", has_text="env.THREADS")
        assert threads.locator("dd:has(mark)").all_inner_texts() == ["4", "8"]
        assert page.locator("#compared details").first.locator("mark").all_inner_texts()[:2] == ["1", "0.5"]
        assert "small.gguf" in page.locator("#compared details", has_text="The same for every").inner_text()
    text = markdown(result, RunReader(run.folder))
    assert "| command | tiled | sh work.sh **0.7** {rows} {seed} |" in text
    assert "| env.MODEL | *all* | small.gguf |" in text


@pytest.mark.parametrize("folder", sorted(SCHEMA_1.iterdir()), ids=lambda folder: folder.name)
def test_schema_1_runs_render_and_export(folder):
    contents = RunReader(folder)
    result = build_result(contents)
    page, text = words(render_report(contents, result)), markdown(result, contents)
    assert ("sets the number of blocks" in page) == (contents.campaign.kind.name != "harness")
    assert not re.search("stopped|overall|ratio of means", page + text)
    assert page.count("both replicates:") == sum(
        len(each.replicates) == 2 and not wording.disqualified(each) for each in result.comparisons
    )
    if contents.campaign.has_services:
        assert "python3 -S server.py {port}" in page
        assert "| service.command | served | **python3 -S server.py {port}** |" in text
    for kind in ("csv", "junit", "markdown"):
        assert result.run_id in export_text(find_run(folder), kind)
