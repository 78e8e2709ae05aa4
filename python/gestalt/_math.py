"""Arithmetic, and the forms that make a method of a C function."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from gestalt import _core
from gestalt._types import DType, Ints, ints, is_rounded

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


def bitwise(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def checked(*operands: Any) -> Tensor:
        for operand in operands:
            kind = getattr(operand, "dtype", type(operand))
            if kind not in (DType.bool, bool):
                raise TypeError(f"&, |, ^ and ~ take bool tensors, not {kind}")
        return op(*operands)

    return checked


def extreme(
    values: Callable[..., Tensor], indices: Callable[..., Tensor], pairwise: Callable[..., Tensor]
) -> Callable[..., Any]:
    def extreme(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
        if isinstance(dim, _core.TensorBase):
            return pairwise(input, dim)
        if dim is None:
            return values(input, (), keepdim)
        where = indices(input, (dim,), True)
        found = input.gather(dim, where) if input.ndim else input.clone()
        return Selection(*(t if keepdim else t.squeeze(dim) for t in (found, where)))

    return extreme


def add(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    return input + (other if alpha == 1 else other * alpha)


def sub(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    return input - (other if alpha == 1 else other * alpha)


def square(input: Tensor) -> Tensor:
    return input * input


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    return _core.clamp(input, min, max)


def masked_fill(input: Tensor, mask: Tensor, value: float) -> Tensor:
    if is_rounded(value) and input.dtype == DType.int64:
        return _core.where(mask.expand(input.shape), value, input)
    return _core.masked_fill(input, mask, value)


def var(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """Also `var(unbiased)`."""
    if isinstance(dim, bool):
        return var(input, None, dim, keepdim)
    return _core.var(input, ints([dim]), unbiased if correction is None else correction, keepdim)


def std(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return var(input, dim, unbiased, keepdim, correction=correction).sqrt()


def norm(
    input: Tensor, p: float | str | None = 2, dim: Ints | None = None, keepdim: bool = False
) -> Tensor:
    return _core.norm(input, 2 if p in ("fro", None) else p, ints([dim]), keepdim)


def softmax(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    return _core.softmax(input.to(dtype=dtype), dim)


def log_softmax(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    return _core.log_softmax(input.to(dtype=dtype), dim)


def cumsum(input: Tensor, dim: int) -> Tensor:
    return _core.cumsum(input, dim)


def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Selection:
    """The result is always sorted."""
    return Selection(*_core.topk(input, k, dim, largest))
