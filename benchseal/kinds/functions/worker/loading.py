"""Importing a variant's function, so that its own modules win over those imported for the arguments."""

from __future__ import annotations

import functools
import gc
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import types
from collections.abc import Iterator

from .faults import UsageError, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_STANDARD = os.path.dirname(os.__file__) + os.sep
_MOST_OBJECTS = 200_000  # of one call's arguments, that are looked at for their classes
_PLAIN = (int, float, str, bytes)


def _is_installed(path: str) -> bool:
    """Whether a file belongs to an installed package."""
    return "site-packages" in path or "dist-packages" in path


def is_library(path: str) -> bool:
    """Whether a file belongs to an installed package or to the standard library."""
    return _is_installed(path) or path.startswith(_STANDARD)


def attributes(value: object) -> dict[str, Any]:
    """Return an object's own dict, without `getattr`, at which a lazy module or a proxy would do its work."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return found if isinstance(found, dict) else {}


def file_of(module: object) -> str:
    """Return a module's file, or an empty string."""
    return str(attributes(module).get("__file__") or "")


def _top(name: str) -> str:
    """Return the top-level package of a dotted name."""
    return name.partition(".")[0]


def _module(name: str) -> Any:
    """Import a module by its name, or by its file's path."""
    if not name.endswith(".py"):
        return importlib.import_module(name)
    path = os.path.abspath(name)
    folder, stem = os.path.split(path[:-3])
    while stem in sys.modules:
        if file_of(sys.modules[stem]) == path:
            return sys.modules[stem]
        stem += "_"
    spec = importlib.util.spec_from_file_location(stem, path)
    assert spec
    assert spec.loader
    sys.path.append(folder)
    sys.modules[stem] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load(reference: str) -> Any:
    """Import the callable that `module:name` or `path.py:name` names."""
    module, _, name = reference.rpartition(":")
    try:
        found = functools.reduce(getattr, name.split("."), _module(module))
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load {reference}: {describe(error)}") from None
    if not callable(found):
        raise UsageError(f"{reference} is a {type(found).__name__}, which cannot be called")
    return found


def _shadowed(modules: dict[str, Any]) -> dict[str, str]:
    """Return the modules for which an import would now find another file of the user's, with that file."""
    found = {}
    for name, module in modules.items():
        file, parent = file_of(module), modules.get(name.rpartition(".")[0])
        if not file or name == "__main__" or (file.startswith(_STANDARD) and not _is_installed(file)):
            continue
        if attributes(module).get("__name__") != name:
            continue  # another module stands in for it, and counts under its own name
        if "." in name and (file_of(parent) or not hasattr(parent, "__path__")):
            continue  # only a namespace package's parts can lie apart
        spec = importlib.machinery.PathFinder.find_spec(name, parent and list(parent.__path__))
        other = spec and spec.origin
        if other and not is_library(other) and os.path.realpath(other) != os.path.realpath(file):
            found[name] = other
    return found


def _imports(file: str) -> Iterator[str]:
    """Yield the modules that a source file imports."""
    import ast

    try:
        with open(file, "rb") as source:
            tree = ast.parse(source.read())
    except (OSError, SyntaxError):  # it came from an archive, or through a hook
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module or ""
        elif isinstance(node, ast.Call) and "import" in getattr(
            node.func, "attr", getattr(node.func, "id", "")
        ):
            yield from (str(each.value) for each in node.args if isinstance(each, ast.Constant))


def _with_importers(names: set[str], modules: dict[str, Any]) -> set[str]:
    """Return these packages, and those of the user's that import one of them, and so may hold its code."""
    imported: dict[str, set[str]] = {}
    for name, module in modules.items():
        file = file_of(module)
        if file.endswith(".py") and not (is_library(file) or _top(name) in ("__main__", __package__)):
            imported.setdefault(_top(name), set()).update(map(_top, _imports(file)))
    while users := {name for name, others in imported.items() if others & names} - names:
        names = names | users
    return names


def _has_code(owner: Any, module: Any) -> bool:
    """Whether a function or class has code of its module's.

    A dataclass or a named tuple has only if somebody wrote it a method.
    """
    if not isinstance(owner, type) or not file_of(module).endswith(".py"):
        return True
    members = [getattr(each, "fget", None) or getattr(each, "func", each) for each in vars(owner).values()]
    codes = (getattr(getattr(each, "__wrapped__", each), "__code__", None) for each in members)
    return any(code and code.co_filename == file_of(module) for code in codes)


def _carrier(arguments: object, modules: dict[str, Any]) -> Any:
    """Find a class or function of these modules whose code the arguments carry."""
    waiting, seen, owners = [arguments], set[int](), dict[int, object]()
    for each in waiting:
        if id(each) in seen or len(seen) > _MOST_OBJECTS:
            continue
        seen.add(id(each))
        if isinstance(each, (types.FunctionType, types.BuiltinFunctionType)):
            owners[id(each)] = each
        elif isinstance(each, types.ModuleType):
            if any(each is module for module in modules.values()):
                return each
        elif isinstance(each, type):
            owners.update((id(base), base) for base in each.__mro__)
        else:
            waiting += [type(each), *(part for part in gc.get_referents(each) if type(part) not in _PLAIN)]
    for owner in owners.values():
        module = modules.get(getattr(owner, "__module__", ""))
        if module and _has_code(owner, module):
            return owner
    return None


def load_variant(reference: str, maker: Any, arguments: object) -> Any:
    """Import a variant's function.

    The modules beside it win over their namesakes. `arguments` are those of one call, made by `maker`.
    """
    module = reference.rpartition(":")[0]
    if module.endswith(".py"):
        sys.path.insert(0, os.path.dirname(os.path.abspath(module)))
    earlier = dict(sys.modules)
    own = _shadowed(earlier)
    packages = _with_importers(set(map(_top, own)), earlier) if own else set()
    stale = {name: sys.modules.pop(name) for name in earlier if _top(name) in packages}
    function = load(reference)
    for name, file in _shadowed({name: each for name, each in earlier.items() if name not in stale}).items():
        raise UsageError(
            f"{reference} puts {file} on its path, but would run {file_of(earlier[name])}, which was "
            "imported before it, for the arguments. Give the variant that folder as its cwd, or make the "
            f"arguments without {name}"
        )
    # A revision may hold the maker's own file, and have no use for it.
    is_unused = own.keys() == {getattr(maker, "__module__", "")} and own.keys().isdisjoint(sys.modules)
    if stale and not is_unused and (carrier := _carrier(arguments, stale)):
        raise UsageError(
            f"{reference} has its own {', '.join(sorted(own))}, but is given {carrier.__name__} of another "
            "copy among its arguments, so every variant would run that copy's code. Pass plain data, or give "
            "each variant its folder as its cwd, and name the arguments' file as {here}/…"
        )
    return function
