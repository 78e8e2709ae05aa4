"""Fine-tunes a Llama-style model from Hugging Face files, such as SmolLM2-135M.

    mpirun -n 3 python llama.py --model FOLDER --text FILE --tp 3 --export OUT
    mpirun -n 2 python llama.py --model FOLDER --text FILE --zero 3

--text needs the `tokenizers` package, and --tokens takes a .npy file of token numbers in its place.
"""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

import numpy

import gestalt as flow
from gestalt import Tensor, nn
from gestalt.nn import functional as F

B, S = flow.sbp.broadcast, flow.sbp.split

# The mesh is [tensor, data]. Heads that the ranks do not divide cost boxing, and change no result.
PLAN = {
    "*.[qkv]_proj.weight": (S(0), B),
    "*.gate_proj.weight": (S(0), B),
    "*.up_proj.weight": (S(0), B),
    "*.o_proj.weight": (S(1), B),
    "*.down_proj.weight": (S(1), B),
    "*.embed_tokens.weight": (S(0), B),
    "lm_head.weight": (S(0), B),
}
BATCH = (B, S(0))

# What --export copies: all that makes up the tokenizer, and the settings for sampling.
COMPANIONS = """tokenizer* vocab.json merges.txt special_tokens_map.json added_tokens.json
    chat_template.* additional_chat_templates/* generation_config.json""".split()

Config = dict[str, Any]


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        width, self.head_size = config["hidden_size"], config["head_dim"]
        queries = config["num_attention_heads"] * self.head_size
        keys = config["num_key_value_heads"] * self.head_size
        self.q_proj = nn.Linear(width, queries, bias=False)
        self.k_proj = nn.Linear(width, keys, bias=False)
        self.v_proj = nn.Linear(width, keys, bias=False)
        self.o_proj = nn.Linear(queries, width, bias=False)

    def forward(self, x: Tensor, frequencies: Tensor, positions: Tensor) -> Any:
        q, k, v = (
            project(x).reshape(*x.shape[:2], -1, self.head_size).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        q, k = (F.rotary_embedding(t, frequencies, positions) for t in (q, k))
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return self.o_proj(heads.transpose(1, 2).flatten(2))


class MLP(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        self.gate_proj = nn.Linear(width, hidden, bias=False)
        self.up_proj = nn.Linear(width, hidden, bias=False)
        self.down_proj = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor) -> Any:
        return self.down_proj(F.silu(self.gate_proj(x)) * self.up_proj(x))


class Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        self.input_layernorm = nn.RMSNorm(config["hidden_size"], config["rms_norm_eps"])
        self.self_attn = Attention(config)
        self.post_attention_layernorm = nn.RMSNorm(config["hidden_size"], config["rms_norm_eps"])
        self.mlp = MLP(config["hidden_size"], config["intermediate_size"])

    def forward(self, x: Tensor, *rotation: Tensor) -> Any:
        x = x + self.self_attn(self.input_layernorm(x), *rotation).to_global(sbp=BATCH)
        return x + self.mlp(self.post_attention_layernorm(x)).to_global(sbp=BATCH)


class Decoder(nn.Module):
    frequencies: Tensor

    def __init__(self, config: Config) -> None:
        self.embed_tokens = nn.Embedding(config["vocab_size"], config["hidden_size"])
        self.layers = nn.ModuleList(Layer(config) for _ in range(config["num_hidden_layers"]))
        self.norm = nn.RMSNorm(config["hidden_size"], config["rms_norm_eps"])
        exponents = flow.arange(0, config["head_dim"], 2) / config["head_dim"]
        self.register_buffer("frequencies", 1 / config["rope_theta"] ** exponents, persistent=False)

    def forward(self, ids: Tensor) -> Any:
        positions = flow.arange(ids.shape[1], placement=ids.placement, sbp=(B, B))
        x = self.embed_tokens(ids).to_global(sbp=BATCH)
        for layer in self.layers:
            x = layer(x, self.frequencies, positions)
        return self.norm(x)


class Llama(nn.Module):
    def __init__(self, config: Config) -> None:
        self.model = Decoder(config)
        self.lm_head = nn.Linear(config["hidden_size"], config["vocab_size"], bias=False)
        if config.get("tie_word_embeddings"):
            self.lm_head.weight = self.model.embed_tokens.weight

    def forward(self, ids: Tensor) -> Any:
        return self.lm_head(self.model(ids))


def read_config(folder: Path) -> Config:
    config: Config = json.loads((folder / "config.json").read_bytes())
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if (config.get("rope_scaling") or rope) != rope:
        raise ValueError(f"{folder}: rope_scaling and rope_parameters disagree. Remove one")
    is_plain = (
        config["model_type"] == "llama"
        and config.get("hidden_act", "silu") == "silu"
        and rope.get("rope_type", rope.get("type", "default")) == "default"
        and not any(map(config.get, ["attention_bias", "mlp_bias", "attention_dropout"]))
    )
    if not is_plain:
        raise ValueError(f"{folder} is not a Llama with SiLU, no biases and unscaled rotation")
    heads = config["num_attention_heads"]
    config["head_dim"] = config.get("head_dim") or config["hidden_size"] // heads
    config["num_key_value_heads"] = config.get("num_key_value_heads") or heads
    config["rope_theta"] = rope.get("rope_theta", config.get("rope_theta", 10000.0))
    return config


def load_weights(model: Llama, folder: Path) -> None:
    flow.load_into(dict(model.named_parameters()), folder)
    if model.lm_head.weight is model.model.embed_tokens.weight:
        table = model.lm_head.weight.detach()
        stored_head = table.clone()
        flow.load_into({"lm_head.weight": stored_head}, folder, strict=False)
        if (stored_head != table).any().item():
            raise ValueError(f"{folder} has its own lm_head. Set tie_word_embeddings to false")


def read_tokens(flags: argparse.Namespace) -> Any:
    if flags.tokens:
        return numpy.load(flags.tokens)
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(flags.model / "tokenizer.json"))
    return numpy.array(tokenizer.encode(flags.text.read_text("utf-8-sig")).ids)


def export(model: Llama, source: Path, folder: Path) -> None:
    flow.save(dict(model.named_parameters()), folder / "model.safetensors", dtype=flow.bfloat16)
    if flow.env.get_rank() == 0:
        for name in COMPANIONS:
            for path in source.glob(name):
                copy = folder / path.relative_to(source)
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(path, copy)
        config = json.loads((source / "config.json").read_bytes())
        config.update(dtype="bfloat16", torch_dtype="bfloat16")
        (folder / "config.json").write_text(json.dumps(config, indent=2))


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--model", type=Path, required=True, help="a folder with config.json")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--text", type=Path)
    source.add_argument("--tokens", type=Path)
    parser.add_argument("--device", default="cuda" if flow.cuda.is_available() else "cpu")
    parser.add_argument("--tp", type=int, default=1, help="ranks that share each layer")
    parser.add_argument("--zero", type=int, default=0, choices=range(4))
    parser.add_argument("--bf16", action="store_true", help="compute under autocast")
    parser.add_argument("--logits", type=Path, help="a .safetensors file for the first batch's")
    parser.add_argument("--export", type=Path, help="a folder for the bf16 model")
    for name, default in {"steps": 20, "batch": 4, "context": 128, "lr": 1e-4}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help="%(default)s")
    flags = parser.parse_args()
    if flags.tp < 1 or flow.env.get_world_size() % flags.tp:
        parser.error("--tp must divide the number of ranks")
    if flags.export and flags.export.resolve() == flags.model.resolve():
        parser.error("--export would overwrite --model")
    return flags


def main() -> None:
    flags = parse_flags()
    tokens = read_tokens(flags).flatten()
    if not tokens.size:
        raise ValueError(f"{flags.tokens or flags.text} has no tokens")
    ranks = numpy.arange(flow.env.get_world_size()).reshape(-1, flags.tp).T
    mesh = flow.placement(flags.device, ranks)
    model = Llama(read_config(flags.model))
    flow.parallelize(model, mesh, PLAN, zero=flags.zero, zero_axis=1)
    load_weights(model, flags.model)
    optimizer = flow.optim.AdamW(model.parameters(), lr=flags.lr)

    offsets = numpy.arange(flags.batch * (flags.context + 1)).reshape(flags.batch, -1)
    for step in range(flags.steps):
        batch = tokens[(step * offsets.size + offsets) % len(tokens)]
        rows = flow.tensor(batch, dtype=flow.int64, placement=mesh, sbp=BATCH)
        with flow.autocast(flags.device, flow.bfloat16, enabled=flags.bf16):
            logits = model(rows[:, :-1])
            loss = F.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())
        if flags.logits and step == 0:
            flow.save({"ids": rows[:, :-1], "logits": logits}, flags.logits)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        line = f"step {step} loss {loss:.5f}"  # reading a global tensor takes every rank
        if flow.env.get_rank() == 0:
            print(line, flush=True)
    if flags.export:
        export(model, flags.model, flags.export)


if __name__ == "__main__":
    main()
