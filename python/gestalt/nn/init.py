"""Initial values, written in place. They do not depend on a tensor's layout."""

import math

from gestalt._tensor import Tensor
from gestalt._types import refuse


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise ValueError(f"this initialiser needs at least 2 dimensions, not {tensor.shape}")
    outputs, inputs, *field = tensor.shape
    return {"fan_in": inputs * math.prod(field), "fan_out": outputs * math.prod(field)}


def _kaiming(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    squared_gains = {"linear": 1, "relu": 2, "leaky_relu": 2 / (1 + a * a), "tanh": 25 / 9}
    refuse(
        "kaiming", mode=mode not in _fans(tensor), nonlinearity=nonlinearity not in squared_gains
    )
    return math.sqrt(squared_gains[nonlinearity] / _fans(tensor)[mode])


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


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Normal values with a variance of `2 gain^2 / (fan_in + fan_out)`."""
    return normal_(tensor, std=gain * math.sqrt(2 / sum(_fans(tensor).values())))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform values around 0 with a variance of `2 gain^2 / (fan_in + fan_out)`."""
    bound = gain * math.sqrt(6 / sum(_fans(tensor).values()))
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
