"""Deep copies and pickles of tensors. Each is a leaf, with the layout and attributes it had."""

from __future__ import annotations

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy

from gestalt import _core
from gestalt._types import DType, layout

if TYPE_CHECKING:
    from gestalt._tensor import Tensor

_MARKS = "_is_slice_or_data", "_is_borrowed"


def _attributes(tensor: Tensor) -> dict[str, Any]:
    return {name: value for name, value in vars(tensor).items() if name not in _MARKS}


def deep_copy(tensor: Tensor, memo: dict[int, Any]) -> Tensor:
    value = tensor.detach().clone()
    if tensor.is_global and value.sbp != tensor.sbp:  # ZeRO's shards were gathered for use
        value = value.to_global(sbp=tensor.sbp)
    made = object.__new__(type(tensor))
    _core.swap(made, tensor._leaf_like(value))
    memo[id(tensor)] = made
    vars(made).update(deepcopy(_attributes(tensor), memo))
    if tensor.is_leaf and tensor.requires_grad and not tensor._is_parameter:
        made.grad = tensor.grad
    return made


def reduce(tensor: Tensor) -> Any:
    """A global tensor's pickle holds the whole value, so every rank must ask for it."""
    attributes = _attributes(tensor)
    # Only the extension's way is open to the threads with which multiprocessing sends a batch.
    if not attributes and not tensor._is_parameter:
        if plain := _core.TensorBase.__reduce__(tensor):
            return plain
    data = numpy.empty(tensor.shape, f"V{_core.dtype_size(tensor.dtype.value)}")
    _core.to_host(tensor, tensor.dtype.value, data.ctypes.data, data.nbytes)
    where = (tensor.placement, tensor.sbp) if tensor.is_global else (None, None, tensor.device.type)
    return rebuild, (type(tensor), data, tensor.dtype, where, tensor.requires_grad, attributes)


def rebuild(
    kind: type[Tensor],
    data: Any,
    dtype: DType,
    where: tuple[Any, ...],
    requires_grad: bool,
    attributes: dict[str, Any],
) -> Tensor:
    """Stored pickles name this function, so its name and its arguments must stay."""
    if data.itemsize != _core.dtype_size(dtype.value) or not data.flags.c_contiguous:
        raise ValueError("the pickle of this tensor is damaged")
    value = _core.from_host(data.ctypes.data, data.shape, dtype.value, layout(*where))
    if kind._is_parameter and dtype.is_floating_point:
        value = _core.parameter(value)
    made = object.__new__(kind)
    _core.swap(made, value.requires_grad_(requires_grad))
    vars(made).update(attributes)
    return made
