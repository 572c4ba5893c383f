"""Loops on a shell script that prints its own cost, so that no test depends on a clock."""

from repositories import commit, put

from benchseal import loop

CAMPAIGN = """\
name = "scripted"
{top}
[cases]
n = [1]
[measure]
warmup = 0
[metrics.cost]
pattern = 'ms=(\\S+)'
exact = true
[variants.program]
command = "sh program.sh {{n}} {{here}}/input.txt"
"""


def program(first=500, second=500, *, answer="$1", then=""):
    """Its cost has two parts, far enough apart to be edited separately. `then` may change the sum."""
    gap = "# unrelated\n" * 4
    return f'a={first}\n{gap}b={second}\n{gap}ms=$((a + b))\n{then}\ncat "$2"\necho {answer}\necho ms=$ms\n'


def write(folder, *, top="", files=None, git=True):
    files = {"campaign.toml": CAMPAIGN.format(top=top), "program.sh": program(), "input.txt": "a\n"} | (
        files or {}
    )
    (commit if git else put)(folder, files)


def start(folder, *, top="", files=None, git=True, **options):
    write(folder, top=top, files=files, git=git)
    return loop.start(campaign="campaign.toml", folder=folder, **options)


def attempt(referee, folder, text, name="program.sh"):
    """Make an edit, and return its decision and reason code."""
    put(folder, {name: text})
    found = referee.try_edit()
    return found.decision, found.reason_code
