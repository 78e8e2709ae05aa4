"""The methods and functions that read or write where an index says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

from gestalt import _core
from gestalt._indexing import as_index
from gestalt._shapes import broadcast_shapes
from gestalt._types import DType
from gestalt._writing import as_source, broadcast_beside, has_gradient

if TYPE_CHECKING:
    from gestalt._tensor import Operand, Tensor

__all__ = [
    "argwhere",
    "gather",
    "index_add",
    "index_copy",
    "index_fill",
    "index_put",
    "index_reduce",
    "index_select",
    "nonzero",
    "nonzero_static",
    "put",
    "scatter",
    "scatter_add",
    "scatter_reduce",
    "take",
    "take_along_dim",
]

_COMBINES = {None: 0, "sum": 1, "prod": 2, "amax": 3, "amin": 4, "mean": 5}


def _vector(value: Any) -> Any:
    """These functions take a tensor with no dimensions for one of one element."""
    return value.unsqueeze(0) if getattr(value, "ndim", 1) == 0 else value


def _options(reduce: str | None, include_self: bool, in_place: bool) -> dict[str, Any]:
    if reduce not in _COMBINES:
        raise ValueError(f"reduce is sum, prod, mean, amax or amin, not {reduce!r}")
    return {"combine": _COMBINES[reduce], "exclude_base": not include_self, "in_place": in_place}


def _result(input: Tensor, made: Tensor, in_place: bool) -> Tensor:
    return input if in_place else made if made.shape == input.shape else made.reshape(input.shape)


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """An element for each of `index`: for dimension 1, `out[i, j] = input[i, index[i, j]]`.

    In the other dimensions `index` may be no larger than `input`.
    """
    if not index.numel():  # then any dtype and shape will do
        return take(input, index.long())
    found = _core.gather(_vector(input), dim, _vector(index))
    return found if index.ndim else found.squeeze(0)


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices at the positions `index` along `dim`. `index` has at most one dimension."""
    found = _core.index_select(_vector(input), dim, _vector(index))
    return found if input.ndim else found.reshape(())


def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at these row-major positions, in the shape of `index`."""
    return _core.index(input.flatten(), [index])


def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, after the two are broadcast off `dim`. With no `dim`, both are flattened."""
    if dim is None:
        return take(input, indices.flatten())
    shapes = [list(_vector(tensor).shape) for tensor in (input, indices)]
    for shape in shapes:
        shape[dim] = 1
    sizes = list(broadcast_shapes(*shapes))
    sizes[dim] = -1
    input, places = (_vector(tensor).expand(sizes) for tensor in (input, indices))
    found = gather(input, dim, _core.where(places < 0, places + input.shape[dim], places))
    return found if indices.ndim else found.squeeze(0)


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """The positions of the nonzero elements, as int64 rows, or as a tensor for each dimension.

    It waits for the device to count them. A split input gives evenly split rows.
    """
    return _core.nonzero(_vector(input), -1).unbind(1) if as_tuple else argwhere(input)


def argwhere(input: Tensor) -> Tensor:
    """The same as `nonzero`."""
    return _core.nonzero(input, -1)


def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """`nonzero`, cut or filled up to `size` rows. It reads nothing, so it can be captured."""
    if size < 0:
        raise ValueError(f"nonzero_static: the size cannot be negative, as {size} is")
    found = _core.nonzero(input, size)
    return found if fill_value == -1 else _core.where(found < 0, fill_value, found)


def _scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None,
    reduce: str | None,
    include_self: bool = True,
    in_place: bool = False,
) -> Tensor:
    options = _options(reduce, include_self, in_place)
    if not index.numel() and index.ndim != input.ndim:
        return input if in_place else input.clone()
    made = _core.scatter(_vector(input), dim, _vector(index), _vector(src), **options)
    return _result(input, made, in_place)


def _old_name(reduce: str | None) -> str | None:
    names = {None: None, "add": "sum", "multiply": "prod"}
    if reduce not in names:
        raise ValueError(f"scatter: reduce is add or multiply, not {reduce!r}. Use scatter_reduce")
    return names[reduce]


def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    """`input` with `src` written by index: for dimension 1, `out[i, index[i, j]] = src[i, j]`.

    Where an index repeats, the last value wins. `src`, or `value`, may be a number.
    """
    return _scatter(input, dim, index, value if src is None else src, _old_name(reduce))


def scatter_(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    """As `scatter`, but writes into `input`, and gives that."""
    return _scatter(input, dim, index, value if src is None else src, _old_name(reduce), True, True)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """As `scatter`, but adds the values to `input`."""
    return _scatter(input, dim, index, src, "sum")


def scatter_add_(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """As `scatter_add`, but writes into `input`, and gives that."""
    return _scatter(input, dim, index, src, "sum", in_place=True)


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """As `scatter`, but takes the "sum", "prod", "mean", "amax" or "amin" of an element's values.

    Its old value is one of them, unless `include_self` is false.
    """
    return _scatter(input, dim, index, src, reduce, include_self)


def scatter_reduce_(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """As `scatter_reduce`, but writes into `input`, and gives that."""
    return _scatter(input, dim, index, src, reduce, include_self, True)


def _index_put(
    input: Tensor, indices: Sequence[Any], values: Operand, accumulate: bool, in_place: bool
) -> Tensor:
    given: list[Any] = [item if item is None else as_index(input, item) for item in indices]
    options = _options("sum" if accumulate else None, True, in_place)
    return _result(
        input, _core.index_put(input, given, as_source(input, values), **options), in_place
    )


def index_put(
    input: Tensor, indices: Sequence[Tensor | None], values: Operand, accumulate: bool = False
) -> Tensor:
    """A copy with `values` written at `input[indices]`, or with `accumulate` added there."""
    return _index_put(input, indices, values, accumulate, False)


def index_put_(
    input: Tensor, indices: Sequence[Tensor | None], values: Operand, accumulate: bool = False
) -> Tensor:
    """As `index_put`, but writes into `input`, and gives that."""
    return _index_put(input, indices, values, accumulate, True)


def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with `source` written at these row-major positions, or with `accumulate` added."""
    if index.numel() != source.numel():
        raise IndexError(f"put: {index.numel()} positions do not suit {source.numel()} values")
    flat = index_put(input.flatten(), [index.flatten()], source.flatten(), accumulate)
    return flat.reshape(input.shape)


def put_(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """As `put`, but writes into `input`, and gives that."""
    return input.copy_(put(input, index, source, accumulate))


def _write_slices(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Any,
    reduce: str | None,
    include_self: bool = True,
    in_place: bool = False,
) -> Tensor:
    base, index = _vector(input), _vector(index)
    if index.ndim > 1 or index.dtype == DType.bool:
        raise IndexError(
            f"the index must be a vector of positions, not {index.shape} {index.dtype}"
        )
    before: list[Any] = [None] * range(base.ndim)[dim]
    options = _options(reduce, include_self, in_place)
    return _result(input, _core.index_put(base, [*before, index], source, **options), in_place)


def _slices(input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    wanted = list(input.shape or [1])
    wanted[dim] = index.numel()
    if list(source.shape or [1]) != wanted:
        raise ValueError(f"the source must have the shape {wanted}, not {source.shape}")
    return source if alpha == 1 else source * alpha


def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """A copy with `alpha` times slice i of `source` added to slice `index[i]`, along `dim`."""
    return _write_slices(input, dim, index, _slices(input, dim, index, source, alpha), "sum")


def index_add_(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """As `index_add`, but writes into `input`, and gives that."""
    source = _slices(input, dim, index, source, alpha)
    return _write_slices(input, dim, index, source, "sum", in_place=True)


def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy with slice i of `source` in place of slice `index[i]`, along `dim`."""
    return _write_slices(input, dim, index, _slices(input, dim, index, source), None)


def index_copy_(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """As `index_copy`, but writes into `input`, and gives that."""
    return _write_slices(input, dim, index, _slices(input, dim, index, source), None, in_place=True)


def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """A copy with `value` in the slices `index` along `dim`."""
    if not has_gradient(value):
        return _write_slices(input, dim, index, value, None)
    # A slice that is named twice counts once in the value's gradient.
    shape = [size if d == dim % input.ndim else 1 for d, size in enumerate(input.shape)]
    unset = _core.full(shape, 0, DType.bool.value, broadcast_beside(input))
    return input.masked_fill(index_fill(unset, dim, index, True), value)


def index_fill_(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """As `index_fill`, but writes into `input`, and gives that."""
    if has_gradient(value):
        return input.copy_(index_fill(input, dim, index, value))
    return _write_slices(input, dim, index, value, None, in_place=True)


def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """As `index_add`, but combines the slices as `scatter_reduce` does."""
    return _write_slices(
        input, dim, index, _slices(input, dim, index, source), reduce, include_self
    )


def index_reduce_(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """As `index_reduce`, but writes into `input`, and gives that."""
    source = _slices(input, dim, index, source)
    return _write_slices(input, dim, index, source, reduce, include_self, True)


class Methods:
    """The methods of a tensor that take an index."""

    gather = gather
    index_select = index_select
    take = take
    take_along_dim = take_along_dim
    nonzero = nonzero
    argwhere = argwhere
    nonzero_static = nonzero_static
    scatter = scatter
    scatter_ = scatter_
    scatter_add = scatter_add
    scatter_add_ = scatter_add_
    scatter_reduce = scatter_reduce
    scatter_reduce_ = scatter_reduce_
    index_put = index_put
    index_put_ = index_put_
    put = put
    put_ = put_
    index_add = index_add
    index_add_ = index_add_
    index_copy = index_copy
    index_copy_ = index_copy_
    index_fill = index_fill
    index_fill_ = index_fill_
    index_reduce = index_reduce
    index_reduce_ = index_reduce_
