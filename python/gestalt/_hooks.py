"""Hooks on tensors."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from gestalt import _core

if TYPE_CHECKING:
    from gestalt._tensor import Tensor

_on_leaves: dict[int, list[TensorHook]] = {}  # by the id of the Python object


class TensorHook:
    """What `register_hook` gives. As a context, it removes the hook at the end of the block."""

    def __init__(self, tensor: Tensor, hook: Callable[[Tensor], Tensor | None]) -> None:
        def call(gradient: Tensor) -> tuple[Tensor | None]:
            result = hook(gradient)
            if not isinstance(result, _core.TensorBase | None):
                raise TypeError(f"a hook returns a tensor or None, not {type(result).__name__}")
            return (result,)

        self._numbers = [_core.add_hook(tensor, call)]
        self._call, self._leaf = call if tensor.is_leaf else None, id(tensor)
        if tensor.is_leaf:
            if self._leaf not in _on_leaves:
                weakref.finalize(tensor, _on_leaves.pop, self._leaf)
            _on_leaves.setdefault(self._leaf, []).append(self)

    def remove(self) -> None:
        """Removes the hook."""
        while self._numbers:
            _core.remove_hook(self._numbers.pop())
        if self in _on_leaves.get(self._leaf, ()):
            _on_leaves[self._leaf].remove(self)
        self._call = None

    def __enter__(self) -> TensorHook:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def register_hook(input: Tensor, hook: Callable[[Tensor], Tensor | None]) -> TensorHook:
    """Has each backward pass call `hook` with this tensor's gradient, which it may replace.

    For a global tensor, every rank must register the same hooks.
    """
    return TensorHook(input, hook)


def become_leaf(tensor: Tensor, leaf: Tensor) -> None:
    """Makes the Python object stand for another leaf, to which its hooks move too."""
    _core.swap(tensor, leaf)
    if tensor.is_floating_point():
        for hook in _on_leaves.get(id(tensor), ()):
            was_on = tensor.requires_grad
            hook._numbers.append(_core.add_hook(tensor.requires_grad_(), hook._call))
            tensor.requires_grad_(was_on)
