"""A variant runs its own copy of a module, whichever copy the arguments were made with."""

import pytest
from functions_support import errors, one_set, write
from repositories import commit, put

# How the arguments import the first copy, where that lies, and what a variant has in its own folder.
KINDS = {
    "package": ("import pkg.core", {"pkg/__init__.py": "", "pkg/core.py": "N = {}"}, "pkg.core.N"),
    "namespace": ("import space.core", {"space/core.py": "N = {}"}, "space.core.N"),
    "installed": ("import library", {"library/__init__.py": "N = {}"}, "library.N"),
    "indirect": ("import go_between", {"inner/__init__.py": "N = {}"}, "go_between.N"),
}
SHAPES = """
import collections, dataclasses
Pair = collections.namedtuple("Pair", "a b")
@dataclasses.dataclass
class Point:
    x: int
@dataclasses.dataclass
class Matrix:
    x: int
    def double(self): return 2 * self.x
"""


def test_what_the_arguments_imported_first_is_not_shared(tmp_path, monkeypatch):
    installed = tmp_path / "env" / "site-packages"
    monkeypatch.setenv("PYTHONPATH", str(installed))
    put(tmp_path, {"go_between.py": "from inner import N"})
    for kind, (statement, files, value) in KINDS.items():
        first = installed if kind == "installed" else tmp_path
        put(first, {name: text.format(1) for name, text in files.items()})
        put(tmp_path / f"{kind}-copy", {name: text.format(2) for name, text in files.items()})
        put(tmp_path / f"{kind}-copy", {"kernel.py": f"{statement}\ndef f(xs): return {value}"})
    steering = "import sys\nsys.path.insert(0, 'package-copy')\nimport pkg.core\ndef f(xs): return pkg.core.N"
    put(tmp_path, {"steering-copy/kernel.py": steering})
    code = "\n".join(
        [*(each[0] for each in KINDS.values()), "make = lambda seed: (seed,)", "f = lambda xs: 1"]
    )
    variants = {kind: f'function = "{kind}-copy/kernel.py:f"' for kind in (*KINDS, "steering")}
    trials, _ = one_set(write(tmp_path, {"f": ""} | variants, code=code))
    for kind in KINDS:
        assert "answer is 2, where the baseline has 1" in errors(trials[kind])[0], kind
    assert "which was imported before it, for the arguments" in errors(trials["steering"])[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("made", "refused"), [("[{1: shapes.Matrix(1)}]", True), ("shapes.Pair(shapes.Point(1), 2)", False)]
)
def test_arguments_may_not_carry_the_other_copys_code(tmp_path, made, refused):
    kernel = "def f(given): return len(given)\n"
    put(tmp_path, {"shapes/__init__.py": SHAPES, "new/shapes/__init__.py": SHAPES, "new/kernel.py": kernel})
    code = f"import shapes\ndef make(seed): return ({made},)\n{kernel}"
    trials, _ = one_set(write(tmp_path, {"f": "", "new": 'function = "new/kernel.py:f"'}, code=code))
    assert errors(trials["f"]) == []
    assert {"has its own shapes, but is given Matrix" in each for each in errors(trials["new"])} == (
        {True} if refused else set()
    )


@pytest.mark.slow
def test_a_module_that_has_no_namesake_stays_one_module(tmp_path):
    alias = "import sys, shapes\nsys.modules[__name__] = shapes"
    kernel = "import shapes\ndef f(given): return isinstance(given, shapes.Matrix)\n"
    put(tmp_path, {"shapes.py": SHAPES, "alias.py": alias, "new/kernel.py": kernel})
    put(tmp_path, {"helper.py": "", "new/helper.py": ""})
    code = f"import alias, helper\ndef make(seed): return (alias.Matrix(seed),)\n{kernel}"
    trials, _ = one_set(write(tmp_path, {"f": "", "new": 'function = "new/kernel.py:f"'}, code=code))
    assert errors(trials["f"] + trials["new"]) == []


@pytest.mark.slow
def test_a_revision_runs_its_own_function_from_the_file_that_makes_the_arguments(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    code = "def make(seed): return (seed,)\ndef f(seed): return {}\n"
    commit(repo := tmp_path / "repo", {"code_.py": code.format(1)})
    revs = {name: f'function = "code_:f"\nrev = "{name}"' for name in ("main", "WORKTREE")}
    file = write(repo, revs, code=code.format(2), functions='arguments = "{here}/code_.py:make"')
    assert "answer is 2, where the baseline has 1" in errors(one_set(file)[0]["WORKTREE"])[0]
