"""Reproducing a sealed run from its bundle, which is not trusted until the user has agreed to run it."""
