"""Run on several ranks: ops on split tensors give the local results, and gather nothing large."""

import sys

import numpy as np
from numpy.testing import assert_allclose

import gestalt as flow
from gestalt.nn import functional as F

DEVICE, RANKS = sys.argv[1], flow.env.get_world_size()
EVERYWHERE = flow.placement.all(DEVICE)
LOGITS, IMAGES, LONG = (2, 64, 1000), (4, 4, 48, 48), (6001,)


def loss(logits):
    rows = logits.flatten(0, -2)
    where = {"placement": EVERYWHERE, "sbp": flow.sbp.broadcast} if rows.is_global else {}
    return F.cross_entropy(rows, flow.arange(len(rows), **where or {"device": DEVICE}))


def shifted_in_place(x):
    y = x.clone()
    y[1:] = x[:-1]
    return y


# An expression, the shape of x, its split, and the shards' worth that a rank may send in each pass.
CASES = [
    ("loss(x.flatten(0, 1))", LOGITS, 1, 1),
    ("loss(x[:, :-1])", LOGITS, 1, 1),
    ("loss(x[:, :-1].contiguous().view(-1, 1000))", (8, 64, 1000), 1, 1),
    ("x[:, :-1]", LOGITS, 1, 0.1),
    ("x[:, -1]", LOGITS, 1, 0.1),
    ("x[1:]", LONG, 0, 0.01),
    ("x[5::7]", LONG, 0, 0.01),
    ("x[-1000:]", LONG, 0, 0.5),
    ("x.roll(3)", LONG, 0, 0.01),
    ("x.diff()", LONG, 0, 0.01),
    ("F.pad(x, (2, -1), value=3.0)", LONG, 0, 0.01),
    ("flow.cat([x, x[:9]])", LONG, 0, 0.01),
    ("flow.cat([x, x])", LONG, 0, 2.01),
    ("shifted_in_place(x)", LONG, 0, 0.01),
    ("x.topk(5).values", LONG, 0, 0.05),
    ("x.topk(5, largest=False).indices * x[0]", LONG, 0, 0.05),
    ("x.topk(900).values", LOGITS, 2, 1),
    ("x.flatten()", (25, 7, 11), 0, 0.2),
    ("x.view(17, -1)", LONG, 0, 0.3),
    ("x.view(35, 55)", (25, 77), 0, 0.3),
    ("x.unflatten(2, (5, 200))", LOGITS, 2, 1),
    ("F.layer_norm(x, (1000,))", LOGITS, 2, 1),
    ("F.batch_norm(x, None, None, training=True)", IMAGES, 2, 1),
    ("F.group_norm(x, 1)", IMAGES, 1, 1.5),
    ("F.max_pool2d(x, 2)", IMAGES, 2, 1),
    ("F.conv2d(x, x.new_ones(4, 4, 3, 3))", IMAGES, 3, 1),
]

for source, shape, dim, allowed in CASES:
    values = np.random.default_rng(0).normal(size=shape)
    x = flow.tensor(values, device=DEVICE, requires_grad=True)
    wanted = eval(source)
    wanted.backward(wanted.detach())
    wanted_gradient = x.grad
    x = flow.tensor(values, placement=EVERYWHERE, sbp=flow.sbp.split(dim), requires_grad=True)
    with flow.comm.trace() as forward:
        got = eval(source)
        flow.evaluate(got)
    upstream = got.detach()
    with flow.comm.trace() as backward:
        got.backward(upstream)
    assert_allclose(got.numpy(), wanted.numpy(), 1e-9, 1e-12, err_msg=source)
    assert_allclose(x.grad.numpy(), wanted_gradient.numpy(), 1e-9, 1e-12, err_msg=source)
    for seen in forward, backward:
        # What a rank puts into a gather goes to every other rank.
        sent = sum(t.bytes * (RANKS - 1 if kind == "all_gather" else 1) for kind, t in seen.items())
        assert sent <= allowed * values.nbytes / RANKS, (source, seen, values.nbytes / RANKS)
