"""Settings that hold inside a `with` block or a decorated function, for the whole process."""

import functools
import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import ContextDecorator, contextmanager
from typing import Any, TypeVar, cast

from gestalt import _core

Function = TypeVar("Function", bound=Callable[..., Any])


def is_grad_enabled() -> bool:
    """Whether ops are being recorded for a backward pass."""
    enabled = _core.set_grad_enabled(True)
    _core.set_grad_enabled(enabled)
    return enabled


class enable_grad(ContextDecorator):
    """Records ops for a backward pass, inside a `with` block or a decorated function."""

    _enabled = True

    def __init__(self) -> None:
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(_core.set_grad_enabled(self._enabled))

    def __exit__(self, *exception: object) -> None:
        _core.set_grad_enabled(self._before.pop())

    def __call__(self, func: Function) -> Function:
        """A generator's body has the setting, and whoever iterates over it does not."""
        if not inspect.isgeneratorfunction(func):
            return super().__call__(func)

        @functools.wraps(func)
        def generate(*arguments: Any, **options: Any) -> Generator[Any, Any, Any]:
            body, sent = func(*arguments, **options), None
            while True:
                try:
                    with self:
                        item = body.send(sent)
                except StopIteration as end:
                    return end.value
                sent = yield item

        return cast(Function, generate)


class no_grad(enable_grad):
    """Records no ops, inside a `with` block or a decorated function."""

    _enabled = False


def inference_mode(mode: bool | Function = True) -> Any:
    """The same as `no_grad`, unless `mode` is False. Its results are ordinary tensors."""
    return no_grad()(mode) if callable(mode) else no_grad() if mode else enable_grad()


class set_grad_enabled:
    """Takes effect at once. As a context, it puts the setting back afterwards."""

    def __init__(self, mode: bool) -> None:
        self._before = _core.set_grad_enabled(mode)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _core.set_grad_enabled(self._before)


class set_routing_enabled:
    """Whether split tables and experts may send each row to the rank that the data names.

    That sends less, but waits for the device. It is on at first, and never applies in a captured
    step. The setting takes effect at once. As a context, it is put back afterwards.
    """

    def __init__(self, mode: bool) -> None:
        self._before = _core.set_routing_enabled(mode)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _core.set_routing_enabled(self._before)


@contextmanager
def forbid_boxing() -> Iterator[None]:
    """Makes it an error for an op or a backward pass to communicate."""
    _core.forbid_boxing_begin()
    try:
        yield
    finally:
        _core.forbid_boxing_end()
