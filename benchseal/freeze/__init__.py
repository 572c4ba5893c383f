"""Tracing what a run depends on, deciding what to freeze, hashing it, and checking that it stays the same."""
