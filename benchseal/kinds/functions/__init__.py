"""Timing Python code in processes of its own, and comparing its answers outside them."""

from pathlib import Path

PROGRAM = Path(__file__).resolve().with_name("worker") / "__main__.py"
