"""Collectives on local tensors, and a trace of all that a rank sends."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gestalt import _core
from gestalt._collectives import *  # noqa: F403

_KINDS = "all_reduce", "reduce_scatter", "all_gather", "all_to_all", "exchange"


class Traffic(NamedTuple):
    """A count of collectives, and the bytes that this rank put into them."""

    calls: int
    bytes: int


def _totals() -> list[Traffic]:
    kinds = range(len(_KINDS))
    return [Traffic(_core.collective_count(k), _core.collective_bytes(k)) for k in kinds]


@contextmanager
def trace() -> Iterator[dict[str, Traffic]]:
    """After the block, the dictionary holds what this rank put into each kind of collective."""
    seen: dict[str, Traffic] = {}
    earlier = _totals()
    yield seen
    for kind, before, after in zip(_KINDS, earlier, _totals(), strict=True):
        if after != before:
            seen[kind] = Traffic(after.calls - before.calls, after.bytes - before.bytes)


def barrier() -> None:
    """Waits for this rank's GPU, and then for every rank."""
    _core.barrier()
