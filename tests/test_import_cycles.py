"""No module of benchseal imports itself by way of others, even from inside a function."""

import ast
import graphlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def modules():
    """Map each module's name to its file. flows/, tasks/ and deployments/ are packages of benchseal."""
    found = {}
    for top in ("benchseal", "flows", "tasks", "deployments"):
        for path in (ROOT / top).rglob("*.py"):
            parts = path.relative_to(ROOT).with_suffix("").parts
            name = ".".join(parts if top == "benchseal" else ("benchseal", *parts))
            found[name.removesuffix(".__init__")] = path
    return found


def imported_names(node, package):
    """Yield the dotted names that are imported at run time, so not those for the type checker alone."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        start = [package.rsplit(".", node.level - 1)[0]] if node.level else []
        yield from (".".join(filter(None, [*start, node.module, alias.name])) for alias in node.names)
    for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if for_types else ast.iter_child_nodes(node):
        yield from imported_names(child, package)


def import_graph(files):
    graph = {}
    for name, path in files.items():
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        names = imported_names(ast.parse(path.read_bytes()), package)
        graph[name] = {each if each in files else each.rpartition(".")[0] for each in names} & files.keys()
    return graph


def test_no_module_imports_itself_by_way_of_others():
    graph = import_graph(modules())
    assert "benchseal.runner.attempts" in graph["benchseal.runner.driver"]
    graphlib.TopologicalSorter(graph).prepare()  # its error names the modules of a cycle


def test_a_cycle_through_a_function_and_a_relative_import_is_found(tmp_path):
    (tmp_path / "a.py").write_text("from p import b")
    (tmp_path / "b.py").write_text("def f():\n    from .a import name")
    graph = import_graph({"p.a": tmp_path / "a.py", "p.b": tmp_path / "b.py"})
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(graph).prepare()
