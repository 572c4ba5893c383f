"""What a report says before anybody scrolls, and that a phone shows all of it."""

import re

import pytest
from browser import PHONE, open_page, overflows, text_faults
from support import FIXTURES

from benchseal.output.messages.changes import Scale
from benchseal.output.messages.wording import quoted
from benchseal.output.report import render_report
from benchseal.output.report.first_screen import with_names_as_code
from benchseal.output.report.flame import flame_graph
from benchseal.output.report.forest import speedup_scale
from benchseal.output.result_builder import build_result
from benchseal.output.view import view_of
from benchseal.store.reader import RunReader
from benchseal.text import quantity

SCHEMA_2 = FIXTURES / "runs" / "schema-2"
HIDDEN_COLUMNS = (
    "[...document.querySelectorAll('.scroll')].filter(e => e.scrollWidth > e.clientWidth + 1).length"
)


def write_page(folder, contents, result):
    (folder / "page.html").write_text(render_report(contents, result), "utf-8")
    return folder / "page.html"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["explained", "load", "reproduction", "suite"])
def test_the_first_screen_is_the_view_and_fits_a_phone(name, tmp_path):
    contents = RunReader(SCHEMA_2 / name)
    view = view_of(result := build_result(contents), contents)
    with open_page(write_page(tmp_path, contents, result), width=PHONE) as page:
        assert view.title in page.inner_text("h1")
        assert page.inner_text(".summary").startswith(str(view.answer))
        assert (view.changed_function or "") in page.inner_text(".verdict")
        assert page.locator("#checks summary").count() == 4
        checks = page.locator("#checks").bounding_box()
        assert checks["y"] + checks["height"] < 600
        figures = page.inner_text("#figures")
        assert all(row.change in figures and row.median in figures for row in view.rows if row.behind)
        page.eval_on_selector_all("details", "all => all.forEach(each => each.open = true)")
        assert not overflows(page)
        assert page.evaluate(HIDDEN_COLUMNS) == 0
        assert text_faults(page) == []


def test_a_generated_name_is_no_part_of_the_title():
    contents = RunReader(SCHEMA_2 / "lockstep")
    result = build_result(contents)
    titles = [
        re.search("<h1>(.*)</h1>", render_report(contents, result.model_copy(update={"name": name})))[1]
        for name in ("compare-e8150755", "parser")
    ]
    assert titles == ["new against old", "parser: new against old"]


def test_a_command_in_the_title_is_set_as_code():
    contents = RunReader(SCHEMA_2 / "lockstep")
    view = view_of(build_result(contents), contents)
    view.result.measurements[1] = view.result.measurements[1].model_copy(update={"variant": "a <b> `c`"})
    html = with_names_as_code(f"{quoted('a <b> `c`')} against old", view)
    assert html == "<code>a &lt;b&gt; `c`</code> against old"


def test_main_is_one_frame_however_far_unwinding_reached():
    graph = flame_graph(
        {("__libc_start_main", "main", "f"): 1}, {("_start", "__libc_start_main", "main", "f"): 2}, {}, ""
    )
    assert re.findall(r"<title>(\w+):", graph) == ["all", "main", "f"]


def test_the_plot_of_a_run_in_lockstep_is_headed_cpu_time():
    contents = RunReader(SCHEMA_2 / "lockstep")
    (heading,) = re.findall('class="forest"><h3>([^<]*)', render_report(contents, build_result(contents)))
    assert heading.endswith("CPU time")


def test_a_regression_in_the_last_metric_comes_before_every_other_case():
    contents = RunReader(SCHEMA_2 / "suite")
    result = build_result(contents)
    gains = [
        each.model_copy(update={"verdict": "faster", "speedup": 1.5, "low": 1.4, "high": 1.6})
        for each in result.comparisons
    ]
    same = {"metric": "allocs", "unit": "", "verdict": "equivalent", "speedup": 1.0, "low": 1.0, "high": 1.0}
    allocs = [each.model_copy(update=same) for each in gains]
    allocs[2] = allocs[2].model_copy(update={"verdict": "slower", "speedup": 0.8, "low": 0.8, "high": 0.8})
    page = render_report(contents, result.model_copy(update={"comparisons": gains + allocs, "claims": []}))
    worst = f"size={allocs[2].case['size']}"
    assert re.search(r"<tr><td>(size=\d+)</td><td>(\w+)", page).groups() == (worst, "allocs")
    assert re.search(r'<h3>[^<]* · (\w+).*?class="name">(size=\d+)', page, re.DOTALL).groups() == (
        "allocs",
        worst,
    )


def test_a_reproduction_shows_its_originals_medians_with_their_units():
    contents = RunReader(SCHEMA_2 / "reproduction")
    result, first = build_result(contents), contents.original.result
    rows = [each.model_copy(update={"median": each.median * 3, "unit": "ms"}) for each in first.measurements]
    contents.original.result = first.model_copy(update={"measurements": rows})
    cells = re.findall(
        r'<td class="num">([^<]*)', render_report(contents, result).partition('id="original"')[2]
    )
    assert cells[:4] == ["60.0 ms", quantity(20, ""), "30.0 ms", quantity(10, "")]


def test_a_flame_graph_without_callers_says_so():
    contents = RunReader(SCHEMA_2 / "explained")
    result = build_result(contents)
    (paired,) = contents.profiles
    flat = [[{stack[-1:]: time for stack, time in each.items()} for each in side] for side in paired[4:6]]
    contents.profiles = [paired._replace(baseline=flat[0], variant=flat[1])]
    assert "-fno-omit-frame-pointer" in render_report(contents, result)


@pytest.mark.parametrize("words", [Scale("s"), Scale("ops/s", "higher"), Scale("B"), Scale("", "higher")])
@pytest.mark.parametrize("values", [(0.97, 1.04), (0.6, 1.7), (0.02, 300)])
def test_an_axis_is_labelled_with_the_changes_that_it_shows(words, values):
    labels = dict(speedup_scale(values, words).labels)
    assert labels.pop(1) == "same"
    assert min(labels) < 1 < max(labels)
    assert all(words.amount(value).replace(".0×", "×") == label for value, label in labels.items())
