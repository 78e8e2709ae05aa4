"""Trains a small GPT on the bytes of a text file, with any mix of data and tensor parallelism.

    mpirun -n 4 python gpt.py --text FILE --tp 2

The model is written for whole tensors. Every mix gives the losses that one rank gives.
"""

import argparse
import math
from pathlib import Path

import numpy

import gestalt as flow
from gestalt import Tensor, nn
from gestalt.nn import functional as F

VOCABULARY = 256
B, S = flow.sbp.broadcast, flow.sbp.split

# The mesh is [tensor, data]. A block splits its first product by columns and its second by rows.
PLAN = {
    "*.qkv.*": (S(0), B),
    "*.up.*": (S(0), B),
    "*.out.weight": (S(1), B),
    "*.down.weight": (S(1), B),
}
BATCH = (B, S(0))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.head_size = width // heads
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        attended = flow._C.fused_multi_head_attention_inference_v2(
            query=self.qkv(self.attention_norm(x)),
            query_layout="BM(H3K)",
            query_head_size=self.head_size,
            causal=True,
        )
        x = x + self.dropout(self.out(attended).to_global(sbp=BATCH))
        hidden = F.gelu(self.up(self.mlp_norm(x)), approximate="tanh")
        return flow.add(x, self.dropout(self.down(hidden).to_global(sbp=BATCH)))


class GPT(nn.Module):
    def __init__(self, flags: argparse.Namespace) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, flags.width)
        self.positions = nn.Embedding(flags.context, flags.width)
        blocks = (Block(flags.width, flags.heads, flags.dropout) for _ in range(flags.layers))
        self.blocks = nn.Sequential(*blocks)
        self.norm = nn.LayerNorm(flags.width)
        for parameter in self.parameters():
            if parameter.ndim == 2:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.tokens(ids) + self.positions.weight[: ids.shape[1]]
        return F.linear(self.norm(self.blocks(x)), self.tokens.weight)


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--device", default="cuda" if flow.cuda.is_available() else "cpu")
    parser.add_argument("--tp", type=int, default=1, help="ranks that share each layer")
    parser.add_argument("--zero", type=int, default=0, choices=range(4))
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16", "float16"])
    parser.add_argument("--capture", action="store_true", help="replay the step as a CUDA graph")
    parser.add_argument("--save", type=Path, help="a .safetensors file for the weights")
    defaults = {"steps": 200, "batch": 16, "context": 64, "layers": 2, "width": 128, "heads": 4}
    for name, default in {**defaults, "lr": 3e-3, "dropout": 0.1}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default, help="%(default)s")
    flags = parser.parse_args()
    if flags.tp < 1 or flow.env.get_world_size() % flags.tp:
        parser.error("--tp must divide the number of ranks")
    if not flags.text.is_file() or flags.text.stat().st_size <= flags.context:
        parser.error(f"--text must be a file of more than {flags.context} bytes")
    return flags


def main() -> None:
    flags = parse_flags()
    text = numpy.fromfile(flags.text, numpy.uint8)
    ranks = numpy.arange(flow.env.get_world_size()).reshape(-1, flags.tp).T
    mesh = flow.placement(flags.device, ranks)

    flow.manual_seed(0)
    model = GPT(flags)
    flow.parallelize(model, mesh, PLAN, zero=flags.zero, zero_axis=1)
    groups: list[dict[str, object]] = [
        {"params": [p for p in model.parameters() if p.ndim == 2], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.ndim == 1]},
    ]
    optimizer = flow.optim.AdamW(groups, lr=flags.lr, betas=(0.9, 0.95))
    schedule = flow.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda step: min((step + 1) / 10, 0.55 + 0.45 * math.cos(math.pi * step / flags.steps)),
    )
    dtype = getattr(flow, flags.dtype)
    scaler = flow.amp.GradScaler(enabled=dtype == flow.float16)
    rows = flow.zeros(flags.batch, flags.context + 1, dtype=flow.int64, placement=mesh, sbp=BATCH)

    def train() -> Tensor:
        with flow.autocast(flags.device, dtype):
            logits = model(rows[:, :-1])
            loss = F.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        return loss

    run = flow.capture(train) if flags.capture else train
    sampler = numpy.random.default_rng(0)
    for step in range(flags.steps):
        starts = sampler.integers(len(text) - flags.context, size=(flags.batch, 1))
        rows.copy_(text[starts + numpy.arange(flags.context + 1)])
        line = f"step {step} loss {run():.5f}"  # reading a global tensor takes every rank
        schedule.step()
        if flow.env.get_rank() == 0:
            print(line, flush=True)
    if flags.save:
        flow.save(model.state_dict(), flags.save)


if __name__ == "__main__":
    main()
