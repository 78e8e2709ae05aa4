"""Programs with hooks and gradients of their own, written once for Gestalt and for PyTorch.

Each takes the library and a function that makes a leaf, and gives tensors to compare. Under mpirun,
this file runs them on random layouts, and compares them with local tensors.
"""

import random
import sys

import numpy


def hooks_in_order(lib, leaf):
    w, x, seen = leaf(3, 4), leaf(5, 3), []
    w.register_hook(lambda g: g.clamp(-0.5, 0.5))
    w.register_hook(seen.append)
    y = x @ w
    y.retain_grad()
    y.register_hook(lambda g: g * g)
    removed = y.register_hook(lambda g: g * 0)
    removed.remove()
    loss = (y.sin() + y * x.sum()).sum() + (w * w).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    return w.grad, x.grad, y.grad, *seen


def hooks_and_writes(lib, leaf):
    x, seen = leaf(4, 3), []
    y = x * 2
    y.register_hook(seen.append)
    y.retain_grad()
    y.mul_(3)
    row = y[1]
    row.register_hook(seen.append)
    (y.exp().sum() + row.sum()).backward()
    return x.grad, y.grad, *seen


def gradients_on_request(lib, leaf):
    w, x, other = leaf(3, 3), leaf(4, 3), leaf(2)
    h = (x @ w).tanh()
    outputs = (h @ w).sum(), h * x
    seed = leaf(4, 3).detach()
    found = lib.autograd.grad(outputs, (w, h, x, w), (None, seed), retain_graph=True)
    (zeros,) = lib.autograd.grad(outputs[0], other, retain_graph=True, materialize_grads=True)
    assert w.grad is None and x.grad is None
    outputs[0].backward(inputs=[x], retain_graph=True)
    assert w.grad is None
    lib.autograd.backward(outputs, (None, seed))
    return *found, zeros, w.grad, x.grad


def functions(lib, leaf):
    class Gate(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale, bias):
            y = (x * scale + bias).exp()
            sign = x.sign()
            ctx.scale = scale
            ctx.save_for_backward(y, None)
            ctx.mark_non_differentiable(sign)
            return y, sign, x * 2, x.argmax(1)

        @staticmethod
        def backward(ctx, dy, dsign, unused, dindex):
            y, nothing = ctx.saved_tensors
            assert nothing is None and ctx.needs_input_grad == (True, False, True)
            return dy * y * ctx.scale + unused, None, dy * y

    class Reverse(lib.autograd.Function):
        @staticmethod
        def forward(x):
            return x.view_as(x)

        @staticmethod
        def setup_context(ctx, inputs, output):
            pass

        @staticmethod
        def backward(ctx, gradient):
            return gradient.neg()

    class Halve(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x.mul_(0.5))
            return x

        @staticmethod
        def backward(ctx, gradient):
            return gradient * 0.25

    x, bias = leaf(5, 3), leaf(3)
    doubled = x * 2
    Halve.apply(doubled)
    y, sign, _, index = Gate.apply(Reverse.apply(doubled), 0.3, bias)
    assert not sign.requires_grad
    (y * sign + doubled).sum().backward()
    return y, index, x.grad, bias.grad


def a_pass_inside_a_gradient(lib, leaf):
    w = leaf(3, 3)

    class Checkpoint(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return (x @ w).tanh()

        @staticmethod
        def backward(ctx, gradient):
            x = ctx.saved_tensors[0].detach().requires_grad_()
            with lib.enable_grad():
                lib.autograd.backward((x @ w).tanh(), gradient)
            return x.grad

    x = leaf(5, 3)
    (Checkpoint.apply(Checkpoint.apply(x @ w)) @ w).sum().backward()
    return x.grad, w.grad


def logits_watched_after_the_loss(lib, leaf):
    x, w, seen = leaf(2, 65, 4), leaf(8200, 4), []
    labels = leaf(2, 64).detach().abs().long()
    logits = lib.nn.functional.linear(x, w)
    rows = logits[:, :-1].reshape(-1, 8200)
    loss = lib.nn.functional.cross_entropy(rows, labels.reshape(-1))
    (plain,) = lib.autograd.grad(loss, w, retain_graph=True)
    (of_rows,) = lib.autograd.grad(loss, rows, retain_graph=True)
    logits.register_hook(lambda g: seen.append(g) or g * 2)
    loss.backward()
    return plain, of_rows, x.grad, w.grad, *seen


PROGRAMS = [
    hooks_in_order,
    hooks_and_writes,
    gradients_on_request,
    functions,
    a_pass_inside_a_gradient,
    logits_watched_after_the_loss,
]


def results(program, lib, make):
    rng = numpy.random.default_rng(0)
    found = program(lib, lambda *shape: make(rng.standard_normal(shape)).requires_grad_())
    return [each.detach().cpu().numpy() for each in found]


def assert_same(got, wanted):
    for one, other in zip(got, wanted, strict=True):
        numpy.testing.assert_allclose(one, other, rtol=1e-9, atol=1e-12, strict=True)


def own_ops_on_every_layout(flow, everywhere):
    @flow.custom_op("mk,kn->mn", linear="0|1")
    def product(a, b, *, gain):
        return flow.tensor(gain * a.numpy() @ b.numpy(), device=a.device)

    @flow.custom_op("rc->rc,r", whole="c")
    def number_rows(x, offsets):
        rows = flow.arange(len(x), device=x.device) + offsets[0][0]
        return x.cumsum(1) + rows[:, None], x.amax(1)

    class Product(flow.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return product(a, b, gain=2)

        @staticmethod
        def backward(ctx, gradient):
            a, b = ctx.saved_tensors
            return product(gradient, b.T, gain=2), product(a.T, gradient, gain=2)

    a, b = numpy.arange(8.0).reshape(4, 2), numpy.arange(10.0).reshape(2, 5)
    layouts = flow.sbp.broadcast, flow.sbp.split(0), flow.sbp.split(1), flow.sbp.partial_sum
    for first in layouts:
        x = flow.tensor(a, placement=everywhere, sbp=first, requires_grad=True)
        assert_same(number_rows(x), [a.cumsum(1) + numpy.arange(4)[:, None], a.max(1)])
        for second in layouts:
            x.grad = None
            y = Product.apply(x, flow.tensor(b, placement=everywhere, sbp=second))
            y.sum().backward()
            assert_same([y, x.grad], [2 * a @ b, 2 * numpy.ones((4, 5)) @ b.T])


def hooks_follow_a_sharded_parameter(flow, everywhere):
    for zero in 0, 3:
        layer, seen = flow.nn.Linear(6, 6, bias=False), []
        layer.weight.register_hook(lambda g, seen=seen: seen.append(g) or g * 0.5)
        flow.parallelize(layer, everywhere, zero=zero)
        layer(flow.ones(4, 6, placement=everywhere, sbp=flow.sbp.split(0))).sum().backward()
        assert [each.tolist() for each in seen] == [[[4] * 6] * 6]
        assert layer.weight.grad.tolist() == [[2] * 6] * 6


def main():
    import gestalt as flow

    everywhere, choice = flow.placement.all(sys.argv[1]), random.Random(0)

    def spread(values):
        layouts = [flow.sbp.broadcast, *map(flow.sbp.split, range(values.ndim))]
        return flow.tensor(values, placement=everywhere, sbp=choice.choice(layouts))

    for program in PROGRAMS:
        wanted = results(program, flow, flow.tensor)
        for _ in range(4):
            assert_same(results(program, flow, spread), wanted)
    own_ops_on_every_layout(flow, everywhere)
    hooks_follow_a_sharded_parameter(flow, everywhere)


if __name__ == "__main__":
    main()
