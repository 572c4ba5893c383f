"""A run's HTML report, and its forest plot as an image."""

from benchseal.report.image import forest_svg
from benchseal.report.page import render_report

__all__ = ["forest_svg", "render_report"]
