"""Real programs that repeat one job as often as their argument says, so that more work is known exactly.

They need Debian's liblua5.4-dev, libsqlite3-dev and zlib1g-dev.
"""

import resource
import subprocess
import sys
from pathlib import Path

_MAIN = """
#include <stdlib.h>
int main(int argc, char **argv) {
    for (long left = atol(argv[1]); left; left--) if (job()) return 1;
    return 0;
}
"""
_NATIVE = {
    "lua": (
        """
#include <lua5.4/lauxlib.h>
static int job(void) {
    lua_State *state = luaL_newstate();
    int failed = luaL_dostring(
        state, "local t = {} for i = 1, 6000 do t[i % 97 + 1] = (t[i % 89 + 1] or 0) + i end");
    lua_close(state);
    return failed;
}""",
        "-llua5.4",
    ),
    "sqlite": (
        """
#include <sqlite3.h>
static int job(void) {
    sqlite3 *db;
    sqlite3_open(":memory:", &db);
    int failed = sqlite3_exec(db, "create table t(a primary key);"
        "with recursive n(i) as (select 1 union all select i + 1 from n where i < 150)"
        "insert into t select i * 7919 % 1009 from n; select sum(a) from t", 0, 0, 0);
    return failed | sqlite3_close(db);
}""",
        "-lsqlite3",
    ),
    "zlib": (
        """
#include <zlib.h>
static int job(void) {
    static unsigned char text[6000], packed[8000];
    unsigned long size = sizeof packed, x = 1;
    for (unsigned i = 0; i < sizeof text; i++) text[i] = "etaoin s"[(x = x * 6364136223846793005 + 1) >> 61];
    return compress(packed, &size, text, sizeof text);
}""",
        "-lz",
    ),
}
_PYTHON = """
import sys
for _ in range(int(sys.argv[1])):
    counts = {}
    for i in range(1500):
        counts[str(i % 211)] = counts.get(str(i % 199), 0) + 1
"""
CHASE = """
#include <stdlib.h>
int main(int argc, char **argv) {
    size_t lines = atol(argv[1]) * 16, at = 0, (*next)[8] = malloc(lines * 64), x = 1;
    for (size_t i = 0; i < lines; i++) next[i][0] = i;
    for (size_t i = lines - 1; i; i--) {
        size_t j = ((x = x * 6364136223846793005 + 1) >> 33) % i, kept = next[i][0];
        next[i][0] = next[j][0], next[j][0] = kept;
    }
    for (long left = atol(argv[2]) * 1000; left; left--) at = next[at][0];
    return at == lines;
}
"""


def compile_c(source: str, program: Path, *libraries: str) -> None:
    argv = ["cc", "-O2", "-static", "-x", "c", "-", "-o", program, *libraries, "-lm"]
    subprocess.run(argv, input=source.encode(), check=True, capture_output=True)


def source_of(name: str) -> tuple[str, str]:
    """A native program's C, and the option that links its library."""
    job, library = _NATIVE[name]
    return job + _MAIN, library


def build(folder: Path) -> dict[str, str]:
    """Each program's command, to which the number of jobs is to be added."""
    for name in _NATIVE:
        source, library = source_of(name)
        compile_c(source, folder / name, library)
    (folder / "count.py").write_text(_PYTHON, encoding="utf-8")
    return {name: f"./{name}" for name in _NATIVE} | {"Python": f"{sys.executable} -S count.py"}


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def jobs_for(folder: Path, command: str, seconds: float) -> int:
    """By CPU time, which no load stretches. A multiple of 50, so that 2% more is a whole number."""

    def took(jobs: int) -> float:
        before = _children_seconds()
        subprocess.run([*command.split(), str(jobs)], cwd=folder, check=True)
        return _children_seconds() - before

    each = (min(took(400) for _ in range(3)) - min(took(0) for _ in range(3))) / 400
    return 50 * max(1, round(seconds / each / 50))
