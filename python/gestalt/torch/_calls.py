"""Carries one of PyTorch's calls over: its arguments, grad mode, autocast and results."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

import gestalt as flow
from gestalt import _core
from gestalt.cuda import _CUDA
from gestalt.torch._tensor import (
    GlobalTensor,
    become,
    beside,
    first_global,
    gpus_are_imagined,
    mapped,
    note_write,
    our_dtype,
    refuse,
    shares_memory,
    whole,
    wrap,
)

Call = Callable[..., Any]

_AS_THEY_ARE = {int, float, bool, str, slice, type(None), type(...), torch.Size}
_SEQUENCES = list, tuple
_SYNONYMS = {"axis": "dim", "keepdims": "keepdim", "dim": "dims", "input": "x", "other": "y"}
_SYNONYMS |= {"exponent": "other", "size": "shape", "split_size": "split_size_or_sections"}
_WITHOUT_EFFECT = "_stacklevel", "non_blocking", "pin_memory", "memory_format"
_DEVICES = ("cpu", 1), ("cuda", 2)
_LOW_DTYPES = {torch.float16: flow.float16.value, torch.bfloat16: flow.bfloat16.value}
# Every op calls these, and so they are looked up once.
_is_grad_enabled = torch.is_grad_enabled
_is_autocast_enabled, _autocast_dtype = torch.is_autocast_enabled, torch.get_autocast_dtype
_is_under_vmap = torch._C._are_functorch_transforms_active


def _ours(item: Any, call: Any) -> Any:
    kind = type(item)
    if kind is GlobalTensor:
        return item._global
    if kind in _AS_THEY_ARE:
        return item
    if isinstance(item, _SEQUENCES):
        items = [each if type(each) in _AS_THEY_ARE else _ours(each, call) for each in item]
        return items if kind is list else tuple(items)
    if isinstance(item, torch.Tensor):
        return beside(first_global(call)._global, item)  # type: ignore[union-attr]
    return our_dtype(item) if kind is torch.dtype else item


def theirs(result: Any) -> Any:
    if isinstance(result, flow.Tensor):
        return wrap(result)
    if isinstance(result, list | tuple):
        return getattr(result, "_make", type(result))([theirs(item) for item in result])
    return result


@functools.cache
def _keywords_of(function: Call) -> set[str]:
    return set(inspect.signature(function).parameters)


def _our_keywords(function: Call, keywords: dict[str, Any], call: Any) -> dict[str, Any]:
    known, made = _keywords_of(function), {}
    for name, item in keywords.items():
        if name not in known:
            if item is None or name in _WITHOUT_EFFECT or item is torch.strided:
                continue
            name = _SYNONYMS[name] if _SYNONYMS.get(name) in known else name
        made[name] = _ours(item, call)
    return made


def mirrored(function: Call, arguments: Any, keywords: dict[str, Any]) -> Any:
    """Calls it under PyTorch's `no_grad` and `autocast`, where those are in force."""
    was_recording = not _is_grad_enabled() and _core.set_grad_enabled(False)
    scopes = 0
    try:
        for name, own in _DEVICES:
            if _is_autocast_enabled(name):
                dtype = _LOW_DTYPES.get(_autocast_dtype(name))
                for code in (own, _CUDA) if gpus_are_imagined() else (own,):
                    # A scope that has the dtype already may have asked for FP8 too.
                    if dtype and _core.autocast_dtype(code) != dtype:
                        scopes += _core.autocast_begin(code, dtype)
        return function(*arguments, **keywords)
    finally:
        while scopes:
            scopes -= _core.autocast_end()
        if was_recording:
            _core.set_grad_enabled(True)


def _under_vmap(name: str, plain: Call | None, given: Any) -> Any:
    """PyTorch can serve a call that only reads global values, as the making of a mask does."""

    def value(tensor: GlobalTensor) -> Any:
        if plain is None or (tensor.requires_grad and torch.is_grad_enabled()):
            refuse(f"{name} under torch.vmap or torch.func", "it would lose a write or a gradient")
        return whole(tensor).to(tensor.device)

    arguments, keywords = mapped(value, given, GlobalTensor)
    return plain and plain(*arguments, **keywords)


def carried(name: str, function: Call, plain: Call | None = None) -> Call:
    """One of Gestalt's functions, as one that takes and gives PyTorch's tensors."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        given = arguments, keywords
        if _is_under_vmap():
            return _under_vmap(name, None if "out" in keywords else plain, given)
        if keywords:
            if (out := keywords.pop("out", None)) is not None:
                if first_global(given) is None:
                    refuse(name, "only `out` is global. Use copy_")
                return _into(name, out, call(*arguments, **keywords))
            if (device := keywords.pop("device", None)) is not None:
                return call(*arguments, **keywords).to(device)
            keywords = _our_keywords(function, keywords, given)
        ours = [*arguments]
        for i, item in enumerate(arguments):
            if type(item) is GlobalTensor:
                ours[i] = item._global
            elif type(item) not in _AS_THEY_ARE:
                ours[i] = _ours(item, given)
        try:
            result = mirrored(function, ours, keywords)
        except TypeError as error:  # which an operator would take to mean "not equal"
            refuse(name, str(error))
        if ours and result is ours[0] and isinstance(arguments[0], GlobalTensor):
            return arguments[0]
        return wrap(result) if type(result) is flow.Tensor else theirs(result)

    return call


def _into(name: str, out: Any, result: Any) -> Any:
    if not isinstance(out, torch.Tensor) or out.shape != result.shape:
        refuse(name, "`out` must be one tensor that has the shape of the result")
    return out.copy_(result)


def writing(name: str, call: Call) -> Call:
    """For a call that changes its first argument, which may be a plain tensor."""

    def write(target: Any, *arguments: Any, **keywords: Any) -> Any:
        note_write(target)
        if isinstance(target, GlobalTensor):
            return call(target, *arguments, **keywords)
        source = first_global((arguments, keywords))
        assert source is not None
        twin = wrap(beside(source._global, target))
        result = call(twin, *arguments, **keywords)
        if not twin.requires_grad and (target.requires_grad or shares_memory(target)):
            target.copy_(whole(twin))
        elif shares_memory(target):
            refuse(
                f"{name} on a plain tensor that shares its memory",
                "its other views would lose the gradient. Make it with new_zeros or zeros_like",
            )
        else:
            become(target, twin._global)
        return target if result is twin else result

    return write
