"""Local tensors, against NumPy and values worked out by hand."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gestalt as flow

VALUES = np.random.default_rng(0).uniform(0.5, 2, (2, 3, 4))


def test_the_oneflow_script(device):
    placement = flow.placement(device, ranks=[0])
    a = flow.randn(2, 3).to_global(placement=placement, sbp=flow.sbp.broadcast)
    b = flow.randn(3, 4).to_global(placement=placement, sbp=flow.sbp.broadcast)
    with flow.autocast(device_type=device):
        c = flow.matmul(a, b)
    assert c.dtype == (flow.float16 if device == "cuda" else flow.bfloat16)
    assert (c.placement, c.sbp, c.is_global) == (placement, (flow.sbp.broadcast,), True)
    assert_allclose(c.float().numpy(), a.numpy() @ b.numpy(), atol=0.05)
    assert (a @ b).dtype == flow.float32


@pytest.mark.parametrize(
    "expression",
    """x + x; 2 - x; x * 3; 1 / x; x ** 2; 2 ** x; -x; abs(-x); x @ x[0].T; x > 1; 1 >= x; x == x
    (x > 1) & ~(x > 1.5); np.float64(2) * x; x.sum(); x.mean(1); x.sum((0, 2)); x.argmax(1); x.T
    x.reshape(4, -1); x.reshape((24,)); x.flatten(); x.cumsum(1); x[1]; x[-1, 1:]; x[..., ::2]
    x[:, None, 0]; x[:, [2, -3]]; x[:, 5:]; x[0, 1, 2]; x[[]]
    x[:, np.array([[0], [1]])]; x[:1].squeeze()
    x[0, :, [1, 2]]; x[:, 0, [1, 2]]; m.exp(x); m.tril(x, 1); m.where(x > 1, x, 0.0)
    m.stack([x, x], 1); m.amax(x, 1)
    m.maximum(x, x * x); m.zeros_like(x); m.full_like(x, 3)""".replace("\n    ", "; ").split("; "),
)
def test_an_expression_matches_numpy(expression, device):
    ours = eval(expression, {"x": flow.tensor(VALUES, device=device), "m": flow, "np": np})
    theirs = eval(expression, {"x": VALUES, "m": np, "np": np})
    if expression == "x[0, :, [1, 2]]":  # PyTorch applies integers first, and NumPy does not
        theirs = theirs.T
    assert ours.shape == theirs.shape and ours.dtype.name == theirs.dtype.name
    assert_allclose(ours.numpy(), theirs, rtol=1e-12)


def test_methods_with_pytorchs_arguments(device):
    x = flow.tensor(VALUES, device=device)
    assert_allclose(x.var(1).numpy(), VALUES.var(1, ddof=1))
    assert_array_equal(x.max(1).values.numpy(), VALUES.max(1))
    assert_array_equal(x.min(dim=2, keepdim=True)[1].numpy(), VALUES.argmin(2, keepdims=True))
    assert_array_equal(x.topk(2).indices.numpy(), np.argsort(-VALUES)[..., :2])
    assert_array_equal(flow.cat(x.split([1, 3], -1)[::-1], 2).numpy(), np.roll(VALUES, -1, 2))
    assert [part.shape[1] for part in x.chunk(2, 1)] == [2, 1]


def test_default_dtypes():
    made = [1.5], [1], [True], np.ones(1), np.ones(1, np.uint8)
    names = "float32 int64 bool float64 uint8"
    assert [flow.tensor(data).dtype.name for data in made] == names.split()
    assert flow.arange(3).dtype == flow.full((1,), 2).dtype == flow.int64
    assert (flow.arange(3) * 2).tolist() == [0, 2, 4] and (flow.arange(3) / 2).dtype == flow.float32
    assert flow.tensor(2**62 + 1).item() == 2**62 + 1
    assert flow.tensor([1.5], dtype=flow.bfloat16).tolist() == [1.5]
    assert flow.Tensor([1, 2]).dtype == flow.float32 and flow.Tensor(2, 3).shape == (2, 3)
    assert flow.randint(1, (2,)).tolist() == [0, 0] and flow.randint(4, 5, (1,)).tolist() == [4]


def test_large_integers_stay_exact(device):
    large, x = 2**53 + 1, flow.arange(2, device=device)
    assert x.masked_fill(x > 0, large).tolist() == [0, large]
    assert flow.full_like(x, large).tolist() == x.fill_(large).tolist() == [large] * 2


def test_writes(device):
    x, expected = flow.zeros(3, 4, device=device), np.zeros((3, 4))
    for array in x, expected:
        array[1] = 2
        array[:, -1] = np.arange(3)
        array[0, 1:3] += 5
        array[array == 2] = 7
        array[2][1:][0] = 3
        array[:1, 0] = np.ones((1, 1))
        array *= 2
    assert_array_equal(x.numpy(), expected)


def test_gradients_and_updates_in_place(device):
    w = flow.tensor([1.0, 2.0], device=device, requires_grad=True)
    y = w * 1
    y *= y
    y.sum().backward()
    assert w.grad.tolist() == [2, 4]
    with pytest.raises(flow.Error):
        w += 1
    with flow.no_grad():
        w -= w.grad
        assert not (w * 2).requires_grad
    w.data.mul_(2).add_(1)
    w.data -= 1
    assert w.tolist() == [-2, -4] and w.requires_grad and copy.deepcopy(w).requires_grad
    w.grad.zero_()
    assert w.grad.tolist() == [0, 0]
    w.grad = None
    assert w.grad is None
    w.grad = flow.ones_like(w)
    assert w.grad.tolist() == [1, 1]
    leaf = w.detach().requires_grad_()
    leaf.square().sum().backward()
    assert leaf.grad.tolist() == [-4, -8] and w.grad.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("x @ x", flow.Error, "matmul"),
        ("x + 'a'", TypeError, "unsupported operand"),
        ("flow.matmul(x, [1])", TypeError, "a tensor is needed"),
        ("x + 2**70", OverflowError, "too"),
        ("x[2]", IndexError, "out of range"),
        ("x[0, 0, 0]", IndexError, "too many"),
        ("flow.nn.BCELoss()(x + 1, x)", flow.Error, "probabilit"),
        ("x[x]", IndexError, "float32"),
        ("x[[0, 1], [0, 1, 2]]", flow.Error, "do not broadcast"),
        ("x[::-1].zero_()", flow.Error, "read-only"),
        ("x.sbp", flow.Error, "local"),
        ("x.long().div_(2)", ValueError, "in place"),
        ("x[0].expand(2, 3).add_(1)", flow.Error, "expanded"),
        ("x[flow.tensor(0)].zero_()", flow.Error, "read-only"),
        ("x.item()", flow.Error, "element"),
        ("flow.zeros(*[1] * 9)", ValueError, "more than 8"),
        ("flow.zeros(2, pin_memory=True)", TypeError, "pin_memory"),
        ("flow.zeros(2, sbp=flow.sbp.broadcast)", ValueError, "both"),
        ("flow.placement('cpu', [0, 1])", flow.Error, "rank"),
        ("flow.placement('tpu', [0])", ValueError, "cpu"),
        ("flow.tensor(['a'])", TypeError, "dtype"),
        ("x.backward(x, create_graph=True)", NotImplementedError, "create_graph"),
        ("setattr(flow.nn.Linear(3, 2), 'weight', x)", TypeError, "nn.Parameter"),
        ("flow.arange(2**53 + 1, 2**53 + 3)", ValueError, "exact"),
        ("flow.tensor([300], dtype=flow.uint8)", OverflowError, "300"),
        ("flow.zeros(2, flow.float32)", TypeError, "dtype"),
        ("flow.zeros(2, dtype=np.float32)", TypeError, "gestalt.float32"),
        ("(x > 0).add_(1)", ValueError, "in place"),
        ("x & x", TypeError, "bool"),
        ("x.__setitem__(x[:1] > 0, 5)", IndexError, "mask"),
        ("x.__setitem__((..., None), x[0])", flow.Error, "expand"),
        ("x.split(0)", ValueError, "at least 1"),
        ("flow.nn.BatchNorm2d(3)(x)", ValueError, "4 dimensions"),
        ("flow.nn.Conv2d(3, 4, 1, groups=2)", ValueError, "groups"),
        ("flow.nn.Linear(3, 2).to(flow.int64)", TypeError, "float"),
        ("flow.optim.SGD([x], weight_decay=-1)", ValueError, "weight_decay"),
        ("flow.amp.GradScaler().scale(1.0)", TypeError, "a tensor or a list"),
        ("copy.copy(flow.nn.Graph())", TypeError, "cannot be copied"),
        ("flow.capture(x.unbind)()", TypeError, "one tensor"),
        ("flow.from_numpy(x.numpy())", ValueError, "read-only"),
        ("flow.nn.Graph()()", NotImplementedError, "capture"),
        ("flow.nn.Embedding(2, 2, sparse=True)", NotImplementedError, "sparse"),
        ("flow.load('/no/such/file')", flow.Error, "/no/such/file"),
    ],
)
def test_bad_input_raises_and_leaves_no_trace(statement, error, message):
    x = flow.ones(2, 3)
    with pytest.raises(error, match=message):
        eval(statement)
    assert (x + x).sum().item() == 12


def test_a_placement_is_pickled_by_value():
    here = flow.placement.all("cpu")
    assert b"_address" not in pickle.dumps(here) and pickle.loads(pickle.dumps(here)) == here


def test_memory_goes_with_the_last_reference():
    gc.collect()
    before = flow._core.memory_in_use(1)
    x = flow.ones(1000, requires_grad=True)
    shared, unused = np.from_dlpack((x * x).exp()), x.__dlpack__()
    del x, unused
    assert flow._core.memory_in_use(1) > before and shared[0] == pytest.approx(np.e)
    del shared
    assert flow._core.memory_in_use(1) == before


def test_numpy_shares_memory_both_ways():
    array = np.zeros((2, 3), np.float32)
    x, alive = flow.from_numpy(array.T), weakref.ref(array)
    x[2, 1] = 5
    assert array[1, 2] == 5 and np.shares_memory(x.numpy(), array)
    del array
    assert alive() is not None
    del x
    assert alive() is None


def test_pytorch_shares_memory_both_ways(device):
    torch = pytest.importorskip("torch")
    theirs = torch.arange(6, device=device, dtype=torch.bfloat16)
    ours = flow.from_dlpack(theirs)
    ours += 1
    back = torch.from_dlpack(ours)
    assert back.data_ptr() == theirs.data_ptr() and back.tolist() == [1, 2, 3, 4, 5, 6]
    assert torch.from_dlpack(ours * 2).sum().item() == 42
