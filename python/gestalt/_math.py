"""The arithmetic whose arguments need more handling than a generated function gives them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, cast

from gestalt import _core
from gestalt._shapes import broadcast_shapes
from gestalt._types import DType, Ints, is_rounded
from gestalt._writing import as_source, has_gradient, update

if TYPE_CHECKING:
    from gestalt._tensor import Operand, Tensor


class Selection(NamedTuple):
    """The elements that were picked, and their positions."""

    values: Tensor
    indices: Tensor


def _extreme(input: Tensor, where: Tensor, dim: int, keepdim: bool) -> Selection:
    found = input.gather(dim, where) if input.ndim else input.clone()
    return Selection(*(t if keepdim else t.squeeze(dim) for t in (found, where)))


def max(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The largest element. With `dim`, the largest along it, with their `indices`.

    With a tensor in place of `dim`, it is `maximum`.
    """
    if isinstance(dim, _core.TensorBase):
        return _core.maximum(input, dim)
    if dim is None:
        return _core.max(input, (), keepdim)
    return _extreme(input, _core.argmax(input, (dim,), True), dim, keepdim)


def min(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The smallest element. With `dim`, the smallest along it, with their `indices`.

    With a tensor in place of `dim`, it is `minimum`.
    """
    if isinstance(dim, _core.TensorBase):
        return _core.minimum(input, dim)
    if dim is None:
        return _core.min(input, (), keepdim)
    return _extreme(input, _core.argmin(input, (dim,), True), dim, keepdim)


def as_tensor(input: Operand, other: Operand) -> Operand:
    """Two numbers give a tensor, as in PyTorch."""
    from gestalt._creation import tensor

    is_tensor = isinstance(input, _core.TensorBase) or isinstance(other, _core.TensorBase)
    return input if is_tensor else tensor(input)


def _times(other: Operand, alpha: Operand) -> Operand:
    return other if not isinstance(alpha, _core.TensorBase) and alpha == 1 else other * alpha


def add(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """`input + alpha * other`."""
    return cast("Tensor", as_tensor(input, other) + _times(other, alpha))


def sub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """`input - alpha * other`."""
    return cast("Tensor", as_tensor(input, other) - _times(other, alpha))


def mul(input: Operand, other: Operand) -> Tensor:
    """`input * other`."""
    return cast("Tensor", as_tensor(input, other) * other)


def pow(input: Operand, other: Operand) -> Tensor:
    """`input` to the power `other`."""
    return cast("Tensor", as_tensor(input, other) ** other)


def square(input: Tensor) -> Tensor:
    """`input * input`. A bool tensor gives int64."""
    return input.long() if input.dtype == DType.bool else input * input


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`input` with `value` where the bool `mask` is true. The two broadcast.

    `value` is a number, or a tensor of one element.
    """
    if getattr(mask, "shape", input.shape) != input.shape:
        shape = broadcast_shapes(input.shape, mask.shape)
        input = input if shape == input.shape else input.expand(shape)
    if has_gradient(value):
        value = as_source(input, value).reshape(()).to(input.dtype)
    elif not (is_rounded(value) and input.dtype == DType.int64):
        return _core.masked_fill(input, mask, value)  # type: ignore[arg-type]
    return _core.where(mask.expand(input.shape), value, input)


def var(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance over `dim`, or over everything. `var(unbiased)` is accepted too.

    It divides by the count less `correction`, which is 1 if `unbiased` and otherwise 0.
    """
    if isinstance(dim, bool):
        return var(input, None, dim, keepdim)
    return _core.var(input, dim, unbiased if correction is None else correction, keepdim)


def std(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`, with the same arguments."""
    if isinstance(dim, bool):
        return std(input, None, dim, keepdim)
    return _core.std(input, dim, unbiased if correction is None else correction, keepdim)


def norm(
    input: Tensor,
    p: float | str | None = 2,
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The vector norm of order `p` over `dim`, or over everything, after any cast to `dtype`."""
    if isinstance(p, str) and p != "fro":
        raise TypeError(f'norm: the order is a number or "fro", not {p!r}')
    return _core.norm(
        input.to(dtype=dtype), 2 if p is None or isinstance(p, str) else p, dim, keepdim
    )


def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """`exp(input)` over its sum along `dim`, after a cast to `dtype` if that is given."""
    return _core.softmax(input.to(dtype=dtype), dim)


def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`, computed without underflow."""
    return _core.log_softmax(input.to(dtype=dtype), dim)


def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Selection:
    """The `k` largest or smallest values along `dim`, with their `indices`.

    They always come best first, with ties in order of position.
    """
    if not input.ndim and k == 1:
        return Selection(*_core.sort(input, dim, largest))
    return Selection(*_core.topk(input, k, dim, largest))


def add_(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    """As `add`, but writes the result into `input`, and gives that."""
    return update(add, input, other, alpha=alpha)


def sub_(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    """As `sub`, but writes the result into `input`, and gives that."""
    return update(sub, input, other, alpha=alpha)


def mul_(input: Tensor, other: Operand) -> Tensor:
    """As `mul`, but writes the result into `input`, and gives that."""
    return update(mul, input, other)


def pow_(input: Tensor, other: Operand) -> Tensor:
    """As `pow`, but writes the result into `input`, and gives that."""
    return update(pow, input, other)


def square_(input: Tensor) -> Tensor:
    """As `square`, but writes the result into `input`, and gives that."""
    return update(square, input)


def masked_fill_(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """As `masked_fill`, but writes the result into `input`, and gives that."""
    return update(masked_fill, input, mask, value)
