"""Functions that the backward pass runs again, in place of keeping their activations."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from gestalt import _core
from gestalt._tensor import Tensor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Slot(int):
    """Stands for one of the tensors, which the library keeps."""


def _replaced(nest: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    if isinstance(nest, kind):
        return replace(nest)
    if type(nest) is dict:
        return {key: _replaced(item, kind, replace) for key, item in nest.items()}
    if type(nest) in (list, tuple):
        return type(nest)(_replaced(item, kind, replace) for item in nest)
    return nest


def recompute(
    function: Callable[Arguments, Result], *, keep_products: bool = False
) -> Callable[Arguments, Result]:
    """Gives a function that saves only its inputs, and is run again by the backward pass.

    The second run has the same random numbers and autocast setting, and must make the same calls.
    With `keep_products`, the results of matrix products, convolutions and attention are kept, so
    only the cheap ops between them run twice.
    """

    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        tensors: list[Tensor] = []
        results: list[Result] = []

        def take(tensor: Tensor) -> _Slot:
            tensors.append(tensor)
            return _Slot(len(tensors) - 1)

        form = _replaced((arguments, keywords), Tensor, take)

        def again(kept: tuple[Tensor, ...]) -> None:
            positional, named = _replaced(form, _Slot, kept.__getitem__)
            function(*positional, **named)

        def first() -> None:
            results.append(function(*arguments, **keywords))

        _core.recompute_with(tensors, first, again, keep_products)
        return results[0]

    return call
