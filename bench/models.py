#!/usr/bin/env python3
"""Training steps of models written the plain way, from one source for Gestalt and for PyTorch.

    models.py gestalt|torch [--compile] [--fp8] [--one-of N] [--device cpu] [--small] MODEL...

Prints one JSON object a line. Weights, gradients and AdamW's state are f32, and the forward pass
runs under bf16 autocast (on the CPU, in f32). --compile is torch.compile. --fp8 covers the blocks'
linear layers, with torchao on PyTorch's side. --one-of N plays one rank of N under ZeRO 3 or FSDP2,
with a bf16 residual stream, and with a local copy in place of each collective. Only the set_up
functions know the library.
"""

import argparse
import importlib
import json
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("library", choices=["gestalt", "torch"])
NAMES = "gpt2 vit_b16 llama3_1b llama3_8b llama3_8b_quarter experts experts_op"
parser.add_argument("models", nargs="+", choices=NAMES.split())
parser.add_argument("--device", default="cuda")
parser.add_argument("--one-of", type=int, default=1)
for switch in "--compile", "--fp8", "--small":
    parser.add_argument(switch, action="store_true")
flags = parser.parse_intermixed_args()
IS_SHARDED = flags.one_of > 1
if IS_SHARDED and "GESTALT_DRY_RUN" not in os.environ:
    os.environ["GESTALT_REHEARSE"] = str(flags.one_of)
lib: Any = importlib.import_module(flags.library)
nn, F = lib.nn, lib.nn.functional
Module: Any = nn.Module
Tensor = Any
SetUp = tuple[Any, Any, Any, dict[str, Any], dict[str, Any]]


class Block(Module):
    def __init__(self, width: int, heads: int, causal: bool) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        rows, length, width = x.shape
        q, k, v = (
            t.view(rows, length, self.heads, -1).transpose(1, 2)
            for t in self.qkv(self.norm1(x)).split(width, dim=2)
        )
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        x = x + self.proj(heads.transpose(1, 2).reshape(rows, length, width))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


class Gpt2(Module):
    def __init__(self, vocabulary: int, length: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        nn.init.normal_(self.tokens.weight, std=0.02)
        self.blocks = nn.Sequential(*(Block(width, heads, True) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)

    def forward(self, ids: Tensor, targets: Tensor) -> Tensor:
        x = self.norm(self.blocks(self.tokens(ids) + self.positions.weight))
        return F.cross_entropy(F.linear(x, self.tokens.weight).flatten(0, 1), targets.flatten())


class Vit(Module):
    def __init__(self, classes: int, length: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, 16, 16)
        self.first, self.positions = (
            nn.Parameter(lib.randn(1, n, width) * 0.02) for n in (1, length)
        )
        self.blocks = nn.Sequential(*(Block(width, heads, False) for _ in range(layers)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, classes)

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        x = self.patches(images).flatten(2).transpose(1, 2)
        x = lib.cat([self.first.expand(x.shape[0], -1, -1), x], dim=1) + self.positions
        return F.cross_entropy(self.head(self.norm(self.blocks(x))[:, 0]), targets)


class Gated(Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(F.silu(self.gate(x)) * self.up(x))


class Experts(Module):
    """Every token goes to its `chosen` best experts, and none is dropped."""

    def __init__(self, width: int, hidden: int, experts: int, chosen: int) -> None:
        super().__init__()
        self.chosen, self.router = chosen, nn.Linear(width, experts, bias=False)
        self.gate_up = nn.Parameter(lib.randn(experts, 2 * hidden, width) * 0.02)
        self.down = nn.Parameter(lib.randn(experts, width, hidden) * 0.02)
        self.register_buffer("numbers", lib.arange(experts))

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(0, 1)
        scores, choices = self.router(tokens).topk(self.chosen, dim=-1)
        experts, order = choices.flatten().sort(stable=True)
        ends = lib.searchsorted(experts, self.numbers, right=True).int()
        rows = tokens.to(scores.dtype)[order // self.chosen]
        gate, up = F.grouped_mm(rows, self.gate_up.to(rows.dtype).mT, offs=ends).chunk(2, dim=-1)
        rows = F.grouped_mm(F.silu(gate) * up, self.down.to(rows.dtype).mT, offs=ends)
        rows = rows[order.argsort()].view(*scores.shape, -1)
        return (rows * scores.softmax(-1).unsqueeze(-1)).sum(1).view(x.shape)


class ExpertsOp(Experts):
    """The same with Gestalt's op, which PyTorch lacks."""

    def forward(self, x: Tensor) -> Tensor:
        scores, choices = self.router(x).topk(self.chosen, dim=-1)
        return F.mixture_of_experts(x, choices, scores.softmax(-1), self.gate_up, self.down)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, dim=-1)
    return (x * cos + lib.cat([-second, first], dim=-1) * sin).to(x.dtype)


class LlamaBlock(Module):
    def __init__(self, width: int, heads: int, key_heads: int, head_size: int, mlp: Any) -> None:
        super().__init__()
        self.head_size, self.mlp = head_size, mlp
        self.norm1, self.norm2 = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.q, self.k, self.v = (
            nn.Linear(width, n * head_size, bias=False) for n in (heads, key_heads, key_heads)
        )
        self.proj = nn.Linear(heads * head_size, width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        normed = self.norm1(x)
        q, k, v = (
            project(normed).view(*x.shape[:2], -1, self.head_size).transpose(1, 2)
            for project in (self.q, self.k, self.v)
        )
        heads = F.scaled_dot_product_attention(
            rotate(q, cos, sin), rotate(k, cos, sin), v, is_causal=True, enable_gqa=True
        )
        x = x + self.proj(heads.transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm2(x))


class Llama(Module):
    def __init__(
        self,
        vocabulary: int,
        length: int,
        width: int,
        heads: int,
        layers: int,
        key_heads: int,
        head_size: int,
        mlp: tuple[Any, ...],
        tied: bool = False,
    ) -> None:
        super().__init__()
        self.tokens, self.head = (
            nn.Embedding(vocabulary, width),
            nn.Linear(width, vocabulary, bias=False),
        )
        if tied:
            self.tokens.weight = self.head.weight
        self.blocks = nn.ModuleList(
            LlamaBlock(width, heads, key_heads, head_size, mlp[0](width, *mlp[1:]))
            for _ in range(layers)
        )
        self.norm = nn.RMSNorm(width, 1e-5)
        positions, pairs = (
            lib.arange(length, device="cpu"),
            lib.arange(0, head_size, 2, device="cpu"),
        )
        angles = positions.unsqueeze(1) / 500000.0 ** (pairs / head_size)
        self.register_buffer("cos", lib.cat([angles, angles], dim=1).cos())
        self.register_buffer("sin", lib.cat([angles, angles], dim=1).sin())

    def forward(self, ids: Tensor, targets: Tensor) -> Tensor:
        x = self.tokens(ids).bfloat16() if IS_SHARDED else self.tokens(ids)
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        return self.loss(x, targets)

    def loss(self, x: Tensor, targets: Tensor) -> Tensor:
        return F.cross_entropy(self.head(self.norm(x)).float().flatten(0, 1), targets.flatten())


# name: class, rows, (vocabulary, length, width, heads, layers, ...), and the same for --small
MODELS: dict[str, tuple[type, int, tuple[Any, ...], tuple[Any, ...]]] = {
    "gpt2": (Gpt2, 16, (50304, 1024, 768, 12, 12), (2048, 128, 256, 4, 4)),
    "vit_b16": (Vit, 128, (1000, 197, 768, 12, 12), (1000, 197, 192, 3, 4)),
    "llama3_1b": (
        Llama,
        2,
        (128256, 4096, 2048, 32, 16, 8, 64, (Gated, 8192), True),
        (2048, 256, 256, 4, 4, 2, 64, (Gated, 1024), True),
    ),
    "llama3_8b": (
        Llama,
        1,
        (128256, 8192, 4096, 32, 32, 8, 128, (Gated, 14336)),
        (2048, 512, 256, 2, 2, 1, 128, (Gated, 896)),
    ),
    # A quarter of Llama 3 8B's layers and vocabulary.
    "llama3_8b_quarter": (
        Llama,
        1,
        (32064, 8192, 4096, 32, 8, 8, 128, (Gated, 14336)),
        (2048, 512, 256, 2, 2, 1, 128, (Gated, 896)),
    ),
}
# A twelfth of Qwen3-30B-A3B's layers and vocabulary.
for name, layer in ("experts", Experts), ("experts_op", ExpertsOp):
    MODELS[name] = (
        Llama,
        4,
        (12672, 4096, 2048, 32, 4, 4, 128, (layer, 768, 128, 8)),
        (2048, 128, 256, 4, 2, 2, 64, (layer, 96, 16, 4)),
    )


def set_up_gestalt(build: Callable[[], Any]) -> SetUp:
    """Gives the model, what to call in its place, its optimiser, and the options of a batch and of
    autocast."""
    everywhere = lib.placement.all(flags.device)
    if IS_SHARDED:
        with lib.device("meta"):
            model = build()
        lib.parallelize(model, everywhere, zero=3)
    else:
        model = build().to_global(everywhere, lib.sbp.broadcast)
    optimizer = lib.optim.AdamW(model.parameters(), lr=3e-4, weight_decay=0.01)
    low = {"dtype": lib.bfloat16, "enabled": flags.device == "cuda"}
    if flags.fp8:
        low |= {"fp8": True, "fp8_except": [model.head]}
    return model, model, optimizer, {"placement": everywhere, "sbp": lib.sbp.split(0)}, low


def set_up_fsdp(model: Any) -> None:
    """FSDP2, on a process group that sends nothing."""
    dist: Any = importlib.import_module("torch.distributed")
    fsdp = importlib.import_module("torch.distributed.fsdp")
    store = importlib.import_module("torch.testing._internal.distributed.fake_pg").FakeStore()

    def all_gather(output_tensor: Tensor, input_tensor: Tensor, **_: object) -> None:
        output_tensor.view(flags.one_of, -1)[1:].copy_(input_tensor.view(1, -1))

    def reduce_scatter(output: Tensor, input: Tensor, **_: object) -> None:
        output.copy_(input.view(flags.one_of, -1)[0])

    dist.init_process_group("fake", rank=0, world_size=flags.one_of, store=store)
    dist.all_gather_into_tensor, dist.reduce_scatter_tensor = all_gather, reduce_scatter
    mesh = dist.init_device_mesh(flags.device, (flags.one_of,))
    if flags.compile:
        model.loss = lib.compile(model.loss)
        for block in model.blocks:
            block.compile()
    policy = fsdp.MixedPrecisionPolicy(lib.bfloat16, lib.float32, cast_forward_inputs=False)
    for module in *model.blocks, model:
        fsdp.fully_shard(module, mesh=mesh, mp_policy=policy)
    if flags.device == "cuda":
        lib.cuda.reset_peak_memory_stats()


def set_up_torch(build: Callable[[], Any]) -> SetUp:
    with lib.device(flags.device):
        forward = model = build().to(flags.device)
    if flags.fp8:
        importlib.import_module("torchao.float8").convert_to_float8_training(
            model, module_filter_fn=lambda _, name: name.startswith("blocks")
        )
    if IS_SHARDED:
        set_up_fsdp(model)
    elif flags.compile:
        forward = lib.compile(model)
    optimizer = lib.optim.AdamW(model.parameters(), lr=3e-4, fused=True)
    low = {"dtype": lib.bfloat16, "enabled": flags.device == "cuda" and not IS_SHARDED}
    return model, forward, optimizer, {"device": flags.device}, low


def measure(name: str) -> None:
    kind, own_rows, full, small = MODELS[name]
    sizes, own_rows = (small, min(own_rows, 8)) if flags.small else (full, own_rows)
    set_up = set_up_torch if flags.library == "torch" else set_up_gestalt
    model, forward, optimizer, where, low = set_up(lambda: kind(*sizes))
    rows = own_rows * (flags.one_of if flags.library == "gestalt" else 1)
    shape = (rows,) if kind is Vit else (rows, sizes[1])
    targets = lib.randint(sizes[0], shape, **where)
    inputs = (
        lib.randn(rows, 3, 224, 224, **where)
        if kind is Vit
        else lib.randint(sizes[0], shape, **where)
    )

    def steps(count: int) -> tuple[float, float]:
        start = time.perf_counter()
        for _ in range(count):
            optimizer.zero_grad()
            with lib.autocast(flags.device, **low):
                loss = forward(inputs, targets)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        return loss.item(), (time.perf_counter() - start) / count

    first_loss, first = steps(1)
    steps(3)
    rounds = [steps(4) for _ in range(5)]
    seconds = statistics.median(took for _, took in rounds)
    last_loss = rounds[-1][0]
    assert IS_SHARDED or last_loss < first_loss, f"{name}: loss {first_loss} to {last_loss}"
    row = {
        "workload": name + "_sharded" * IS_SHARDED + "_fp8" * flags.fp8,
        "mode": "compile" if flags.compile else "eager",
        "device": flags.device,
        "precision": "fp8" if flags.fp8 else "bf16" if flags.device == "cuda" else "f32",
        "ms": round(seconds * 1e3, 2),
        "tokens_per_s": round(own_rows * sizes[1] / seconds),
        "first_step_s": round(first, 2),
        "losses": [round(first_loss, 3), round(last_loss, 3)],
    }
    # This is of the whole process, so give one model at a time to compare memory.
    if flags.device == "cuda":
        row["peak_gib"] = round(lib.cuda.max_memory_allocated() / 2**30, 2)
    print(json.dumps(row), flush=True)


for name in flags.models:
    measure(name)
