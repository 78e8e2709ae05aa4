"""This process's place in the job."""

from gestalt import _core
from gestalt._types import placement


def get_rank() -> int:
    """This process's number, from 0."""
    return _core.rank()


def get_world_size() -> int:
    """The number of processes in the job."""
    return _core.world_size()


def get_local_rank() -> int:
    """This process's number among those of its host, from 0."""
    return _core.local_rank()


def get_node_size() -> int:
    """The number of hosts that the job runs on."""
    return _core.host_count()


def all_device_placement(type: str) -> placement:
    """Every rank, on one axis: the same as `placement.all`."""
    return placement.all(type)
