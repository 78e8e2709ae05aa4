"""The products that check or rearrange their arguments, and then are another."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from gestalt import _core
from gestalt._types import Ints, ints
from gestalt._writing import update

if TYPE_CHECKING:
    from gestalt._tensor import Tensor

__all__ = [
    "addbmm",
    "addmm",
    "addmv",
    "addr",
    "baddbmm",
    "bmm",
    "cdist",
    "cross",
    "dist",
    "dot",
    "einsum",
    "inner",
    "mm",
    "mv",
    "tensordot",
    "vdot",
]


def _check(caller: str, a: Tensor, b: Tensor, *ndims: int) -> None:
    if (a.ndim, b.ndim) != ndims or (a.ndim == 3 and a.shape[0] != b.shape[0]):
        raise ValueError(
            f"{caller} multiplies tensors of {ndims[0]} and {ndims[1]} dimensions and broadcasts "
            f"neither, so it cannot take {list(a.shape)} and {list(b.shape)}. Use matmul"
        )


def mm(input: Tensor, mat2: Tensor) -> Tensor:
    """The product of two matrices."""
    _check("mm", input, mat2, 2, 2)
    return _core.matmul(input, mat2)


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two batches of matrices."""
    _check("bmm", input, mat2, 3, 3)
    return _core.matmul(input, mat2)


def mv(input: Tensor, vec: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    _check("mv", input, vec, 2, 1)
    return _core.matmul(input, vec)


def dot(input: Tensor, tensor: Tensor) -> Tensor:
    """The dot product of two vectors."""
    _check("dot", input, tensor, 1, 1)
    return _core.matmul(input, tensor)


def vdot(input: Tensor, other: Tensor) -> Tensor:
    """The same as `dot`, since there are no complex numbers."""
    _check("vdot", input, other, 1, 1)
    return _core.matmul(input, other)


def addmm(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`. A `beta` of 0 ignores `input`."""
    _check("addmm", mat1, mat2, 2, 2)
    return _core.addmm(input, mat1, mat2, beta, alpha)


def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`beta * input + alpha * mv(mat, vec)`. A `beta` of 0 ignores `input`."""
    _check("addmv", mat, vec, 2, 1)
    return _core.addmm(input, mat, vec, beta, alpha)


def baddbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2)`. A `beta` of 0 ignores `input`."""
    _check("baddbmm", batch1, batch2, 3, 3)
    return _core.addmm(input, batch1, batch2, beta, alpha)


def addbmm(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2).sum(0)`. A `beta` of 0 ignores `input`."""
    _check("addbmm", batch1, batch2, 3, 3)
    return _core.addbmm(input, batch1, batch2, beta, alpha)


def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`beta * input + alpha * outer(vec1, vec2)`. A `beta` of 0 ignores `input`."""
    _check("addr", vec1, vec2, 1, 1)
    return _core.addr(input, vec1, vec2, beta, alpha)


def addmm_(
    input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """As `addmm`, but writes the result into `input`, and gives that."""
    return update(addmm, input, mat1, mat2, beta=beta, alpha=alpha)


def baddbmm_(
    input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    """As `baddbmm`, but writes the result into `input`, and gives that."""
    return update(baddbmm, input, batch1, batch2, beta=beta, alpha=alpha)


def _letters(numbers: Sequence[Any]) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    if any(n is not ... and n not in range(len(letters)) for n in numbers):
        raise ValueError(f"a subscript is from 0 to {len(letters) - 1} or `...`, not {numbers}")
    return "".join("..." if n is ... else letters[n] for n in numbers)


def einsum(*arguments: Any) -> Tensor:
    """The sum of products that an equation describes: `einsum("bij,bjk->bik", a, b)`.

    The tensors may come in one list. `einsum(a, [0, 1], b, [1, 2], [0, 2])` is accepted too.
    """
    if arguments and isinstance(arguments[0], str):
        equation, *tensors = arguments
        is_listed = len(tensors) == 1 and isinstance(tensors[0], Sequence)
        return _core.einsum(equation, tensors[0] if is_listed else tensors)
    equation = ",".join(map(_letters, arguments[1::2]))
    if len(arguments) % 2:
        return _core.einsum(f"{equation}->{_letters(arguments[-1])}", arguments[:-1:2])
    return _core.einsum(equation, arguments[::2])


def tensordot(a: Tensor, b: Tensor, dims: int | Sequence[Ints] = 2) -> Tensor:
    """Sums products over the last `dims` dimensions of `a` and the first of `b`, or two lists."""
    if isinstance(dims, Sequence):
        of_a, of_b = dims
        return _core.tensordot(a, b, ints([of_a]), ints([of_b]))
    if dims < 0:
        raise ValueError(f"tensordot cannot sum over {dims} dimensions")
    return _core.tensordot(a, b, range(-dims, 0), range(dims))


def inner(input: Tensor, other: Tensor) -> Tensor:
    """Sums products over the last dimension of each. If either has none, it is `mul`."""
    return _core.tensordot(input, other, -1, -1) if input.ndim and other.ndim else input * other


def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product of the vectors along `dim`, by default the first dimension of size 3."""
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else -1
    return _core.cross(input, other, dim)


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """`norm(input - other, p)`."""
    return (input - other).norm(p)


def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The distances [..., P, R] between the rows of `x1` [..., P, M] and of `x2` [..., R, M].

    With `p=2` and more than 25 rows it uses a matrix product, which loses the digits of short
    distances. "use_mm_for_euclid_dist" always does, and "donot_use_mm_for_euclid_dist" never.
    """
    modes = {
        "use_mm_for_euclid_dist_if_necessary": any(
            n > 25 for n in x1.shape[-2:-1] + x2.shape[-2:-1]
        ),
        "use_mm_for_euclid_dist": True,
        "donot_use_mm_for_euclid_dist": False,
    }
    if compute_mode not in modes:
        raise ValueError(f"compute_mode is one of {list(modes)}, not {compute_mode!r}")
    return _core.cdist(x1, x2, p, modes[compute_mode])


class Methods:
    """Those of the functions that a tensor has as methods."""

    mm = mm
    bmm = bmm
    mv = mv
    dot = dot
    vdot = vdot
    addmm = addmm
    addmv = addmv
    baddbmm = baddbmm
    addbmm = addbmm
    addr = addr
    addmm_ = addmm_
    baddbmm_ = baddbmm_
    inner = inner
    cross = cross
    dist = dist
