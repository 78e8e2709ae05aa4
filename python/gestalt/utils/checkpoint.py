"""Recomputation, under PyTorch's names."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from gestalt._recompute import recompute
from gestalt._types import refuse

Result = TypeVar("Result")


def checkpoint(
    function: Callable[..., Result],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], Any] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Result:
    """`function(*args, **kwargs)`, which the backward pass calls again, as `recompute` says.

    The random state is always preserved, and `use_reentrant` makes no difference.
    """
    refuse("checkpoint", context_fn=context_fn, debug=debug)
    return recompute(function)(*args, **kwargs)


def _in_turn(functions: list[Callable[[Any], Any]], input: Any) -> Any:
    return functools.reduce(lambda x, function: function(x), functions, input)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Applies the functions in turn, in `segments` runs. All runs but the last are recomputed."""
    listed = list(functions)
    if not 1 <= segments <= len(listed):
        raise ValueError(f"segments must be from 1 to {len(listed)}, not {segments}")
    length = len(listed) // segments
    last = length * (segments - 1)
    for start in range(0, last, length):
        input = checkpoint(functools.partial(_in_turn, listed[start : start + length]), input)
    return _in_turn(listed[last:], input)
