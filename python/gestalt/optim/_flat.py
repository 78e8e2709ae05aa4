"""State as a flat dictionary of tensors, which is what `save` takes."""

from typing import Any

import numpy

from gestalt._creation import tensor, zeros, zeros_like
from gestalt._global_mode import StaysLocal
from gestalt._tensor import Tensor
from gestalt._writing import restore
from gestalt.sbp import broadcast


def is_numeric(value: object) -> bool:
    """Whether it is a number, or a list of numbers that is not empty."""
    values = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(each, int | float | numpy.number) for each in values)


def as_tensor(value: Any) -> Tensor:
    """A local tensor that holds a number, or a list of them, exactly."""
    return tensor(numpy.array(value), device=StaysLocal("cpu"))


def as_value(saved: Any) -> Any:
    return saved.tolist() if isinstance(saved, Tensor) else saved


def packed(name: str, value: object, parameter: Tensor) -> tuple[str, Tensor]:
    """An entry of a parameter's state. The name's ending tells `unpacked` what it was."""
    if isinstance(value, Tensor):
        is_beside = (value.is_local, value.device) == (parameter.is_local, parameter.device)
        return f"{name}.{'tensor' if is_beside else value.device.type}", value
    if value is None:
        return f"{name}.none", as_tensor(0)
    if is_numeric(value):
        return f"{name}.value", as_tensor(value)
    raise TypeError(
        f"state_dict takes tensors, numbers and lists of numbers, but {name} is a "
        f"{type(value).__name__}. Give each part an entry of its own"
    )


def unpacked(ending: str, saved: Tensor, parameter: Tensor) -> Any:
    """A tensor of the parameter's shape gets its layout, and any other is whole beside it."""
    if ending in ("value", "none"):
        return saved.tolist() if ending == "value" else None
    where: dict[str, Any] = {"device": parameter.device if ending == "tensor" else ending}
    if ending == "tensor" and parameter.is_global:
        where = {"placement": parameter.placement, "sbp": [broadcast] * len(parameter.sbp)}
    if ending == "tensor" and saved.shape == parameter.shape:
        made = zeros_like(parameter, dtype=saved.dtype)
    else:
        made = zeros(saved.shape, dtype=saved.dtype, **where)
    restore(made, saved)
    return made
