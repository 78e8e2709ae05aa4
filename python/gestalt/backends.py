"""PyTorch's switches for TF32: `cudnn.allow_tf32` and `cuda.matmul.allow_tf32`."""

from collections.abc import Callable
from types import SimpleNamespace

from gestalt import _core

__all__ = ["cuda", "cudnn"]


class _Switches:
    __slots__ = "_allowed", "_set"  # so that a setting which would do nothing is an error

    def __init__(self, setter: Callable[[bool], None], allowed: bool) -> None:
        self._set, self._allowed = setter, allowed

    @property
    def allow_tf32(self) -> bool:
        """Whether float32 operands on a GPU may be rounded to TF32."""
        return self._allowed

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        self._set(allowed)
        self._allowed = allowed


cudnn = _Switches(_core.set_convolution_tf32, True)
cuda = SimpleNamespace(matmul=_Switches(_core.set_matmul_tf32, False))
