"""The grouped product and the mixture of experts, from Python."""

import numpy
import pytest

import gestalt as flow
from gestalt.nn import functional as F


@pytest.mark.parametrize("activation", ["silu", "relu", "gelu", "gelu_tanh"])
def test_the_op_is_the_mixture_written_with_grouped_products(activation, device):
    flow.manual_seed(0)
    shapes = (10, 8), (10, 2), (4, 12, 8), (4, 8, 6)
    inputs = [flow.randn(*s, dtype=flow.float64, device=device).requires_grad_() for s in shapes]
    x, weights, gate_up, down = inputs
    choices = flow.randint(4, (10, 2), device=device)
    experts, order = choices.flatten().sort(stable=True)
    ends = flow.searchsorted(experts, flow.arange(4, device=device), right=True).int()
    gate, up = F.grouped_mm(x[order // 2], gate_up.mT, offs=ends).chunk(2, dim=-1)
    gate = F.gelu(gate, "tanh") if activation == "gelu_tanh" else getattr(F, activation)(gate)
    rows = F.grouped_mm(gate * up, down.mT, offs=ends)[order.argsort()]
    plain = (rows.view(10, 2, 8) * weights.unsqueeze(-1)).sum(1)
    fused = F.mixture_of_experts(x, choices, weights, gate_up, down, activation=activation)
    results = [(y, *flow.autograd.grad(y.square().sum(), inputs)) for y in (fused, plain)]
    for found, expected in zip(*results, strict=True):
        numpy.testing.assert_allclose(found.tolist(), expected.tolist(), atol=1e-9)


def test_what_grouped_mm_lacks_is_refused():
    batch = flow.ones(2, 3, 3)
    assert F.grouped_mm(batch, batch, out_dtype=flow.float32).sum().item() == 54
    for option in {"bias": batch}, {"out_dtype": flow.float64}:
        with pytest.raises(NotImplementedError, match=next(iter(option))):
            F.grouped_mm(batch, batch, **option)
