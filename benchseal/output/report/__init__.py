"""A run's HTML report, and its forest plot as an image."""

from benchseal.output.report.forest_image import forest_svg
from benchseal.output.report.page import render_report

__all__ = ["forest_svg", "render_report"]
