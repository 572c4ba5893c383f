"""Small real campaigns. Their commands print scripted figures, so that no test depends on a clock."""

import json
import sys
import textwrap
from pathlib import Path

import benchseal
from benchseal.schemas.samples import read_trials

# emit.py VALUE SEED PHASE prints VALUE with 0.2% of seeded noise. Only 0.01% differs within a block, so
# that a ratio of 2 always reads "2.00×". A file named after a phase changes that: `fail-PHASE` makes it
# crash, `hang-PHASE` makes it wait, `do-PHASE` is run as Python.
EMIT = """
import os, sys, time
value, seed, phase = float(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
if os.path.exists("do-" + phase):
    exec(open("do-" + phase).read())
if os.path.exists("fail-" + phase):
    sys.exit("told to fail")
if os.path.exists("hang-" + phase):
    with open("pid.new", "w") as file: file.write(str(os.getpid()))
    os.replace("pid.new", "pid")
    time.sleep(200)
print("ms=%.6f" % (value * (1 + seed % 997 / 5e5 + (seed * 7919 + int(value * 977)) % 1009 / 1e7)))
"""


def python(*arguments):
    """A TOML list that runs this interpreter, without its slow start-up."""
    return json.dumps([Path(sys.executable).name, "-S", *map(str, arguments)])


def emit(value):
    return python("emit.py", value, "{seed}", "{phase}")


def write(folder, *, top="", old=None, new=None, tables="", measure="blocks = 6\nwarmup = 0", name="tiny"):
    """A campaign whose variant `new` is twice as fast as `old`, unless their tables say otherwise."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "emit.py").write_text(EMIT)
    parts = [
        f"name = {json.dumps(name)}",
        top,
        f"[measure]\n{measure}",
        "[metrics.latency]\npattern = 'ms=(\\S+)'\nunit = 'ms'",
        f"[variants.old]\n{old or 'command = ' + emit(20)}",
        f"[variants.new]\n{new or 'command = ' + emit(10)}",
        textwrap.dedent(tables),
    ]
    (folder / "campaign.toml").write_text("\n".join(parts), encoding="utf-8")
    return folder / "campaign.toml"


CLAIM = "[[claims]]\nvariant = 'new'\nat_least = 1.5\n"


def start(file, **options):
    return benchseal.start(file, **{"store": file.parent / ".benchseal", **options})


def run(file, **options):
    """Run to the end, and hold every run, however it ended, to `verify`."""
    job = start(file, **options)
    return job, drive(job)


def drive(job, reason=None, add_budget=0):
    result = benchseal.drive(job, review=reason and benchseal.review(job, reason, add_budget))
    assert benchseal.verify(job.run.folder).problems == []
    return result


def trials(job, phase):
    return read_trials(job.run.data / phase / "samples.jsonl")


def stored(job, name):
    return json.loads((job.run.data / name).read_text(encoding="utf-8"))


def codes(result):
    return {caveat.code for caveat in result.warnings}
