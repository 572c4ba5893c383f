import math

import pytest
from browser import open_page, overflows, text_faults
from hypothesis import given
from hypothesis import strategies as st

from benchseal.output.pages import (
    Curve,
    Marker,
    Span,
    downsample,
    environment,
    linear_scale,
    log_scale,
    time_chart,
    time_scale,
)

PAGE = """{% extends "base.html" %}{% block title %}{{ name }}{% endblock %}
{% block content %}<h1>{{ name }}</h1>{{ chart }}{% endblock %}"""


def labels(scale):
    return [tick.label for tick in scale.ticks]


def test_text_is_escaped_and_loses_control_characters():
    template = environment("benchseal.output.pages").from_string("{{ a }}|{{ b }}|{{ 2048 | size }}")
    assert template.render(a="<b>\x1b[31mred\u202e", b=None) == "&lt;b&gt;red\ufffd|–|2.00 KiB"


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        (linear_scale(0, 93), ["0", "20", "40", "60", "80", "100"]),
        (linear_scale(0, 0, ticks=2), ["0", "0.5", "1.0"]),
        (linear_scale(1000.1, 1000.3, ticks=2), ["1,000.1", "1,000.2", "1,000.3"]),
        (log_scale(0.5, 10), ["0.5", "1", "2", "5", "10"]),
        (log_scale(0.9, 1.3), ["0.9", "1.0", "1.1", "1.2", "1.3"]),
        (log_scale(1, 1e4), ["1", "10", "100", "1,000", "10,000"]),
        (time_scale(0, 200), ["0 min", "1 min", "2 min", "3 min"]),
        (time_scale(0, 7 * 86400), ["0 d", "2 d", "4 d", "6 d"]),
    ],
)
def test_ticks_are_round_numbers(scale, expected):
    assert labels(scale) == expected


@given(st.lists(st.floats(1e-9, 1e12), min_size=2, max_size=2).map(sorted))
def test_a_scale_holds_its_data_and_has_distinct_labels(ends):
    for scale in (linear_scale(*ends), log_scale(*ends)):
        assert scale.low <= ends[0] * (1 + 1e-8) + 1e-8 * ends[1]
        assert scale.high >= ends[1] * (1 - 1e-8)
        assert 0 <= scale.at(ends[0]) <= scale.at(ends[1]) <= 100
        assert 1 <= len(set(labels(scale))) == len(scale.ticks) <= 9


def test_equal_ratios_are_equally_far_apart_on_a_log_scale():
    scale = log_scale(0.5, 2)
    assert scale.at(1) == 50
    assert scale.at(2) - 50 == pytest.approx(50 - scale.at(0.5))


@given(st.lists(st.none() | st.floats(-1e6, 1e6), max_size=200), st.integers(4, 40))
def test_downsampling_keeps_the_extremes_in_order(values, points):
    kept = downsample(range(len(values)), values, points)
    assert len(kept) <= points
    assert [moment for moment, _ in kept] == sorted({moment for moment, _ in kept})
    assert all(values[moment] == value for moment, value in kept)
    if known := [value for value in values if value is not None]:
        assert {min(known), max(known)} <= {value for _, value in kept}


def test_a_blank_breaks_the_line():
    chart = time_chart("x", [Curve("", [(0, 0), (1, 4), (2, math.nan), (4, 2)])])
    assert 'd="M0 100h0L25 0M100 50h0"' in chart


@pytest.mark.slow
def test_a_page_works_offline_in_the_dark_and_on_a_phone(tmp_path):
    name = "<script>alert(1)</script>" + "x" * 80
    chart = time_chart(
        name,
        [Curve(name[:25], [(t, t % 7) for t in range(5000)])],
        spans=[Span(1000, 2000, name, "warn")],
        markers=[Marker(30, name), Marker(40, name, "bad", 3)],
    )
    path = tmp_path / "page.html"
    path.write_text(
        environment("benchseal.output.pages").from_string(PAGE).render(name=name, chart=chart), "utf-8"
    )
    with open_page(path, dark=True) as page:
        assert page.inner_text("h1") == name
        plot, span = page.locator("figure > svg").bounding_box(), page.locator(".span").bounding_box()
        assert span["width"] / plot["width"] == pytest.approx(0.2, abs=0.01)
        assert not overflows(page)
        background = "getComputedStyle(document.body).backgroundColor"
        assert page.evaluate(background) != "rgb(255, 255, 255)"
        page.emulate_media(media="print")
        assert page.evaluate(background) == "rgb(255, 255, 255)"


@pytest.mark.slow
def test_the_checker_sees_clipping_and_overlap_and_nothing_else(tmp_path):
    (tmp_path / "page.html").write_text(
        """<!doctype html><p>Words that <b>wrap</b> on a phone, as they are meant to, over several lines.</p>
        <div style="overflow-x: auto"><span style="margin-left: 330px">scrolled</span></div>
        <details><summary>shut</summary><p style="margin-left: -99px">not shown</p></details>
        <div style="overflow: hidden; width: 20px">narrow</div>
        <svg style="overflow: visible"><text x="10" y="20" text-anchor="end">12,000</text>
        <text x="50" y="60">0.5</text><text x="60" y="62">1.0</text><text x="50" y="76">below</text></svg>"""
    )
    with open_page(tmp_path / "page.html") as page:
        assert text_faults(page, [360]) == [
            "360 px, clipped: narrow",
            "360 px, clipped: 12,000",
            "360 px, overlap: 0.5 | 1.0",
        ]


@pytest.mark.slow
def test_a_chart_makes_room_for_long_labels(tmp_path):
    chart = time_chart(
        "bytes", [Curve("", [(0, 0), (60, 4e6)])], y=linear_scale(0, 4e6, label="{:,} B".format)
    )
    path = tmp_path / "page.html"
    path.write_text(
        environment("benchseal.output.pages").from_string(PAGE).render(name="x", chart=chart), "utf-8"
    )
    with open_page(path) as page:
        assert text_faults(page) == []
