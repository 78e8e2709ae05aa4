"""What test_nothing_lost.py runs under mpirun. The argument is the device."""

import sys
from math import inf

import gestalt as flow
from gestalt.sbp import broadcast, partial_sum, split

rank, everywhere = flow.env.get_rank(), flow.placement.all(sys.argv[1])


def tensor(values, sbp, **options):
    return flow.tensor(values, placement=everywhere, sbp=sbp, **options)


rows = split(0)
scores = tensor([[1.0, 0], [0, 1]], split(1)) @ tensor([[1.0, 1], [1, 1]], rows)
assert scores.sbp == (partial_sum,) and flow.ones_like(scores).sbp == (broadcast,)
masked = scores + (flow.ones_like(scores) * -inf).triu(1)
assert masked.softmax(-1).tolist() == [[1, 0], [0.5, 0.5]]
total = tensor([1.0, 2, 0, 0], rows).sum()
assert (total / 0).item() == (total * inf).item() == inf
assert tensor([6e4, 6e4, -6e4, -6e4], rows, dtype=flow.float16).sum().item() == 0
assert (tensor([3e3, 3e3, -3e3, -2990], rows, dtype=flow.float16).sum() * 100).item() == 1000

w = tensor([1.0, 2, 3, 4], rows, requires_grad=True)
(w * w).sum().backward()
earlier = w.to_local().detach()
with flow.no_grad(), flow.comm.trace() as seen:
    w.to_local().mul_(10)
    w.grad.to_local().mul_(10)
assert not seen and w.tolist() == [10, 20, 30, 40] and w.grad.tolist() == [20, 40, 60, 80]
assert earlier.tolist() == [[1, 2], [3, 4]][rank]
earlier.zero_()  # the first warning
assert w.tolist() == [10, 20, 30, 40]

if rank == 1:  # a rank may write its own shard alone
    w.data.to_local()[0] = 0
assert w.tolist() == [10, 20, 0, 40] and w.sum().item() == 70

old = w.grad
h = w * 1
h.to_local().mul_(rank + 2)
h.sum().backward()
assert w.grad.tolist() == [22, 42, 63, 83]
old.zero_()  # the second warning

for sbp in broadcast, rows, split(1), partial_sum:
    w = tensor([[1.0, -2], [3, -4]], sbp, requires_grad=True)
    h = w.sum(0)
    h.data = h.data.sign()
    h.sum().backward()
    assert h.tolist() == [1, -1] and w.grad.tolist() == [[1, 1], [1, 1]]
    w.grad.data = w.grad.data * tensor([[1.0, 0], [0, 2]], rows)
    assert w.grad.tolist() == [[1, 0], [0, 2]]
