"""A write, a gradient or a setting takes effect, or the user hears that it does not."""

import math
from pathlib import Path

import pytest

import gestalt as flow
from gestalt import nn

F = nn.functional


def test_on_two_ranks(launch, device):
    done = launch(2, Path(__file__).with_name("on_two_ranks.py"), device)
    assert done.stderr.count("but not its global tensor") == 2, done.stderr
    assert done.stderr.count("from before the last backward pass") == 2, done.stderr


@pytest.mark.parametrize(
    ("layer", "name", "value"),
    [
        (nn.BatchNorm2d(1), "momentum", None),
        (nn.Embedding(1, 1), "sparse", True),
    ],
)
def test_a_layer_refuses_a_later_setting_that_it_lacks(layer, name, value):
    x = flow.zeros(2, 1, 1, 1, dtype=flow.int64 if isinstance(layer, nn.Embedding) else None)
    layer(x)
    setattr(layer, name, value)
    with pytest.raises(NotImplementedError, match=name):
        layer(x)


@pytest.mark.parametrize(
    ("layer", "name", "value"),
    [
        (nn.Conv2d(1, 1, 3, padding=1), "padding_mode", "circular"),
        (nn.AvgPool2d(1), "divisor_override", 2),
        (nn.BCEWithLogitsLoss(), "pos_weight", flow.zeros(1)),
    ],
)
def test_a_layer_follows_a_later_setting(layer, name, value):
    inputs = [flow.ones(2, 1, 2, 2)] * (2 if isinstance(layer, nn.BCEWithLogitsLoss) else 1)
    before = layer(*inputs).tolist()
    setattr(layer, name, value)
    assert layer(*inputs).tolist() != before


@pytest.mark.parametrize(
    "change", ["group['maximize'] = True", "group['amsgrad'] = True", "group['betas'][0] = 0.5"]
)
def test_an_optimiser_follows_a_later_setting(change, device):
    def trained(statement):
        w = nn.Parameter(flow.ones(1, device=device))
        optimizer = flow.optim.AdamW([w], lr=0.1, betas=[0.9, 0.5])
        optimizer.step()
        exec(statement, {"group": optimizer.param_groups[0]})
        for factor in 9, 1:
            (w * factor).sum().backward()
            optimizer.step()
        return w.item()

    assert trained(change) != trained("")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("w.sum().backward(); w.data = w.data.double()", "drops its gradient"),
        ("(w * 2).data = flow.ones(5)", "drops its gradient"),
        ("flow.full((2,), w[0])", "where a number is taken"),
        ("F.scaled_dot_product_attention(*[flow.ones(1, 1, 1, 1)] * 3, scale=w[0])", "a number"),
        ("F.cross_entropy(flow.ones(1, 2), flow.tensor([0]), w)", "class weights"),
        ("nn.Module().register_parameter('p', flow.ones(1))", "not an nn.Parameter"),
        ("flow.optim.lr_scheduler.StepLR(flow.optim.SGD([w]), 1).base_lrs = [1]", "initial_lr"),
    ],
)
def test_what_has_no_effect_gives_a_warning(statement, message):
    with pytest.warns(UserWarning, match=message):
        exec(statement, {"flow": flow, "nn": nn, "F": F, "w": nn.Parameter(flow.ones(2))})


def test_a_gradient_that_is_refused_changes_nothing():
    w = nn.Parameter(flow.ones(2))
    w.sum().backward()
    for owner, gradient in (w * 2, flow.ones(2)), (w, flow.arange(2)):
        with pytest.raises(ValueError, match="a gradient must"):
            owner.grad = gradient
    with pytest.raises(flow.Error, match="shapes differ"):
        w.grad.data = flow.ones(3)
    assert w.grad.tolist() == [1, 1]


def test_a_view_from_no_grad_does_not_cut_the_tape():
    h = nn.Parameter(flow.ones(2)) * 2
    with flow.no_grad():
        first = h[:1]
    with pytest.raises(flow.Error, match="taken with gradients off"):
        first.mul_(2)


@pytest.mark.parametrize("mask", [-1e9, -3.4028234e38])
def test_attention_to_hidden_keys_weighs_them_equally(mask, device):
    q, k, v = (flow.randn(1, 1, n, 8, device=device, requires_grad=True) for n in (1, 4, 4))
    F.scaled_dot_product_attention(q, k, v, flow.full((1, 4), mask, device=device)).sum().backward()
    assert v.grad.flatten().tolist() == pytest.approx([0.25] * 32)


def trainers(device, count, **settings):
    weights = [nn.Parameter(flow.zeros(1, device=device)) for _ in range(count)]
    return weights, [flow.optim.SGD([w], lr=1) for w in weights], flow.amp.GradScaler(**settings)


def test_a_plain_step_after_a_scaled_one_is_a_full_step(device):
    (w,), (optimizer,), scaler = trainers(device, 1)
    scaler.scale(w.sum()).backward()
    scaler.step(optimizer)
    w.sum().backward()
    optimizer.step()
    assert w.item() == -2


@pytest.mark.parametrize(("factor", "scale"), [(1, 65536), (math.inf, 32768)])
def test_a_step_may_be_left_out_after_unscaling(factor, scale, device):
    (w,), (optimizer,), scaler = trainers(device, 1)
    for skips in True, False:
        scaler.scale(w.sum() * (factor if skips else 1)).backward()
        scaler.unscale_(optimizer)
        if not skips:
            scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    assert (w.item(), scaler.get_scale()) == (-1, scale)


@pytest.mark.parametrize("updates", [True, False])
@pytest.mark.parametrize("wrap", [lambda step: step, flow.capture], ids=["eager", "captured"])
def test_one_scaler_serves_two_optimisers(updates, wrap, device):
    (a, b), (first, second), scaler = trainers(device, 2, init_scale=8, growth_interval=1)
    factor, scales = flow.ones(1, device=device), []

    @wrap
    def step():
        scaler.scale((a * factor + b).sum()).backward()
        scaler.step(first)
        scaler.scale(b.sum()).backward()
        scaler.step(second)
        if updates:
            scaler.update()

    for value in 1, math.inf, 1, 1, math.inf, 1:
        factor.fill_(value)
        step()
        scales.append(scaler.get_scale())
    assert (a.item(), b.item(), scales) == (-4, -12, [16, 8, 16, 32, 16, 32])


def test_an_optimisers_state_loads_whatever_is_frozen(device):
    def make(frozen):
        weights = [nn.Parameter(flow.ones(1, device=device), i != frozen) for i in range(2)]
        return weights, flow.optim.AdamW(weights)

    def step(weights, optimizer):
        sum(weights).backward()
        optimizer.step()

    weights, trained = make(frozen=1)
    step(weights, trained)
    weights[0].requires_grad_(False)
    for frozen in 0, 1, None:
        others, optimizer = make(frozen)
        step(others, optimizer)
        optimizer.load_state_dict(trained.state_dict())
        state = {name: value.item() for name, value in optimizer.state_dict().items()}
        assert state["0.step"] == 1 and state["0.mean"] == pytest.approx(0.1)
        assert state.get("1.step", 0) == state.get("1.mean", 0) == 0
        assert [w.requires_grad for w in others] == [i != frozen for i in range(2)]
    for other in {}, flow.optim.SGD(others, momentum=0.9).state_dict():
        with pytest.raises(ValueError, match="another optimiser"):
            optimizer.load_state_dict(other)
