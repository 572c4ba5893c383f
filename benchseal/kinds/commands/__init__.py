"""Trials that run a command, one at a time or in lockstep."""
