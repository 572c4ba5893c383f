"""Presenting a run: its result with sentences, the terminal, the HTML report and the exports."""
