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
    # Views and data.
    "flat = x.view(6); x.T[1].zero_(); x[:, ::2] = 7; flat": [7, 0, 7, 7, 0, 7],
    "x.T.reshape(6).zero_(); x[0]": [-2, -1, 0],
    "old = w.detach(); w.data = one; old": [1, -2, 3],
    "old = w.detach(); w.data -= 1; old": [0, -3, 2],
    "h = w * 1; first = h[:2]; nn.ReLU(inplace=True)(h); first": [1, 0],
    "h = w.tanh(); h.data = h.data.sign(); h.sum().backward(); h * (w.grad > 0)": [1, -1, 1],
    "h = w * 2; h.data = h.data.double(); (h * h).sum().backward(); w.grad": [8, -16, 24],
    "y = (w * 2)[:-1]; y.data.clamp_(-3, 3); (y * y).sum().backward(); w.grad": [8, -12, 0],
    "base = one[:1] * 0; v = base.reshape(()); base[...] = w[:1]; v.backward(); w.grad": [1, 0, 0],
    "h = w * 2; y = h / 2; h.zero_(); y.sum().backward(); w.grad": [1, 1, 1],
    "y = (w * 2).sum(); w.requires_grad_(False); y.backward(); w.grad": None,
    "import copy; t = one.requires_grad_(); t.sum().backward(); t.tag = [1]; "
    "c = copy.deepcopy(t); c.grad.tolist(), c.tag": ([1, 1, 1], [1]),
    "w.is_leaf, one.is_leaf, w[0].is_leaf": (True, True, False),
    # Gradients that are easily lost.
    "c = nn.Parameter(one * 5); c.std().backward(); c.grad": [0, 0, 0],
    "flow.tensor([-300.0, 0, 300], device=device).half().std()": 300,
    "(x.masked_fill(x < 0, w[1]) * x).sum().backward(); w.grad": [0, -3, 0],
    "(x.clone().masked_fill_(x > 0, w[1]) * x).sum().backward(); w.grad": [0, 6, 0],
    "one.fill_(w[2]).sum().backward(); w.grad": [0, 0, 3],
    # Arguments at their edges.
    "start = flow.tensor(-1); one.narrow(0, start, 1); start": -1,
    "flow.ones(1, 2, 1).squeeze(()).shape": (1, 2, 1),
    "len(flow.ones(0, 2).chunk(3)), len(flow.ones(0, 2).split(0))": (3, 1),
    "(w > 0).square().dtype == flow.int64": True,
    "flow.add(1.0, 2.0) + flow.mul(2, 3) + flow.sub(1, 2, alpha=2)": 6,
    "flow.add(1, 2).dtype == flow.int64, isinstance(flow.mul(1.0, 2.0), flow.Tensor)": (True, True),
    # Settings that are changed later.
    "m = nn.BatchNorm1d(1).to(device); m.track_running_stats = False; "
    "m(x[:, :1] + 11); m.running_mean": [0],
    "m = nn.BatchNorm1d(1).to(device); m.track_running_stats = False; m.eval()(x[:, :1]) > -1.5": [
        [False],
        [True],
    ],
    "o = flow.optim.SGD([w], 1); s = flow.optim.lr_scheduler.StepLR(o, 5); s.step_size = 1; "
    "s.gamma = 0.5; s.step(); s.get_last_lr()": [0.5],
    "o = flow.optim.SGD([w], 1); s = flow.optim.lr_scheduler.LambdaLR(o, lambda n: n); "
    "s.last_epoch = 6; s.step(); s.get_last_lr()": [7],
    "lr = flow.tensor(1.0); o = flow.optim.SGD([w], lr); o.step(); lr.fill_(2); "
    "w.sum().backward(); o.step(); w": [-1, -4, 1],
    "flow.no_grad()(flow.optim.SGD([w], 1).step)(lambda: w.sum().backward()); w": [0, -3, 2],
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
