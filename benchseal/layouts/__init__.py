"""Linking a program again in other code layouts, to tell a change from where the linker put it."""
