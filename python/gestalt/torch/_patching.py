"""Taking over the few things that no `__torch_function__` is asked about."""

import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any


def _forward(*arguments: Any, _replacement: Any, **keywords: Any) -> Any:
    return _replacement(*arguments, **keywords)


def redirect(function: Any, replacement: Callable[..., Any]) -> None:
    """Has the function call `replacement`, with its former self before the arguments.

    Its code is replaced, and not its name, since other modules have already imported it.
    """
    inner = inspect.unwrap(function)
    former = types.FunctionType(inner.__code__, inner.__globals__, None, inner.__defaults__)
    former.__kwdefaults__ = inner.__kwdefaults__
    inner.__signature__ = inspect.signature(inner)
    inner.__code__, inner.__defaults__ = _forward.__code__, None
    inner.__kwdefaults__ = {"_replacement": functools.partial(replacement, former)}


class _AnySet(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, set)


class _SortedSet(set[Any], metaclass=_AnySet):
    def __iter__(self) -> Iterator[Any]:
        return iter(sorted(super().__iter__(), key=lambda item: item if type(item) is str else ""))


def sort_sets(function: Any) -> None:
    """Each process has its own order for a set of strings, but the ranks' calls need one order."""
    inner = inspect.unwrap(function)
    if isinstance(inner, types.FunctionType) and "set" in inner.__code__.co_names:
        inner.__globals__.setdefault("set", _SortedSet)
