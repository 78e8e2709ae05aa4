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
    "absolute",
    "acos",
    "acosh",
    "addcdiv",
    "addcmul",
    "all",
    "amax",
    "amin",
    "any",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "argmax",
    "argmin",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_right_shift",
    "ceil",
    "clamp",
    "clip",
    "copysign",
    "cos",
    "cosh",
    "count_nonzero",
    "deg2rad",
    "diag_embed",
    "diagonal",
    "digamma",
    "eq",
    "erf",
    "erfc",
    "erfinv",
    "exp",
    "exp2",
    "expm1",
    "fix",
    "floor",
    "floor_divide",
    "fmax",
    "fmin",
    "fmod",
    "frac",
    "gcd",
    "ge",
    "gelu",
    "greater",
    "greater_equal",
    "gt",
    "heaviside",
    "histc",
    "hypot",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "isneginf",
    "isposinf",
    "kron",
    "lcm",
    "ldexp",
    "le",
    "lerp",
    "less",
    "less_equal",
    "lgamma",
    "log",
    "log10",
    "log1p",
    "log2",
    "logaddexp",
    "logaddexp2",
    "logcumsumexp",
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
    "minimum",
    "multinomial",
    "nan_to_num",
    "ne",
    "neg",
    "negative",
    "not_equal",
    "outer",
    "rad2deg",
    "reciprocal",
    "relu",
    "remainder",
    "renorm",
    "rsqrt",
    "sgn",
    "sigmoid",
    "sign",
    "signbit",
    "silu",
    "sin",
    "sinc",
    "sinh",
    "sqrt",
    "stack",
    "tan",
    "tanh",
    "trace",
    "transpose",
    "tril",
    "triu",
    "trunc",
    "unsqueeze",
    "xlogy",
]


def detach(input: Tensor) -> Tensor:
    """A view of `input` that needs no gradient."""
    return _core.detach(input)


def minimum(input: Tensor, other: Operand) -> Tensor:
    """The smaller of `input` and `other`, or NaN if either is NaN. A tie shares the gradient."""
    return _core.minimum(input, other)


def maximum(input: Tensor, other: Operand) -> Tensor:
    """The larger of `input` and `other`, or NaN if either is NaN. A tie shares the gradient."""
    return _core.maximum(input, other)


def neg(input: Tensor) -> Tensor:
    """`-input`."""
    return _core.neg(input)


def neg_(input: Tensor) -> Tensor:
    """As `neg`, but writes the result into `input`, and gives that."""
    return update(neg, input)


def negative(input: Tensor) -> Tensor:
    """`-input`."""
    return _core.neg(input)


def negative_(input: Tensor) -> Tensor:
    """As `negative`, but writes the result into `input`, and gives that."""
    return update(negative, input)


def abs(input: Tensor) -> Tensor:
    """The absolute value of `input`."""
    return _core.abs(input)


def abs_(input: Tensor) -> Tensor:
    """As `abs`, but writes the result into `input`, and gives that."""
    return update(abs, input)


def absolute(input: Tensor) -> Tensor:
    """The absolute value of `input`."""
    return _core.abs(input)


def absolute_(input: Tensor) -> Tensor:
    """As `absolute`, but writes the result into `input`, and gives that."""
    return update(absolute, input)


def sign(input: Tensor) -> Tensor:
    """-1, 0 or 1, as `input` is negative, zero or positive."""
    return _core.sign(input)


def sign_(input: Tensor) -> Tensor:
    """As `sign`, but writes the result into `input`, and gives that."""
    return update(sign, input)


def sgn(input: Tensor) -> Tensor:
    """-1, 0 or 1, as `input` is negative, zero or positive."""
    return _core.sign(input)


def sgn_(input: Tensor) -> Tensor:
    """As `sgn`, but writes the result into `input`, and gives that."""
    return update(sgn, input)


def exp(input: Tensor) -> Tensor:
    """e to the power `input`."""
    return _core.exp(input)


def exp_(input: Tensor) -> Tensor:
    """As `exp`, but writes the result into `input`, and gives that."""
    return update(exp, input)


def log(input: Tensor) -> Tensor:
    """The natural logarithm of `input`."""
    return _core.log(input)


def log_(input: Tensor) -> Tensor:
    """As `log`, but writes the result into `input`, and gives that."""
    return update(log, input)


def log1p(input: Tensor) -> Tensor:
    """`log(1 + input)`, which keeps its precision where `input` is near 0."""
    return _core.log1p(input)


def log1p_(input: Tensor) -> Tensor:
    """As `log1p`, but writes the result into `input`, and gives that."""
    return update(log1p, input)


def sqrt(input: Tensor) -> Tensor:
    """The square root of `input`."""
    return _core.sqrt(input)


def sqrt_(input: Tensor) -> Tensor:
    """As `sqrt`, but writes the result into `input`, and gives that."""
    return update(sqrt, input)


def rsqrt(input: Tensor) -> Tensor:
    """One over the square root of `input`."""
    return _core.rsqrt(input)


def rsqrt_(input: Tensor) -> Tensor:
    """As `rsqrt`, but writes the result into `input`, and gives that."""
    return update(rsqrt, input)


def sin(input: Tensor) -> Tensor:
    """The sine of `input`, which is in radians."""
    return _core.sin(input)


def sin_(input: Tensor) -> Tensor:
    """As `sin`, but writes the result into `input`, and gives that."""
    return update(sin, input)


def cos(input: Tensor) -> Tensor:
    """The cosine of `input`, which is in radians."""
    return _core.cos(input)


def cos_(input: Tensor) -> Tensor:
    """As `cos`, but writes the result into `input`, and gives that."""
    return update(cos, input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent of `input`."""
    return _core.tanh(input)


def tanh_(input: Tensor) -> Tensor:
    """As `tanh`, but writes the result into `input`, and gives that."""
    return update(tanh, input)


def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-input))`."""
    return _core.sigmoid(input)


def sigmoid_(input: Tensor) -> Tensor:
    """As `sigmoid`, but writes the result into `input`, and gives that."""
    return update(sigmoid, input)


def relu(input: Tensor) -> Tensor:
    """`input` where it is positive, and 0 elsewhere."""
    return _core.relu(input)


def relu_(input: Tensor) -> Tensor:
    """As `relu`, but writes the result into `input`, and gives that."""
    return update(relu, input)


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


def clip(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`input`, raised to at least `min` and then lowered to at most `max`. One of the bounds may
    be None.
    """
    return _core.clamp(input, min, max)


def clip_(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """As `clip`, but writes the result into `input`, and gives that."""
    return update(clip, input, min, max)


def eq(input: Tensor, other: Operand) -> Tensor:
    """`input == other`, as bool."""
    return _core.eq(input, other)


def ne(input: Tensor, other: Operand) -> Tensor:
    """`input != other`, as bool."""
    return _core.ne(input, other)


def not_equal(input: Tensor, other: Operand) -> Tensor:
    """`input != other`, as bool."""
    return _core.ne(input, other)


def lt(input: Tensor, other: Operand) -> Tensor:
    """`input < other`, as bool."""
    return _core.lt(input, other)


def less(input: Tensor, other: Operand) -> Tensor:
    """`input < other`, as bool."""
    return _core.lt(input, other)


def le(input: Tensor, other: Operand) -> Tensor:
    """`input <= other`, as bool."""
    return _core.le(input, other)


def less_equal(input: Tensor, other: Operand) -> Tensor:
    """`input <= other`, as bool."""
    return _core.le(input, other)


def gt(input: Tensor, other: Operand) -> Tensor:
    """`input > other`, as bool."""
    return _core.gt(input, other)


def greater(input: Tensor, other: Operand) -> Tensor:
    """`input > other`, as bool."""
    return _core.gt(input, other)


def ge(input: Tensor, other: Operand) -> Tensor:
    """`input >= other`, as bool."""
    return _core.ge(input, other)


def greater_equal(input: Tensor, other: Operand) -> Tensor:
    """`input >= other`, as bool."""
    return _core.ge(input, other)


def logical_and(input: Tensor, other: Operand) -> Tensor:
    """Whether `input` and `other` are both nonzero."""
    return _core.logical_and(input, other)


def logical_and_(input: Tensor, other: Operand) -> Tensor:
    """As `logical_and`, but writes the result into `input`, and gives that."""
    return update(logical_and, input, other)


def logical_or(input: Tensor, other: Operand) -> Tensor:
    """Whether `input` or `other` is nonzero."""
    return _core.logical_or(input, other)


def logical_or_(input: Tensor, other: Operand) -> Tensor:
    """As `logical_or`, but writes the result into `input`, and gives that."""
    return update(logical_or, input, other)


def logical_xor(input: Tensor, other: Operand) -> Tensor:
    """Whether exactly one of `input` and `other` is nonzero."""
    return _core.logical_xor(input, other)


def logical_xor_(input: Tensor, other: Operand) -> Tensor:
    """As `logical_xor`, but writes the result into `input`, and gives that."""
    return update(logical_xor, input, other)


def logical_not(input: Tensor) -> Tensor:
    """Whether `input` is zero."""
    return _core.logical_not(input)


def logical_not_(input: Tensor) -> Tensor:
    """As `logical_not`, but writes the result into `input`, and gives that."""
    return update(logical_not, input)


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


def floor(input: Tensor) -> Tensor:
    """`input` rounded down."""
    return _core.floor(input)


def floor_(input: Tensor) -> Tensor:
    """As `floor`, but writes the result into `input`, and gives that."""
    return update(floor, input)


def ceil(input: Tensor) -> Tensor:
    """`input` rounded up."""
    return _core.ceil(input)


def ceil_(input: Tensor) -> Tensor:
    """As `ceil`, but writes the result into `input`, and gives that."""
    return update(ceil, input)


def trunc(input: Tensor) -> Tensor:
    """`input` rounded toward zero."""
    return _core.trunc(input)


def trunc_(input: Tensor) -> Tensor:
    """As `trunc`, but writes the result into `input`, and gives that."""
    return update(trunc, input)


def fix(input: Tensor) -> Tensor:
    """`input` rounded toward zero."""
    return _core.trunc(input)


def fix_(input: Tensor) -> Tensor:
    """As `fix`, but writes the result into `input`, and gives that."""
    return update(fix, input)


def frac(input: Tensor) -> Tensor:
    """`input - trunc(input)`."""
    return _core.frac(input)


def frac_(input: Tensor) -> Tensor:
    """As `frac`, but writes the result into `input`, and gives that."""
    return update(frac, input)


def floor_divide(input: Operand, other: Operand) -> Tensor:
    """`input / other` rounded down, as `//` in Python. The gradient is zero."""
    return _core.floor_divide(input, other)


def floor_divide_(input: Tensor, other: Operand) -> Tensor:
    """As `floor_divide`, but writes the result into `input`, and gives that."""
    return update(floor_divide, input, other)


def remainder(input: Operand, other: Operand) -> Tensor:
    """What Tensor.floor_divide leaves over, which has the sign of `other`, as `%` in Python."""
    return _core.remainder(input, other)


def remainder_(input: Tensor, other: Operand) -> Tensor:
    """As `remainder`, but writes the result into `input`, and gives that."""
    return update(remainder, input, other)


def fmod(input: Operand, other: Operand) -> Tensor:
    """What is left over when `input / other` is rounded toward zero, which has the sign of
    `input`.
    """
    return _core.fmod(input, other)


def fmod_(input: Tensor, other: Operand) -> Tensor:
    """As `fmod`, but writes the result into `input`, and gives that."""
    return update(fmod, input, other)


def gcd(input: Operand, other: Operand) -> Tensor:
    """The greatest common divisor of the integers `input` and `other`."""
    return _core.gcd(input, other)


def gcd_(input: Tensor, other: Operand) -> Tensor:
    """As `gcd`, but writes the result into `input`, and gives that."""
    return update(gcd, input, other)


def lcm(input: Operand, other: Operand) -> Tensor:
    """The least common multiple of the integers `input` and `other`."""
    return _core.lcm(input, other)


def lcm_(input: Tensor, other: Operand) -> Tensor:
    """As `lcm`, but writes the result into `input`, and gives that."""
    return update(lcm, input, other)


def bitwise_not(input: Tensor) -> Tensor:
    """`~input` for integers, and Tensor.logical_not for bool."""
    return _core.bitwise_not(input)


def bitwise_not_(input: Tensor) -> Tensor:
    """As `bitwise_not`, but writes the result into `input`, and gives that."""
    return update(bitwise_not, input)


def bitwise_left_shift(input: Operand, other: Operand) -> Tensor:
    """`input << other`, for integers. A negative `other` shifts every bit out."""
    return _core.bitwise_left_shift(input, other)


def bitwise_left_shift_(input: Tensor, other: Operand) -> Tensor:
    """As `bitwise_left_shift`, but writes the result into `input`, and gives that."""
    return update(bitwise_left_shift, input, other)


def bitwise_right_shift(input: Operand, other: Operand) -> Tensor:
    """`input >> other`, for integers, keeping the sign. A negative `other` shifts every bit out."""
    return _core.bitwise_right_shift(input, other)


def bitwise_right_shift_(input: Tensor, other: Operand) -> Tensor:
    """As `bitwise_right_shift`, but writes the result into `input`, and gives that."""
    return update(bitwise_right_shift, input, other)


def isnan(input: Tensor) -> Tensor:
    """Whether `input` is NaN."""
    return _core.isnan(input)


def isinf(input: Tensor) -> Tensor:
    """Whether `input` is infinite."""
    return _core.isinf(input)


def isposinf(input: Tensor) -> Tensor:
    """Whether `input` is positive infinity."""
    return _core.isposinf(input)


def isneginf(input: Tensor) -> Tensor:
    """Whether `input` is negative infinity."""
    return _core.isneginf(input)


def signbit(input: Tensor) -> Tensor:
    """Whether `input` has a minus sign, as -0 does."""
    return _core.signbit(input)


def isclose(input: Tensor, other: Operand, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> Tensor:
    """Whether `|input - other| <= atol + rtol * |other|`. An infinity is close only to itself,
    and so is NaN if `equal_nan`.
    """
    return _core.isclose(input, other, rtol, atol, equal_nan)


def nan_to_num(input: Tensor, nan: Operand | None = None, posinf: Operand | None = None, neginf: Operand | None = None) -> Tensor:
    """`input` with other values in place of NaN and the infinities. None stands for 0, and for
    the largest and the lowest finite value.
    """
    return _core.nan_to_num(input, nan, posinf, neginf)


def nan_to_num_(input: Tensor, nan: Operand | None = None, posinf: Operand | None = None, neginf: Operand | None = None) -> Tensor:
    """As `nan_to_num`, but writes the result into `input`, and gives that."""
    return update(nan_to_num, input, nan, posinf, neginf)


def fmin(input: Operand, other: Operand) -> Tensor:
    """The smaller of `input` and `other`, or the one that is not NaN."""
    return _core.fmin(input, other)


def fmax(input: Operand, other: Operand) -> Tensor:
    """The larger of `input` and `other`, or the one that is not NaN."""
    return _core.fmax(input, other)


def copysign(input: Operand, other: Operand) -> Tensor:
    """The size of `input` with the sign of `other`."""
    return _core.copysign(input, other)


def copysign_(input: Tensor, other: Operand) -> Tensor:
    """As `copysign`, but writes the result into `input`, and gives that."""
    return update(copysign, input, other)


def heaviside(input: Tensor, values: Operand) -> Tensor:
    """0 where `input` is negative, `values` where it is zero, and 1 where it is positive. There
    is no gradient.
    """
    return _core.heaviside(input, values)


def heaviside_(input: Tensor, values: Operand) -> Tensor:
    """As `heaviside`, but writes the result into `input`, and gives that."""
    return update(heaviside, input, values)


def lerp(input: Tensor, end: Operand, weight: Operand) -> Tensor:
    """`input + weight * (end - input)`, which is exact at both ends."""
    return _core.lerp(input, end, weight)


def lerp_(input: Tensor, end: Operand, weight: Operand) -> Tensor:
    """As `lerp`, but writes the result into `input`, and gives that."""
    return update(lerp, input, end, weight)


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """`input + value * tensor1 * tensor2`, where `value` is a constant."""
    return _core.addcmul(input, tensor1, tensor2, value)


def addcmul_(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """As `addcmul`, but writes the result into `input`, and gives that."""
    return update(addcmul, input, tensor1, tensor2, value=value)


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """`input + value * tensor1 / tensor2`, where `value` is a constant."""
    return _core.addcdiv(input, tensor1, tensor2, value)


def addcdiv_(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: Operand = 1) -> Tensor:
    """As `addcdiv`, but writes the result into `input`, and gives that."""
    return update(addcdiv, input, tensor1, tensor2, value=value)


def kron(input: Tensor, other: Tensor) -> Tensor:
    """The Kronecker product, which has a copy of `other` for each element of `input`, times that
    element. Each has at most 4 dimensions.
    """
    return _core.kron(input, other)


def trace(input: Tensor) -> Tensor:
    """The sum of the main diagonal of a matrix. Integers and bool give i64."""
    return _core.trace(input)


def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """`input` with each of its slices along `dim` scaled down, if need be, to a norm of
    `maxnorm`.
    """
    return _core.renorm(input, p, dim, maxnorm)


def renorm_(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """As `renorm`, but writes the result into `input`, and gives that."""
    return update(renorm, input, p, dim, maxnorm)


def count_nonzero(input: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """How many elements over `dim` are not zero, as i64."""
    return _core.count_nonzero(input, dim, keepdim)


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


def logcumsumexp(input: Tensor, dim: int) -> Tensor:
    """The running Tensor.logsumexp along `dim`."""
    return _core.logcumsumexp(input, dim)


def multinomial(input: Tensor, num_samples: int, replacement: bool = False) -> Tensor:
    """`num_samples` positions along the last dimension, as i64, drawn in proportion to the
    `input` there. Without `replacement`, none is drawn twice.
    """
    return _core.multinomial(input, num_samples, replacement)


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


def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """How many elements fall in each of `bins` equal parts of [`min`, `max`], in the dtype of
    `input`. If the bounds are equal, the extremes of `input` are used. There is no gradient.
    """
    return _core.histc(input, bins, min, max)


def reciprocal(input: Tensor) -> Tensor:
    """`1 / input`."""
    return _core.reciprocal(input)


def reciprocal_(input: Tensor) -> Tensor:
    """As `reciprocal`, but writes the result into `input`, and gives that."""
    return update(reciprocal, input)


def exp2(input: Tensor) -> Tensor:
    """2 to the power `input`."""
    return _core.exp2(input)


def exp2_(input: Tensor) -> Tensor:
    """As `exp2`, but writes the result into `input`, and gives that."""
    return update(exp2, input)


def expm1(input: Tensor) -> Tensor:
    """`exp(input) - 1`, which keeps its precision where `input` is near 0."""
    return _core.expm1(input)


def expm1_(input: Tensor) -> Tensor:
    """As `expm1`, but writes the result into `input`, and gives that."""
    return update(expm1, input)


def log2(input: Tensor) -> Tensor:
    """The logarithm of `input` to base 2."""
    return _core.log2(input)


def log2_(input: Tensor) -> Tensor:
    """As `log2`, but writes the result into `input`, and gives that."""
    return update(log2, input)


def log10(input: Tensor) -> Tensor:
    """The logarithm of `input` to base 10."""
    return _core.log10(input)


def log10_(input: Tensor) -> Tensor:
    """As `log10`, but writes the result into `input`, and gives that."""
    return update(log10, input)


def ldexp(input: Operand, other: Operand) -> Tensor:
    """`input` times 2 to the power `other`."""
    return _core.ldexp(input, other)


def ldexp_(input: Tensor, other: Operand) -> Tensor:
    """As `ldexp`, but writes the result into `input`, and gives that."""
    return update(ldexp, input, other)


def hypot(input: Operand, other: Operand) -> Tensor:
    """`sqrt(input * input + other * other)`, computed without overflow."""
    return _core.hypot(input, other)


def hypot_(input: Tensor, other: Operand) -> Tensor:
    """As `hypot`, but writes the result into `input`, and gives that."""
    return update(hypot, input, other)


def logaddexp(input: Operand, other: Operand) -> Tensor:
    """`log(exp(input) + exp(other))`, computed without overflow."""
    return _core.logaddexp(input, other)


def logaddexp2(input: Operand, other: Operand) -> Tensor:
    """Tensor.logaddexp in base 2."""
    return _core.logaddexp2(input, other)


def xlogy(input: Operand, other: Operand) -> Tensor:
    """`input * log(other)`, which is 0 where `input` is 0, unless `other` is NaN."""
    return _core.xlogy(input, other)


def xlogy_(input: Tensor, other: Operand) -> Tensor:
    """As `xlogy`, but writes the result into `input`, and gives that."""
    return update(xlogy, input, other)


def tan(input: Tensor) -> Tensor:
    """The tangent of `input`."""
    return _core.tan(input)


def tan_(input: Tensor) -> Tensor:
    """As `tan`, but writes the result into `input`, and gives that."""
    return update(tan, input)


def asin(input: Tensor) -> Tensor:
    """The angle whose sine is `input`."""
    return _core.asin(input)


def asin_(input: Tensor) -> Tensor:
    """As `asin`, but writes the result into `input`, and gives that."""
    return update(asin, input)


def arcsin(input: Tensor) -> Tensor:
    """The angle whose sine is `input`."""
    return _core.asin(input)


def arcsin_(input: Tensor) -> Tensor:
    """As `arcsin`, but writes the result into `input`, and gives that."""
    return update(arcsin, input)


def acos(input: Tensor) -> Tensor:
    """The angle whose cosine is `input`."""
    return _core.acos(input)


def acos_(input: Tensor) -> Tensor:
    """As `acos`, but writes the result into `input`, and gives that."""
    return update(acos, input)


def arccos(input: Tensor) -> Tensor:
    """The angle whose cosine is `input`."""
    return _core.acos(input)


def arccos_(input: Tensor) -> Tensor:
    """As `arccos`, but writes the result into `input`, and gives that."""
    return update(arccos, input)


def atan(input: Tensor) -> Tensor:
    """The angle whose tangent is `input`."""
    return _core.atan(input)


def atan_(input: Tensor) -> Tensor:
    """As `atan`, but writes the result into `input`, and gives that."""
    return update(atan, input)


def arctan(input: Tensor) -> Tensor:
    """The angle whose tangent is `input`."""
    return _core.atan(input)


def arctan_(input: Tensor) -> Tensor:
    """As `arctan`, but writes the result into `input`, and gives that."""
    return update(arctan, input)


def atan2(input: Operand, other: Operand) -> Tensor:
    """The angle of the point whose height is `input` and whose distance to the right is `other`."""
    return _core.atan2(input, other)


def atan2_(input: Tensor, other: Operand) -> Tensor:
    """As `atan2`, but writes the result into `input`, and gives that."""
    return update(atan2, input, other)


def arctan2(input: Operand, other: Operand) -> Tensor:
    """The angle of the point whose height is `input` and whose distance to the right is `other`."""
    return _core.atan2(input, other)


def arctan2_(input: Tensor, other: Operand) -> Tensor:
    """As `arctan2`, but writes the result into `input`, and gives that."""
    return update(arctan2, input, other)


def sinh(input: Tensor) -> Tensor:
    """The hyperbolic sine of `input`."""
    return _core.sinh(input)


def sinh_(input: Tensor) -> Tensor:
    """As `sinh`, but writes the result into `input`, and gives that."""
    return update(sinh, input)


def cosh(input: Tensor) -> Tensor:
    """The hyperbolic cosine of `input`."""
    return _core.cosh(input)


def cosh_(input: Tensor) -> Tensor:
    """As `cosh`, but writes the result into `input`, and gives that."""
    return update(cosh, input)


def asinh(input: Tensor) -> Tensor:
    """The inverse of the hyperbolic sine."""
    return _core.asinh(input)


def asinh_(input: Tensor) -> Tensor:
    """As `asinh`, but writes the result into `input`, and gives that."""
    return update(asinh, input)


def arcsinh(input: Tensor) -> Tensor:
    """The inverse of the hyperbolic sine."""
    return _core.asinh(input)


def arcsinh_(input: Tensor) -> Tensor:
    """As `arcsinh`, but writes the result into `input`, and gives that."""
    return update(arcsinh, input)


def acosh(input: Tensor) -> Tensor:
    """The inverse of the hyperbolic cosine."""
    return _core.acosh(input)


def acosh_(input: Tensor) -> Tensor:
    """As `acosh`, but writes the result into `input`, and gives that."""
    return update(acosh, input)


def arccosh(input: Tensor) -> Tensor:
    """The inverse of the hyperbolic cosine."""
    return _core.acosh(input)


def arccosh_(input: Tensor) -> Tensor:
    """As `arccosh`, but writes the result into `input`, and gives that."""
    return update(arccosh, input)


def atanh(input: Tensor) -> Tensor:
    """The inverse of the hyperbolic tangent."""
    return _core.atanh(input)


def atanh_(input: Tensor) -> Tensor:
    """As `atanh`, but writes the result into `input`, and gives that."""
    return update(atanh, input)


def arctanh(input: Tensor) -> Tensor:
    """The inverse of the hyperbolic tangent."""
    return _core.atanh(input)


def arctanh_(input: Tensor) -> Tensor:
    """As `arctanh`, but writes the result into `input`, and gives that."""
    return update(arctanh, input)


def sinc(input: Tensor) -> Tensor:
    """`sin(pi input) / (pi input)`, and 1 at 0."""
    return _core.sinc(input)


def sinc_(input: Tensor) -> Tensor:
    """As `sinc`, but writes the result into `input`, and gives that."""
    return update(sinc, input)


def deg2rad(input: Tensor) -> Tensor:
    """Degrees as radians."""
    return _core.deg2rad(input)


def deg2rad_(input: Tensor) -> Tensor:
    """As `deg2rad`, but writes the result into `input`, and gives that."""
    return update(deg2rad, input)


def rad2deg(input: Tensor) -> Tensor:
    """Radians as degrees."""
    return _core.rad2deg(input)


def rad2deg_(input: Tensor) -> Tensor:
    """As `rad2deg`, but writes the result into `input`, and gives that."""
    return update(rad2deg, input)


def erf(input: Tensor) -> Tensor:
    """The error function of `input`."""
    return _core.erf(input)


def erf_(input: Tensor) -> Tensor:
    """As `erf`, but writes the result into `input`, and gives that."""
    return update(erf, input)


def erfc(input: Tensor) -> Tensor:
    """`1 - erf(input)`, which keeps its precision where `input` is large."""
    return _core.erfc(input)


def erfc_(input: Tensor) -> Tensor:
    """As `erfc`, but writes the result into `input`, and gives that."""
    return update(erfc, input)


def erfinv(input: Tensor) -> Tensor:
    """The inverse of the error function."""
    return _core.erfinv(input)


def erfinv_(input: Tensor) -> Tensor:
    """As `erfinv`, but writes the result into `input`, and gives that."""
    return update(erfinv, input)


def lgamma(input: Tensor) -> Tensor:
    """The logarithm of the absolute value of the gamma function."""
    return _core.lgamma(input)


def lgamma_(input: Tensor) -> Tensor:
    """As `lgamma`, but writes the result into `input`, and gives that."""
    return update(lgamma, input)


def digamma(input: Tensor) -> Tensor:
    """The derivative of Tensor.lgamma."""
    return _core.digamma(input)


def digamma_(input: Tensor) -> Tensor:
    """As `digamma`, but writes the result into `input`, and gives that."""
    return update(digamma, input)


class Methods(_core.TensorBase):
    """The generated methods of a tensor."""

    detach = detach
    minimum = minimum
    maximum = maximum
    neg = neg
    neg_ = neg_
    negative = negative
    negative_ = negative_
    abs = abs
    abs_ = abs_
    absolute = absolute
    absolute_ = absolute_
    sign = sign
    sign_ = sign_
    sgn = sgn
    sgn_ = sgn_
    exp = exp
    exp_ = exp_
    log = log
    log_ = log_
    log1p = log1p
    log1p_ = log1p_
    sqrt = sqrt
    sqrt_ = sqrt_
    rsqrt = rsqrt
    rsqrt_ = rsqrt_
    sin = sin
    sin_ = sin_
    cos = cos
    cos_ = cos_
    tanh = tanh
    tanh_ = tanh_
    sigmoid = sigmoid
    sigmoid_ = sigmoid_
    relu = relu
    relu_ = relu_
    gelu = gelu
    silu = silu
    clamp = clamp
    clamp_ = clamp_
    clip = clip
    clip_ = clip_
    eq = eq
    ne = ne
    not_equal = not_equal
    lt = lt
    less = less
    le = le
    less_equal = less_equal
    gt = gt
    greater = greater
    ge = ge
    greater_equal = greater_equal
    logical_and = logical_and
    logical_and_ = logical_and_
    logical_or = logical_or
    logical_or_ = logical_or_
    logical_xor = logical_xor
    logical_xor_ = logical_xor_
    logical_not = logical_not
    logical_not_ = logical_not_
    isfinite = isfinite
    matmul = matmul
    outer = outer
    masked_select = masked_select
    masked_scatter = masked_scatter
    masked_scatter_ = masked_scatter_
    floor = floor
    floor_ = floor_
    ceil = ceil
    ceil_ = ceil_
    trunc = trunc
    trunc_ = trunc_
    fix = fix
    fix_ = fix_
    frac = frac
    frac_ = frac_
    floor_divide = floor_divide
    floor_divide_ = floor_divide_
    remainder = remainder
    remainder_ = remainder_
    fmod = fmod
    fmod_ = fmod_
    gcd = gcd
    gcd_ = gcd_
    lcm = lcm
    lcm_ = lcm_
    bitwise_not = bitwise_not
    bitwise_not_ = bitwise_not_
    bitwise_left_shift = bitwise_left_shift
    bitwise_left_shift_ = bitwise_left_shift_
    bitwise_right_shift = bitwise_right_shift
    bitwise_right_shift_ = bitwise_right_shift_
    isnan = isnan
    isinf = isinf
    isposinf = isposinf
    isneginf = isneginf
    signbit = signbit
    isclose = isclose
    nan_to_num = nan_to_num
    nan_to_num_ = nan_to_num_
    fmin = fmin
    fmax = fmax
    copysign = copysign
    copysign_ = copysign_
    heaviside = heaviside
    heaviside_ = heaviside_
    lerp = lerp
    lerp_ = lerp_
    addcmul = addcmul
    addcmul_ = addcmul_
    addcdiv = addcdiv
    addcdiv_ = addcdiv_
    kron = kron
    trace = trace
    renorm = renorm
    renorm_ = renorm_
    count_nonzero = count_nonzero
    amax = amax
    amin = amin
    argmax = argmax
    argmin = argmin
    any = any
    all = all
    logsumexp = logsumexp
    logcumsumexp = logcumsumexp
    multinomial = multinomial
    transpose = transpose
    unsqueeze = unsqueeze
    diagonal = diagonal
    diag_embed = diag_embed
    tril = tril
    triu = triu
    histc = histc
    reciprocal = reciprocal
    reciprocal_ = reciprocal_
    exp2 = exp2
    exp2_ = exp2_
    expm1 = expm1
    expm1_ = expm1_
    log2 = log2
    log2_ = log2_
    log10 = log10
    log10_ = log10_
    ldexp = ldexp
    ldexp_ = ldexp_
    hypot = hypot
    hypot_ = hypot_
    logaddexp = logaddexp
    logaddexp2 = logaddexp2
    xlogy = xlogy
    xlogy_ = xlogy_
    tan = tan
    tan_ = tan_
    asin = asin
    asin_ = asin_
    arcsin = arcsin
    arcsin_ = arcsin_
    acos = acos
    acos_ = acos_
    arccos = arccos
    arccos_ = arccos_
    atan = atan
    atan_ = atan_
    arctan = arctan
    arctan_ = arctan_
    atan2 = atan2
    atan2_ = atan2_
    arctan2 = arctan2
    arctan2_ = arctan2_
    sinh = sinh
    sinh_ = sinh_
    cosh = cosh
    cosh_ = cosh_
    asinh = asinh
    asinh_ = asinh_
    arcsinh = arcsinh
    arcsinh_ = arcsinh_
    acosh = acosh
    acosh_ = acosh_
    arccosh = arccosh
    arccosh_ = arccosh_
    atanh = atanh
    atanh_ = atanh_
    arctanh = arctanh
    arctanh_ = arctanh_
    sinc = sinc
    sinc_ = sinc_
    deg2rad = deg2rad
    deg2rad_ = deg2rad_
    rad2deg = rad2deg
    rad2deg_ = rad2deg_
    erf = erf
    erf_ = erf_
    erfc = erfc
    erfc_ = erfc_
    erfinv = erfinv
    erfinv_ = erfinv_
    lgamma = lgamma
    lgamma_ = lgamma_
    digamma = digamma
    digamma_ = digamma_
