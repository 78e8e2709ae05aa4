"""The functions that neural networks are made of."""

import math
from collections.abc import Callable

import numpy

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import DType, Ints, ints, refuse
from gestalt._writing import activate
from gestalt.nn._activations import *  # noqa: F403
from gestalt.nn._experts import *  # noqa: F403
from gestalt.nn._fused import *  # noqa: F403
from gestalt.nn._losses import *  # noqa: F403
from gestalt.nn._ops import *  # noqa: F403
from gestalt.nn._windows import *  # noqa: F403

sigmoid = Tensor.sigmoid
tanh = Tensor.tanh
softmax = Tensor.softmax
log_softmax = Tensor.log_softmax

_BHMK = 2
_BAG_MODES = {"sum": 1, "max": 3, "mean": 5}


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


def _drop(
    op: Callable[[Tensor], Tensor], input: Tensor, p: float, on: bool, inplace: bool
) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"the probability of dropout must be from 0 to 1, not {p}")
    return activate(op, input, inplace) if on and p else input


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeros each element with probability `p`, and scales the rest up to match.

    The mask is the same on every layout and device.
    """
    return _drop(lambda x: _core.dropout(x, p), input, p, training, inplace)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of [N, C, L] or [C, L]."""
    return _drop(lambda x: _core.feature_dropout(x, p, x.ndim - 1), input, p, training, inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of [N, C, H, W]."""
    return _drop(lambda x: _core.feature_dropout(x, p, 2), input, p, training, inplace)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of [N, C, D, H, W] or [C, D, H, W]."""
    return _drop(lambda x: _core.feature_dropout(x, p, x.ndim - 3), input, p, training, inplace)


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """The dropout for SELU, which keeps a mean of 0 and a variance of 1."""
    return _drop(lambda x: _core.alpha_dropout(x, p, x.ndim), input, p, training, inplace)


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels of [N, C, ...]."""
    return _drop(lambda x: _core.alpha_dropout(x, p, 2), input, p, training, inplace)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` [V, C] that the ids in `input` [...] name, as [..., C].

    Row `padding_idx` gets no gradient. With `max_norm`, longer rows are first shrunk in place.
    """
    refuse("embedding", sparse=sparse)
    if padding_idx is None and max_norm is None and not scale_grad_by_freq:
        return _core.embedding(weight, input)
    return _core.embedding_with(
        weight,
        input,
        use_padding_index=padding_idx is not None,
        padding_index=padding_idx,
        scale_by_frequency=scale_grad_by_freq,
        max_norm=max_norm,
        norm_order=norm_type,
    )


def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of each bag of rows of `weight` [V, C], as [B, C].

    The bags are the rows of `input` [B, N], or the runs of `input` [N] that start at `offsets`.
    """
    refuse("embedding_bag", sparse=sparse)
    if mode not in _BAG_MODES:
        raise ValueError(f"mode is one of {list(_BAG_MODES)}, not {mode!r}")
    bags = _core.embedding_bag(
        weight,
        input,
        offsets,
        per_sample_weights,
        _BAG_MODES[mode],
        use_padding_index=padding_idx is not None,
        padding_index=padding_idx,
        scale_by_frequency=scale_grad_by_freq,
        max_norm=max_norm,
        norm_order=norm_type,
    )
    return bags[:-1] if include_last_offset and offsets is not None else bags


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


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel of each image of [N, C, ...], and moves the running statistics.

    Without `use_input_stats`, it normalises by the running ones instead.
    """
    if not use_input_stats and running_mean is None:
        raise ValueError("instance_norm needs running statistics if it is not to use the input's")
    return _core.instance_norm(
        input,
        weight,
        bias,
        running_mean,
        running_var,
        evaluate=not use_input_stats,
        momentum=momentum,
        epsilon=eps,
    )


def rotary_embedding(
    input: Tensor, frequencies: Tensor, positions: Tensor, interleaved: bool = False
) -> Tensor:
    """Rotates pair i of the last dimension by positions * frequencies[i]."""
    return _core.rotary_embedding(input, frequencies, positions, interleaved)


def _with_one_batch(x: Tensor, batch: tuple[int, ...]) -> Tensor:
    rest = (1, *x.shape)[-3:]
    return x.expand(*batch, *rest).reshape(math.prod(batch), *rest)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    window: int | None = None,
    seq_start: Tensor | None = None,
) -> Tensor:
    """Fused attention on [..., heads, sequence, head size], or with no heads.

    A bool mask is true where a query may look, and a float mask is added to the scores.
    With `is_causal`, a query sees only the latest `window` keys. `seq_start` is [batch, S + 1]: the
    running totals of the lengths of the S documents in each row, which do not see each other.
    """
    if window is not None and (window < 1 or not is_causal):
        raise ValueError("a window needs is_causal=True, and must be at least 1")
    ranks = {query.ndim, key.ndim, value.ndim}
    if ranks != {4} and min(ranks) >= 2:
        batch = numpy.broadcast_shapes(*(t.shape[:-3] for t in (query, key, value)))
        query, key, value = (_with_one_batch(t, batch) for t in (query, key, value))
        if attn_mask is not None and attn_mask.ndim > 3:
            attn_mask = _with_one_batch(attn_mask, batch)
        result = scaled_dot_product_attention(
            query,
            key,
            value,
            attn_mask,
            dropout_p,
            is_causal,
            scale,
            enable_gqa,
            window=window,
            seq_start=seq_start,
        )
        return result.reshape((*batch, *result.shape[1:])[-max(ranks) :])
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
        window=window,
        query_seq_start=None if seq_start is None else seq_start.int(),
    )
