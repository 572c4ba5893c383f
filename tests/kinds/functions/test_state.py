"""Code that changes its data, its model or its compiler's caches is timed on the same work at every call."""

import importlib.util

import campaigns
import pytest
from functions_support import errors, least_seconds, one_set, write, write_statements, write_suite
from support import unavailable

from benchseal.errors import InputError
from benchseal.kinds.functions.worker.state import State


def test_a_statement_that_sorts_in_place_gets_unsorted_data_at_every_call(tmp_path):
    statements = {
        "in_place": "assert xs == [3, 1, 2]; xs.sort()",
        "rebound": "assert xs == [3, 1, 2]; xs = sorted(xs)",
        "by_a_closure": "assert pop() == 2",
        "counted": "n += 1; assert n == 1",
    }
    setup = "xs, n = [3, 1, 2], 0\ndef pop(): return xs.pop()"
    trials, findings = one_set(write_statements(tmp_path, setup, statements))
    assert [error for each in trials.values() for error in errors(each)] == []
    assert min(trial.calls for trial in trials["in_place"]) > 1
    assert findings["data-restored"] == ("input", "passed")


def test_a_cache_that_the_first_call_fills_stays_filled(tmp_path):
    setup = """
        class Lazy:
            table = None
            def get(self):
                if self.table is None:
                    assert not hasattr(sys, "built")
                    self.table = sys.built = [1]
        lazy = Lazy()
    """
    trials, findings = one_set(write_statements(tmp_path, setup, {"get": "lazy.get()"}))
    assert (errors(trials["get"]), "data-restored" in findings) == ([], False)


def test_an_iterator_that_the_first_call_uses_up_fails_the_input_check(tmp_path):
    setup = "xs = range(1000); squares = map(abs, xs)"
    file = write_statements(tmp_path, setup, {"fresh": "sum(map(abs, xs))", "spent": "sum(squares)"})
    _, result = campaigns.run(file)
    assert [(each.check, each.variant, each.reason_code) for each in result.failed_checks] == [
        ("input", "spent", "data-used-up")
    ]
    assert not any(each.verdict == "faster" for each in result.comparisons)


def test_a_benchmarks_arguments_are_put_back_too(tmp_path):
    code = """
        def sort(xs):
            assert xs == [3, 1, 2]
            xs.sort()
        def test_sort(benchmark):
            benchmark(sort, xs := [3, 1, 2])
            assert xs == [1, 2, 3]
    """
    assert errors(one_set(write_suite(tmp_path, code, ["test_sort"]))[0]["only"]) == []


class Node:
    __slots__ = ("items", "size")

    def __init__(self):
        self.items, self.size = [], 0


@pytest.mark.parametrize(
    ("made", "change", "read"),
    [
        ("{'a': [1], 'b': 2}", "x['a'].append(x.pop('b'))", "x"),
        ("{1, 2}", "x.pop()", "x"),
        ("collections.deque([1, 2])", "x.rotate()", "x"),
        ("collections.OrderedDict(a=1, b=2)", "x.move_to_end('a')", "x"),
        ("bytearray(b'ab')", "x.pop()", "x"),
        ("io.StringIO('text')", "x.read()", "x.tell(), x.getvalue()"),
        ("io.BytesIO()", "x.write(b'a')", "x.tell(), x.getvalue()"),
        ("Node()", "x.items.append(1); x.size += 1", "x.items, x.size"),
        ("[2, 1].sort", "x()", "x.__self__"),
        ("numpy.array([numpy.nan, 2, 1])", "x.sort()", "x"),
        ("pandas.DataFrame({'a': [2, None, 1]})", "x.loc[0, 'a'] = 5; x['b'] = 1", "x"),
        pytest.param("torch.ones(3)", "x.mul_(2)", "x", marks=pytest.mark.slow),
    ],
)
def test_data_is_put_back_in_place_again_and_again(made, change, read):
    names, library = {"Node": Node}, made.partition(".")[0]
    if library.isidentifier():
        names[library] = (
            importlib.import_module(library) if importlib.util.find_spec(library) else unavailable(library)
        )
    names["x"] = eval(made, names)
    before, state = repr(eval(read, names)), State([names["x"]])
    assert state.changes() == []
    for _ in range(2):
        exec(change, names)
        assert (bool(state.changes()), state.obstacle()) == (True, None)
        state.restore()
        assert repr(eval(read, names)) == before


def test_looking_for_data_does_not_run_a_proxy():
    class Proxy:
        def __getattribute__(self, name):
            raise RuntimeError(name)

    assert State([Proxy()]).changes() == []


def test_a_long_list_of_pairs_can_be_put_back():
    pairs = [(-place, "a") for place in range(250_000)]
    state = State([pairs])
    pairs.sort()
    assert state.obstacle() is None
    state.restore()
    assert pairs[0] == (0, "a")


@pytest.mark.parametrize(("setup", "is_on"), [("gc.enable()", True), ("import gc", False)])
def test_the_setup_says_whether_garbage_is_collected(tmp_path, setup, is_on):
    trials, _ = one_set(write_statements(tmp_path, setup, {"asks": f"assert gc.isenabled() is {is_on}"}))
    assert errors(trials["asks"]) == []


def test_the_setups_functions_see_what_the_statement_assigns(tmp_path):
    statements = {"loop": "for i in range(3): assert current() == i"}
    assert errors(one_set(write_statements(tmp_path, "def current(): return i", statements))[0]["loop"]) == []


COUNTER = """
    import time
    total = [0]
    def make(seed): return (seed,)
    def reset():
        time.sleep(0.002)
        total[0] = 0
    def old(x):
        total[0] += x
        return total[0]
    def new(x): return old(x) + 0
    def needs_one(x): pass
"""


def test_reset_comes_before_every_call(tmp_path):
    functions = 'arguments = "code_:make"\nreset = "code_:reset"'
    trials, _ = one_set(
        write(tmp_path, ["old", "new"], code=COUNTER + "    new = lambda x: x", functions=functions)
    )
    assert least_seconds(trials["new"]) < 0.002
    assert min(trial.calls for trial in trials["old"]) > 1


@pytest.mark.parametrize(
    ("name", "said"), [("needs_one", "cannot take 0 arguments"), ("absent", "cannot load")]
)
def test_a_mistake_in_reset_is_bad_input(tmp_path, name, said):
    with pytest.raises(InputError, match=said):
        campaigns.start(
            write(
                tmp_path, ["old"], code=COUNTER, functions=f'arguments = "code_:make"\nreset = "code_:{name}"'
            )
        )


@pytest.fixture
def _torch():
    if not importlib.util.find_spec("torch"):
        unavailable("PyTorch")


TRAINING = """
    import copy, torch
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))
    weights = copy.deepcopy(model.state_dict())
    optimisers = {fused: torch.optim.AdamW(model.parameters(), fused=fused) for fused in (False, True)}
    def make(seed): return (torch.randn(4, 8, generator=torch.Generator().manual_seed(seed)),)
    def reset():
        model.load_state_dict(weights)
        model.zero_grad()
        for each in optimisers.values(): each.state.clear()
    def step(x, fused=False, scale=1):
        loss = model(x).square().mean()
        if scale: (scale * loss).backward()
        optimisers[fused].step()
        return loss.detach()
    def plain(x): return step(x)
    def other(x, how): return step(x, how == "fused", {"forgets": 0, "halves": 0.5}.get(how, 1))
"""


@pytest.mark.slow
@pytest.mark.usefixtures("_torch")
def test_a_steps_gradients_are_part_of_its_answer(tmp_path):
    hows = ["fused", "forgets", "halves"]
    variants = {"plain": ""} | {how: f'function = "code_:other"\ntune.how = ["{how}"]' for how in hows}
    file = write(
        tmp_path, variants, code=TRAINING, functions='arguments = "code_:make"\nreset = "code_:reset"'
    )
    trials, _ = one_set(file, configs={how: {"how": how} for how in hows})
    assert errors(trials["fused"]) == []
    assert ["gradients" in errors(trials[how])[0] for how in ("forgets", "halves")] == [True, True]


@pytest.mark.slow
@pytest.mark.usefixtures("_torch")
def test_torch_compile_gives_each_case_a_graph_for_its_own_shape(tmp_path):
    """A graph answers with the length for which it was compiled, which is no number if it takes any."""
    code = """
        import torch
        def backend(graph, inputs):
            length = inputs[-1].shape[0] if len(inputs) == 1 else -1
            return lambda *_: (torch.tensor(length),)
        def make(seed, n): return (torch.ones(n),)
        def length(x): return torch.tensor(len(x))
        compiled = torch.compile(lambda x: x.sum() * 0, backend=backend)
    """
    file = write(tmp_path, ["length", "compiled"], code=code, top=f"cases.n = {list(range(2, 12))}")
    assert errors(one_set(file, 1)[0]["compiled"]) == []


def test_if_one_statements_calls_are_timed_one_by_one_so_are_its_rivals(tmp_path):
    # A loop goes on in one frame, whereas each call that is timed by itself has a new one.
    setup = "xs = [3, 1, 2]"
    rival = "sorted(xs); sys.same = sys._getframe() is getattr(sys, 'frame', 0); sys.frame = sys._getframe()"
    rival += "; os.truncate('looped', int(sys.same))"
    for first, looped in (("min(xs)", 1), ("xs.sort()", 0)):
        (tmp_path / "looped").touch()
        file = write_statements(tmp_path, f"import os; {setup}", {"first": first, "rival": rival})
        trials, _ = one_set(file)
        assert errors(trials["rival"]) == []
        assert (tmp_path / "looped").stat().st_size == looped


def test_a_list_that_is_put_back_keeps_its_spare_room():
    state = State([xs := list(range(1000))])
    xs.append(0)
    grown = xs.__sizeof__()
    state.restore()
    assert (xs, xs.__sizeof__()) == (list(range(1000)), grown)


def test_data_that_never_changes_is_read_once_a_batch_and_not_before_each_call(tmp_path):
    setup = """
        class Watched(bytearray):
            def __bytes__(self):
                sys.looks = getattr(sys, "looks", 0) + 1
                return b""
        import os
        data, counter = Watched(), [0]
    """
    statement = "len(data); counter[0] += 1; os.truncate('looks', getattr(sys, 'looks', 0))"
    (tmp_path / "looks").touch()
    trials = one_set(write_statements(tmp_path, setup, {"counts": statement}), 30)[0]["counts"]
    assert errors(trials) == []
    assert 0 < (tmp_path / "looks").stat().st_size < sum(trial.calls for trial in trials)
