"""Each optimiser gives the one-rank weights on every layout, and resumes on another."""

import sys

import numpy as np
import own_optimizers

import gestalt as flow
from gestalt import nn

device, folder = sys.argv[1:]
B, S = flow.sbp.broadcast, flow.sbp.split
line, square = flow.placement.all(device), flow.placement(device, [[0, 1], [2, 3]])
LAYOUTS = [
    (line, S(0), {}, {}),
    (line, B, {"0.*": S(0), "2.weight": S(1)}, {}),
    *((line, S(0), {}, {"zero": level}) for level in (1, 2, 3)),
    (square, [S(0), B], {"0.*": [B, S(0)], "2.weight": [B, S(1)]}, {"zero": 3}),
]


def adam(parameters):
    return flow.optim.Adam(parameters, lr=0.05, weight_decay=0.1, amsgrad=True)


def trainer(make, layout):
    random = np.random.default_rng(0)
    model = nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3)).to(device)
    for parameter in model.parameters():
        parameter.data.copy_(random.normal(0, 0.5, parameter.shape))
    x = flow.tensor(random.normal(size=(6, 5)), dtype=flow.float32, device=device)
    if layout:
        placement, rows, plan, options = layout
        flow.parallelize(model, placement, plan, **options)
        x = x.to_global(placement, [B] * placement.ranks.ndim).to_global(sbp=rows)
    optimizer, scaler = make(model[0].parameters()), flow.amp.GradScaler()

    def train(rates):
        for rate in rates:
            optimizer.param_groups[0]["lr"] = rate
            model.zero_grad()
            scaler.scale(model(x).square().mean()).backward()
            scaler.step(optimizer)

    return model, optimizer, train


def weights_after_training(make, first, second):
    model, optimizer, train = trainer(make, first)
    train([0.05])
    optimizer.add_param_group({"params": model[2].parameters(), "lr": 0.02})
    train([0.04])
    if second:
        flow.save(optimizer.state_dict(), folder)
        weights = model.state_dict()
        model, optimizer, train = trainer(make, second)
        optimizer.add_param_group({"params": model[2].parameters(), "lr": 0.02})
        model.load_state_dict(weights)
        optimizer.load_state_dict(flow.load(folder))
    train([0.03, 0.02])
    return np.concatenate([p.numpy().ravel() for p in model.parameters()])


for make in adam, *own_optimizers.define(flow):
    expected = weights_after_training(make, None, None)
    for first, second in zip(LAYOUTS, LAYOUTS[1:] + LAYOUTS[:1], strict=True):
        found = weights_after_training(make, first, second)
        np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=f"{make} {first}")
