"""Finds what serves each of PyTorch's functions and methods, and falls back on decompositions."""

import functools
import inspect
import operator
import types
from typing import Any

import torch

import gestalt as flow
from gestalt.torch import _special
from gestalt.torch._calls import Call, carried, writing
from gestalt.torch._tensor import GlobalTensor, refuse

_NAMESPACES = {
    "torch": (torch, flow),
    "Tensor": (torch.Tensor, flow.Tensor),
    "functional": (torch.nn.functional, flow.nn.functional),
    "linalg": (torch.linalg, flow.linalg),
    "special": (torch.special, flow.special),
    "autograd": (torch.autograd, flow.autograd),
}
_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
_OPERATORS = {f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r", "i")}
_OPERATORS |= {f"__{name}__" for name in "lt le gt ge eq ne neg abs invert".split()}
_OPERATORS |= {"__getitem__", "__setitem__", "__contains__"}
_WRITES = {"__setitem__", *(f"__i{name}__" for name in _ARITHMETIC)}
# These give Python's and NumPy's objects, so there is nothing to convert.
_READS = "item tolist numpy __array__ __bool__ __int__ __float__ __index__".split()
_CHECKS = "has_torch_function", "has_torch_function_unary", "has_torch_function_variadic"

_by_name: dict[str, Call] = {}
_by_function: dict[Any, Call] = {}


def _writes(name: str) -> bool:
    return name in _WRITES or (name.endswith("_") and name not in _OPERATORS)


def _add(path: str, call: Call) -> None:
    space, name = path.split(".")
    if _writes(name):
        call = writing(path, call)
    _by_name[path] = _by_function[getattr(_NAMESPACES[space][0], name)] = call
    if space == "Tensor":  # a method then costs no trip through `__torch_function__`
        setattr(GlobalTensor, name, call)


def _reader(name: str) -> Call:
    return lambda self, *more, **options: getattr(self._global, name)(*more, **options)


def _fill() -> None:
    for name in _READS:
        setattr(GlobalTensor, name, _reader(name))
    for name in "T", "mT", "H", "mH":
        setattr(GlobalTensor, name, property(carried(name, operator.attrgetter(name))))
    own = set(vars(GlobalTensor))
    for space, (theirs, ours) in _NAMESPACES.items():
        for name in set(dir(theirs)).intersection(dir(ours)) - (
            own if space == "Tensor" else set()
        ):
            function = getattr(ours, name)
            if (name[0] != "_" or name in _OPERATORS) and inspect.isroutine(function):
                plain = None if _writes(name) else getattr(theirs, name)
                _add(f"{space}.{name}", carried(f"{space}.{name}", function, plain))
    for path, special in _special.CALLS.items():
        _add(path, functools.wraps(special)(_given(special, _by_name.get(path))))


def _given(special: Call, usual: Call | None) -> Call:
    return lambda *arguments, **keywords: special(usual, *arguments, **keywords)


def _each(name: str) -> Call:
    """A `_foreach_` function, as a loop."""

    def call(tensors: Any, *others: Any, **keywords: Any) -> Any:
        columns = [o if isinstance(o, list | tuple) else [o] * len(tensors) for o in others]
        if name.rstrip("_") in ("addcmul", "addcdiv") and len(columns) == 3:
            rows = zip(tensors, *columns, strict=True)
            return [getattr(t, name)(a, b, value=value) for t, a, b, value in rows]
        method = {"maximum_": "clamp_min_", "minimum_": "clamp_max_"}.get(name, name)
        rows = zip(tensors, *columns, strict=True)
        return [getattr(tensor, method)(*rest, **keywords) for tensor, *rest in rows]

    return call


def _fallback(function: Any) -> Call:
    """Runs PyTorch's own code for a call that the table lacks."""
    name = getattr(function, "__name__", "")
    if name.startswith("_foreach_"):
        return _each(name.removeprefix("_foreach_"))
    if isinstance(function, types.FunctionType) and set(_CHECKS) & set(function.__code__.co_names):
        # A copy that does not hand itself back to us, while the calls that it makes still do.
        names = function.__globals__ | dict.fromkeys(_CHECKS, lambda *_: False)
        made = types.FunctionType(
            function.__code__, names, name, function.__defaults__, function.__closure__
        )
        made.__kwdefaults__ = function.__kwdefaults__
        return made

    def call(*arguments: Any, **keywords: Any) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            return function(*arguments, **keywords)

    return call


def _torch_function(
    cls: type, function: Any, kinds: Any, arguments: Any = (), keywords: Any = None
) -> Any:
    call = _by_function.get(function)
    if call is None:
        call = _by_function[function] = _fallback(function)
    return call(*arguments, **(keywords or {}))


def _torch_dispatch(cls: type, op: Any, kinds: Any, arguments: Any, keywords: Any = None) -> Any:
    name = op.overloadpacket.__name__
    call = _ATEN.get(name) if op.namespace == "aten" else None
    if call is None and op.namespace == "aten":
        call = _by_name.get(f"torch.{name}") or _by_name.get(f"Tensor.{name}")
    if call is None:
        from torch._decomp import decomposition_table

        call = decomposition_table.get(op)
    if call is None:
        refuse(str(op), "it has no such op, and PyTorch has no decomposition of it")
    with torch._C._EnableTorchFunction():
        try:
            return call(*arguments, **(keywords or {}))
        except NotImplementedError as error:
            raise NotImplementedError(f"in {op}: {error}") from None


def _slice(x: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return x[(slice(None),) * (dim % x.ndim) + (slice(start, end, step),)]


def _grouped_mm(a: Any, b: Any, offs: Any = None, bias: Any = None, out_dtype: Any = None) -> Any:
    return _by_name["functional.grouped_mm"](a, b, offs=offs, bias=bias, out_dtype=out_dtype)


_ATEN: dict[str, Call] = {
    "_is_all_true": lambda x: x.all(),
    "_is_any_true": lambda x: x.any(),
    "_local_scalar_dense": lambda x: x.item(),
    "_to_copy": lambda x, dtype=None, device=None, **_: x.to(device, dtype, copy=True),
    "_unsafe_view": lambda x, shape: x.view(shape),
    "alias": lambda x: x.view(x.shape),
    "slice": _slice,
}

_fill()
GlobalTensor.__torch_function__ = classmethod(_torch_function)
GlobalTensor.__torch_dispatch__ = classmethod(_torch_dispatch)
_by_function[torch._has_compatible_shallow_copy_type] = lambda x, _: isinstance(x, GlobalTensor)
_by_function[torch._grouped_mm] = _grouped_mm
