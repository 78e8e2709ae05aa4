"""The reductions and scans that take a dtype, or give several results."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from gestalt import _core, _math
from gestalt._math import Selection
from gestalt._types import DType, Ints
from gestalt._writing import update

if TYPE_CHECKING:
    from gestalt._tensor import Tensor

__all__ = [
    "aminmax",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "diff",
    "mean",
    "nanmean",
    "nansum",
    "prod",
    "std_mean",
    "sum",
    "var_mean",
]


class Extremes(NamedTuple):
    """The smallest and the largest values."""

    min: Tensor
    max: Tensor


def _in_dtype(
    op: Callable[..., Tensor], input: Tensor, dtype: DType | None, *rest: object
) -> Tensor:
    return op(input, *rest) if dtype is None else op(input.to(dtype=dtype), *rest).to(dtype=dtype)


def sum(
    input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum over `dim`, or over everything, in `dtype`. By default, integers give int64."""
    return _in_dtype(_core.sum, input, dtype, dim, keepdim)


def mean(
    input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The mean of floats over `dim`, or over everything, after any cast to `dtype`."""
    return _in_dtype(_core.mean, input, dtype, dim, keepdim)


def prod(
    input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The product over `dim`, or over everything, in `dtype`. By default, integers give int64."""
    return _in_dtype(_core.prod, input, dtype, dim, keepdim)


def nansum(
    input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """`sum` of the elements that are not NaN."""
    return _in_dtype(_core.nansum, input, dtype, dim, keepdim)


def nanmean(
    input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """`mean` of the elements that are not NaN."""
    return _in_dtype(_core.nanmean, input, dtype, dim, keepdim)


def cumsum(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running sum along `dim`, in `dtype`. By default, integers and bool give int64."""
    return _in_dtype(_core.cumsum, input, dtype, dim)


def cumprod(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The running product along `dim`, in `dtype`. By default, integers and bool give int64."""
    return _in_dtype(_core.cumprod, input, dtype, dim)


def cumsum_(input: Tensor, dim: int) -> Tensor:
    """As `cumsum`, but writes the result into `input`, and gives that."""
    return update(cumsum, input, dim)


def cumprod_(input: Tensor, dim: int) -> Tensor:
    """As `cumprod`, but writes the result into `input`, and gives that."""
    return update(cumprod, input, dim)


def cummax(input: Tensor, dim: int) -> Selection:
    """The running maximum along `dim`, with the last position so far of each in `indices`."""
    return Selection(*_core.cummax(input, dim))


def cummin(input: Tensor, dim: int) -> Selection:
    """The running minimum along `dim`, with the last position so far of each in `indices`."""
    return Selection(*_core.cummin(input, dim))


def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> Extremes:
    """`amin` and `amax`."""
    return Extremes(_core.min(input, dim, keepdim), _core.max(input, dim, keepdim))


def var_mean(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean`."""
    spread = _math.var(input, dim, unbiased, keepdim, correction=correction)
    return spread, _core.mean(input, None if isinstance(dim, bool) else dim, keepdim)


def std_mean(
    input: Tensor,
    dim: Ints | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean`."""
    spread = _math.std(input, dim, unbiased, keepdim, correction=correction)
    return spread, _core.mean(input, None if isinstance(dim, bool) else dim, keepdim)


def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    """Each element along `dim` less the one before it, `n` times over, with the ends joined on."""
    parts = [part for part in (prepend, input, append) if part is not None]
    return _core.diff(_core.concat(parts, dim) if len(parts) > 1 and n else input, n, dim)


class Methods:
    """Those of the functions that a tensor has as methods."""

    sum = sum
    mean = mean
    prod = prod
    nansum = nansum
    nanmean = nanmean
    cumsum = cumsum
    cumprod = cumprod
    cumsum_ = cumsum_
    cumprod_ = cumprod_
    cummax = cummax
    cummin = cummin
    aminmax = aminmax
    diff = diff
