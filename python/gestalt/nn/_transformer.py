"""The original Transformer and its parts, with PyTorch's arguments and parameters."""

import copy
import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias, Unpack

from gestalt._creation import full
from gestalt._options import Options, takes_options
from gestalt._tensor import Tensor
from gestalt.nn import functional as F, init
from gestalt.nn._attention import MultiheadAttention
from gestalt.nn._containers import ModuleList
from gestalt.nn._layers import Dropout, LayerNorm, Linear
from gestalt.nn._module import Module

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

Branch: TypeAlias = Callable[[Tensor], Tensor]
Mask: TypeAlias = Tensor | None


class _Layer(Module):
    """Attentions and then a perceptron, each a residual branch with a norm and a dropout."""

    _attentions: ClassVar[tuple[str, ...]]
    self_attn: MultiheadAttention

    @takes_options
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Branch = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        **options: Unpack[Options],
    ) -> None:
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise ValueError(f"the activation is relu, gelu or a function, not {activation!r}")
        for name in self._attentions:
            attention = MultiheadAttention(
                d_model, nhead, dropout, bias, batch_first=batch_first, **options
            )
            self.add_module(name, attention)
        self.linear1 = Linear(d_model, dim_feedforward, bias, **options)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, **options)
        for branch in range(1, len(self._attentions) + 2):
            norm = LayerNorm(d_model, layer_norm_eps, bias=bias, **options)
            self.add_module(f"norm{branch}", norm)
            self.add_module(f"dropout{branch}", Dropout(dropout))
        self.norm_first = norm_first
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation

    def _run(self, x: Tensor, *attentions: Branch) -> Tensor:
        def perceptron(x: Tensor) -> Any:
            return self.linear2(self.dropout(self.activation(self.linear1(x))))

        for number, branch in enumerate([*attentions, perceptron], 1):
            norm, drop = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
            x = x + drop(branch(norm(x))) if self.norm_first else norm(x + drop(branch(x)))
        return x


def _attending(
    attention: Module, memory: Tensor | None, mask: Mask, padding: Mask, is_causal: bool
) -> Branch:
    def attend(x: Tensor) -> Any:
        source = x if memory is None else memory
        masks = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": is_causal}
        return attention(x, source, source, need_weights=False, **masks)[0]

    return attend


class TransformerEncoderLayer(_Layer):
    """Self-attention, and then a perceptron of two layers."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool = False,
    ) -> Tensor:
        """The shapes and masks are those of `MultiheadAttention`."""
        masks = src_mask, src_key_padding_mask, is_causal
        return self._run(src, _attending(self.self_attn, None, *masks))


class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to the encoder's output, and then a perceptron of two layers."""

    _attentions = "self_attn", "multihead_attn"
    multihead_attn: MultiheadAttention

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """The shapes and masks are those of `MultiheadAttention`."""
        own = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        other = memory_mask, memory_key_padding_mask, memory_is_causal
        return self._run(
            tgt,
            _attending(self.self_attn, None, *own),
            _attending(self.multihead_attn, memory, *other),
        )


class _Stack(Module):
    def _declare(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, *arguments: Tensor, **masks: Mask | bool) -> Tensor:
        for layer in self.layers:
            x = layer(x, *arguments, **masks)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of one layer in a row, and an optional norm. Padding is computed like the rest."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        self._declare(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Tensor,
        mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        """Gives every layer the same masks."""
        return self._run(
            src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
        )


class TransformerDecoder(_Stack):
    """Copies of one layer in a row, and an optional norm."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        self._declare(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """Gives every layer the same memory and masks."""
        return self._run(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=bool(tgt_is_causal),
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """An encoder and a decoder."""

    @takes_options
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Branch = "relu",
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        **options: Unpack[Options],
    ) -> None:
        def stack(kind: Callable[..., Module], layer: Callable[..., Module], count: int) -> Module:
            sizes = d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps
            norm = LayerNorm(d_model, layer_norm_eps, bias=bias, **options)
            return kind(layer(*sizes, batch_first, norm_first, bias, **options), count, norm)

        self.encoder = custom_encoder or stack(
            TransformerEncoder, TransformerEncoderLayer, num_encoder_layers
        )
        self.decoder = custom_decoder or stack(
            TransformerDecoder, TransformerDecoderLayer, num_decoder_layers
        )
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    @staticmethod
    @takes_options
    def generate_square_subsequent_mask(sz: int, **options: Unpack[Options]) -> Tensor:
        """The causal mask [sz, sz]: minus infinity above the diagonal, and zeros elsewhere."""
        return full((sz, sz), -math.inf, **options).triu(1)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """Encodes `src`, and gives the decoder's output for `tgt`."""
        memory = self.encoder(
            src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal
        )
        output: Tensor = self.decoder(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            tgt_is_causal=tgt_is_causal,
            memory_is_causal=memory_is_causal,
        )
        return output
