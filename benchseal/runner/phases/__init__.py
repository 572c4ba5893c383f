"""The bodies of the five phases."""
