"""Turns `tensor[index]` into views, selections and writes."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy

from gestalt import _core
from gestalt._types import DType
from gestalt._writing import as_source, broadcast_beside

if TYPE_CHECKING:
    from gestalt._tensor import Operand, Tensor

_ALL = slice(None)


def as_index(tensor: Tensor, item: Any) -> Tensor:
    """Positions or a mask, as a tensor that can be used beside this one."""
    from gestalt._creation import from_host

    if isinstance(item, _core.TensorBase):
        index: Tensor = item  # type: ignore[assignment]
        index = index.to(tensor.device)
    else:
        values = numpy.asarray(item)
        is_whole = values.dtype.kind in "iu" or not values.size and values.dtype.kind != "b"
        index = from_host(values, DType.int64 if is_whole else None, broadcast_beside(tensor))
    if index.dtype not in (DType.int32, DType.int64, DType.bool):
        raise IndexError(f"an index must be int32, int64 or bool, not {index.dtype}")
    return index


def _is_tensor(item: object) -> bool:
    return isinstance(item, _core.TensorBase)


def _is_array(item: object) -> bool:
    if isinstance(item, numpy.ndarray):
        return item.ndim > 0 or item.dtype.kind not in "iu"
    return isinstance(item, _core.TensorBase | list | tuple | range | bool | numpy.bool_)


def _is_mask(item: Any) -> bool:
    return _is_tensor(item) and item.dtype is DType.bool


def _is_position(item: Any) -> bool:
    """PyTorch takes such a tensor for an integer."""
    return _is_tensor(item) and not item.ndim and not _is_mask(item)


def _width(item: Any) -> int:
    """The number of dimensions that an item uses up."""
    return 0 if item is None or item is Ellipsis else item.ndim if _is_mask(item) else 1


def _spell_out(tensor: Tensor, index: Any) -> list[Any]:
    """Items for all the dimensions, and a None for each new one. Arrays become tensors."""
    given = index if isinstance(index, tuple) else (index,)
    items = [as_index(tensor, item) if _is_array(item) else item for item in given]
    gaps = [i for i, item in enumerate(items) if item is Ellipsis] or [len(items)]
    missing = tensor.ndim - sum(map(_width, items))
    if missing < 0 or len(gaps) > 1:
        raise IndexError(f"too many indices for {tensor.shape}")
    items[gaps[0] : gaps[0] + 1] = [_ALL] * missing
    return items


def _position(item: Any, length: int) -> int:
    position = operator.index(item)
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of range for a length of {length}")
    return position % length


def _narrow(tensor: Tensor, items: list[Any]) -> tuple[Tensor, list[Any], list[int]]:
    """Applies what a view can. Gives it, its tensor indices, and the dimensions to reverse."""
    indices: list[Any] = []
    dim, backwards = 0, []
    for item in items:
        if item is None or _is_mask(item) and not item.ndim:
            tensor = tensor.unsqueeze(dim)
            item = _ALL if item is None else item.unsqueeze(0)
        if isinstance(item, slice):
            if item != _ALL:
                span = range(tensor.shape[dim])[item]
                if span.step < 0:
                    backwards += [dim] * (len(span) > 1)
                    span = span[::-1] or range(0)
                tensor = _core.slice(tensor, dim, span.start, span.stop, span.step)
            indices.append(None)
            dim += 1
        elif _is_tensor(item):
            if _is_mask(item) and item.shape != tensor.shape[dim : dim + item.ndim]:
                raise IndexError(f"a mask of {item.shape} does not fit {tensor.shape[dim:]}")
            indices.append(item)
            dim += _width(item)
        else:
            tensor = tensor.narrow(dim, _position(item, tensor.shape[dim]), 1).squeeze(dim)
    while indices and indices[-1] is None:
        indices.pop()
    return tensor, indices, backwards


def _read_only(copy: Tensor) -> Tensor:
    """Where NumPy or PyTorch gives a view, a write to this copy would be lost."""
    was_live = _core.set_live_views(False)
    try:
        return copy.reshape(copy.shape)
    finally:
        _core.set_live_views(was_live)


def _is_slice_of_last(index: Any) -> bool:
    """Whether it is `..., a:b`, which rotary embeddings use in every layer."""
    is_pair = type(index) is tuple and len(index) == 2 and index[0] is Ellipsis
    return is_pair and type(index[1]) is slice and index[1].step is None and index[1] != _ALL


def read(tensor: Tensor, index: Any) -> Tensor:
    if _is_slice_of_last(index) and (shape := _core.shape_of(tensor)):
        start, stop, _ = index[1].indices(shape[-1])
        result = _core.slice(tensor, len(shape) - 1, start, stop, 1)
        result._is_slice_or_data = True
        return result
    result, indices, backwards = _narrow(tensor, _spell_out(tensor, index))
    if not indices and not backwards:
        if result is not tensor:
            result._is_slice_or_data = True
        return result
    if backwards:
        result = _core.flip(result, backwards)
    for at in reversed(range(len(indices))):
        if _is_position(indices[at]):
            before: list[Any] = [None] * sum(_width(item) or 1 for item in indices[:at])
            result = _core.index(result, [*before, indices.pop(at)])
    return _core.index(result, indices) if any(map(_is_tensor, indices)) else _read_only(result)


def _write_region(tensor: Tensor, items: list[Any], source: Tensor) -> None:
    """Taking the view could communicate, so without steps the region is written directly."""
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


def write(tensor: Tensor, index: Any, value: Operand) -> None:
    source, items = as_source(tensor, value), _spell_out(tensor, index)
    arrays = [item for item in items if _is_tensor(item)]
    if not all(map(_is_position, arrays)):
        items = [int(item) if _is_position(item) else item for item in items]
    # Leading sizes of 1 may exceed the target's dimensions, and broadcasting restores the others.
    kept = 0 if arrays else sum(isinstance(item, slice | None) for item in items)
    extra = 0
    while extra < source.ndim - kept and source.shape[extra] == 1:
        extra += 1
    if extra:
        source = source.squeeze(range(extra))
    if not arrays and all(getattr(item, "step", None) in (None, 1) for item in items):
        _write_region(tensor, items, source)
        return
    view, indices, backwards = _narrow(tensor, items)
    target = _core.flip(view, backwards) if backwards else view
    if indices:
        _core.index_put(target, indices, source, in_place=True)
    else:
        target.copy_(source)
    if backwards:
        view.copy_(_core.flip(target, backwards))
