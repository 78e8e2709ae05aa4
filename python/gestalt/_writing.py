"""Changing a tensor in place, and assigning to its `data`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeGuard

from gestalt import _core
from gestalt._hooks import become_leaf
from gestalt._modes import enable_grad, is_grad_enabled, no_grad
from gestalt._types import Array, DType, Layout, is_rounded, warn
from gestalt.sbp import broadcast, partial_sum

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
        return (source.cpu() if tensor.is_meta and source.is_cuda else source).to(tensor.device)
    if source.placement == tensor.placement:
        return source
    return _core.to_global(source, broadcast_beside(tensor))


def copy_(input: Tensor, other: Operand | Array, non_blocking: bool = False) -> Tensor:
    """Overwrites `input` with `other`, broadcast and converted to fit, and gives `input`."""
    source = as_source(input, other)
    if source.shape != input.shape:  # even an idle `expand` would gather a sharded parameter
        source = source.expand(input.shape)
    _core.write(input, [0] * input.ndim, source)
    return input


def restore(tensor: Tensor, saved: Tensor) -> None:
    """Takes a whole value, whether each of the two is local or global."""
    with no_grad():
        tensor.copy_(saved if saved.is_local == tensor.is_local else saved._values())


def like(tensor: Tensor, create: Callable[..., Tensor], *arguments: Operand) -> Tensor:
    """A new value is whole, so it is broadcast where the tensor is a partial sum."""
    address, *axes = _core.layout_of(tensor)
    where = address, *(broadcast.code if code == partial_sum.code else code for code in axes)
    return create(tensor.shape, *arguments, tensor.dtype.value, where)


def has_gradient(value: object) -> TypeGuard[Tensor]:
    """Whether this is a tensor whose use now would be recorded."""
    return getattr(value, "requires_grad", False) and is_grad_enabled()


def fill_(input: Tensor, value: Operand) -> Tensor:
    """Sets every element to `value`, a number or a tensor of one element, and gives `input`."""
    if has_gradient(value):
        return input.copy_(value.reshape(()))
    return input.copy_(value if is_rounded(value) else like(input, _core.full, value))


def zero_(input: Tensor) -> Tensor:
    """Sets every element to zero, and gives `input`."""
    return input.fill_(0)


def normal_(input: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Fills `input` from a normal distribution, and gives it."""
    return input.copy_(like(input, _core.randn) * std + mean)


def uniform_(input: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Fills `input` with values that are uniform in [a, b), and gives it."""
    return input.copy_(like(input, _core.rand) * (b - a) + a)


def _category(dtype: DType) -> int:
    return (dtype != DType.bool) + dtype.is_floating_point


def update(op: Callable[..., Tensor], input: Tensor, *others: Any, **options: Any) -> Tensor:
    """Writes `op(input, ...)` into `input`."""
    # The tape may save the operand, which the write would then spoil.
    operands = input, *others, *options.values()
    source = input.clone() if any(map(has_gradient, operands)) else input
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
    is_view = _core.is_view(input)
    if input._is_slice_or_data or input._is_parameter or (_core.is_linked(input) and not is_view):
        return update(op, input)
    result = op(input)
    if not result.requires_grad and not is_view:
        return input.copy_(result)
    _core.swap(input, result)  # the tape, or the view's base, keeps the old value
    return input


def _form(tensor: Tensor) -> object:
    return tensor.shape, tensor.dtype, _core.layout_of(tensor)


def set_data(tensor: Tensor, value: Tensor) -> None:
    """A value that fits is written in place, so an optimiser or a gradient still applies."""
    if not isinstance(value, _core.TensorBase):
        raise TypeError(f"data must be a tensor, not {type(value).__name__}")
    can_stand_in = (value.shape, value.is_local) == (tensor.shape, tensor.is_local)
    if _form(tensor) == _form(value) or tensor._is_borrowed:
        _core.set_data(tensor, as_source(tensor, value))
    elif not tensor.is_leaf and can_stand_in and value.is_floating_point():
        with enable_grad():
            moved = tensor.to(value)
            if value.is_global and value.placement != moved.placement:
                moved = moved.to_global(value.placement, value.sbp)
        _core.set_data(moved, value)
        _core.swap(tensor, moved)
    else:
        if not tensor.is_leaf or tensor.grad is not None:
            warn("a new shape, dtype or layout makes the tensor a new leaf, and drops its gradient")
        become_leaf(tensor, tensor._leaf_like(value))
