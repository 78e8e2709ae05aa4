"""What test_training.py runs under mpirun. The arguments are the device and a folder."""

import sys

import numpy

import gestalt as flow
from gestalt import nn
from gestalt.nn import functional as F
from gestalt.sbp import broadcast as B, split as S

device, folder = sys.argv[1:]
alone, mesh = flow.placement(device, [[0]]), flow.placement(device, [[0, 2], [1, 3]])
IDS = numpy.random.default_rng(0).integers(0, 19, (6, 8))
WEIGHTS = {"*.qkv.*": (S(0), B), "*.up.*": (S(0), B), "*.down.weight": (S(1), B)}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.RMSNorm(8), nn.Linear(8, 24)
        self.up, self.down = nn.Linear(8, 14), nn.Linear(14, 8)

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (2, 3, 4)).permute(3, 0, 2, 1, 4)
        heads = F.scaled_dot_product_attention(q, k, v, dropout_p=0.1, is_causal=True, window=3)
        x = x + heads.transpose(1, 2).flatten(2)
        return x + self.down(F.dropout(self.up(x).mul_(2).tanh(), 0.1))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.blocks = nn.Embedding(19, 8), nn.Sequential(Block(), Block())
        self.head = nn.Linear(8, 19)

    def forward(self, ids):
        return F.cross_entropy(
            self.head(self.blocks(self.tokens(ids))).flatten(0, 1), ids.flatten()
        )


def built():
    flow.manual_seed(3)
    with flow.device("meta"):
        return Model()


def assert_close(losses, expected):
    assert numpy.allclose(losses, expected, rtol=0, atol=1e-5), (losses, expected)


def train(where, plan=None, steps=4, saves=None, **options):
    model = built()
    flow.parallelize(model, where, plan, zero_axis=1, **options)
    optimizer = flow.optim.AdamW(model.parameters(), lr=0.01)
    schedule = flow.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    ids = flow.tensor(IDS, placement=where, sbp=(B, S(0)))
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    with flow.Checkpoint(f"{folder}/{saves}", parts) as checkpoint:
        losses = (checkpoint.restore() or {"losses": []})["losses"]
        while len(losses) < steps:
            with flow.comm.trace() as sent:
                loss = model(ids)
                loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
            if saves:
                checkpoint.save({"losses": losses})
            checkpoint.poll()
    return losses, sent


expected, _ = train(alone)
sequence = WEIGHTS | {"blocks.*:input": (S(1), S(0)), "head:output": (B, S(0))}
gathers = []
for options in {}, {"recompute": "blocks.*"}, {"recompute": ["blocks"], "keep_products": True}:
    assert_close(train(mesh, sequence, zero=3, **options)[0], expected)
    gathers.append(train(mesh, steps=2, zero=3, **options)[1]["all_gather"].calls)
assert gathers[2] == gathers[0] + 2 < gathers[1], gathers  # only the norms' weights come again

train(mesh, sequence, steps=2, saves="run", zero=1)
assert_close(train(flow.placement(device, [[3, 1, 0]]), saves="run", zero=3)[0], expected)


def pipelined(stages, **options):
    """The embeddings also skip the blocks, the ids travel with them, and a weight is tied."""
    model = built().to_global(alone, (B, B))  # so that every stage has rank 0's draws
    parts = nn.Sequential(model.tokens, model.blocks[0]), model.blocks[1], model.head
    for part, where in zip(parts, stages * (3 // len(stages)), strict=True):
        flow.parallelize(part, where, **options)
    optimizer = flow.optim.SGD(model.parameters(), lr=0.5)
    scaler = flow.amp.GradScaler(init_scale=4.0)

    def first(micro_batch):
        ids = flow.tensor(IDS[micro_batch::3], placement=stages[0], sbp=S(0))
        embedded = model.tokens(ids)
        return model.blocks[0](embedded), embedded, None, ids

    def middle(x, embedded, nothing, ids):
        assert nothing is None
        return model.blocks[1](x), embedded, x * 2, ids

    def last(x, embedded, unused, ids):
        tied = flow.lend(model.tokens.weight, stages[-1], B)
        logits = model.head(x + embedded) + F.linear(x, tied) / 10
        return F.cross_entropy(logits.flatten(0, 1), ids.flatten())

    def forward(stage, micro_batch, *inputs):
        if len(stages) == 1:
            return last(*middle(*first(micro_batch)))
        return (middle, last)[stage - 1](*inputs) if stage else first(micro_batch)

    losses = []
    for _ in range(3):
        losses.append(flow.pipeline_step(forward, stages, 3, scaler=scaler).item())
        scaler.step(optimizer)
    with flow.no_grad():
        return [*losses, flow.pipeline_step(forward, stages, 3).item()]


expected = pipelined([flow.placement(device, [0])])
assert expected[-1] < expected[0] - 0.5
stages = [flow.placement(device, ranks) for ranks in ([0, 1], [2], [3, 0])]
assert_close(pipelined(stages), expected)
assert_close(pipelined(stages, zero=1, recompute="*"), expected)
