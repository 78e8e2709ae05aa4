"""What test_cost.py runs as rank 0 of 256 GPUs. The argument names one of the functions."""

import functools
import sys

import gestalt as flow
from gestalt import nn
from gestalt.nn import functional as F
from gestalt.sbp import broadcast as B, partial_sum as P, split as S

MIB, GIB = 2**20, 2**30
everywhere = flow.placement.all("cuda")
mesh = flow.placement("cuda", everywhere.ranks.reshape(32, 8).T)  # [tensor, data]
TENSOR_PARALLEL = {f"*.{name}.weight": (S(0), B) for name in ("q", "k", "v", "gate", "up")}
TENSOR_PARALLEL |= {"*.proj.weight": (S(1), B), "*.down.weight": (S(1), B)}


class Block(nn.Module):
    def __init__(self, width, key_width, hidden):
        super().__init__()
        self.norm1, self.norm2 = nn.RMSNorm(width), nn.RMSNorm(width)
        self.q, self.k, self.v, self.proj = (
            nn.Linear(width, n, bias=False) for n in (width, key_width, key_width, width)
        )
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x, cos, sin):
        def rotate(t):
            first, second = t.chunk(2, dim=-1)
            return (t * cos + flow.cat([-second, first], dim=-1) * sin).to(t.dtype)

        normed = self.norm1(x)
        q, k, v = (
            project(normed).view(*x.shape[:2], -1, 128).transpose(1, 2)
            for project in (self.q, self.k, self.v)
        )
        heads = F.scaled_dot_product_attention(
            rotate(q), rotate(k), v, is_causal=True, enable_gqa=True
        )
        x = x + self.proj(heads.transpose(1, 2).flatten(2))
        normed = self.norm2(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):
    def __init__(self, layers, vocabulary=128256, length=8192, width=8192):
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.head = nn.Linear(width, vocabulary, bias=False)
        self.blocks = nn.ModuleList(Block(width, 1024, 28672) for _ in range(layers))
        self.norm = nn.RMSNorm(width)
        positions, pairs = flow.arange(length, device="cpu"), flow.arange(0, 128, 2, device="cpu")
        angles = positions.unsqueeze(1) / 500000.0 ** (pairs / 128)
        self.register_buffer("cos", flow.cat([angles, angles], dim=1).cos())
        self.register_buffer("sin", flow.cat([angles, angles], dim=1).sin())

    def forward(self, ids, targets):
        x = self.tokens(ids).bfloat16()
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        return F.cross_entropy(self.head(self.norm(x)).float().flatten(0, 1), targets.flatten())


def shards_stay_shards():
    model = nn.ModuleList(
        nn.Linear(2**15, 2**15, bias=False, placement=everywhere, sbp=S(1)) for _ in range(64)
    )
    assert flow.cuda.memory_allocated() == GIB
    with flow.comm.trace() as sent:
        flow.parallelize(model, everywhere, zero=3)
    assert flow.cuda.max_memory_allocated() < 1.1 * GIB and list(sent) == ["all_to_all"]


def a_local_weight_is_sent_once():
    weight = flow.zeros(50257, 768, device="cuda")
    with flow.comm.trace() as sent:
        weight.to_global(everywhere, B)
    assert flow.cuda.max_memory_allocated() < 2.05 * 147.3 * MIB
    assert sum(each.bytes for each in sent.values()) < 1.01 * 147.3 * MIB


def llama_70b(where, rows, *plan, **options):
    with flow.device("meta"):
        model = Llama(layers=80)
    share = 4 * sum(p.numel() for p in model.parameters()) / 256
    flow.parallelize(model, where["placement"], *plan, zero=3, **options)
    assert GIB < share <= flow.cuda.max_memory_allocated() < 1.1 * share
    optimizer = flow.optim.AdamW(model.parameters())
    ids = flow.randint(128256, (rows, 8192), **where)
    for _ in range(2):
        with flow.autocast("cuda", flow.bfloat16):
            loss = model(ids, ids)
        loss.backward()
        optimizer.step()
    assert flow.cuda.max_memory_allocated() < 80 * GIB


def llama_70b_with_recomputation():
    llama_70b({"placement": everywhere, "sbp": S(0)}, 256, recompute="blocks.*")


def llama_70b_with_tensor_parallelism():
    plan = TENSOR_PARALLEL | {"tokens.weight": (S(0), B), "head.weight": (S(0), B)}
    plan["blocks.*:input"] = S(1), S(0)
    llama_70b({"placement": mesh, "sbp": (B, S(0))}, 64, plan, zero_axis=1)


def activation_traffic():
    """On eight ranks, with no data parallelism, so that only activations travel."""
    group = flow.placement("cuda", [[rank] for rank in range(8)])
    with flow.device("meta"):
        block = Block(1024, 1024, 4096)
    flow.parallelize(nn.ModuleDict({"block": block}), group, TENSOR_PARALLEL)
    x = flow.randn(2, 64, 1024, placement=group, sbp=(S(1), B), requires_grad=True)
    in_bf16 = 2 * x.numel()

    def traffic(function):
        with flow.comm.trace() as forward, flow.autocast("cuda", flow.bfloat16):
            result = function()
        with flow.comm.trace() as backward:
            result.backward(flow.ones_like(result))
        return forward, backward

    def projections(t):
        return block.q(t) + block.k(t) + block.v(t)

    forward, backward = traffic(lambda: projections(x * 2))
    assert forward == {"all_gather": (1, in_bf16 / 8)}, forward
    assert backward == {"reduce_scatter": (1, in_bf16)}, backward
    for grad_sbp in None, (P, B), (S(1), B):
        by_hand = functools.partial(flow.to_global, sbp=(B, B), grad_sbp=grad_sbp)
        forward, backward = traffic(lambda gather=by_hand: projections(gather(x * 2)))
        assert list(forward) == ["all_gather"] and forward["all_gather"].calls == 1, forward
        assert backward == {"reduce_scatter": (1, in_bf16)}, (grad_sbp, backward)
    whole, angles = (
        x.detach().to_global(sbp=(B, B)),
        flow.ones(64, 128, placement=group, sbp=(B, B)),
    )
    forward, backward = traffic(lambda: block(whole.requires_grad_(), angles, angles).tanh())
    assert forward == backward == {"all_reduce": (2, 2 * in_bf16)}, (forward, backward)


def zero_across_hosts():
    """bf16 terms go by all-to-all: first within each host, if hosts have several of the ranks."""
    for ranks, hops in (range(8), 1), (range(0, 256, 8), 1), (range(64), 2):
        group = flow.placement("cuda", list(ranks))
        with flow.device("meta"):
            blocks = nn.ModuleList(Block(1024, 1024, 4096) for _ in range(6))
        flow.parallelize(blocks, group, zero=3, gradient_dtype=flow.bfloat16)
        angles = flow.ones(16, 128, placement=group, sbp=B)
        for _ in range(2):
            x, started = flow.ones(64, 16, 1024, placement=group, sbp=S(0)), []
            for block in blocks:
                with flow.comm.trace() as sent:
                    x = block(x, angles, angles)
                started.append(sent["all_gather"].calls if sent else 0)
            with flow.comm.trace() as sent:
                x.backward(flow.ones_like(x))
        calls = {name: each.calls for name, each in sent.items()}
        assert calls == {"all_gather": 54, "all_to_all": 54 * hops}, calls
        # Each block runs beside the gathers of the next.
        assert started[:4] == [18, 9, 9, 9] and sum(started) == 54, started


globals()[sys.argv[1]]()
