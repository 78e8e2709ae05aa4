"""Written by scripts/generate.py from the public headers. Do not edit it."""
# fmt: off
# ruff: noqa: E501, I001

from __future__ import annotations

from typing import TYPE_CHECKING
from gestalt import _core
from gestalt._types import Ints, Reduction, reduction_code

if TYPE_CHECKING:
    from gestalt._tensor import Tensor

__all__ = [
    "bilinear",
    "binary_cross_entropy",
    "cosine_embedding_loss",
    "cosine_similarity",
    "expert_counts",
    "glu",
    "group_norm",
    "hardshrink",
    "hinge_embedding_loss",
    "linear",
    "load_balancing_loss",
    "local_response_norm",
    "logsigmoid",
    "margin_ranking_loss",
    "mse_loss",
    "normalize",
    "one_hot",
    "pixel_shuffle",
    "pixel_unshuffle",
    "poisson_nll_loss",
    "prelu",
    "smooth_l1_loss",
    "soft_margin_loss",
    "softplus",
    "softsign",
    "tanhshrink",
]


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """functional.leaky_relu with learnt slopes: `weight` has one in all, or one for each channel
    of `input`, which is its dimension 1.
    """
    return _core.prelu(input, weight)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * input)) / beta`, or just `input` where `beta * input` is above
    `threshold`.
    """
    return _core.softplus(input, beta, threshold)


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(input))`, computed without underflow."""
    return _core.logsigmoid(input)


def softsign(input: Tensor) -> Tensor:
    """`input / (1 + |input|)`."""
    return _core.softsign(input)


def tanhshrink(input: Tensor) -> Tensor:
    """`input - tanh(input)`."""
    return _core.tanhshrink(input)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 where `|input| <= lambd`, and `input` elsewhere."""
    return _core.hardshrink(input, lambd)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of `input` along `dim`, times the sigmoid of the second half."""
    return _core.glu(input, dim)


def expert_counts(choices: Tensor, experts: int) -> Tensor:
    """How often `choices` names each of the `experts`, as an i64 vector. A number out of range
    is an error.
    """
    return _core.expert_counts(choices, experts)


def load_balancing_loss(probabilities: Tensor, choices: Tensor) -> Tensor:
    """The sum over the experts of each one's share of the `choices` times its mean probability,
    times the number of experts. It is 1 for a balanced router, 0 for no tokens, and f32 at
    least. `probabilities` is [..., experts], and `choices` is [..., k].
    """
    return _core.load_balancing_loss(probabilities, choices)


def group_norm(input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05) -> Tensor:
    """Gives each of `num_groups` runs of channels, in each image of `input` [N, C, ...], mean 0
    and variance 1, and applies `weight` and `bias`, which are [C] or None. The result has the
    dtype of `input`.
    """
    return _core.group_norm(input, num_groups, weight, bias, eps)


def local_response_norm(input: Tensor, size: int, alpha: float = 0.0001, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """`input` over `(k + alpha * m) ** beta`, where m is the mean square of `size` neighbouring
    channels.
    """
    return _core.local_response_norm(input, size, alpha, beta, k)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input` [..., in] times the transpose of `weight` [out, in], plus `bias` [out], which may
    be None.
    """
    return _core.linear(input, weight, bias)


def mse_loss(input: Tensor, target: Tensor, reduction: Reduction = 'mean') -> Tensor:
    """The squared difference of `input` and `target`, which have one shape."""
    return _core.mse_loss(input, target, reduction_code(reduction))


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """i64 zeros with a new last dimension of `num_classes`, and a 1 at each of the `tensor`. If
    `num_classes` is negative, it reads the largest label and takes one more.
    """
    return _core.one_hot(tensor, num_classes)


def smooth_l1_loss(input: Tensor, target: Tensor, *, beta: float = 1.0, reduction: Reduction = 'mean') -> Tensor:
    """Half the square of `input - target` over `beta`, up to a difference of `beta`, and beyond
    that a line of slope 1. With a `beta` of 0 it is the L1 loss. The two have one shape.
    """
    return _core.smooth_l1_loss(input, target, beta, reduction_code(reduction))


def binary_cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: Reduction = 'mean') -> Tensor:
    """The cross entropy between the probabilities `input` and `target`, which have one shape,
    times `weight`. No logarithm counts as less than -100.
    """
    return _core.binary_cross_entropy(input, target, weight, reduction_code(reduction))


def soft_margin_loss(input: Tensor, target: Tensor, *, reduction: Reduction = 'mean') -> Tensor:
    """`log(1 + exp(-target * input))`, for targets of 1 and -1."""
    return _core.soft_margin_loss(input, target, reduction_code(reduction))


def poisson_nll_loss(input: Tensor, target: Tensor, log_input: bool = True, full: bool = False, *, eps: float = 1e-08, reduction: Reduction = 'mean') -> Tensor:
    """`rate - target * log(rate)`, where `input` is the rate's logarithm if `log_input`, and
    otherwise the rate, to which the logarithm adds `eps`. `full` adds Stirling's estimate of
    `log(target!)`.
    """
    return _core.poisson_nll_loss(input, target, log_input, full, eps, reduction_code(reduction))


def hinge_embedding_loss(input: Tensor, target: Tensor, margin: float = 1.0, *, reduction: Reduction = 'mean') -> Tensor:
    """`input` where `target` is 1, and `max(margin - input, 0)` where it is -1."""
    return _core.hinge_embedding_loss(input, target, margin, reduction_code(reduction))


def margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, *, reduction: Reduction = 'mean') -> Tensor:
    """`max(margin - target * (input1 - input2), 0)`, for targets of 1 and -1."""
    return _core.margin_ranking_loss(input1, input2, target, margin, reduction_code(reduction))


def cosine_embedding_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, *, reduction: Reduction = 'mean') -> Tensor:
    """With c the cosine between `input1` and `input2` along their last dimension, `1 - c` where
    `target` is 1, and `max(c - margin, 0)` where it is -1.
    """
    return _core.cosine_embedding_loss(input1, input2, target, margin, reduction_code(reduction))


def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """For `input1` [..., I], `input2` [..., J] and `weight` [O, I, J], the sum over I and J of
    their product, plus `bias` [O], which may be None.
    """
    return _core.bilinear(input1, input2, weight, bias)


def normalize(input: Tensor, p: float = 2.0, dim: Ints = 1, eps: float = 1e-12) -> Tensor:
    """`input` over its norm of that `p` along `dim`, or over `eps` if that is more."""
    return _core.normalize(input, p, dim, eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-08) -> Tensor:
    """The cosine of the angle between `x1` and `x2` along `dim`. Each length counts as at least
    `eps`.
    """
    return _core.cosine_similarity(x1, x2, dim, eps)


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """From [..., C * r * r, H, W] to [..., C, H * r, W * r], where r is `upscale_factor`."""
    return _core.pixel_shuffle(input, upscale_factor)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """From [..., C, H * r, W * r] to [..., C * r * r, H, W], where r is `downscale_factor`."""
    return _core.pixel_unshuffle(input, downscale_factor)
