"""Measuring git revisions: pinning them, checking them out, building them, and checking their isolation."""
