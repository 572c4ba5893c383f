"""`--explain` with the real profilers. Each planted change is so large that no load can hide it."""

import dataclasses
import itertools
import json
import os
import shutil
import subprocess

import campaigns
import pytest
import repositories
from support import cli, linux_only, tool, unavailable

import benchseal
from benchseal.output.exports.markdown import markdown
from benchseal.output.messages import explanations
from benchseal.output.terminal.results import print_findings
from benchseal.profiling import py_spy

pytestmark = linux_only

SECRET = "hunter2hunter2"
C = """
#define WORK(name, k) __attribute__((noinline)) unsigned long name(unsigned long x, long steps) \\
    { while (steps--) x = x * x + k; return x; }
WORK(steady, 1) WORK(grows, 2) WORK(fresh, 3)
int main(int argc, char **argv) { return fresh(grows(steady(argc, STEPS), STEPS * %d), STEPS * %d) == 42; }
"""
FORKING = (
    "#include <sys/wait.h>\n#include <unistd.h>"
    + C.partition("int main")[0]
    + """
int main(int argc, char **argv) {
    unsigned long x = steady(argc, STEPS);
    if (argc > 1) fork(), fork();
    while (wait(0) > 0);
    return grows(x, STEPS) == 42;
}
"""
)
ALLOCATING = """
#include <stdlib.h>
#define ALLOCATES(name) __attribute__((noinline)) void name(long times) \\
    { while (times--) { char *volatile block = malloc(2000 + times % 512); free(block); } }
ALLOCATES(read_header) __attribute__((noipa)) ALLOCATES(make_nodes)
int main(int argc, char **argv) { read_header(300000); make_nodes(argc > 1 ? 2000000 : 0); return 0; }
"""
BUILD = "cc -O1 -g -fno-omit-frame-pointer -DSTEPS={steps}L work.c -o work"
MEASURE = "[measure]\nblocks = 3\nwarmup = 0"
PYTHON = """
import os, sys
assert "gate" not in os.environ.get("PYTHONPATH", "") + str(sys.path)
def work(n): return sum([i * i for i in range(n)])
def %s(n):
    while n: n -= 1
work(1_000_000); %s
"""


def campaign(folder, old, new, evidence="", top=""):
    variants = f"[variants.old]\ncommand = {json.dumps(old)}\n[variants.new]\ncommand = {json.dumps(new)}"
    text = f"name = 'why'\n{top}\n{MEASURE}\n{variants}\n[[evidence]]\npreset = 'profile'\n{evidence}"
    (folder / "campaign.toml").write_text(text, encoding="utf-8")
    return folder / "campaign.toml"


def need_perf():
    probe = [tool("perf"), "stat", "--event", "cpu-clock", "true"]
    if subprocess.run(probe, capture_output=True, check=False).returncode:
        unavailable("a perf that is allowed to run")


def stored_profiles(job):
    return "".join(
        path.read_text("utf-8") for path in (job.run.data / "evidence" / "profile.out").rglob("*.*")
    )


@pytest.fixture(scope="module")
def revisions(tmp_path_factory):
    """Two commits of a C program, with hooks that it cannot run without, and evidence in each checkout."""
    need_perf()
    folder = tmp_path_factory.mktemp("revisions")
    repositories.commit(folder, {"work.c": C % (1, 0), "version": "one"})
    repositories.commit(folder, {"work.c": C % (6, 2), "version": "two"})
    variants = "".join(
        f"[variants.{name}]\nrev = '{rev}'\ncommand = 'rm {{out}}/ready && ./work'\n"
        f"env = {{ WHO = '{name}' }}\n"
        for name, rev in (("old", "HEAD~"), ("new", "HEAD"))
    )
    (folder / "campaign.toml").write_text(
        f"name = 'why'\nbuild = '{BUILD.format(steps=8_000_000)}'\n"
        "prepare = 'touch {out}/ready'\ncleanup = 'echo {phase} >> {here}/../cleaned'\n"
        f"{MEASURE}\nlayouts = 0\nlockstep = false\n{variants}[[evidence]]\npreset = 'profile'\nblocks = 10\n"
        "[[evidence]]\nname = 'where'\nvariants = ['old', 'new']\n"
        "command = './work && cat version && echo $WHO'"
    )
    return campaigns.run(folder / "campaign.toml")


def test_perf_names_what_grew_and_what_appeared_between_revisions(revisions):
    job, result = revisions
    (found,) = result.explanations
    assert (found.tool, found.variant, found.baseline, found.blocks) == ("perf", "new", "old", 10)
    assert [(each.name, each.presence) for each in found.functions[:2]] == [
        ("grows", "both"),
        ("fresh", "appeared"),
    ]
    first = result.document()["explanations"][0]["functions"][0]
    assert 0 < first["low"] < first["change_seconds"] < first["high"]
    assert first["change_seconds"] == pytest.approx(first["variant_seconds"] - first["baseline_seconds"])
    index = campaigns.stored(job, "evidence/profile.out/profiles.json")
    assert "steady" in index["cases"][0]["variants"][1]["relinked"]
    assert "/" not in stored_profiles(job)


@pytest.mark.slow
def test_the_caller_of_malloc_is_named_without_frame_pointers(tmp_path):
    need_perf()
    (tmp_path / "work.c").write_text(ALLOCATING)
    subprocess.run(
        [tool("cc"), "-O1", "-fomit-frame-pointer", "work.c", "-o", "work"], cwd=tmp_path, check=True
    )
    job, result = campaigns.run(campaign(tmp_path, "./work", "./work more", "blocks = 10"))
    (found,) = result.explanations
    assert found.callers[found.functions[0].name] == "make_nodes"
    page = (job.run.data / "report.html").read_text("utf-8")
    assert "make_nodes" in page.partition("</header>")[0]
    assert "-fno-omit-frame-pointer" not in page
    stacks = (job.run.data / "evidence/profile.out/case-0/1-new/000.folded").read_text()
    assert "main;make_nodes;" in stacks


def test_hooks_run_round_every_profile(revisions):
    cleaned = (revisions[0].project.root.parent / "cleaned").read_text().count("evidence")
    assert 2 * (1 + 10 + 1) <= cleaned <= 2 * (1 + 10 + 5)  # a rehearsal, the blocks, and those for callers


def test_evidence_runs_in_each_listed_variants_checkout(revisions):
    folder = revisions[0].run.data / "evidence"
    assert [(folder / f"where-{name}.stdout").read_text() for name in ("old", "new")] == [
        "oneold\n",
        "twonew\n",
    ]


def test_the_terminal_and_the_markdown_show_the_top_functions(revisions, capsys):
    print_findings(result := revisions[1])
    for shown in (capsys.readouterr().out, markdown(result)):
        table = shown.partition("Where the time changed: new against old")[2]
        assert table.index("grows") < table.index("appeared")


@pytest.mark.parametrize("change", ["edited", "removed"])
def test_verify_recomputes_explanations_from_the_stacks(revisions, tmp_path, change):
    copy = shutil.copytree(revisions[0].run.folder, tmp_path / revisions[0].run.id)
    path = copy / "data/evidence/profile.out/case-0/1-new/004.folded"
    path.write_text("steady 999999999\n") if change == "edited" else path.unlink()
    verification = benchseal.verify(copy)
    assert verification.checks["verdicts"] == "failed"
    assert any(
        {"edited": "explanations", "removed": "cannot be read"}[change] in each
        for each in verification.problems
    )


def test_what_the_figures_leave_out_is_said(revisions):
    result = revisions[1]
    (found,) = result.explanations
    slower = {"verdict": "slower", "speedup": 0.01, "low": 0.009, "high": 0.011}
    waited = result.model_copy(update={"comparisons": [result.comparisons[0].model_copy(update=slower)]})
    assert "do not account for" in " ".join(explanations.notes(found, waited))
    stripped = found.model_copy(update={"unnamed_share": 0.9})
    assert "without stripping" in " ".join(explanations.notes(stripped, result))
    assert "without stripping" not in " ".join(explanations.notes(found, result))


@pytest.mark.slow
def test_the_flame_graph_is_legible_and_keeps_names_as_text(revisions, tmp_path):
    from browser import open_page, overflows, text_faults

    from benchseal.output.report import render_report
    from benchseal.output.result_builder import build_result
    from benchseal.store.reader import RunReader

    copy = shutil.copytree(revisions[0].run.folder, tmp_path / "run")
    name = "<script>std::vector<T&>::" + "W" * 200
    for path in copy.rglob("*.folded"):
        path.write_text(path.read_text().replace("grows", name))
    (tmp_path / "report.html").write_text(
        render_report(RunReader(copy), build_result(RunReader(copy))), encoding="utf-8"
    )
    with open_page(tmp_path / "report.html", width=1280) as page:
        coloured = [
            each.partition(": ")[0] for each in page.locator(".flame .more title").all_text_contents()
        ]
        assert "fresh" in coloured
        assert any(each.startswith("<script>std::vector<T&>") for each in coloured)
        assert page.locator(".flame text:visible", has_text="fresh").count() == 1
        assert text_faults(page, (375, 800, 1280)) == []
        assert not overflows(page)


@pytest.mark.slow
def test_py_spy_follows_a_function_into_another_file_and_stores_nothing_private(tmp_path, monkeypatch):
    tool("py-spy")
    monkeypatch.setenv("API_TOKEN", SECRET)
    name = f"for_{SECRET}"
    repositories.put(
        tmp_path, {"old.py": PYTHON % (name, ""), "new.py": PYTHON % (name, f"{name}(4_000_000)")}
    )
    job, result = campaigns.run(
        campaign(tmp_path, "python old.py private-word", "python new.py private-word")
    )
    (found,) = result.explanations
    assert (found.tool, found.passed_over) == ("py-spy", [])
    assert (found.functions[0].name, found.functions[0].presence) == ("for_*** (old.py → new.py)", "appeared")
    assert "vanished" not in [each.presence for each in found.functions]
    stored = stored_profiles(job)
    assert "<module> (old.py);work (old.py) " in stored
    assert [each for each in (SECRET, "private-word", str(tmp_path), "listcomp") if each in stored] == []


@pytest.mark.slow
@pytest.mark.parametrize(("misses", "expected"), [(2, "py-spy"), (3, "perf")])
def test_py_spy_is_passed_over_only_if_it_keeps_missing_the_work(tmp_path, monkeypatch, misses, expected):
    tool("py-spy")
    need_perf()
    read, count = py_spy.read, itertools.count()

    def starved(*arguments):
        return dataclasses.replace(read(*arguments), partial=next(count) < 2 * misses)

    monkeypatch.setattr(py_spy, "read", starved)
    command = "python -c 'sum(range(2_000_000))'"
    (found,) = campaigns.run(campaign(tmp_path, command, command, "blocks = 3"))[1].explanations
    assert (found.tool, found.blocks) == (expected, 3)


@pytest.mark.slow
def test_a_functions_imports_and_first_call_are_no_part_of_its_profile(tmp_path):
    tool("py-spy")
    once = "def {0}(n=3_000_000):\n    while n: n -= 1\n"
    work = "def f():\n    {}\n    return sum(range(2000))\n"
    new = f"{once.format('loading')}loading()\nimport functools\n@functools.cache\n{once.format('compiling')}"
    repositories.put(tmp_path, {"old.py": work.format("pass"), "new.py": new + work.format("compiling()")})
    file = campaign(tmp_path, "old:f", "new:f", "tools = ['py-spy']\nblocks = 3")
    file.write_text(file.read_text().replace("command =", "function ="))
    stored = stored_profiles(campaigns.run(file)[0])
    timed, *untimed = (
        sum(int(line.split()[-1]) for line in stored.splitlines() if name in line)
        for name in ("f (new.py)", "loading (", "compiling (")
    )
    # py-spy reads a running process, so now and then a sample lacks the callers that mark it as untimed.
    assert max(untimed) < 0.005 * timed


@pytest.mark.slow
def test_callgrind_stands_in_for_a_perf_that_is_denied(tmp_path, monkeypatch):
    tool("valgrind")
    repositories.put(
        tmp_path, {"bin/perf": "#!/bin/sh\necho No permission to enable the event >&2; exit 255"}
    )
    (tmp_path / "bin" / "perf").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    for name, times in (("old", 10), ("new", 11)):
        repositories.put(tmp_path, {f"{name}/work.c": C % (times, 0)})
        subprocess.run([*BUILD.format(steps=20_000).split(), "-static"], cwd=tmp_path / name, check=True)
    (found,) = campaigns.run(campaign(tmp_path, "old/work", "new/work"))[1].explanations
    (only,) = found.functions
    assert (found.tool, found.blocks, only.name, only.layout) == ("callgrind", 3, "grows", False)
    assert only.variant_seconds / only.baseline_seconds == pytest.approx(1.1, abs=1e-3)
    assert "No permission" in found.passed_over[0]


@pytest.mark.slow
def test_callgrind_counts_a_parents_work_once_however_often_it_forks(tmp_path):
    tool("valgrind")
    repositories.put(tmp_path, {"work.c": FORKING})
    subprocess.run([*BUILD.format(steps=50_000).split(), "-static"], cwd=tmp_path, check=True)
    (found,) = campaigns.run(campaign(tmp_path, "./work", "./work forks", "tools = ['callgrind']"))[
        1
    ].explanations
    ratios = {
        each.name: each.variant_seconds / each.baseline_seconds
        for each in found.functions
        if each.baseline_seconds
    }
    assert ("steady" in ratios, ratios["grows"]) == (False, pytest.approx(4, abs=0.01))


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ("python -S -c pass", "no Python started"),
        ("python -c pass; python -c pass", "more than once"),
        ("python -c \"import sys; sys.exit(3 * ('/gate' in open('/proc/self/environ').read()))\"", "code 3"),
    ],
    ids=["no site", "twice", "fails when profiled"],
)
@pytest.mark.slow
def test_py_spy_gives_no_profile_of_part_of_a_command(tmp_path, command, problem):
    tool("py-spy")
    _, result = campaigns.run(campaign(tmp_path, command, command, "tools = ['py-spy']\nrequired = false"))
    assert (result.status, result.explanations, result.evidence[0].status) == ("complete", [], "unavailable")
    assert problem in result.evidence[0].detail


@pytest.mark.slow
def test_a_variant_that_fails_costs_the_others_nothing_and_a_retry_still_explains(tmp_path):
    need_perf()
    variants = {"old": "true", "new": "test ! -e stop-{phase}", "broken": "test {phase} != evidence"}
    tables = "".join(f"[variants.{name}]\ncommand = '{line}'\n" for name, line in variants.items())
    (tmp_path / "campaign.toml").write_text(f"name = 'why'\n{MEASURE}\n{tables}[budget]\nevidence = 60\n")
    (tmp_path / "stop-pilot").touch()
    cli("run", "--direct", "--explain", cwd=tmp_path, expect=3)
    (tmp_path / "stop-pilot").unlink()
    job = benchseal.reopen("latest", store=tmp_path / ".benchseal")
    assert job.project.campaign.explains
    with open(tmp_path / "campaign.toml", "a") as file:
        file.write("[[evidence]]\npreset = 'profile'\nblocks = 3\nrequired = false")
    result = campaigns.drive(benchseal.reopen("latest", store=tmp_path / ".benchseal"), "removed the file")
    assert [(each.variant, each.functions) for each in result.explanations] == [("new", [])]
    assert "is incomplete: the command of broken exited with code 1" in result.evidence[0].detail


@pytest.mark.slow
def test_a_profiled_command_gets_its_setup_and_its_input_and_may_fail_as_when_measured(tmp_path):
    need_perf()
    (tmp_path / "in").write_text("line\n")
    top = "stdin = 'in'\nsetup = 'touch up'\nteardown = 'rm up'"
    command = "test -e up && read word && echo {phase} >> ran && exit 7"
    file = campaign(tmp_path, command, command, "blocks = 3", top)
    file.write_text(file.read_text().replace("warmup = 0", "warmup = 0\nignore_failure = [7]"))
    assert [each.tool for each in campaigns.run(file)[1].explanations] == ["perf"]
    assert ((tmp_path / "ran").read_text().count("evidence"), (tmp_path / "up").exists()) == (
        2 * (1 + 3 + 5),
        False,
    )


def test_required_profiles_without_the_time_fail_with_the_way_out(tmp_path):
    _, result = campaigns.run(campaign(tmp_path, "true", "true", "timeout = 0.0001"))
    assert (result.status, result.explanations) == ("failed", [])
    assert "no time for three profiles of each variant. Raise budget.evidence" in result.error
