"""The ranges of the dtypes."""

import numpy

from gestalt._types import DType


class finfo:
    """A float dtype's `bits`, `eps`, `max`, `min`, `tiny`, `smallest_normal` and `resolution`."""

    def __init__(self, type: DType = DType.float32) -> None:
        if not isinstance(type, DType) or not type.is_floating_point:
            raise TypeError(f"finfo takes a float dtype, not {type}. Use iinfo for an integer one")
        # bfloat16 has the exponents of float32, and 7 bits of fraction.
        like = numpy.finfo("float32" if type == DType.bfloat16 else type.name)
        self.dtype = type.name
        self.bits = 16 if type == DType.bfloat16 else like.bits
        self.eps = 2.0**-7 if type == DType.bfloat16 else float(like.eps)
        self.max = (2 - self.eps) * 2.0 ** (like.maxexp - 1)
        self.min = -self.max
        self.tiny = self.smallest_normal = float(like.tiny)
        self.resolution = 0.01 if type == DType.bfloat16 else 10.0**-like.precision

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, dtype={self.dtype})"


class iinfo:
    """An integer dtype's `bits`, `max` and `min`."""

    def __init__(self, type: DType) -> None:
        if not isinstance(type, DType) or "int" not in type.name:
            raise TypeError(f"iinfo takes an integer dtype, not {type}. Use finfo for a float one")
        like = numpy.iinfo(type.name)
        self.dtype, self.bits, self.max, self.min = type.name, like.bits, like.max, like.min

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
