"""Written by scripts/generate.py from the public headers. Do not edit it."""
# fmt: off
# ruff: noqa: E501, I001

from __future__ import annotations

from typing import TYPE_CHECKING
from gestalt import _core
from gestalt._types import Reduction, reduction_code

if TYPE_CHECKING:
    from gestalt._tensor import Tensor

__all__ = [
    "binary_cross_entropy_with_logits",
    "linear",
    "mse_loss",
]


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input` [..., in] times the transpose of `weight` [out, in], plus `bias` [out], which may
    be None.
    """
    return _core.linear(input, weight, bias)


def mse_loss(input: Tensor, target: Tensor, reduction: Reduction = 'mean') -> Tensor:
    """The squared difference of `input` and `target`, which have one shape."""
    return _core.mse_loss(input, target, reduction_code(reduction))


def binary_cross_entropy_with_logits(input: Tensor, target: Tensor, *, reduction: Reduction = 'mean') -> Tensor:
    """The cross entropy between `sigmoid(input)` and the probabilities `target`, of the same
    shape.
    """
    return _core.binary_cross_entropy_with_logits(input, target, reduction_code(reduction))
