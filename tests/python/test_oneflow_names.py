"""OneFlow's own names, as its users write them."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest

import gestalt as flow
from gestalt import nn


@pytest.mark.parametrize("ranks", [1, 3])
def test_as_a_job(ranks, launch, device, tmp_path):
    launch(ranks, Path(__file__).with_name("oneflow_names.py"), device, tmp_path)


class Applying(nn.Graph):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def build(self, x, factor=1):
        return self.model(x) * factor


def test_a_graph_keeps_the_mode_of_its_first_call_and_follows_its_inputs(device):
    model = nn.Sequential(nn.Dropout(), nn.PReLU()).to(device).eval()
    graph, x = Applying(model), flow.ones(50, device=device)
    outputs = [graph(x)]
    model.train()
    outputs += [graph(x * n, factor) for n in range(1, 6) for factor in (1, 2)]
    assert [y.mean().item() for y in outputs] == [1, 1, 2, 2, 4, 3, 6, 4, 8, 5, 10]
    assert model.training and not any(y.requires_grad for y in outputs)
    gc.disable()
    freed = weakref.ref(graph)
    del graph
    gc.enable()
    assert freed() is None


def test_a_graph_that_cannot_be_captured_says_how_to_run_it(device):
    x = flow.ones(1, device=device)
    captured, eager = (Applying(lambda x: x + x.item()) for _ in range(2))
    with pytest.raises(flow.Error, match=r"enable_capture\(False\)"):
        captured(x), captured(x)
    eager.config.enable_capture(False)
    assert [eager(x * n).item() for n in range(3)] == [0, 2, 4]
    with pytest.raises(flow.Error, match="once it is in use"):
        eager.config.enable_amp()
    with pytest.raises(TypeError, match="not ndarray"):
        captured(np.ones(1))
