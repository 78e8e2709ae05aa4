"""Changing a tensor in place, directly or through a slice of it or its `data`."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from gestalt import _core
from gestalt._modes import is_grad_enabled, no_grad
from gestalt._types import Array, DType, Layout, is_rounded
from gestalt.sbp import broadcast

if TYPE_CHECKING:
    from gestalt._tensor import Operand, Tensor


def broadcast_beside(tensor: Tensor) -> Layout:
    address, *axes = _core.layout_of(tensor)
    return address, *(code and broadcast.code for code in axes)


def as_source(tensor: Tensor, value: Any) -> Tensor:
    """The value, as a tensor that can be written into this one."""
    from gestalt._creation import from_host

    if isinstance(value, int | float) and tensor.is_floating_point():  # this way can be captured
        return _core.full((), value, tensor.dtype.value, broadcast_beside(tensor))
    if not isinstance(value, _core.TensorBase):
        return from_host(value, tensor.dtype, broadcast_beside(tensor))
    source: Tensor = value  # type: ignore[assignment]
    if tensor.is_local or source.is_local:
        return source.to(tensor.device)
    if source.placement == tensor.placement:
        return source
    return _core.to_global(source, broadcast_beside(tensor))


def write_region(tensor: Tensor, start: Sequence[int], source: Tensor) -> None:
    """A view that is written through is taken again, so that it does not go stale."""
    if tensor._region:
        base, index = tensor._region
        if source.shape != tensor.shape:
            part, source = source, tensor.clone()
            _core.write(source, start, part)
        base[index] = source
        _core.swap(tensor, base[index])
    elif tensor._owner is not None:
        with no_grad():
            write_region(tensor._owner, start, source.detach())
        _core.swap(tensor, tensor._owner.detach())
    else:
        _core.write(tensor, start, source)


def copy_(input: Tensor, other: Operand | Array, non_blocking: bool = False) -> Tensor:
    """Overwrites `input` with `other`, broadcast and converted to fit, and gives `input`."""
    write_region(input, [0] * input.ndim, as_source(input, other).expand(input.shape))
    return input


def restore(tensor: Tensor, saved: Tensor) -> None:
    """Takes a whole value, whether each of the two is local or global."""
    with no_grad():
        tensor.copy_(saved if saved.is_local == tensor.is_local else saved._values())


def _like(tensor: Tensor, create: Callable[..., Tensor], *arguments: float) -> Tensor:
    return create(tensor.shape, *arguments, tensor.dtype.value, _core.layout_of(tensor))


def fill_(input: Tensor, value: float) -> Tensor:
    """Sets every element to `value`, and gives `input`."""
    return input.copy_(value if is_rounded(value) else _like(input, _core.full, value))


def zero_(input: Tensor) -> Tensor:
    """Sets every element to zero, and gives `input`."""
    return input.fill_(0)


def normal_(input: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Fills `input` from a normal distribution, and gives it."""
    return input.copy_(_like(input, _core.randn) * std + mean)


def uniform_(input: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Fills `input` with values that are uniform in [a, b), and gives it."""
    return input.copy_(_like(input, _core.rand) * (b - a) + a)


def _category(dtype: DType) -> int:
    return (dtype != DType.bool) + dtype.is_floating_point


def update(op: Callable[..., Tensor], input: Tensor, *others: Any, **options: Any) -> Tensor:
    """Writes `op(input, ...)` into `input`."""
    # The tape may save the operand, which the write would then spoil.
    operands = input, *others, *options.values()
    taped = is_grad_enabled() and any(getattr(t, "requires_grad", 0) for t in operands)
    source = input.clone() if taped else input
    result = op(source, *(source if t is input else t for t in others), **options)
    if result.shape != input.shape or _category(result.dtype) > _category(input.dtype):
        raise ValueError(
            f"a result of {result.shape} {result.dtype} does not fit in place of "
            f"{input.shape} {input.dtype}"
        )
    return input.copy_(result)


def activate(op: Callable[[Tensor], Tensor], input: Tensor, inplace: bool) -> Tensor:
    """For `inplace=True`, which is given to save memory, and so is never worth a refusal."""
    if not inplace:
        return op(input)
    if input._region or input._owner is not None or input._is_parameter:
        return update(op, input)
    result = op(input)
    if not result.requires_grad and not _core.is_view(input):
        return input.copy_(result)
    _core.swap(input, result)  # the tape, or the view's base, keeps the old value
    return input


def _lent_data(tensor: Tensor) -> Tensor | None:
    view = tensor._data and tensor._data()
    return view if view is not None and view._owner is tensor else None


def get_data(tensor: Tensor) -> Tensor:
    """A detached view, through which this tensor can be changed in place."""
    if tensor._owner is not None:
        return get_data(tensor._owner)
    fresh, view = tensor.detach(), _lent_data(tensor)
    if view is not None:
        _core.swap(view, fresh)
        return view
    fresh._owner, tensor._data = tensor, weakref.ref(fresh)
    return fresh


def set_data(tensor: Tensor, value: Tensor) -> None:
    """A value that fits is written in place, so an optimiser or a gradient still applies."""
    view = _lent_data(tensor)
    if value is view:
        return
    if view is not None:  # whoever took `data` before keeps the old value
        _core.swap(view, tensor.detach().clone())
        view._owner = None
    forms = {(t.shape, t.dtype, _core.layout_of(t)) for t in (tensor, value)}
    if len(forms) == 1:
        restore(tensor, value)
    else:
        _core.swap(tensor, tensor._leaf_like(value))
