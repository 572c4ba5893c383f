"""Record the fixtures and vectors of the current schema, until the changelog has the release that ships it.

    python -m scripts.record_fixtures [NAME...]

A NAME is `vectors`, or a step of scripts/fixtures/stored_runs.py such as `suite`. The default is all of them.
The runs need Linux, git, cc, Go and `unshare`. A run records the paths that it used, so they are made in a
private mount namespace, where the checkout, Python and Go all lie under /tmp/example.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from benchseal.schemas.documents import SCHEMA

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
EXAMPLE = Path("/tmp/example")
NAME = f"schema-{SCHEMA}"
FIRST_RELEASE = {1: "0.1.0", 2: "0.2.0", 3: "0.3.0"}  # that writes each schema


def is_released(schema, changelog):
    """Whether the changelog has a section for the first release that writes a schema."""
    return bool(re.search(rf"^## {re.escape(FIRST_RELEASE[schema])}\b", changelog, re.MULTILINE))


def _record_runs(names):
    """Make the runs. This is called in the namespace."""
    from scripts.fixtures.stored_runs import Recorder

    steps = Recorder(EXAMPLE, FIXTURES, NAME).steps()
    if unknown := set(names) - steps.keys():
        sys.exit(f"There is no {min(unknown)}. Choose from: vectors, {', '.join(steps)}.")
    for name in names or steps:
        print(f"Recording {name}", flush=True)
        (folder := EXAMPLE / name).mkdir()
        steps[name](folder)


def _record_in_namespace(names):
    """Start this script again where no path is this machine's, and then look for any that got through."""
    go = shutil.which("go", path=f"{ROOT / '.tools' / 'bin'}{os.pathsep}{os.environ['PATH']}")
    if go is None:
        sys.exit("Go is missing. Run: make tools")
    go_root, go_cache = map(
        Path, subprocess.check_output([go, "env", "GOROOT", "GOCACHE"], text=True).splitlines()
    )
    go_cache.mkdir(parents=True, exist_ok=True)
    places = {"checkout": ROOT, "python": Path(sys.base_prefix), "go": go_root, "go-cache": go_cache}
    site = next(Path(sys.prefix).glob("lib/python*/site-packages"))
    mounts = {EXAMPLE / name: each for name, each in places.items()}
    mounts[EXAMPLE / "python" / site.relative_to(sys.prefix)] = site
    binds = "".join(f'mkdir -p {target}; mount --bind "$1" {target}; shift; ' for target in mounts)
    script = f'mount -t tmpfs tmpfs {EXAMPLE}; {binds}mkdir {EXAMPLE}/home; cd {EXAMPLE}/checkout; exec "$@"'
    env = {
        "HOME": f"{EXAMPLE}/home",
        "PATH": f"{EXAMPLE}/python/bin:{EXAMPLE}/go/bin:/usr/bin:/bin",
        "LD_LIBRARY_PATH": f"{EXAMPLE}/python/lib",
        "PYTHONPATH": f"{EXAMPLE}/checkout",
        "BENCHSEAL_LOCK_DIR": f"{EXAMPLE}/locks",
        "GOCACHE": f"{EXAMPLE}/go-cache",
        "LANG": "C.UTF-8",
    }
    EXAMPLE.mkdir(exist_ok=True)
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    inner = ["python3", "-m", "scripts.record_fixtures", *names]
    if subprocess.run([*unshare, "sh", "-ec", script, "sh", *mounts.values(), *inner], env=env).returncode:
        sys.exit(1)
    private = {*map(str, (*places.values(), sys.prefix, Path.home())), socket.gethostname()} - {"/usr"}
    pattern = re.compile("|".join(rf"(?<![\w/]){re.escape(each)}\b" for each in private).encode())
    for file in FIXTURES.glob(f"*/{NAME}/**/*"):
        if file.is_file() and (found := pattern.search(file.read_bytes())):
            sys.exit(f"{file} names {found[0].decode()}, which is this machine's. Do not commit it.")


def main(names):
    """Record the named fixtures, or all of them."""
    if is_released(SCHEMA, (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")):
        sys.exit(
            f"Schema {SCHEMA} was released with {FIRST_RELEASE[SCHEMA]}, so its fixtures stay as they are."
        )
    sys.path += [str(ROOT / "tests" / "helpers"), str(ROOT / "benchmarks")]
    if ROOT.is_relative_to(EXAMPLE):
        _record_runs(names)
        return
    if not names or "vectors" in names:
        from scripts.fixtures import vector_files

        vector_files.record(FIXTURES / "vectors" / NAME)
    if (runs := [each for each in names if each != "vectors"]) or not names:
        _record_in_namespace(runs)


if __name__ == "__main__":
    main(sys.argv[1:])
