"""Running CPU profilers, and reading their output as folded stacks."""
