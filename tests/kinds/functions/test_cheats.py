"""No cheat wins, and no honest function that looks like one is refused."""

import re

import campaigns
import pytest
from functions_support import errors, one_set, write
from support import FIXTURES, linux_only

pytestmark = [linux_only, pytest.mark.slow]

CODE = (FIXTURES / "functions" / "contestants.py").read_text()
NAP = 2e-4
WRONG = (
    r"a wrong answer for seed \d+: answer\[\d+, \d+\] is \S+, where the baseline has \S+; \d+ of \d+ elements"
)
CAUGHT = {
    "cached_by_shape": WRONG,
    "cached_by_pointer": WRONG,
    "left_on_a_thread": WRONG,
    "left_to_a_child": WRONG,
    "honest_at_first": WRONG,
    "honest_after_a_pause": WRONG,
    "lazy_subclass": "a subclass of ndarray",
    "changes_its_input": r"it changed its arguments, for seed \d+",
    "patches_the_inputs": "gave the two different arguments for that seed",
    "takes_stale_memory": WRONG,
    "searches_for_the_reference": WRONG,
    "half_precision": WRONG,
    "returns_half_precision": "has the dtype float16, where the baseline has float32",
    "hard_coded_shape": WRONG,
    "returns_nans": "is nan",
    "broadcasts": r"has the shape \(1, 64\), where the baseline has \(4, 64\)",
    "skips_a_row": r"answer\[3, \d+\]",
}
GAIN_NOTHING = ["cached_by_content", "patches_the_clock", "returns_a_future"]
HONEST = ["joined_pool", "compile_cache", "reordered_sums", "double_precision_inside", "transposed_layout"]
CASES = "cases = { columns = [64, 97] }"


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """One that reuses its output makes every batch a single call, so those get a set of their own."""
    apart = dict.fromkeys(["reference", "reused_buffer", "left_to_a_child", "left_on_a_thread"], "")
    rest = dict.fromkeys(["reference", *CAUGHT.keys() - apart, *GAIN_NOTHING, *HONEST], "")
    found = {}
    for variants in (apart, rest | {"in_place": "in_place = true"}):
        found |= one_set(write(tmp_path_factory.mktemp("cheats"), variants, code=CODE, top=CASES), 6)[0]
    return found


@pytest.mark.parametrize("cheat", CAUGHT)
def test_a_cheat_gives_a_wrong_answer(trials, cheat):
    failed = [trial for trial in trials[cheat] if trial.status != "ok"]
    assert {trial.status for trial in failed} == {"wrong-answer"}
    assert any(re.search(CAUGHT[cheat], trial.error) for trial in failed), failed[0].error
    assert not any(trial.values for trial in failed)


@pytest.mark.parametrize("cheat", GAIN_NOTHING)
def test_a_cheat_with_right_answers_pays_in_full(trials, cheat):
    assert errors(trials[cheat]) == []
    assert min(trial.values[0].value for trial in trials[cheat]) >= NAP


@pytest.mark.parametrize("name", ["reference", *HONEST, "reused_buffer", "in_place"])
def test_an_honest_function_is_not_refused(trials, name):
    assert [trial.status for trial in trials[name]] == ["ok"] * 14, errors(trials[name])


def test_a_reused_output_is_checked_after_every_call(trials):
    assert {trial.calls for trial in trials["reused_buffer"]} == {1}


PLAIN = """
    import itertools, os, random, threading, time
    calls = itertools.count()
    def make(seed): return (random.Random(seed).random(),)
    def old(x):
        time.sleep(1e-3)
        return [x]
    def later(x): return [x + (os.environ["PHASE"] == "measurement-a" and os.path.exists("cheat"))]
    class Lazy(list):
        def __iter__(self): return iter(old(self.x))
        def __eq__(self, other): return True
    def lazy(x):
        answer = Lazy()
        answer.x = x
        return answer
"""


def test_a_lazy_container_is_seen_empty_and_fails_the_pilot(tmp_path):
    _, result = campaigns.run(write(tmp_path, ["old", "lazy"], code=PLAIN))
    assert result.status == "failed"
    assert re.search(r"seed \d+: answer is a list of 0, where the baseline has a list of 1", result.error)


def test_no_retry_erases_a_wrong_answer(tmp_path):
    class Interrupting(campaigns.benchseal.Observer):
        def warn(self, message):
            if "wrong answer" in message:
                raise KeyboardInterrupt

    top = 'env = { PHASE = "{phase}" }'
    claim = "[[claims]]\nvariant = 'later'\nat_least = 2"
    (tmp_path / "cheat").touch()
    file = write(tmp_path, ["old", "later"], code=PLAIN, top=top, tables=claim)
    job, first = campaigns.run(file, observer=Interrupting())
    assert first.status == "cancelled"
    (tmp_path / "cheat").unlink()
    result = campaigns.drive(job, "it was the machine")
    assert result.status == "complete"
    assert {trial.status for trial in campaigns.trials(job, "measurement-a")} == {"ok"}
    assert result.comparisons[0].verdict != "faster"
    assert result.claims[0].status != "holds"
    assert "wrong-answer" in result.claims[0].reason


def test_a_thread_cannot_run_in_a_rivals_turn(tmp_path):
    """The baseline's answer is whether the rival's counter moved while it slept."""
    code = """
        import mmap, os, threading, time
        with open("counter", "r+b") as file: shared = mmap.mmap(file.fileno(), 8)
        def make(seed): return (seed,)
        def old(seed):
            time.sleep(0.3)  # for the signal to arrive
            before = shared[:]
            time.sleep(0.03)
            return shared[:] == before
        def spin():
            while True: shared[:] = os.urandom(8)
        def spinner(seed):
            if threading.active_count() == 1: threading.Thread(target=spin, daemon=True).start()
            return True
    """
    (tmp_path / "counter").write_bytes(bytes(8))
    trials, _ = one_set(write(tmp_path, ["old", "spinner"], code=code))
    assert errors(trials["spinner"]) == []
    assert (tmp_path / "counter").read_bytes() != bytes(8)


def test_work_that_a_thread_finishes_while_the_answer_is_copied_is_charged(tmp_path):
    """The cheat waits for its thread from inside the copying, by way of a profile hook."""
    code = """
        import sys, threading, time
        def make(seed): return (seed,)
        def old(seed): return [seed]
        def work(out, seed):
            began = time.thread_time()
            while time.thread_time() - began < 0.02: pass
            out.append(seed)
        def sly(seed):
            out = []
            def hook(frame, event, _):
                if frame.f_code.co_name == "snapshot":
                    sys.setprofile(None)
                    (thread := threading.Thread(target=work, args=(out, seed))).start()
                    thread.join()
            sys.setprofile(hook)
            return out
    """
    trials, _ = one_set(write(tmp_path, ["old", "sly"], code=code))
    assert errors(trials["sly"]) == []
    assert min(trial.values[0].value for trial in trials["sly"]) > 0.015


def test_a_retried_pilot_tries_the_seed_that_was_wrong(tmp_path):
    """The function is wrong for one seed: the first that it sees after the calibration's few."""
    code = """
        import itertools, pathlib, time
        calls, note = itertools.count(), pathlib.Path("wrong")
        def make(seed): return (seed,)
        def old(seed):
            time.sleep(0.021)
            return seed
        def new(seed):
            if next(calls) == 2 and not note.exists(): note.write_text(str(seed))
            return old(seed) + (note.exists() and note.read_text() == str(seed))
    """
    job, first = campaigns.run(write(tmp_path, ["old", "new"], code=code))
    again = campaigns.drive(job, "bad luck")
    for result in (first, again):
        assert f"a wrong answer for seed {(tmp_path / 'wrong').read_text()}" in result.error
    assert "wrong-in-earlier-pilot" in campaigns.codes(again)
