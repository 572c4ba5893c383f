"""Small native programs whose scripted cost depends on where their code lies, as a real one's time does."""

import json

from repositories import put

# Each function returns its own offset in a cache line, in steps of 16 bytes.
HERE = "__attribute__((noinline)) int {0}(void) {{ return (unsigned long)&{0} % 64 / 16; }}\n"
MAIN = """
#include <stdio.h>
int first(void), second(void);
int main(void) { printf("ms=%d at=%d,%d\\n", COST + 4 * first(), first(), second()); return 0; }
"""


def unused(name, size):
    return f'void {name}(void) {{ __asm__(".skip {size - 1}"); }}\n'


def sources(*, before=0, between=0, cost=100):
    """`before` and `between` are bytes of unused code."""
    hot = [
        unused("before", before) if before else "",
        HERE.format("first"),
        unused("between", between) if between else "",
    ]
    return {
        "main.c": MAIN.replace("COST", str(cost)),
        "hot.c": "".join(hot),
        "other.c": HERE.format("second"),
    }


MAKEFILE = """\
CFLAGS = -O2 -fno-toplevel-reorder
a: main.o hot.o other.o
\t$(CC) $^ -o $@
%.o: %.c
\t$(CC) $(CFLAGS) -c $< -o $@
\t@echo $< >> compiled.log
"""


def campaign(folder, build, old, new, *, measure="layouts = 24", top="", revs=None):
    """`old` and `new` are commands."""
    variants = [
        f"[variants.{name}]\ncommand = {json.dumps(command)}" + (f"\nrev = '{revs[place]}'" if revs else "")
        for place, (name, command) in enumerate([("old", old), ("new", new)])
    ]
    parts = [
        f"name = 'laid-out'\n{f'build = {json.dumps(build)}' if build else ''}\n{top}",
        f"[measure]\nblocks = 6\nwarmup = 0\n{measure}\n[metrics.cost]\npattern = 'ms=(\\S+)'",
    ]
    put(folder, {"campaign.toml": "\n".join([*parts, *variants])})
    return folder / "campaign.toml"
