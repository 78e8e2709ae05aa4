"""The functions that neural networks are made of."""

import math
from collections.abc import Sequence

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import DType, Ints, Reduction, ints, reduction_code, refuse, warn
from gestalt._writing import activate, has_gradient
from gestalt.nn._ops import *  # noqa: F403

sigmoid = Tensor.sigmoid
tanh = Tensor.tanh
softmax = Tensor.softmax
log_softmax = Tensor.log_softmax

_BHMK = 2


def _pair(given: Ints) -> tuple[int, int]:
    pair = tuple(given) if isinstance(given, Sequence) else (given, given)
    if len(pair) != 2 or isinstance(given, str):
        raise NotImplementedError(f"a size is one number or two, not {given!r}")
    return pair[0], pair[1]


def _steps(given: Ints) -> Sequence[int]:
    if min(_pair(given)) < 1:
        raise ValueError(f"a stride or a dilation must be at least 1, not {given}")
    return _pair(given)


def _trailing(input: Tensor, normalized_shape: Ints) -> int:
    shape = tuple(ints([normalized_shape]))
    if input.shape[-len(shape) :] != shape:
        raise ValueError(f"{input.shape} does not end in the normalized_shape {list(shape)}")
    return len(shape)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and 0 elsewhere."""
    return activate(_core.relu, input, inplace)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`."""
    return activate(_core.silu, input, inplace)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`input` times the normal distribution function, or with "tanh" the form that GPT-2 uses."""
    refuse("gelu", approximate=approximate not in ("none", "tanh"))
    return _core.gelu_tanh(input) if approximate == "tanh" else _core.gelu(input)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeros each element with probability `p`, and scales the rest up to match.

    The mask is the same on every layout and device.
    """
    if not 0 <= p <= 1:
        raise ValueError(f"the probability of dropout must be from 0 to 1, not {p}")
    return activate(lambda x: _core.dropout(x, p), input, inplace) if training and p else input


def embedding(input: Tensor, weight: Tensor) -> Tensor:
    """The rows of `weight` [V, C] that the ids in `input` [...] name, as [..., C]."""
    return _core.embedding(weight, input)


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float = 0.0) -> Tensor:
    """Adds `value` around `input`. `pad` has a (before, after) pair for each last dimension.

    The pair of the very last dimension comes first.
    """
    refuse("pad", mode=mode != "constant")
    for back, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        input = _core.pad(input, -back, before, after, value)
    return input


def layer_norm(
    input: Tensor,
    normalized_shape: Ints,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Gives the last dimensions mean 0 and variance 1, and applies the weight and the bias."""
    return _core.layer_norm(
        input, weight, bias, epsilon=eps, dims=_trailing(input, normalized_shape)
    )


def rms_norm(
    input: Tensor, normalized_shape: Ints, weight: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Divides by the root mean square over the last dimensions, and applies the weight."""
    return _core.rms_norm(input, weight, epsilon=eps, dims=_trailing(input, normalized_shape))


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel of [N, C, ...].

    In training it uses the statistics of the whole batch, however that is split, and moves the
    running ones towards them.
    """
    refuse("batch_norm", momentum=momentum is None and training and running_mean is not None)
    return _core.batch_norm(
        input,
        weight,
        bias,
        running_mean,
        running_var,
        evaluate=not training,
        momentum=momentum,
        epsilon=eps,
    )


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Convolves `input` [N, C, H, W] with `weight` [K, C / groups, R, S]."""
    refuse("conv2d", groups=groups < 1)
    return _core.conv2d(
        input,
        weight,
        bias,
        stride=_steps(stride),
        padding=_pair(padding),
        dilation=_steps(dilation),
        groups=groups,
    )


def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Tensor:
    """The largest value in each window of [N, C, H, W]."""
    refuse("max_pool2d", return_indices=return_indices)
    return _core.max_pool2d(
        input,
        *_pair(kernel_size),
        stride=_steps(kernel_size if stride is None else stride),
        padding=_pair(padding),
        dilation=_steps(dilation),
        ceil_mode=ceil_mode,
    )


def avg_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of [N, C, H, W]."""
    return _core.avg_pool2d(
        input,
        *_pair(kernel_size),
        stride=_steps(kernel_size if stride is None else stride),
        padding=_pair(padding),
        ceil_mode=ceil_mode,
        exclude_padding=not count_include_pad,
    )


def adaptive_avg_pool2d(input: Tensor, output_size: Ints) -> Tensor:
    """Averages [N, C, H, W] down to a height and width of `output_size`."""
    return _core.adaptive_avg_pool2d(input, *_pair(output_size))


def rotary_embedding(
    input: Tensor, frequencies: Tensor, positions: Tensor, interleaved: bool = False
) -> Tensor:
    """Rotates pair i of the last dimension by positions * frequencies[i]."""
    return _core.rotary_embedding(input, frequencies, positions, interleaved)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Fused attention on [batch, heads, sequence, head size].

    A bool mask is true where a query may look, and a float mask is added to the scores.
    """
    if query.ndim == 4 == key.ndim and key.shape[1] not in (1, query.shape[1]) and not enable_gqa:
        raise ValueError("the key has fewer heads than the query, which needs enable_gqa=True")
    if attn_mask is not None and attn_mask.dtype == DType.bool:
        attn_mask = _core.where(attn_mask, 0.0, -math.inf).to(query.dtype)
    if attn_mask is not None and query.ndim == 4 == key.ndim:
        attn_mask = attn_mask.expand(*attn_mask.shape[:-2], query.shape[2], key.shape[2])
    return _core.attention(
        query,
        key,
        value,
        query_layout=_BHMK,
        mask=is_causal,
        bias=attn_mask,
        scale=scale,
        dropout=dropout_p,
    )


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits whose classes are dimension 1. `target` holds the classes' numbers."""
    if has_gradient(weight):
        warn("cross_entropy gives its class weights no gradient. Detach them if that is meant")
    if input.ndim > 2:
        input = input.permute(0, *range(2, input.ndim), 1)
    return _core.cross_entropy(
        input,
        target,
        reduction=reduction_code(reduction),
        class_weights=weight,
        label_smoothing=label_smoothing,
        use_ignore_index=True,
        ignore_index=ignore_index,
    )
