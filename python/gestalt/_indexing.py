"""Turns `tensor[index]` into slices, selections and writes."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy

from gestalt import _core
from gestalt._types import DType
from gestalt._writing import as_source, broadcast_beside

if TYPE_CHECKING:
    from gestalt._tensor import Operand, Tensor


def _is_array(item: object) -> bool:
    if isinstance(item, numpy.ndarray):
        return item.ndim > 0 or item.dtype.kind not in "iu"
    return isinstance(item, _core.TensorBase | list)


def _spell_out(tensor: Tensor, index: Any) -> list[Any]:
    """An item for each dimension, and a None for each new one."""
    items = list(index) if isinstance(index, tuple) else [index]
    if any(isinstance(item, bool) for item in items):
        raise NotImplementedError("True and False cannot be indices")
    gaps = [i for i, item in enumerate(items) if item is Ellipsis] or [len(items)]
    missing = tensor.ndim - sum(item is not None and item is not Ellipsis for item in items)
    if missing < 0 or len(gaps) > 1:
        raise IndexError(f"too many indices for {tensor.shape}")
    items[gaps[0] : gaps[0] + 1] = [slice(None)] * missing
    return items


def _position(item: Any, length: int) -> int:
    position = operator.index(item)
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of range for a length of {length}")
    return position % length


def _select(tensor: Tensor, dim: int, item: Any) -> Tensor:
    from gestalt._creation import from_host

    index: Tensor = item
    if not isinstance(item, _core.TensorBase):
        index = from_host(item, None if numpy.size(item) else DType.int64, broadcast_beside(tensor))
    if index.dtype not in (DType.int32, DType.int64):
        raise NotImplementedError(
            f"an index must hold integers, not {index.dtype}. For a mask, use where or masked_fill"
        )
    shape = tensor.shape
    index = _core.where(index < 0, index + shape[dim], index)
    chosen = tensor.index_select(dim, index.flatten())
    # In PyTorch a single position gives a view. Here it is a copy, so it must refuse writes.
    was_live = _core.set_live_views(index.ndim > 0)
    try:
        return chosen.reshape((*shape[:dim], *index.shape, *shape[dim + 1 :]))
    finally:
        _core.set_live_views(was_live)


def read(tensor: Tensor, index: Any) -> Tensor:
    items = _spell_out(tensor, index)
    if (arrays := sum(map(_is_array, items))) > 1:
        raise NotImplementedError("only one index can be a tensor or a list. Use gather")
    base, dim = tensor, 0
    for item in items:
        if item is None:
            tensor = tensor.unsqueeze(dim)
            dim += 1
        elif isinstance(item, slice):
            if item != slice(None):
                tensor = _core.slice(tensor, dim, *item.indices(tensor.shape[dim]))
            dim += 1
        elif _is_array(item):
            after = tensor.ndim - dim - 1
            tensor = _select(tensor, dim, item)
            dim = tensor.ndim - after
        else:
            tensor = tensor.narrow(dim, _position(item, tensor.shape[dim]), 1).squeeze(dim)
    if tensor is not base and not arrays:
        tensor._is_slice_or_data = True
    return tensor


def _write_under_mask(tensor: Tensor, mask: Tensor, source: Tensor) -> None:
    if mask.shape != tensor.shape[: mask.ndim]:
        raise IndexError(f"a mask of {mask.shape} does not fit {tensor.shape}")
    if source.ndim:
        raise NotImplementedError("only a single value can be written under a mask")
    mask = mask.reshape((*mask.shape, *[1] * (tensor.ndim - mask.ndim)))
    tensor.copy_(_core.where(mask, source, tensor))


def write(tensor: Tensor, index: Any, value: Operand) -> None:
    source = as_source(tensor, value)
    if getattr(index, "dtype", None) is DType.bool:
        _write_under_mask(tensor, index, source)
        return
    items = _spell_out(tensor, index)
    if any(map(_is_array, items)):
        raise NotImplementedError("only integers, slices and a mask can be written to")
    if (extra := source.ndim - sum(isinstance(item, slice | None) for item in items)) > 0:
        source = source.squeeze(range(extra))
    if any(getattr(item, "step", None) not in (None, 1) for item in items):
        read(tensor, index).copy_(source)
        return
    # Taking the view could communicate, so without steps the region is written directly.
    region: list[int] = []
    starts, seen = [], []
    for item in items:
        if item is None:
            seen.append(1)
            continue
        length = tensor.shape[len(region)]
        if isinstance(item, slice):
            span = range(length)[item]
            seen.append(len(span))
        else:
            span = range(_position(item, length), length)[:1]
        starts.append(span.start)
        region.append(len(span))
    _core.write(tensor, starts, source.expand(seen).reshape(region))
