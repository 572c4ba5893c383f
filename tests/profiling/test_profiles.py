"""Reading profiles, naming their functions, and checking the keys that ask for them."""

import json
import subprocess

import campaigns
import pytest
from support import linux_only, tool

from benchseal.cli.inspect import inspect
from benchseal.config.explain import with_profile
from benchseal.config.loader import from_document, load
from benchseal.errors import InputError
from benchseal.masking import Masker
from benchseal.profiling import perf
from benchseal.profiling.profilers import SamplingPlan
from benchseal.readers.folded_stacks import (
    UnreadableProfileError,
    format_folded,
    read_folded,
    sanitize_stacks,
)
from benchseal.readers.symbols import demangled, function_name
from benchseal.runner.dry_run import dry_run

CALLGRIND = """\
# callgrind format
positions: instr line
events: Ir Dr
cob=(1) /home/someone/prog
cfn=(2) inner'2
ob=(1)
fn=(1) main
0x10 3 20 1
cfn=(2)
calls=2 0x40 9
+4 * 700 5
jump=1 +8 4
* *
+2 +1 5
fn=(2)
0x40 9 700
fn=(3) 0x0000000000001234
0x90 0 75
totals: 800 6
"""


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("parse.constprop.0.isra.0", "parse"),
        ("parse.cold", "parse"),
        ("parse.llvm.8812391273", "parse"),
        ("counter.12", "counter"),
        ("Lexer::next(char const*) [clone .part.0]", "Lexer::next(char const*)"),
        ("app::lex::h0123456789abcdef", "app::lex"),
        ("<app[3c1c0fe6a7d2b911]::Lexer>::next", "<app::Lexer>::next"),
        ("memcpy@@GLIBC_2.14", "memcpy"),
        ("memcpy@plt", "memcpy@plt"),
        ("main.(*Parser).run.func1.2", "main.(*Parser).run.func1.2"),
        ("github.com/a/b.Run", "github.com/a/b.Run"),
        ("Matrix::operator/(int)", "Matrix::operator/(int)"),
        ("JS:*run /home/someone/app/index.js:3:9", "JS:*run index.js:3:9"),
        ("py::run:/home/someone/app/run.py", "py::run:run.py"),
        ("[unknown]", "[libz.so.1]"),
        ("0x000000000001aba0", "[libz.so.1]"),
    ],
)
def test_a_function_has_one_name_in_every_build(symbol, name):
    assert function_name(symbol, "/checkouts/1f2e/libz.so.1") == name


def test_code_made_at_run_time_has_one_name_in_every_process():
    assert function_name("[unknown]", "/tmp/perf-4312.map") == "[jit]"


@linux_only
def test_rusts_newer_symbols_lose_their_crates_hash():
    tool("c++filt")
    builds = ["_RNvCs1234abcdEFG_3app3lex", "_RNvCskH7bQz9XwPa_3app3lex"]
    assert {function_name(name) for name in demangled(builds).values()} == {"app::lex"}


def test_stored_stacks_hold_no_secret_and_read_back_whole(tmp_path):
    stacks = {("main", "[u8; 4]\n\x1b[31m 7"): 3, ("key_hunter2hunter2 (a.py)",): 5, ("f",) * 500: 1}
    stacks |= {("main", f"caller{place}", "rare"): 1 for place in range(3000)}
    (tmp_path / "p").write_text(
        format_folded(sanitize_stacks(stacks, Masker(["hunter2hunter2"]).text)), encoding="utf-8"
    )
    found = read_folded(tmp_path / "p")
    assert (found["main", "[u8, 4] 7"], found["key_*** (a.py)",]) == (3, 5)
    assert len(found) == 2001
    assert sum(weight for stack, weight in found.items() if stack[-1] == "rare") == 3000


def test_perfs_samples_are_folded_without_the_kernels_frames_or_the_loops(tmp_path):
    (tmp_path / "loop").write_text("7\n")
    samples = (
        "    7 U  250000 \n\t 11 [unknown] (/usr/bin/dash)\n\n"
        "    8 K  250000 \n\t f7a70 write (/lib/libc.so.6)\n\t 12 main (/a (copy)/p)\n"
        "\t 0 [unknown] ([unknown])\n\n"
        "    8 U  250000 \n\t 13 run<void (int)> (/a (copy)/p)\n\n"
        "    8 K  250000 \n\n"
    )
    (tmp_path / "samples").write_text(samples)
    assert perf.read(tmp_path, SamplingPlan(1e-3, 2)).stacks == dict.fromkeys(
        [("main", "write [kernel]"), ("run<void (int)>",), ("[kernel]",)], 250000
    )
    (tmp_path / "samples").write_text(samples + "    8 PERF_RECORD_LOST lost 12\n")
    with pytest.raises(UnreadableProfileError, match="lost samples"):
        perf.read(tmp_path, SamplingPlan(1e-3, 2))


def inspected(capsys, path, code=0):
    assert inspect(path) == code
    shown = capsys.readouterr().out
    assert inspect(path, json=True) == code
    return json.loads(capsys.readouterr().out), shown


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_inspect_reads_folded_stacks(tmp_path, capsys, encoding):
    text = "main;parse (a.py:3);parse (a.py:3) 30\r\n\r\nmain;emit 7.5\r\nmain 12.5\r\n"
    (tmp_path / "out.txt").write_bytes(text.encode(encoding))
    document, shown = inspected(capsys, tmp_path / "out.txt")
    assert (document["format"], document["total"]) == ("folded", 50)
    assert document["functions"][:2] == [
        {"name": "parse (a.py:3)", "own": 30, "total": 30},
        {"name": "main", "own": 12.5, "total": 50},
    ]
    assert "60.0%" in shown


def test_inspect_counts_a_call_once(tmp_path, capsys):
    (tmp_path / "out").write_text(CALLGRIND)
    document, _ = inspected(capsys, tmp_path / "out")
    assert document["unit"] == "instructions"
    assert {each["name"]: each["own"] for each in document["functions"]} == {
        "inner": 700,
        "[prog]": 75,
        "main": 25,
    }


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("out", CALLGRIND.replace("0x90 0 75\n", ""), "add up to 725"),
        ("out", CALLGRIND.replace("totals: 800 6", "creator: callgrind-3.19.0"), "ends before its totals"),
        ("out", CALLGRIND.replace("fn=(1) main", "fn=(9)"), "never given"),
        ("a.folded", "main;f 3\nmain;g\n", "line 2 is not a stack"),
        ("a.folded", "", "no samples"),
    ],
)
def test_inspect_refuses_a_damaged_profile(tmp_path, capsys, name, text, problem):
    (tmp_path / name).write_text(text)
    document, shown = inspected(capsys, tmp_path / name, 1)
    assert (document["ok"], problem in shown) == (False, True)


@linux_only
def test_inspect_agrees_with_a_real_callgrind(tmp_path, capsys):
    flags = ["--tool=callgrind", "--callgrind-out-file=out", "--dump-instr=yes", "--collect-jumps=yes"]
    done = subprocess.run([tool("valgrind"), *flags, "true"], cwd=tmp_path, capture_output=True, text=True)
    assert f"Collected : {inspected(capsys, tmp_path / 'out')[0]['total']}\n" in done.stderr


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ("preset = 'profile'\ncommand = 'true'", "command: a profile is of each variant's own command"),
        ("preset = 'profile'\ntools = ['pref']", "no tool 'pref'"),
        ("preset = 'profile'\nargs = ['-g']", "Remove `args`"),
        ("preset = 'profile'\nblocks = 2", "blocks: should be greater than or equal to 3"),
        ("preset = 'profile'\nvariants = ['old']", "add a variant to compare"),
        ("preset = 'profile'\n[[evidence]]\npreset = 'profile'", "only one piece of evidence"),
        ("name = 'e'", r"evidence\[0\].command: is required"),
        ("name = 'e'\ncommand = 'true'\nblocks = 4", "only preset"),
        ("name = 'e'\ncommand = 'true'\nvariants = ['mew']", "no variant is called 'mew'"),
    ],
)
def test_bad_evidence_is_refused_before_anything_runs(tmp_path, table, problem):
    with pytest.raises(InputError, match=problem):
        load(campaigns.write(tmp_path, tables=f"[[evidence]]\n{table}"))


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"harness": {"measure": "true"}}, "none can be profiled"),
        (
            {
                "variants": {
                    "a": {"command": "true"},
                    "b": {
                        "command": "true",
                        "service": {"command": "true", "ready": "tcp://127.0.0.1:{port}"},
                    },
                }
            },
            "would show its client",
        ),
        ({"evidence": {"name": "e"}}, "double brackets"),
        ({"budget": {"total": "soon"}}, "budget.total"),
    ],
)
def test_explain_is_refused_where_it_cannot_work(tmp_path, keys, problem):
    with pytest.raises(InputError, match=problem):
        from_document(with_profile({"name": "n", **keys}), tmp_path, None, {}, look=False)


def test_explain_adds_one_profile_and_takes_only_the_time_that_is_spare(tmp_path):
    assert with_profile(once := with_profile({"name": "n"})) == once
    project = load(campaigns.write(tmp_path), explain=True)
    assert [(each.preset, each.required) for each in project.campaign.evidence] == [("profile", False)]
    assert sum(dry_run(project).limits.values()) == project.campaign.budget.total
