"""Builds that differ only in unused code, and the same with 6% more work: benchseal beside its peers.

Usage: layouts.py [PAIRS] [LAYOUTS]. Pairs take Lua, SQLite and zlib in turn, from Debian's static libraries.
The second build of a pair has unused code before the library's objects, or between them, or both.
hyperfine has 30 runs, and counts as finding a difference when its ratio lies beyond its ±.
"""

import math
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import real_work
from figures import count
from peers import compare, hyperfine

MORE, SECONDS = 1.06, 0.025
PLACES = ("before", "between", "both")


class Program:
    def __init__(self, folder: Path, name: str) -> None:
        source, library = real_work.source_of(name)
        self.name, self.folder = name, folder / name
        self.folder.mkdir()
        self._cc("-O2", "-c", "-x", "c", "-", "-o", "driver.o", text=source)
        self.archive = self._cc(f"-print-file-name=lib{library.removeprefix('-l')}.a").strip()
        trace = self._cc("driver.o", self.archive, "-lm", "-o", "old", "-Wl,-t,-t")
        self.members = [line.rpartition(")")[2] for line in trace.splitlines() if line.startswith("(")]
        subprocess.run(["ar", "x", self.archive, *self.members], cwd=self.folder, check=True)
        self.jobs = real_work.jobs_for(self.folder, "./old", SECONDS)

    def _cc(self, *arguments: str, text: str = "") -> str:
        return subprocess.check_output(["cc", *arguments], input=text, text=True, cwd=self.folder)

    def build_for(self, draws: random.Random, place: str) -> str:
        """The command that links a pair."""
        old = ["driver.o", *self.members]
        new, spots = list(old), [] if place == "between" else [0]
        spots += [] if place == "before" else draws.sample(range(2, len(old)), 3)
        for number, spot in enumerate(sorted(spots, reverse=True)):
            unused = f'void unused{number}(void) {{ __asm__(".skip {draws.randrange(1, 512)}"); }}'
            self._cc("-O2", "-c", "-x", "c", "-", "-o", f"unused{number}.o", text=unused)
            new.insert(spot, f"unused{number}.o")
        links = (["cc", *objects, "-lm", "-o", name] for name, objects in (("old", old), ("new", new)))
        return " && ".join(map(shlex.join, links))


def _verdict(result: Any) -> str:
    return str(result["comparisons"][0]["verdict"])


def ours(folder: Path, build: str, layouts: str, *pair: str) -> str:
    result = compare(folder, "--lockstep", "--build", build, "--layouts", layouts, *pair)
    if not (figures := result["comparisons"][0]["layouts"]):
        raise SystemExit(f"There were no layouts: {result['warnings']}")
    row = result["comparisons"][0]
    print(
        f"{folder.name}: {row['verdict']}, {row['speedup']:.3f} ({row['low']:.3f}–{row['high']:.3f}) "
        f"over {figures['count']} layouts, and {figures['as_built']:.3f} as built",
        file=sys.stderr,
    )
    return _verdict(result)


def by_hyperfine(folder: Path, *pair: str) -> str:
    """It gives no verdict. This is how its summary is read: a ratio further from 1 than its ± says."""
    old, new = hyperfine(folder, "--runs", "30", "--warmup", "1", *pair)
    ratio = new["mean"] / old["mean"]
    spread = ratio * math.hypot(*(each["stddev"] / each["mean"] for each in (old, new)))
    return "inconclusive" if abs(ratio - 1) <= spread else "slower" if ratio > 1 else "faster"


def main(pairs: int, layouts: str) -> None:
    draws, wrong, found, seconds = random.Random(0), Counter[str](), Counter[str](), 0.0
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["BENCHSEAL_WORK_DIR"] = f"{temporary}/work"
        programs = [Program(Path(temporary), name) for name in ("lua", "sqlite", "zlib")]
        for number in range(pairs):
            turn, which = divmod(number, len(programs))
            program = programs[which]
            build = program.build_for(draws, PLACES[(turn + which) % len(PLACES)])
            for more, tally, counted in ((1, wrong, ("faster", "slower")), (MORE, found, ("slower",))):
                pair = (f"./old {program.jobs}", f"./new {round(program.jobs * more)}")
                began = time.monotonic()
                tally["ours"] += ours(program.folder, build, layouts, *pair) in counted
                seconds += time.monotonic() - began
                tally["hyperfine"] += by_hyperfine(program.folder, *pair) in counted
            print(f"After {number + 1}: called different {dict(wrong)}, found {dict(found)}", file=sys.stderr)

    name = "Builds that differ only in unused code, called different"
    count(name, wrong["ours"], pairs, detail=f"hyperfine {wrong['hyperfine']}")
    detail = (
        f"hyperfine {found['hyperfine']}; {seconds / pairs / 2:.0f} s a comparison, with {layouts} layouts"
    )
    count("The same builds with 6% more work, found slower", found["ours"], pairs, detail=detail)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 6, sys.argv[2] if sys.argv[2:] else "48")
