"""Every kind of run has a golden file with its words, and its terminal, Markdown and page say the same.

After a change of wording, run these with BENCHSEAL_UPDATE_GOLDEN=1, and read the difference as a newcomer.
"""

import contextlib
import functools
import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import campaigns
import pytest
import repositories
from markdown_it import MarkdownIt
from support import BENCHSEAL, FIXTURES, cli, posix_only

from benchseal.output.exports.markdown import markdown
from benchseal.output.messages import warning_groups
from benchseal.output.report import render_report
from benchseal.output.result_builder import build_result
from benchseal.output.terminal import console
from benchseal.output.terminal.results import print_result
from benchseal.output.view import view_of
from benchseal.records import Caveat
from benchseal.store.lookup import find_run
from benchseal.store.reader import RunReader

GOLDEN = Path(__file__).parent / "golden"
STORED = sorted(each.name for each in (FIXTURES / "runs" / "schema-2").iterdir())
OF_THE_MACHINE = {*warning_groups.NOISE, "not-monitored", "not-observed", "commit-unknown", "machine-changed"}
SUITE = """
import json, math, pathlib, random, sys
draw, plan = random.Random(sys.argv[2]), json.loads(pathlib.Path("plan.json").read_text())
with pathlib.Path(sys.argv[1], "rows.jsonl").open("w") as rows:
    for size in range(1, 51):
        time, noise = plan.get(str(size), (1, 0.003))
        for block in range(20):
            for variant, factor in (("main", 1), ("branch", time)):
                value = size * factor * math.exp(draw.gauss(0, noise))
                row = dict(variant=variant, block=block, test=f"Parse/{size}", value=value)
                print(json.dumps(row), file=rows)
"""
GATE = "[[claims]]\nvariant = 'new'\nno_worse_than = 0.03\nmetric = 'time'\n"
IN_B = "test {phase} != measurement-b"


def suite(folder, changes):
    """Write a gate on 50 benchmarks. `changes` has the relative time and the noise of some."""
    (folder / "suite.py").write_text(SUITE)
    (folder / "plan.json").write_text(json.dumps(changes))
    (folder / "campaign.toml").write_text(
        f"""
        name = "golden"
        inputs = ["plan.json"]
        baseline = "main"
        claims = [{{ variant = "branch", no_worse_than = 0.03 }}]
        [harness]
        measure = {campaigns.python("suite.py", "{out}", "{replicate}")}
        samples = {{ files = "rows.jsonl", case = ["test"], unit = "us" }}
        """
    )
    return folder / "campaign.toml"


def commands(folder, new, tables="", old="echo time=20 heap=1000"):
    """Write a campaign of two commands that print exact figures."""
    heap = "metrics.heap = { pattern = 'heap=(\\S+)', unit = 'B', exact = true }" if "heap" in new else ""
    (folder / "campaign.toml").write_text(
        f"""
        name = "golden"
        measure = {{ blocks = 16, warmup = 0 }}
        metrics.time = {{ pattern = 'time=(\\S+)', unit = "ms", exact = true }}
        {heap}
        variants.old.command = "{old}"
        [variants.new]
        command = "{new}"
        {tables}
        """
    )
    return folder / "campaign.toml"


def docs_only(folder):
    """Write a gate on a commit that changes no code."""
    if sys.platform != "linux":
        pytest.skip("only Linux traces a command")
    repositories.commit(repo := folder / "repo", {"cost.py": "print('ms=20')"})
    repositories.commit(repo, {"README.md": "new"})
    gate = "[[claims]]\nvariant = 'new'\nno_worse_than = 0.03"
    return repositories.campaign(repo, "python -m cost", revs=("HEAD~", "HEAD"), tables=gate)


SCRIPTED = {
    "unchanged": docs_only,
    "gate-passes": lambda folder: suite(folder, {7: (0.8, 0.003), 9: (1.015, 0.003)}),
    "gate-fails": lambda folder: suite(folder, {32: (1.1, 0.02)}),
    "gate-undecided": lambda folder: suite(folder, {32: (1.02, 0.04)}),
    "same": lambda folder: commands(folder, "echo time=20.1"),
    "two-metrics": lambda folder: commands(folder, "echo time=16 heap=3000"),
    "crash": lambda folder: commands(folder, f"echo time=10; {IN_B}", GATE),
    "wrong-answer": lambda folder: commands(folder, "echo time=10", f"check = '{IN_B}'\n{GATE}"),
    "never-ran": lambda folder: commands(folder, "exit 7"),
}


@pytest.fixture(scope="module", params=[*STORED, *SCRIPTED])
def kind(request, tmp_path_factory):
    """A run's name, the run and its result. What a fresh run says of this machine is left out."""
    return made(request.param, tmp_path_factory.getbasetemp())


@functools.cache
def made(name, base):
    (folder := base / f"golden-{name}").mkdir()
    if name in STORED:
        run = find_run(shutil.copytree(FIXTURES / "runs" / "schema-2" / name, folder / name))
        return name, run, build_result(RunReader(run.folder))
    if os.name != "posix":
        pytest.skip("needs sh")
    job, result = campaigns.run(SCRIPTED[name](folder))
    fixed = {
        "warnings": [each for each in result.warnings if each.code not in OF_THE_MACHINE],
        "measurements": [each.model_copy(update={"peak_rss_bytes": None}) for each in result.measurements],
        "memory": [],
    }
    return name, job.run, result.model_copy(update=fixed)


@pytest.fixture
def terminal(capsys, monkeypatch):
    """Print a result as a command does, and return all that it printed."""

    def printed(result, run, **options):
        monkeypatch.setattr(console, "manner", console.ConsoleSettings())
        capsys.readouterr()
        with contextlib.redirect_stderr(sys.stdout):
            print_result(result, run, json=False, **options)
        return capsys.readouterr().out

    return printed


def test_a_run_reads_as_its_golden_file(kind, terminal):
    name, run, result = kind
    comment = markdown(result, RunReader(run.folder)).partition("<details>")[0]
    text = f"{terminal(result, run)}\n--- Markdown, above the fold ---\n\n{comment.rstrip()}\n"
    text = re.sub(r"(?m)^Report: .*report\.html$", "Report: …/report.html", text)
    if name in SCRIPTED:
        text = re.sub(r"\([0-9a-f]{8}\)", "(COMMIT)", text.replace(run.id, "RUN"))
    if os.environ.get("BENCHSEAL_UPDATE_GOLDEN"):
        (GOLDEN / f"{name}.txt").write_text(text, "utf-8")
    assert text == (GOLDEN / f"{name}.txt").read_text("utf-8")


def words(page):
    page = re.sub(r"<style>.*?</style>|<[^>]+>", " ", page, flags=re.DOTALL)
    return re.sub(r"\s", "", html.unescape(page).replace("\u2060", ""))


def test_the_terminal_the_markdown_and_the_page_agree(kind, terminal):
    _, run, result = kind
    contents = RunReader(run.folder)
    view = view_of(result, contents)
    comment = MarkdownIt().enable(["table", "strikethrough"]).render(markdown(result, contents))
    full = html.escape(terminal(result, run, ledger=True))
    expected = [view.answer.title, view.answer.text, view.not_checked or ""]
    expected += [row.change.partition(";")[0] for row in view.rows if row.behind]
    expected += [row.median for row in view.rows if row.counts and result.measurements]
    for name, text in {
        "terminal": full,
        "Markdown": comment,
        "page": render_report(contents, result),
    }.items():
        text = words(text)
        assert [each for each in expected if words(html.escape(each)) not in text] == [], name
    assert terminal(result, run).splitlines()[-1].rstrip(".") == result.summary == str(view.answer)


@pytest.mark.parametrize("fail_on", ["undecided", "unbounded", "refuted"])
def test_the_answer_says_pass_or_fail_as_the_command_exits(kind, terminal, fail_on):
    _, run, result = kind
    last, code = terminal(result, run, fail_on=fail_on).splitlines()[-1], result.exit_code(fail_on)
    if not result.reproduces:
        said = (last.startswith("PASS"), last.startswith("FAIL"), last.startswith("No result"))
        assert said == (code == 0 and bool(result.claims), code == 1, code == 3)


@pytest.mark.parametrize("kind", ["gate-passes", "gate-undecided", "lockstep"], indirect=True)
def test_no_number_of_warnings_takes_a_plain_result_past_ten_lines(kind, terminal):
    _, run, result = kind
    codes = [*warning_groups.NOISE, *warning_groups.NOT_CHECKED, *warning_groups.DETAILS - {"trials-failed"}]
    warnings = [Caveat(code=code, message=f"Of {code}.") for code in ["new", "newer", "newest", *codes] * 2]
    result = result.model_copy(update={"warnings": warnings})
    lines = terminal(result, run, fail_on="refuted").splitlines()
    assert len(lines) <= 10
    assert "Warning: Of new." in lines
    assert [sum(line.startswith(each) for line in lines) for each in ("Noise", "Not checked")] == [1, 1]
    assert all(each.message in terminal(result, run, ledger=True) for each in warnings)


@pytest.mark.parametrize(
    "flags", [["--direct"], pytest.param([], marks=pytest.mark.slow)], ids=["direct", "flow"]
)
def test_a_passing_gate_of_50_prints_ten_lines_with_its_freeze_hash(tmp_path, flags):
    done = cli("run", SCRIPTED["gate-passes"](tmp_path), *flags, cwd=tmp_path)
    assert len((done.stdout + done.stderr).splitlines()) <= 10
    assert (
        RunReader(find_run("latest", store=tmp_path / ".benchseal").folder).result.freeze_sha256
        in done.stderr
    )


@posix_only
def test_progress_on_a_terminal_clears_itself_and_verbose_keeps_it(tmp_path):
    import pty

    def screen(*flags):
        ours, theirs = pty.openpty()
        command = [*BENCHSEAL, "compare", "-r", "12", "sleep 0.1", "true", *flags]
        environment = os.environ | {"COLUMNS": "200", "NO_COLOR": "1", "TERM": "xterm"}
        with subprocess.Popen(
            command, cwd=tmp_path, env=environment, stdout=theirs, stderr=theirs
        ) as process:
            os.close(theirs)
            written = b""
            with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error
                while chunk := os.read(ours, 4096):
                    written += chunk
        os.close(ours)
        assert process.returncode == 0
        text = re.sub(r"\x1b\[[0-9;]*m", "", written.decode())
        return text, [line.rpartition("\r")[2] for line in text.removesuffix("\r\n").split("\r\n")]

    written, lines = screen()
    assert "Measuring" in written
    assert len(lines) <= 10
    assert not re.search("Measuring|pilot|freeze|Frozen|replicate|block|margin|solo", "\n".join(lines))
    assert "faster" in lines[-1]
    kept = "\n".join(screen("-v")[1])
    assert ("pilot" in kept, "Frozen" in kept, "Measuring" in kept) == (True, True, False)
