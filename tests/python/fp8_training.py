"""Training in FP8 under each kind of parallelism, on 1 or 4 ranks. The argument is the device."""

import sys

import numpy

import gestalt as flow
from gestalt import nn
from gestalt.nn import functional as F
from gestalt.sbp import broadcast as B, split as S

device = sys.argv[1]
WIDTH, HIDDEN, CLASSES, LAYERS, STEPS = 32, 48, 16, 2, 4
IDS = numpy.random.default_rng(0).integers(0, CLASSES, (2, 4, 7))
SPLITS = {"*.gate.weight": (B, S(0)), "*.up.weight": (B, S(0)), "*.down.weight": (B, S(1))}


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.down = nn.RMSNorm(WIDTH), nn.Linear(HIDDEN, WIDTH)
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias=False) for _ in range(2))

    def forward(self, x):
        normed = self.norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.head = nn.Embedding(CLASSES, WIDTH), nn.Linear(WIDTH, CLASSES)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))

    def forward(self, ids, targets):
        return F.cross_entropy(self.head(self.blocks(self.tokens(ids))).float().mT, targets)


def mesh(ranks):
    return flow.placement(device, ranks)


ALONE = mesh([[0]])


def train(places=(ALONE,), plan=None, *, low=None, capture=False, meddle=None, **options):
    """Gives the losses, and the collectives of the last step."""
    flow.manual_seed(1)
    model = Model().to_global(ALONE, (B, B))
    stages = [["tokens", "blocks.0"], ["blocks.1", "head"]] if len(places) > 1 else ()
    schedule = options.pop("schedule", "1f1b")
    flow.parallelize(model, places if stages else places[0], plan, stages=stages, **options)
    optimizer = flow.optim.SGD(model.parameters(), 0.5)
    low = {"fp8": True, "fp8_except": [model.head]} | (low or {})
    batches = [
        (
            flow.tensor(rows[:, :-1], placement=places[0], sbp=(S(0), B)),
            flow.tensor(rows[:, 1:], placement=places[-1], sbp=(S(0), B)),
        )
        for rows in IDS
    ]

    def step():
        with flow.autocast(device, flow.bfloat16, **low):
            if stages:
                loss = flow.run_pipeline(model, batches, schedule=schedule)
            else:
                loss = sum(model(*batch) for batch in batches) / len(batches)
        if not stages:
            loss.backward()
        optimizer.step()
        return loss

    run, losses = flow.capture(step) if capture else step, []
    for _ in range(STEPS + capture):
        with flow.comm.trace() as sent:
            loss = run()
        losses.append(loss.item())
        for parameter in model.parameters() if meddle else ():
            parameter.data.mul_(meddle)
    return numpy.array(losses[:STEPS]), sent


def check(found, expected, tolerance):
    numpy.testing.assert_allclose(found[0], expected, rtol=0, atol=tolerance)
    return found[1]


# What FP8 changes is the yardstick for what a layout may change, which is the rounding of sums.
expected, wide = train()[0], train(low={"fp8": False})[0]
change = numpy.abs(expected - wide).max()
assert expected[-1] < expected[0] - 0.2 and 0 < change < 0.05, (expected, wide)
CLOSE = change / 20

if flow.env.get_world_size() == 1:
    check(train(meddle=1), expected, 0)  # the optimiser's copies are those that a use would make
    check(train(recompute=["blocks.*"]), expected, 0)
    check(train(capture=True), expected, CLOSE)
    check(train(capture=True, meddle=1.05), train(meddle=1.05)[0], CLOSE)
    check(train(low={"fp8_scaling": "block"}), wide, 0.05)
else:
    # A GPU keeps few bits of an FP8 product's sums, so a weight's gradient depends on how tokens
    # are grouped. There only the first loss, and the runs that split the tokens alike, are close.
    NEAR = CLOSE if device == "cpu" else change
    line = mesh([[0], [1], [2], [3]])
    replicated = train([line])
    check(replicated, expected, NEAR)
    assert abs(replicated[0][0] - expected[0]) < CLOSE
    check(train([line], zero=1), replicated[0], CLOSE)
    check(train([line], zero=3, recompute=["blocks.*"], capture=True), replicated[0], CLOSE)
    halves = mesh([[0], [1]]), mesh([[2], [3]])
    check(train(halves, schedule="zero-bubble", zero=2), expected, NEAR)
    square = mesh([[0, 1], [2, 3]])
    check(train([square], SPLITS | {"blocks.*:input": (S(0), S(1))}, zero=3), expected, change)

    # Each block merges the maxima of two inputs and three gradients, and all its weights' go in one
    # collective. A weight is gathered as bytes.
    ours = check(train([line], zero=3), replicated[0], CLOSE)["all_gather"]
    theirs = train([line], zero=3, low={"fp8": False})[1]["all_gather"]
    assert ours.calls == theirs.calls + 5 * LAYERS * len(IDS) + 1, (ours, theirs)
    assert ours.bytes < 0.6 * theirs.bytes, (ours, theirs)
