"""Dtypes, devices, placements and shapes."""

from __future__ import annotations

import enum
import functools
import inspect
import math
import warnings
from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, overload

import numpy

from gestalt import _core
from gestalt.sbp import sbp


class dtype(enum.Enum):
    """The type of a tensor's elements."""

    bool = 1
    uint8 = 2
    int32 = 3
    int64 = 4
    float16 = 5
    bfloat16 = 6
    float32 = 7
    float64 = 8
    int8 = 9
    int16 = 10

    @property
    def is_floating_point(self) -> Flag:
        """Whether it is one of the four floats."""
        return "float" in self.name

    def __repr__(self) -> str:
        return f"gestalt.{self.name}"

    __str__ = __repr__


def dtype_code(given: dtype | None) -> int:
    """A gt_dtype, as the extension takes it."""
    if given is None:
        return 0
    if not isinstance(given, dtype):
        raise TypeError(f"a dtype is one such as gestalt.float32, not {given!r}")
    return given.value


class memory_format(enum.Enum):
    """An order of memory. It changes nothing, since each op chooses the order that suits it."""

    contiguous_format = enum.auto()
    preserve_format = enum.auto()
    channels_last = enum.auto()
    channels_last_3d = enum.auto()


MemoryFormat = memory_format


def check_format(given: MemoryFormat | None) -> None:
    """It goes by the name, so PyTorch's own constants will do."""
    if given is not None and str(given).rpartition(".")[2] not in memory_format.__members__:
        raise TypeError(f"{given!r} is not a memory format, such as gestalt.channels_last")


class Size(tuple[int, ...]):
    """The shape of a tensor, as a tuple."""

    def numel(self) -> int:
        """The product of the sizes."""
        return math.prod(self)

    @overload
    def __getitem__(self, index: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> Size: ...
    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Size(found) if isinstance(index, slice) else found

    def __add__(self, other: tuple[Any, ...]) -> Size:
        return Size(super().__add__(other))

    def __repr__(self) -> str:
        return f"gestalt.Size({list(self)})"


DEVICE_TYPES = ("cpu", "cuda", "meta")
# Asking the library is refused inside a captured step.
gpu_index = functools.cache(_core.gpu_index)


class device:
    """It is "cpu", "cuda" or "meta". A rank has one GPU, so an index can only name that one.

    Inside `with device(...)`, a tensor that is given no device or placement is made on this one.
    A meta tensor records how it was made, and takes no memory until it is given another device or
    a placement.
    """

    type: str

    def __init__(self, type: DeviceLike, index: int | None = None) -> None:
        given = type.type if isinstance(type, device) else type
        name = f"cuda:{given}" if isinstance(given, int) else str(given)
        self.type, _, number = name.partition(":")
        if self.type not in DEVICE_TYPES:
            raise ValueError(f'a device is "cpu", "cuda" or "meta", not {type!r}')
        self.code = DEVICE_TYPES.index(self.type) + 1
        index = int(number) if number else index
        if index is not None and index != self.index:
            raise ValueError(f"this rank's device is {self}, so it cannot use index {index}")

    @property
    def index(self) -> int:
        """The number of this rank's GPU, or 0 for the CPU."""
        return gpu_index() if self.type == "cuda" else 0

    def __enter__(self) -> device:
        _default_devices.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _default_devices.pop()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and other.type == self.type

    def __hash__(self) -> int:
        return self.code

    def __str__(self) -> str:
        return "meta" if self.type == "meta" else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}, index={self.index})"


_default_devices = [device("cpu")]


class placement:
    """A device type and a mesh of ranks, given as nested lists or an array."""

    def __init__(self, type: str, ranks: Any) -> None:
        if device(type).type == "meta":
            raise ValueError('a placement is on "cpu" or "cuda": meta tensors are local')
        mesh = numpy.asarray(ranks)
        if mesh.dtype.kind not in "iu" or (mesh != mesh.astype(numpy.intc)).any():
            raise TypeError(f"the ranks must be an array of whole numbers, not {ranks!r}")
        packed = mesh.astype(numpy.intc).tobytes()
        self._address = _core.placement_create(device(type).code, mesh.shape, packed)

    @staticmethod
    def all(type: str) -> placement:
        """Every rank, on one axis."""
        return placement(type, range(_core.world_size()))

    @staticmethod
    def _at(address: int) -> placement:
        found = object.__new__(placement)
        found._address = address
        return found

    @property
    def type(self) -> str:
        """The device type: "cpu" or "cuda"."""
        return DEVICE_TYPES[_core.placement_device(self._address) - 1]

    @property
    def ranks(self) -> Array:
        """The mesh, as an array of ranks."""
        flat = numpy.frombuffer(_core.placement_ranks(self._address), numpy.intc)
        return flat.reshape(_core.placement_mesh(self._address)).astype(numpy.int64)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, placement) and other._address == self._address

    def __hash__(self) -> int:
        return self._address

    def __reduce__(self) -> tuple[Any, ...]:
        return placement, (self.type, self.ranks.tolist())

    def __repr__(self) -> str:
        return f'gestalt.placement(type="{self.type}", ranks={self.ranks.tolist()})'


class Native:
    """Holds the address of an object of the library's, which a copy would outlive."""

    _address = 0

    def __reduce__(self) -> Any:
        raise TypeError(f"{type(self).__name__} objects cannot be copied or pickled")


# Arguments and methods take the names of these types, so annotations use aliases.
Flag: TypeAlias = bool
Int: TypeAlias = int
Float: TypeAlias = float
DType: TypeAlias = dtype
Device: TypeAlias = device
Placement: TypeAlias = placement
Sbp: TypeAlias = sbp
Array: TypeAlias = numpy.ndarray[Any, numpy.dtype[Any]]
DeviceLike: TypeAlias = device | str | int
Sbps: TypeAlias = sbp | Sequence[sbp]
Ints: TypeAlias = int | Sequence[int]
Layout: TypeAlias = tuple[int, ...]
Reduction: TypeAlias = Literal["mean", "sum", "none"]


def layout(where: placement | None, how: Sbps | None, on: DeviceLike | None = None) -> Layout:
    """A gt_layout, as the extension takes it."""
    if where is None and how is None:
        on = _default_devices[-1] if on is None else device(on)
        return _core.placement_meta() if on.type == "meta" else _core.placement_local(on.code), 1
    if not isinstance(where, placement) or how is None or on is not None:
        raise ValueError("a global tensor needs both a placement and an sbp, and no device")
    axes = [how] if isinstance(how, sbp) else list(how)
    if not all(isinstance(axis, sbp) for axis in axes):
        raise TypeError(f"an sbp is split(dim), broadcast or partial_sum, not {how!r}")
    if len(axes) != len(_core.placement_mesh(where._address)):
        raise ValueError(f"{where} needs one sbp for each axis, not {len(axes)}")
    return where._address, *(axis.code for axis in axes)


def reduction_code(name: Reduction) -> int:
    """A gt_reduction, as the extension takes it."""
    if name not in (names := ("mean", "sum", "none")):
        raise ValueError(f"the reduction is mean, sum or none, not {name!r}")
    return names.index(name)


def ints(given: Sequence[Ints | None]) -> Sequence[int]:
    """Takes both f(2, 3) and f((2, 3)). None alone is the empty list."""
    if len(given) == 1 and isinstance(given[0], Sequence | None):
        return given[0] or ()
    return given  # type: ignore[return-value]


def is_empty_list(dims: object) -> bool:
    """The library takes that for all dimensions, but a few functions take it for none."""
    return isinstance(dims, Sequence) and not dims


def is_rounded(number: object) -> bool:
    """Whether this is an integer that changes on its way to the library, as a double."""
    return isinstance(number, int | numpy.integer) and float(number) != int(number)


def warn(message: str) -> None:
    """A warning that points at the first caller outside the package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "gestalt":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def refuse(caller: str, **unsupported: object) -> None:
    """Raises an error for any of these arguments that is true."""
    for name, given in unsupported.items():
        if given:
            raise NotImplementedError(f"{caller} does not support this value of `{name}`")
