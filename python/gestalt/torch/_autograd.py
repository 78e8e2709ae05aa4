"""PyTorch's `autograd.Function` and `checkpoint`, recorded on Gestalt's tape."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.utils.checkpoint

import gestalt as flow
from gestalt import _core
from gestalt._recompute import _Slot
from gestalt.autograd.function import FunctionCtx
from gestalt.torch._calls import Call, theirs
from gestalt.torch._patching import redirect
from gestalt.torch._tensor import GlobalTensor, beside, first_global, mapped, refuse, wrap

_Base = torch.autograd.function._SingleLevelFunction


@contextmanager
def _pytorch_decides(records: bool) -> Iterator[None]:
    """Code that Gestalt calls back may switch gradients on again, in PyTorch's way."""
    with flow.enable_grad(), torch.set_grad_enabled(records):
        yield


def _value(item: Any) -> Any:
    return item._global if isinstance(item, GlobalTensor) else item


class _Context:
    """A function's `ctx`. Gestalt keeps the global tensors that it saves."""

    def __init__(self, own: FunctionCtx) -> None:
        self._own = own
        self._plain: list[Any] = []
        self.set_materialize_grads = own.set_materialize_grads

    @property
    def needs_input_grad(self) -> tuple[bool, ...]:
        return self._own.needs_input_grad

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        pairs = zip(self._own.saved_tensors, self._plain, strict=True)
        return tuple(plain if own is None else wrap(own) for own, plain in pairs)

    def save_for_backward(self, *tensors: Any) -> None:
        self._plain = [None if isinstance(each, GlobalTensor) else each for each in tensors]
        self._own.save_for_backward(*(getattr(each, "_global", None) for each in tensors))

    def mark_dirty(self, *tensors: Any) -> None:
        self._own.mark_dirty(*map(_value, tensors))

    def mark_non_differentiable(self, *tensors: Any) -> None:
        self._own.mark_non_differentiable(*map(_value, tensors))


def _carried(function: Any) -> type[flow.autograd.Function]:
    def lifted(ctx: Any, results: Any) -> Any:
        def one(item: Any) -> Any:
            return beside(ctx.anchor, item) if isinstance(item, torch.Tensor) else item

        return tuple(map(one, results)) if isinstance(results, tuple | list) else one(results)

    def forward(ctx: Any, *_: Any, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        ctx.theirs = _Context(ctx)
        ctx.anchor = first_global(inputs)._global.new_zeros(0)  # type: ignore[union-attr]
        with _pytorch_decides(False):
            if function.setup_context is _Base.setup_context:
                result = function.forward(ctx.theirs, *inputs, **options)
            else:
                result = function.forward(*inputs, **options)
                function.setup_context(ctx.theirs, inputs, result)
            return lifted(ctx, result)

    def backward(ctx: Any, *gradients: Any) -> Any:
        with _pytorch_decides(False):
            return lifted(ctx, function.backward(ctx.theirs, *theirs(gradients)))

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(function.__name__, (flow.autograd.Function,), methods)


def _apply(function: Any, *inputs: Any, **options: Any) -> Any:
    """With no global tensor among the inputs, this is PyTorch's own `apply`."""
    if function is torch.utils.checkpoint.CheckpointFunction and first_global(inputs) is not None:
        return recompute(inputs[0])(*inputs[2:])
    name, records = f"{function.__name__}.apply", torch.is_grad_enabled()
    tensors = [each for each in inputs if isinstance(each, torch.Tensor)]
    plain = [each for each in tensors if not isinstance(each, GlobalTensor)]
    result = None
    if len(plain) == len(tensors):
        result = super(_Base, function).apply(*inputs, **options)
        if first_global(result) is None:
            return result
    if records and any(each.requires_grad for each in plain):
        refuse(name, "a plain input would get no gradient. Pass it to gestalt.torch.to_global")
    if result is not None:
        return result
    if "_carried" not in vars(function):
        function._carried = _carried(function)
    with flow.set_grad_enabled(records and flow.is_grad_enabled()):
        return theirs(function._carried.apply(*map(_value, inputs), inputs=inputs, options=options))


def recompute(function: Call, *, keep_products: bool = False) -> Call:
    """`gestalt.recompute`, whose second run also has PyTorch's autocast and random state."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        if not torch.is_grad_enabled():
            return function(*arguments, **keywords)
        tensors: list[flow.Tensor] = []
        results = []

        def take(tensor: GlobalTensor) -> Any:
            if "_global" not in vars(tensor):  # it is deferred, and may never be needed
                return tensor
            tensors.append(tensor._global)
            return _Slot(len(tensors) - 1)

        form = mapped(take, (arguments, keywords), GlobalTensor)
        gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
        states = torch.get_rng_state(), [torch.cuda.get_rng_state(gpu) for gpu in gpus]
        casts = [
            (name, torch.get_autocast_dtype(name), torch.is_autocast_enabled(name))
            for name in ("cpu", "cuda")
        ]

        def again(kept: tuple[flow.Tensor, ...]) -> None:
            positional, named = mapped(lambda slot: wrap(kept[slot]), form, _Slot)
            with torch.random.fork_rng(gpus), torch.enable_grad(), ExitStack() as scopes:
                torch.set_rng_state(states[0])
                for gpu, state in zip(gpus, states[1], strict=True):
                    torch.cuda.set_rng_state(state, gpu)
                for name, dtype, is_on in casts:
                    if is_on or torch.is_autocast_enabled(name):
                        scopes.enter_context(torch.autocast(name, dtype, is_on))
                function(*positional, **named)

        def first() -> None:
            results.append(function(*arguments, **keywords))

        _core.recompute_with(tensors, first, again, keep_products)
        return results.pop()

    return call


def _checkpoint(former: Call, function: Call, *arguments: Any, **keywords: Any) -> Any:
    if first_global((arguments, keywords)) is None:
        return former(function, *arguments, **keywords)
    usual = torch.utils.checkpoint.noop_context_fn
    if keywords.pop("context_fn", usual) is not usual:
        refuse("checkpoint(context_fn=...)", "use keep_products in parallelize instead")
    for name in "use_reentrant", "preserve_rng_state", "determinism_check", "debug", "early_stop":
        keywords.pop(name, None)
    return recompute(function)(*arguments, **keywords)


_Base.apply = classmethod(_apply)
redirect(torch.utils.checkpoint.checkpoint, _checkpoint)
