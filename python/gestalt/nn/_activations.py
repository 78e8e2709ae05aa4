"""The less common activations, and a distance."""

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import DType
from gestalt._writing import activate

__all__ = [
    "celu",
    "elu",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "mish",
    "pairwise_distance",
    "relu6",
    "rrelu",
    "selu",
    "softmin",
    "softshrink",
    "threshold",
]


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and `negative_slope * input` elsewhere."""
    return activate(lambda x: _core.leaky_relu(x, negative_slope), input, inplace)


def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """`leaky_relu` with random slopes between the bounds, or outside training their mean."""
    if training:
        return activate(lambda x: _core.rrelu(x, lower, upper), input, inplace)
    return leaky_relu(input, (lower + upper) / 2, inplace)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and `alpha * (exp(input) - 1)` elsewhere."""
    return activate(lambda x: _core.elu(x, alpha), input, inplace)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and `alpha * (exp(input / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise ValueError("celu divides by alpha, so that cannot be 0")
    return activate(lambda x: _core.celu(x, alpha), input, inplace)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu` with the alpha and the scale that keep a variance of 1."""
    return activate(_core.selu, input, inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * tanh(softplus(input))`."""
    return activate(_core.mish, input, inplace)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`clamp`, but with a gradient of zero at the bounds themselves."""
    return activate(lambda x: _core.hardtanh(x, min_val, max_val), input, inplace)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`hardtanh` from 0 to 6."""
    return activate(lambda x: _core.hardtanh(x, 0, 6), input, inplace)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`input / 6 + 1 / 2`, clamped to [0, 1]."""
    return activate(_core.hardsigmoid, input, inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * hardsigmoid(input)`."""
    return activate(_core.hardswish, input, inplace)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`value` where `input <= threshold`, and `input` elsewhere."""
    return activate(lambda x: _core.threshold(x, threshold, value), input, inplace)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 where `|input| <= lambd`, and elsewhere `input` moved toward zero by `lambd`."""
    if not lambd >= 0:
        raise ValueError(f"softshrink cannot shrink by {lambd}")
    return _core.softshrink(input, lambd)


def softmin(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """`softmax` of `-input`."""
    return (-input).softmax(dim, dtype)


def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The norm of `x1 - x2 + eps` along the last dimension."""
    return (x1 - x2 + eps).norm(p, -1, keepdim)
