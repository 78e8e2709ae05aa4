"""A global tensor in the guise of a `torch.Tensor`, and the ways between the two kinds."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, MutableMapping
from typing import Any, ClassVar, NoReturn, cast

import torch

import gestalt as flow
from gestalt import _core
from gestalt._types import Layout, Placement, Sbp, Sbps, layout
from gestalt._writing import broadcast_beside

OUR_DTYPES = {getattr(torch, each.name): each for each in flow.dtype}
_THEIR_DTYPES = {ours.value: theirs for theirs, ours in OUR_DTYPES.items()}
_OWN_ATTRIBUTES = "_global", "shape", "dtype", "device", "_place", "_on_host", "_detached_from"
# PyTorch tells no subclass of `plain.data = global`, after which it would read a null pointer.
_NO_STORAGE = (
    "a global tensor has no memory that PyTorch can use, so it cannot be a plain tensor's `data`. "
    "Use copy_, or gestalt.torch.whole"
)
_LARGEST_KEPT, _MOST_KEPT = 2**20, 128
_loans: list[flow.Tensor] = []


def refuse(call: str, why: str) -> NoReturn:
    raise NotImplementedError(f"{call} cannot be carried over to Gestalt: {why}")


class _Node:
    """What `grad_fn` gives, which is good only for a comparison with None."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        refuse(f"grad_fn.{name}", "PyTorch's graph is not built. Use the tensor's register_hook")


class GlobalTensor(torch.Tensor):
    """A `torch.Tensor` whose value is a global tensor. Gestalt runs its ops and their gradients.

    `to_global` and `parallelize` make these, and any op on one gives another.
    """

    # PyTorch's own object has no elements and needs no gradient. `_table` adds the ops.
    _global: flow.Tensor
    _place: Callable[[], None] | None = None  # gives a parameter its plan's layout again
    _on_host: tuple[Any, int] | None = None  # the value, and the count of writes when it was given
    _order: tuple[int, ...] | None = None  # of a dense view's dimensions, in PyTorch's memory
    _writes: ClassVar[int] = 0
    # These hide PyTorch's slower descriptors, so that each tensor's own entries are found.
    shape: Any = None
    dtype: Any = None
    device: Any = None

    @property
    def placement(self) -> Placement:
        """The ranks that hold the tensor."""
        return self._global.placement

    @property
    def sbp(self) -> tuple[Sbp, ...]:
        """How the tensor lies along each axis of its placement."""
        return self._global.sbp

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    def dim(self) -> int:
        """The number of dimensions."""
        return len(self.shape)

    def size(self, dim: int | None = None) -> Any:
        """The shape of the whole tensor, or the size of one dimension."""
        return self.shape if dim is None else self.shape[dim]

    @property
    def requires_grad(self) -> bool:
        """Whether Gestalt's backward pass reaches this tensor."""
        return self._global.requires_grad

    @requires_grad.setter
    def requires_grad(self, on: bool) -> None:
        self._global.requires_grad_(on)

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded op made this tensor."""
        return self._global.is_leaf

    @property
    def grad_fn(self) -> object:
        """None for a leaf. Otherwise it is an object that cannot be inspected."""
        return None if self.is_leaf else _Node()

    @property
    def grad(self) -> GlobalTensor | None:
        """The gradient, or None."""
        gradient = self._global.grad
        return None if gradient is None else wrap(gradient)

    @grad.setter
    def grad(self, gradient: Any) -> None:
        self._global.grad = None if gradient is None else beside(self._global, gradient.detach())

    @property
    def data(self) -> GlobalTensor:
        """A view that needs no gradient, through which the tensor can be changed."""
        return wrap(self._global.data)

    @data.setter
    def data(self, given: Any) -> None:
        if given is self:
            return
        note_write(self)
        own, value = self._global, beside(self._global, given.detach())
        if (value.shape, value.dtype, value.placement) == (own.shape, own.dtype, own.placement):
            _core.set_data(own, value)
            return
        gradient = own.grad if own.is_leaf and value.shape == own.shape else None
        if gradient is not None:
            own.grad = None
        was_there = value.placement == own.placement
        own.data = value
        if self._place and was_there:
            self._place()
        if gradient is not None:
            own.grad = gradient
        become(self, own)

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return repr(self._global)

    def __format__(self, spec: str) -> str:
        return format(self._global, spec)

    def __deepcopy__(self, memo: dict[int, Any]) -> GlobalTensor:
        made = memo[id(self)] = wrap(copy.deepcopy(self._global, memo))
        others = {name: item for name, item in vars(self).items() if name not in _OWN_ATTRIBUTES}
        made.__dict__.update(copy.deepcopy(others, memo))
        return made

    def __reduce_ex__(self, protocol: Any) -> Any:
        """The pickle is that of the whole value, so PyTorch alone can load it."""
        kind = torch.nn.Parameter if isinstance(self, torch.nn.Parameter) else torch.Tensor
        plain = torch.Tensor._make_subclass(kind, whole(self), self.requires_grad)
        return plain.__reduce_ex__(protocol)


class Deferred(GlobalTensor):
    """A tensor that is made at its first use, since one op knows how to do without it."""

    _make: Callable[[], flow.Tensor]

    @functools.cached_property
    def _global(self) -> flow.Tensor:  # type: ignore[override]
        return self._make()

    @property
    def _is_made(self) -> bool:
        return "_global" in vars(self)


@functools.cache
def gpus_are_imagined() -> bool:
    """In a dry run, PyTorch is told that every tensor is on the CPU."""
    return bool(os.environ.get("GESTALT_DRY_RUN")) or _core.usable_memory() > 0


@functools.cache
def _device(placement: int) -> Any:
    is_cuda = Placement._at(placement).type == "cuda" and not gpus_are_imagined()
    return torch.device("cuda", flow.device("cuda").index) if is_cuda else torch.device("cpu")


os.register_at_fork(after_in_child=_device.cache_clear)
os.register_at_fork(after_in_child=gpus_are_imagined.cache_clear)

# Every op's result passes through the next functions, which spare each look-up that they can.
_make_wrapper = torch.Tensor._make_wrapper_subclass
_forbid_storage = torch._C._set_storage_access_error_msg


def shell(kind: Any, shape: Any, dtype: Any, device: Any) -> Any:
    made = _make_wrapper(kind, shape, dtype=dtype, device=device)
    _forbid_storage(made, _NO_STORAGE)
    made.__dict__ = {"shape": torch.Size(shape), "dtype": dtype, "device": device}
    return made


def wrap(value: flow.Tensor) -> GlobalTensor:
    dtype, device = _THEIR_DTYPES[_core.dtype_of(value)], _device(_core.layout_of(value)[0])
    made: GlobalTensor = shell(GlobalTensor, _core.shape_of(value), dtype, device)
    made._global = value
    return made


def become(tensor: Any, value: flow.Tensor) -> None:
    """Makes a Python object, plain or not, stand for this value, for all who refer to it."""
    made = wrap(value)
    if isinstance(tensor, torch.nn.Parameter):
        tensor._is_param = True
    torch._C._swap_tensor_impl(tensor, made)
    tensor.__class__ = GlobalTensor
    vars(tensor).pop("_detached_from", None)
    vars(tensor).update(vars(made), _on_host=None, _order=None)


def our_dtype(dtype: Any) -> flow.dtype:
    if dtype not in OUR_DTYPES:
        refuse(str(dtype), "it has no such dtype")
    return OUR_DTYPES[dtype]


def borrowed(plain: Any) -> flow.Tensor:
    """A local tensor with a plain one's value, which may share its memory."""
    dtype = our_dtype(plain.dtype)
    if plain.is_meta:
        refuse("a tensor on the meta device", "it has no values")
    if torch._C._functorch.is_functorch_wrapped_tensor(plain):
        refuse("torch.vmap, or another of torch.func's transforms", "it has none")
    if not plain.numel():
        return flow.zeros(plain.shape, dtype=dtype, device="cpu")
    return flow.from_dlpack(plain.detach().contiguous())


def shares_memory(plain: Any) -> bool:
    """The storage's Python object is one of its users. Memory from NumPy cannot be resized."""
    storage = plain.untyped_storage()
    return bool(torch._C._storage_Use_Count(storage._cdata) > 2 or not storage.resizable())


def _can_be_replaced(plain: Any) -> bool:
    """Whether it is a leaf of which no module, no view and no graph of PyTorch's knows."""
    is_fresh = plain.is_leaf and plain.grad is None and not plain._backward_hooks
    is_alone = plain._use_count() == 1 and not shares_memory(plain)
    return bool(is_fresh and is_alone and not isinstance(plain, torch.nn.Parameter))


def lift(plain: Any, where: Layout) -> flow.Tensor:
    """A global copy of the first rank's tensor, so that the ranks cannot come to differ."""
    if plain.requires_grad and torch.is_grad_enabled():
        if _can_be_replaced(plain):
            become(plain, lift(plain.detach(), where).requires_grad_())
            return cast(flow.Tensor, plain._global)
        refuse(
            f"a plain tensor of shape {list(plain.shape)} that needs a gradient",
            "it would get none. Pass it to gestalt.torch.to_global, or its model to parallelize",
        )
    if plain.nbytes > _LARGEST_KEPT:
        return _core.distribute(borrowed(plain).clone(), where)
    # Giving memory back to PyTorch waits for Gestalt's device, so small loans end many at a time.
    # Each is of a copy, to which PyTorch cannot write before the device has read it.
    if len(_loans) == _MOST_KEPT:
        _loans.clear()
    _loans.append(borrowed(plain.detach().clone()))
    return _core.distribute(_loans[-1].clone(), where)


def beside(other: flow.Tensor, tensor: Any) -> flow.Tensor:
    """The value of a tensor of either kind, for use with `other`."""
    is_global = isinstance(tensor, GlobalTensor)
    return tensor._global if is_global else lift(tensor, broadcast_beside(other))


def mapped(function: Callable[[Any], Any], nest: Any, kind: type = torch.Tensor) -> Any:
    """Applies the function to the tensors in lists, tuples and mappings."""
    if isinstance(nest, kind):
        return function(nest)
    if isinstance(nest, MutableMapping):
        made = copy.copy(nest)
        for key, item in nest.items():
            made[key] = mapped(function, item, kind)
        return made
    if isinstance(nest, list | tuple):
        return getattr(nest, "_make", type(nest))([mapped(function, item, kind) for item in nest])
    return nest


def first_global(nest: Any) -> GlobalTensor | None:
    if isinstance(nest, GlobalTensor):
        return nest
    if isinstance(nest, list | tuple | dict):
        for item in nest.values() if isinstance(nest, dict) else nest:
            if (found := first_global(item)) is not None:
                return found
    return None


def to_global(tensor: Any, placement: Placement, sbp: Sbps) -> Any:
    """A global tensor with this layout. Lists, tuples and mappings of tensors keep their form.

    A plain tensor is the whole value, and is taken from the placement's first rank. If it needs a
    gradient it must be a leaf, and the result is a new leaf. A global tensor keeps its history.
    """
    where = layout(placement, sbp)

    def one(given: Any) -> GlobalTensor:
        if isinstance(given, GlobalTensor):
            with flow.set_grad_enabled(torch.is_grad_enabled() and flow.is_grad_enabled()):
                return wrap(_core.to_global(given._global, where))
        if not given.is_leaf:
            refuse("to_global of the result of PyTorch's own ops", "they would get no gradient")
        made = wrap(lift(given.detach(), where).requires_grad_(given.requires_grad))
        if given.is_cpu and given.ndim == 2 and not given.is_floating_point():
            made._on_host = given.clone(), GlobalTensor._writes
        return made

    return mapped(one, tensor)


def note_write(target: Any) -> None:
    """Any tensor that is no float may be a view of one that has a copy on the host."""
    GlobalTensor._writes += not target.dtype.is_floating_point


def known_on_host(tensor: Any) -> Any:
    """The value of a mask or of positions, if that takes no wait for Gestalt's device, or None."""
    if not isinstance(tensor, GlobalTensor):
        return tensor.cpu()
    value, writes = tensor._on_host or (None, None)
    return value if writes == GlobalTensor._writes else None


def whole(tensor: Any) -> Any:
    """The whole value, as a plain tensor on the CPU that has no history. Every rank must call it.

    Lists, tuples and mappings of tensors keep their form, and plain tensors stay as they are.
    """

    def one(given: GlobalTensor) -> Any:
        made = torch.empty(given.shape, dtype=given.dtype, device="cpu")
        _core.to_host(given._global, OUR_DTYPES[given.dtype].value, made.data_ptr(), made.nbytes)
        return made

    return mapped(one, tensor, GlobalTensor)
