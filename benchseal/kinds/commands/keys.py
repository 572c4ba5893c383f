"""The campaign keys of commands. They need only the common ones: `command`, the hooks and `[metrics]`."""

from benchseal.kinds.registry import KindKeys

KEYS = KindKeys(selects=lambda campaign: True, messages="benchseal.kinds.commands.catalogue:MESSAGES")
