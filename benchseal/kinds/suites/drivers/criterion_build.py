"""Build a Cargo project's benchmarks against a copy of its own criterion that can run one short slice.

criterion's flags cannot ask for one: before 0.5 they take whole seconds, and a group's settings override
them. So the copy gains one function, which calls the same timing loop. It runs as a checkout's build command,
and its arguments narrow it to the benchmarks in those paths.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

PROGRAMS = Path("target", "benchseal", "programs.json")  # each program's name and path

_ANCHOR = b"criterion.report.benchmark_start(id, report_context);"
_CALL = b"if benchseal_slice(id, routine, criterion, parameter) { return; } "


def _cargo(*words: str) -> str:
    env = os.environ | {"CARGO_TARGET_DIR": "target", "CARGO_BUILD_BUILD_DIR": "target"}  # never shared
    done = subprocess.run(["cargo", *words], stdout=subprocess.PIPE, encoding="utf-8", env=env, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def _patched_copy(package: dict[str, Any]) -> Path:
    """Copy criterion's source into the checkout, add the function, and return the copy's folder."""
    copy = PROGRAMS.parent / f"criterion-{package['version']}"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(Path(package["manifest_path"]).parent, copy, symlinks=True)
    analysis = copy / "src" / "analysis" / "mod.rs"
    source = analysis.read_bytes() if analysis.exists() else b""
    if _ANCHOR not in source:
        sys.exit(f"criterion {package['version']} cannot be sliced. Use --command 'cargo bench 2>&1'.")
    hook = Path(__file__).with_name("criterion_hook.rs").read_bytes()
    analysis.write_bytes(source.replace(_ANCHOR, _CALL + _ANCHOR, 1) + hook)
    # Cargo hides the warnings of a crate from a registry, but not those of a copy.
    for library in copy.glob("**/src/lib.rs"):
        library.write_bytes(b"#![allow(warnings)] " + library.read_bytes().replace(b"#![deny(", b"#![allow("))
    return copy.resolve()


def _targets(package: dict[str, Any], paths: Sequence[str]) -> list[dict[str, Any]]:
    """Return a package's benchmarks in `paths` that have their own `main`, as criterion's do."""
    manifest = tomllib.loads(Path(package["manifest_path"]).read_text("utf-8-sig"))
    names = {each.get("name") for each in manifest.get("bench", ()) if each.get("harness") is False}
    folders = [Path(path).resolve() for path in paths or ["."]]
    return [
        target
        for target in package["targets"]
        if target["kind"] == ["bench"]
        and target["name"] in names
        and any(map(Path(target["src_path"]).resolve().is_relative_to, folders))
    ]


def _build(package: dict[str, Any], targets: list[dict[str, Any]], criterion: Path) -> dict[str, object]:
    """Build a package's benchmarks with the features that they require, and return where the programs are."""
    manifest = Path(package["manifest_path"])
    printed = _cargo(
        *("bench", "--no-run", "--message-format=json-render-diagnostics", f"--manifest-path={manifest}"),
        f"--config=paths={json.dumps([str(criterion)], ensure_ascii=False)}",  # [patch] would edit Cargo.lock
        *(f"--bench={target['name']}" for target in targets),
        *(f"--features={each}" for target in targets for each in target.get("required-features", ())),
    )
    messages = (json.loads(line) for line in printed.splitlines() if line.startswith("{"))
    return {
        f"{package['name']}/{message['target']['name']}": {
            "program": os.path.relpath(message["executable"]),
            "cwd": os.path.relpath(manifest.parent),
        }
        for message in messages
        if message.get("executable") and message["target"]["kind"] == ["bench"]
    }


def main(paths: Sequence[str]) -> None:
    """Build, and write the list of programs, or exit with the reason why not."""
    host = _cargo("-vV").partition("host: ")[2].split()[0]
    metadata = json.loads(_cargo("metadata", "--format-version=1", f"--filter-platform={host}"))
    packages = {each["id"]: each for each in metadata["packages"]}
    copies: dict[str, Path] = {}
    programs: dict[str, object] = {}
    for node in metadata["resolve"]["nodes"]:
        used = next((each for each in node["dependencies"] if packages[each]["name"] == "criterion"), None)
        package = packages[node["id"]]
        if used and node["id"] in metadata["workspace_members"] and (targets := _targets(package, paths)):
            if used not in copies:
                copies[used] = _patched_copy(packages[used])
            programs |= _build(package, targets, copies[used])
    if not programs:
        sys.exit("No package here depends on criterion and has a [[bench]] with `harness = false`.")
    PROGRAMS.write_text(json.dumps(programs, sort_keys=True), "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
