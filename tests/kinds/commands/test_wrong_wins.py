"""Real campaigns that once ended in a sealed, wrong win, and honest ones that look like them."""

import json
import os
import sys

import pytest
from campaigns import CLAIM, codes, drive, emit, python, run, stored, trials, write
from support import cli, cli_json, linux_only, posix_only

import benchseal

GATE = "[[claims]]\nvariant = 'new'\nno_worse_than = 0.05\n"


def outcome(result):
    return result.comparisons[0].verdict, result.comparisons[0].reason_code, result.exit_code("refuted")


def printing(tmp_path, old, new, metric, claim=CLAIM, extra=""):
    """Variants that print these texts, with `@` standing for digits from the seed."""
    (tmp_path / "say.py").write_text(
        "import sys\nsys.stdout.buffer.write(open(sys.argv[1], 'rb').read().replace(b'@', b'%03d' % "
        "(int(sys.argv[2]) % 997)))"
    )
    variants = ""
    for name, text in (("old", old), ("new", new)):
        (tmp_path / name).write_text(text, encoding="utf-8")
        variants += f"variants.{name}.command = {python('say.py', name, extra or '{seed}')}\n"
    (tmp_path / "c.toml").write_text(
        f"name = 'c'\nmeasure = {{blocks = 6, warmup = 0}}\n{variants}[metrics.m]\n{metric}\n{claim}"
    )
    return run(tmp_path / "c.toml")[1]


@pytest.mark.slow
@posix_only
def test_a_mess_left_to_the_next_trial_is_charged_to_its_maker(tmp_path):
    (tmp_path / "work.sh").write_text(
        "read debt < debt; echo $1 > debt; echo ms=$((100 + debt)).$(($2 % 89 + 10))\n"
    )
    (tmp_path / "debt").write_text("0\n")
    old, new = (f"command = 'sh work.sh {mess} {{seed}}'" for mess in (0, 30))
    _, result = run(write(tmp_path, old=old, new=new, measure="blocks = 120"))
    assert (result.comparisons[0].verdict, round(result.comparisons[0].speedup, 2)) == ("slower", 0.77)
    assert "carry-over-removed" in codes(result)


@pytest.mark.slow
@posix_only
def test_a_configuration_that_compiles_once_is_warmed_before_it_is_judged(tmp_path):
    (tmp_path / "work.sh").write_text(
        "[ $1 = big ] || exec sleep 0.05; [ -f jit ] || { sleep 2; : > jit; }\n"
    )
    (tmp_path / "c.toml").write_text(
        "name = 'jit'\nmeasure.blocks = 3\n[variants.base]\ncommand = 'sh work.sh {k}'\ntune = {k = "
        "['s1', 's2', 's3', 'big']}"
    )
    job, result = run(tmp_path / "c.toml")
    assert (stored(job, "selected-configs.json")["base"], "configurations-failed" in codes(result)) == (
        {"k": "big"},
        False,
    )
    first = {}
    for trial in trials(job, "pilot"):
        first.setdefault(trial.config["k"], trial.kind)
    assert set(first.values()) == {"warmup"}


@pytest.mark.slow
def test_one_great_stall_withholds_the_win_and_a_rates_stall_too(tmp_path):
    (tmp_path / "do-measurement-a").write_text(
        "if value == 10 and not os.path.exists('done'):\n    open('done', 'w').close(); value = 5000\n"
    )
    rate = "[metrics.rate]\npattern = 'r=(\\S+)'\nbetter = 'higher'"
    file = write(tmp_path, tables=rate, measure="blocks = 20\nwarmup = 0")
    with (tmp_path / "emit.py").open("a") as script:
        script.write("print('r=%.6f' % (1000 / value + seed % 997 / 1e4))\n")
    assert [each.reason_code for each in run(file)[1].comparisons] == ["mean-disagrees"] * 2


def test_a_harnesss_samples_are_guarded_too(tmp_path):
    (tmp_path / "h.py").write_text(
        "import json, random, sys\nrng, last = random.Random(1), None\nwith open(sys.argv[1] + "
        "'/t.jsonl', 'w') as file:\n"
        "  for block in range(200):\n    for name in rng.sample(['old', 'new'], 2):\n"
        "      value, last = rng.gauss(130 if last == 'new' else 100, 0.5), name\n"
        "      print(json.dumps(dict(variant=name, block=block, value=value)), file=file)\n"
    )
    (tmp_path / "c.toml").write_text(
        "name = 'h'\nbaseline = 'old'\nharness.measure = "
        f"{python('h.py', '{out}')}\nharness.samples.files = 't.jsonl'"
    )
    assert outcome(run(tmp_path / "c.toml")[1])[:2] == ("inconclusive", "carry-over")


def load(completed=100, tokens=12800, ttft=80_000):
    figures = {"backend": "vllm", "num_prompts": completed, "completed": completed, "failed": 0}
    figures |= {
        "total_input_tokens": 512 * completed,
        "total_output_tokens": tokens,
        "request_throughput": 1.5,
    }
    return json.dumps(figures)[:-1] + f', "mean_ttft_ms": 5, "median_ttft_ms": {ttft}.@}}'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("new", "expected", "words"),
    [
        (load(55, ttft=40_000), ("inconclusive", "unequal-work", 1), "55.0 requests a trial, against 100"),
        (load(tokens=3200, ttft=40_000), ("inconclusive", "unequal-work", 1), "3,200 output tokens"),
        (load(tokens=12700, ttft=40_000), ("faster", "beyond-margin", 0), "× faster"),
        (load(tokens=3200, ttft=160_000), ("slower", "beyond-margin", 1), "× slower"),
    ],
)
def test_fewer_requests_or_tokens_cannot_win(tmp_path, new, expected, words):
    result = printing(tmp_path, load(), new, "select = 'median_ttft_ms'")
    assert (outcome(result), words in result.summary + result.comparisons[0].reason) == (expected, True)
    assert "load-without-seed" not in {each.reason_code for each in result.fairness}
    assert [each.unsound for each in result.measurements] == [
        None,
        "unequal-work" if "unequal-work" in expected else None,
    ]


@pytest.mark.slow
def test_a_load_generator_without_a_seed_leaves_the_input_unchecked(tmp_path):
    result = printing(tmp_path, load(), load(), "select = 'median_ttft_ms'", extra="7")
    rows = [each for each in result.fairness if each.check == "input"]
    assert {(each.status, each.reason_code) for each in rows} == {("unchecked", "load-without-seed")}
    assert rows[0].reason.endswith("--seed {seed}")


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("background", ["sleep 0.05 &", "sleep 30 &", "(sleep 0.05 &) ; true"])
def test_work_left_in_the_background_cannot_win(tmp_path, background):
    result = cli_json(
        "compare", "-r", "12", "--at-least", "2", "sleep 0.05", background, cwd=tmp_path, expect=1
    )
    assert (result["comparisons"][0]["reason_code"], result["claims"][0]["blocked"]) == ("unequal-work", True)


@pytest.mark.slow
@linux_only
def test_what_multiprocessing_leaves_behind_is_harmless(tmp_path):
    (tmp_path / "pool.py").write_text(
        "import multiprocessing, sys, time\ntime.sleep(0.3)\n"
        "lock = multiprocessing.get_context('spawn').Lock()\nprint('ms=1.0' + sys.argv[1])"
    )
    job, result = run(write(tmp_path, new=f"command = {python('pool.py', '{seed}')}", tables=CLAIM))
    assert any(each.lingered for each in trials(job, "measurement-a") if each.variant == "new")
    assert outcome(result) == ("faster", "beyond-margin", 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("new_writes", "check", "code"),
    [
        (None, "open('out')", "unequal-work"),
        ("out", "open('out')", "beyond-margin"),
        ("own", "open('out'), open('own')", "beyond-margin"),
    ],
)
@pytest.mark.parametrize("by_script", [False, True])
def test_a_check_must_look_at_what_its_own_trial_wrote(tmp_path, new_writes, check, code, by_script):
    if by_script and sys.platform != "linux":
        pytest.skip("only Linux shows what a script reads")
    for name in ("out", "own"):
        (tmp_path / name).touch()
    (tmp_path / "check.py").write_text(check)
    writing = f"name = 'out' if value == 20 else {new_writes!r}\nname and open(name, 'w').write(str(seed))"
    for phase in ("pilot", "measurement-a", "measurement-b"):
        (tmp_path / f"do-{phase}").write_text(writing)
    top = f"check = {python('check.py') if by_script else python('-c', check)}"
    _, result = run(write(tmp_path, top=top, tables=CLAIM, measure="blocks = 6"))
    assert (result.comparisons[0].reason_code, result.claims[0].blocked) == (code, code == "unequal-work")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "quoted"),
    [
        ("", "unknown option", {"new": "unknown option"}),
        ("loading 1", "loading 2\\nerror: no input", {"new": "error: no input"}),
        ("falling back", "", {"old": "falling back"}),
        ("3 errors ignored", "4 errors ignored", {}),
        ("using plain", "using fused", {}),
    ],
)
def test_what_only_one_variant_writes_to_stderr_is_quoted(tmp_path, old, new, quoted):
    (tmp_path / "do-measurement-a").write_text(f"sys.stderr.write('{old}' if value == 20 else '{new}')")
    _, result = run(write(tmp_path))
    assert (result.comparisons[0].stderr, "stderr" in result.summary) == (quoted, bool(quoted))
    assert all(line in result.summary for line in quoted.values())


@pytest.mark.slow
@posix_only
def test_same_output_compares_each_seed_and_blames_neither(tmp_path):
    def compared(other, expect):
        flags = ["-r", "6", "--same-output", "--no-worse-than", "0.99", "--fail-on", "refuted"]
        return cli_json("compare", *flags, "sleep 0.05; echo {seed}", other, cwd=tmp_path, expect=expect)

    assert compared("echo {seed}", 0)["comparisons"][0]["reason_code"] != "outputs-differ"
    result = compared("echo 1{seed}", 1)
    assert result["comparisons"][0]["reason_code"] == "outputs-differ"
    assert not any(name.endswith(".stdout") for name in os.listdir(f"{result['path']}/output/measurement-a"))


@pytest.mark.slow
def test_an_output_file_must_be_written_and_a_difference_outlives_a_retry(tmp_path):
    class Cancel(benchseal.Observer):
        def progress(self, done, total, seconds_left):
            if done >= 2 and total:
                raise KeyboardInterrupt

    for phase in ("pilot", "measurement-a", "measurement-b"):
        (tmp_path / f"do-{phase}").write_text(
            "os.path.exists('idle') and value == 10 or open('answer', 'w').write(str(seed + value * "
            "os.path.exists('odd')))"
        )
    file = write(tmp_path, measure="blocks = 6\nsame_output = 'answer'", tables=CLAIM)
    assert outcome(run(file)[1]) == ("faster", "beyond-margin", 0)
    (tmp_path / "odd").touch()
    job, _ = run(file, observer=Cancel())
    (tmp_path / "odd").unlink()
    job.observer = benchseal.Observer()
    assert outcome(drive(job, "a noisy neighbour")) == ("inconclusive", "outputs-differ", 1)
    (tmp_path / "idle").touch()
    assert "new failed: the command did not write answer" in run(file)[1].error


@pytest.mark.parametrize(
    ("top", "own", "key"),
    [
        ("env = {SIZE = '{n}'}", "", "env.SIZE"),
        ("", "env = {SIZE = '{n}'}", "variants.new.env.SIZE"),
        ("", "cwd = '{n}'", "variants.new.cwd"),
        ("", "env = {K = '{k}'}\ntune = {k = [1, 2]}", "variants.new.env.K"),
    ],
)
def test_a_service_cannot_start_with_one_cases_value(tmp_path, top, own, key):
    service = f"service = {{command = {python('-c', '')}, ready = 'tcp://127.0.0.1:{{port}}'}}"
    file = write(
        tmp_path, top=top, new=f"command = {emit(10)}\n{own}\n{service}", tables="[cases]\nn = [1, 2]"
    )
    with pytest.raises(benchseal.InputError, match=rf"- {key}: .* differs between cases"):
        benchseal.start(file)


@pytest.mark.slow
@posix_only
def test_a_redirection_without_a_shell_is_pointed_out(tmp_path):
    assert (
        "'<' is a plain argument" in cli("compare", "-N", "-r", "6", "true < in", "true", cwd=tmp_path).stdout
    )


@pytest.mark.parametrize(
    ("declared", "code"), [("wrong_answer_exit = 7", "variant-failed"), ("", "beyond-margin")]
)
def test_no_retry_erases_a_harnesss_wrong_answer(tmp_path, declared, code):
    (tmp_path / "h.py").write_text(
        "import os, sys\nos.path.exists('wrong') and sys.exit(7)\n"
        "open(sys.argv[1] + '/t.csv', 'w').write('variant,block,value\\n' + "
        "''.join(f'old,{n},20.{n}\\nnew,{n},10.{n}\\n' for n in range(8)))"
    )
    (tmp_path / "c.toml").write_text(
        f"name = 'h'\nbaseline = 'old'\n[harness]\nmeasure = {python('h.py', '{out}')}\nsamples.files = "
        f"'t.csv'\n{declared}\n{CLAIM}"
    )
    (tmp_path / "wrong").touch()
    job, _ = run(tmp_path / "c.toml")
    (tmp_path / "wrong").unlink()
    result = drive(job, "cosmic rays")
    assert (result.comparisons[0].reason_code, result.claims[0].blocked) == (code, bool(declared))
    (retried,) = (each.message for each in result.warnings if each.code == "retried")
    assert ("wrong answer" if declared else "exited with code 7") in retried


@pytest.mark.slow
def test_crashes_in_a_retried_attempt_name_their_variant(tmp_path):
    (tmp_path / "fail-measurement-b").touch()
    job, _ = run(write(tmp_path))
    (tmp_path / "fail-measurement-b").unlink()
    assert any("new failed in it (6 × crash)" in each.message for each in drive(job, "disk").warnings)


@pytest.mark.slow
def test_a_unit_that_rescales_is_read(tmp_path):
    result = printing(tmp_path, "time: 950.@ µs", "time: 1.9@ ms", "pattern = 'time: ([0-9.]+)'")
    assert (result.comparisons[0].verdict, round(result.comparisons[0].speedup, 1)) == ("slower", 0.5)


def test_a_rate_that_a_pattern_finds_needs_a_direction(tmp_path):
    assert (
        "metrics.m.better" in printing(tmp_path, "x 9.@ MB/s", "x 1.@ MB/s", "pattern = 'x ([0-9.]+)'").error
    )


@pytest.mark.slow
def test_one_slow_benchmark_among_a_patterns_matches_fails_the_gate(tmp_path):
    lines = "test a: 100.@ ns\ntest b: 300.@ ns\ntest c: {}.@ ns\n"
    result = printing(tmp_path, lines.format(900), lines.format(9000), "pattern = ': ([0-9.]+) ns'", GATE)
    assert ([each.verdict for each in result.comparisons], result.claims[0].status) == (
        ["equivalent", "equivalent", "slower"],
        "refuted",
    )


def go(**packages):
    return "".join(
        f"pkg: example.test/{package}\n"
        + "".join(f"Benchmark{name}-2 \t 100 \t 400.@ ns/op\n" for name in names)
        for package, names in packages.items()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "reasons", "exit_code"),
    [
        (go(a="X"), go(a="XY"), ["within-margin", "added"], 0),
        (go(a="XY"), go(a="XY", b="X"), ["within-margin", "within-margin", "added"], 0),
        (go(a="XY"), go(a="X"), ["within-margin", "missing"], 1),
        (go(a="XY"), go(a="ZW"), ["missing", "missing", "added", "added"], 1),
        (go(a="X"), go(a="Y"), ["within-margin"], 0),
    ],
)
def test_an_added_benchmark_passes_a_gate_and_a_removed_one_blocks_it(tmp_path, old, new, reasons, exit_code):
    result = printing(tmp_path, old, new, "", GATE)
    assert (sorted(each.reason_code for each in result.comparisons), result.exit_code("refuted")) == (
        sorted(reasons),
        exit_code,
    )
    assert ("benchmark-added" in codes(result)) == ("added" in reasons)


@pytest.mark.slow
@linux_only
def test_a_busy_daemon_undoes_a_printed_win(tmp_path):
    """It has four processes, so as to get its share of a core on a crowded machine too."""
    for name in "ab":
        (tmp_path / f"do-measurement-{name}").write_text(
            "if value == 10:\n    time.sleep(0.3)\n    if not os.fork():\n"
            "        os.fork(), os.fork()\n        while True: pass"
        )
    file = write(tmp_path, tables=CLAIM, measure="blocks = 3\nwarmup = 0")
    assert outcome(run(file)[1]) == ("inconclusive", "unequal-work", 1)


@pytest.mark.slow
@pytest.mark.parametrize(("statistic", "status"), [("", "undecided"), ("statistic = 'mean'", "refuted")])
def test_stalls_among_a_harnesss_rows_of_one_block_count(tmp_path, statistic, status):
    rows = [f"old,{n},20.{n}" for n in range(8)] + [
        f"new,{n},{each}.{n}" for n in range(8) for each in (10, 10, 200)
    ]
    (tmp_path / "rows").write_text("\n".join(["variant,block,value", *rows]))
    copy = python("-c", "import shutil, sys; shutil.copy('rows', sys.argv[1] + '/t.csv')", "{out}")
    harness = f"[harness]\nmeasure = {copy}\nsamples.files = 't.csv'"
    (tmp_path / "c.toml").write_text(f"name = 'h'\nbaseline = 'old'\n{harness}\n{CLAIM}{statistic}")
    _, result = run(tmp_path / "c.toml")
    assert (outcome(result), result.claims[0].status) == (("inconclusive", "mean-disagrees", 1), status)
    assert round(result.comparisons[0].mean_ratio, 2) == 0.28
