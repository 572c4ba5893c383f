"""Trials of an existing benchmark suite, in short slices of one benchmark at a time."""
