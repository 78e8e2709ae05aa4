"""What test_jobs.py runs under mpirun. The arguments are the device and a scratch folder."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gestalt as flow
from gestalt.sbp import broadcast, partial_sum, split

device, folder = sys.argv[1], Path(sys.argv[2])
rank, everywhere = flow.env.get_rank(), flow.placement.all(device)
assert flow.env.get_world_size() == 3

mine = flow.full((1,), rank + 1.0)
assert mine.to_global(everywhere, split(0)).tolist() == [1, 2, 3]
assert mine.to_global(everywhere, broadcast).tolist() == [1]
assert (mine.to_global(everywhere, partial_sum) + 10).item() == 16

x = flow.arange(5.0, placement=flow.placement(device, [2, 0]), sbp=split(0))
assert x.to_local().tolist() == [[3, 4], [], [0, 1, 2]][rank]
x[2:4] = 9
assert x[[0, -2]].tolist() == [0, 9] and x.placement.ranks.tolist() == [2, 0]

w = flow.ones(6, placement=everywhere, sbp=broadcast, requires_grad=True)
for hint, expected in (None, {}), (split(0), {"all_gather": (1, 8)}):
    with flow.comm.trace() as seen:
        w.to_global(sbp=broadcast, grad_sbp=hint).square().sum().backward()
    assert seen == expected, seen
assert w.grad.tolist() == [4] * 6

for mistake in lambda: x + w, lambda: x.cumsum(0).softmax(0), lambda: w + mine:
    try:
        with flow.forbid_boxing():
            mistake()
    except flow.Error:
        continue
    raise AssertionError("no error")

with ThreadPoolExecutor(1) as pool:
    for call in mine.exp, lambda: mine + 1:
        assert "only the thread" in str(pool.submit(call).exception())

if rank == 1:
    flow.save({"mine": mine}, folder / "alone")
    assert flow.load(folder / "alone")["mine"].item() == 2
flow.save({"x": x}, folder / "set")
loaded = flow.load(folder / "set", map_location=everywhere, sbp=split(0))["x"]
assert loaded.sbp == (split(0),) and loaded.tolist() == [0, 1, 9, 9, 4]

layer = flow.nn.Linear(2, 6)
flow.parallelize(layer, everywhere, zero=3)
assert layer.weight.to_local().shape == (2, 2)
layer.load_state_dict({"weight": flow.ones(6, 2), "bias": flow.arange(6.0)})
assert layer(flow.ones(2, placement=everywhere, sbp=broadcast)).tolist() == [2, 3, 4, 5, 6, 7]

optimizer = flow.optim.SGD(layer.parameters(), lr=1)
for _ in range(2):
    layer(flow.ones(2, placement=everywhere, sbp=broadcast)).sum().backward()
    layer.weight.grad /= 2
    optimizer.step()
    layer.weight.data = layer.weight.data.to_global(sbp=layer.weight.sbp) * 4
assert layer.weight.tolist() == [[6, 6]] * 6
