"""Initial values, written in place. They do not depend on a tensor's layout."""

import math

from gestalt import _core
from gestalt._creation import beside, eye, randn, zeros
from gestalt._modes import no_grad
from gestalt._tensor import Tensor
from gestalt._types import DType
from gestalt._writing import like

_LINEAR = ["linear", "sigmoid", *(f"conv{t}{n}d" for t in ("", "_transpose") for n in (1, 2, 3))]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """Private in PyTorch too, where models call it all the same."""
    if tensor.ndim < 2:
        raise ValueError(f"this initialiser needs at least 2 dimensions, not {tensor.shape}")
    outputs, inputs, *field = tensor.shape
    return inputs * math.prod(field), outputs * math.prod(field)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"the mode is fan_in or fan_out, not {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def _squared_gain(nonlinearity: str, slope: float) -> float:
    gains = {"relu": 2, "leaky_relu": 2 / (1 + slope * slope), "tanh": 25 / 9, "selu": 9 / 16}
    if nonlinearity not in gains and nonlinearity not in _LINEAR:
        raise ValueError(f"there is no gain for the nonlinearity {nonlinearity!r}")
    return gains.get(nonlinearity, 1)


def _kaiming(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    return math.sqrt(_squared_gain(nonlinearity, a) / (_calculate_correct_fan(tensor, mode) or 1))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that keeps the variance through a function. `param` is leaky_relu's slope."""
    return math.sqrt(_squared_gain(nonlinearity, 0.01 if param is None else param))


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Sets every element to `val`."""
    tensor.data.fill_(val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    """Sets every element to 0."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Sets every element to 1."""
    return constant_(tensor, 1)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Draws every element from a normal distribution."""
    tensor.data.normal_(mean, std)
    return tensor


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Draws every element uniformly from [a, b)."""
    tensor.data.uniform_(a, b)
    return tensor


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Tensor:
    """Draws every element from the part of a normal distribution that lies in [a, b]."""
    if not (std > 0 and a <= b):
        raise ValueError(f"trunc_normal_ needs std > 0 and a <= b, not {std}, {a} and {b}")
    width = std * math.sqrt(2)
    low, high = math.erf((a - mean) / width), math.erf((b - mean) / width)
    # In fewer bits, a draw of 0 is common enough to put elements of a large weight on the bound.
    uniform = like(tensor, lambda shape, _, where: _core.rand(shape, DType.float64.value, where))
    tensor.data.copy_(((uniform * (high - low) + low).erfinv() * width + mean).clamp(a, b))
    return tensor


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Normal values with a variance of `2 gain^2 / (fan_in + fan_out)`."""
    return normal_(tensor, std=gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor))))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform values around 0 with a variance of `2 gain^2 / (fan_in + fan_out)`."""
    bound = gain * math.sqrt(6 / sum(_calculate_fan_in_and_fan_out(tensor)))
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(
    tensor: Tensor, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Normal values with a variance of `gain^2 / fan`, where `nonlinearity` gives the gain."""
    return normal_(tensor, std=_kaiming(tensor, a, mode, nonlinearity))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """Uniform values around 0 with the variance of `kaiming_normal_`."""
    bound = math.sqrt(3) * _kaiming(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound)


def _matrix_shape(caller: str, tensor: Tensor) -> tuple[int, int]:
    if tensor.ndim != 2:
        raise ValueError(f"{caller} needs a matrix, not {tensor.shape}")
    return tensor.shape[0], tensor.shape[1]


def eye_(tensor: Tensor) -> Tensor:
    """Sets a matrix to ones on its main diagonal, and zeros elsewhere."""
    tensor.data.copy_(eye(*_matrix_shape("eye_", tensor), **beside(tensor, {})))
    return tensor


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Makes a convolution's weight pass on as many of each group's input channels as it can."""
    if tensor.ndim not in (3, 4, 5) or groups < 1 or tensor.shape[0] % groups:
        raise ValueError(f"{tensor.shape} is not the weight of a convolution in {groups} groups")
    outputs, inputs, *field = tensor.shape
    value = zeros(tensor.shape, **beside(tensor, {}))
    centre = (..., *(size // 2 for size in field))
    value[centre] = eye(outputs // groups, inputs, **beside(tensor, {})).repeat(groups, 1)
    tensor.data.copy_(value)
    return tensor


def _orthonormal(rows: Tensor) -> Tensor:
    """Gram-Schmidt by halves, so that nearly all of the work is in matrix products."""
    if len(rows) == 1:
        return rows / rows.norm()
    first, rest = _orthonormal(rows[: len(rows) // 2]), rows[len(rows) // 2 :]
    for _ in range(2):  # the second takes out what rounding left
        rest = rest - rest @ first.T @ first
    return _core.concat([first, _orthonormal(rest)], 0)


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """A random matrix [first dimension, the rest] whose rows or columns have length `gain`.

    Whichever are fewer are orthogonal to each other.
    """
    columns, _ = _calculate_fan_in_and_fan_out(tensor)
    if tensor.numel():
        sizes = sorted([len(tensor), columns])
        wide = _orthonormal(randn(sizes, **beside(tensor, {"dtype": DType.float64}))) * gain
        tensor.data.copy_((wide if len(tensor) <= columns else wide.T).reshape(tensor.shape))
    return tensor


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01) -> Tensor:
    """Normal values, with zeros at random in the fraction `sparsity` of each column."""
    rows, _ = _matrix_shape("sparse_", tensor)
    kept = like(tensor, _core.rand).argsort(0) >= math.ceil(sparsity * rows)
    tensor.data.copy_(like(tensor, _core.randn) * std * kept)
    return tensor
