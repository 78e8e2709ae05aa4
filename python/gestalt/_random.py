"""Seeding the random numbers, and saving where they have got to."""

import struct

import numpy

from gestalt import _core
from gestalt._creation import from_host
from gestalt._tensor import Tensor
from gestalt._types import DType, layout

_STATE = struct.Struct("<4s4q?")  # a mark, and then a gt_rng_state
_MARK = b"gtr1"


def manual_seed(seed: int) -> None:
    """Every rank calls it. Global tensors use rank 0's seed, and local ones each rank's own."""
    _core.manual_seed((seed + 2**63) % 2**64 - 2**63)


def initial_seed() -> int:
    """The seed that this rank last gave, or 0 if it gave none."""
    return _core.get_rng_state()[2] % 2**64


def get_rng_state() -> Tensor:
    """This rank's random state for both devices, as a local tensor of bytes that `save` takes."""
    packed = _STATE.pack(_MARK, *_core.get_rng_state())
    return from_host(numpy.frombuffer(packed, numpy.uint8), None, layout(None, None, "cpu"))


def set_rng_state(new_state: Tensor) -> None:
    """Makes the draws that followed `get_rng_state` come again.

    A rank may do this alone if no global tensor has been drawn since. Given another rank's state,
    its local draws still differ from that rank's.
    """
    is_bytes = isinstance(new_state, Tensor) and new_state.dtype == DType.uint8
    packed = new_state.numpy().tobytes() if is_bytes else b""
    if len(packed) != _STATE.size or not packed.startswith(_MARK):
        raise ValueError("set_rng_state takes only what gestalt.get_rng_state gave")
    _core.set_rng_state(*_STATE.unpack(packed)[1:])
