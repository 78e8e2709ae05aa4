"""The methods and functions that change shapes or pick elements."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from itertools import accumulate, zip_longest
from typing import TYPE_CHECKING

from gestalt import _core
from gestalt._types import Ints, Size, ints, is_empty_list

if TYPE_CHECKING:
    from gestalt._tensor import Tensor


def reshape(input: Tensor, *sizes: Ints, shape: Sequence[int] = ()) -> Tensor:
    """A view with this shape. One size may be -1, for whatever is left."""
    return _core.reshape(input, (*ints(sizes), *shape))


def view(input: Tensor, *sizes: Ints, shape: Sequence[int] = ()) -> Tensor:
    """The same as `reshape`, so it accepts any strides."""
    return _core.reshape(input, (*ints(sizes), *shape))


def permute(input: Tensor, *dims: Ints) -> Tensor:
    """A view whose dimension i is dimension `dims[i]` of `input`."""
    return _core.permute(input, ints(dims))


def expand(input: Tensor, *sizes: Ints) -> Tensor:
    """A view that is broadcast to this shape. A size of -1 keeps that dimension as it is."""
    return _core.expand(input, ints(sizes))


def broadcast_shapes(*shapes: Ints) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    sizes = []
    for each in zip_longest(*(reversed(ints([shape])) for shape in shapes), fillvalue=1):
        if len(longer := set(each) - {1}) > 1 or min(each) < 0:
            raise _core.Error(f"the shapes {shapes} do not broadcast")
        sizes.append(longer.pop() if longer else 1)
    return Size(reversed(sizes))


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """A view that is broadcast to the shape of `other`."""
    return input.expand(other.shape)


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. A vector or a scalar stays as it is."""
    if input.ndim > 2:
        raise ValueError(f"t() takes at most 2 dimensions, not {input.ndim}. Use transpose")
    return input.T


def squeeze(input: Tensor, dim: Ints | None = None) -> Tensor:
    """A view without those of the dimensions, by default all, that have size 1."""
    return input.reshape(input.shape) if is_empty_list(dim) else _core.squeeze(input, dim)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """A view with the dimensions from `start_dim` to `end_dim`, inclusive, merged into one."""
    shape = input.shape or (1,)
    first, end = range(len(shape))[start_dim], range(len(shape))[end_dim] + 1
    if first >= end:
        raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
    return input.reshape(*shape[:first], math.prod(shape[first:end]), *shape[end:])


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A view of `length` positions along `dim`, from `start`."""
    start, length = operator.index(start), operator.index(length)
    start += input.shape[dim] if start < 0 else 0
    if not 0 <= start <= start + length <= input.shape[dim]:
        raise IndexError(f"narrow: {length} from {start} do not fit in {input.shape[dim]}")
    return _core.slice(input, dim, start, start + length, 1)


def split(input: Tensor, split_size_or_sections: Ints, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of pieces along `dim`: of one size but for a shorter last one, or of listed sizes."""
    lengths, total = split_size_or_sections, input.shape[dim]
    if not isinstance(lengths, Sequence):
        lengths = operator.index(lengths)
        if lengths < min(total, 1):
            raise ValueError(f"split: the size must be at least 1, not {lengths}")
        lengths = [min(lengths, total - at) for at in range(0, total, lengths or 1)] or [0]
    if sum(lengths) != total:
        raise ValueError(f"split: the sections {lengths} do not add up to {total}")
    ends = accumulate(lengths)
    return tuple(input.narrow(dim, end - n, n) for end, n in zip(ends, lengths, strict=True))


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of up to `chunks` pieces along `dim`, of one size but for a shorter last one."""
    if chunks < 1:
        raise ValueError(f"chunk: there must be at least 1 chunk, not {chunks}")
    return input.split(-(-input.shape[dim] // chunks) or [0] * chunks, dim)


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """A view of each position along `dim`, without that dimension."""
    return tuple(input.narrow(dim, i, 1).squeeze(dim) for i in range(input.shape[dim]))
