"""This rank's GPU."""

from gestalt import _core
from gestalt._types import gpu_index

_CUDA = 2


def is_available() -> bool:
    """Whether every rank has a GPU."""
    return _core.default_device() == _CUDA


def current_device() -> int:
    return gpu_index()


def synchronize() -> None:
    _core.synchronize()


def memory_allocated() -> int:
    return _core.memory_in_use(_CUDA)


def max_memory_allocated() -> int:
    return _core.memory_peak(_CUDA)


def empty_cache() -> None:
    _core.memory_trim(_CUDA)
