"""The kinds of trial, each a plug-in package. `registry` lists them, and `base` defines one."""
