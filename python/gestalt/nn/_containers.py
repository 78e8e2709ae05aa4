"""Modules that hold a row of others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from gestalt.nn._module import Module


class _Row(Module):
    def add_module(self, name: str, module: Module | None) -> None:
        """Makes `module` a child, under `name`."""
        if not isinstance(module, Module):
            raise TypeError(f"a module is needed, not {type(module).__name__}")
        super().add_module(name, module)

    def append(self, module: Module) -> Self:
        """Adds a module at the end."""
        number = len(self)
        while hasattr(self, str(number)):  # a slice of a Sequential keeps its numbers
            number += 1
        self.add_module(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Adds several modules at the end."""
        for module in modules:
            self.append(module)
        return self

    def __iter__(self) -> Iterator[Module]:
        return (module for _, module in self._children())

    def __len__(self) -> int:
        return len(self._children())

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._children()[index][0], module)


class ModuleList(_Row):
    """A list of modules, whose parameters count as its own."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(modules or ())

    def __getitem__(self, index: int | slice) -> Any:
        return ModuleList(list(self)[index]) if isinstance(index, slice) else list(self)[index]


class Sequential(_Row):
    """Modules that are applied one after another. A mapping gives them names."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        for given in modules:
            named = given if isinstance(given, Mapping) else {str(len(self)): given}
            for name, module in named.items():
                self.add_module(name, module)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(self._children()[index]))
        return list(self)[index]

    def forward(self, input: Any) -> Any:
        """Passes `input` through each module in turn."""
        for module in self:
            input = module(input)
        return input
