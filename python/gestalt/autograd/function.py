"""Functions with a backward pass of their own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from gestalt import _core
from gestalt._modes import is_grad_enabled, no_grad
from gestalt._tensor import Tensor
from gestalt.sbp import broadcast, partial_sum

Backward = TypeVar("Backward", bound=Callable[..., Any])


def _zeros_like(tensor: Tensor) -> Callable[[], Tensor]:
    """Makes the zero gradient of a tensor later, without keeping the tensor."""
    address, *axes = _core.layout_of(tensor)
    where = address, *(broadcast.code if code == partial_sum.code else code for code in axes)
    return functools.partial(_core.full, tensor.shape, 0, tensor.dtype.value, where)


def _is_among(tensor: object, others: Sequence[object]) -> bool:
    return any(tensor is other for other in others)


class FunctionCtx:
    """What `forward` passes on to `backward`. Any attribute can be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()
        self._dirty: tuple[Tensor, ...] = ()
        self._constant: tuple[Tensor, ...] = ()
        self._materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps them as `saved_tensors`. A write to one before `backward` is then an error."""
        self.saved_tensors = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Names the inputs that `forward` has written to, and that it returns."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Names the outputs that need no gradient."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """With False, `backward` is given None, and not zeros, for an unused output."""
        self._materialize = value


class _Call:
    """One recorded call. Only the tensors that have gradients are known to the library."""

    def __init__(
        self,
        function: "type[Function]",
        ctx: FunctionCtx,
        inputs: Sequence[Any],
        outputs: list[Any],
    ) -> None:
        self.function, self.ctx, self.saved_count = function, ctx, len(ctx.saved_tensors)
        self.inputs = {i: inputs[i].shape for i, needs in enumerate(ctx.needs_input_grad) if needs}
        self.zeros = [_zeros_like(out) if isinstance(out, Tensor) else None for out in outputs]
        self.outputs = [
            o
            for o, out in enumerate(outputs)
            if isinstance(out, Tensor)
            and out.is_floating_point()
            and not _is_among(out, ctx._constant)
        ]

    def __call__(
        self, saved: tuple[Any, ...], gradients: tuple[Any, ...], needed: int
    ) -> list[Tensor | None]:
        ctx, count = self.ctx, len(self.ctx.needs_input_grad)
        given = dict(zip(self.outputs, gradients, strict=False))
        arguments = [
            zeros() if given.get(o) is None and zeros and ctx._materialize else given.get(o)
            for o, zeros in enumerate(self.zeros)
        ]
        wanted = {i for bit, i in enumerate(self.inputs) if needed >> bit & 1}
        ctx.needs_input_grad = tuple(i in wanted for i in range(count))
        ctx.saved_tensors = saved[: self.saved_count]
        try:
            results = self.function.backward(ctx, *arguments)
        finally:
            ctx.saved_tensors = ()
        results = results if isinstance(results, tuple | list) else (results,)
        if len(results) < count or any(extra is not None for extra in results[count:]):
            raise _core.Error(f"{self.name} gave {len(results)} gradients for {count} inputs")
        return [self.fitted(i, results[i]) if i in wanted else None for i in self.inputs]

    @property
    def name(self) -> str:
        return f"{self.function.__name__}.backward"

    def fitted(self, i: int, gradient: object) -> Tensor | None:
        """As in PyTorch, the gradient of an input that was broadcast may be left unsummed."""
        if gradient is None:
            return None
        if not isinstance(gradient, Tensor):
            raise TypeError(f"{self.name} gave {type(gradient).__name__} for input {i + 1}")
        shape = self.inputs[i]
        added = gradient.ndim - len(shape)
        pairs = list(zip(shape, gradient.shape[added:], strict=False))
        if added < 0 or any(own not in (1, other) for own, other in pairs):
            raise _core.Error(f"{self.name} gave {gradient.shape} for input {i + 1} of {shape}")
        dims = [*range(added), *(added + d for d, (own, other) in enumerate(pairs) if own != other)]
        return gradient.sum(dims).reshape(shape) if dims else gradient


class Function:
    """Subclass it with static methods `forward` and `backward`, and call `apply`.

    Both are written with ops on whole tensors, so they work on every layout. At most 12 inputs and
    4 outputs can have gradients, and at most 16 tensors can be saved.
    """

    @staticmethod
    def forward(*arguments: Any, **options: Any) -> Any:
        """Takes `ctx` and the inputs, or only the inputs if there is a `setup_context`."""
        raise NotImplementedError("a Function needs a forward method")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Optional. Fills in `ctx` after a `forward` that does not take it."""

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        """Takes a gradient for each output, and gives one for each input, or None."""
        raise NotImplementedError("a Function needs a backward method for its gradient")

    @classmethod
    def apply(cls, *inputs: Any, **options: Any) -> Any:
        """Calls `forward` with gradients off, and records it as one op."""
        if any(isinstance(each, Tensor) and each.requires_grad for each in options.values()):
            raise TypeError("pass a tensor that needs a gradient to apply by position")
        recording = is_grad_enabled()
        ctx = FunctionCtx(
            tuple(recording and isinstance(each, Tensor) and each.requires_grad for each in inputs)
        )
        with no_grad():
            if cls.setup_context is Function.setup_context:
                result = cls.forward(ctx, *inputs, **options)
            else:
                result = cls.forward(*inputs, **options)
                cls.setup_context(ctx, inputs, result)
        if not any(ctx.needs_input_grad):
            return result
        outputs = list(result) if isinstance(result, tuple) else [result]
        call = _Call(cls, ctx, inputs, outputs)
        saved, dirty = ctx.saved_tensors, ctx._dirty
        ctx.saved_tensors = ctx._dirty = ctx._constant = ()
        if not all(_is_among(each, outputs) for each in dirty):
            raise _core.Error(f"{cls.__name__}.forward must return the inputs that it marks dirty")
        values = [outputs[o] for o in call.outputs]
        saved = tuple(t.detach().clone() if _is_among(t, dirty) else t for t in saved)
        recorded = _core.attach_gradient(values, [inputs[i] for i in call.inputs], saved, call)
        for o, each in enumerate(outputs):
            if o not in call.outputs and isinstance(each, Tensor) and each.requires_grad:
                outputs[o] = each.detach()
        for o, made in zip(call.outputs, recorded, strict=True):
            outputs[o] = outputs[o].copy_(made) if _is_among(outputs[o], dirty) else made
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


def once_differentiable(backward: Backward) -> Backward:
    """Gives `backward` as it is, since there are no second derivatives."""
    return backward
