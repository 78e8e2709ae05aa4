"""Multi-head attention, with PyTorch's arguments and parameters."""

import math
from typing import Unpack

from gestalt import _core
from gestalt._creation import zeros
from gestalt._options import Options, takes_options
from gestalt._tensor import Tensor
from gestalt._types import DType
from gestalt.nn import functional as F, init
from gestalt.nn._layers import Linear
from gestalt.nn._module import Module, Parameter

_LARGEST_FUSED_HEAD = 256


def _additive(name: str, mask: Tensor, shapes: list[tuple[int, ...]], dtype: DType) -> Tensor:
    if mask.shape not in shapes:
        allowed = " or ".join(str(list(shape)) for shape in shapes)
        raise ValueError(f"{name} must be {allowed}, not {list(mask.shape)}")
    if mask.dtype != DType.bool and not mask.is_floating_point():
        raise TypeError(f"{name} must be bool or a float, not {mask.dtype}")
    return (_core.where(mask, -math.inf, 0.0) if mask.dtype == DType.bool else mask).to(dtype)


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in `num_heads` heads, and projects the result."""

    @takes_options
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        **options: Unpack[Options],
    ) -> None:
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(f"{num_heads} heads do not divide an embed_dim of {embed_dim}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first

        def declare(exists: bool, *shape: int) -> Parameter | None:
            return Parameter(zeros(shape, **options)) if exists else None

        is_packed = self.kdim == self.vdim == embed_dim
        self.in_proj_weight = declare(is_packed, 3 * embed_dim, embed_dim)
        self.q_proj_weight = declare(not is_packed, embed_dim, embed_dim)
        self.k_proj_weight = declare(not is_packed, embed_dim, self.kdim)
        self.v_proj_weight = declare(not is_packed, embed_dim, self.vdim)
        self.in_proj_bias = declare(bias, 3 * embed_dim)
        self.bias_k = declare(add_bias_kv, 1, 1, embed_dim)
        self.bias_v = declare(add_bias_kv, 1, 1, embed_dim)
        self.out_proj = Linear(embed_dim, embed_dim, bias, **options)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        weights = self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        for fill, parameters in (
            (init.xavier_uniform_, weights),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is not None and query is key is value:
            return list(F.linear(query, packed, bias).chunk(3, -1))
        apart = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights = apart if packed is None else packed.chunk(3)
        biases = (None,) * 3 if bias is None else bias.chunk(3)
        return list(map(_core.linear, (query, key, value), weights, biases))

    def _heads(self, x: Tensor) -> Tensor:
        """From the layout of the inputs to [N, heads, length, head_dim]."""
        x = x.unflatten(-1, (self.num_heads, self.head_dim))
        if x.ndim == 3:
            return x.transpose(0, 1).unsqueeze(0)
        return x.transpose(1, 2) if self.batch_first else x.permute(1, 2, 0, 3)

    def _extended(self, x: Tensor, learned: Tensor | None) -> Tensor:
        """Keys or values, with the positions that every sequence has at its end."""
        if learned is not None:
            last = learned.reshape(self.num_heads, 1, self.head_dim).expand(len(x), -1, -1, -1)
            x = _core.concat([x, last.to(x.dtype)], 2)
        return F.pad(x, (0, 0, 0, 1)) if self.add_zero_attn else x

    def _mask(
        self, q: Tensor, keys: int, attn_mask: Tensor | None, padding: Tensor | None, batched: bool
    ) -> Tensor | None:
        """What is added to the scores."""
        batch, heads, queries, _ = q.shape
        mask = None
        if attn_mask is not None:
            shapes = [(queries, keys), (batch * heads, queries, keys)]
            mask = _additive("attn_mask", attn_mask, shapes, q.dtype)
            mask = mask.unflatten(0, (batch, heads)) if mask.ndim == 3 else mask
        if padding is not None:
            shapes = [(batch, keys) if batched else (keys,)]
            padding = _additive("key_padding_mask", padding, shapes, q.dtype)
            padding = padding.reshape(batch, 1, 1, keys)
            mask = padding if mask is None else mask + padding
        added = (self.bias_k is not None) + self.add_zero_attn
        return F.pad(mask, (0, added)) if mask is not None and added else mask

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Takes [L, N, E], or [N, L, E] with `batch_first`, or [L, E], and gives the same.

        A bool mask is true where a query may not look, and a float mask is added to the scores.
        `is_causal` says that `attn_mask` is the causal mask, which may then be left out. Without
        `need_weights`, attention is fused, and its memory is linear in the length.
        """
        if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
            shapes = [list(x.shape) for x in (query, key, value)]
            raise ValueError(f"query, key and value need 2 dimensions each, or 3, not {shapes}")
        q, k, v = map(self._heads, self._project(query, key, value))
        keys = k.shape[2]
        k, v = self._extended(k, self.bias_k), self._extended(v, self.bias_v)
        is_fused = not need_weights and self.head_dim <= _LARGEST_FUSED_HEAD
        fuses_causal = is_causal and is_fused and k.shape[2] == keys
        if fuses_causal:
            attn_mask = None
        elif is_causal and attn_mask is None:
            attn_mask = q.new_ones(q.shape[2], keys, dtype=DType.bool).triu(1)
        mask = self._mask(q, keys, attn_mask, key_padding_mask, query.ndim == 3)
        dropout = self.dropout if self.training else 0.0
        if is_fused:
            mixed = F.scaled_dot_product_attention(q, k, v, mask, dropout, fuses_causal)
        else:
            scores = q * self.head_dim**-0.5 @ k.mT
            weights = F.dropout((scores if mask is None else scores + mask).softmax(-1), dropout)
            mixed = weights @ v
        order = (0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)
        output = self.out_proj(mixed.permute(order).reshape(*query.shape[:-1], self.embed_dim))
        if not need_weights:
            return output, None
        weights = weights.mean(1) if average_attn_weights else weights
        return output, weights if query.ndim == 3 else weights.squeeze(0)
