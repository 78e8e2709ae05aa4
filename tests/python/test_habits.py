"""What programs written for PyTorch do. Where that is installed, it checks each answer too."""

import numpy as np
import pytest

SETUP = """
x = flow.tensor([[-2.0, -1, 0], [1, 2, 3]], device=device)
w = nn.Parameter(flow.tensor([1.0, -2, 3], device=device))
one = flow.ones(3, device=device)
"""

# Statements, and the value of the expression that ends them.
HABITS = {
    "old = w.data; w.data = one; w.data = old; w": [1, -2, 3],
    "old = w.data; w.data = one; old.add_(1); w": [1, 1, 1],
    "v = nn.Parameter(one); v.data, w.data = w.data, v.data; v - w": [0, -3, 2],
    "w.sum().backward(); w.data = w.data * 2; w.grad": [1, 1, 1],
    "o = flow.optim.SGD([w], 1); o.step(); w.data = one; w.sum().backward(); o.step(); w": [0] * 3,
    "h = w * 2; h.data = h.data.sign(); h.sum().backward(); w.grad": [2, 2, 2],
    "w.sum().backward(); old = w.grad; w.grad = one * 5; w.grad - old": [4, 4, 4],
    "w.sum().backward(); w.grad /= 2; w.grad": [0.5] * 3,
    "nn.init.zeros_(w[:1]); w": [0, -2, 3],
    "h = w * 1; nn.ReLU(inplace=True)(h[:2]); (h * w).sum().backward(); w.grad": [2, 0, 6],
    "nn.ReLU(inplace=True)(x.flatten())": [0, 0, 0, 1, 2, 3],
    "alias = w.data; alias **= 2; w": [1, 4, 9],
    "mask = alias = w > 0; alias &= w > 1; mask": [False, False, True],
    "x[:, None, 1:] = one[1:]; x": [[-2, 1, 1], [1, 1, 1]],
    "x[np.array(1)]": [1, 2, 3],
    "x[1].var(False) * 3": 2,
    "x.std(0, correction=0)": [1.5] * 3,
    "2 in x, 5 in x": (True, False),
    "f'{x.sum()}'": "3.0",
    "x[:0].unbind()": (),
    "m = w > 0; m *= True; len({t.dtype for t in (m, m * True, False + m, m.add(True))})": 1,
    "((w > 0) + True).sum() + ((w > 0).mul(False) + 2).sum()": 9,
    "flow.Tensor(x.shape[1:]).shape, flow.Tensor(x.shape[:1] + (4,)).shape": ((3,), (2, 4)),
    "flow.__version__.split('.')[1].isdigit()": True,
    "flow.where(x > 0, True, x < -1).dtype == flow.bool": True,
    "flow.full((1,), np.int64(3)).dtype == flow.arange(x.argmax()).dtype == flow.int64": True,
    "x.to(device, non_blocking=True).softmax(1, dtype=flow.float64).dtype == flow.float64": True,
    "list(flow.no_grad()(lambda: (yield (w * 2).requires_grad))())": [False],
    "flow.autocast(device, flow.float32)(flow.matmul)(x, one).dtype == flow.float32": True,
    "isinstance(nn.BatchNorm2d(1), nn.BatchNorm1d)": False,
    "isinstance(nn.ModuleList([nn.Sequential()])[np.int64(0)], nn.Sequential)": True,
    "m = nn.Sequential(nn.Tanh()); m[-1] = nn.ReLU(); m(w)": [1, 0, 3],
    "list(nn.Sequential(nn.ReLU(), nn.Linear(1, 1))[1:].state_dict())": ["1.weight", "1.bias"],
    "c = nn.CrossEntropyLoss(); c.reduction = 'none'; c(x, x.argmax(1)).shape": (2,),
    "m = nn.Module(); m.register_buffer('b', x.view(6)[3:].view(1, 3)); "
    "m.load_state_dict({'b': one[None]}); m.b": [[1, 1, 1]],
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("library", ["gestalt", "torch"])
def test_habits(library, device):
    flow = pytest.importorskip(library)
    for habit, expected in HABITS.items():
        names = {"flow": flow, "nn": flow.nn, "np": np, "device": device}
        statements, _, expression = habit.rpartition("; ")
        exec(SETUP + statements, names)
        result = eval(expression, names)
        if isinstance(result, flow.Tensor):
            np.testing.assert_allclose(result.tolist(), expected, rtol=1e-6, err_msg=habit)
        else:
            assert result == expected, habit
