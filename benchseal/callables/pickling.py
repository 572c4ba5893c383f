"""Writing callables to files, from which each variant's worker loads them and which the run freezes."""

import filecmp
import functools
import hashlib
import inspect
import os
import pickle
import site
import sys
import tempfile
import textwrap
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cloudpickle

from benchseal.callables import compiled
from benchseal.errors import InputError
from benchseal.files import from_cwd
from benchseal.folders import make_private

Function = Callable[..., Any]
VARIANT = "BENCHSEAL_CALLABLE"  # the variable that tells a worker which pickle is its own
LOADER = "_callables.py"
_FOLDER = ".benchseal-callables"  # outside the store, none of whose files is ever an input
_CACHED: Any = type(functools.cache(len))
_LOADER = '''"""Loads the callables given to benchseal.compare, with their program's path and settings."""

import os
import pickle
import sys

if sys.version_info[:2] != {version!r}:
    raise ImportError("these functions were pickled by Python %d.%d, and need that version" % {version!r})
_here = os.path.dirname(os.path.abspath(__file__))
_libraries = [each for each in sys.path if each not in (_here, os.getcwd())]
sys.path[:] = [*map(os.path.abspath, {before!r}), *_libraries, *map(os.path.abspath, {after!r})]
{settings}
with open(os.path.join(_here, os.environ[{variable!r}] + ".pickle"), "rb") as _file:
    globals().update(pickle.load(_file))

{sources}'''


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also pickles compiled code, and the main program's cached functions, which `pickle` would only name."""

    def reducer_override(self, value: Any) -> Any:
        """Return how to rebuild a function or a class that a worker cannot import."""
        if isinstance(value, _CACHED) and (value.__module__ == "__main__" or "<" in value.__qualname__):
            return functools.lru_cache(**value.cache_parameters()), (value.__wrapped__,)
        if isinstance(value, types.CodeType) and os.path.isfile(value.co_filename):  # for tracebacks
            build, parts = self.dispatch_table[types.CodeType](value)
            file = portable(Path(value.co_filename))
            return build, tuple(file if each == "<dynamic-code>" else each for each in parts)
        return compiled.reduce(value) or super().reducer_override(value)


def _search_path() -> tuple[list[str], list[str]]:
    """Return the folders that this program searches for modules before Python's own, and those after."""
    standard = os.path.dirname(os.__file__)
    installed = (standard, site.getusersitepackages(), *site.getsitepackages())
    before, after = list[str](), list[str]()
    found = before
    for entry in (Path(each).absolute() for each in sys.path):
        if str(entry) == standard:
            found = after
        elif (
            entry.exists()
            and not any(entry == Path(each) for each in installed)
            and entry.parent != Path(standard)
        ):
            found.append(portable(entry))
    return before, after


def portable(path: Path) -> str:
    """Write a path from the current folder if it lies inside, so that the run can be reproduced elsewhere."""
    return from_cwd(path).as_posix()


def _settings() -> Iterator[str]:
    """Yield a statement for each setting of PyTorch or JAX that this program has changed."""
    if torch := sys.modules.get("torch"):
        if torch.is_inference_mode_enabled():
            yield "import torch; _mode = torch.inference_mode(); _mode.__enter__()"
        elif not torch.is_grad_enabled():
            yield "import torch; torch.set_grad_enabled(False)"
        if (dtype := torch.get_default_dtype()) != torch.float32:
            yield f"import torch; torch.set_default_dtype({dtype})"
        if (device := str(torch.get_default_device())) != "cpu":
            yield f"import torch; torch.set_default_device({device!r})"
        if (precision := torch.get_float32_matmul_precision()) != "highest":
            yield f"import torch; torch.set_float32_matmul_precision({precision!r})"
        if torch.backends.cudnn.benchmark:
            yield "import torch; torch.backends.cudnn.benchmark = True"
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            yield f"import torch; torch.autocast({device!r}, {torch.get_autocast_dtype(device)}).__enter__()"
    if (jax := sys.modules.get("jax")) and jax.config.jax_enable_x64:
        yield "import jax; jax.config.update('jax_enable_x64', True)"


def _source(name: str, function: Function) -> str:
    """Return a callable's source as a comment, since nobody can read its pickle."""
    try:
        text = textwrap.dedent(inspect.getsource(function if inspect.isroutine(function) else type(function)))
    except (OSError, TypeError):
        text = "(its source is not available)"
    return "".join(f"# {line}".rstrip() + "\n" for line in f"{name}:\n{text}".splitlines()) + "\n"


def _dump(path: Path, name: str, callables: Mapping[str, Function]) -> None:
    """Pickle one variant's callables together, so that they go on sharing their objects."""
    with path.open("wb") as file:
        try:
            _Pickler(file).dump(dict(callables))
        except (pickle.PicklingError, TypeError, AttributeError, RuntimeError, ValueError) as error:
            raise InputError(
                f"{name} cannot be copied to the process that times it: {error}. Make that object inside a "
                "function under @functools.cache, whose first call is not timed."
            ) from error


def save(variants: Mapping[str, Function], shared: Mapping[str, Function]) -> Path:
    """Write a pickle for each variant, and the module that loads them. Returns their folder.

    The folder is named by its content, so the same callables are the same inputs in a later run.
    """
    before, after = _search_path()
    loader = _LOADER.format(
        version=sys.version_info[:2],
        before=before,
        after=after,
        settings="\n".join(_settings()),
        variable=VARIANT,
        sources="".join(_source(*each) for each in (*variants.items(), *shared.items())),
    )
    try:
        make_private(home := Path.cwd() / _FOLDER)
        (home / ".gitignore").write_text("*\n")
    except OSError as error:
        raise InputError(
            f"Cannot keep the functions here: {error}. Work in a folder that you can write."
        ) from None
    with tempfile.TemporaryDirectory(dir=home) as draft:
        Path(draft, LOADER).write_text(loader, encoding="utf-8")
        for place, (name, function) in enumerate(variants.items()):
            _dump(Path(draft, f"{place}.pickle"), name, {"function": function, **shared})
        files, digest = sorted(Path(draft).iterdir()), hashlib.sha256()
        for each in files:
            with each.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        (folder := home / digest.hexdigest()[:16]).mkdir(exist_ok=True)
        for each in files:  # a run in progress would notice a file that was written again
            if not ((kept := folder / each.name).exists() and filecmp.cmp(each, kept, shallow=False)):
                each.replace(kept)
    return folder
