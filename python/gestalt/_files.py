"""Dictionaries of tensors, as safetensors files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeAlias

from gestalt import _core
from gestalt._tensor import Tensor, as_stored
from gestalt._types import Device, DeviceLike, DType, Placement, Sbps, dtype_code, layout, refuse
from gestalt.sbp import broadcast

Path: TypeAlias = str | os.PathLike[str]


def _named(tensors: Mapping[str, Tensor]) -> list[tuple[str, Tensor]]:
    named = (
        [(k, as_stored(t)) for k, t in tensors.items()] if isinstance(tensors, Mapping) else None
    )
    if named is None or not all(isinstance(tensor, Tensor) for _, tensor in named):
        raise TypeError("a safetensors file holds one flat dictionary of names and tensors")
    return named


@contextmanager
def _opened(path: Path, alone: bool) -> Iterator[int]:
    weights = (_core.weights_open_alone if alone else _core.weights_open)(os.fsencode(path))
    try:
        yield weights
    finally:
        _core.weights_close(weights)


def save(
    obj: Mapping[str, Tensor],
    path: Path,
    global_dst_rank: int | None = None,
    *,
    dtype: DType | None = None,
    keep: int | None = None,
) -> None:
    """Floats are written as `dtype`, if it is given.

    A rank saves local tensors alone, as one file. If any tensor is global, or `global_dst_rank` is
    given, all ranks must call this, and a path that does not end in .safetensors is a folder. A
    folder can `keep` its last few saves, where each would replace the one before.
    """
    refuse("save", global_dst_rank=global_dst_rank)
    if keep is not None and keep < 1:
        raise ValueError(f"save: keep must be at least 1, not {keep}")
    named = _named(obj)
    alone = global_dst_rank is None and all(tensor.is_local for _, tensor in named)
    _core.save(os.fsencode(path), named, dtype=dtype_code(dtype), alone=alone, keep=keep)


def load(
    path: Path,
    global_src_rank: int | None = None,
    map_location: DeviceLike | Placement | None = None,
    *,
    sbp: Sbps | None = None,
) -> dict[str, Tensor]:
    """Gives local tensors, which a rank reads alone.

    With a placement for `map_location`, all ranks must call this, and get global tensors that are
    broadcast unless `sbp` is given. `global_src_rank` alone places them on that rank's CPU.
    """
    if global_src_rank is not None and not isinstance(map_location, Placement):
        map_location = Placement(Device(map_location or "cpu").type, [global_src_rank])
    if isinstance(map_location, Placement):
        where = layout(map_location, sbp or [broadcast] * map_location.ranks.ndim)
    else:
        where = layout(None, sbp, map_location)
    with _opened(path, not isinstance(map_location, Placement)) as weights:
        names = [_core.weights_name(weights, i) for i in range(_core.weights_count(weights))]
        return {name: _core.weights_read(weights, name, dtype_code(None), where) for name in names}


def load_into(tensors: Mapping[str, Tensor], path: Path, *, strict: bool = True) -> None:
    """Overwrites tensors, such as a state_dict's. Each rank loads only its own shards.

    Without `strict`, a tensor that is not stored is left as it is.
    """
    named = _named(tensors)
    with _opened(path, all(tensor.is_local for _, tensor in named)) as weights:
        _core.weights_load(weights, named, allow_missing=not strict)
