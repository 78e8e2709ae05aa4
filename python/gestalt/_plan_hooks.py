"""What a plan has modules do around their `forward`: lay out an activation, or recompute."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gestalt._patterns import Names
from gestalt._recompute import recompute
from gestalt._stages import Loan, Member
from gestalt._tensor import Tensor
from gestalt._types import Placement, Sbp
from gestalt.nn import Module


@dataclass
class Site:
    """Gives a layout to the first tensor that a module takes, or that it gives."""

    name: str
    placement: Placement
    sbp: tuple[Sbp, ...]

    def _is_tensor(self, value: Any) -> bool:
        return isinstance(value, Tensor)

    def _applied(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            fits = value.is_global and (value.placement, value.sbp) == (self.placement, self.sbp)
            return value if fits else value.to_global(self.placement, self.sbp)
        for index, item in enumerate(value if isinstance(value, tuple | list) else ()):
            if self._is_tensor(item):
                items = [*value[:index], self._applied(item), *value[index + 1 :]]
                return getattr(value, "_make", type(value))(items)
        raise TypeError(f"the plan lays out {self.name}, which has no tensor")

    def before(self, module: Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        laid = self._applied((*arguments, *keywords.values()))
        return laid[: len(arguments)], dict(zip(keywords, laid[len(arguments) :], strict=True))

    def after(self, module: Module, arguments: tuple[Any, ...], result: Any) -> Any:
        return self._applied(result)


@dataclass
class Recomputation:
    keep_products: bool

    def around(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        return recompute(forward, keep_products=self.keep_products)


class Modules:
    """A model's modules, by name."""

    def __init__(self, modules: dict[str, Any], has_forward: Callable[[Any], bool]) -> None:
        self._all: dict[str, Module] = modules
        self._has_forward = has_forward
        self._names = Names(self._all)

    def __getitem__(self, name: str) -> Module:
        return self._all[name]

    def outermost(self, pattern: str, required: bool = True) -> dict[str, Module]:
        """Those that match and can be called, and lie inside no other that does."""
        found: dict[str, Module] = {}
        for name in self._names.matching(pattern):
            words = name.split(".")
            is_inside = any(".".join(words[:end]) in found for end in range(len(words)))
            if self._has_forward(self._all[name]) and not is_inside:
                found[name] = self._all[name]
        if required and not found:
            raise ValueError(f"{pattern!r} matches no whole name of a module that has a forward")
        return found

    def drop_earlier_plan(self) -> None:
        for module in self._all.values():
            for hook in [h for hooks in (module._own_hooks or {}).values() for h in hooks]:
                owner = getattr(hook.function, "__self__", None)
                if isinstance(owner, Site | Recomputation | Member | Loan):
                    hook.remove()
