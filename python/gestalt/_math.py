"""Arithmetic, and the forms that make a method of a C function."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from gestalt import _core
from gestalt._modes import is_grad_enabled
from gestalt._types import DType, Ints, ints

if TYPE_CHECKING:
    from gestalt._tensor import Operand, Tensor


class Selection(NamedTuple):
    values: Tensor
    indices: Tensor


def unary(op: Callable[..., Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda input: op(input)


def binary(op: Callable[..., Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    return lambda input, other: op(input, other)


def reduction(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda input, dim=None, keepdim=False: op(input, ints([dim]), keepdim)


def cast(dtype: DType) -> Callable[[Tensor], Tensor]:
    return lambda input: input.to(dtype)


def in_place(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def update(input: Tensor, *others: Any, **options: Any) -> Tensor:
        # The tape may save the operand, which the write would then spoil.
        taped = is_grad_enabled() and any(getattr(t, "requires_grad", 0) for t in (input, *others))
        source = input.clone() if taped else input
        result = op(source, *(source if t is input else t for t in others), **options)
        if result.shape != input.shape or (
            result.dtype.is_floating_point and not input.dtype.is_floating_point
        ):
            raise ValueError(
                f"a result of {result.shape} {result.dtype} does not fit in place of "
                f"{input.shape} {input.dtype}"
            )
        return input.copy_(result)

    return update


def extreme(
    values: Callable[..., Tensor], indices: Callable[..., Tensor], pairwise: Callable[..., Tensor]
) -> Callable[..., Any]:
    def extreme(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
        if isinstance(dim, _core.TensorBase):
            return pairwise(input, dim)
        if dim is None:
            return values(input, (), keepdim)
        where = indices(input, (dim,), True)
        found = input.gather(dim, where)
        return Selection(*(t if keepdim else t.squeeze(dim) for t in (found, where)))

    return extreme


def add(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    return _core.add(input, other if alpha == 1 else other * alpha)


def sub(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    return _core.sub(input, other if alpha == 1 else other * alpha)


def square(input: Tensor) -> Tensor:
    return input * input


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    return _core.clamp(input, min, max)


def masked_fill(input: Tensor, mask: Tensor, value: float) -> Tensor:
    return _core.masked_fill(input, mask, value)


def var(
    input: Tensor, dim: Ints | None = None, unbiased: bool = True, keepdim: bool = False
) -> Tensor:
    return _core.var(input, ints([dim]), unbiased, keepdim)


def std(
    input: Tensor, dim: Ints | None = None, unbiased: bool = True, keepdim: bool = False
) -> Tensor:
    return input.var(dim, unbiased, keepdim).sqrt()


def norm(input: Tensor, p: float = 2, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    return _core.norm(input, p, ints([dim]), keepdim)


def softmax(input: Tensor, dim: int) -> Tensor:
    return _core.softmax(input, dim)


def log_softmax(input: Tensor, dim: int) -> Tensor:
    return _core.log_softmax(input, dim)


def cumsum(input: Tensor, dim: int) -> Tensor:
    return _core.cumsum(input, dim)


def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Selection:
    """The result is always sorted."""
    return Selection(*_core.topk(input, k, dim, largest))
