"""What test_meta.py runs under mpirun. The arguments are the device and a folder."""

import contextlib
import copy
import sys

import numpy

import gestalt as flow
from gestalt import nn
from gestalt.sbp import broadcast as B, partial_sum as P, split as S

device, folder = sys.argv[1:]
rank, meta = flow.env.get_rank(), flow.device("meta")
mesh = flow.placement(device, [[2, 0], [3, 1]])  # its first rank is not the job's


class Plain(nn.Module):
    """All of it can be made shard by shard."""

    def __init__(self):
        super().__init__()
        self.tokens, self.up = nn.Embedding(11, 6, padding_idx=3), nn.Linear(6, 301)
        self.down, self.norm = nn.Linear(301, 6), nn.LayerNorm(6)
        self.head = nn.Linear(6, 11, bias=False)
        self.head.weight = self.tokens.weight
        self.twin = copy.deepcopy(self.up)
        self.turned = nn.Parameter(self.up.weight.t() * 2)
        self.scale = nn.Parameter(flow.full((), rank + 1.0))
        nn.init.kaiming_normal_(self.up.weight)
        nn.init.trunc_normal_(self.twin.weight, std=0.02)
        self.down.weight.data[2:4, 5:200].mul_(0.5).clamp_(-0.01, 0.01)
        self.register_buffer("rounded", flow.randn(7, 5).bfloat16().float().exp())
        self.register_buffer("ids", flow.randint(100, (9,)) + flow.arange(9))

    def forward(self, ids):
        return self.head(self.norm(self.down(self.up(self.tokens(ids)).tanh())))


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        noise = flow.randn(6, 301)
        self.normed = nn.Parameter(noise / noise.norm(dim=0) - noise.mean())
        self.product = nn.Parameter(noise @ noise.t())
        self.folded = nn.Parameter(flow.rand(7, 6).reshape(6, 7))
        self.hosted = nn.Parameter(flow.tensor(numpy.arange(10.0).reshape(5, 2) + rank).float())
        self.mixed = nn.Parameter(flow.randn(5, 2, device="cpu") * flow.rand(5, 2))
        self.by_rank = nn.Parameter(flow.rand(5, 4)[:, rank, None] * (rank + 1))
        self.masked = nn.Parameter(flow.bernoulli(flow.rand(5, 3)) * flow.rand(3)[0].item())
        self.square = nn.Parameter(nn.init.orthogonal_(flow.empty(4, 5)))
        self.register_buffer("order", flow.rand(5, 9).sort().indices)
        self.register_buffer("real", flow.randn(3, 3, device="cpu"))


def build(kind, where):
    flow.manual_seed(7 + rank)
    with where:
        model = kind()
    return model


def values(model):
    return {name: t.float().numpy().tobytes() for name, t in model.state_dict().items()}


def check(kind, place, built_on=meta):
    """Gives what placing the meta model sent."""
    expected = build(kind, contextlib.nullcontext())
    place(expected)
    next_draw = flow.rand(2).tolist()
    model = build(kind, built_on)
    with flow.comm.trace() as sent:
        place(model)
    assert flow.rand(2).tolist() == next_draw and values(model) == values(expected)
    for ours, theirs in zip(model.parameters(), expected.parameters(), strict=True):
        assert (ours.sbp, ours.dtype, ours.requires_grad) == (theirs.sbp, theirs.dtype, True)
    return sent


def planned(plan, **options):
    return lambda model: flow.parallelize(model, mesh, plan, **options)


def initialised_later(model):
    nn.init.normal_(model.down.weight, std=0.02)
    flow.parallelize(model.half(), mesh, {"*.weight": (S(0), B)})


tensor_parallel = {"up.*": (S(0), B), "down.weight": (S(1), B), "turned": (S(1), S(0))}
for zero in range(4):
    assert not check(Plain, planned(tensor_parallel, zero=zero, zero_axis=1))
assert not check(Plain, lambda m: m.to_global(mesh, (B, B)))
assert not check(Plain, initialised_later)
check(Plain, lambda m: flow.parallelize(m, flow.placement(device, [3, 1]), zero=3))
check(Plain, planned({"rounded": (P, S(0))}))
for sbp in (S(0), S(0)), (B, S(1)), (S(1), S(0)):
    check(Awkward, planned({"*": sbp}))
check(Awkward, lambda m: m.to_global(mesh, (S(0), B)))  # the ranks' own values are joined
check(Plain, planned({}, zero=3), flow.device("cpu") if rank == 2 else meta)

losses = []
for where in contextlib.nullcontext(), meta:
    model = build(Plain, where)
    flow.parallelize(model, mesh, tensor_parallel, zero=3, zero_axis=1)
    assert model.head.weight is model.tokens.weight
    optimizer = flow.optim.AdamW(model.parameters(), lr=0.1)
    ids = flow.randint(11, (5,), placement=mesh, sbp=(B, S(0)))
    for _ in range(2):
        loss = nn.functional.cross_entropy(model(ids), ids)
        loss.backward()
        optimizer.step()
    losses.append(loss.item())
assert losses[0] == losses[1]

flow.save(model.state_dict(), folder + "/weights")
for is_placed in False, True:
    loaded = build(Plain, meta)
    if is_placed:
        flow.parallelize(loaded, mesh, zero=3)
    flow.load_into(loaded.state_dict(), folder + "/weights")
    assert not loaded.up.weight.is_meta and values(loaded) == values(model)

# A value that is large enough to be dealt out, and then gathered.
for shape, sbp in ((1031, 257), (B, B)), ((1, 300007), (B, B)), ((1031, 257), (B, S(0))):
    layer = nn.Linear(shape[1], shape[0], bias=False)
    with flow.no_grad():
        layer.weight.copy_(flow.arange(layer.weight.numel()).view(shape) + rank)
    with flow.comm.trace() as sent:
        flow.parallelize(layer, mesh, {"weight": sbp})
    assert (
        "exchange" in sent
        and (layer.weight.numpy().ravel() - 2 == numpy.arange(layer.weight.numel())).all()
    )
