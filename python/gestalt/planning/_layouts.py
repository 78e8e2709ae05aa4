"""The best ways to train a transformer of given sizes on a number of GPUs."""

import os
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

from gestalt import _core
from gestalt._files import Path
from gestalt._types import DType
from gestalt.planning._trial import Prediction

RECOMPUTATIONS = ("none", "keep-products", "blocks")
AUTOCASTS = {
    "bf16": DType.bfloat16,
    "fp8": DType.bfloat16,
    "f16": DType.float16,
    "off": DType.float32,
}
_CLASSIC = "gpt2 gpt_neo gpt_neox gptj gpt_bigcode opt bloom falcon mpt phi starcoder2".split()


@dataclass(frozen=True)
class Transformer:
    """The sizes of a decoder such as Llama or GPT."""

    vocabulary: int
    width: int
    layers: int
    heads: int
    key_heads: int
    head_size: int
    hidden: int  # the units of a feed-forward layer, or of one expert
    experts: int = 0
    experts_per_token: int = 0
    is_classic: bool = False  # layer norms, biases and GELU, in place of Llama's layers
    is_tied: bool = False
    is_frozen: bool = False  # its matrices are not trained, as under LoRA

    @staticmethod
    def from_config(config: Mapping[str, Any]) -> "Transformer":
        """From the contents of a `transformers` model's config.json."""
        fields = {**config, **(config.get("text_config") or {})}

        def size(names: str, default: int | None = None) -> int:
            for name in names.split():
                value = fields.get(name)
                if type(value) is int and 0 < value < 2**31:
                    return value
                if value:
                    raise ValueError(f"its {name} is {value!r}, which is not a size")
            if default is None:
                raise ValueError(f"it has no {names.split()[0]}")
            return default

        width = size("hidden_size n_embd d_model n_embed")
        heads = size("num_attention_heads n_head n_heads num_heads")
        experts = size("num_experts num_local_experts n_routed_experts", 0)
        hidden = size("intermediate_size n_inner ffn_dim ffn_hidden_size", 4 * width)
        is_classic = fields.get("model_type") in _CLASSIC
        return Transformer(
            size("vocab_size"),
            width,
            size("num_hidden_layers n_layer n_layers num_layers"),
            heads,
            size("num_key_value_heads", 1 if fields.get("multi_query") else heads),
            size("head_dim", width // heads),
            size("moe_intermediate_size", hidden) if experts else hidden,
            experts,
            size("num_experts_per_tok") if experts else 0,
            is_classic,
            bool(fields.get("tie_word_embeddings", is_classic)),
        )


@dataclass(frozen=True)
class Parallelism:
    """A layout for training, and its predicted step on the fullest and slowest GPUs."""

    dp: int
    tp: int  # with sequence parallelism
    cp: int
    pp: int
    ep: int  # it divides dp
    virtual_stages: int
    micro_batches: int
    zero: int
    keep_gathered: bool
    keep_gradients: bool
    recompute: str  # "none", "keep-products" or "blocks"
    autocast: str
    step: Prediction

    @property
    def flags(self) -> str:
        """Those of `gestalt train` and of `gpt` that ask for it."""
        sizes = {"tp": self.tp, "cp": self.cp, "pp": self.pp, "ep": self.ep}
        sizes |= {"virtual-stages": self.virtual_stages}
        words = [f"--dp {self.dp}", *(f"--{name} {n}" for name, n in sizes.items() if n > 1)]
        words[2:2] = ["--sp"] * (self.tp > 1)
        words += [f"--micro-batches {self.micro_batches}", f"--zero {self.zero}"]
        words += ["--keep-gathered"] * self.keep_gathered
        words += ["--keep-gradients"] * self.keep_gradients
        words += ["--recompute"] * (self.recompute != "none")
        words += ["--keep-products"] * (self.recompute == "keep-products")
        return " ".join([*words, f"--autocast {self.autocast}"])


def rank_layouts(
    model: Transformer,
    gpus: int,
    batch: int,
    context: int,
    *,
    most: int = 5,
    cluster: Path = "h100",
    gpu_memory: int | None = None,
    autocast: str = "bf16",
    tp: int | None = None,
    cp: int | None = None,
    pp: int | None = None,
    ep: int | None = None,
    virtual_stages: int | None = None,
    micro_batches: int | None = None,
    zero: int | None = None,
    recompute: str | None = None,
) -> list[Parallelism]:
    """The layouts that fit, the fastest first. If none does, the one that needs the least memory.

    A step has `batch` rows of `context` tokens. An argument that is given pins that choice, and the
    others are searched. `gpu_memory` is in bytes, in place of the cluster's. Every rank calls this.
    """
    if autocast not in AUTOCASTS:
        raise ValueError(f"autocast must be one of {list(AUTOCASTS)}, not {autocast!r}")
    if recompute not in (None, *RECOMPUTATIONS):
        raise ValueError(f"recompute must be one of {list(RECOMPUTATIONS)}, not {recompute!r}")
    if zero not in (None, 0, 1, 2, 3):
        raise ValueError(f"zero must be from 0 to 3, not {zero!r}")
    sizes: Any = (*astuple(model), most)
    rows = _core.rank_layouts(
        *sizes,
        gpus=gpus,
        batch=batch,
        context=context,
        cluster=os.fspath(cluster),
        gpu_memory=gpu_memory,
        autocast=AUTOCASTS[autocast].value,
        fp8=autocast == "fp8",
        tp=tp,
        cp=cp,
        pp=pp,
        ep=ep,
        virtual_stages=virtual_stages,
        micro_batches=micro_batches,
        zero_levels=0 if zero is None else 1 << zero,
        recomputations=0 if recompute is None else 1 << RECOMPUTATIONS.index(recompute),
    )
    layouts = []
    for (*numbers, kind), step in rows:
        numbers += RECOMPUTATIONS[kind], autocast, Prediction(*step)
        layouts.append(Parallelism(*numbers))
    return layouts
