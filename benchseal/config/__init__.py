"""The campaign file: its common keys, loading and validation, placeholders and shell commands."""
