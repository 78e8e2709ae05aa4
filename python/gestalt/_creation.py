"""Making tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Unpack

import numpy

from gestalt import _core
from gestalt._global_mode import StaysLocal, layout_of_new
from gestalt._options import Options, takes_options
from gestalt._tensor import Operand, Tensor
from gestalt._types import (
    Array,
    DeviceLike,
    DType,
    Ints,
    Layout,
    MemoryFormat,
    Placement,
    Sbps,
    check_format,
    dtype_code,
    ints,
    is_rounded,
)
from gestalt.sbp import broadcast, partial_sum


def _make(
    create: Callable[..., Tensor],
    /,
    *arguments: object,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    placement: Placement | None = None,
    sbp: Sbps | None = None,
    requires_grad: bool = False,
) -> Tensor:
    made = create(*arguments, dtype_code(dtype), layout_of_new(placement, sbp, device))
    return made.requires_grad_(requires_grad)


def from_host(data: Any, dtype: DType | None, where: Layout) -> Tensor:
    array = numpy.asarray(data)
    is_python = not isinstance(data, numpy.ndarray | numpy.generic)
    if not dtype and is_python and array.dtype == numpy.float64:
        dtype = DType.float32
    if array.dtype.kind not in "biuf" or not (dtype or array.dtype.name in DType.__members__):
        raise TypeError(f"Gestalt has no dtype for {array.dtype}. Convert the data first")
    dtype = dtype or DType.__members__[array.dtype.name]
    stored = DType.float64 if dtype == DType.bfloat16 else dtype
    # NumPy checks the range of Python's numbers, but not of an array's.
    checked = is_python and not stored.is_floating_point and array.dtype != stored.name
    array = numpy.asarray(data if checked else array, stored.name, order="C")
    return _core.from_host(array.ctypes.data, array.shape, stored.value, where).to(dtype)


def _kind(*numbers: Any) -> DType:
    """The dtype that these numbers have by default."""
    plain = [n.item() if isinstance(n, Tensor | numpy.generic) else n for n in numbers]
    if all(isinstance(number, bool) for number in plain):
        return DType.bool
    return DType.int64 if all(isinstance(number, int) for number in plain) else DType.float32


@takes_options
def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A copy of the data. For a global tensor, every rank gives the same whole value."""
    if isinstance(data, Tensor):
        options = _like(data, options)
        data = data._values()
    return _make(lambda _, where: from_host(data, options.get("dtype"), where), **options)


def from_dlpack(source: Any) -> Tensor:
    """A local tensor that shares the memory of an array, or of a DLPack capsule."""
    if hasattr(source, "__dlpack__"):
        on_gpu = source.__dlpack_device__()[0] in (2, 13)
        source = source.__dlpack__(stream=1) if on_gpu else source.__dlpack__()
    return _core.from_dlpack(source)


def from_numpy(ndarray: Array) -> Tensor:
    """A local tensor that shares the array's memory."""
    if not isinstance(ndarray, numpy.ndarray):
        raise TypeError(f"from_numpy takes an array, not {type(ndarray)}. Use gestalt.tensor")
    if min(ndarray.strides, default=0) < 0 or not ndarray.flags.writeable:
        raise ValueError("a reversed or read-only array cannot be shared. Use gestalt.tensor")
    if ndarray.dtype.name not in DType.__members__:
        raise TypeError(f"Gestalt has no dtype for {ndarray.dtype}. Convert the array first")
    return from_dlpack(ndarray)


@takes_options
def full(size: Ints, fill_value: float, **options: Unpack[Options]) -> Tensor:
    """Every element is `fill_value`, whose kind gives the default dtype."""
    options["dtype"] = options.get("dtype") or _kind(fill_value)
    if options["dtype"] == DType.int64 and is_rounded(fill_value):
        return tensor(numpy.full(size, fill_value, numpy.int64), **options)
    return _make(_core.full, ints([size]), fill_value, **options)


@takes_options
def zeros(*size: Ints, **options: Unpack[Options]) -> Tensor:
    """Every element is 0. With a `placement` and an `sbp`, the tensor is global."""
    return _make(_core.full, ints(size), 0, **options)


@takes_options
def empty(*size: Ints, **options: Unpack[Options]) -> Tensor:
    """The same as `zeros`: a tensor's elements are never left unset."""
    return zeros(*size, **options)


@takes_options
def ones(*size: Ints, **options: Unpack[Options]) -> Tensor:
    """Every element is 1."""
    return _make(_core.full, ints(size), 1, **options)


@takes_options
def rand(*size: Ints, **options: Unpack[Options]) -> Tensor:
    """Values that are uniform in [0, 1), and the same on every layout."""
    return _make(_core.rand, ints(size), **options)


@takes_options
def randn(*size: Ints, **options: Unpack[Options]) -> Tensor:
    """Normal values, with mean 0 and variance 1, that are the same on every layout."""
    return _make(_core.randn, ints(size), **options)


@takes_options
def randint(
    low: int = 0, high: Ints | None = None, size: Ints | None = None, **options: Unpack[Options]
) -> Tensor:
    """Whole numbers in [low, high). `randint(high, size)` is accepted too."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    if size is None:
        raise TypeError("randint needs a size")
    return _make(_core.randint, low, high, ints([size]), **options)


@takes_options
def arange(
    start: float = 0, end: float | None = None, step: float = 1, **options: Unpack[Options]
) -> Tensor:
    """`start`, `start + step` and so on, up to but not including `end`. Also `arange(end)`."""
    bounds = (0, start, step) if end is None else (start, end, step)
    options["dtype"] = options.get("dtype") or _kind(*bounds)
    if options["dtype"] == DType.int64 and any(map(is_rounded, bounds)):
        raise ValueError("arange is exact only up to 2**53. Add the start to a range from 0")
    if options["dtype"] == DType.int64 and abs(step) >= 1 and numpy.isfinite(bounds).all():
        bounds = int(bounds[0]), int(bounds[1]), int(step)  # as PyTorch does
    return _make(_core.arange, *bounds, **options)


@takes_options
def linspace(start: float, end: float, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    return _make(_core.linspace, start, end, steps, **options)


@takes_options
def logspace(
    start: float, end: float, steps: int, base: float = 10.0, **options: Unpack[Options]
) -> Tensor:
    """`base` to the power of each value of `linspace`."""
    return _make(_core.logspace, start, end, steps, base, **options)


@takes_options
def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """A matrix [n, m], by default square, with ones on its main diagonal and zeros elsewhere."""
    return _make(_core.eye, n, n if m is None else m, **options)


@takes_options
def randperm(n: int, **options: Unpack[Options]) -> Tensor:
    """The numbers below `n` in a random order, which is the same on every layout."""
    return _make(_core.randperm, n, **options)


@takes_options
def normal(
    mean: Operand = 0.0, std: Operand = 1.0, size: Ints | None = None, **options: Unpack[Options]
) -> Tensor:
    """Normal values, of that `size`, or shaped and laid out as a tensor `mean` or `std` is."""
    if not isinstance(std, Tensor) and not std >= 0:
        raise ValueError(f"the standard deviation cannot be {std}")
    mean, std = (t.detach() if isinstance(t, Tensor) else t for t in (mean, std))
    requires_grad = options.pop("requires_grad", False)
    if isinstance(model := mean + std, Tensor):
        noise = randn_like(model, **options)
    elif size is None:
        raise TypeError("normal needs a size, unless the mean or the deviation is a tensor")
    else:
        noise = randn(size, **options)
    return (noise * std + mean).requires_grad_(requires_grad)


@takes_options
def scalar_tensor(s: float, **options: Unpack[Options]) -> Tensor:
    """A tensor with no dimensions, by default of float32."""
    options["dtype"] = options.get("dtype") or DType.float32
    return full((), s, **options)


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """As `tensor`, but it copies only what it must, and a tensor keeps its history."""
    if isinstance(data, numpy.ndarray) and data.dtype.name in DType.__members__:
        if data.flags.writeable and min(data.strides, default=0) >= 0:
            data = from_numpy(data)
    if isinstance(data, Tensor):
        return data.to(device=device, dtype=dtype)
    return tensor(data, dtype=dtype, device=device)


def _like(input: Tensor, options: Options) -> Options:
    """A new value is whole, so it is broadcast where `input` is a partial sum."""
    inherited: Options = {"dtype": input.dtype}
    if input.is_global and not options.get("device"):
        sbp = [broadcast if axis == partial_sum else axis for axis in input.sbp]
        inherited.update({"placement": input.placement, "sbp": sbp})
    elif not options.get("placement"):
        options = options | {"device": StaysLocal(options.get("device") or input.device)}
    return inherited | {k: v for k, v in options.items() if v is not None}  # type: ignore


@takes_options
def full_like(
    input: Tensor,
    fill_value: float,
    *,
    memory_format: MemoryFormat | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """As `full`, with the shape of `input`, and by default its dtype and layout."""
    check_format(memory_format)
    return full(input.shape, fill_value, **_like(input, options))


@takes_options
def zeros_like(
    input: Tensor, *, memory_format: MemoryFormat | None = None, **options: Unpack[Options]
) -> Tensor:
    """As `zeros`, with the shape of `input`, and by default its dtype and layout."""
    check_format(memory_format)
    return full_like(input, 0, **options)


@takes_options
def empty_like(
    input: Tensor, *, memory_format: MemoryFormat | None = None, **options: Unpack[Options]
) -> Tensor:
    """The same as `zeros_like`."""
    check_format(memory_format)
    return full_like(input, 0, **options)


@takes_options
def ones_like(
    input: Tensor, *, memory_format: MemoryFormat | None = None, **options: Unpack[Options]
) -> Tensor:
    """As `ones`, with the shape of `input`, and by default its dtype and layout."""
    check_format(memory_format)
    return full_like(input, 1, **options)


@takes_options
def rand_like(
    input: Tensor, *, memory_format: MemoryFormat | None = None, **options: Unpack[Options]
) -> Tensor:
    """As `rand`, with the shape of `input`, and by default its dtype and layout."""
    check_format(memory_format)
    return rand(input.shape, **_like(input, options))


@takes_options
def randn_like(
    input: Tensor, *, memory_format: MemoryFormat | None = None, **options: Unpack[Options]
) -> Tensor:
    """As `randn`, with the shape of `input`, and by default its dtype and layout."""
    check_format(memory_format)
    return randn(input.shape, **_like(input, options))


@takes_options
def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    memory_format: MemoryFormat | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """As `randint`, with the shape of `input`, and by default its dtype and layout."""
    check_format(memory_format)
    return randint(low, high, input.shape, **_like(input, options))


def beside(input: Tensor, options: Options) -> Options:
    """For a tensor of another shape: the dtype and placement of `input`, but broadcast."""
    if input.is_global and not options.get("device") and not options.get("sbp"):
        placement = options.get("placement") or input.placement
        options = options | {"sbp": [broadcast] * placement.ranks.ndim}
    return _like(input, options)


def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    """`x` where the bool `condition` is true, and `y` elsewhere."""
    chosen = _core.where(condition, x, y)
    # The library takes True and False as integers.
    if all(isinstance(v, bool) or getattr(v, "dtype", None) is DType.bool for v in (x, y)):
        return chosen.bool()
    return chosen
