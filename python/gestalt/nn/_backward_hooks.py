"""Calling a module's hooks when the backward pass reaches its outputs, and then its inputs."""

from collections.abc import Callable
from typing import Any, TypeAlias

from gestalt._tensor import Tensor
from gestalt.autograd import Function
from gestalt.autograd.function import _zeros_like

Items: TypeAlias = tuple[Any, ...]


class _Tap(Function):
    """Passes tensors on as they are, and their gradients through a function."""

    @staticmethod
    def forward(ctx: Any, through: Callable[[Items], Items], *tensors: Tensor) -> Items:
        ctx.through = through
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Items:
        return None, *ctx.through(gradients)


def _places(items: Items) -> list[int]:
    return [i for i, item in enumerate(items) if isinstance(item, Tensor) and item.requires_grad]


def _tapped(items: Items, through: Callable[[Items], Items]) -> Items:
    """`through` sees a gradient for each item, which is None for one that has none."""
    places, count = _places(items), len(items)

    def spread(gradients: Items) -> Items:
        given = dict(zip(places, gradients, strict=True))
        results = through(tuple(map(given.get, range(count))))
        return tuple(results[i] for i in places)

    made = dict(zip(places, _Tap.apply(spread, *(items[i] for i in places)), strict=True))
    return tuple(made.get(i, item) for i, item in enumerate(items))


class BackwardHooks:
    """The hooks for one call of a module."""

    def __init__(
        self, module: object, before: list[Callable[..., Any]], after: list[Callable[..., Any]]
    ) -> None:
        self._module, self._before, self._after = module, before, after
        self._output_gradients: Items | None = None
        self._unreached: Items | None = None  # the inputs' gradients, if none of them has one

    def _through(self, hooks: list[Callable[..., Any]], gradients: Items, *more: Items) -> Items:
        for hook in hooks:
            if (given := hook(self._module, gradients, *more)) is not None:
                if not isinstance(given, tuple | list) or len(given) != len(gradients):
                    raise TypeError(f"a backward hook must give None or {len(gradients)} gradients")
                gradients = tuple(given)
        return gradients

    def _at_outputs(self, gradients: Items) -> Items:
        gradients = self._output_gradients = self._through(self._before, gradients)
        if self._unreached is not None:
            self._at_inputs(self._unreached)
        return gradients

    def _at_inputs(self, gradients: Items) -> Items:
        of_outputs, self._output_gradients = self._output_gradients, None
        return (
            gradients if of_outputs is None else self._through(self._after, gradients, of_outputs)
        )

    def watch_inputs(self, arguments: Items) -> Items:
        if self._after and _places(arguments):
            zeros = [_zeros_like(x) if isinstance(x, Tensor) else None for x in arguments]

            def through(gradients: Items) -> Items:
                pairs = zip(gradients, zeros, strict=True)
                return self._at_inputs(tuple(z() if g is None and z else g for g, z in pairs))

            return _tapped(arguments, through)
        self._unreached = (None,) * len(arguments)
        return arguments

    def watch_outputs(self, result: Any) -> Any:
        if isinstance(result, Tensor):
            return _tapped((result,), self._at_outputs)[0]
        if not isinstance(result, tuple):
            given = type(result).__name__
            raise TypeError(
                f"backward hooks need a module to give a tensor or a tuple, not {given}"
            )
        return getattr(result, "_make", type(result))(_tapped(result, self._at_outputs))
