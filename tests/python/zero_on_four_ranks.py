"""ZeRO's options, a frozen base, averages and Muon: the one-rank weights, and the collectives."""

import sys

import numpy as np
import pytest

import gestalt as flow
from gestalt import nn

device = sys.argv[1]
B, S = flow.sbp.broadcast, flow.sbp.split
line, square = flow.placement.all(device), flow.placement(device, [[0, 1], [2, 3]])
WIDTH, LAYERS, MICRO_BATCHES = 8, 2, 3


class Adapted(nn.Module):
    """A layer with a low-rank adapter."""

    def __init__(self):
        super().__init__()
        self.norm, self.base = nn.RMSNorm(WIDTH), nn.Linear(WIDTH, WIDTH)
        self.down, self.up = nn.Linear(WIDTH, 2, bias=False), nn.Linear(2, WIDTH, bias=False)

    def forward(self, x):
        y = self.norm(x.to(self.norm.weight.dtype))
        return x + (self.base(y).float() + self.up(self.down(y.float()))).tanh()


def build(placement, plan=None, lora=False, **options):
    random = np.random.default_rng(0)
    model = nn.Sequential(*(Adapted() for _ in range(LAYERS))).to(device)
    for parameter in model.parameters():
        parameter.data.copy_(random.normal(0, 0.5, parameter.shape))
    for layer in model if lora else ():
        for part in layer.norm, layer.base:
            part.to(flow.bfloat16).requires_grad_(False)
    batches = flow.tensor(random.normal(size=(MICRO_BATCHES, 8, WIDTH)), device=device).float()
    if placement:
        flow.parallelize(model, placement, plan, **options)
        rows = [S(1), B] if plan else [S(1)] * placement.ranks.ndim
        batches = batches.to_global(placement, [B] * len(rows)).to_global(sbp=rows)
    return model, batches


def values(tensors):
    return np.concatenate([t.detach().float().numpy().ravel() for t in tensors])


def calls(seen):
    return {kind: traffic.calls for kind, traffic in seen.items()}


def train(*where, muon=False, **options):
    """Gives the weights, and the collectives of the last step's passes and of its update."""
    model, batches = build(*where, **options)
    matrices = [p for p in model.parameters() if muon and p.ndim == 2]
    others = [p for p in model.parameters() if not muon or p.ndim != 2]
    optimizers = [flow.optim.AdamW(others) if muon else flow.optim.SGD(others, 0.02, 0.5)]
    optimizers += [flow.optim.Muon(matrices, 0.02)] if muon else []
    for _ in range(2):
        with flow.comm.trace() as passes:
            for x in batches:
                model(x).square().mean().backward()
        with flow.comm.trace() as update:
            for optimizer in optimizers:
                optimizer.step()
    return values(model.parameters()), calls(passes), calls(update)


def check(found, expected, tolerance=1e-5):
    np.testing.assert_allclose(found, expected, atol=tolerance)


COUNT = 5 * LAYERS
SCATTERS = COUNT * MICRO_BATCHES
alone = train(None)[0]
weights, on_a_line, _ = train(line, zero=3)
check(weights, alone)

weights, passes, update = train(square, zero=3, zero_axis=(0, 1))
check(weights, alone)
assert (passes, update) == (on_a_line, {}), passes

weights, passes, _ = train(square, zero=3, zero_axis=1, keep_gathered=True)
check(weights, alone)
assert passes == {"all_gather": COUNT, "reduce_scatter": SCATTERS, "all_reduce": SCATTERS}, passes

weights, passes, _ = train(line, zero=2, gradient_dtype=flow.bfloat16)
check(weights, alone, np.abs(alone - values(build(None)[0].parameters())).max() * 2**-8)
assert passes == {"all_to_all": SCATTERS}, passes

# A frozen base in bfloat16 stays in shards, and has no gradient to send.
alone = train(None, lora=True)[0]
for level in 1, 2, 3:
    weights, passes, _ = train(line, lora=True, zero=level)
    check(weights, alone)
    assert passes["reduce_scatter"] == 2 * LAYERS * MICRO_BATCHES, passes
base = build(line, lora=True, zero=3)[0][0].base.weight
assert (base.dtype, base.requires_grad) == (flow.bfloat16, False)
assert base.to_local().shape == (WIDTH // 4, WIDTH)

# Trainable bfloat16 parameters. The sum of the ranks' terms is exact here.
for level in 1, 2, 3:
    layer = nn.Linear(3, 5, device=device, dtype=flow.bfloat16)
    layer.weight.data.fill_(1)
    flow.parallelize(layer, line, zero=level, gradient_dtype=flow.bfloat16 if level == 2 else None)
    layer(flow.ones(8, 3, dtype=flow.bfloat16, placement=line, sbp=S(0))).sum().backward()
    flow.optim.SGD(layer.parameters(), 0.5).step()
    assert layer.weight.dtype == flow.bfloat16 and layer.weight.tolist() == [[-3] * 3] * 5

# A conversion leaves the shards, and so the collectives, as they were.
for level in 1, 2, 3:
    found = []
    for dtypes in (), (flow.float64, flow.float32):
        model, batches = build(line, zero=level)
        for dtype in dtypes:
            assert model.to(dtype)[0].base.weight.dtype == dtype
        optimizer = flow.optim.SGD(model.parameters(), 0.02, 0.5)
        with flow.comm.trace() as seen:
            model(batches[0]).square().mean().backward()
            optimizer.step()
        stored = [p.to_local().shape for p in model.parameters()]
        found.append((calls(seen), stored, values(model.parameters()).tolist()))
    assert found[0] == found[1], (level, found[0][:2], found[1][:2])

alone = train(None, muon=True)[0]
plan = {"*.base.weight": [B, S(0)], "*.up.weight": [B, S(1)]}
for where in (line,), (square, plan):
    weights, _, update = train(*where, muon=True, zero=3)
    check(weights, alone)
    assert update == {"exchange": 2 * 3 * LAYERS}, update


def averages(placement):
    model, other = (build(placement, zero=3)[0] for _ in range(2))
    with flow.comm.trace() as seen, flow.no_grad():
        means = [p.clone() for p in model.parameters()]
        for p, q, mean in zip(model.parameters(), other.parameters(), means, strict=True):
            p.mul_(0.9).clamp_(-0.5, 0.5)
            q.mul_(0.5).add_(p, alpha=0.5).lerp_(p, 0.1)
            mean.copy_(0.9 * mean + 0.1 * q)
            p.copy_(q)
    assert not seen, seen
    return values([*means, *model.parameters()])


check(averages(line), averages(None))

for options, error, message in (
    ({"zero": 2, "keep_gathered": True}, ValueError, "level 3"),
    ({"gradient_dtype": flow.bfloat16}, ValueError, "needs ZeRO"),
    ({"zero": 3, "zero_axis": (0, 1)}, flow.Error, "no axis 1"),
):
    with pytest.raises(error, match=message):
        build(line, **options)
