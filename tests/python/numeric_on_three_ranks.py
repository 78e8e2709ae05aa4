"""What test_numeric.py runs under mpirun: what the numeric ops send. The argument is the device."""

import sys

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import gestalt as flow
from gestalt.sbp import partial_sum, split

everywhere = flow.placement.all(sys.argv[1])
generator = np.random.default_rng(0)


def spread(array, dim):
    return flow.tensor(array, placement=everywhere, sbp=split(dim))


def gathered_bytes(sent):
    return sum(size for kind, (_, size) in sent.items() if kind in ("all_gather", "all_reduce"))


# A split vector is sorted in its shards, whatever its order and however many ties it has.
for length in 54, 55, 900, 1001, 9000:
    rising = np.arange(length, dtype="float32")
    few = generator.choice([-np.inf, -1, 0, 2, np.nan], length)
    for array in rising, -rising, generator.normal(size=length), few, (rising % 3).astype("int8"):
        x = spread(array, 0)
        with flow.comm.trace() as sent:
            values, indices = x.sort()
        assert_array_equal(indices.numpy(), array.argsort(kind="stable"))
        assert_array_equal(values.numpy(), np.sort(array))
        assert values.sbp == (split(0),) and (length % 9 or gathered_bytes(sent) <= 54 * 12), sent

matrix = generator.normal(size=(100, 7))
x = spread(matrix, 0).requires_grad_()
with flow.comm.trace() as sent:
    ordered = x.sort(0).values
assert list(sent) == ["all_to_all"] and ordered.sbp == (split(1),), sent

for name in "cumsum", "cumprod", "logcumsumexp", "prod":
    with flow.comm.trace() as sent:
        getattr(x, name)(0).sum().backward()
    assert sum(size for _, size in sent.values()) < matrix.nbytes / 4, (name, sent)

# A product keeps an uneven split of a dimension that a reshape would merge away.
a, b = generator.normal(size=(2, 5, 4)), generator.normal(size=(4, 3))
with flow.forbid_boxing():
    whole = flow.tensor(b, placement=everywhere, sbp=flow.sbp.broadcast)
    rows = flow.einsum("bsk,kn->bsn", spread(a, 1), whole)
    parts = flow.einsum("bsk,tsk->bt", spread(a, 1), spread(a, 1))
assert (rows.sbp, parts.sbp) == ((split(1),), (partial_sum,))
assert_allclose(rows.numpy(), a @ b)

# The parts of narrow integers wrap as they are added.
for dtype, part in (flow.int8, 100), (flow.int16, 30000):
    total = flow.full((70,), part, dtype=dtype).to_global(everywhere, partial_sum)
    assert total.tolist() == (flow.full((70,), part, dtype=dtype) * 3).tolist()
