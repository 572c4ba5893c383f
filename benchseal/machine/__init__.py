"""Describe, check and lock the machine that measures, and read its GPUs."""
