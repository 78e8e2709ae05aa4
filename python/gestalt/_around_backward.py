"""What `nn.Graph` and DistributedDataParallel add to the backward passes that a program starts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gestalt._tensor import Tensor

_adjustments: list[tuple[Callable[[Tensor], Tensor], bool]] = []
_afterwards: dict[Callable[[], None], int] = {}
_is_under_way = False


@contextmanager
def adjusted(scale: Callable[[Tensor], Tensor], more_follow: bool) -> Iterator[None]:
    """Inside the block, a pass starts from `scale(root)`, and may be made not the final one."""
    _adjustments.append((scale, more_follow))
    try:
        yield
    finally:
        _adjustments.pop()


def call_afterwards(function: Callable[[], None], turn: int) -> None:
    """For a hook: calls `function` once, in its turn, when the pass is over, if that is final."""
    _afterwards[function] = turn


@contextmanager
def one_pass(roots: list[Tensor], more_follow: bool = False) -> Iterator[tuple[list[Tensor], bool]]:
    """Surrounds a pass, which is to use the two arguments as this gives them back.

    One that a hook or a Function starts is part of the outer pass, whose gradients it is given.
    """
    global _is_under_way
    if _is_under_way:
        yield roots, more_follow
        return
    for scale, is_partial in _adjustments[-1:]:
        roots, more_follow = [*map(scale, roots)], more_follow or is_partial
    _afterwards.clear()
    _is_under_way = True
    try:
        yield roots, more_follow
    finally:
        _is_under_way = False
    for function in () if more_follow else sorted(_afterwards, key=_afterwards.__getitem__):
        function()
