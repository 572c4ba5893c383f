"""Bisecting generated histories of 64 real builds under the drifting load, beside asv and git bisect.

    python bisection.py [HISTORIES [PEER_HISTORIES]]

That many histories have one 5% step, and as many have none. Every other commit moves the hot code.
run.py installs asv.
"""

import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from drifting_load import drifting_load
from figures import count
from peers import BENCHSEAL, hyperfine, quietly

COMMITS, STEP, MARGIN = 64, 0.05, 0.02
ASV = Path(os.environ.get("ASV") or Path(__file__).resolve().parent.parent / ".tools" / "asv" / "bin" / "asv")
BUILD = "cc -O2 -o work other.c work.c"
# The chain's time is the same wherever it lies. The count's depends on how it falls across cache lines.
WORK = """
static unsigned char text[1 << 14];
__attribute__((noinline)) static unsigned long count(unsigned char wanted) {
    unsigned long found = 0;
    for (volatile unsigned char *each = text; each < text + sizeof text; each++) found += *each == wanted;
    return found;
}
int main(int argc, char **argv) {
    unsigned long x = 3;
    for (int round = 0; round < ROUNDS; round++) {
        x += count(argc);
        for (int step = 0; step < 20000; step++) x = x * x + 1;
    }
    return x == 42;
}
"""
OTHER = 'void other(void) { __asm__(".skip %d"); }\n'
TIMED_BY_ASV = """
import os, subprocess
def time_work():
    subprocess.run([os.path.join(os.environ["ASV_ENV_DIR"], "work")], check=True)
"""
JUDGED_BY_HYPERFINE = f"""
import json, subprocess, sys
subprocess.run({BUILD!r}.split(), check=True)
subprocess.run("hyperfine -N -w 1 --style none --export-json peer.json ./work".split(), check=True)
sys.exit(json.load(open("peer.json"))["results"][0]["median"] > float(sys.argv[1]))
"""


class History(NamedTuple):
    folder: Path
    good: str
    bad: str
    culprit: str | None


def git(folder: Path, *words: str, feed: str = "") -> str:
    return subprocess.check_output(
        ["git", *words], cwd=folder, input=feed, text=True, stderr=subprocess.STDOUT
    )


def write_history(
    folder: Path, rounds: int, commits: int, steps: list[int], draws: random.Random
) -> list[str]:
    """Make a repository that gets slower at these places, and return its commits."""
    stream, padding = [], 16
    for number in range(commits):
        if number in steps:
            rounds = round(rounds * (1 + STEP))
        else:
            padding += draws.randrange(1, 64)
        stream.append(f"commit refs/heads/main\ncommitter Test <test@example.org> {10**9 + number} +0000")
        stream.append(f"data 9\nChange {number:02}")
        for name, text in (("work.c", WORK.replace("ROUNDS", str(rounds))), ("other.c", OTHER % padding)):
            stream.append(f"M 644 inline {name}\ndata {len(text)}\n{text}")
    folder.mkdir()
    git(folder, "init", "-q", "--initial-branch=main")
    git(folder, "fast-import", "--quiet", feed="\n".join(stream) + "\n")
    git(folder, "reset", "-q", "--hard")
    return git(folder, "rev-list", "--reverse", "main").split()


def generate(folder: Path, rounds: int, seed: int, *, stepped: bool) -> History:
    """One commit more lies before `good`, since asv leaves out the start of a range."""
    draws = random.Random(seed)
    culprit = draws.randrange(2, COMMITS + 2) if stepped else None
    commits = write_history(folder, rounds, COMMITS + 2, [culprit] if culprit else [], draws)
    return History(folder, commits[1], commits[-1], commits[culprit] if culprit else None)


def rounds_for(scratch: Path, seconds: float) -> int:
    folder = generate(scratch / "calibration", 1000, 0, stepped=False).folder
    quietly(BUILD.split(), folder)
    return round(1000 * seconds / hyperfine(folder, "-r", "10", "./work")[0]["min"])


def building_seconds(store: Path) -> float:
    """What the pilots spent outside their trials: checkouts, builds, relinks and hashing what those made."""
    seconds = 0.0
    for pilot in store.glob("*/*/data/pilot"):
        trials = map(json.loads, (pilot / "samples.jsonl").read_bytes().splitlines())
        seconds += json.loads((pilot / "phase-status.json").read_bytes())["elapsed_seconds"]
        seconds -= sum(trial["wall"] for trial in trials)
    return seconds


def ours(folder: Path, *arguments: str) -> tuple[Any, float, float]:
    """Its answer, its seconds, and those with builds aside. No build is kept from an earlier call."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BENCHSEAL_WORK_DIR"], store = scratch, Path(scratch, "store")
        argv = [BENCHSEAL, *arguments, "--build", BUILD, "--store", store, "--json", "./work"]
        began = time.perf_counter()
        answer = json.loads(quietly(argv, folder))
        seconds = time.perf_counter() - began
        return answer, seconds, seconds - building_seconds(store)


def by_git(history: History) -> set[str]:
    """A commit is bad if its median is past halfway between the ends'. Ends within the margin name none."""
    folder, medians = history.folder, []
    for end in (history.good, history.bad):
        git(folder, "checkout", "-q", end)
        quietly(BUILD.split(), folder)
        medians.append(hyperfine(folder, "-w", "1", "./work")[0]["median"])
    if medians[1] < medians[0] * (1 + MARGIN):
        return set()
    git(folder, "bisect", "start", history.bad, history.good)
    git(folder, "bisect", "run", sys.executable, "-c", JUDGED_BY_HYPERFINE, str(statistics.mean(medians)))
    named = git(folder, "rev-parse", "refs/bisect/bad").strip()
    git(folder, "bisect", "reset", "main")
    return {named}


def asv_project(folder: Path, **more: object) -> Path:
    """Write asv's benchmark and settings beside a repository, and return their folder."""
    home = folder.with_name(f"{folder.name}-asv")
    (home / "benchmarks").mkdir(parents=True)
    (home / "benchmarks" / "__init__.py").touch()
    (home / "benchmarks" / "timed.py").write_text(TIMED_BY_ASV)
    settings = {
        "version": 1,
        "project": "work",
        "repo": str(folder),
        "branches": ["main"],
        "environment_type": "virtualenv",
        "build_command": [f"{shutil.which('env')} {BUILD}"],  # asv looks for programs in its virtualenv only
        "install_command": [f"{shutil.which('cp')} {{build_dir}}/work {{env_dir}}/work"],
        "uninstall_command": [],
        "build_cache_size": 0,
    }
    (home / "asv.conf.json").write_text(json.dumps(settings | more))
    return home


def by_asv(history: History) -> set[str]:
    """At its defaults. It always names a commit."""
    home, said = asv_project(history.folder), ""
    for words in (["machine", "--yes"], ["find", f"{history.good}^..{history.bad}", "time_work"]):
        env = {**os.environ, "HOME": str(home)}  # where it describes the machine
        said = subprocess.check_output([ASV, *words], cwd=home, env=env, text=True, stderr=subprocess.STDOUT)
    [named] = re.findall(r"Greatest regression found: (\w+)", said)
    return {git(history.folder, "rev-parse", named).strip()}


def tally(answers: list[tuple[History, set[str]]], *, stepped: bool) -> tuple[int, int, int]:
    """Of the histories with a step, or without: how many, the exactly right, and the wrongly blamed."""
    own = [
        (named, {history.culprit} - {None}) for history, named in answers if bool(history.culprit) == stepped
    ]
    return (
        len(own),
        sum(named == truth for named, truth in own),
        sum(bool(named - truth) for named, truth in own),
    )


def main(scratch: Path, histories: int, peer_histories: int) -> None:
    peers = {"git bisect with hyperfine": by_git} | ({"asv find": by_asv} if ASV.exists() else {})
    answers: dict[str, list[tuple[History, set[str]]]] = {name: [] for name in ("benchseal", *peers)}
    rounds, bisections = rounds_for(scratch, 0.05), []
    with drifting_load():
        for number in range(2 * histories):
            history = generate(scratch / str(number), rounds, number, stepped=number % 2 == 0)
            found, *seconds = ours(history.folder, "bisect", history.good, history.bad)
            answers["benchseal"].append((history, {each["commit"] for each in found["culprits"]}))
            if history.culprit:
                bisections.append(seconds)
            for name, peer in peers.items() if number < 2 * peer_histories else ():
                answers[name].append((history, peer(history)))
            said = ", ".join(
                f"{name} {'right' if each[-1][1] == {history.culprit} - {None} else sorted(each[-1][1])}"
                for name, each in answers.items()
                if each and each[-1][0] == history
            )
            kind = "step" if history.culprit else "no step"
            print(
                f"{number} ({kind}): {said}; {len(found['runs'])} runs, {seconds[0]:.0f} s", file=sys.stderr
            )

    def row(name: str, column: int, note: str = "", *, stepped: bool) -> None:
        counts = {tool: tally(each, stepped=stepped) for tool, each in answers.items() if each}
        own = counts.pop("benchseal")
        detail = "; ".join(f"{tool} {each[column]} of {each[0]}" for tool, each in counts.items())
        count(name, own[column], own[0], detail=detail + note)

    whole, aside = map(statistics.mean, zip(*bisections, strict=True))
    taken = f"; benchseal takes {whole:.0f} s, or {aside:.0f} s without builds"
    row("One 5% step in 64 commits: the exact commit", 1, taken, stepped=True)
    row("One 5% step in 64 commits: a wrong commit", 2, stepped=True)
    row("No step in 64 commits: a commit is named", 2, stepped=False)


if __name__ == "__main__":
    if not ASV.exists():
        print(__doc__, file=sys.stderr)
    wanted = int(sys.argv[1]) if sys.argv[1:] else 1
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), wanted, int(sys.argv[2]) if sys.argv[2:] else 1)
