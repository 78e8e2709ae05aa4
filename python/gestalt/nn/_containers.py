"""Modules that are lists or dictionaries of modules or parameters."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

from gestalt._tensor import Tensor
from gestalt.nn._module import Module, Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


class _Container(Module):
    """Its entries are those of its attributes that are of its kind."""

    _kind: ClassVar[type] = Module
    _takes_none: ClassVar[bool] = True
    _vacant: frozenset[str] = frozenset()  # the entries that are None
    _listed: list[str] | None = None  # the entries' names, kept so that indexing needs no search

    def _has(self, name: str) -> bool:
        return isinstance(vars(self).get(name), self._kind) or name in self._vacant

    def _names(self) -> list[str]:
        if self._listed is None:
            self._listed = [name for name in vars(self) if self._has(name)]
        return self._listed

    def __setattr__(self, name: str, value: Any) -> None:
        is_new, was_entry = name not in vars(self), self._has(name)
        super().__setattr__(name, value)
        if self._has(name) != was_entry:
            if is_new and self._listed is not None:
                self._listed.append(name)
            else:
                self._listed = None

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._listed, self._vacant = None, self._vacant - {name}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_listed": None}  # a shallow copy must not share it

    def _entry(self, item: Any) -> Any:
        """What is stored for `item`."""
        if self._kind is Parameter and isinstance(item, Tensor) and not isinstance(item, Parameter):
            return Parameter(item, item.is_floating_point())
        if not isinstance(item, self._kind) and not (item is None and self._takes_none):
            raise TypeError(f"a {self._kind.__name__.lower()} is needed, not {type(item).__name__}")
        return item

    def _put(self, name: str, item: Any) -> None:
        setattr(self, name, self._entry(item))
        if item is None:
            self._listed, self._vacant = None, self._vacant | {name}

    def add_module(self, name: str, module: Module | None) -> None:
        """Makes `module` a child, under `name`."""
        (self._put if self._kind is Module else super().add_module)(name, module)

    def __len__(self) -> int:
        return len(self._names())


class _List(_Container):
    def _replace(self, items: list[Any]) -> None:
        """Numbers the entries afresh."""
        entries = [self._entry(item) for item in items]
        for name in self._names():
            delattr(self, name)
        self.extend(entries)

    def append(self, module: Any) -> Self:
        """Adds an entry at the end."""
        number = len(self)
        while hasattr(self, str(number)):  # a slice of a Sequential keeps its numbers
            number += 1
        self._put(str(number), module)
        return self

    def extend(self, modules: Iterable[Any]) -> Self:
        """Adds several entries at the end."""
        for entry in [self._entry(item) for item in modules]:
            self.append(entry)
        return self

    def insert(self, index: int, module: Any) -> Self:
        """Adds an entry before position `index`, and numbers them all afresh."""
        items = list(self)
        items.insert(index, module)
        self._replace(items)
        return self

    def pop(self, key: int | slice = -1) -> Any:
        """Takes out an entry or a slice, and gives it."""
        taken = self[key]
        del self[key]
        return taken

    def _slice(self, names: list[str]) -> Any:
        made = ModuleList() if self._kind is Module else ParameterList()
        return made.extend(vars(self)[name] for name in names)

    def __getitem__(self, index: int | slice) -> Any:
        found = self._names()[index]
        return self._slice(found) if isinstance(found, list) else vars(self)[found]

    def __setitem__(self, index: int, module: Any) -> None:
        self._put(self._names()[operator.index(index)], module)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._replace(items)

    def __iter__(self) -> Iterator[Any]:
        return iter([vars(self)[name] for name in self._names()])

    def __contains__(self, item: object) -> bool:
        return any(entry is item for entry in self)

    def __iadd__(self, modules: Iterable[Any]) -> Self:
        return self.extend(modules)

    def __add__(self, other: Iterable[Any]) -> Any:
        return self._slice([]).extend([*self, *other])


class ModuleList(_List):
    """A list of modules, whose parameters count as its own."""

    def __init__(self, modules: Iterable[Module | None] | None = None) -> None:
        self.extend(() if modules is None else modules)


class ParameterList(_List):
    """A list of parameters. A plain tensor that is put into it becomes one."""

    _kind = Parameter

    def __init__(self, values: Iterable[Tensor | None] | None = None) -> None:
        self.extend(() if values is None else values)


class Sequential(_List):
    """Modules that are applied one after another. A mapping gives them names."""

    _takes_none = False

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        for given in modules:
            named = given if isinstance(given, Mapping) else {str(len(self)): given}
            for name, module in named.items():
                self.add_module(name, module)

    def _slice(self, names: list[str]) -> Sequential:
        return Sequential({name: vars(self)[name] for name in names})

    def __mul__(self, times: int) -> Sequential:
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        """Passes `input` through each module in turn."""
        for module in self:
            input = module(input)
        return input


class _Dict(_Container):
    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return vars(self)[key]

    def __setitem__(self, key: str, item: Any) -> None:
        if not isinstance(key, str):
            raise TypeError(f"a key must be a string, not {type(key).__name__}")
        if not key or "." in key or (key not in self and hasattr(self, key)):
            raise KeyError(f"{key!r} is empty, has a dot, or already names an attribute")
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._has(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> list[str]:
        """The keys, in the order in which they were added."""
        return list(self._names())

    def values(self) -> list[Any]:
        """The entries, in the order of their keys."""
        return [self[key] for key in self]

    def items(self) -> list[tuple[str, Any]]:
        """Each key with its entry."""
        return [(key, self[key]) for key in self]

    def get(self, key: str, default: Any = None) -> Any:
        """The entry of `key`, or `default` if there is none."""
        return self[key] if key in self else default

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The entry of `key`, which is first set to `default` if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: str) -> Any:
        """Takes out an entry, and gives it."""
        taken = self[key]
        delattr(self, key)
        return taken

    def clear(self) -> None:
        """Takes out every entry."""
        for key in self:
            del self[key]

    def update(self, entries: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        """Adds or replaces the entries of a mapping, or of pairs."""
        for key, item in dict(entries).items():
            self[key] = item


class ModuleDict(_Dict):
    """A dictionary of modules, whose parameters count as its own."""

    def __init__(
        self, modules: Mapping[str, Module | None] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        self.update(modules or {})


class ParameterDict(_Dict):
    """A dictionary of parameters. A plain tensor that is put into it becomes one."""

    _kind = Parameter

    def __init__(
        self, parameters: Mapping[str, Tensor | None] | Iterable[tuple[str, Tensor]] | None = None
    ) -> None:
        self.update(parameters or {})
