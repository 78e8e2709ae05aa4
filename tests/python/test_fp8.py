"""FP8 autocast, as a program uses it. tests/fp8 has one layer on every layout."""

from pathlib import Path

import pytest

import gestalt as flow
from gestalt import nn


@pytest.mark.parametrize("ranks", [1, 4])
def test_training(launch, device, ranks):
    launch(ranks, Path(__file__).with_name("fp8_training.py"), device)


GATED = """\
import sys
import gestalt as flow
flow.manual_seed(0)
gate, up, down = (flow.nn.Linear(256, 256, device=sys.argv[1]) for _ in range(3))
x = flow.randn(int(sys.argv[2]), 256, device=sys.argv[1], requires_grad=True)
with flow.autocast(sys.argv[1], fp8=sys.argv[3] == "fp8", dtype=flow.bfloat16):
    y = x
    for _ in range(8):
        y = y + down(flow.nn.functional.silu(gate(y)) * up(y))
if sys.argv[1] == "cuda":
    print(flow.cuda.memory_allocated())
y.backward(x.detach())
print(x.grad.double().abs().sum().item(), down.weight.grad.double().abs().sum().item())
"""


def test_maxima_from_fused_kernels_and_rebuilt_inputs_change_nothing(launch, monkeypatch):
    fused = launch(1, "-c", GATED, "cpu", 256, "fp8").stdout
    monkeypatch.setenv("GESTALT_FUSE", "0")
    assert launch(1, "-c", GATED, "cpu", 256, "fp8").stdout == fused


def test_the_tape_keeps_less_than_in_bf16(launch, monkeypatch):
    monkeypatch.setenv("GESTALT_DRY_RUN", "1")
    reports = (launch(1, "-c", GATED, "cuda", 2**18, each).stdout for each in ("fp8", "bf16"))
    ours, theirs = (int(each.split()[0]) for each in reports)
    assert ours <= theirs - 6 * 2**18 * 256  # each layer's input is in bytes, and no more is kept


def test_it_matches_pytorchs_float8(device):
    torch = pytest.importorskip("torch")

    def rounded(t, dtype):
        t = t.bfloat16().float()
        multiplier = torch.tensor(torch.finfo(dtype).max) / t.abs().max()
        return (t * multiplier).to(dtype).double() / multiplier

    torch.manual_seed(0)
    x, weight, dy = torch.randn(40, 64), torch.randn(32, 64), torch.randn(40, 32)
    layer = nn.Linear(64, 32, bias=False, device=device)
    layer.weight.data.copy_(weight.numpy())
    with flow.autocast(device, fp8=True):
        y = layer(flow.tensor(x.numpy(), device=device))
    y.backward(flow.tensor(dy.numpy(), device=device).bfloat16())
    expected = rounded(dy, torch.float8_e5m2).T @ rounded(x, torch.float8_e4m3fn)
    assert layer.weight.grad.numpy() == pytest.approx(expected.numpy(), abs=0.02)


def test_which_layers_stay_in_bf16(device):
    x = flow.randn(8, 32, device=device)
    inner, narrow = nn.Linear(32, 16, device=device), nn.Linear(32, 10, device=device)

    def runs_in_fp8(layer, **options):
        with flow.autocast(device, fp8=True, **options):
            found = layer(x)
            with flow.autocast(device, flow.bfloat16):
                return not found.equal(layer(x))

    assert runs_in_fp8(inner) and runs_in_fp8(inner, fp8_except=[narrow])
    assert not runs_in_fp8(narrow)
    for exempt in [inner], [inner.weight], inner, [nn.Sequential(inner)]:
        assert not runs_in_fp8(inner, fp8_except=exempt)


def test_bad_options_are_refused():
    with pytest.raises(ValueError, match="needs the dtype bfloat16"):
        flow.autocast("cpu", flow.float16, fp8=True)
    with pytest.raises(ValueError, match='"tensor" or "block"'):
        flow.autocast("cpu", fp8=True, fp8_scaling="row")
    for exempt in "head", ["head"]:
        with pytest.raises(TypeError, match="modules and weights, not 'head'"):
            flow.autocast("cpu", fp8=True, fp8_except=exempt)
