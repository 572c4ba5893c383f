import platform
import sys

import pytest
from support import tool


@pytest.fixture(autouse=True, scope="package")
def _can_relink():
    if sys.platform != "linux" or platform.machine() != "x86_64":
        pytest.skip("needs Linux on x86-64")
    tool("cc")
