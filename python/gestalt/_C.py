"""Fused ops, under the names that OneFlow gives them."""

from gestalt import _core
from gestalt._tensor import Tensor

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
        bias=attn_bias,
        scale=scale,
        query_seq_start=query_seq_start,
        key_seq_start=key_seq_start,
        query_max_seq_len=query_max_seq_len,
        key_max_seq_len=key_max_seq_len,
        key_seq_len=key_seq_len,
    )
