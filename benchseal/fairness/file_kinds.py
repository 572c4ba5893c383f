"""Telling a project's sources, manifests and benchmarks from its data."""

import os
import re

from benchseal.freeze.policy import is_code
from benchseal.process.executables import is_elf

_COMPILED = re.compile(
    r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|hxx|inl|[sS]|asm|f|[fF]90|mm?|go|rs|zig|nim|swift|hs|ml|java|kt|scala|cs"
    r"|pyx|pxd|(?<!\.d\.)[cm]?tsx?)$"
)
_INTERPRETED = re.compile(
    r"\.(jsx|vue|svelte|exs?|erl|clj[cs]?|el|lisp|scm|rkt|tcl|sed|jq|ps1|bat|fish|groovy|dart|ipynb|xslt?"
    r"|cl|glsl|wgsl|metal|ptx|mk|cmake)$"
)
_PRODUCT = re.compile(r"\.(a|o|rlib|so(\.[\d.]+)?|dll|node|wasm|jar|class|beam|cubin|fatbin)$")
_MANIFEST = re.compile(
    r"(GNU)?[Mm]akefile(\.\w+)?|[Jj]ustfile|Rakefile|CMake(Lists|Cache)\.txt|meson(\.build|_options\.txt)"
    r"|build\.(ninja|zig|sbt)|(build|settings)\.gradle(\.kts)?|configure(\.ac)?|pom\.xml|binding\.gyp"
    r"|(BUILD|MODULE|WORKSPACE)(\.bazel)?|Cargo\.toml|rust-toolchain(\.toml)?|go\.(mod|sum|work(\.sum)?)"
    r"|setup\.(py|cfg)|pyproject\.toml|(pytest|tox)\.ini|(requirements|constraints)[\w.-]*\.txt|Pipfile|MANIFEST\.in"
    r"|environment\.ya?ml|(uv|pixi|poetry)\.toml|package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-\w+\.yaml"
    r"|[tj]sconfig[\w.-]*\.json|deno\.jsonc?|composer\.json|Gemfile|.+\.(gemspec|cabal|csproj|lockb?)"
    r"|(Project|Manifest)\.toml|DESCRIPTION|VERSION(\.txt)?|\.(\w+-versions?|nvmrc)"
    r"|METADATA|PKG-INFO|RECORD|(entry_points|top_level)\.txt"
)
_BENCHMARK = re.compile(
    r"(^|[/_.-])(bench(es|marks?|marking)?|perf|tests?|conftest|examples?)([/_.-]|$)", re.IGNORECASE
)
_TIMING_CODE = re.compile(r"(^|[/_.-])(bench(es|marks?|marking)?|perf)([/_.-]|$)", re.IGNORECASE)
_TEST = re.compile(r"(^|[/_.-])tests?([/_.-]|$)")
_DATA_FOLDER = re.compile(r"(^|/)(test_?data|fixtures?|corpus|corpora|inputs?)/")


def needs_build(name: str) -> bool:
    """Whether a file is the source of a compiled language."""
    return bool(_COMPILED.search(name))


def is_build_product(path: str) -> bool:
    """Whether a file is machine code, bytecode or an archive of either."""
    return bool(_PRODUCT.search(path)) or is_elf(path)


def is_program_file(path: str) -> bool:
    """Whether a file is code of any sort: a source, a script or a build's product."""
    return needs_build(path) or bool(_INTERPRETED.search(path) or _PRODUCT.search(path)) or is_code(path)


def is_manifest(name: str) -> bool:
    """Whether a file describes a package or its build: a manifest, a lock file or a recipe."""
    return bool(_MANIFEST.fullmatch(os.path.basename(name)))


def is_benchmark(name: str) -> bool:
    """Whether a path in a project is named like a benchmark's, a test's or an example's."""
    return bool(_BENCHMARK.search(name))


def is_timing_code(name: str) -> bool:
    """Whether a path in a project is named like a benchmark's, and not just like a test's or an example's."""
    return bool(_TIMING_CODE.search(name))


def is_test(name: str) -> bool:
    """Whether a path in a project has `test` or `tests` as a word."""
    return bool(_TEST.search(name))


def in_data_folder(name: str) -> bool:
    """Whether a path in a project lies in a folder of inputs, where a source file is data too."""
    return bool(_DATA_FOLDER.search(name))
