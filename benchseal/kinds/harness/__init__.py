"""Trials that a program orders and times itself."""
