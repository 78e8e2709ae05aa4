"""Seeded reads and writes by index, against NumPy. Under mpirun, layouts are random too."""

import sys

import numpy as np
from numpy.testing import assert_array_equal

import gestalt as flow
from gestalt.sbp import broadcast, split

device, rng = sys.argv[1], np.random.default_rng(0)


def place(values):
    values = np.asarray(values)
    if flow.env.get_world_size() == 1:
        return flow.tensor(values, device=device)
    choices = [broadcast, *map(split, range(values.ndim))]
    sbp = choices[rng.integers(len(choices))]
    return flow.tensor(values, placement=flow.placement.all(device), sbp=sbp)


def draw_index(shape):
    items, dim, has_mask = [], 0, False
    while dim < len(shape) and rng.random() < 0.9:
        size, kind = shape[dim], rng.integers(7)
        has_array = any(isinstance(item, np.ndarray) for item in items)
        if kind == 0:
            items.append(None)
            continue
        if kind == 1:
            items.append(int(rng.integers(-size, size)))
        elif kind == 2:
            ends = (int(rng.integers(-6, 6)) if rng.random() < 0.5 else None for _ in range(2))
            items.append(slice(*ends, int(rng.choice([1, 2, -1, -2]))))
        elif kind == 3 and not has_array:
            items.append(rng.random(shape[dim : dim + rng.integers(1, 3)]) < 0.6)
            dim, has_mask = dim + items[-1].ndim - 1, True
        elif kind > 4 and not has_mask:
            items.append(rng.integers(-size, size, [(3,), (2, 1), (2, 3)][rng.integers(3)]))
        else:
            items.append(slice(None))
        dim += 1
    return items


def positions(shape, items):
    """As in PyTorch, integers are applied before the arrays, and do not count among them."""
    view, rest = [], []
    for item in items:
        is_array = isinstance(item, np.ndarray)
        view += [slice(None)] * (item.ndim if item.dtype == bool else 1) if is_array else [item]
        rest += [] if isinstance(item, int) else [item if is_array else slice(None)]
    return np.arange(np.prod(shape)).reshape(shape)[(*view, ...)][(*rest, ...)]


for trial in range(250):
    shape = tuple(rng.integers(1, 6, rng.integers(1, 5)).tolist())
    items = draw_index(shape)
    at, values = positions(shape, items), rng.integers(-99, 99, shape).astype(float)
    if at.ndim > 6:
        continue
    forms = place, np.ndarray.tolist, np.array
    index = tuple(forms[rng.integers(3)](i) if isinstance(i, np.ndarray) else i for i in items)
    case = f"trial {trial}: {shape}{items}"
    x = place(values).requires_grad_()
    assert_array_equal(x[index].numpy(), values.flat[at], case, strict=True)
    x[index].sum().backward()
    assert_array_equal(x.grad.numpy().flat, np.bincount(at.flat, minlength=values.size), case)

    base, source = place(values.T), rng.integers(100, 999, at.shape[rng.integers(2) :]) * 1.0
    target = base.T if trial % 2 else place(values)
    target[index] = place(source)
    values.flat[at.ravel()] = np.broadcast_to(source, at.shape).ravel()
    assert_array_equal((base.T if trial % 2 else target).numpy(), values, case)

# More than one tile of a mask, and results that are even shards.
values = rng.integers(0, 3, (41, 300))
for _ in range(4):
    x = place(values)
    found = x.nonzero()
    assert_array_equal(found.numpy(), np.argwhere(values))
    assert_array_equal(x[x > 1].numpy(), values[values > 1])
    assert x.is_local or found.sbp == (broadcast if x.sbp == (broadcast,) else split(0),)

# Views that are written through, and a source that is a view of its target.
values = np.arange(20.0).reshape(4, 5)
for _ in range(4):
    x, wanted = place(values), values.copy()
    x.diagonal(1).zero_()
    x.diagonal()[1:3] = 7
    x.unfold(1, 2, 3)[2:, 1].mul_(-1)
    x[[3, 0]] = x[:2]
    wanted[range(4), range(1, 5)], wanted[[1, 2], [1, 2]] = 0, 7
    wanted[2:, 3:] *= -1
    wanted[[3, 0]] = wanted[:2].copy()
    assert_array_equal(x.numpy(), wanted)

if flow.env.get_world_size() > 1:
    x = flow.randn(6, 3, 9, 6, placement=flow.placement.all(device), sbp=split(2))
    with flow.comm.trace() as seen:
        x.flip(2), x.roll(1, 2), x.repeat(1, 1, 2, 1), x.unfold(2, 2, 1), x[:, :, [1, 8]], x[x > 0]
        flow.nn.functional.interpolate(x, scale_factor=2), flow.nn.functional.group_norm(x, 3)
        x.index_fill(2, flow.arange(2, placement=x.placement, sbp=broadcast), 0)
    assert "all_to_all" in seen and "all_gather" not in seen, seen
else:
    for index in [2], ([0], [-4]):
        try:
            place(np.ones((2, 3)))[index].tolist()
        except flow.Error as error:
            assert "out of range" in str(error)
        else:
            raise AssertionError(index)
