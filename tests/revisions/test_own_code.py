"""Each revision runs its own code, or the `code` check fails."""

import shutil
import socket
import subprocess
import sys

import campaigns
import pytest
from repositories import campaign, check, commit, costing, git, medians, put
from support import linux_only, tool

from benchseal.errors import InputError
from benchseal.freeze import tracer

pytestmark = pytest.mark.slow
BENCH = "from pkg.cost import COST\nimport helper\nprint(f'ms={COST * helper.SCALE}')\n"
# What setuptools leaves for an editable install whose folders a .pth file cannot express.
FINDER = """
import importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "pkg":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder)
"""


def project(tmp_path, code, script):
    """The package costs 20 on main and 10 now. The benchmark was 100 times as long on main."""
    repo, helper = tmp_path / "repo", f"{script}helper.py"
    files = {f"{code}pkg/__init__.py": "", f"{code}pkg/cost.py": "COST = 20", f"{script}bench.py": BENCH}
    commit(repo, files | {helper: f"SCALE = {100 if script else 1}"})
    put(repo, {f"{code}pkg/cost.py": "COST = 10", helper: "SCALE = 1"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / "env"], check=True)
    return repo, next(repo.glob("env/lib/*/site-packages"))


def code_check(repo, command="sh cost.sh", **options):
    return check(campaigns.run(campaign(repo, command, **options))[1], "code")


def printing(milliseconds):
    """A C program."""
    return f'#include <stdio.h>\nint main(void) {{ return !puts("ms={milliseconds}"); }}\n'


def install(how, site, folder):
    package = folder / "pkg"
    put(
        site,
        {
            "not": {},
            "by path": {"pkg.pth": str(folder)},
            "by finder": {
                "pkg.pth": "import find_pkg",
                "find_pkg.py": FINDER.format(str(package / "__init__.py")),
            },
            "as a copy": {f"pkg/{path.name}": path.read_text() for path in package.glob("*.py")},
        }[how],
    )


@pytest.mark.parametrize(
    ("code", "script", "installed"),
    [
        ("", "", "not"),
        ("src/", "bench/", "not"),
        ("src/", "bench/", "by path"),
        ("src/", "", "as a copy"),
        ("bindings/python/", "bench/", "by path"),
        ("bindings/python/", "bench/", "by finder"),
    ],
)
def test_python_imports_the_checkouts_package_and_the_users_benchmark(tmp_path, code, script, installed):
    repo, site = project(tmp_path, code, script)
    install(installed, site, repo / code)
    file = campaign(repo, f"{{here}}/env/bin/python {{here}}/{script}bench.py")
    assert medians(campaigns.run(file)[1]) == [20, 10]


@linux_only
@pytest.mark.parametrize(
    ("code", "installed", "flag"),
    [
        ("src/", "by path", "-E"),
        ("src/", "as a copy", "-E"),
        ("odd/", "by finder", "-E"),
        ("", "not", "-S"),
        ("lib/", "as a copy", ""),
    ],
)
def test_the_same_copy_in_both_variants_fails(tmp_path, code, installed, flag):
    repo, site = project(tmp_path, code, "")
    install(installed, site, repo / code)
    result = campaigns.run(campaign(repo, f"{{here}}/env/bin/python {flag} {{here}}/bench.py"))[1]
    assert (check(result, "code"), result.comparisons) == (("failed", "own-copy"), [])
    assert f"revision's {code}pkg/cost.py" in result.error


@linux_only
def test_a_revision_does_not_quietly_borrow_a_module_that_it_lacks(tmp_path):
    repo, site = project(tmp_path, "src/", "")
    install("by path", site, repo / "src")
    put(repo, {"src/fast.py": "", "src/pkg/new.py": "", "extra.py": ""})

    def run(module):
        put(repo, {"bench.py": f"import {module}\n{BENCH}"})
        return campaigns.run(campaign(repo, "{here}/env/bin/python {here}/bench.py"))[1]

    assert check(run("fast"), "code") == ("failed", "borrowed-module")
    assert "No module named 'pkg.new'" in run("pkg.new").error
    assert "old has no extra.py" in run("extra").error


def test_the_environments_own_sitecustomize_still_runs(tmp_path):
    repo, _ = project(tmp_path, "src/", "bench/")
    put(tmp_path, {"extra/sitecustomize.py": "import builtins; builtins.EXTRA = 3"})
    code = "from pkg.cost import COST; print('ms=%d' % (COST * EXTRA))"
    file = campaign(repo, ["python", "-c", code], top=f"env.PYTHONPATH = '{tmp_path}/extra'")
    assert medians(campaigns.run(file)[1]) == [60, 30]


@linux_only
@pytest.mark.parametrize(
    ("build", "command", "reason"),
    [
        ("true", "sh {here}/cost.sh", "own-copy"),
        ("true", "sh {here}/cost.sh < .gitignore", "own-copy"),
        ("cp cost.sh cost && sed -i 1i#!/bin/sh cost", "cost", "own-copy"),
        ("cp cost.sh {here}/../bin/made.sh", "sh {here}/../bin/made.sh", "shared-build"),
    ],
)
def test_one_program_for_both_revisions_fails(repo, tmp_path, build, command, reason):
    put(tmp_path, {"bin/cost": "#!/bin/sh\necho ms=1\n"})
    (tmp_path / "bin" / "cost").chmod(0o755)
    top = f"build = '{build}'\nenv.PATH = '{tmp_path}/bin:${{PATH}}'"
    assert code_check(repo, command, top=top) == ("failed", reason)


@linux_only
def test_a_script_of_the_checkout_does_not_excuse_a_program_from_elsewhere(repo, tmp_path):
    commit(repo, {"bench.sh": "cost ms=1"})
    put(repo, {"cost.sh": "changed"})
    put(tmp_path, {"bin/.keep": ""})
    shutil.copy(shutil.which("echo"), tmp_path / "bin" / "cost")
    top = f"build = 'cat {tmp_path}/bin/cost cost.sh > cost'\nenv.PATH = '{tmp_path}/bin:${{PATH}}'"
    assert code_check(repo, "sh bench.sh", top=top) == ("failed", "own-copy")


@linux_only
def test_your_own_program_with_no_build_fails_though_it_reads_the_checkouts_data(repo):
    commit(repo, {"input.txt": "data", "lib/a.go": "// old", ".gitignore": "mine\n.benchseal\n"})
    put(repo, {"lib/a.go": "// new"})
    shutil.copy(shutil.which("echo"), repo / "mine")
    assert code_check(repo, "{here}/mine ms=1 < input.txt") == ("failed", "needs-build")


@linux_only
def test_a_namesake_of_an_installed_package_is_no_copy_of_it(tmp_path):
    repo, site = project(tmp_path, "src/", "")
    put(site, {"other/__init__.py": "from . import core", "other/core.py": ""})
    commit(repo, {".gitignore": "env", "checks/other/__init__.py": "", "bench.py": f"import other\n{BENCH}"})
    put(repo, {"checks/other/__init__.py": "# changed"})
    assert campaigns.run(campaign(repo, "{here}/env/bin/python bench.py"))[1].status == "complete"


@linux_only
def test_commands_that_use_nothing_of_the_revisions_fail(repo):
    assert code_check(repo, "echo ms=1") == ("failed", "checkout-unused")
    assert code_check(repo) == ("passed", "own-code")


@linux_only
def test_reading_the_users_sources_as_data_is_no_import(tmp_path):
    repo, _ = project(tmp_path, "src/", "")
    code = (
        "from pkg.cost import COST; print('ms=%d' % (COST + len(open('{here}/src/pkg/' + 'cost.py').read())))"
    )
    assert medians(campaigns.run(campaign(repo, ["python", "-c", code]))[1]) == [29, 19]


@linux_only
@pytest.mark.parametrize("route", ["a link", "a renamed copy", "npm"])
def test_your_own_copy_is_known_by_whatever_route_it_is_reached(tmp_path, route):
    repo, padding = tmp_path / "repo", "// " + "-" * 80 + "\n"
    files = {"package.json": '{"name": "cost"}', "lib/cost.js": padding + "console.log('ms=20')"}
    commit(repo, files | {"run.js": "require(process.env.MODULE)"})
    put(repo, {"lib/cost.js": padding + "console.log('ms=10')"})
    module = tmp_path / ("node_modules/cost/lib/cost.js" if route == "npm" else "elsewhere/index.js")
    module.parent.mkdir(parents=True)
    if route == "a link":
        module.symlink_to(repo / "lib/cost.js")
    else:
        module.write_text("console.log('ms=5')" if route == "npm" else files["lib/cost.js"])
    top = f"env.MODULE = '{module}'"
    assert code_check(repo, f"{tool('node')} run.js", top=top) == ("failed", "own-copy")


@linux_only
@pytest.mark.parametrize(
    ("build", "command", "expected"),
    [
        ("cc a.c -o a", "./a", ("passed", "own-code")),
        ("true", "cc a.c -o {shared} && {shared}", ("passed", "own-code")),
        ("cc {here}/a.c -o a", "./a", ("failed", "own-copy")),
        ("cp {here}/mine a", "./a", ("failed", "build-skips-source")),
        ("test -f {shared} || cc a.c -o {shared}", "{shared}", ("failed", "shared-build")),
        ("true", "test -f {shared} || cc a.c -o {shared}; {shared}", ("failed", "shared-build")),
    ],
)
def test_a_compiled_change_must_be_built_from_each_checkout(tmp_path, build, command, expected):
    commit(repo := tmp_path / "repo", {"a.c": printing(20), ".gitignore": "mine"})
    put(repo, {"a.c": printing(10)})
    subprocess.run([tool("cc"), "a.c", "-o", "mine"], cwd=repo, check=True)
    file = campaign(repo, command, top=f"build = '{build}'\nvars.shared = '{tmp_path}/shared'")
    file.write_text(file.read_text().replace("warmup = 0", "layouts = 0\nlockstep = false"))
    assert check(campaigns.run(file)[1], "code") == expected


@linux_only
def test_a_dependency_that_the_first_build_fetches_for_both_passes(repo, tmp_path):
    put(repo, {"run.sh": f". {tmp_path}/dependency.sh; . ./cost.sh"})
    commit(repo, {"cost.sh": costing(20)})
    put(repo, {"cost.sh": costing(10)})
    top = f"build = 'test -f {tmp_path}/dependency.sh || echo : > {tmp_path}/dependency.sh'"
    assert code_check(repo, "sh run.sh", top=top) == ("passed", "own-code")


@linux_only
@pytest.mark.parametrize(
    ("source", "others", "expected"),
    [
        ("pkg/_speedups.c", {}, ("failed", "needs-build")),
        ("native/impl.cc", {"setup.py": "Extension('x', glob('native/*'))"}, ("failed", "needs-build")),
        ("core/lib.rs", {"Cargo.toml": ""}, ("failed", "needs-build")),
        ("src/index.ts", {"tsconfig.json": "{}"}, ("failed", "needs-build")),
        ("typings/index.test-d.ts", {"tsconfig.json": "{}"}, ("unchecked", "unbuilt-elsewhere")),
        ("tools/convert.c", {}, ("unchecked", "unbuilt-elsewhere")),
    ],
)
def test_a_changed_source_with_no_build_fails_unless_it_is_unrelated(tmp_path, source, others, expected):
    files = {"pkg/__init__.py": "print('ms=1')", source: "// old"}
    commit(repo := tmp_path / "repo", files | others)
    put(repo, {source: "// new"})
    result = campaigns.run(campaign(repo, "python -c 'import pkg'"))[1]
    assert check(result, "code") == expected
    assert source in result.fairness[0].reason


@linux_only
@pytest.mark.parametrize(
    ("changes", "command", "expected"),
    [
        ({"README.md": "new"}, "sh cost.sh", ("passed", "change-unused")),
        ({"unused.sh": "new"}, "sh cost.sh", ("passed", "change-unused")),
        ({"bench.sh": ". ./cost.sh # new"}, "sh {here}/bench.sh", ("passed", "change-unused")),
        ({"added.sh": ". ./cost.sh"}, "sh {here}/added.sh", ("passed", "change-unused")),
        ({"tool.sh": ". ./cost.sh # new"}, "sh {here}/tool.sh", ("failed", "own-copy")),
        (
            {"tool.sh": ". ./cost.sh # new", "cost.sh": costing(10)},
            "sh {here}/tool.sh",
            ("unchecked", "shared-script"),
        ),
    ],
)
def test_a_shared_benchmark_and_an_unused_change_are_honest(tmp_path, changes, command, expected):
    scripts = dict.fromkeys(["bench.sh", "tool.sh", "unused.sh"], ". ./cost.sh")
    commit(repo := tmp_path / "repo", scripts | {"cost.sh": costing(20)})
    put(repo, changes)
    assert code_check(repo, command) == expected


def test_a_claim_on_the_same_revision_is_refused_before_a_run_is_made(repo):
    with pytest.raises(InputError, match="would compare nothing"):
        campaigns.start(campaign(repo, revs=("main", "HEAD"), tables=campaigns.CLAIM))
    assert not list(repo.glob(".benchseal/*/2*"))
    assert code_check(repo, revs=("main", "HEAD")) == ("unchecked", "same-revision")


@linux_only
def test_a_change_in_a_submodule_that_the_clone_lacks_fails(repo):
    (repo / "vendor").mkdir()
    for digit in "12":
        git(repo, "update-index", "--add", "--cacheinfo", f"160000,{digit * 40},vendor")
        git(repo, "commit", "-m", "Move the submodule")
    assert code_check(repo, revs=("HEAD~", "HEAD")) == ("failed", "empty-submodule")


@linux_only
@pytest.mark.parametrize("known_by_name", [True, False])
def test_a_build_behind_a_compiler_daemon_sees_an_edited_header(tmp_path, monkeypatch, known_by_name):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SCCACHE_SERVER_PORT", str(free.getsockname()[1]))
    monkeypatch.setenv("SCCACHE_DIR", str(tmp_path / "cache"))
    source = '#include <stdio.h>\n#include "scale.h"\nint main(void) {{ printf("ms=%d", {} * SCALE); }}\n'
    commit(repo := tmp_path / "repo", {"a.c": source.format(20)})
    put(repo, {"a.c": source.format(10)})
    if not known_by_name:  # then only the files that the daemon writes give it away
        monkeypatch.setattr(tracer, "_MESSENGERS", tracer._MESSENGERS - {"sccache"})
    file = campaign(
        repo, "./a", top=f"build = 'sccache cc -I{tmp_path}/include -c a.c -o a.o && cc a.o -o a'"
    )
    file.write_text(file.read_text().replace("warmup = 0", "layouts = 0"))
    subprocess.run([tool("sccache"), "--start-server"], check=True)
    try:
        for scale in (1, 3):
            put(tmp_path, {"include/scale.h": f"#define SCALE {scale}"})
            result = campaigns.run(file)[1]
            assert (medians(result), check(result, "code")) == (
                [20 * scale, 10 * scale],
                ("passed", "own-code"),
            )
    finally:
        subprocess.run(["sccache", "--stop-server"], check=True, capture_output=True)
