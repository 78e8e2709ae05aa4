"""The functions that neural networks are made of."""

import math
from collections.abc import Sequence

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import DType, Ints, Reduction, ints, refuse
from gestalt._writing import activate

sigmoid = Tensor.sigmoid
tanh = Tensor.tanh
softmax = Tensor.softmax
log_softmax = Tensor.log_softmax

_BHMK = 2


def _pair(given: Ints) -> Sequence[int]:
    pair = tuple(given) if isinstance(given, Sequence) else (given, given)
    if len(pair) != 2 or isinstance(given, str):
        raise NotImplementedError(f"a size is one number or two, not {given!r}")
    return pair


def _steps(given: Ints) -> Sequence[int]:
    if min(_pair(given)) < 1:
        raise ValueError(f"a stride or a dilation must be at least 1, not {given}")
    return _pair(given)


def _reduction(name: Reduction) -> int:
    if name not in (names := ("mean", "sum", "none")):
        raise ValueError(f"the reduction is mean, sum or none, not {name!r}")
    return names.index(name)


def _trailing(input: Tensor, normalized_shape: Ints) -> int:
    shape = tuple(ints([normalized_shape]))
    if input.shape[-len(shape) :] != shape:
        raise ValueError(f"{input.shape} does not end in the normalized_shape {list(shape)}")
    return len(shape)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return activate(_core.relu, input, inplace)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return activate(_core.silu, input, inplace)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    refuse("gelu", approximate=approximate not in ("none", "tanh"))
    return _core.gelu_tanh(input) if approximate == "tanh" else _core.gelu(input)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"the probability of dropout must be from 0 to 1, not {p}")
    return activate(lambda x: _core.dropout(x, p), input, inplace) if training and p else input


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _core.linear(input, weight, bias)


def embedding(input: Tensor, weight: Tensor) -> Tensor:
    return _core.embedding(weight, input)


def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float = 0.0) -> Tensor:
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
    return _core.layer_norm(input, weight, bias, eps, _trailing(input, normalized_shape))


def rms_norm(
    input: Tensor, normalized_shape: Ints, weight: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    return _core.rms_norm(input, weight, eps, _trailing(input, normalized_shape))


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
    """Uses the statistics of the whole batch, however it is split."""
    return _core.batch_norm(
        input, weight, bias, running_mean, running_var, not training, momentum, eps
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
    refuse("conv2d", groups=groups < 1)
    return _core.conv2d(
        input, weight, bias, _steps(stride), _pair(padding), _steps(dilation), groups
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
    refuse("max_pool2d", return_indices=return_indices)
    window = *_pair(kernel_size), _steps(kernel_size if stride is None else stride), _pair(padding)
    return _core.max_pool2d(input, *window, _steps(dilation), ceil_mode)


def avg_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    window = *_pair(kernel_size), _steps(kernel_size if stride is None else stride), _pair(padding)
    return _core.avg_pool2d(input, *window, ceil_mode, not count_include_pad)


def adaptive_avg_pool2d(input: Tensor, output_size: Ints) -> Tensor:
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
    """Takes [batch, heads, sequence, head size]. A bool mask is true where a query may look."""
    if query.ndim == 4 == key.ndim and key.shape[1] not in (1, query.shape[1]) and not enable_gqa:
        raise ValueError("the key has fewer heads than the query, which needs enable_gqa=True")
    if attn_mask is not None and attn_mask.dtype == DType.bool:
        attn_mask = _core.where(attn_mask, 0.0, -math.inf).to(query.dtype)
    if attn_mask is not None and query.ndim == 4 == key.ndim:
        attn_mask = attn_mask.expand(*attn_mask.shape[:-2], query.shape[2], key.shape[2])
    form = *[_BHMK] * 4, 0, is_causal, 0
    weights = attn_mask, 0.0 if scale is None else scale or -0.0, dropout_p
    return _core.attention(query, key, value, *form, *weights, None, None, 0, 0, None)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The classes are dimension 1, and the target holds their numbers."""
    if input.ndim > 2:
        input = input.permute(0, *range(2, input.ndim), 1)
    return _core.cross_entropy(
        input, target, _reduction(reduction), weight, label_smoothing, ignore_index
    )


def mse_loss(input: Tensor, target: Tensor, reduction: Reduction = "mean") -> Tensor:
    return _core.mse_loss(input, target, _reduction(reduction))


def binary_cross_entropy_with_logits(
    input: Tensor, target: Tensor, *, reduction: Reduction = "mean"
) -> Tensor:
    return _core.binary_cross_entropy_with_logits(input, target, _reduction(reduction))
