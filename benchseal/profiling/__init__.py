"""Collecting CPU profiles of the variants with py-spy, perf or callgrind, as folded stacks."""
