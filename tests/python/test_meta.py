"""Building models with no values."""

from pathlib import Path

import pytest

import gestalt as flow
from gestalt import nn

meta = flow.device("meta")


def test_shards_have_the_values_of_the_same_program_without_meta(launch, device, tmp_path):
    launch(4, Path(__file__).with_name("meta_on_four_ranks.py"), device, tmp_path)


def test_a_device_is_the_default_inside_its_block():
    with meta:
        huge = nn.Linear(2**20, 2**20).weight
        assert huge.is_meta and huge.device == meta and huge.requires_grad
        assert not flow.ones(2, device="cpu").is_meta
        assert not flow.ones(2, placement=flow.placement.all("cpu"), sbp=flow.sbp.broadcast).is_meta
        with flow.device("cpu"):
            assert not flow.ones(2).is_meta
    assert not flow.ones(2).is_meta and flow.zeros_like(huge).is_meta
    assert "..., size=(1048576, 1048576), device='meta'" in repr(huge)


def test_a_meta_tensor_keeps_the_values_that_its_inputs_had(device):
    real = flow.ones(3)
    x = flow.arange(3.0, device="meta")
    total, view, copy = x + real, x[1:], real.to("meta")
    real.zero_()
    x.mul_(10)
    view[0] = 7
    assert (total.tolist(), x.tolist(), view.tolist()) == ([1, 2, 3], [0, 7, 20], [7, 20])
    assert x.is_meta and copy.is_meta and copy.to(device).tolist() == [1, 1, 1]
    assert real.copy_(x).tolist() == [0, 7, 20] and not real.is_meta
    x.data = total
    assert x.numpy().tolist() == [1, 2, 3] and view.tolist() == [7, 20]


def test_long_and_branching_histories():
    x, y = flow.zeros(20000, device="meta"), flow.ones(1, device="meta")
    for i in range(len(x)):
        x[i] = i
    for _ in range(60):
        y = y + y
    assert x.tolist() == list(range(len(x))) and y.item() == 2**60


def test_a_forward_pass_gives_shapes_and_values(device):
    outputs = []
    for where in flow.device("cpu"), meta:
        flow.manual_seed(1)
        with where, flow.autocast("cpu"):
            model = nn.Sequential(
                nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2).eval(), nn.Dropout(), nn.MaxPool2d(2)
            )
            outputs.append(model(flow.randn(2, 1, 6, 6)))
    assert outputs[1].is_meta and outputs[1].tolist() == outputs[0].tolist()
    assert all(p.device.type == device and p.requires_grad for p in model.to(device).parameters())


def test_what_needs_values_says_so(tmp_path):
    with meta:
        layer, norm, x = nn.Linear(2, 2), nn.BatchNorm1d(2), flow.ones(3, 2)
    for call, message in (
        (layer(x).sum().backward, "no values yet"),
        (layer(x).cpu().sum().backward, "cannot reach a meta tensor"),
        (lambda: flow.save(layer.state_dict(), tmp_path / "w.safetensors"), "no values yet"),
        (lambda: flow.from_dlpack(x), "no values yet"),
        (lambda: norm(x), "running statistics"),
        (
            lambda: flow.ones(2).to_global(flow.placement.all("cpu"), flow.sbp.broadcast).to(meta),
            "local",
        ),
    ):
        with pytest.raises(flow.Error, match=message):
            call()
    with pytest.raises(ValueError, match="local"):
        flow.placement("meta", [0])
