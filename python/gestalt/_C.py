"""Fused ops, under the names that OneFlow gives them."""

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import Ints
from gestalt.nn import functional

_MASKS = "none", "causal_from_top_left", "causal_from_bottom_right"


def _layout(name: str | None) -> int | None:
    return None if name is None else _core.attention_layout_parse(name)


def fused_multi_head_attention_inference_v2(
    *,
    query: Tensor,
    query_layout: str,
    query_head_size: int | None = None,
    query_seq_start: Tensor | None = None,
    query_max_seq_len: int | None = None,
    key: Tensor | None = None,
    key_layout: str | None = None,
    key_seq_start: Tensor | None = None,
    key_seq_len: Tensor | None = None,
    key_max_seq_len: int | None = None,
    value: Tensor | None = None,
    value_layout: str | None = None,
    attn_bias: Tensor | None = None,
    output_layout: str = "BM(HK)",
    scale: float | None = None,
    causal: bool | None = None,
    attn_mask_type: str | None = None,
    causal_diagonal_offset: int = 0,
    window: int | None = None,
) -> Tensor:
    """Attention in any layout of docs/attention.md. Despite its name, it is differentiable."""
    if causal is not None and attn_mask_type is not None:
        raise ValueError("give `causal` or `attn_mask_type`, not both")
    if attn_mask_type not in (None, *_MASKS):
        raise ValueError(f"attn_mask_type is one of {', '.join(_MASKS)}, not {attn_mask_type!r}")
    mask = _MASKS.index(attn_mask_type) if attn_mask_type else bool(causal)
    return _core.attention(
        query,
        key,
        value,
        query_layout=_layout(query_layout),
        key_layout=_layout(key_layout),
        value_layout=_layout(value_layout),
        output_layout=_layout(output_layout),
        head_size=query_head_size,
        mask=mask,
        diagonal_offset=causal_diagonal_offset,
        window=window,
        bias=attn_bias,
        scale=scale,
        query_seq_start=query_seq_start,
        key_seq_start=key_seq_start,
        query_max_seq_len=query_max_seq_len,
        key_max_seq_len=key_max_seq_len,
        key_seq_len=key_seq_len,
    )


def _as_bmhk(name: str, tensor: Tensor, layout: str, part: int, head_size: int | None) -> Tensor:
    """A view of the key, which is `part` -2 of a fused layout, or of the value, which is -1."""
    _layout(layout)
    outer, bracket, merged = layout.partition("(")
    if not outer or tensor.ndim != len(outer) + len(bracket):
        raise ValueError(f"{name} of {tensor.shape} is not a dense tensor in the layout {layout}")
    if merged:
        parts = int(merged.strip("HK)") or 1)
        if not head_size or tensor.shape[2] % (parts * head_size):
            raise ValueError(
                f"{name} of {tensor.shape} in {layout} needs a key_head_size that fits"
            )
        heads = tensor.shape[2] // (parts * head_size)
        tensor = tensor.unflatten(2, (heads, parts, head_size))[:, :, :, max(part, -parts)]
    order = outer + "HK" * bool(merged)
    return tensor.permute([order.index(letter) for letter in "BMHK"])


def fused_attention_concat_past_key_value(
    *,
    past_key: Tensor | None = None,
    past_key_layout: str,
    past_value: Tensor | None = None,
    past_value_layout: str,
    key: Tensor,
    key_layout: str,
    value: Tensor,
    value_layout: str,
    key_head_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The keys and the values, each after its past ones, and in the layout of those."""
    if key_head_size is None:
        sizes = [t.shape[3] for t in (key, past_key) if t is not None and t.ndim == 4]
        key_head_size = sizes[0] if sizes else None
    heads = _as_bmhk("key", key, key_layout, -2, key_head_size).shape[2]

    def join(name: str, past: Tensor | None, wanted: str, new: Tensor, given: str) -> Tensor:
        if "2" in wanted or "3" in wanted or wanted.startswith("("):
            raise ValueError(f"past_{name}_layout must be dense and hold one tensor, not {wanted}")
        _layout(wanted)
        part, size = -2 if name == "key" else -1, key_head_size
        if name == "value" and given.endswith("(HK)") and heads:  # it may have a size of its own
            size = new.shape[-1] // heads
        new = _as_bmhk(name, new, given, part, size)
        parts = [] if past is None else [_as_bmhk(f"past_{name}", past, wanted, part, new.shape[3])]
        order = ["BMHK".index(letter) for letter in wanted if letter.isalpha()]
        joined = _core.concat([t.permute(order) for t in [*parts, new]], order.index(1))
        return joined.flatten(2) if "(" in wanted else joined

    return (
        join("key", past_key, past_key_layout, key, key_layout),
        join("value", past_value, past_value_layout, value, value_layout),
    )


def _normalized(x: Tensor, begin_norm_axis: int) -> Ints:
    if not -x.ndim <= begin_norm_axis < x.ndim:
        raise ValueError(f"begin_norm_axis is {begin_norm_axis}, but the shape is {x.shape}")
    return x.shape[begin_norm_axis:]


def layer_norm(
    x: Tensor, begin_norm_axis: int, begin_params_axis: int, epsilon: float = 1e-5
) -> Tensor:
    """Gives the dimensions from `begin_norm_axis` on mean 0 and variance 1."""
    return functional.layer_norm(x, _normalized(x, begin_norm_axis), eps=epsilon)


def layer_norm_affine(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    begin_norm_axis: int,
    begin_params_axis: int,
    epsilon: float = 1e-5,
) -> Tensor:
    """`layer_norm`, times `gamma` and plus `beta`, which start at `begin_params_axis`."""
    if not gamma.shape == beta.shape == x.shape[begin_params_axis:]:
        raise ValueError(f"gamma and beta must have the shape {x.shape[begin_params_axis:]}")
    if gamma.shape == _normalized(x, begin_norm_axis):
        return functional.layer_norm(x, gamma.shape, gamma, beta, epsilon)
    return layer_norm(x, begin_norm_axis, begin_params_axis, epsilon) * gamma + beta


def rms_norm(
    x: Tensor, weight: Tensor | None, normalized_shape: Ints, epsilon: float = 1e-6
) -> Tensor:
    """`functional.rms_norm`, with the weight before the shape."""
    return functional.rms_norm(x, normalized_shape, weight, epsilon)


def rms_layer_norm(hidden_states: Tensor, weight: Tensor, variance_epsilon: float) -> Tensor:
    """`rms_norm` over the last dimension."""
    return rms_norm(hidden_states, weight, hidden_states.shape[-1:], variance_epsilon)


def fused_matmul_bias(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    _add_to_output: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
) -> Tensor:
    """`alpha * x @ weight.T + bias + beta * _add_to_output`."""
    if alpha == 1:
        result = functional.linear(x, weight, bias)
    else:
        result = bias.add(functional.linear(x, weight), alpha=alpha)
    return result if _add_to_output is None else result.add(_add_to_output, alpha=beta)
