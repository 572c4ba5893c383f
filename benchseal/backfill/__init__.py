"""Measure past commits side by side, to give a campaign a history."""
