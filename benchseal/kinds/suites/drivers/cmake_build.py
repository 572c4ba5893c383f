"""Build a CMake project's Google Benchmark programs, and nothing that they do not need.

It runs as a checkout's build command. Its arguments narrow it to the programs with a source in those paths.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

_BUILD = Path("build-benchseal")
_API = _BUILD / ".cmake" / "api" / "v1"
_OPTION = re.compile(r"^\s*(?:\w+_)?option\s*\(\s*(\w+)", re.IGNORECASE | re.MULTILINE)
_SWITCH = re.compile(r"(?:^|_)(?:MICRO_?)?BENCH(?:ES|MARKS?|MARKING)?(?:_ENABLED?)?$", re.IGNORECASE)
_OTHER_MEANING = re.compile(r"(?:^|_)(?:NO|DISABLE|SKIP|WITHOUT|INSTALL|SYSTEM|EXTERNAL|RUN)_", re.IGNORECASE)
_LINKED = re.compile(r"(?:^|[/\\]|-l)(?:lib)?benchmark(?:_main)?(?:\.[\w.]+)?\"?$")
# Without the checkout's path in them, equal sources give equal programs, which need no measuring.
_RELATIVE_PATHS = """add_compile_options(
  "$<$<OR:$<COMPILE_LANG_AND_ID:C,GNU,Clang,AppleClang>,$<COMPILE_LANG_AND_ID:CXX,GNU,Clang,AppleClang>>:\
-ffile-prefix-map=${CMAKE_SOURCE_DIR}=.>")
"""


def _switches() -> list[str]:
    """Return the project's options that turn its benchmarks on, such as FOO_BUILD_BENCHMARKS."""
    files = [*Path().glob("CMakeLists.txt"), *Path().glob("*/CMakeLists.txt"), *Path().glob("cmake/*.cmake")]
    names = {name for file in files for name in _OPTION.findall(file.read_text("utf-8", "replace"))}
    return sorted(name for name in names if _SWITCH.search(name) and not _OTHER_MEANING.search(name))


def _configure() -> None:
    (_API / "query").mkdir(parents=True, exist_ok=True)
    (_API / "query" / "codemodel-v2").touch()
    (_BUILD / "benchseal.cmake").write_text(_RELATIVE_PATHS, "utf-8")
    settings = {
        "CMAKE_PROJECT_INCLUDE": (_BUILD / "benchseal.cmake").resolve().as_posix(),
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_BUILD_RPATH_USE_ORIGIN": "ON",
        "BENCHMARK_ENABLE_TESTING": "OFF",  # of a copy of Google Benchmark
        **dict.fromkeys(_switches(), "ON"),
    }
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    subprocess.run(["cmake", "-S.", f"-B{_BUILD}", "--no-warn-unused-cli", *flags], check=True)


def _reply(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _targets(paths: Sequence[str]) -> Iterator[str]:
    """Yield the executables that link Google Benchmark, from the replies of CMake's file API."""
    replies = _API / "reply"
    model = _reply(next(replies.glob("codemodel-v2-*.json")))
    for entry in model["configurations"][0]["targets"]:
        target = _reply(replies / entry["jsonFile"])
        linked = (each["fragment"] for each in target.get("link", {}).get("commandFragments", ()))
        sources = [Path(each["path"]) for each in target.get("sources", ())]
        is_chosen = not paths or any(source.is_relative_to(path) for source in sources for path in paths)
        if target["type"] == "EXECUTABLE" and is_chosen and any(map(_LINKED.search, linked)):
            yield target["name"]


def main(paths: Sequence[str]) -> None:
    """Configure and build, or exit with the reason why not."""
    try:
        _configure()
        if not (targets := list(_targets(paths))):
            sys.exit(
                f"No CMake target{' in those paths' if paths else ''} links Google Benchmark. Install it, or "
                f"turn the benchmarks on with --build 'cmake -B {_BUILD} -DOPTION=ON'."
            )
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(os.cpu_count())
        command = ["cmake", "--build", str(_BUILD), "--config", "Release", "-j", jobs, "--target", *targets]
        subprocess.run(command, check=True)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)


if __name__ == "__main__":
    main(sys.argv[1:])
