"""The tensor. A method's first argument is `input`, since most serve as functions too."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy

from gestalt import _core, _indexing
from gestalt._modes import is_grad_enabled, no_grad
from gestalt._types import (
    DEVICE_TYPES,
    Array,
    Device,
    DeviceLike,
    DType,
    Flag,
    Float,
    Int,
    Ints,
    Placement,
    Sbp,
    Sbps,
    Size,
    ints,
    layout,
    refuse,
)

Operand: TypeAlias = "Tensor | float"


class Selection(NamedTuple):
    values: Tensor
    indices: Tensor


def _unary(op: Callable[..., Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda input: op(input)


def _binary(op: Callable[..., Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    return lambda input, other: op(input, other)


def _reduction(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda input, dim=None, keepdim=False: op(input, ints([dim]), keepdim)


def _cast(dtype: DType) -> Callable[[Tensor], Tensor]:
    return lambda input: input.to(dtype)


def _in_place(op: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def update(input: Tensor, *others: Any, **options: Any) -> Tensor:
        # The tape may save the operand, which the write would then spoil.
        taped = is_grad_enabled() and any(getattr(t, "requires_grad", 0) for t in (input, *others))
        source = input.clone() if taped else input
        result = op(source, *(source if t is input else t for t in others), **options)
        if result.shape != input.shape or (
            result.dtype.is_floating_point and not input.dtype.is_floating_point
        ):
            raise ValueError(
                f"a result of {result.shape} {result.dtype} does not fit in place of "
                f"{input.shape} {input.dtype}"
            )
        return input.copy_(result)

    return update


def _extreme(
    values: Callable[..., Tensor], indices: Callable[..., Tensor], pairwise: Callable[..., Tensor]
) -> Callable[..., Any]:
    def extreme(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
        if isinstance(dim, Tensor):
            return pairwise(input, dim)
        if dim is None:
            return values(input, (), keepdim)
        where = indices(input, (dim,), True)
        found = input.gather(dim, where)
        return Selection(*(t if keepdim else t.squeeze(dim) for t in (found, where)))

    return extreme


class Tensor(_core.TensorBase):
    """A local or global tensor. Its memory is freed when nothing refers to it."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to our operators
    _owner: Tensor | None = None  # the tensor whose `data` this is
    _region: tuple[Tensor, Any] | None = None  # the tensor and the index that this is a slice of

    def __init__(self, *data: Any, **where: Any) -> None:
        """A float32 tensor of the given values, or of zeros with the given sizes."""
        from gestalt._creation import tensor, zeros

        sizes = all(isinstance(size, int | Size) for size in data)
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
            result = _core.cast(result, dtype)
        return result.clone() if copy and result is input else result

    def cuda(self, device: DeviceLike = "cuda") -> Tensor:
        return self.to(device=device)

    def cpu(self) -> Tensor:
        return self.to("cpu")

    def type_as(self, other: Tensor) -> Tensor:
        return self.to(other.dtype)

    # Reading. For a global tensor, every rank must ask, and gets the whole value.

    def _read(self, dtype: DType) -> Array:
        array = numpy.empty(self.shape, dtype.name)
        _core.to_host(self, dtype, array.ctypes.data, array.nbytes)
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
        return format(self.item(), spec) if spec else repr(self)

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
        try:
            _core.set_requires_grad(self, requires_grad)
        except _core.Error:
            if not requires_grad:
                raise
            leaf = self.clone()  # a view cannot be a leaf
            _core.set_requires_grad(leaf, True)
            _core.swap(self, leaf)
            self._owner = self._region = None
        return self

    @property
    def grad(self) -> Tensor | None:
        return _core.grad(self)

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is None:
            _core.zero_grad(self)
        elif self.grad is not None:
            self.grad.copy_(gradient)
        else:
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
        """A detached view, through which this tensor can be changed in place."""
        view = self.detach()
        view._owner = self if self._owner is None else self._owner
        return view

    @data.setter
    def data(self, value: Tensor) -> None:
        if value._owner is not self:
            _core.swap(self, self._leaf_like(value))

    def _leaf_like(self, value: Tensor) -> Tensor:
        """A new leaf with that value, which needs a gradient if this tensor does."""
        if not value.is_floating_point():
            return value.clone()
        return _core.parameter(value).requires_grad_(self.requires_grad)

    # Changing in place.

    def _write(self, start: Sequence[Int], source: Tensor) -> None:
        if self._region:
            base, index = self._region
            if source.shape != self.shape:
                part, source = source, self.clone()
                source._write(start, part)
            base[index] = source
            _core.swap(self, base[index])
            return
        if self._owner is None:
            _core.write(self, start, source)
            return
        with no_grad():
            _core.write(self._owner, start, source)
        _core.swap(self, self._owner.detach())

    def _like(self, value: Operand | Array) -> Tensor:
        """The value, as a tensor that can be written into this one."""
        from gestalt._creation import from_host

        everywhere = [1 if code else 0 for code in _core.layout_of(self)[1:]]
        here = (_core.layout_of(self)[0], *everywhere)
        if not isinstance(value, Tensor):
            return from_host(value, self.dtype, here)
        if self.is_local or value.is_local:
            return value.to(self.device)
        return value if value.placement == self.placement else _core.to_global(value, here)

    def copy_(self, other: Operand | Array) -> Tensor:
        self._write([0] * self.ndim, self._like(other).expand(self.shape))
        return self

    def _restore(self, saved: Tensor) -> None:
        """Takes a whole value, whether each of the two is local or global."""
        with no_grad():
            self.copy_(saved if saved.is_local == self.is_local else saved._values())

    def fill_(self, value: Float) -> Tensor:
        return self.copy_(_core.full(self.shape, value, self.dtype, _core.layout_of(self)))

    def zero_(self) -> Tensor:
        return self.fill_(0)

    def _draw(self, generate: Callable[..., Tensor]) -> Tensor:
        return generate(self.shape, self.dtype, _core.layout_of(self))

    def normal_(self, mean: Float = 0.0, std: Float = 1.0) -> Tensor:
        return self.copy_(self._draw(_core.randn) * std + mean)

    def uniform_(self, a: Float = 0.0, b: Float = 1.0) -> Tensor:
        return self.copy_(self._draw(_core.rand) * (b - a) + a)

    # Arithmetic.

    def add(input, other: Operand, *, alpha: Float = 1) -> Tensor:
        return _core.add(input, other if alpha == 1 else other * alpha)

    def sub(input, other: Operand, *, alpha: Float = 1) -> Tensor:
        return _core.sub(input, other if alpha == 1 else other * alpha)

    def square(input) -> Tensor:
        return input * input

    def clamp(input, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        return _core.clamp(input, min, max)

    def masked_fill(input, mask: Tensor, value: Float) -> Tensor:
        return _core.masked_fill(input, mask, value)

    def var(input, dim: Ints | None = None, unbiased: Flag = True, keepdim: Flag = False) -> Tensor:
        return _core.var(input, ints([dim]), unbiased, keepdim)

    def std(input, dim: Ints | None = None, unbiased: Flag = True, keepdim: Flag = False) -> Tensor:
        return input.var(dim, unbiased, keepdim).sqrt()

    def norm(input, p: Float = 2, dim: Ints | None = None, keepdim: Flag = False) -> Tensor:
        return _core.norm(input, p, ints([dim]), keepdim)

    def softmax(input, dim: Int) -> Tensor:
        return _core.softmax(input, dim)

    def log_softmax(input, dim: Int) -> Tensor:
        return _core.log_softmax(input, dim)

    def cumsum(input, dim: Int) -> Tensor:
        return _core.cumsum(input, dim)

    def topk(input, k: Int, dim: Int = -1, largest: Flag = True, sorted: Flag = True) -> Selection:
        """The result is always sorted."""
        return Selection(*_core.topk(input, k, dim, largest))

    # Shapes.

    def reshape(input, *sizes: Ints, shape: Sequence[Int] = ()) -> Tensor:
        return _core.reshape(input, (*ints(sizes), *shape))

    def permute(input, *dims: Ints) -> Tensor:
        return _core.permute(input, ints(dims))

    def expand(input, *sizes: Ints) -> Tensor:
        return _core.expand(input, ints(sizes))

    def expand_as(input, other: Tensor) -> Tensor:
        return input.expand(other.shape)

    def transpose(input, dim0: Int, dim1: Int) -> Tensor:
        return _core.transpose(input, dim0, dim1)

    @property
    def T(self) -> Tensor:
        return self.permute(range(self.ndim)[::-1])

    def t(input) -> Tensor:
        if input.ndim > 2:
            raise ValueError(f"t() takes at most 2 dimensions, not {input.ndim}. Use transpose")
        return input.T

    def squeeze(input, dim: Ints | None = None) -> Tensor:
        return _core.squeeze(input, ints([dim]))

    def unsqueeze(input, dim: Int) -> Tensor:
        return _core.unsqueeze(input, dim)

    def flatten(input, start_dim: Int = 0, end_dim: Int = -1) -> Tensor:
        shape = input.shape or (1,)
        first, end = range(len(shape))[start_dim], range(len(shape))[end_dim] + 1
        if first >= end:
            raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}")
        return input.reshape(*shape[:first], math.prod(shape[first:end]), *shape[end:])

    def narrow(input, dim: Int, start: Int, length: Int) -> Tensor:
        start += input.shape[dim] if start < 0 else 0
        if not 0 <= start <= start + length <= input.shape[dim]:
            raise IndexError(f"narrow: {length} from {start} do not fit in {input.shape[dim]}")
        return _core.slice(input, dim, start, start + length, 1)

    def split(input, split_size_or_sections: Ints, dim: Int = 0) -> tuple[Tensor, ...]:
        lengths, total = split_size_or_sections, input.shape[dim]
        if isinstance(lengths, int):
            lengths = [min(lengths, total - at) for at in range(0, total, lengths)] or [0]
        if sum(lengths) != total:
            raise ValueError(f"split: the sections {lengths} do not add up to {total}")
        return tuple(input.narrow(dim, sum(lengths[:i]), n) for i, n in enumerate(lengths))

    def chunk(input, chunks: Int, dim: Int = 0) -> tuple[Tensor, ...]:
        return input.split(max(math.ceil(input.shape[dim] / chunks), 1), dim)

    def unbind(input, dim: Int = 0) -> tuple[Tensor, ...]:
        return tuple(part.squeeze(dim) for part in input.split(1, dim))

    def tril(input, diagonal: Int = 0) -> Tensor:
        return _core.tril(input, diagonal)

    def triu(input, diagonal: Int = 0) -> Tensor:
        return _core.triu(input, diagonal)

    def index_select(input, dim: Int, index: Tensor) -> Tensor:
        return _core.index_select(input, dim, index)

    def gather(input, dim: Int, index: Tensor) -> Tensor:
        return _core.gather(input, dim, index)

    def scatter_add(input, dim: Int, index: Tensor, src: Tensor) -> Tensor:
        return _core.scatter_add(input, dim, index, src)

    def _require_bool(self) -> Tensor:
        if self.dtype != DType.bool:
            raise TypeError(f"&, |, ^ and ~ take bool tensors, not {self.dtype}")
        return self

    def __and__(self, other: Tensor) -> Tensor:
        return self._require_bool().logical_and(other._require_bool())

    def __or__(self, other: Tensor) -> Tensor:
        return self._require_bool().logical_or(other._require_bool())

    def __xor__(self, other: Tensor) -> Tensor:
        return self._require_bool().logical_xor(other._require_bool())

    def __invert__(self) -> Tensor:
        return self._require_bool().logical_not()

    view = reshape
    clone = contiguous = _unary(_core.contiguous)
    neg = __neg__ = _unary(_core.neg)
    abs = __abs__ = _unary(_core.abs)
    detach = _unary(_core.detach)
    sign = _unary(_core.sign)
    exp = _unary(_core.exp)
    log = _unary(_core.log)
    sqrt = _unary(_core.sqrt)
    rsqrt = _unary(_core.rsqrt)
    sin = _unary(_core.sin)
    cos = _unary(_core.cos)
    tanh = _unary(_core.tanh)
    sigmoid = _unary(_core.sigmoid)
    relu = _unary(_core.relu)
    gelu = _unary(_core.gelu)
    silu = _unary(_core.silu)
    logical_not = _unary(_core.logical_not)
    isfinite = _unary(_core.isfinite)
    mul = _binary(_core.mul)
    div = _binary(_core.div)
    pow = _binary(_core.pow)
    matmul = _binary(_core.matmul)
    minimum = _binary(_core.minimum)
    maximum = _binary(_core.maximum)
    eq = _binary(_core.eq)
    ne = _binary(_core.ne)
    lt = _binary(_core.lt)
    le = _binary(_core.le)
    gt = _binary(_core.gt)
    ge = _binary(_core.ge)
    logical_and = _binary(_core.logical_and)
    logical_or = _binary(_core.logical_or)
    logical_xor = _binary(_core.logical_xor)
    sum = _reduction(_core.sum)
    mean = _reduction(_core.mean)
    argmax = _reduction(_core.argmax)
    argmin = _reduction(_core.argmin)
    any = _reduction(_core.any)
    all = _reduction(_core.all)
    logsumexp = _reduction(_core.logsumexp)
    amax = _reduction(_core.max)
    amin = _reduction(_core.min)
    max = _extreme(_core.max, _core.argmax, _core.maximum)
    min = _extreme(_core.min, _core.argmin, _core.minimum)
    add_ = __iadd__ = _in_place(add)
    sub_ = __isub__ = _in_place(sub)
    mul_ = __imul__ = _in_place(mul)
    div_ = __itruediv__ = _in_place(div)
    clamp_ = _in_place(clamp)
    masked_fill_ = _in_place(masked_fill)
    bool = _cast(DType.bool)
    int = _cast(DType.int32)
    long = _cast(DType.int64)
    half = _cast(DType.float16)
    bfloat16 = _cast(DType.bfloat16)
    float = _cast(DType.float32)
    double = _cast(DType.float64)


_core.adopt_class(Tensor)
