"""The package as users get it: from a wheel and from a git URL, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import campaigns
import pytest
from support import ROOT, posix_only, tool

pytestmark = [pytest.mark.slow, posix_only]
PACKAGES = ("benchseal", "flows", "tasks", "deployments")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree's package, so that building leaves nothing in the checkout."""
    folder = tmp_path_factory.mktemp("source")
    for name in PACKAGES:
        shutil.copytree(
            ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    git = [
        tool("git"),
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
        "-c",
        "commit.gpgsign=false",
    ]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "source"]):
        subprocess.run([*git, *arguments], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", folder, source], check=True, capture_output=True
    )
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_module_and_template(wheel):
    expected = {
        ("" if name == "benchseal" else "benchseal/") + path.relative_to(ROOT).as_posix()
        for name in PACKAGES
        for path in (ROOT / name).rglob("*")
        if path.is_file()
        and "__pycache__" not in path.parts
        and not any(parent.is_symlink() for parent in path.parents if parent.is_relative_to(ROOT))
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.startswith("benchseal/")} == expected


def install(folder, *arguments):
    """A new environment with what pip installs for `arguments`, and its interpreter."""
    venv.create(folder / "env")
    python = folder / "env" / "bin" / "python"
    unpinned = {name: value for name, value in os.environ.items() if name != "PIP_CONSTRAINT"}
    command = [sys.executable, "-m", "pip", "--python", python, "install", *arguments]
    done = subprocess.run(command, env=unpinned, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return python, done.stdout


def runs_a_campaign(python, folder, *flags):
    where = subprocess.check_output(
        [python, "-c", "import benchseal.flows as it; print(it.__file__)"], cwd=folder, text=True
    )
    assert where.startswith(str(folder))
    file = campaigns.write(folder / "work", tables=campaigns.CLAIM)
    env = {**os.environ, "PREFECT_HOME": str(folder / "prefect")}
    printed = subprocess.check_output(
        [python.with_name("benchseal"), "run", file, "--json", *flags], cwd=folder, env=env
    )
    return json.loads(printed)["claims"][0]["status"] == "holds"


def test_the_wheel_runs_a_campaign(wheel, tmp_path):
    python, _ = install(tmp_path, "--no-deps", wheel)
    # Borrow the dependencies. A folder named in a .pth file does not bring its editable installs along.
    (next((tmp_path / "env").glob("lib/*/site-packages")) / "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    assert runs_a_campaign(python, tmp_path, "--direct")


@pytest.mark.timeout(1200)
def test_the_readmes_install_needs_no_pins_and_runs_a_campaign_through_prefect(source, tmp_path):
    """With the newest release of everything. Bytecode is left out, since most of it would go unused."""
    python, said = install(tmp_path, "--no-compile", f"git+{source.as_uri()}")
    # It allows only a few versions of botocore, so pip tries boto3's releases one by one.
    assert "aiobotocore" not in said
    assert "multiple versions of boto" not in said
    assert runs_a_campaign(python, tmp_path)
