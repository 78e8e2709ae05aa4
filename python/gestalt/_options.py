"""The keywords that every function and layer that makes tensors takes."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypedDict, TypeVar, cast

from gestalt._types import DeviceLike, DType, Placement, Sbps

Function = TypeVar("Function", bound=Callable[..., Any])


class Options(TypedDict, total=False):
    dtype: DType | None
    device: DeviceLike | None
    placement: Placement | None
    sbp: Sbps | None
    requires_grad: bool


_PARAMETERS = [
    inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if hint is bool else None,
        annotation=hint,
    )
    for name, hint in Options.__annotations__.items()
]


def takes_options(function: Function) -> Function:
    """Spells out a function's `**options` for `help`, and refuses any other keyword in its name."""
    signature = inspect.signature(function)
    signature = signature.replace(parameters=[*[*signature.parameters.values()][:-1], *_PARAMETERS])

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords.keys() - signature.parameters.keys():
            raise TypeError(
                f"{function.__qualname__}() got an unexpected keyword argument {name!r}"
            )
        return function(*arguments, **keywords)

    vars(checked)["__signature__"] = signature
    return cast(Function, checked)
