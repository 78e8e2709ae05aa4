"""A plain Llama under mixes of every parallelism, on 4 or 8 ranks.

The arguments are the device and a folder.
"""

import sys

import numpy
import pytest

import gestalt as flow
from gestalt import nn
from gestalt.nn import functional as F
from gestalt.sbp import broadcast as B, split as S

device, folder = sys.argv[1:]
ROWS, TOKENS, WIDTH, HEAD_SIZE, LAYERS, MICRO_BATCHES, STEPS = 2, 8, 16, 4, 4, 2, 3
IDS = numpy.random.default_rng(0).integers(0, 22, (MICRO_BATCHES, ROWS, TOKENS + 1))


def rotate(x, cos, sin):
    first, second = x.chunk(2, dim=-1)
    return x * cos + flow.cat([-second, first], dim=-1) * sin


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.norm2 = nn.RMSNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.q, self.k, self.v, self.proj, self.gate, self.up, self.down = (
            nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(7)
        )

    def forward(self, x, cos, sin):
        normed = self.norm1(x)
        q, k, v = (
            layer(normed).unflatten(2, (-1, HEAD_SIZE)).transpose(1, 2)
            for layer in (self.q, self.k, self.v)
        )
        q, k = rotate(q, cos, sin), rotate(k, cos, sin)
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.proj(heads.transpose(1, 2).flatten(2))
        normed = self.norm2(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):
    """Its own `forward` draws, writes in place, and uses a block's input again."""

    def __init__(self):
        super().__init__()
        self.tokens, self.head = nn.Embedding(22, WIDTH), nn.Linear(WIDTH, 22, bias=False)
        self.tokens.weight = self.head.weight
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH)
        angles = flow.arange(TOKENS).unsqueeze(1) * flow.tensor([1, 0.1, 1, 0.1])
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def forward(self, ids, targets):
        x = self.tokens(ids)
        x *= 2
        for block in self.blocks:
            x = F.dropout(block(x, self.cos, sin=self.sin), 0.1) + x / 2
        return F.cross_entropy(self.head(self.norm(x)).transpose(1, 2), targets)


def meshes(count, cp=1, tp=1, dp=1):
    ranks = numpy.arange(count * cp * tp * dp).reshape(count, cp, tp, dp)
    return [flow.placement(device, each) for each in ranks]


ALONE = meshes(1)
PLAN = {
    "*.[qkv].weight": (B, S(0), B),
    "*.gate.weight": (B, S(0), B),
    "*.up.weight": (B, S(0), B),
    "*.proj.weight": (B, S(1), B),
    "*.down.weight": (B, S(1), B),
    "blocks.*:input": (S(1), S(1), S(0)),
}
STAGES = {
    1: [["tokens", "blocks.*", "norm", "head"]],
    2: [["tokens", "blocks.[01]"], ["blocks.[23]", "norm", "head"]],
    4: [["tokens", "blocks.0"], "blocks.1", "blocks.2", ["blocks.3", "norm", "head"]],
}


def built():
    flow.manual_seed(3)
    return Llama().to_global(ALONE[0], (B, B, B))  # so that every stage has rank 0's draws


def batches(places):
    return [
        (
            flow.tensor(rows[:, :-1], placement=places[0], sbp=(S(1), B, S(0))),
            flow.tensor(rows[:, 1:], placement=places[-1], sbp=(S(1), B, S(0))),
        )
        for rows in IDS
    ]


def train(places, plan=None, steps=STEPS, saves=None, schedule="1f1b", **options):
    model = built()
    flow.parallelize(model, places, plan, stages=STAGES[len(places)], zero_axis=(0, 2), **options)
    optimizer = flow.optim.AdamW(model.parameters(), lr=0.01)
    with flow.Checkpoint(f"{folder}/{saves}", {"model": model, "optimizer": optimizer}) as saved:
        losses = (saved.restore() or {"losses": []})["losses"]
        while len(losses) < steps:
            with flow.comm.trace() as sent:
                loss = flow.run_pipeline(model, batches(places), schedule=schedule)
            optimizer.step()
            losses.append(loss.item())
        if saves:
            saved.save({"losses": losses})
    return losses, {kind: traffic.calls for kind, traffic in sent.items()}


def assert_close(losses, expected):
    assert numpy.allclose(losses, expected, rtol=0, atol=1e-4), (losses, expected)


expected, _ = train(ALONE)
assert expected[-1] < expected[0] - 0.1

rank, spare = flow.env.get_rank(), flow.env.get_world_size() // 4
losses, calls = train(meshes(2, tp=2, dp=spare), PLAN, schedule="zero-bubble", zero=1)
assert_close(losses, expected)
if rank >= 4:
    # Each branch gathers and scatters once each way. Three tensors arrive and a gradient leaves,
    # and the tied weight travels once each way. Norms and counts of targets are summed.
    branches, parameters, norms = 2 * 2 * MICRO_BATCHES, 2 * 9 + 1, 2 * 2 + 1
    assert calls == {
        "all_gather": 2 * branches,
        "reduce_scatter": 2 * branches + parameters,
        "all_reduce": norms + 2 * MICRO_BATCHES,
        "exchange": 4 * MICRO_BATCHES + 2,
    }, calls

options = {"schedule": "interleaved", "zero": 3, "recompute": ["blocks.*", "head"]}
train(meshes(2, cp=2, tp=spare) * 2, PLAN, steps=1, saves="run", **options)
losses, calls = train(meshes(4, dp=spare), saves="run", schedule="zero-bubble", zero=2)
assert_close(losses, expected)
if spare > 1 and rank in (2, 3, 4, 5):
    assert calls == {"reduce_scatter": 9 * MICRO_BATCHES, "exchange": 8 * MICRO_BATCHES}, calls


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.a, self.b = nn.Embedding(22, 4), nn.Linear(4, 4), nn.Linear(4, 4)
        self.shortcut = False

    def forward(self, ids):
        embedded = self.tokens(ids)
        x = self.b(self.a(embedded))
        return F.linear(x + embedded if self.shortcut else x, self.tokens.weight)


def tied_step(places, shortcut=False, stages=(["tokens", "a"], ["b", "tokens.weight"])):
    flow.manual_seed(1)
    model = Tied().to_global(ALONE[0], (B, B, B))
    model.shortcut = shortcut
    flow.parallelize(model, places, stages=stages)
    ids, targets = zip(*batches(places), strict=True)
    loss = flow.run_pipeline(model, ids, lambda y, i: F.cross_entropy(y.mT, targets[i]))
    return [loss.item(), model.tokens.weight.grad.norm().item()]


assert_close(tied_step(meshes(2)), tied_step(ALONE * 2))
with pytest.raises(RuntimeError, match="no argument of its first module"):
    tied_step(ALONE * 2, shortcut=True)
with pytest.raises(RuntimeError, match="b is on stage 0, but is called on stage 1"):
    tied_step(ALONE * 2, stages=[["tokens", "b"], "a"])
for stages, cause in (
    (["tokens", "b"], "no stage names a,"),
    ([["tokens", "a"], "[ab]"], "a is named by two stages"),
    (["tokens"], "a placement for each"),
    ([["tokens", "[ab]"], "a.bias"], "stage 1 names no module"),
):
    with pytest.raises(ValueError, match=cause):
        tied_step(ALONE * 2, stages=stages)

# A plain call runs the stages in turn.
model, places = built().eval(), meshes(2, dp=2)
flow.manual_seed(0)
whole = model(*batches(ALONE)[0]).item()
flow.parallelize(model, places, stages=[["tokens", "blocks.*"], ["norm", "head"]])
flow.manual_seed(0)
assert_close(model(*batches(places)[0]).item(), whole)
