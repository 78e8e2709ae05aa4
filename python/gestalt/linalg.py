"""Norms and products, under the names of `torch.linalg`. There are no decompositions."""

import functools
import math
from collections.abc import Sequence

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import DType, Ints, ints

matmul = Tensor.matmul


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The vector norm of order `ord` over `dim`, or over everything, after any cast to `dtype`."""
    return x.norm(ord, dim, keepdim, dtype=dtype)


def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The Frobenius norm, or the extreme sum of a column (order 1 or -1) or a row (inf or -inf)."""
    rows, columns = dim
    if ord == "fro":
        return A.norm(2, dim, keepdim, dtype=dtype)
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise NotImplementedError(f"there is no matrix norm of order {ord}, and no singular values")
    sums = A.norm(1, rows if abs(ord) == 1 else columns, True, dtype=dtype)
    return sums.amax(dim, keepdim) if ord > 0 else sums.amin(dim, keepdim)


def norm(
    A: Tensor,
    ord: float | str | None = None,
    dim: Ints | None = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`matrix_norm` if an order is given for two dimensions, and otherwise `vector_norm`."""
    dims = range(A.ndim) if dim is None else ints([dim])
    if ord is not None and len(dims) == 2:
        return matrix_norm(A, ord, dims, keepdim, dtype=dtype)
    if ord is not None and (len(dims) != 1 or isinstance(ord, str)):
        raise ValueError(f"there is no norm of order {ord} over {len(dims)} dimensions")
    return A.norm(ord, dims, keepdim, dtype=dtype)


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product of the vectors of length 3 along `dim`."""
    return _core.cross(input, other, dim)


def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The dot products of the vectors along `dim`."""
    return (x * y).sum(dim)


def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of two or more matrices, from left to right. Either end may be a vector."""
    if len(tensors) < 2 or any(t.ndim != 2 for t in tensors[1:-1]):
        raise ValueError("multi_dot takes two tensors or more, and matrices between the ends")
    return functools.reduce(_core.matmul, tensors)
