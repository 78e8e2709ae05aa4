"""What test_cost.py runs as rank 0 of 256 GPUs. The argument names one of the functions."""

import sys

import gestalt as flow
from gestalt import nn
from gestalt.nn import functional as F
from gestalt.sbp import broadcast as B, split as S

MIB, GIB = 2**20, 2**30
everywhere = flow.placement.all("cuda")
mesh = flow.placement("cuda", everywhere.ranks.reshape(32, 8).T)  # [tensor, data]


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


globals()[sys.argv[1]]()
