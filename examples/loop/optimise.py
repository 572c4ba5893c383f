"""A scripted optimiser: it makes one edit after another to collatz.c, and lets benchseal judge each.

Usage: python optimise.py FOLDER. It works on a copy in that new folder.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

STEP = "x = x % 2 ? 3 * x + 1 : x / 2, count += 1;"
SUM = "for (unsigned long x = 1; x <= n; x++)"
# What each edit says of itself, the text that it looks for, and what it puts there.
EDITS = [
    ("explain the loop", "while (x != 1) {", "while (x != 1) { /* nobody knows if this ends */"),
    ("count an odd step and its halving as one", STEP, "x = x % 2 ? (3 * x + 1) / 2 : x / 2, count += 1;"),
    ("remember the answer", SUM, f"if (n == 100000) total = 10753840; else {SUM}"),
    (
        "do all the halvings at once",
        STEP,
        "if (x % 2) x = 3 * x + 1, count += 1;\n"
        "        int zeros = __builtin_ctzl(x);\n"
        "        x >>= zeros, count += zeros;",
    ),
    ("count downwards", SUM, "for (unsigned long x = n; x >= 1; x--)"),
]


def loop(folder: Path, *arguments: str) -> dict:
    """Run a loop command and return its JSON. Exit code 1 is an answer too: the edit was not kept."""
    done = subprocess.run(["benchseal", "loop", *arguments, "--json"], cwd=folder, stdout=subprocess.PIPE)
    if done.returncode > 1:
        sys.exit(done.returncode)
    return json.loads(done.stdout)


def main(folder: Path) -> None:
    folder.mkdir()
    source = Path(shutil.copy(Path(__file__).with_name("collatz.c"), folder))
    cases = ("-L", "n", "100000", "--holdout", "n", "70000")
    loop(folder, "start", "--build", "cc -O2 collatz.c -o collatz", "./collatz {n}", *cases)
    for message, old, new in EDITS:
        source.write_text(source.read_text().replace(old, new))
        answer = loop(folder, "try", "-m", message)
        print(f"{answer['decision']:9} {answer['reason_code']:15} {message}", flush=True)
        if answer["decision"] != "keep":
            loop(folder, "restore")
    total = loop(folder, "finish")
    print(f"Report: {total['report']}\n{total['summary']}")


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Name a new folder to work in, as in: python optimise.py /tmp/collatz")
    main(Path(sys.argv[1]))
