"""`time_to_verdict` for slow commands. They sleep, so other work may run beside them."""

import tempfile
from pathlib import Path

from time_to_verdict import race

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        race(Path(scratch), "`sleep 15` and `sleep 10`", ["sleep 15", "sleep 10"], 1, 1.2)
