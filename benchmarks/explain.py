"""`--explain` under the drifting load: is a planted slowdown listed first, and is nothing named without one?

    python benchmarks/explain.py [RUNS] [ROW…]

The rows are c, python, c-same and python-same. RUNS replaces each one's own count of comparisons. A program
has eight functions of unequal weight, and one of them, each in turn, gets more work: 5% of the whole
program's time.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from drifting_load import drifting_load
from figures import count
from peers import compare

from benchseal.core.profile_changes import PROFILE_LOOKS, compare_profiles
from benchseal.core.profile_explanations import PairedProfiles
from benchseal.store.reader import RunReader

SHARES = (0.12, 0.3, 0.05, 0.2, 0.08, 0.15, 0.03, 0.07)
PLANTED = 0.05
STEPS = {"c": 40_000_000, "python": 4_000_000}  # about 50 ms and 200 ms
ROUNDS = 20
SHUFFLES = 50
RUNS = {"c": 8, "python": 3, "c-same": 2, "python-same": 2}


def steps(language: str, slower: int | None) -> list[int]:
    return [
        round(STEPS[language] / ROUNDS * (share + PLANTED * (place == slower)))
        for place, share in enumerate(SHARES)
    ]


def write_c(folder: Path, counts: list[int]) -> str:
    source = "".join(
        f"__attribute__((noinline)) unsigned long stage{place}(unsigned long x) {{\n"
        f"    for (long step = 0; step < {length}; step++) x = x * x + {place + 1};\n    return x;\n}}\n"
        for place, length in enumerate(counts)
    )
    calls = " ".join(f"x = stage{place}(x);" for place in range(len(counts)))
    source += (
        "int main(int argc, char **argv) {\n    unsigned long x = argc;\n"
        f"    for (int round = 0; round < {ROUNDS}; round++) {{ {calls} }}\n    return x == 42;\n}}\n"
    )
    (folder / "work.c").write_text(source, encoding="utf-8")
    subprocess.run(["cc", "-O1", "-g", "work.c", "-o", "work"], cwd=folder, check=True)
    return f"{folder.name}/work"


def write_python(folder: Path, counts: list[int]) -> str:
    source = "".join(
        f"def stage{place}(x):\n    for _ in repeat(None, {length}):\n"
        f"        x = (x * 3 + {place}) & 63\n    return x\n"
        for place, length in enumerate(counts)
    )
    calls = "".join(f"    x = stage{place}(x)\n" for place in range(len(counts)))
    (folder / "work.py").write_text(
        f"from itertools import repeat\n{source}x = 1\nfor _ in range({ROUNDS}):\n{calls}", encoding="utf-8"
    )
    return f"python {folder.name}/work.py"


def named_by_chance(paired: PairedProfiles, seed: int) -> bool:
    """Identical builds' profiles could have been dealt the other way in any block. All looks count."""
    deal = random.Random(seed)
    blocks = [deal.sample(pair, 2) for pair in zip(paired.baseline, paired.variant, strict=True)]
    old, new = zip(*blocks, strict=True)
    tick, looks = paired.tick, {min(look, len(blocks)) for look in PROFILE_LOOKS}
    return any(compare_profiles(old[:look], new[:look], tick, paired.among).functions for look in looks)


def named(language: str, slower: int | None) -> tuple[list[str], PairedProfiles]:
    """The functions that one comparison names, and its profiles."""
    with tempfile.TemporaryDirectory() as scratch:
        commands = []
        for name, planted in (("old", None), ("new", slower)):
            (folder := Path(scratch, name)).mkdir()
            commands.append(
                {"c": write_c, "python": write_python}[language](folder, steps(language, planted))
            )
        result = compare(Path(scratch), "-r", "6", "--explain", *commands)
        profiles = RunReader(Path(result["path"])).profiles
    if [each["tool"] for each in result["explanations"]] != [{"c": "perf", "python": "py-spy"}[language]]:
        raise SystemExit(f"The profiler for {language} did not run: {result['evidence']}")
    (found,) = result["explanations"]
    return [each["name"].partition(" (")[0] for each in found["functions"]], profiles[0]


def main(asked: int, rows: list[str]) -> None:
    for row in rows:
        runs = asked or RUNS[row]
        language, same = row.removesuffix("-same"), row.endswith("-same")
        hits, innocent, by_chance, blocks, began = 0, 0, 0, 0, time.monotonic()
        for run in range(runs):
            slower = None if same else run % len(SHARES)
            names, paired = named(language, slower)
            hits += names[:1] == [f"stage{slower}"]
            innocent += bool(set(names) - {f"stage{slower}"})
            by_chance += same and sum(named_by_chance(paired, seed) for seed in range(SHUFFLES))
            blocks += len(paired.baseline)
        title = {"c": "C", "python": "Python"}[language]
        cost = f"{blocks / runs:.0f} blocks and {(time.monotonic() - began) / runs:.0f} s a comparison"
        if same:
            name = f"Identical builds in {title}: a function is named"
            detail = f"and {by_chance} of {runs * SHUFFLES} reshuffles of them; {cost}"
            count(name, innocent, runs, detail=detail)
        else:
            name = f"A 5% slowdown planted in one {title} function: it is listed first"
            detail = f"another was named too in {innocent}; {cost}"
            count(name, hits, runs, detail=detail)


if __name__ == "__main__":
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with drifting_load():
        main(int(sys.argv[1]) if sys.argv[1:] else 0, sys.argv[2:] or list(RUNS))
