"""The smallest project of each kind that has machinery of its own. Most functions return its campaign."""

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


def capacity(folder):
    sizes = "requests = 12\ninput_tokens = 8\noutput_tokens = 2\nmax_lag = 60"
    search = f'rate = "max"\nlimits = {{ ttft = 0.5 }}\n{sizes}'
    file = load_campaigns.write(
        folder, load_campaigns.service(slots=1, ttft=0.02), "", load=search, tables=""
    )
    file.write_text(file.read_text().replace("[variants.new]", ""))
    return file


def go_suite(folder):
    """One benchmark becomes ten times slower and begins to allocate. Another package is not touched."""
    tool("go")

    def package(name, steps, more=""):
        loop = f"for i := 0; i < {steps}; i++ {{ Sink = Sink*31 + i }}; {more}"
        benchmark = "func BenchmarkWork(b *testing.B) { for i := 0; i < b.N; i++ { Work() } }"
        return {
            f"{name}/code.go": f"package {name}\nvar Sink int\nvar Kept []byte\nfunc Work() {{ {loop} }}\n",
            f"{name}/code_test.go": f'package {name}\nimport "testing"\n{benchmark}\n',
        }

    settings = "name = 'suite'\nmeasure.blocks = 6\n[suite]\nrev = ['main']\n"
    module = {"go.mod": "module example.com/m\n\ngo 1.21\n", "campaign.toml": settings}
    commit(folder, module | package("a", 500) | package("b", 500))
    put(folder, package("a", 5000, "Kept = make([]byte, 8)"))
    return folder / "campaign.toml"


def candidates(folder):
    """Return the arguments of `rank` for two right functions, a wrong one and one that crashes."""
    bodies = {
        "base": "time.sleep(0.03); return sorted(xs)",
        "candidates/quick": "time.sleep(0.002); return sorted(xs)",
        "candidates/wrong": "return xs",
        "candidates/raises": "return 1 / 0",
    }
    maker = "def make(seed): return (random.Random(seed).sample(range(1000), 20),)\n"
    put(
        folder,
        {f"{name}.py": f"import random, time\n{maker}def f(xs): {each}\n" for name, each in bodies.items()},
    )
    return [
        "rank",
        "base.py:f",
        "candidates/*.py:f",
        "--arguments",
        "base.py:make",
        "--margin",
        "0.5",
        "--direct",
    ]
