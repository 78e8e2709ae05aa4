"""Optimisers, schedules and the scaler, against PyTorch's."""

import math
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import own_optimizers
import pytest
from numpy.testing import assert_allclose

import gestalt as flow
from gestalt.optim import lr_scheduler

STEPS, SHAPE = 8, (4, 5)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


def weights_of(library, device):
    values = np.random.default_rng(0).normal(size=(3, *SHAPE))
    return [library.nn.Parameter(library.tensor(each, device=device)) for each in values]


def train(library, device, make, changes=(), wrap=lambda step: step):
    """The third weight is the optimiser's only if one of the changes adds it."""
    weights = a, b, c = weights_of(library, device)
    optimizer = make([{"params": [a], "name": "first"}, {"params": b, "lr": 0.02}])

    @wrap
    def step():
        for weight in weights:
            weight.grad = None
        (a * b + c * a).sin().sum().backward()
        optimizer.step()

    for number in range(STEPS):
        if number in changes:
            first, second = optimizer.param_groups[:2]
            exec(changes[number], locals() | {"library": library, "defaultdict": defaultdict})
        step()
    return np.array([weight.tolist() for weight in weights])


ADD = "optimizer.add_param_group({'params': [c], 'lr': 0.03})"
CASES = [
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "maximize": True}, {4: ADD}),
    ("SGD", {}, {4: "first['momentum'] = 0.5", 5: "first['nesterov'] = True; second['lr'] = 0"}),
    ("SGD", {"momentum": 0.9}, {3: "first['momentum'] = 0", 5: "first['momentum'] = 0.4"}),
    ("SGD", {"momentum": 0.9}, {4: "optimizer.state[a]['momentum_buffer'] = a.detach() * 2"}),
    ("Adam", {"amsgrad": True, "betas": (0.5, 0.5)}, {4: ADD, 6: "second['maximize'] = True"}),
    ("Adam", {"decoupled_weight_decay": True}, {4: "optimizer.state = defaultdict(dict)"}),
    ("Adam", {"foreach": False}, {4: "del optimizer.state[b]; first['weight_decay'] = 0.5"}),
    ("AdamW", {}, {4: "first['betas'] = 0.3, 0.6; second['eps'] = 0.1", 5: "first['lr'] = 0.2"}),
    ("AdamW", {}, {4: "first['params'].append(c)", 6: "optimizer.state[a]['exp_avg'].zero_()"}),
]


@pytest.mark.parametrize("wrap", [lambda step: step, flow.capture], ids=["eager", "captured"])
@pytest.mark.parametrize(("name", "settings", "changes"), CASES)
def test_settings_change_as_in_pytorch(name, settings, changes, wrap, torch, device):
    def maker(library):
        kind = getattr(library.optim, name)
        return lambda groups: kind(groups, lr=0.05, weight_decay=0.1, **settings)

    ours = train(flow, device, maker(flow), changes, wrap)
    assert_allclose(ours, train(torch, "cpu", maker(torch), changes), atol=1e-12)


MUON_CHANGES = {
    2: ADD + "; first['nesterov'] = False; second['adjust_lr_fn'] = 'match_rms_adamw'",
    5: "first.update(momentum=0.5, ns_steps=3); second['ns_coefficients'] = 2, -1.5, 0.5",
}


@pytest.mark.parametrize("wrap", [lambda step: step, flow.capture], ids=["eager", "captured"])
@pytest.mark.parametrize("tall", [False, True])
def test_muon_matches_pytorch(tall, wrap, torch, device, monkeypatch):
    """PyTorch is kept from rounding to bfloat16, which would hide small mistakes."""
    monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    monkeypatch.setitem(globals(), "SHAPE", SHAPE[::-1] if tall else SHAPE)
    ours = train(flow, device, flow.optim.Muon, MUON_CHANGES, wrap)
    assert_allclose(ours, train(torch, "cpu", torch.optim.Muon, MUON_CHANGES), atol=1e-12)


def test_muon_in_bfloat16_is_as_close_as_pytorchs(torch, device):
    exact = train(flow, device, flow.optim.Muon)
    ours = train(flow, device, lambda groups: flow.optim.Muon(groups, ns_dtype=flow.bfloat16))
    theirs = train(torch, "cpu", torch.optim.Muon)
    assert 0 < np.linalg.norm(ours - exact) < 3 * np.linalg.norm(theirs - exact)


def test_zero_and_its_options(launch, device):
    launch(4, Path(__file__).with_name("zero_on_four_ranks.py"), device)


def test_adam_without_bias_correction(device):
    w = flow.nn.Parameter(flow.zeros(1, device=device))
    w.sum().backward()
    flow.optim.Adam([w], lr=1, betas=(0.5, 0.96), do_bias_correction=False).step()
    assert w.item() == pytest.approx(-0.5 / 0.2)


@pytest.mark.parametrize("which", [0, 1])
def test_a_subclass_matches_pytorch(which, torch, device):
    changes = {2: ADD, 4: "first['lr'] = 0.2"}
    ours = train(flow, device, own_optimizers.define(flow)[which], changes)
    assert_allclose(ours, train(torch, "cpu", own_optimizers.define(torch)[which], changes))


class Signs(flow.optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.05})

    @flow.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                p.sub_(p.grad.sign() * group["lr"])


def test_a_captured_subclass_follows_its_settings(device):
    changes = {4: "first['lr'] = 0.2; " + ADD}
    captured = train(flow, device, Signs, changes, flow.capture)
    assert_allclose(captured, train(flow, device, Signs, changes))


def test_every_optimiser_on_every_layout(launch, device, tmp_path):
    launch(4, Path(__file__).with_name("optimizers_on_four_ranks.py"), device, tmp_path / "state")


def test_zero_grad_can_keep_the_gradients(device):
    a, b, _ = weights_of(flow, device)
    a.sum().backward()
    flow.optim.SGD([a, b]).zero_grad(set_to_none=False)
    assert not a.grad.any() and b.grad is None


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("o.add_param_group({'params': [a]})", ValueError, "more than one group"),
        ("o.add_param_group({'params': [b], 'lr': -1})", ValueError, "lr must be"),
        ("o.add_param_group({'params': [1.0]})", TypeError, "must be tensors"),
        ("o.param_groups[0]['betas'] = 1, 0.5; o.step()", flow.Error, "beta1 must be"),
        ("o.param_groups[0]['params'] = [b]; o.step()", NotImplementedError, "removed"),
        ("flow.optim.SGD([b], nesterov=True)", ValueError, "needs a momentum"),
        ("flow.optim.Muon([b, flow.ones(2)])", ValueError, "takes matrices"),
        ("flow.optim.Muon([b], adjust_lr_fn='x')", ValueError, "adjust_lr_fn"),
        ("flow.optim.Optimizer([b], {}).step()", NotImplementedError, "must define"),
        ("Signs([b]).load_state_dict(o.state_dict())", ValueError, "another optimiser"),
        ("o.state[a]['old'] = {}; o.state_dict()", TypeError, "state.0.old is a dict"),
        ("s.StepLR(o, 1).load_state_dict(s.LinearLR(o).state_dict())", ValueError, "step_size"),
        ("s.LambdaLR(o, [abs, abs])", ValueError, "2 entries for 1 groups"),
        ("flow.amp.GradScaler().load_state_dict({})", ValueError, "disabled"),
    ],
)
def test_bad_input_is_refused(statement, error, message):
    a, b, _ = weights_of(flow, "cpu")
    o = flow.optim.AdamW([a])
    o.step()
    with pytest.raises(error, match=message):
        exec(statement, globals() | {"a": a, "b": b, "o": o, "s": lr_scheduler})
    assert len(o.param_groups) == 1


def test_the_work_grows_as_the_groups_do():
    def lines_run(groups):
        weights = [flow.nn.Parameter(flow.ones(1)) for _ in range(2 * groups)]
        count = 0

        def trace(*_):
            nonlocal count
            count += 1
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            optimizer = flow.optim.AdamW([{"params": [w]} for w in weights[:groups]])
            optimizer.step()
            for index, w in enumerate(weights[groups:]):
                optimizer.add_param_group({"params": [w], "lr": 1 / (1 + index)})
            schedule = lr_scheduler.CosineAnnealingLR(optimizer, 5, eta_min=1e-5)
            optimizer.step()
            schedule.step()
            optimizer.load_state_dict(optimizer.state_dict())
        finally:
            sys.settrace(before)
        return count

    assert lines_run(80) <= 4 * lines_run(20)


SCHEDULES = [
    "LambdaLR(o, [lambda n: 1 / (n + 1), lambda n: 0.9**n])",
    "MultiplicativeLR(o, lambda n: 1 - 0.01 * n)",
    "StepLR(o, 3, 0.5)",
    "MultiStepLR(o, [9, 2, 9], 0.5)",
    "ExponentialLR(o, 0.9)",
    "ConstantLR(o)",
    "LinearLR(o, 0.1, 0.8, 9)",
    "PolynomialLR(o, 10, 2.0)",
    "CosineAnnealingLR(o, 10, 0.01)",
    "CosineAnnealingWarmRestarts(o, 3)",
    "CosineAnnealingWarmRestarts(o, 2, 2, 0.01)",
    "CyclicLR(o, 0.01, [0.1, 0.2], 2, 3)",
    "CyclicLR(o, 0.01, 0.1, 2, mode='triangular2')",
    "CyclicLR(o, 0.01, 0.1, 2, mode='exp_range', gamma=0.9, cycle_momentum=False)",
    "CyclicLR(o, 0.01, 0.1, 2, scale_fn=lambda n: 1 / n)",
    "OneCycleLR(o, [0.1, 0.2], 14)",
    "OneCycleLR(o, 0.1, epochs=2, steps_per_epoch=8, anneal_strategy='linear', three_phase=True)",
    "SequentialLR(o, [Shrinks(o), LinearLR(o), CosineAnnealingLR(o, 6)], [3, 8])",
    "ChainedScheduler([ConstantLR(o), ExponentialLR(o, 0.9), Shrinks(o)])",
    "ReduceLROnPlateau(o, patience=1, cooldown=1, factor=0.5, min_lr=[0, 0.1])",
    "ReduceLROnPlateau(o, 'max', patience=0, threshold=0.5, threshold_mode='abs')",
    "Shrinks(o)",
    "Noam(o)",
]


def scheduled(library, text, kind="SGD"):
    module = library.optim.lr_scheduler

    class Shrinks(module.LRScheduler):
        def get_lr(self):
            return [g["lr"] * (0.8 if self.last_epoch else 1) for g in self.optimizer.param_groups]

    class Noam(module._LRScheduler):
        def get_lr(self):
            return [base * self._step_count**-0.5 for base in self.base_lrs]

    a, b, _ = weights_of(library, "cpu")
    o = getattr(library.optim, kind)([{"params": [a]}, {"params": [b], "lr": 0.5}], lr=1.0)
    return eval(text, vars(module) | locals())


def history(schedule, steps):
    found = []
    for step in steps:
        groups = schedule.optimizer.param_groups
        found.append([(g["lr"], *g.get("betas", [g.get("momentum")])) for g in groups])
        schedule.optimizer.step()
        schedule.step(*[math.cos(step)] * ("Plateau" in type(schedule).__name__))
    return found


@pytest.mark.parametrize("text", SCHEDULES)
def test_a_schedule_matches_pytorch(text, torch):
    for kind in "SGD", "Adam":
        ours, theirs = (history(scheduled(each, text, kind), range(14)) for each in (flow, torch))
        assert_allclose(ours, theirs, atol=1e-12)


ONEFLOW_SCHEDULES = {
    "CosineDecayLR(o, 2, 0.2)": [1, 0.6, 0.2, 0.2],
    "PolynomialLR(o, decay_batch=2)": [1, 0.50005, 1e-4, 1e-4],
    "PolynomialLR(o, decay_batch=2, end_learning_rate=0, cycle=True)": [1, 0.5, 0, 0.25, 0],
    "CosineAnnealingWarmRestarts(o, 2, decay_rate=0.5, restart_limit=2)": [1, 0.5, 0.5, 0.25, 0],
    "WarmupLR(o, 0.2, 2, 'constant')": [0.2, 0.2, 1, 1],
    "WarmUpLR(ExponentialLR(o, 0.5), 0, 2)": [0, 0.125, 0.25, 0.125],
    "WarmupLR(ExponentialLR(o, 0.5), 0, 2, warmup_prefix=True)": [0, 0.5, 1, 0.5],
    "SequentialLR(o, [ConstantLR(o, 1), StepLR(o, 1)], [2], interval_rescaling=False)": [
        1,
        1,
        0.01,
    ],
    "type('Own', (LRScheduler,), {'get_lr': lambda _, base, step: base + step})(o)": [1, 2, 3],
    "MultiplicativeLR(o, lambda n: n, last_epoch=2)": [6, 24],
}


@pytest.mark.parametrize(("text", "rates"), ONEFLOW_SCHEDULES.items())
def test_a_schedule_gives_these_rates(text, rates):
    found = history(scheduled(flow, text), range(len(rates)))
    assert [groups[0][0] for groups in found] == pytest.approx(rates)


@pytest.mark.parametrize("text", [*SCHEDULES, *ONEFLOW_SCHEDULES])
def test_a_schedule_resumes_from_a_file(text, tmp_path):
    first, second = scheduled(flow, text), scheduled(flow, text)
    history(first, range(9))
    flow.save(first.state_dict(), tmp_path / "schedule")
    second.load_state_dict(flow.load(tmp_path / "schedule"))
    assert history(second, range(9, 14)) == history(first, range(9, 14))


def scales(scaler, optimizer, factors):
    (w,), found = optimizer.param_groups[0]["params"], []
    for factor in factors:
        optimizer.zero_grad()
        scaler.scale(w.sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        found.append(scaler.get_scale())
    return found


@pytest.mark.parametrize("which", [0, 1])
def test_the_scaler_serves_a_subclass_as_in_pytorch(which, torch, device):
    results = []
    for library, where, named in (flow, device, ()), (torch, "cpu", ["cpu"]):
        w = library.nn.Parameter(library.ones(2, 2, device=where))
        scaler = library.amp.GradScaler(*named, init_scale=8.0, growth_interval=2)
        found = scales(
            scaler, own_optimizers.define(library)[which]([w]), [1, math.inf, 0.05, 2, 3]
        )
        results.append(found + w.flatten().tolist())
    assert_allclose(*results, rtol=1e-6)


@pytest.mark.parametrize("steps_before", [0, 1])
def test_the_scaler_resumes_from_a_file(steps_before, tmp_path, device):
    optimizer = flow.optim.SGD([flow.nn.Parameter(flow.ones(1, device=device))])
    first, second = flow.amp.GradScaler(8, 4, 0.25, 3), flow.amp.GradScaler()
    assert scales(first, optimizer, [1] * 5) == [8, 8, 32, 32, 32]
    scales(second, optimizer, [1] * steps_before)
    flow.save(first.state_dict(), tmp_path / "scaler")
    second.load_state_dict(flow.load(tmp_path / "scaler"))
    assert scales(second, optimizer, [1, math.inf, 1]) == [128, 32, 32]
    second.update(new_scale=2)
    assert scales(second, optimizer, [1, 1]) == [2, 8]
