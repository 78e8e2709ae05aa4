"""PyTorch's dictionaries of a module's members, which many models read or edit directly."""

from collections.abc import Callable, Iterator, MutableMapping
from typing import Any


class Members(MutableMapping[str, Any]):
    """Those of a module's attributes that pass a test. An edit here is an edit of the module."""

    def __init__(
        self, module: Any, counts: Callable[[str, Any], bool], add: Callable[[str, Any], None]
    ) -> None:
        self._module, self._counts, self._add = module, counts, add

    def __getitem__(self, name: str) -> Any:
        item = vars(self._module)[name]
        if not self._counts(name, item):
            raise KeyError(name)
        return item

    def __setitem__(self, name: str, item: Any) -> None:
        self._add(name, item)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self._module, name)

    def __iter__(self) -> Iterator[str]:
        return iter([name for name in vars(self._module) if name in self])

    def __len__(self) -> int:
        return sum(1 for _ in self)


class members:
    """Unlike a property, it gives way to an attribute that a module sets under the same name."""

    def __init__(self, make: Callable[[Any], Members]) -> None:
        self._make = make

    def __get__(self, module: Any, owner: type) -> Any:
        return self if module is None else self._make(module)
