"""The kit that every offline HTML page is made from: no JavaScript, and nothing fetched.

A page is a template in its own package that extends `base.html`. Charts are inline SVG, placed in
percent so that they fill any width while their text keeps its size, and coloured by `style.css`.
"""

from benchseal.output.pages.charts import Curve, Marker, Span, downsample, time_chart
from benchseal.output.pages.links import folder_url
from benchseal.output.pages.scales import Scale, Tick, linear_scale, log_scale, time_scale
from benchseal.output.pages.templates import environment, render

__all__ = [
    "Curve",
    "Marker",
    "Scale",
    "Span",
    "Tick",
    "downsample",
    "environment",
    "folder_url",
    "linear_scale",
    "log_scale",
    "render",
    "time_chart",
    "time_scale",
]
