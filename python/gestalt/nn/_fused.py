"""The ops that do the work of several. Plain code is fused as well, so few models need them."""

from typing import Literal

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import Reduction, reduction_code

__all__ = ["add_layer_norm", "add_rms_norm", "linear_activation", "linear_cross_entropy"]

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]
_ACTIVATIONS = {"relu": 1, "gelu": 2, "gelu_tanh": 3, "silu": 4}


def activation_code(activation: Activation) -> int:
    """The number that the C library has for an activation."""
    if activation not in _ACTIVATIONS:
        raise ValueError(f"activation is one of {', '.join(_ACTIVATIONS)}, not {activation!r}")
    return _ACTIVATIONS[activation]


def linear_activation(
    input: Tensor, weight: Tensor, bias: Tensor | None, activation: Activation
) -> Tensor:
    """`linear`, and then the activation."""
    return _core.linear_activation(input, weight, bias, activation_code(activation))


def add_layer_norm(
    stream: Tensor,
    branch: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """Gives the layer norm of `stream + branch`, and that sum in the stream's dtype.

    Under autocast the norm has autocast's dtype, ready for a matrix product.
    """
    return _core.add_layer_norm(stream, branch, weight, bias, epsilon=eps)


def add_rms_norm(
    stream: Tensor, branch: Tensor | None, weight: Tensor | None = None, eps: float = 1e-5
) -> tuple[Tensor, Tensor]:
    """The same as `add_layer_norm`, with an RMS norm."""
    return _core.add_rms_norm(stream, branch, weight, epsilon=eps)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross entropy of `linear(input, linear_weight)`, whose last dimension is the classes."""
    return _core.linear_cross_entropy(
        input,
        linear_weight,
        target,
        reduction=reduction_code(reduction),
        class_weights=weight,
        label_smoothing=label_smoothing,
        use_ignore_index=True,
        ignore_index=ignore_index,
    )
