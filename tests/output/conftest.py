"""Real runs through the real engine. Harnesses write seeded samples, so every verdict is known."""

import json
import os
import sys

import pytest
from support import FIXTURES

import benchseal

HARNESS = """
import json, math, pathlib, random, sys

out, replicate = pathlib.Path(sys.argv[1]), sys.argv[2]
plan = json.loads(pathlib.Path("plan.json").read_text())
draw, crash = random.Random(replicate), replicate == "b" and pathlib.Path("crash").exists()
with (out / "rows.jsonl").open("w") as rows:
    for size in plan["sizes"]:
        for block in range(plan["blocks"]):
            for variant, speedup in plan["speedups"].items():
                value = size / speedup * math.exp(draw.gauss(0, plan["noise"]))
                print(json.dumps(dict(variant=variant, block=block, size=size, value=value)), file=rows)
sys.exit("the device fell off the bus" if crash else 0)
"""


class Lab:
    """A folder with a campaign and its store."""

    def __init__(self, folder):
        self.folder, self.store = folder, folder / "store"

    def run(self, campaign):
        path = self.folder / "campaign.toml"
        path.write_text(campaign.replace("PYTHON", sys.executable.replace("\\", "/")), encoding="utf-8")
        job = benchseal.start(path, store=self.store)
        return job.run, benchseal.drive(job)

    def harness(self, speedups, *, sizes=(100,), blocks=14, noise=0.002, extra="", unit="us"):
        plan = {"speedups": speedups, "sizes": sizes, "blocks": blocks, "noise": noise}
        (self.folder / "plan.json").write_text(json.dumps(plan))
        (self.folder / "harness.py").write_text(HARNESS)
        return self.run(
            f"""
            name = "kernels"
            inputs = ["plan.json"]
            baseline = {json.dumps(next(iter(speedups)))}
            [harness]
            measure = ["PYTHON", "harness.py", "{{out}}", "{{replicate}}"]
            samples = {{ files = "rows.jsonl", case = ["size"], unit = "{unit}" }}
            {extra}
            """
        )

    def retry(self, run, reason):
        job = benchseal.reopen(run.id, store=self.store)
        return benchseal.drive(job, review=benchseal.review(job, reason))


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="session")
def won(tmp_path_factory):
    """One claim holds, one is refuted and one is undecided. The evidence is a recorded ncu page."""
    shown = f"print(open({str(FIXTURES / 'tools' / 'ncu-details.csv')!r}).read())"
    extra = f"""
        [[claims]]
        variant = "tiled"
        at_least = 1.5
        [[claims]]
        variant = "naive"
        no_worse_than = 0.03
        [[claims]]
        variant = "same"
        at_least = 1.0
        [[evidence]]
        name = "profile #1 100%"
        command = ["PYTHON", "-c", {json.dumps(shown)}]
    """
    speedups = {"reference": 1, "tiled": 2, "naive": 0.5, "same": 1}
    return Lab(tmp_path_factory.mktemp("won")).harness(speedups, sizes=(100, 1000), extra=extra)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    names = [
        "<script>alert(1)</script>",
        '"><img src=x onerror=alert(1)></svg>',
        "=HYPERLINK(1);+2",
        "a|b `c` *d* [e](https://example.com) @octocat #12 &amp; $x$ \\",
        "\x1b[31mred\x00\u202e\nline {} {{ 7*7 }}",
        "w" * 400,
    ]
    speedups = {name: 1 + place for place, name in enumerate(names)}
    return Lab(tmp_path_factory.mktemp("hostile")).harness(speedups, sizes=(100, 1000))


@pytest.fixture(scope="session")
def commands(tmp_path_factory):
    """Timed commands: one is tuned, and one crashes in replicate b."""
    if os.name != "posix":
        pytest.skip("needs the programs true and test")
    return Lab(tmp_path_factory.mktemp("commands")).run(
        """
        name = "commands"
        cases = { n = [1, 2] }
        measure = { blocks = 9 }
        [variants]
        plain = { command = "true {n}" }
        tuned = { command = "true {n} {level}", tune = { level = [1, 2] } }
        flaky = { command = "test {phase} != measurement-b -o {n} = 1" }
        """
    )


WORK = """awk -v f=$1 -v n=$2 -v s=$3 'BEGIN { srand(s % 99991 + f * 1000); e = 1 + rand() / 200
print "t=" n * f * e, "mem=" int(1e6 * n / f * e) }'"""


def workshop(folder):
    if os.name != "posix":
        pytest.skip("needs sh and awk")
    (folder / "work.sh").write_text(WORK)
    return Lab(folder)


@pytest.fixture(scope="session")
def contest(tmp_path_factory):
    """Six variants on four cases. One skips the work and is caught in replicate b, and one complains."""
    lab = workshop(tmp_path_factory.mktemp("contest"))
    return lab.run(
        """
        name = "contest"
        cases = { rows = [1000, 20000, 300000, 4000000] }
        vars = { model = "small.gguf" }
        env = { THREADS = 4, MODEL = "{model}" }
        measure = { blocks = 6, warmup = 0 }
        metrics.load = { pattern = 't=(\\S+)', unit = "us" }
        [variants]
        reference = { command = "sh work.sh 1 {rows} {seed}" }
        tiled-and-vectorised = { command = "sh work.sh 0.5 {rows} {seed}", env = { THREADS = 8 } }
        tiled = { command = "sh work.sh 0.7 {rows} {seed}" }
        naive = { command = "sh work.sh 1.4 {rows} {seed}" }
        loud = { command = "echo 'cannot pin <threads>' >&2; sh work.sh 0.9 {rows} {seed}" }
        [variants.cheat]
        command = "sh work.sh 0.01 {rows} {seed}"
        check = "test {phase} != measurement-b || { echo row 7 is $((40 + 1)) >&2; exit 1; }"
        """
    )


@pytest.fixture(scope="session")
def trade(tmp_path_factory):
    """Quicker, at the cost of memory. The claims are on the mean time, and on the typical memory."""
    lab = workshop(tmp_path_factory.mktemp("trade"))
    campaign = """
        name = "trade"
        cases = { rows = [1, 2] }
        metrics.t = { pattern = 't=(\\S+)', unit = "ms" }
        metrics.mem = { pattern = 'mem=(\\S+)', unit = "B" }
        claims = [
            { variant = "new", metric = "t", at_least = 1.1, statistic = "mean" },
            { variant = "new", metric = "mem", no_worse_than = 0.03 },
        ]
        variants.old = { command = "sh work.sh 1 {rows} {seed}" }
        variants.new = { command = "sh work.sh 0.8 {rows} {seed}" }
    """
    lab.run(campaign + "measure = { blocks = 6 }")
    return lab.run(campaign)
