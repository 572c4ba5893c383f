"""A program whose work is known: a chain of multiplications, as long as its argument says."""

import subprocess
from pathlib import Path

STEPS = 12_000_000
SOURCE = b"""
#include <stdlib.h>
int main(int argc, char **argv) {
    unsigned long steps = strtoul(argv[1], 0, 10), x = 3;
    while (steps--) x = x * x + 1;
    return x == 42;
}
"""


def build(folder: Path) -> None:
    """Linked statically, so that starting it is a small part of its time."""
    subprocess.run(["cc", "-O1", "-static", "-x", "c", "-", "-o", folder / "work"], input=SOURCE, check=True)


def commands(speedup: float, steps: int = STEPS) -> list[str]:
    """A baseline that does `speedup` times the work of the second command."""
    return [f"./work {round(steps * speedup)}", f"./work {steps}"]
