"""Build the test program of each Go package that has benchmarks. It runs as a script, in a module's folder.

Usage: _go_build.py OUT [PATH...]. One `go test -c` cannot do this: it refuses two packages of one name.
"""

import re
import subprocess
import sys
from pathlib import Path

# Without a build id, a program's bytes depend on nothing but its code and the checkout's path.
_FLAGS = ["-vet=off", "-ldflags=-w -buildid="]
_LISTING = "{{range .TestGoFiles}}{{$.Dir}}/{{.}}\n{{end}}{{range .XTestGoFiles}}{{$.Dir}}/{{.}}\n{{end}}"


def build(out: Path, paths: list[Path]) -> None:
    """Write each package's program to the package's own folder under `out`."""
    patterns = [f"./{path}/..." if path.is_dir() else f"./{path.parent}" for path in paths if path.exists()]
    if not patterns:
        return
    listed = subprocess.run(
        ["go", "list", "-e", "-f", _LISTING, *patterns], stdout=subprocess.PIPE, check=True
    )
    tests = map(Path, filter(None, listed.stdout.decode().splitlines()))
    for folder in sorted(
        {test.parent for test in tests if re.search(rb"(?m)^func Benchmark", test.read_bytes())}
    ):
        package = folder.resolve().relative_to(Path.cwd())
        program = out / package / f"{package.name or 'top'}.test"
        subprocess.run(["go", "test", "-c", *_FLAGS, "-o", str(program), f"./{package}"], check=True)


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1]), list(map(Path, sys.argv[2:] or ["."])))
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
