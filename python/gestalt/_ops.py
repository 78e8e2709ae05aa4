"""Written by scripts/generate.py from the public headers. Do not edit it."""
# fmt: off
# ruff: noqa: E501, I001

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING
from gestalt import _core
from gestalt._types import Ints
from gestalt._writing import update

if TYPE_CHECKING:
    from gestalt._tensor import Operand, Tensor

__all__ = [
    "abs",
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "clamp",
    "clone",
    "cos",
    "cumsum",
    "diag_embed",
    "diagonal",
    "div",
    "eq",
    "exp",
    "ge",
    "gelu",
    "gt",
    "isfinite",
    "le",
    "log",
    "log1p",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "logsumexp",
    "lt",
    "masked_scatter",
    "masked_select",
    "matmul",
    "maximum",
    "mean",
    "minimum",
    "ne",
    "neg",
    "outer",
    "relu",
    "rsqrt",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "sqrt",
    "stack",
    "sum",
    "tanh",
    "transpose",
    "tril",
    "triu",
    "unsqueeze",
]


def detach(input: Tensor) -> Tensor:
    """A view of `input` that needs no gradient."""
    return _core.detach(input)


def div(input: Tensor, other: Operand) -> Tensor:
    """`input / other`. This is true division, so integers give f32."""
    return _core.div(input, other)


def div_(input: Tensor, other: Operand) -> Tensor:
    """As `div`, but writes the result into `input`, and gives that."""
    return update(div, input, other)


def minimum(input: Tensor, other: Operand) -> Tensor:
    """The smaller of `input` and `other`, or NaN if either is NaN. A tie shares the gradient."""
    return _core.minimum(input, other)


def maximum(input: Tensor, other: Operand) -> Tensor:
    """The larger of `input` and `other`, or NaN if either is NaN. A tie shares the gradient."""
    return _core.maximum(input, other)


def neg(input: Tensor) -> Tensor:
    """`-input`."""
    return _core.neg(input)


def abs(input: Tensor) -> Tensor:
    """The absolute value of `input`."""
    return _core.abs(input)


def sign(input: Tensor) -> Tensor:
    """-1, 0 or 1, as `input` is negative, zero or positive."""
    return _core.sign(input)


def exp(input: Tensor) -> Tensor:
    """e to the power `input`."""
    return _core.exp(input)


def log(input: Tensor) -> Tensor:
    """The natural logarithm of `input`."""
    return _core.log(input)


def log1p(input: Tensor) -> Tensor:
    """`log(1 + input)`, which keeps its precision where `input` is near 0."""
    return _core.log1p(input)


def sqrt(input: Tensor) -> Tensor:
    """The square root of `input`."""
    return _core.sqrt(input)


def rsqrt(input: Tensor) -> Tensor:
    """One over the square root of `input`."""
    return _core.rsqrt(input)


def sin(input: Tensor) -> Tensor:
    """The sine of `input`, which is in radians."""
    return _core.sin(input)


def cos(input: Tensor) -> Tensor:
    """The cosine of `input`, which is in radians."""
    return _core.cos(input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent of `input`."""
    return _core.tanh(input)


def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-input))`."""
    return _core.sigmoid(input)


def relu(input: Tensor) -> Tensor:
    """`input` where it is positive, and 0 elsewhere."""
    return _core.relu(input)


def gelu(input: Tensor) -> Tensor:
    """`input` times the standard normal distribution function at `input`."""
    return _core.gelu(input)


def silu(input: Tensor) -> Tensor:
    """`input * sigmoid(input)`."""
    return _core.silu(input)


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`input`, raised to at least `min` and then lowered to at most `max`. One of the bounds may
    be None.
    """
    return _core.clamp(input, min, max)


def clamp_(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """As `clamp`, but writes the result into `input`, and gives that."""
    return update(clamp, input, min, max)


def eq(input: Tensor, other: Operand) -> Tensor:
    """`input == other`, as bool."""
    return _core.eq(input, other)


def ne(input: Tensor, other: Operand) -> Tensor:
    """`input != other`, as bool."""
    return _core.ne(input, other)


def lt(input: Tensor, other: Operand) -> Tensor:
    """`input < other`, as bool."""
    return _core.lt(input, other)


def le(input: Tensor, other: Operand) -> Tensor:
    """`input <= other`, as bool."""
    return _core.le(input, other)


def gt(input: Tensor, other: Operand) -> Tensor:
    """`input > other`, as bool."""
    return _core.gt(input, other)


def ge(input: Tensor, other: Operand) -> Tensor:
    """`input >= other`, as bool."""
    return _core.ge(input, other)


def logical_and(input: Tensor, other: Operand) -> Tensor:
    """Whether `input` and `other` are both nonzero."""
    return _core.logical_and(input, other)


def logical_or(input: Tensor, other: Operand) -> Tensor:
    """Whether `input` or `other` is nonzero."""
    return _core.logical_or(input, other)


def logical_xor(input: Tensor, other: Operand) -> Tensor:
    """Whether exactly one of `input` and `other` is nonzero."""
    return _core.logical_xor(input, other)


def logical_not(input: Tensor) -> Tensor:
    """Whether `input` is zero."""
    return _core.logical_not(input)


def isfinite(input: Tensor) -> Tensor:
    """Whether `input` is neither infinite nor NaN."""
    return _core.isfinite(input)


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product, as torch.matmul. Leading dimensions are batches and broadcast, and
    either side may be a vector.
    """
    return _core.matmul(input, other)


def outer(input: Tensor, vec2: Tensor) -> Tensor:
    """The outer product [M, N] of the vectors `input` [M] and `vec2` [N], of any dtypes."""
    return _core.outer(input, vec2)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements of `input` where the bool `mask` is true. The two broadcast."""
    return _core.masked_select(input, mask)


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """`input` with the first elements of `source`, in row-major order, where the bool `mask` is
    true. The mask and `input` broadcast. Too short a source is an index out of range.
    """
    return _core.masked_scatter(input, mask, source)


def masked_scatter_(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """As `masked_scatter`, but writes the result into `input`, and gives that."""
    return update(masked_scatter, input, mask, source)


def sum(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """The sum over `dim`. Integers and bool give i64."""
    return _core.sum(input, dim, keepdim)


def mean(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """The mean of floats over `dim`."""
    return _core.mean(input, dim, keepdim)


def amax(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """The largest value over `dim`, as torch.amax. Ties share the gradient."""
    return _core.max(input, dim, keepdim)


def amin(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """The smallest value over `dim`, as torch.amin. Ties share the gradient."""
    return _core.min(input, dim, keepdim)


def argmax(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first largest value, as i64, counted in row-major order over `dim`."""
    return _core.argmax(input, dim, keepdim)


def argmin(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """The position of the first smallest value, as i64, counted in row-major order over `dim`."""
    return _core.argmin(input, dim, keepdim)


def any(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """Whether any element over `dim` is nonzero."""
    return _core.any(input, dim, keepdim)


def all(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """Whether every element over `dim` is nonzero."""
    return _core.all(input, dim, keepdim)


def logsumexp(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(input)))` over `dim`, computed without overflow."""
    return _core.logsumexp(input, dim, keepdim)


def cumsum(input: Tensor, dim: int) -> Tensor:
    """The running sum along `dim`. Integers and bool give i64."""
    return _core.cumsum(input, dim)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with dimensions `dim0` and `dim1` exchanged."""
    return _core.transpose(input, dim0, dim1)


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a new dimension of size 1 at position `dim`."""
    return _core.unsqueeze(input, dim)


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of a diagonal of the dimensions `dim1` and `dim2`, as a new last dimension in place
    of both. An `offset` of 0 is the main diagonal, and 1 is the next above it.
    """
    return _core.diagonal(input, offset, dim1, dim2)


def clone(input: Tensor) -> Tensor:
    """A dense copy of `input`, which can be written to."""
    return _core.contiguous(input)


def contiguous(input: Tensor) -> Tensor:
    """A dense copy of `input`, which can be written to."""
    return _core.contiguous(input)


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Joins tensors of one shape along a new dimension at position `dim`."""
    return _core.stack(tensors, dim)


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Zeros, with the last dimension of `input` on a diagonal of the new dimensions `dim1` and
    `dim2`.
    """
    return _core.diag_embed(input, offset, dim1, dim2)


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """`input` with zeros above a diagonal of its last two dimensions. Diagonal 0 is the main
    one, and 1 is the next above it.
    """
    return _core.tril(input, diagonal)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """`input` with zeros below a diagonal of its last two dimensions. Diagonal 0 is the main
    one, and 1 is the next above it.
    """
    return _core.triu(input, diagonal)


class Methods(_core.TensorBase):
    """The generated methods of a tensor."""

    detach = detach
    div = div
    div_ = div_
    minimum = minimum
    maximum = maximum
    neg = neg
    abs = abs
    sign = sign
    exp = exp
    log = log
    log1p = log1p
    sqrt = sqrt
    rsqrt = rsqrt
    sin = sin
    cos = cos
    tanh = tanh
    sigmoid = sigmoid
    relu = relu
    gelu = gelu
    silu = silu
    clamp = clamp
    clamp_ = clamp_
    eq = eq
    ne = ne
    lt = lt
    le = le
    gt = gt
    ge = ge
    logical_and = logical_and
    logical_or = logical_or
    logical_xor = logical_xor
    logical_not = logical_not
    isfinite = isfinite
    matmul = matmul
    outer = outer
    masked_select = masked_select
    masked_scatter = masked_scatter
    masked_scatter_ = masked_scatter_
    sum = sum
    mean = mean
    amax = amax
    amin = amin
    argmax = argmax
    argmin = argmin
    any = any
    all = all
    logsumexp = logsumexp
    cumsum = cumsum
    transpose = transpose
    unsqueeze = unsqueeze
    diagonal = diagonal
    clone = clone
    contiguous = contiguous
    diag_embed = diag_embed
    tril = tril
    triu = triu
