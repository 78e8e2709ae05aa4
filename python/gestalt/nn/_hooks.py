"""The functions that a module calls around its own work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from gestalt._modes import is_grad_enabled
from gestalt.nn._backward_hooks import BackwardHooks

if TYPE_CHECKING:
    from gestalt.nn._module import Module


@dataclass(eq=False)
class Hook:
    """A registered function. `remove` ends that, and so does leaving it as a `with` block."""

    function: Callable[..., Any]
    _among: list[Hook] = field(repr=False)
    with_kwargs: bool = False
    always_call: bool = False

    def remove(self) -> None:
        """Stops the calls. Doing so twice is harmless."""
        if self in self._among:
            self._among.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class Hooks(dict[str, list[Hook]]):
    """One module's hooks, by the occasion on which they are called."""

    def add(
        self, occasion: str, function: Callable[..., Any], prepend: bool = False, **how: bool
    ) -> Hook:
        if not callable(function):
            raise TypeError(f"a hook must be callable, not {type(function).__name__}")
        among = self.setdefault(occasion, [])
        hook = Hook(function, among, **how)
        among.insert(0 if prepend else len(among), hook)
        return hook

    def on(self, occasion: str) -> list[Hook]:
        """A copy, since a hook may remove itself."""
        return [*self.get(occasion, ())]

    def _for_backward(self, module: Module) -> BackwardHooks | None:
        before = [hook.function for hook in self.on("before backward")]
        after = [hook.function for hook in self.on("after backward")]
        is_wanted = (before or after) and is_grad_enabled()
        return BackwardHooks(module, before, after) if is_wanted else None

    def call(self, module: Module, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """Runs the module's `forward` between its hooks."""
        if outer := self.get("around call"):
            return outer[0].function(partial(self._run, module), arguments, options)
        return self._run(module, arguments, options)

    def _run(self, module: Module, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        result, waiting = None, None

        def after(hook: Hook) -> Any:
            keywords = [options] * hook.with_kwargs
            return hook.function(module, arguments, *keywords, result)

        try:
            for hook in self.on("before forward"):
                given = hook.function(module, arguments, *[options] * hook.with_kwargs)
                if given is not None and hook.with_kwargs:
                    if not (isinstance(given, tuple) and len(given) == 2):
                        raise TypeError("a pre-hook with kwargs must give None or (args, kwargs)")
                    arguments, options = given
                elif given is not None:
                    arguments = given if isinstance(given, tuple) else (given,)
            if backward := self._for_backward(module):
                arguments = backward.watch_inputs(arguments)
            forward = module.forward
            for hook in self.on("around forward"):
                forward = hook.function(forward)
            result = forward(*arguments, **options)
            waiting = self.on("after forward")
            while waiting:
                if (given := after(waiting.pop(0))) is not None:
                    result = given
        except Exception:
            for hook in self.on("after forward") if waiting is None else waiting:
                if hook.always_call:
                    after(hook)
            raise
        return backward.watch_outputs(result) if backward else result
