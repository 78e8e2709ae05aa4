"""The tensor. A method's first argument is `input`, since most serve as functions too."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy

from gestalt import _core, _indexing, _math, _shapes, _writing
from gestalt._types import (
    DEVICE_TYPES,
    Array,
    Device,
    DeviceLike,
    DType,
    Flag,
    Float,
    Int,
    Placement,
    Sbp,
    Sbps,
    Size,
    dtype_code,
    layout,
    refuse,
)

Operand: TypeAlias = "Tensor | float"


class Tensor(_core.TensorBase):
    """A local or global tensor. Its memory is freed when nothing refers to it."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to our operators
    _is_parameter = False
    _owner: Tensor | None = None  # the tensor whose `data` this is
    _data: Callable[[], Tensor | None] | None = None  # a weak reference to this tensor's `data`
    _region: tuple[Tensor, Any] | None = None  # the tensor and the index that this is a slice of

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
        return Size(_core.shape_of(self))

    @property
    def ndim(self) -> Int:
        return len(_core.shape_of(self))

    @property
    def dtype(self) -> DType:
        return DType(_core.dtype_of(self))

    @property
    def is_local(self) -> Flag:
        return _core.placement_is_local(_core.layout_of(self)[0])

    @property
    def is_global(self) -> Flag:
        return not self.is_local

    @property
    def is_cuda(self) -> Flag:
        return _core.placement_device(_core.layout_of(self)[0]) == 2

    @property
    def device(self) -> Device:
        return Device(DEVICE_TYPES[self.is_cuda])

    def _global_layout(self) -> tuple[Int, ...]:
        if self.is_local:
            raise _core.Error("a local tensor has no placement or sbp. Call to_global first")
        return _core.layout_of(self)

    @property
    def placement(self) -> Placement:
        return Placement._at(self._global_layout()[0])

    @property
    def sbp(self) -> tuple[Sbp, ...]:
        return tuple(Sbp(code) for code in self._global_layout()[1:] if code)

    def size(self, dim: Int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> Int:
        return self.ndim

    def numel(input) -> Int:
        return input.shape.numel()

    def is_floating_point(input) -> Flag:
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
        """Ranks always compare their local tensors, and the result is always a new tensor."""
        if input.is_local:
            refuse("to_global of a local tensor", grad_sbp=grad_sbp)
            return _core.to_global(input, layout(placement, sbp))
        refuse("to_global of a global tensor", check_meta=check_meta)
        where = placement or input.placement
        moved = _core.to_global(input, layout(where, sbp or input.sbp))
        return _core.box_gradient(moved, layout(where, grad_sbp)) if grad_sbp else moved

    def to_local(input, *, copy: Flag = False) -> Tensor:
        part = input if input.is_local else _core.to_local(input)
        return part.clone() if copy else part

    def to(
        input,
        *targets: DeviceLike | DType | Tensor,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        non_blocking: Flag = False,
        copy: Flag = False,
    ) -> Tensor:
        for target in targets:
            if isinstance(target, Tensor):
                device, dtype = target.device, target.dtype
            elif isinstance(target, DType):
                dtype = target
            else:
                device = target
        result = input
        if device is not None and Device(device) != input.device:
            result = _core.to_device(result, Device(device).code)
        if dtype is not None and dtype != input.dtype:
            result = _core.cast(result, dtype_code(dtype))
        return result.clone() if copy and result is input else result

    def cuda(self, device: DeviceLike = "cuda", non_blocking: Flag = False) -> Tensor:
        return self.to(device=device)

    def cpu(self) -> Tensor:
        return self.to("cpu")

    def type_as(self, other: Tensor) -> Tensor:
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
        shares = self.is_local and not self.is_cuda
        return numpy.from_dlpack(self) if shares else self._read(self.dtype)

    def __array__(self, dtype: Any = None, copy: Flag | None = None) -> Array:
        return numpy.array(self.numpy(), dtype, copy=copy)

    def tolist(self) -> Any:
        return self._values().tolist()

    def item(self) -> Any:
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
        values = numpy.array2string(self._values(), precision=4, separator=", ", prefix="tensor(")
        where = f", device='{self.device}'" if self.is_cuda else ""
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

    def __deepcopy__(self, memo: dict[Int, Any]) -> Tensor:
        made = object.__new__(type(self))
        _core.swap(made, self._leaf_like(self.detach().clone()))
        return made

    # Gradients.

    @property
    def requires_grad(self) -> Flag:
        return _core.requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, on: Flag) -> None:
        self.requires_grad_(on)

    def requires_grad_(self, requires_grad: Flag = True) -> Tensor:
        if requires_grad == self.requires_grad:
            return self
        if requires_grad and _core.is_view(self):  # a view cannot be a leaf
            _core.swap(self, self.clone())
            self._owner = self._region = None
        _core.set_requires_grad(self, requires_grad)
        return self

    @property
    def grad(self) -> Tensor | None:
        return _core.grad(self)

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None and (gradient.shape != self.shape or not self.requires_grad):
            raise ValueError("a gradient must have the shape of a tensor that needs one")
        _core.zero_grad(self)
        if gradient is not None:
            self.backward(gradient)

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: Flag = False,
        create_graph: Flag = False,
        *,
        more_follow: Flag = False,
    ) -> None:
        """With `more_follow`, partial sums wait for a later pass to reduce them."""
        refuse("backward", create_graph=create_graph)
        _core.backward_with(self, gradient, retain_graph, more_follow)

    @property
    def data(self) -> Tensor:
        return _writing.get_data(self)

    @data.setter
    def data(self, value: Tensor) -> None:
        _writing.set_data(self, value)

    def _leaf_like(self, value: Tensor) -> Tensor:
        """A new leaf with that value, which needs a gradient if this tensor does."""
        if not value.is_floating_point():
            return value.clone()
        return _core.parameter(value).requires_grad_(self.requires_grad)

    # Ops.

    @property
    def T(self) -> Tensor:
        return self.permute(range(self.ndim)[::-1])

    reshape = _shapes.reshape
    permute = _shapes.permute
    expand = _shapes.expand
    expand_as = _shapes.expand_as
    transpose = _shapes.transpose
    t = _shapes.t
    squeeze = _shapes.squeeze
    unsqueeze = _shapes.unsqueeze
    flatten = _shapes.flatten
    narrow = _shapes.narrow
    split = _shapes.split
    chunk = _shapes.chunk
    unbind = _shapes.unbind
    tril = _shapes.tril
    triu = _shapes.triu
    index_select = _shapes.index_select
    gather = _shapes.gather
    scatter_add = _shapes.scatter_add
    add = _math.add
    sub = _math.sub
    square = _math.square
    clamp = _math.clamp
    masked_fill = _math.masked_fill
    var = _math.var
    std = _math.std
    norm = _math.norm
    softmax = _math.softmax
    log_softmax = _math.log_softmax
    cumsum = _math.cumsum
    topk = _math.topk
    view = reshape
    clone = contiguous = _math.unary(_core.contiguous)
    neg = __neg__ = _math.unary(_core.neg)
    abs = __abs__ = _math.unary(_core.abs)
    detach = _math.unary(_core.detach)
    sign = _math.unary(_core.sign)
    exp = _math.unary(_core.exp)
    log = _math.unary(_core.log)
    sqrt = _math.unary(_core.sqrt)
    rsqrt = _math.unary(_core.rsqrt)
    sin = _math.unary(_core.sin)
    cos = _math.unary(_core.cos)
    tanh = _math.unary(_core.tanh)
    sigmoid = _math.unary(_core.sigmoid)
    relu = _math.unary(_core.relu)
    gelu = _math.unary(_core.gelu)
    silu = _math.unary(_core.silu)
    logical_not = _math.unary(_core.logical_not)
    isfinite = _math.unary(_core.isfinite)
    mul = _math.binary(operator.mul)
    div = _math.binary(_core.div)
    pow = _math.binary(operator.pow)
    matmul = _math.binary(_core.matmul)
    minimum = _math.binary(_core.minimum)
    maximum = _math.binary(_core.maximum)
    eq = _math.binary(_core.eq)
    ne = _math.binary(_core.ne)
    lt = _math.binary(_core.lt)
    le = _math.binary(_core.le)
    gt = _math.binary(_core.gt)
    ge = _math.binary(_core.ge)
    logical_and = _math.binary(_core.logical_and)
    logical_or = _math.binary(_core.logical_or)
    logical_xor = _math.binary(_core.logical_xor)
    sum = _math.reduction(_core.sum)
    mean = _math.reduction(_core.mean)
    argmax = _math.reduction(_core.argmax)
    argmin = _math.reduction(_core.argmin)
    any = _math.reduction(_core.any)
    all = _math.reduction(_core.all)
    logsumexp = _math.reduction(_core.logsumexp)
    amax = _math.reduction(_core.max)
    amin = _math.reduction(_core.min)
    max = _math.extreme(_core.max, _core.argmax, _core.maximum)
    min = _math.extreme(_core.min, _core.argmin, _core.minimum)
    __and__ = __rand__ = _math.bitwise(_core.logical_and)
    __or__ = __ror__ = _math.bitwise(_core.logical_or)
    __xor__ = __rxor__ = _math.bitwise(_core.logical_xor)
    __invert__ = _math.bitwise(_core.logical_not)
    copy_ = _writing.copy_
    fill_ = _writing.fill_
    zero_ = _writing.zero_
    normal_ = _writing.normal_
    uniform_ = _writing.uniform_
    add_ = __iadd__ = _writing.in_place(add)
    sub_ = __isub__ = _writing.in_place(sub)
    mul_ = __imul__ = _writing.in_place(mul)
    div_ = __itruediv__ = _writing.in_place(div)
    pow_ = __ipow__ = _writing.in_place(pow)
    clamp_ = _writing.in_place(clamp)
    masked_fill_ = _writing.in_place(masked_fill)
    __iand__ = _writing.in_place(__and__)
    __ior__ = _writing.in_place(__or__)
    __ixor__ = _writing.in_place(__xor__)
    bool = _math.cast(DType.bool)
    int = _math.cast(DType.int32)
    long = _math.cast(DType.int64)
    half = _math.cast(DType.float16)
    bfloat16 = _math.cast(DType.bfloat16)
    float = _math.cast(DType.float32)
    double = _math.cast(DType.float64)


_core.adopt_class(Tensor)
