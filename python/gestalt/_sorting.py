"""Sorting, and what is made from it. NaN counts as larger than everything."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from gestalt import _core
from gestalt._math import Selection
from gestalt._types import DType, is_rounded
from gestalt._writing import broadcast_beside

if TYPE_CHECKING:
    from gestalt._tensor import Operand, Tensor

__all__ = [
    "argsort",
    "bincount",
    "bucketize",
    "isin",
    "kthvalue",
    "median",
    "mode",
    "msort",
    "nanmedian",
    "nanquantile",
    "quantile",
    "searchsorted",
    "sort",
    "unique",
    "unique_consecutive",
]


def _beside(tensor: Tensor, value: Any) -> Tensor:
    """A number as a tensor that holds it as a comparison with this tensor would."""
    from gestalt._creation import from_host

    if isinstance(value, _core.TensorBase):
        return cast("Tensor", value)
    is_whole = hasattr(value, "__index__")
    dtype = (
        tensor.dtype if tensor.is_floating_point() else DType.int64 if is_whole else DType.float32
    )
    if is_rounded(value):
        return from_host(value, dtype, broadcast_beside(tensor))
    return _core.full((), value, dtype.value, broadcast_beside(tensor))


def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Selection:
    """The sorted values along `dim`, with their `indices`. Equal ones always keep their order."""
    return Selection(*_core.sort(input, dim, descending))


def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The `indices` of `sort`."""
    return sort(input, dim, descending).indices


def msort(input: Tensor) -> Tensor:
    """The values, sorted along the first dimension."""
    return sort(input, 0).values


def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Selection:
    """The `k`-th smallest values along `dim`, counted from 1, with their `indices`."""
    return Selection(*_core.kthvalue(input, k, dim, keepdim))


def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Selection:
    """The smallest of the most frequent values along `dim`, with its last position in `indices`."""
    return Selection(*_core.mode(input, dim, keepdim))


def _median(input: Tensor, dim: int | None, keepdim: bool, skip_nan: bool) -> Any:
    if dim is None:
        return _core.median_of_all(input, skip_nan)
    return Selection(*_core.median(input, dim, keepdim, skip_nan))


def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of the two. With `dim`, those along it, with `indices`."""
    return _median(input, dim, keepdim, False)


def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """`median` of the elements that are not NaN."""
    return _median(input, dim, keepdim, True)


def _quantile(
    input: Tensor, q: Operand, dim: int | None, keepdim: bool, method: str, skip_nan: bool
) -> Tensor:
    methods = "linear", "lower", "higher", "nearest", "midpoint"
    if method not in methods:
        raise ValueError(f"the interpolation is one of {methods}, not {method!r}")
    if not isinstance(q, _core.TensorBase):
        if not 0 <= q <= 1:
            raise ValueError(f"q must be from 0 to 1, not {q}")
        dtype = DType.float64 if input.dtype == DType.float64 else DType.float32
        q = _core.full((), q, dtype.value, broadcast_beside(input))
    if dim is not None:
        return _core.quantile(input, q, dim, keepdim, methods.index(method), skip_nan)
    found = _core.quantile(input.reshape(-1), q, 0, False, methods.index(method), skip_nan)
    return found.reshape(found.shape + (1,) * input.ndim) if keepdim else found


def quantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The quantiles along `dim`, or of everything. A vector `q` gives the first dimension."""
    return _quantile(input, q, dim, keepdim, interpolation, False)


def nanquantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return _quantile(input, q, dim, keepdim, interpolation, True)


def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each of `input` would go along the last dimension: to the left or right of its equals.

    `sorter` has the positions that sort the sequence, if it is not sorted.
    """
    if side not in (None, "right") and (side != "left" or right):
        raise ValueError(f'side is "left" or "right", and must agree with `right`, not {side!r}')
    ordered = sorted_sequence if sorter is None else sorted_sequence.gather(-1, sorter)
    found = _core.searchsorted(ordered, _beside(ordered, input), right or side == "right")
    return found.int() if out_int32 else found


def bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """`searchsorted` in the vector `boundaries`."""
    if boundaries.ndim != 1:
        raise ValueError(f"the boundaries must be a vector, not {boundaries.shape}")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right)


def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each of `elements` is among `test_elements`, or with `invert` is not."""
    tensor: Any = elements if isinstance(elements, _core.TensorBase) else test_elements
    found = _core.isin(_beside(tensor, elements), _beside(tensor, test_elements))
    return ~found if invert else found


def bincount(
    input: Tensor, weights: Tensor | None = None, minlength: int = 0, *, size: int | None = None
) -> Tensor:
    """How often each number from 0 up occurs, or the sum of its `weights`.

    It waits for the device to learn the length, unless that is given as `size`.
    """
    return _core.bincount(input, weights, minlength, -1 if size is None else size)


def _unique(
    input: Tensor, dim: int | None, consecutive: bool, size: int | None, *wanted: bool
) -> Any:
    slices = input.reshape(-1) if dim is None else input
    values, inverse, counts = _core.unique(
        slices, dim or 0, consecutive, -1 if size is None else size
    )
    others = inverse.reshape(input.shape) if dim is None else inverse, counts
    chosen = [other for other, is_wanted in zip(others, wanted, strict=True) if is_wanted]
    return (values, *chosen) if chosen else values


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
    *,
    size: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always sorted.

    It can also give each element's place among them, and how often each occurs. It waits for the
    device to learn their number, unless `size` is given. That cuts them short, or repeats the last
    with a count of 0.
    """
    return _unique(input, dim, False, size, return_inverse, return_counts)


def unique_consecutive(
    input: Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
    *,
    size: int | None = None,
) -> Any:
    """As `unique`, but it sorts nothing, and merges only equal neighbours."""
    return _unique(input, dim, True, size, return_inverse, return_counts)


class Methods:
    """Those of the functions that a tensor has as methods."""

    sort = sort
    argsort = argsort
    msort = msort
    kthvalue = kthvalue
    mode = mode
    median = median
    nanmedian = nanmedian
    quantile = quantile
    nanquantile = nanquantile
    bincount = bincount
    unique = unique
    unique_consecutive = unique_consecutive
