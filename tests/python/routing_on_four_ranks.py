"""A model with experts and a tied table, both split over the ranks that split its batch."""

import sys

import numpy

import gestalt as flow
from gestalt import nn
from gestalt.nn import functional as F
from gestalt.sbp import broadcast as B, split as S

device = sys.argv[1]
WORDS, WIDTH, HIDDEN, EXPERTS = 13, 16, 4, 5
IDS = numpy.random.default_rng(0).integers(0, WORDS, (2, 5, 7))


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(WIDTH, EXPERTS, bias=False)
        self.gate_up = nn.Parameter(flow.randn(EXPERTS, 2 * HIDDEN, WIDTH) / 4)
        self.down = nn.Parameter(flow.randn(EXPERTS, WIDTH, HIDDEN) / 4)

    def forward(self, x, balance):
        probabilities = self.router(x).softmax(-1)
        weights, choices = probabilities.topk(1)
        self.counts = F.expert_counts(choices, EXPERTS)
        balance = balance + F.load_balancing_loss(probabilities, choices)
        return x + F.mixture_of_experts(x, choices, weights, self.gate_up, self.down), balance


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(WORDS, WIDTH, padding_idx=0)
        self.head = nn.Linear(WIDTH, WORDS, bias=False)
        self.head.weight = self.tokens.weight
        self.blocks = nn.ModuleList([Experts(), Experts()])

    def forward(self, ids, targets):
        x, balance = self.tokens(ids), 0
        for block in self.blocks:
            x, balance = block(x, balance)
        return F.cross_entropy(self.head(x).transpose(1, 2), targets) + balance


def train(ranks, **options):
    """Each stage's mesh is [data, data and experts]."""
    places = [flow.placement(device, mesh) for mesh in ranks]
    flow.manual_seed(0)
    model = Model().to_global(flow.placement(device, [[0]]), (B, B))
    plan = dict.fromkeys(("*.gate_up", "*.down", "tokens.weight"), (B, S(0)))
    stages = [["tokens", "blocks.0"], ["blocks.1", "head"]]
    stages = stages if len(places) == 2 else [stages[0] + stages[1]]
    flow.parallelize(model, places, plan, stages=stages, zero_axis=(0, 1), **options)
    optimizer = flow.optim.SGD(model.parameters(), 0.05)
    batches = [
        (
            flow.tensor(rows[:, :-1], placement=places[0], sbp=(S(0), S(0))),
            flow.tensor(rows[:, 1:], placement=places[-1], sbp=(S(0), S(0))),
        )
        for rows in IDS
    ]
    losses = []
    with flow.comm.trace() as sent:
        for _ in range(3):
            losses.append(flow.run_pipeline(model, batches).item())
            optimizer.step()
    return losses, model.blocks[1].counts.tolist(), "all_to_all" in sent


expected, counts, _ = train([[[0]]])
assert expected[-1] < expected[0] and sum(counts) == IDS[0, :, 1:].size
for ranks, options in (
    ([[[0, 1], [2, 3]]], {"zero": 3, "recompute": "blocks.*"}),
    ([[[0, 1]], [[2, 3]]], {"zero": 3}),
):
    losses, found, routed = train(ranks, **options)
    assert numpy.allclose(losses, expected, rtol=1e-5), (losses, expected)
    assert found == counts and routed
