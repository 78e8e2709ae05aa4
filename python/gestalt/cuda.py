"""This rank's GPU."""

from gestalt import _core, _random
from gestalt._types import gpu_index

_CUDA = 2

# Both devices draw from the same streams.
get_rng_state, set_rng_state = _random.get_rng_state, _random.set_rng_state
manual_seed = _random.manual_seed


def manual_seed_all(seed: int) -> None:
    """The same as `manual_seed`, since a rank has one GPU."""
    manual_seed(seed)


def is_available() -> bool:
    """Whether every rank has a GPU."""
    return _core.default_device() == _CUDA


def current_device() -> int:
    """The number of this rank's GPU."""
    return gpu_index()


def synchronize() -> None:
    """Waits for this rank's GPU, and raises any error that a kernel found."""
    _core.synchronize()


def memory_allocated() -> int:
    """The bytes that tensors and workspaces now take on this rank's GPU."""
    return _core.memory_in_use(_CUDA)


def max_memory_allocated() -> int:
    """The most that `memory_allocated` has been."""
    return _core.memory_peak(_CUDA)


def empty_cache() -> None:
    """Gives the GPU memory that is cached, but not in use, back to the system."""
    _core.memory_trim(_CUDA)
