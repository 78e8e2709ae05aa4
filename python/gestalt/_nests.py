"""Tensors inside lists, tuples and dictionaries."""

import copy
from collections.abc import Callable
from typing import Any

from gestalt._tensor import Tensor


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """A nest of the same form, with `function` applied to all that is not itself a nest."""
    if isinstance(nest, dict):
        made = copy.copy(nest)
        for key, item in nest.items():
            made[key] = map_leaves(function, item)
        return made
    if isinstance(nest, list | tuple):
        items = [map_leaves(function, item) for item in nest]
        return getattr(nest, "_make", type(nest))(items)
    return function(nest)


def map_tensors(function: Callable[[Tensor], Any], nest: Any) -> Any:
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, nest)


def tensors_in(nest: Any) -> list[Tensor]:
    if isinstance(nest, dict | list | tuple):
        items = nest.values() if isinstance(nest, dict) else nest
        return [tensor for item in items for tensor in tensors_in(item)]
    return [nest] if isinstance(nest, Tensor) else []


def with_tensors(nest: Any, tensors: list[Tensor]) -> Any:
    """The nest, with these in place of those that `tensors_in` gives."""
    left = iter(tensors)
    return map_tensors(lambda _: next(left), nest)
