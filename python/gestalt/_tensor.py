"""The tensor. A method's first argument is `input`, since most serve as functions too."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy

from gestalt import (
    _around_backward,
    _arranging,
    _copying,
    _core,
    _elementwise,
    _hooks,
    _indexing,
    _math,
    _new,
    _ops,
    _products,
    _reductions,
    _sampling,
    _scatters,
    _shapes,
    _sorting,
    _writing,
)
from gestalt._options import takes_options
from gestalt._types import (
    DEVICE_TYPES,
    Array,
    Device,
    DeviceLike,
    DType,
    Flag,
    Float,
    Int,
    MemoryFormat,
    Placement,
    Sbp,
    Sbps,
    Size,
    check_format,
    dtype_code,
    layout,
    refuse,
)

Operand: TypeAlias = "Tensor | float"

_DTYPES = {each.value: each for each in DType}  # calling the enum is slow


class Tensor(
    _ops.Methods,
    _arranging.Methods,
    _elementwise.Methods,
    _new.Methods,
    _products.Methods,
    _reductions.Methods,
    _sampling.Methods,
    _scatters.Methods,
    _sorting.Methods,
):
    """A local or global tensor. Its memory is freed when nothing refers to it."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to our operators
    _is_parameter = False
    _is_slice_or_data = False  # the views that an activation with `inplace=True` writes through
    _is_borrowed = False  # a gradient or an optimiser's state, which the library goes on using

    @takes_options
    def __init__(self, *data: Any, **where: Any) -> None:
        """A float32 tensor of the given values, or of zeros with the given sizes."""
        from gestalt._creation import tensor, zeros

        sizes = all(isinstance(size, int | numpy.integer | Size) for size in data)
        made = (
            zeros(*data or [0], **where) if sizes else tensor(*data, dtype=DType.float32, **where)
        )
        _core.swap(self, made)

    @property
    def shape(self) -> Size:
        """The shape of the whole tensor, however it is split."""
        return Size(_core.shape_of(self))

    @property
    def ndim(self) -> Int:
        """The number of dimensions."""
        return len(_core.shape_of(self))

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return _DTYPES[_core.dtype_of(self)]

    @property
    def is_local(self) -> Flag:
        """Whether this rank makes and uses the tensor without the others."""
        return _core.placement_is_local(_core.layout_of(self)[0])

    @property
    def is_global(self) -> Flag:
        """Whether the tensor has a placement and an SBP."""
        return not self.is_local

    @property
    def is_cuda(self) -> Flag:
        """Whether the elements are on a GPU."""
        return _core.placement_device(_core.layout_of(self)[0]) == 2

    @property
    def is_meta(self) -> Flag:
        """Whether it only records how it was made, and has no values yet."""
        return _core.is_meta(self)

    @property
    def device(self) -> Device:
        """The device that this rank's part is on."""
        return Device("meta" if self.is_meta else DEVICE_TYPES[self.is_cuda])

    def _global_layout(self) -> tuple[Int, ...]:
        if self.is_local:
            raise _core.Error("a local tensor has no placement or sbp. Call to_global first")
        return _core.layout_of(self)

    @property
    def placement(self) -> Placement:
        """The ranks that hold a global tensor."""
        return Placement._at(self._global_layout()[0])

    @property
    def sbp(self) -> tuple[Sbp, ...]:
        """How a global tensor lies along each axis of its placement."""
        return tuple(Sbp(code) for code in self._global_layout()[1:] if code)

    def size(self, dim: Int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> Int:
        """The number of dimensions."""
        return self.ndim

    def numel(input) -> Int:
        """The number of elements in the whole tensor."""
        return input.shape.numel()

    def is_floating_point(input) -> Flag:
        """Whether the dtype is a float."""
        return input.dtype.is_floating_point

    # Moving and converting.

    def to_global(
        input,
        placement: Placement | None = None,
        sbp: Sbps | None = None,
        *,
        grad_sbp: Sbps | None = None,
        check_meta: Flag | None = None,
        copy: Flag = False,
    ) -> Tensor:
        """A new global tensor with this placement and SBP, each by default as it is now.

        From local tensors, split joins the ranks' parts, partial_sum adds them, and broadcast
        takes the first rank's. The ranks always compare their shapes and dtypes. With `grad_sbp`,
        the backward pass gives the gradient that SBP here.
        """
        if input.is_local:
            refuse("to_global of a local tensor", grad_sbp=grad_sbp)
            return _core.to_global(input, layout(placement, sbp))
        refuse("to_global of a global tensor", check_meta=check_meta)
        where = placement or input.placement
        moved = _core.to_global(input, layout(where, sbp or input.sbp))
        return _core.box_gradient(moved, layout(where, grad_sbp)) if grad_sbp else moved

    def to_local(input, *, grad_sbp: Sbps | None = None, copy: Flag = False) -> Tensor:
        """This rank's part, as a local tensor. It is empty on a rank outside the placement.

        A write to it changes the global tensor too. Once anything else has written to that, the
        part is a copy that keeps its old value.

        Along an axis that is not split, the ranks' gradients of their parts must be equal. There
        `grad_sbp` may be partial_sum, which adds them up, or broadcast, which skips the check.
        """
        if input.is_local:
            refuse("to_local of a local tensor", grad_sbp=grad_sbp)
            return input.clone() if copy else input
        summed = layout(input.placement, grad_sbp) if grad_sbp else None
        part = _core.to_local_with(input, gradient_layout=summed)
        return part.clone() if copy else part

    def to(
        input,
        *targets: DeviceLike | DType | Tensor | Flag,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        non_blocking: Flag = False,
        copy: Flag = False,
        memory_format: MemoryFormat | None = None,
    ) -> Tensor:
        """The tensor on another device or in another dtype. With no change, the tensor itself."""
        check_format(memory_format)
        flags = 0
        for target in targets:
            if isinstance(target, bool):  # non_blocking, and then copy
                flags += 1
                copy = target if flags == 2 else copy
            elif isinstance(target, Tensor):
                device, dtype = target.device, target.dtype
            elif isinstance(target, DType):
                dtype = target
            else:
                device = target
        result = input
        if device is not None and Device(device) != input.device:
            there = Device(device)
            is_meta = there.type == "meta"
            result = _core.to_meta(result) if is_meta else _core.to_device(result, there.code)
        if dtype is not None and dtype != input.dtype:
            result = _core.cast(result, dtype_code(dtype))
        return result.clone() if copy and result is input else result

    def clone(input, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """A dense copy, which can be written to."""
        check_format(memory_format)
        return _core.contiguous(input)

    def contiguous(input, memory_format: MemoryFormat | None = None) -> Tensor:
        """The same as `clone`."""
        check_format(memory_format)
        return _core.contiguous(input)

    def cuda(self, device: DeviceLike = "cuda", non_blocking: Flag = False) -> Tensor:
        """The tensor on this rank's GPU."""
        return self.to(device=device)

    def cpu(self) -> Tensor:
        """The tensor in host memory."""
        return self.to("cpu")

    def type_as(self, other: Tensor) -> Tensor:
        """The tensor in the dtype of `other`."""
        return self.to(other.dtype)

    # Reading. For a global tensor, every rank must ask, and gets the whole value.

    def _read(self, dtype: DType) -> Array:
        array = numpy.empty(self.shape, dtype.name)
        _core.to_host(self, dtype.value, array.ctypes.data, array.nbytes)
        return array

    def _values(self) -> Array:
        return self._read(DType.float32 if self.dtype == DType.bfloat16 else self.dtype)

    def numpy(self) -> Array:
        """Shares the memory of a local CPU tensor, read-only. Any other is copied."""
        if self.dtype == DType.bfloat16:
            raise TypeError("NumPy has no bfloat16. Call float() first")
        shares = self.is_local and self.device.type == "cpu"
        return numpy.from_dlpack(self) if shares else self._read(self.dtype)

    def __array__(self, dtype: Any = None, copy: Flag | None = None) -> Array:
        return numpy.array(self.numpy(), dtype, copy=copy)

    def tolist(self) -> Any:
        """The whole value as nested lists. For a global tensor, every rank must call it."""
        return self._values().tolist()

    def item(self) -> Any:
        """The one element, as a Python number. For a global tensor, every rank must call it."""
        return _core.item(self) if self.is_floating_point() else self._values().item()

    def __dlpack__(
        self,
        *,
        stream: Int | None = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: Flag | None = None,
    ) -> Any:
        if self.is_global:
            raise BufferError("only a local tensor can be shared. Call to_local first")
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError("a tensor is shared on its own device. Call to() first")
        # 1 is the legacy default stream, and -1 asks for no ordering.
        return _core.to_dlpack(
            self.clone() if copy else self, stream if stream and stream > 1 else 0
        )

    def __dlpack_device__(self) -> tuple[Int, Int]:
        return self.device.code, self.device.index

    def __repr__(self) -> str:
        where = "" if self.device.type == "cpu" else f", device='{self.device}'"
        if self.is_meta:
            values = f"..., size={tuple(self.shape)}"
        else:
            values = numpy.array2string(
                self._values(), precision=4, separator=", ", prefix="tensor("
            )
        if self.is_global:
            where = f", placement={self.placement}, sbp={self.sbp}"
        grad = ", requires_grad=True" if self.requires_grad else ""
        return f"tensor({values}{where}, dtype={self.dtype}{grad})"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or not self.ndim else repr(self)

    def __bool__(self) -> Flag:
        return bool(self.item())

    def __float__(self) -> Float:
        return float(self.item())

    def __int__(self) -> Int:
        return int(self.item())

    def __index__(self) -> Int:
        return operator.index(self.item())

    def __len__(self) -> Int:
        if not self.ndim:
            raise TypeError("a tensor with no dimensions has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, element: Operand) -> Flag:
        return bool((self == element).any())

    def __getitem__(self, index: Any) -> Tensor:
        return _indexing.read(self, index)

    def __setitem__(self, index: Any, value: Operand) -> None:
        _indexing.write(self, index, value)

    __deepcopy__ = _copying.deep_copy
    __reduce__ = _copying.reduce

    # Gradients.

    @property
    def requires_grad(self) -> Flag:
        """Whether the backward pass reaches this tensor. It can be set on a leaf."""
        return _core.requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, on: Flag) -> None:
        self.requires_grad_(on)

    def requires_grad_(self, requires_grad: Flag = True) -> Tensor:
        """Makes a leaf need a gradient, or freezes it, and gives the tensor."""
        if requires_grad == self.requires_grad:
            return self
        if requires_grad and _core.is_view(self):  # a view cannot be a leaf
            _core.swap(self, self.clone())
        _core.set_requires_grad(self, requires_grad)
        return self

    def detach_(self) -> Tensor:
        """Drops the tensor's history, so that it needs no gradient, and gives the tensor."""
        if self.is_leaf:
            return self.requires_grad_(False)
        _core.swap(self, self.detach())
        return self

    @property
    def is_leaf(self) -> Flag:
        """Whether no recorded op made this tensor."""
        return _core.is_leaf(self)

    @property
    def grad(self) -> Tensor | None:
        """A leaf's gradient, or None. It has the leaf's SBP, with broadcast for partial_sum."""
        gradient = _core.grad(self)
        if gradient is not None:
            gradient._is_borrowed = True
        return gradient

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None:
            if gradient.shape != self.shape or not (self.requires_grad and self.is_leaf):
                raise ValueError("a gradient must have the shape of a leaf that needs one")
            if gradient.is_local != self.is_local or not gradient.is_floating_point():
                raise ValueError("a gradient must be a float, and local only if its leaf is")
            _core.set_grad(self, _writing.as_source(self, gradient.detach()))
        else:
            _core.zero_grad(self)

    def retain_grad(self) -> None:
        """Makes the result of an op keep its gradient in `grad`, as a leaf does."""
        _core.retain_grad(self)

    register_hook = _hooks.register_hook

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: Flag = False,
        create_graph: Flag = False,
        inputs: Tensor | Iterable[Tensor] | None = None,
        *,
        more_follow: Flag = False,
    ) -> None:
        """Adds to the gradient of every leaf that this tensor depends on, or only of `inputs`.

        `gradient` is needed unless the tensor has one element. With `more_follow`, partial sums
        wait for a later pass to reduce them.
        """
        refuse("backward", create_graph=create_graph)
        if inputs is not None:
            from gestalt import autograd

            autograd.backward(self, gradient, retain_graph, inputs=inputs)
            return
        with _around_backward.one_pass([self], more_follow) as ([root], more):
            _core.backward_with(root, gradient=gradient, keep_graph=retain_graph, more_follow=more)

    @property
    def data(self) -> Tensor:
        """A view that needs no gradient, through which the tensor can be changed."""
        view = self.detach()
        view._is_slice_or_data = True
        return view

    @data.setter
    def data(self, value: Tensor) -> None:
        _writing.set_data(self, value)

    def _leaf_like(self, value: Tensor) -> Tensor:
        """A new leaf with that value, which needs a gradient if this tensor does."""
        if not value.is_floating_point():
            return value.clone()
        is_converted = (value.dtype, value.device) != (self.dtype, self.device)
        leaf = _core.parameter_like(value, self) if is_converted else _core.parameter(value)
        return leaf.requires_grad_(self.requires_grad)

    # Ops.

    @property
    def T(self) -> Tensor:
        """A view with the dimensions reversed."""
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Tensor:
        """A view with the last two dimensions exchanged."""
        return self.adjoint()

    @property
    def H(self) -> Tensor:
        """The transpose of a matrix, since there are no complex numbers."""
        return self.t()

    @property
    def mH(self) -> Tensor:
        """The same as `mT`, since there are no complex numbers."""
        return self.adjoint()

    reshape = _shapes.reshape
    view = _shapes.view
    permute = _shapes.permute
    expand = _shapes.expand
    expand_as = _shapes.expand_as
    t = _shapes.t
    squeeze = _shapes.squeeze
    flatten = _shapes.flatten
    narrow = _shapes.narrow
    split = _shapes.split
    chunk = _shapes.chunk
    unbind = _shapes.unbind
    add = _math.add
    sub = _math.sub
    mul = _math.mul
    pow = _math.pow
    square = _math.square
    square_ = _math.square_
    masked_fill = _math.masked_fill
    masked_fill_ = _math.masked_fill_
    max = _math.max
    min = _math.min
    var = _math.var
    std = _math.std
    norm = _math.norm
    softmax = _math.softmax
    log_softmax = _math.log_softmax
    topk = _math.topk
    add_ = __iadd__ = _math.add_
    sub_ = __isub__ = _math.sub_
    mul_ = __imul__ = _math.mul_
    pow_ = __ipow__ = _math.pow_
    copy_ = _writing.copy_
    fill_ = _writing.fill_
    zero_ = _writing.zero_
    normal_ = _writing.normal_
    uniform_ = _writing.uniform_
    __neg__ = _ops.neg
    __abs__ = _ops.abs

    def bool(input, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """`input.to(gestalt.bool)`."""
        return input.to(DType.bool, memory_format=memory_format)

    def byte(input, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """`input.to(gestalt.uint8)`."""
        return input.to(DType.uint8, memory_format=memory_format)

    def char(input, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """`input.to(gestalt.int8)`."""
        return input.to(DType.int8, memory_format=memory_format)

    def short(input, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """`input.to(gestalt.int16)`."""
        return input.to(DType.int16, memory_format=memory_format)

    def int(input, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """`input.to(gestalt.int32)`."""
        return input.to(DType.int32, memory_format=memory_format)

    def long(input, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """`input.to(gestalt.int64)`."""
        return input.to(DType.int64, memory_format=memory_format)

    def half(input, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """`input.to(gestalt.float16)`."""
        return input.to(DType.float16, memory_format=memory_format)

    def bfloat16(input, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """`input.to(gestalt.bfloat16)`."""
        return input.to(DType.bfloat16, memory_format=memory_format)

    def float(input, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """`input.to(gestalt.float32)`."""
        return input.to(DType.float32, memory_format=memory_format)

    def double(input, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """`input.to(gestalt.float64)`."""
        return input.to(DType.float64, memory_format=memory_format)


def unwrapped(item: Any) -> Any:
    """The tensor that one of `gestalt.torch`'s stands for. Anything else stays as it is."""
    return getattr(item, "_global", item)


def as_stored(item: Any) -> Any:
    """The same, but PyTorch's `state_dict` detaches, and loading needs the tensors themselves."""
    return unwrapped(getattr(item, "_detached_from", item))


_core.adopt_class(Tensor)
_core.set_live_views(True)
