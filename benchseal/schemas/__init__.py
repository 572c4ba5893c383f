"""The formats of a stored run, and the adapters that read each schema into the terms of `core`.

`verify` parses a run with this package, so a change here must keep every released run readable.
"""
