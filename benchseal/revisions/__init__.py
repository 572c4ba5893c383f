"""Git revisions as things to measure: pinned to commits, checked out in private, and kept once built."""
