"""Hooks, autograd.grad, autograd.Function and the program's own ops."""

import gc
import weakref

import gradient_programs
import pytest
from gradient_programs import PROGRAMS, assert_same, results

import gestalt as flow


@pytest.mark.parametrize("program", PROGRAMS)
def test_gradients_are_pytorchs(program, device):
    torch = pytest.importorskip("torch")
    ours = results(program, flow, lambda values: flow.tensor(values, device=device))
    assert_same(ours, results(program, torch, torch.tensor))


def test_layouts_change_no_gradient(launch, device):
    launch(3, gradient_programs.__file__, device)


def test_a_hook_may_write_to_its_gradient(device):
    a, b = (flow.ones(2, device=device, requires_grad=True) for _ in range(2))
    first = a * 1
    first.register_hook(lambda g: g.mul_(3) is None or None)
    (b * 1 + first).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([3, 3], [1, 1])


def test_assigning_a_gradient_calls_no_hook():
    w = flow.ones(2, requires_grad=True)
    w.register_hook(lambda g: g * 2)
    w.grad = flow.ones(2)
    assert w.grad.tolist() == [1, 1]


def test_hooks_follow_a_parameter_to_another_dtype():
    layer = flow.nn.Linear(1, 1)
    hook = layer.bias.register_hook(lambda g: g * 5)
    layer.double()(flow.ones(1, 1).double()).backward()
    hook.remove()
    layer(flow.ones(1, 1).double()).backward()
    assert layer.bias.grad.item() == 6


def test_an_exception_in_a_hook_reaches_the_caller_and_spoils_nothing():
    w = flow.ones(2, requires_grad=True)
    with w.register_hook(lambda g: 1 / 0), pytest.raises(ZeroDivisionError):
        (w * w).sum().backward()
    with w.register_hook(lambda g: 1), pytest.raises(TypeError, match="tensor or None"):
        (w * w).sum().backward()

    def catches(gradient):
        with pytest.raises(flow.Error):
            gradient + flow.ones(3)

    with w.register_hook(catches), pytest.raises(flow.Error, match="even if the error is caught"):
        (w * w).sum().backward()
    (w * w).sum().backward()
    assert w.grad.tolist() == [2, 2]


def test_a_graph_lets_go_of_its_functions_without_the_collector():
    class Exp(flow.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            references.append(weakref.ref(ctx))
            ctx.save_for_backward(y := x.exp())
            return y

    def hook(gradient):
        pass

    references = [weakref.ref(hook)]
    gc.disable()
    try:
        y = Exp.apply(flow.ones(2, requires_grad=True))
        y.register_hook(hook)
        del hook, y
        assert [each() for each in references] == [None, None]
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "gradients, message",
    [
        (lambda g: (g, g), "2 gradients for 1 inputs"),
        (lambda g: g[:1], r"Wrong.backward gave .*\[1\].* for input 1"),
        (lambda g: 1.0, "gave float"),
    ],
)
def test_a_wrong_gradient_names_its_function(gradients, message):
    class Wrong(flow.autograd.Function):
        forward = staticmethod(lambda ctx, x: x + 1)
        backward = staticmethod(lambda ctx, g: gradients(g))

    with pytest.raises((flow.Error, TypeError), match=message):
        Wrong.apply(flow.ones(2, requires_grad=True)).sum().backward()


def test_refusals():
    w, other = flow.ones(2, requires_grad=True), flow.ones(2, requires_grad=True)
    with pytest.raises(flow.Error, match="allow_unused"):
        flow.autograd.grad(w.sum(), [w, other])
    with pytest.raises(NotImplementedError, match="create_graph"):
        flow.autograd.grad(w.sum(), w, create_graph=True)
    with pytest.raises(flow.Error, match="has no gradient.*autograd.Function"):
        flow.custom_op("i->i")(lambda x: x)(w).sum().backward()
    with pytest.raises(flow.Error, match=r"output 1 must be a local tensor of shape \[2\]"):
        flow.custom_op("i->i")(lambda x: x[:1])(w)
    with pytest.raises(flow.Error, match="it wrote to input 1"):
        flow.custom_op("i->i")(lambda x: x.mul_(2))(w.detach())
    with pytest.raises(TypeError, match="keyword argument .* cannot get a gradient"):
        flow.custom_op("i->i")(lambda x, by: x * by)(w.detach(), by=other)
    with pytest.raises(flow.Error, match="is not an input, such as one in the function's closure"):
        flow.custom_op("i->i")(lambda x: x * w)(w.detach())
    assert not flow.custom_op("i->i")(lambda x: x * w.detach())(w.detach()).requires_grad
    with flow.no_grad():
        assert flow.custom_op("i->i")(lambda x: x * w)(w).tolist() == (w * w).tolist()
    with pytest.raises(flow.Error, match="a factor that no input has"):
        flow.custom_op("i->j")(lambda x: x)


def test_history_can_be_dropped_in_place_or_never_recorded():
    w = flow.ones(2, requires_grad=True)
    hidden = w * 2
    earlier = (hidden * w).sum()
    assert hidden.detach_() is hidden and not hidden.requires_grad
    (earlier + (hidden * w).sum()).backward()
    assert w.grad.tolist() == [6, 6]
    with flow.inference_mode():
        assert not (w * 2).requires_grad
    assert not flow.inference_mode(lambda: w * 2)().requires_grad
    assert not w.detach_().requires_grad
