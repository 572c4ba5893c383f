"""Reading the descriptions of a model's fields: the docstring under each field.

They are read from the source, and not by pydantic, so that they cost benchseal nothing when it starts.
"""

import ast
import inspect
import itertools
import sys
import typing
from collections.abc import Iterator
from functools import cache

from pydantic import BaseModel


@cache
def _of_module(name: str) -> dict[tuple[str, str], str]:
    """Return the docstrings of a module's fields, by class and field."""
    classes = (each for each in ast.parse(inspect.getsource(sys.modules[name])).body)
    found = {}
    for owner in (each for each in classes if isinstance(each, ast.ClassDef)):
        for pair in itertools.pairwise(owner.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[owner.name, field] = text
    return found


def of_field(model: type[BaseModel], field: str) -> str | None:
    """Return the docstring of a field, from the nearest class that has one for it."""
    owners = (each for each in model.__mro__ if each.__module__.startswith("benchseal."))
    return next(
        filter(None, (_of_module(each.__module__).get((each.__name__, field)) for each in owners)), None
    )


def models_in(annotation: object) -> Iterator[type[BaseModel]]:
    """Yield the models that a type names, such as `Claim` for `list[Claim]`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for each in typing.get_args(annotation):
        yield from models_in(each)
