"""This process's place in the job."""

from gestalt import _core
from gestalt._types import placement


def get_rank() -> int:
    return _core.rank()


def get_world_size() -> int:
    return _core.world_size()


all_device_placement = placement.all
