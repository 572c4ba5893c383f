"""Real pid namespaces, through `unshare`."""

import pytest

from benchseal.sanitizers.profiler_isolation import unshare_prefix


def alone():
    """The start of a command that is pid 1 and sees no other process, as in a container."""
    return list(unshare_prefix()) or pytest.skip("this system allows no pid namespace")
