"""The methods and functions that reorder, repeat, cut and join tensors."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gestalt import _core
from gestalt._shapes import broadcast_shapes
from gestalt._types import Ints, Size, ints
from gestalt._writing import broadcast_beside

if TYPE_CHECKING:
    from gestalt._tensor import Operand, Tensor

__all__ = [
    "adjoint",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "broadcast_shapes",
    "broadcast_tensors",
    "broadcast_to",
    "cartesian_prod",
    "cat",
    "column_stack",
    "concat",
    "concatenate",
    "diag",
    "diagflat",
    "diagonal_scatter",
    "dsplit",
    "dstack",
    "flip",
    "fliplr",
    "flipud",
    "hsplit",
    "hstack",
    "meshgrid",
    "moveaxis",
    "movedim",
    "ravel",
    "repeat_interleave",
    "roll",
    "rot90",
    "select",
    "select_scatter",
    "slice_scatter",
    "split_with_sizes",
    "swapaxes",
    "swapdims",
    "tensor_split",
    "tile",
    "unflatten",
    "vsplit",
    "vstack",
]


def _tensors(given: Sequence[Any]) -> Sequence[Tensor]:
    """Takes both f(a, b) and f([a, b])."""
    return given[0] if len(given) == 1 and isinstance(given[0], Sequence) else given


def _dim(input: Tensor, dim: int) -> int:
    if not -(input.ndim or 1) <= dim < (input.ndim or 1):
        raise IndexError(f"dimension {dim} is out of range for {input.shape}")
    return dim % (input.ndim or 1)


# Views.


def view_as(input: Tensor, other: Tensor) -> Tensor:
    """A view with the shape of `other`."""
    return input.reshape(other.shape)


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """The same as `view_as`."""
    return input.reshape(other.shape)


def ravel(input: Tensor) -> Tensor:
    """A view with one dimension."""
    return input.flatten()


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """A view with `dim` divided into these sizes, of which one may be -1."""
    dim, shape, sizes = _dim(input, dim), input.shape, list(sizes)
    if -1 in sizes and 0 not in sizes:  # the other dimensions may be empty
        sizes[sizes.index(-1)] = shape[dim] // -Size(sizes).numel()
    if Size(sizes).numel() != shape[dim]:
        raise ValueError(f"unflatten: the sizes do not multiply to {shape[dim]}")
    return input.reshape(*shape[:dim], *sizes, *shape[dim + 1 :])


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """A view of one position along `dim`, without that dimension."""
    return input[(*[slice(None)] * _dim(input, dim), operator.index(index))]


def movedim(input: Tensor, source: Ints, destination: Ints) -> Tensor:
    """A view with the dimensions `source` at `destination`, and the others in their order."""
    old, new = ([_dim(input, dim) for dim in ints([dims])] for dims in (source, destination))
    if not len(set(old)) == len(set(new)) == len(old) == len(new):
        raise ValueError(f"movedim: {source} and {destination} must pair off, with no repeats")
    order = [dim for dim in range(input.ndim) if dim not in old]
    for place, dim in sorted(zip(new, old, strict=True)):
        order.insert(place, dim)
    return input.permute(order[: input.ndim])


def moveaxis(input: Tensor, source: Ints, destination: Ints) -> Tensor:
    """The same as `movedim`."""
    return movedim(input, source, destination)


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """The same as `transpose`."""
    return input.transpose(axis0, axis1)


def swapdims(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """The same as `transpose`."""
    return input.transpose(dim0, dim1)


def adjoint(input: Tensor) -> Tensor:
    """A view with the last two dimensions exchanged."""
    return input.transpose(-2, -1) if input.ndim else input.T


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """The same as `expand`."""
    return input.expand(size)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, broadcast to one shape."""
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    return tuple(tensor.expand(shape) for tensor in tensors)


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of the windows along `dimension`, with their elements as a new last dimension."""
    if input.ndim:
        return _core.unfold(input, dimension, size, step)
    return _core.unfold(input.unsqueeze(0), dimension, size, step)[0]


def _at_least(tensor: Tensor, ndim: int) -> Tensor:
    while tensor.ndim < ndim:
        tensor = tensor.unsqueeze(0 if tensor.ndim < 2 else 2)
    return tensor


def _each_at_least(given: Sequence[Any], ndim: int) -> Any:
    made = tuple(_at_least(tensor, ndim) for tensor in _tensors(given))
    return made[0] if len(given) == 1 and not isinstance(given[0], Sequence) else made


def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with one dimension at least. Several give a tuple."""
    return _each_at_least(tensors, 1)


def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with two dimensions at least. A vector becomes a row."""
    return _each_at_least(tensors, 2)


def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with three dimensions at least. A matrix gets a last one."""
    return _each_at_least(tensors, 3)


def meshgrid(
    *tensors: Tensor | Sequence[Tensor], indexing: str | None = None
) -> tuple[Tensor, ...]:
    """Views of the vectors, each along its own dimension of one grid.

    With the `indexing` "xy", the first two dimensions are exchanged.
    """
    vectors = _tensors(tensors)
    if indexing not in (None, "ij", "xy") or any(vector.ndim > 1 for vector in vectors):
        raise ValueError('meshgrid takes vectors, and an indexing of "ij" or "xy"')
    dims = list(range(len(vectors)))
    dims[:2] = dims[1::-1] if indexing == "xy" else dims[:2]
    lines = [
        vector.reshape([vector.numel() if d == dim else 1 for d in range(len(dims))])
        for vector, dim in zip(vectors, dims, strict=True)
    ]
    return broadcast_tensors(*lines)


# Cutting and joining.


def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """The same as `split` with a list."""
    return input.split(list(split_sizes), dim)


def tensor_split(
    input: Tensor, indices_or_sections: Ints | Tensor, dim: int = 0
) -> tuple[Tensor, ...]:
    """Views of this many nearly equal pieces along `dim`, or of those between these positions."""
    cuts: Any = indices_or_sections
    cuts = cuts.tolist() if isinstance(cuts, _core.TensorBase) else cuts  # type: ignore[attr-defined]
    if not isinstance(cuts, Sequence):
        if cuts < 1:
            raise ValueError(f"tensor_split: there must be at least 1 section, not {cuts}")
        size, longer = divmod(input.shape[dim], cuts)
        cuts = [i * size + min(i, longer) for i in range(1, cuts)]
    bounds = zip([0, *cuts], [*cuts, input.shape[dim]], strict=True)
    return tuple(_core.slice(input, dim, start, end, 1) for start, end in bounds)


def _split_evenly(input: Tensor, cuts: Ints, dim: int) -> tuple[Tensor, ...]:
    if isinstance(cuts, int) and cuts > 0 and input.shape[dim] % cuts:
        raise ValueError(f"{cuts} sections do not divide dimension {dim} of {input.shape}")
    return tensor_split(input, cuts, dim)


def hsplit(input: Tensor, indices_or_sections: Ints) -> tuple[Tensor, ...]:
    """`tensor_split` of the columns, or of a vector. A number of sections must divide them."""
    return _split_evenly(input, indices_or_sections, int(input.ndim > 1))


def vsplit(input: Tensor, indices_or_sections: Ints) -> tuple[Tensor, ...]:
    """`tensor_split` of dimension 0. A number of sections must divide it."""
    return _split_evenly(input, indices_or_sections, 0)


def dsplit(input: Tensor, indices_or_sections: Ints) -> tuple[Tensor, ...]:
    """`tensor_split` of dimension 2. A number of sections must divide it."""
    return _split_evenly(input, indices_or_sections, 2)


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins tensors along `dim`. Their other sizes are equal, but an empty vector fits any."""
    parts = list(tensors)
    shapes = [getattr(part, "shape", None) for part in parts]
    if (0,) in shapes:
        fitting = list(next((shape for shape in shapes if shape and shape != (0,)), ()))
        if not fitting:
            return _core.concat(parts, 0)
        fitting[dim] = 0
        parts = [p.reshape(fitting) if s == (0,) else p for p, s in zip(parts, shapes, strict=True)]
    return _core.concat(parts, dim)


def concat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """The same as `cat`."""
    return cat(tensors, dim)


def concatenate(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """The same as `cat`."""
    return cat(tensors, axis)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins vectors end to end, and other tensors along dimension 1."""
    parts = atleast_1d(list(tensors))
    return cat(parts, int(any(part.ndim > 1 for part in parts[:1])))


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins the tensors along dimension 0, after `atleast_2d`."""
    return cat(atleast_2d(list(tensors)))


def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins the tensors along dimension 2, after `atleast_3d`."""
    return cat(atleast_3d(list(tensors)), 2)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Joins the tensors along dimension 1, with each vector as a column."""
    return cat([t if t.ndim > 1 else t.reshape(t.numel(), 1) for t in tensors], 1)


def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix of zeros with these matrices along its diagonal. A vector is a row."""
    return _core.block_diag(atleast_2d(list(tensors)))


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element of every vector."""
    if len(tensors) == 1:
        return tensors[0]
    return _core.stack(meshgrid(*tensors), -1).flatten(0, -2)


# Copies.


def flip(input: Tensor, *sizes: Ints, dims: Sequence[int] = ()) -> Tensor:
    """A copy with the order along each of these dimensions reversed."""
    chosen = *ints(sizes), *dims
    return _core.flip(input, chosen) if chosen else input.clone()


def fliplr(input: Tensor) -> Tensor:
    """`flip` along dimension 1."""
    return _core.flip(input, 1)


def flipud(input: Tensor) -> Tensor:
    """`flip` along dimension 0."""
    return _core.flip(input, 0)


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turns by `k` right angles, from the first of the two dimensions towards the second."""
    first, second = (_dim(input, dim) for dim in dims)
    if first == second:
        raise ValueError(f"rot90: the two dimensions must differ, and are both {first}")
    flipped = flip(input, [(), (second,), (first, second), (first,)][k % 4])
    return flipped.transpose(first, second) if k % 2 else flipped


def roll(input: Tensor, shifts: Ints, dims: Ints | None = None) -> Tensor:
    """Moves the elements on along `dims`, or in row-major order, and round from the end."""
    if dims is None or isinstance(dims, Sequence) and not dims:
        return _core.roll(input.flatten(), shifts, 0).reshape(input.shape)
    return _core.roll(input, shifts, dims)


def repeat(input: Tensor, *repeats: Ints) -> Tensor:
    """This many copies along each dimension. Further counts are for new first dimensions."""
    return _core.repeat(input, ints(repeats))


def tile(input: Tensor, *counts: Ints, dims: Sequence[int] = ()) -> Tensor:
    """As `repeat`, but a count that is missing at the front is 1."""
    given = *ints(counts), *dims
    return _core.repeat(input, (*[1] * (input.ndim - len(given)), *given))


def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeats each slice along `dim`, or each element, by one count or by a count for each.

    Counts in a tensor are read on the host, unless their sum is given as `output_size`. With no
    `repeats`, `input` holds the counts, and its positions are repeated.
    """
    if repeats is None:
        places = _core.arange(0, input.numel(), 1, input.dtype.value, broadcast_beside(input))
        input, repeats = places, input
    if dim is None:
        input, dim = input.flatten(), 0
    return _core.repeat_interleave(input, repeats, dim, -1 if output_size is None else output_size)


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with this vector on a diagonal, or a copy of that diagonal of a matrix."""
    if input.ndim not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not {input.shape}")
    return input.diag_embed(diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix with all the elements on a diagonal."""
    return input.flatten().diag_embed(offset)


def fill_diagonal_(input: Tensor, fill_value: Operand) -> Tensor:
    """Sets the main diagonal of a matrix to this value, and gives the matrix."""
    if input.ndim != 2:
        raise ValueError(f"fill_diagonal_ takes a matrix, not {input.shape}")
    input.diagonal().fill_(fill_value)
    return input


def _fitting(view: Tensor, src: Tensor) -> Tensor:
    if view.shape != src.shape:
        raise ValueError(f"the source must have the shape {view.shape}, not {src.shape}")
    return view.copy_(src)


def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy with `src` in place of `select(input, dim, index)`."""
    _fitting(select(copy := input.clone(), dim, index), src)
    return copy


def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    """A copy with `src` in place of the slice `start:end:step` along `dim`."""
    copy = input.clone()
    _fitting(copy[(*[slice(None)] * _dim(input, dim), slice(start, end, step))], src)
    return copy


def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """A copy with `src` in place of `diagonal(input, offset, dim1, dim2)`."""
    _fitting((copy := input.clone()).diagonal(offset, dim1, dim2), src)
    return copy


def sum_to_size(input: Tensor, *size: Ints) -> Tensor:
    """Sums over the dimensions along which this shape would be broadcast to that of `input`."""
    shape = tuple(ints(size))
    if broadcast_shapes(shape, input.shape) != input.shape:
        raise ValueError(f"sum_to_size: {list(shape)} does not broadcast to {input.shape}")
    padded = (0,) * (input.ndim - len(shape)) + shape
    dims = [d for d, n in enumerate(padded) if n != input.shape[d] or d < input.ndim - len(shape)]
    return input.sum(dims).reshape(shape) if dims or not shape else input


class Methods:
    """The methods of a tensor that rearrange it."""

    view_as = view_as
    reshape_as = reshape_as
    ravel = ravel
    unflatten = unflatten
    select = select
    movedim = movedim
    moveaxis = moveaxis
    swapaxes = swapaxes
    swapdims = swapdims
    adjoint = adjoint
    broadcast_to = broadcast_to
    unfold = unfold
    split_with_sizes = split_with_sizes
    tensor_split = tensor_split
    hsplit = hsplit
    vsplit = vsplit
    dsplit = dsplit
    flip = flip
    fliplr = fliplr
    flipud = flipud
    rot90 = rot90
    roll = roll
    repeat = repeat
    tile = tile
    repeat_interleave = repeat_interleave
    diag = diag
    diagflat = diagflat
    fill_diagonal_ = fill_diagonal_
    select_scatter = select_scatter
    slice_scatter = slice_scatter
    diagonal_scatter = diagonal_scatter
    sum_to_size = sum_to_size
