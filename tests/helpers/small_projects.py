"""The smallest project of each kind that has machinery of its own. Each function returns its campaign."""

import subprocess

import campaigns
import functions_support
import load_campaigns
import native_programs
import repositories
from repositories import commit, costing, put
from support import tool

_LINK = "cc -O1 main.c hot.c other.c -o a"


def lockstep(folder):
    variants = [
        f"[variants.{name}]\ncommand = ['awk', 'BEGIN {{ for (i = {steps}; i; i--); }}']"
        for name, steps in (("old", 600_000), ("new", 300_000))
    ]
    text = "\n".join(["name = 'lockstep'\n[measure]\nlockstep = true\nblocks = 6", *variants])
    put(folder, {"campaign.toml": text})
    return folder / "campaign.toml"


def setups(folder):
    """Each variant's setup writes what the command reads, and the command exits 1."""
    hooks = "teardown = 'rm {state}'\nstdin = 'in.txt'\nshell = 'sh -u'\nvars.state = '../state'"
    old, new = (f"setup = 'echo {cost} > {{state}}'\ncommand = 'sh go.sh {{state}}'" for cost in (20, 10))
    put(folder, {"in.txt": "3\n", "go.sh": 'read a; read b < "$1"; echo ms=$((a * b)); exit 1\n'})
    measure = "blocks = 6\nwarmup = 0\nignore_failure = [1]"
    return campaigns.write(folder, top=hooks, old=old, new=new, measure=measure, name="setups")


def layouts(folder):
    """In the user's own folder, where each layout takes the place of the program that is built."""
    put(folder, native_programs.sources())
    subprocess.run([tool("cc"), *_LINK.split()[1:]], cwd=folder, check=True)
    return native_programs.campaign(folder, _LINK, "./a", "./a again")


def revisions(folder):
    commit(folder, {"cost.sh": costing(20)})
    put(folder, {"cost.sh": costing(10)})
    return repositories.campaign(folder, top="build = 'cp cost.sh built.sh'", command="sh built.sh")


def revisions_in_layouts(folder):
    tool("cc")
    commit(folder, native_programs.sources(cost=200))
    put(folder, native_programs.sources(cost=100) | {".git/info/exclude": "campaign.toml\n"})
    return native_programs.campaign(folder, _LINK, "./a", "./a", revs=("main", "WORKTREE"))


def functions(folder):
    code = """
        import random
        def make(seed): return random.Random(seed).choices(range(10**6), k=300),
        def old(xs): return sorted(xs)[0]
        def new(xs): return min(xs)
    """
    return functions_support.write(folder, ["old", "new"], code=code)


def load(folder):
    return load_campaigns.write(folder, *(load_campaigns.service(ttft=each) for each in (0.02, 0.005)))
