"""Each revision runs its own code, or the run fails."""

import shutil
import subprocess
import sys

import campaigns
import pytest
from repositories import campaign, commit, medians, put
from support import linux_only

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
def test_the_same_copy_in_both_variants_is_an_error(tmp_path, code, installed, flag):
    repo, site = project(tmp_path, code, "")
    install(installed, site, repo / code)
    result = campaigns.run(campaign(repo, f"{{here}}/env/bin/python {flag} {{here}}/bench.py"))[1]
    assert (result.status, result.comparisons) == ("failed", [])
    assert "old and new loaded the same copy of the Python package" in result.error


@linux_only
def test_a_revision_does_not_quietly_borrow_a_module_that_it_lacks(tmp_path):
    repo, site = project(tmp_path, "src/", "")
    install("by path", site, repo / "src")
    put(repo, {"src/fast.py": "", "src/pkg/new.py": "", "extra.py": ""})

    def run(module):
        put(repo, {"bench.py": f"import {module}\n{BENCH}"})
        return campaigns.run(campaign(repo, "{here}/env/bin/python {here}/bench.py"))[1]

    assert "old has no such module" in run("fast").error
    assert "No module named 'pkg.new'" in run("pkg.new").error
    assert "borrowed-module" in campaigns.codes(run("extra"))


def test_the_environments_own_sitecustomize_still_runs(tmp_path):
    repo, _ = project(tmp_path, "src/", "bench/")
    put(tmp_path, {"extra/sitecustomize.py": "import builtins; builtins.EXTRA = 3"})
    code = "from pkg.cost import COST; print('ms=%d' % (COST * EXTRA))"
    file = campaign(repo, ["python", "-c", code], top=f"env.PYTHONPATH = '{tmp_path}/extra'")
    assert medians(campaigns.run(file)[1]) == [60, 30]


@linux_only
@pytest.mark.parametrize(
    ("build", "command", "error"),
    [
        ("true", "sh {here}/cost.sh", "Every variant ran your own copy"),
        ("true", "sh {here}/cost.sh < .gitignore", "Every variant ran your own copy"),
        ("cp cost.sh cost && sed -i 1i#!/bin/sh cost", "cost", "Every variant ran your own copy"),
        ("cp cost.sh {here}/../bin/made.sh", "sh {here}/../bin/made.sh", "Each revision's build wrote"),
    ],
)
def test_one_program_for_both_revisions_is_an_error(repo, tmp_path, build, command, error):
    put(tmp_path, {"bin/cost": "#!/bin/sh\necho ms=1\n"})
    (tmp_path / "bin" / "cost").chmod(0o755)
    top = f"build = '{build}'\nenv.PATH = '{tmp_path}/bin:${{PATH}}'"
    assert error in campaigns.run(campaign(repo, command, top=top))[1].error


@linux_only
def test_a_script_of_the_checkout_does_not_excuse_a_program_from_elsewhere(repo, tmp_path):
    commit(repo, {"bench.sh": "cost ms=1"})
    put(repo, {"cost.sh": "changed"})
    put(tmp_path, {"bin/.keep": ""})
    shutil.copy(shutil.which("echo"), tmp_path / "bin" / "cost")
    top = f"build = 'cat {tmp_path}/bin/cost cost.sh > cost'\nenv.PATH = '{tmp_path}/bin:${{PATH}}'"
    assert "ran your own copy" in campaigns.run(campaign(repo, "sh bench.sh", top=top))[1].error


@linux_only
def test_your_own_program_with_no_build_is_pointed_out(repo):
    commit(repo, {"input.txt": "data", ".gitignore": "mine\n.benchseal\n"})
    shutil.copy(shutil.which("echo"), repo / "mine")
    result = campaigns.run(campaign(repo, "{here}/mine ms=1 < input.txt"))[1]
    assert "shared-program" in campaigns.codes(result)


@linux_only
def test_a_namesake_of_an_installed_package_is_no_copy_of_it(tmp_path):
    repo, site = project(tmp_path, "src/", "")
    put(site, {"other/__init__.py": "from . import core", "other/core.py": ""})
    commit(repo, {".gitignore": "env", "checks/other/__init__.py": "", "bench.py": f"import other\n{BENCH}"})
    put(repo, {"checks/other/__init__.py": "# changed"})
    assert campaigns.run(campaign(repo, "{here}/env/bin/python bench.py"))[1].status == "complete"


@linux_only
def test_commands_that_use_nothing_of_the_revisions_are_pointed_out(repo):
    assert "revisions-unused" in campaigns.codes(campaigns.run(campaign(repo, "echo ms=1"))[1])
    assert "revisions-unused" not in campaigns.codes(campaigns.run(campaign(repo))[1])


@linux_only
def test_reading_the_users_sources_as_data_is_no_import(tmp_path):
    repo, _ = project(tmp_path, "src/", "")
    code = (
        "from pkg.cost import COST; print('ms=%d' % (COST + len(open('{here}/src/pkg/' + 'cost.py').read())))"
    )
    assert medians(campaigns.run(campaign(repo, ["python", "-c", code]))[1]) == [29, 19]


@linux_only
def test_an_input_that_differs_between_the_revisions_is_pointed_out(repo):
    commit(repo, {"input.txt": "short"})
    put(repo, {"input.txt": "much longer"})
    assert "inputs-differ" in campaigns.codes(campaigns.run(campaign(repo, "sh cost.sh < input.txt"))[1])
    assert "inputs-differ" not in campaigns.codes(
        campaigns.run(campaign(repo, "sh cost.sh < {here}/input.txt"))[1]
    )
