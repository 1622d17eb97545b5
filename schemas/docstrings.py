"""Describes a model's fields by the strings that follow them.

Pydantic's `use_attribute_docstrings` finds and parses the source anew for each class, which slows the start.
"""

import ast
import linecache
import sys
from functools import lru_cache
from inspect import cleandoc
from itertools import pairwise

from pydantic import BaseModel


def describe_fields(model: type[BaseModel]) -> None:
    """For a model at the top of its module, whose schema has not been built yet."""
    file = getattr(sys.modules.get(model.__module__), "__file__", None) or ""
    for pair in pairwise(_class_bodies(file).get(model.__qualname__, ())):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                if (field := model.model_fields.get(name)) and field.description is None:
                    field.description = cleandoc(text)


@lru_cache(maxsize=1)
def _class_bodies(file: str) -> dict[str, list[ast.stmt]]:
    module = ast.parse("".join(linecache.getlines(file)))
    return {node.name: node.body for node in module.body if isinstance(node, ast.ClassDef)}
