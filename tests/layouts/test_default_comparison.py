"""`compare --rev` with no default changed: a real build, lockstep, layouts and early stopping together."""

import json
from pathlib import Path

from repositories import commit, put
from support import cli_json

import benchseal

# It computes until it has had that much CPU time, so its true cost is known on any machine.
PROGRAM = """
#include <time.h>
int main(void) {
    volatile unsigned long x = 3;
    struct timespec used;
    do {
        for (int left = 20000; left; left--) x = x * x + 1;
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    } while (used.tv_sec * 1000 + used.tv_nsec / 1000000 < MILLISECONDS);
    return 0;
}
"""
MAKEFILE = "work: work.o\n\t$(CC) $^ -o $@\n"
RUNS = 4


def test_a_slower_revision_is_found_in_lockstep_across_layouts_and_the_run_stops_early(tmp_path):
    """On a busy machine a run may rightly give up lockstep. Every run must be right, and one must keep it."""
    commit(tmp_path, {"work.c": PROGRAM.replace("MILLISECONDS", "20"), "Makefile": MAKEFILE})
    put(tmp_path, {"work.c": PROGRAM.replace("MILLISECONDS", "30")})
    for _ in range(RUNS):
        result = cli_json(
            "compare", "--rev", "main", "--rev", "WORKTREE", "--build", "make", "./work", cwd=tmp_path
        )
        (comparison,) = result["comparisons"]
        (run,) = Path(tmp_path, ".benchseal").glob(f"*/{result['run_id']}")
        assert benchseal.verify(run).problems == []
        assert comparison["verdict"] in ("slower", "inconclusive")
        if comparison["mode"] == "lockstep" and "lockstep-abandoned" not in str(result["warnings"]):
            break

    assert (comparison["mode"], comparison["verdict"]) == ("lockstep", "slower")
    assert 0.6 < comparison["low"] <= comparison["high"] < 0.75
    frozen = json.loads((run / "data" / "frozen-manifest.json").read_text())
    assert (frozen["stopping"]["layouts"], frozen["stopping"]["lockstep"]) == (48, [True])
    for name, layouts in (("a", range(24)), ("b", range(24, 48))):
        lines = (run / "data" / f"measurement-{name}" / "samples.jsonl").read_text().splitlines()
        trials = list(map(json.loads, lines))
        assert {each["kind"] for each in trials} == {"warmup", "trial", "solo", "as-built"}
        timed = [each for each in trials if each["kind"] == "trial"]
        assert all(each["turn"] and each["layout"] in layouts for each in timed)
        assert 12 <= comparison["replicates"][name]["blocks"] < frozen["blocks"][0]
