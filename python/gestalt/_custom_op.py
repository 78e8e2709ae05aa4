"""The program's own ops, with layout rules."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any, Literal

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import DType, dtype_code
from gestalt._writing import has_gradient

_POLICIES = "follow", "low", "keep", "full"
_names: Counter[str] = Counter()


def custom_op(
    factors: str,
    *,
    whole: str = "",
    linear: str = "",
    dtype: DType | None = None,
    autocast: Literal["follow", "low", "keep", "full"] = "follow",
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that turns a function of local tensors into an op that works on every layout.

    `factors` has a letter for each dimension, as in an einsum: "...mk,...kn->...mn". The function
    is given this rank's parts, in which any letter may be split but those in `whole`. An output
    that lacks a split letter is summed over the ranks. `linear` lists the groups of inputs that the
    function is linear in, such as "0|1" for a product, so that partial sums can pass through it.

    The outputs have `dtype`, by default that of the first input. Keyword arguments are passed on. A
    parameter named `offsets` is told where each input's part starts in its whole tensor. To give
    the op a gradient, call it from an `autograd.Function`. A tensor that needs a gradient must be
    an input: it is an error if the result depends on one in the function's closure.
    """
    if autocast not in _POLICIES:
        raise ValueError(f"autocast is follow, low, keep or full, not {autocast!r}")

    def define(function: Callable[..., Any]) -> Callable[..., Any]:
        name = f"{function.__module__}.{function.__name__}"
        _names[name] += 1
        name += f" ({_names[name]})" if _names[name] > 1 else ""
        policy = _POLICIES.index(autocast)
        op = _core.op_define(name, factors, whole, linear, policy, dtype_code(dtype))
        inputs, outputs = (side.count(",") + 1 for side in factors.split("->"))
        takes_offsets = "offsets" in inspect.signature(function).parameters

        @functools.wraps(function)
        def apply(*tensors: Tensor, **options: Any) -> Any:
            def on_parts(parts: tuple[Tensor, ...], offsets: list[tuple[int, ...]]) -> Any:
                made = function(*parts, **options, **{"offsets": offsets} if takes_offsets else {})
                made = made if isinstance(made, tuple) else (made,)
                if len(made) != outputs or not all(isinstance(each, Tensor) for each in made):
                    raise TypeError(f"{name} must return {outputs} of Gestalt's tensors")
                return made

            if len(tensors) != inputs:
                raise TypeError(f"{name} takes {inputs} tensors, and other arguments by keyword")
            if any(map(has_gradient, options.values())):
                raise TypeError(f"a keyword argument of {name} cannot get a gradient. Detach it")
            results = _core.op_apply(op, tensors, on_parts)[:outputs]
            return results if outputs > 1 else results[0]

        return apply

    return define
