"""The elementwise functions that need their arguments handled, or that rename another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from gestalt import _core, _math, _ops
from gestalt._writing import update

if TYPE_CHECKING:
    from gestalt._tensor import Operand, Tensor

__all__ = [
    "allclose",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "clamp_max",
    "clamp_min",
    "div",
    "divide",
    "equal",
    "float_power",
    "logit",
    "multiply",
    "positive",
    "round",
    "rsub",
    "subtract",
    "true_divide",
]


def div(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """`input / other`, which is a float, or that rounded by the mode "floor" or "trunc"."""
    ops = {None: _core.div, "floor": _core.floor_divide, "trunc": _core.trunc_divide}
    if rounding_mode not in ops:
        raise ValueError(f'rounding_mode is None, "floor" or "trunc", not {rounding_mode!r}')
    return ops[rounding_mode](_math.as_tensor(input, other), other)


def divide(input: Operand, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """The same as `div`."""
    return div(input, other, rounding_mode=rounding_mode)


def true_divide(input: Operand, other: Operand) -> Tensor:
    """`input / other`."""
    return div(input, other)


def multiply(input: Operand, other: Operand) -> Tensor:
    """The same as `mul`."""
    return _math.mul(input, other)


def subtract(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """The same as `sub`."""
    return _math.sub(input, other, alpha=alpha)


def rsub(input: Operand, other: Operand, *, alpha: float = 1) -> Tensor:
    """`other - alpha * input`."""
    return _math.sub(other, input, alpha=alpha)


def positive(input: Tensor) -> Tensor:
    """`input` itself."""
    return input


def float_power(input: Operand, exponent: Operand) -> Tensor:
    """`pow`, computed in float64."""
    both: tuple[Any, Any] = _math.as_tensor(input, exponent), exponent
    return _math.pow(*(t.double() if hasattr(t, "double") else t for t in both))


def round(input: Tensor, *, decimals: int = 0) -> Tensor:
    """The nearest number with that many decimal places. A half goes to the even one."""
    return _core.round_decimals(input, decimals) if decimals else _core.round(input)


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """`log(input / (1 - input))`, after `input` is clamped to [eps, 1 - eps] if that is given."""
    return _core.logit(input, -1 if eps is None else eps)


def clamp_min(input: Tensor, min: Operand) -> Tensor:
    """`clamp` with only a lower bound."""
    return _core.clamp(input, min, None)


def clamp_max(input: Tensor, max: Operand) -> Tensor:
    """`clamp` with only an upper bound."""
    return _core.clamp(input, None, max)


def bitwise_and(input: Operand, other: Operand) -> Tensor:
    """`input & other`, for integers or bool."""
    return cast("Tensor", _math.as_tensor(input, other)) & other


def bitwise_or(input: Operand, other: Operand) -> Tensor:
    """`input | other`, for integers or bool."""
    return cast("Tensor", _math.as_tensor(input, other)) | other


def bitwise_xor(input: Operand, other: Operand) -> Tensor:
    """`input ^ other`, for integers or bool."""
    return cast("Tensor", _math.as_tensor(input, other)) ^ other


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere. For global tensors, every rank must call it."""
    return bool(_core.isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and the values are equal. For global tensors, every rank must call it."""
    return input.shape == other.shape and bool((input == other).all())


def div_(input: Tensor, other: Operand, *, rounding_mode: str | None = None) -> Tensor:
    """As `div`, but writes the result into `input`, and gives that."""
    return update(div, input, other, rounding_mode=rounding_mode)


def round_(input: Tensor, *, decimals: int = 0) -> Tensor:
    """As `round`, but writes the result into `input`, and gives that."""
    return update(round, input, decimals=decimals)


def logit_(input: Tensor, eps: float | None = None) -> Tensor:
    """As `logit`, but writes the result into `input`, and gives that."""
    return update(logit, input, eps)


def clamp_min_(input: Tensor, min: Operand) -> Tensor:
    """As `clamp_min`, but writes the result into `input`, and gives that."""
    return update(clamp_min, input, min)


def clamp_max_(input: Tensor, max: Operand) -> Tensor:
    """As `clamp_max`, but writes the result into `input`, and gives that."""
    return update(clamp_max, input, max)


def bitwise_and_(input: Tensor, other: Operand) -> Tensor:
    """As `bitwise_and`, but writes the result into `input`, and gives that."""
    return update(bitwise_and, input, other)


def bitwise_or_(input: Tensor, other: Operand) -> Tensor:
    """As `bitwise_or`, but writes the result into `input`, and gives that."""
    return update(bitwise_or, input, other)


def bitwise_xor_(input: Tensor, other: Operand) -> Tensor:
    """As `bitwise_xor`, but writes the result into `input`, and gives that."""
    return update(bitwise_xor, input, other)


class Methods:
    """Those of the functions that a tensor has as methods."""

    div = div
    divide = divide
    true_divide = true_divide
    multiply = multiply
    subtract = subtract
    positive = positive
    float_power = float_power
    round = round
    logit = logit
    clamp_min = clamp_min
    clamp_max = clamp_max
    bitwise_and = bitwise_and
    bitwise_or = bitwise_or
    bitwise_xor = bitwise_xor
    allclose = allclose
    equal = equal
    div_ = div_
    round_ = round_
    logit_ = logit_
    clamp_min_ = clamp_min_
    clamp_max_ = clamp_max_
    bitwise_and_ = bitwise_and_
    bitwise_or_ = bitwise_or_
    bitwise_xor_ = bitwise_xor_
    __itruediv__ = div_
    __ifloordiv__ = _ops.floor_divide_
    __imod__ = _ops.remainder_
    __iand__ = bitwise_and_
    __ior__ = bitwise_or_
    __ixor__ = bitwise_xor_
    __ilshift__ = _ops.bitwise_left_shift_
    __irshift__ = _ops.bitwise_right_shift_
    __pos__ = positive
