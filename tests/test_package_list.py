"""A package that pyproject.toml leaves out works in a checkout, and is missing from the wheel."""

import tomllib

from support import ROOT


def test_every_package_is_listed():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    found = {
        ".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "benchseal").rglob("__init__.py")
    }
    assert found - set(settings["tool"]["setuptools"]["packages"]) == set()
